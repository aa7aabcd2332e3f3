//! A verdict's headers and body. `verdict.ts` is the other end.
//!
//! Strings are dear to make. So the usual three headers go in the array, as numbers, and any others are one text:
//! a line for each name and each value, then an empty line and the body. Headers have no line breaks.

use napi_derive::napi;
use ratewell::bridge::{self, PassageCalls, VerdictCalls};
use ratewell::{Passage, Verdict};

use crate::convert::Result;
use crate::handles;
use crate::results::{Field, Outcome, Results};

const USUAL_LENGTH: usize = 256;

#[napi(catch_unwind)]
pub fn count_headers() -> Vec<&'static str> {
    bridge::COUNT_HEADERS.into()
}

fn write_counts([limit, remaining, reset]: [u64; 3], results: &mut Results) -> Option<String> {
    results.set(Field::ShownLimit, limit as f64);
    results.set(Field::ShownRemaining, remaining as f64);
    results.set(Field::ShownReset, reset as f64);
    None
}

fn add_lines(text: &mut String, name: &str, value: &str) {
    text.extend([name, "\n", value, "\n"]);
}

pub fn write_headers_of(passage: &Passage, results: &mut Results) -> Option<String> {
    if let Some(counts) = passage.shown().counts() {
        return write_counts(counts, results);
    }
    let mut text = String::with_capacity(USUAL_LENGTH);
    passage.for_each_header(&mut |name, value| add_lines(&mut text, name, value));
    Some(text + "\n")
}

impl Outcome for Verdict {
    fn write(self, results: &mut Results) -> Result<Option<String>> {
        results.set_decision(self.decision());
        results.set(Field::Pause, self.delay().as_secs_f64());
        results.set(Field::StatusCode, self.status_code());
        let text = match self.counts() {
            Some(counts) => write_counts(counts, results),
            None => {
                let mut text = String::with_capacity(USUAL_LENGTH);
                self.headers().for_each(|(name, value)| add_lines(&mut text, name, value));
                Some(text + "\n" + self.body())
            }
        };
        results.set(Field::Handle, if self.needs_settling() { handles::hold(self).into() } else { -1.0 });
        Ok(text)
    }
}
