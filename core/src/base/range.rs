//! The ranges of the numbers that users give, and the errors that name them.

use std::fmt::Display;
use std::time::Duration;

use super::clock::{DAY, Micros};
use super::error::{Error, Result};

/// The largest limit, burst or cost.
pub(crate) const MAX_UNITS: u64 = 1_000_000_000_000;
/// The longest window or block: five years, leap days included.
pub(crate) const MAX_SPAN: Micros = 1827 * DAY;
/// The longest time that an empty bucket may take to refill.
pub(crate) const CENTURY: Micros = 36_525 * DAY;

#[cold]
fn not_whole(name: &str, least: u64, value: impl Display) -> Error {
    Error::config(format!("{name} must be a whole number from {least} to 10^12, not {value}"))
}

fn not_a_span(name: &str, seconds: f64) -> Error {
    Error::config(format!("{name} must be from 1 ms to 5 years, not {seconds:?} s"))
}

#[inline]
pub(crate) fn units(name: &str, least: u64, value: u64) -> Result<u64> {
    if (least..=MAX_UNITS).contains(&value) { Ok(value) } else { Err(not_whole(name, least, value)) }
}

pub(crate) fn span(name: &str, value: Duration) -> Result<Micros> {
    // Rounded, because 0.001 as a float is not quite a millisecond.
    let micros = (value.as_nanos() + 500) / 1000;
    if (1000..=u128::from(MAX_SPAN)).contains(&micros) {
        Ok(micros as Micros)
    } else {
        Err(not_a_span(name, value.as_secs_f64()))
    }
}

/// Checks a number from a language whose numbers may be negative, fractional or NaN.
#[inline]
pub fn whole(name: &str, least: u64, value: f64) -> Result<u64> {
    let truncated = value as u64;
    if truncated as f64 == value {
        units(name, least, truncated)
    } else {
        Err(not_whole(name, least, format_args!("{value:?}")))
    }
}

/// Checks a burst, for which zero and less mean "as the limit".
pub fn burst(value: f64) -> Result<u64> {
    if value <= 0.0 { Ok(0) } else { whole("burst", 1, value) }
}

/// Checks a duration given in seconds.
pub fn seconds(name: &str, value: f64) -> Result<Duration> {
    Duration::try_from_secs_f64(value)
        .map_err(|_| Error::config(format!("{name} must be a finite number of seconds, 0 or more, not {value:?}")))
}
