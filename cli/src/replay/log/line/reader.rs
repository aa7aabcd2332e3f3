//! Tries the readers on a line, from the most exact to the least.

use memchr::memchr;

use super::address::Address;
use super::client::{Candidates, Part};
use super::columns::Columns;
use super::entry::Entry;
use super::fields::Fields;
use super::template::Template;
use super::words::words;
use super::wrapper::Wrapped;
use super::{format, json, ltsv, plain};

/// Of prefixes on a line, and of lines within lines.
const MOST_WRAPPERS: usize = 4;
const ESCAPE: u8 = 0x1b;

/// What is known of the lines beforehand.
#[derive(Clone, Default)]
pub(in crate::replay) struct Layout {
    format: Option<Template>,
    /// The name or the column of the field that holds the client.
    client: Option<String>,
    client_ip_header: Option<String>,
    /// The lower-case names of the headers that are worth keeping.
    headers: Vec<String>,
}

impl Layout {
    pub(in crate::replay) fn new(
        format: Option<&str>,
        client: Option<&str>,
        client_ip_header: Option<String>,
        headers: Vec<String>,
    ) -> Result<Self, String> {
        let client = client.map(|name| name.trim().trim_start_matches("column ").to_owned());
        if client.as_ref().is_some_and(|name| !name.contains(|c: char| c.is_ascii_alphanumeric())) {
            return Err("--client takes a field's name, such as cf-connecting-ip, or a column's number".to_owned());
        }
        Ok(Self { format: format.map(format::parse).transpose()?, client, client_ip_header, headers })
    }

    pub(in crate::replay) fn has_format(&self) -> bool {
        self.format.is_some()
    }
}

pub(in crate::replay) struct Reader {
    /// What the last line said.
    pub entry: Entry,
    candidates: Candidates,
    format: Option<Template>,
    columns: Columns,
    /// The variable of the user's format at which the last line stopped fitting.
    misfit: Option<usize>,
}

impl Reader {
    pub(in crate::replay) fn new(layout: &Layout) -> Self {
        Self {
            entry: Entry::keeping(&layout.headers),
            candidates: Candidates::preferring(layout.client.as_deref(), layout.client_ip_header.as_deref()),
            format: layout.format.clone(),
            columns: Columns::default(),
            misfit: None,
        }
    }

    /// Returns whether `line` is a comment, which may say how to read the lines after it.
    pub(in crate::replay) fn heeds(&mut self, line: &[u8]) -> bool {
        let is_comment = line.starts_with(b"#");
        if is_comment {
            self.columns.heed(line);
        }
        is_comment
    }

    /// Returns whether `line` has all that a replay needs.
    pub(in crate::replay) fn read(&mut self, line: &[u8]) -> bool {
        self.entry.writer.clear();
        self.misfit = None;
        self.read_within(line, MOST_WRAPPERS);
        self.candidates.decide(&mut self.entry);
        self.entry.time.is_some() && self.entry.has_request() && !self.entry.peer.is_empty()
    }

    fn read_within(&mut self, line: &[u8], depth: usize) {
        let uncoloured =
            memchr(ESCAPE, line).map(|_| console::strip_ansi_codes(&String::from_utf8_lossy(line)).into_owned());
        let line = uncoloured.as_ref().map_or(line, String::as_bytes).trim_ascii();
        let mut wrapped = Wrapped::new(line);
        let mut is_read = self.read_by_place(line);
        for _ in 0..MOST_WRAPPERS {
            if is_read || !wrapped.peel() {
                break;
            }
            is_read = self.read_by_place(wrapped.text);
        }
        if !wrapped.writer.is_empty() {
            self.entry.writer = wrapped.writer.to_vec();
        }
        if !is_read {
            self.clear();
            match json::object_in(wrapped.text) {
                Some(object) => self.read_object(object, depth),
                None if self.format.is_some() => {}
                None if ltsv::is_one(wrapped.text) => {
                    ltsv::read(wrapped.text, Fields::new(&mut self.entry, &mut self.candidates))
                }
                None => self.read_text(wrapped.text, words(&line[..line.len() - wrapped.text.len()]).count()),
            }
        }
        self.entry.time = self.entry.time.or(wrapped.time);
    }

