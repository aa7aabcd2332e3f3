//! A verdict's headers and body. `verdict.ts` is the other end.
//!
//! Strings are dear to make, and from one request to the next only numbers change. So those go in the array, and the
//! rest is a form, which both ends remember. It has each header's name and value on lines of their own, with a NUL
//! for each number, then an empty line and the body.

use napi_derive::napi;
use ratewell::{Passage, Verdict};

use crate::convert::Result;
use crate::handles;
use crate::results::{Field, Outcome, Results};

/// How many of the latest forms are remembered.
#[napi]
pub const KNOWN_FORMS: u32 = 16;
/// JavaScript spells a number of this many digits as it was written.
const MOST_DIGITS: usize = 15;

#[derive(Default)]
pub struct Forms {
    draft: String,
    /// Each with its serial number, the oldest first.
    known: Vec<(u32, String)>,
}

impl Forms {
    pub fn text(&self, serial: u32) -> Option<String> {
        self.known.iter().find(|(known, _)| *known == serial).map(|(_, text)| text.clone())
    }

    fn serial_of_draft(&mut self) -> u32 {
        if let Some((serial, _)) = self.known.iter().rfind(|(_, text)| *text == self.draft) {
            return *serial;
        }
        let serial = self.known.last().map_or(0, |(last, _)| last.wrapping_add(1));
        if self.known.len() == KNOWN_FORMS as usize {
            self.known.remove(0);
        }
        self.known.push((serial, self.draft.clone()));
        serial
    }
}

/// The headers are ASCII, with no control characters but tabs.
pub fn write_form<'a>(results: &mut Results, headers: impl Iterator<Item = (&'a str, &'a str)>, body: &str) {
    let (mut draft, mut place) = (std::mem::take(&mut results.forms.draft), Field::HeaderNumbers as usize);
    draft.clear();
    for (name, value) in headers {
        draft.push_str(name);
        draft.push('\n');
        let mut rest = value.as_bytes();
        while let [first, after @ ..] = rest {
            if !matches!(first, b'1'..=b'9') || place == Field::Count as usize {
                draft.push(char::from(*first));
                rest = after;
                continue;
            }
            let (mut number, mut digits) = (0, 0);
            while let (Some(digit @ b'0'..=b'9'), ..MOST_DIGITS) = (rest.get(digits), digits) {
                (number, digits) = (number * 10 + i64::from(digit - b'0'), digits + 1);
            }
            results.set_at(place, number as f64);
            draft.push('\0');
            (place, rest) = (place + 1, &rest[digits..]);
        }
        draft.push('\n');
    }
    draft.push('\n');
    draft.push_str(body);
    results.forms.draft = draft;
    let serial = results.forms.serial_of_draft();
    results.set(Field::Form, serial);
}

impl Outcome for Verdict {
    fn write(self, results: &mut Results) -> Result<Option<String>> {
        results.set_decision(self.decision());
        results.set(Field::Pause, self.delay().as_secs_f64());
        results.set(Field::StatusCode, self.status_code());
        write_form(results, self.headers(), self.body());
        results.set(Field::Handle, if self.needs_settling() { handles::hold(self).into() } else { -1.0 });
        Ok(None)
    }
}

/// One step of a passage.
pub struct Checked {
    pub verdict: Verdict,
    pub passage: Passage,
}

impl Outcome for Checked {
    fn write(self, results: &mut Results) -> Result<Option<String>> {
        results.set(Field::HasEnd, self.passage.needs_status() || self.passage.holds_slots());
        self.verdict.write(results)
    }
}
