//! A verdict's headers and body. `verdict.ts` is the other end.
//!
//! Strings are dear to make, and from one request to the next mostly numbers change. So those go in the array, and
//! the rest is a form, which is sent only if it is not the last one.

use std::fmt::Write;

use ratewell::{Passage, Verdict};

use crate::convert::Result;
use crate::handles;
use crate::results::{Field, Outcome, Results};

/// As many as the array has room for.
const MOST_NUMBERS: usize = Field::Count as usize - Field::HeaderNumbers as usize;

#[derive(Default)]
pub struct Form {
    /// Each name, and its value unless that is a number.
    headers: Vec<(String, Option<String>)>,
    body: String,
    pub serial: u32,
}

impl Form {
    /// For each header a line with its name, and one with `#` for a number or `=` and its value. Then an empty line,
    /// and the body.
    pub fn text(&self) -> String {
        let mut text = String::new();
        for (name, value) in &self.headers {
            let _ =
                write!(text, "{name}\n{}{}\n", if value.is_some() { '=' } else { '#' }, value.as_deref().unwrap_or(""));
        }
        text + "\n" + &self.body
    }
}

/// `text` as a number, if JavaScript will spell that the same.
fn as_number(text: &str) -> Option<f64> {
    let is_plain = matches!(text.as_bytes(), [b'0'] | [b'1'..=b'9', ..]) && text.len() <= 15;
    let add = |number: u64, digit: u8| digit.is_ascii_digit().then(|| number * 10 + u64::from(digit - b'0'));
    Some(text.bytes().take(15).try_fold(0, add).filter(|_| is_plain)? as f64)
}

pub fn write_form<'a>(results: &mut Results, headers: impl Iterator<Item = (&'a str, &'a str)>, body: &str) {
    let (mut count, mut numbers, mut is_new) = (0, 0, false);
    for (name, value) in headers {
        let number = as_number(value).filter(|_| numbers < MOST_NUMBERS);
        if let Some(number) = number {
            results.set_at(Field::HeaderNumbers as usize + numbers, number);
            numbers += 1;
        }
        let (text, known) = (number.is_none().then_some(value), &mut results.form.headers);
        if known.get(count).is_none_or(|known| (&*known.0, known.1.as_deref()) != (name, text)) {
            known.truncate(count);
            known.push((name.to_owned(), text.map(str::to_owned)));
            is_new = true;
        }
        count += 1;
    }
    let form = &mut results.form;
    if is_new || form.headers.len() != count || form.body != body {
        form.headers.truncate(count);
        body.clone_into(&mut form.body);
        form.serial = form.serial.wrapping_add(1);
    }
    results.set(Field::FormSerial, results.form.serial);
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
