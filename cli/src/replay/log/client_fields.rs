//! Which fields the clients were found in, so that the user can see whether they were the right ones.

use std::cmp::Reverse;

use super::line::{Part, Reader};
use crate::output::{counted, printable};

/// A client can make up the names of headers.
const MOST_FIELDS: usize = 64;
const MOST_SHOWN: usize = 3;

#[derive(Default)]
pub(in crate::replay) struct ClientFields {
    fields: Vec<Field>,
    lines: u64,
    /// Whether any line had an address in the field that the user named.
    pub has_named: bool,
}

struct Field {
    part: Part,
    /// Its name, or its column's number.
    label: Vec<u8>,
    lines: u64,
}

impl ClientFields {
    pub(super) fn note(&mut self, reader: &Reader) {
        self.lines += 1;
        self.has_named = self.has_named || reader.has_named_client();
        reader.client_fields().for_each(|(part, label)| self.count(part, label, 1));
    }

    pub(super) fn add(&mut self, other: Self) {
        self.lines += other.lines;
        self.has_named |= other.has_named;
        other.fields.iter().for_each(|field| self.count(field.part, &field.label, field.lines));
    }

    fn count(&mut self, part: Part, label: &[u8], lines: u64) {
        if let Some(field) = self.fields.iter_mut().find(|field| field.part == part && field.label == label) {
            field.lines += lines;
        } else if self.fields.len() < MOST_FIELDS || part != Part::Rival && self.fields.len() < 2 * MOST_FIELDS {
            self.fields.push(Field { part, label: label.to_vec(), lines });
        }
    }

    /// The most used first, without those of a stray line.
    fn usual(&self, part: Part) -> Vec<&Field> {
        let mut fields: Vec<_> = self.fields.iter().filter(|field| field.part == part).collect();
        fields.sort_by_key(|field| Reverse(field.lines));
        let most = fields.first().map_or(0, |field| field.lines);
        fields.into_iter().take_while(|field| field.lines * 100 >= most).take(MOST_SHOWN).collect()
    }

    /// The fields that had these parts, each once.
    pub(in crate::replay) fn names(&self, parts: &[Part]) -> Vec<String> {
        let names = parts.iter().flat_map(|&part| self.usual(part)).map(Field::name);
        names.collect::<indexmap::IndexSet<_>>().into_iter().collect()
    }

    /// Whether the app would see a proxy where the replay saw the client.
    pub(in crate::replay) fn skip_a_proxy(&self) -> bool {
        self.usual(Part::ForwardedAsPeer).first().is_some_and(|field| is_many(field.lines, self.lines))
    }

    pub(in crate::replay) fn doubt(&self) -> Option<String> {
        let rival = *self.usual(Part::Rival).first().filter(|rival| is_many(rival.lines, self.lines))?;
        Some(format!(
            "the client was taken from {}, but on {} {} has another address, and nothing says which is the client's. \
             If it is that one, add --client {}; or describe the lines with --log-format",
            self.names(&[Part::Forwarded, Part::Peer]).join(" or "),
            counted(rival.lines, "line"),
            rival.name(),
            rival.name().trim_start_matches("column "),
        ))
    }
}

/// Whether so many lines come from how the log is written, and not from a few odd clients.
pub(in crate::replay) fn is_many(lines: u64, all: u64) -> bool {
    lines * 10 > all
}

impl Field {
    fn name(&self) -> String {
        let label = printable(&String::from_utf8_lossy(&self.label));
        if label.bytes().all(|byte| byte.is_ascii_digit()) { format!("column {label}") } else { label }
    }
}
