//! Durations as people write them: `90`, `1h30m`, `2 days`.

use std::time::Duration;

use crate::base::clock::{DAY, Micros, SECOND};
use crate::base::error::{Error, Result};
use crate::base::range;
use crate::base::text::quote;

/// Each unit's length and spellings: the symbol, the name, then the others. Longest first.
const UNITS: [(Micros, &[&str]); 8] = [
    (365 * DAY, &["y", "year", "years", "yr", "yrs"]),
    (30 * DAY, &["mo", "month", "months"]),
    (7 * DAY, &["w", "week", "weeks", "wk", "wks"]),
    (DAY, &["d", "day", "days"]),
    (3600 * SECOND, &["h", "hour", "hours", "hr", "hrs"]),
    (60 * SECOND, &["m", "minute", "minutes", "min", "mins"]),
    (SECOND, &["s", "second", "seconds", "sec", "secs"]),
    (1000, &["ms", "millisecond", "milliseconds"]),
];
/// Months and years are read but not written, as their lengths are only conventions.
const WRITTEN_UNITS: &[(Micros, &[&str])] = UNITS.split_at(3).1;

/// The seconds in `90`, `1.5`, `1m`, `1h30m`, `2 days` or `hour`. A leading minus makes them negative.
pub fn parse_seconds(field: &str, text: &str) -> Result<f64> {
    refuse_capital_m(field, text)?;
    let lower = text.trim().to_ascii_lowercase().replace('_', "");
    let (sign, magnitude) = lower.strip_prefix('-').map_or((1.0, lower.as_str()), |rest| (-1.0, rest));
    let plain = lower.parse().ok().filter(|seconds: &f64| seconds.is_finite());
    plain.or_else(|| sum_of_units(magnitude).map(|seconds| sign * seconds)).ok_or_else(|| {
        Error::config(format!("{field} must be seconds or a duration such as 500ms, 1m or 1h30m, not {}", quote(text)))
    })
}

/// Reads a duration as a config has it: `90`, `1.5`, `1h30m`, `2 days` or `hour`.
///
/// ```
/// assert_eq!(ratewell::parse_duration("window", "1m30s")?.as_secs(), 90);
/// # Ok::<(), ratewell::Error>(())
/// ```
///
/// # Errors
/// [`Config`](crate::ErrorKind::Config), naming `field`, if the text is no duration or a negative one.
pub fn parse_duration(field: &str, text: &str) -> Result<Duration> {
    range::seconds(field, parse_seconds(field, text)?)
}

pub(super) fn refuse_capital_m(field: &str, text: &str) -> Result<()> {
    if text.chars().filter(char::is_ascii_alphabetic).eq(['M']) {
        return Err(Error::config(format!("{field} has an M, which could be minutes or months; write m or mo")));
    }
    Ok(())
}

fn unit(word: &str) -> Option<Micros> {
    UNITS.iter().find(|(_, spellings)| spellings.contains(&word)).map(|(length, _)| *length)
}

pub(super) fn sum_of_units(mut rest: &str) -> Option<f64> {
    fn span(text: &str, belongs: impl Fn(char) -> bool) -> (&str, &str) {
        let (head, tail) = text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()));
        (head, tail.trim_start())
    }
    if let Some(length) = unit(rest) {
        return Some(length as f64 / SECOND as f64);
    }
    let mut micros = 0.0;
    loop {
        let (number, after) = span(rest, |c| c.is_ascii_digit() || c == '.');
        let (word, after) = span(after, |c| c.is_ascii_alphabetic());
        micros += number.parse::<f64>().ok()? * unit(word)? as f64;
        if after.is_empty() {
            return micros.is_finite().then(|| micros / SECOND as f64);
        }
        rest = after;
    }
}

/// `90s`, `1m` or `0.5ms`. Counter ids hold this text, so it is part of the stored format.
pub(crate) fn format_duration(span: Micros) -> String {
    match WRITTEN_UNITS.iter().find(|(length, _)| span >= *length && span.is_multiple_of(*length)) {
        Some((length, spellings)) => format!("{}{}", span / length, spellings[0]),
        None => format!("{}ms", span as f64 / 1000.0),
    }
}

/// What follows the slash of a rate: `minute`, or `5s`.
pub(super) fn per(window: Micros) -> String {
    let named = WRITTEN_UNITS.iter().find(|(length, _)| *length == window);
    named.map_or_else(|| format_duration(window), |(_, spellings)| spellings[1].to_owned())
}