    /// Returns whether a format fits `text`.
    fn read_by_place(&mut self, text: &[u8]) -> bool {
        if self.format.is_none() && self.columns.are_known() {
            self.clear();
            let mut fields = Fields::new(&mut self.entry, &mut self.candidates);
            self.columns.read(text, &mut fields);
            fields.finish();
            if self.entry.time.is_some() {
                return true;
            }
        }
        let templates = self.format.as_ref().map_or(&format::KNOWN[..], std::slice::from_ref);
        for template in templates {
            match template.fit(text) {
                Ok(values) => {
                    self.entry.clear();
                    self.candidates.clear();
                    let mut fields = Fields::new(&mut self.entry, &mut self.candidates);
                    template.read(&values, &mut fields);
                    fields.finish();
                    self.misfit = None;
                    return true;
                }
                Err(place) => self.misfit = self.misfit.max(self.format.is_some().then_some(place)),
            }
        }
        false
    }

    fn read_object(&mut self, object: &[u8], depth: usize) {
        let mut fields = Fields::new(&mut self.entry, &mut self.candidates);
        let stage = json::read(object, &mut fields).then(|| fields.stage());
        let message = fields.finish();
        self.entry.stage = stage;
        if (self.format.is_some() || !self.entry.has_request()) && depth > 0 {
            let time = self.entry.time;
            self.read_within(&message, if message.is_empty() { 0 } else { depth - 1 });
            self.entry.time = self.entry.time.or(time);
        } else if self.format.is_some() {
            self.clear();
        }
    }

    /// `skipped` columns came before `text`.
    fn read_text(&mut self, text: &[u8], skipped: usize) {
        let mut all = Vec::with_capacity(16);
        all.extend(words(text));
        if plain::read(&all, skipped, &mut self.entry, &mut self.candidates) {
            return;
        }
        let mut fields = Fields::new(&mut self.entry, &mut self.candidates);
        all.iter().filter(|word| plain::is_pair(word)).for_each(|pair| fields.set(pair.name, pair.text));
        let stage = fields.stage();
        fields.finish();
        (self.entry.stage, self.entry.time) = (Some(stage), self.entry.time.or_else(|| plain::first_time(&all)));
    }

    fn clear(&mut self) {
        self.entry.clear();
        self.candidates.clear();
    }

    /// What the last line, which could not be replayed, has not. It may have that in a form that no reader knows.
    pub(in crate::replay) fn lack(&self, line: &[u8]) -> String {
        if let Some((format, place)) = self.format.as_ref().zip(self.misfit) {
            return format!("{} as --log-format has it", format.variables[place].spelling);
        }
        let runs = |of: fn(u8) -> bool| line.split(move |&byte| !of(byte));
        let lack = if self.entry.time.is_none() {
            let is_time = |run: &[u8]| run.len() >= 10 || (run.len() >= 5 && run[2] == b':' && run[4] != b':');
            if runs(|byte| byte.is_ascii_digit() || byte == b':').any(is_time) {
                "date and time in a known form"
            } else {
                "time"
            }
        } else if !self.entry.has_request() {
            if plain::names_a_method(line) { "request and status in a known form" } else { "request with a method" }
        } else if runs(|byte| byte.is_ascii_hexdigit() || b".:".contains(&byte))
            .any(|run| Address::parse(run).is_some())
        {
            "IP address that is known to be the client's"
        } else {
            "IP address"
        };
        lack.to_owned()
    }

    /// The name or the column of each field that had a part in finding the last line's client.
    pub(in crate::replay) fn client_fields(&self) -> impl Iterator<Item = (Part, &[u8])> {
        self.candidates.parts()
    }

    /// Whether the last line has an address in the field that the user named.
    pub(in crate::replay) fn has_named_client(&self) -> bool {
        self.candidates.has_named()
    }

    pub(in crate::replay) fn has_public_client(&self) -> bool {
        self.candidates.has_public_client()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_name_forges_neither_the_address_nor_the_time() {
        let users = [
            "8.8.8.8 a b",
            "8.8.8.8 - b",
            "[1500000000]",
            "[[[[",
            r#"[1500000000] \"POST /"#,
            "web: 8.8.8.8 - -",
            "ip=8.8.8.8 time=1500000000 method=POST path=/",
            "2017-07-14T02:40:00Z 8.8.8.8 POST / 200",
            r#"{\"ip\":\"8.8.8.8\"}"#,
        ];
        for user in users {
            let mut reader = Reader::new(&Layout::default());
            assert!(
                reader.read(format!(r#"203.0.113.7 - {user} [15/Jan/2027:08:00:00 +0000] "GET /" 401"#).as_bytes())
            );
            let Entry { peer, time, method, .. } = &reader.entry;
            assert_eq!(
                (&peer[..], *time, &method[..]),
                (&b"203.0.113.7"[..], Some(1_800_000_000_000_000), &b"GET"[..])
            );
        }
    }
}
