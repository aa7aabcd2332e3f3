//! The ways in which servers write the time.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

/// An instant since the Unix epoch, or a span.
pub(in crate::replay) type Micros = u64;

pub(in crate::replay) const SECOND: Micros = 1_000_000;
/// The start of 2200, where a gate's clock ends.
const LAST_INSTANT: Micros = 7_258_118_400 * SECOND;
const MONTHS: [&[u8]; 12] =
    [b"Jan", b"Feb", b"Mar", b"Apr", b"May", b"Jun", b"Jul", b"Aug", b"Sep", b"Oct", b"Nov", b"Dec"];

/// Reads the common log's form, ISO 8601, or Unix time. A time with no zone is taken as UTC.
pub(super) fn parse(text: &[u8]) -> Option<Micros> {
    if let Some(time) = common_log_time(text) {
        return since_epoch(time);
    }
    let text = str::from_utf8(text).ok()?;
    if let Ok(number) = text.parse() {
        return unix_time(number);
    }
    let zoneless = || text.parse().or_else(|_| DateTime::strptime("%Y/%m/%d %H:%M:%S%.f", text));
    since_epoch(text.parse().or_else(|_| Offset::UTC.to_timestamp(zoneless()?)).ok()?)
}

/// Seconds, milliseconds, microseconds or nanoseconds: only one of them gives a date from 1973 to 2200.
pub(super) fn unix_time(number: f64) -> Option<Micros> {
    let plausible = 1e14..LAST_INSTANT as f64;
    let micros = [1e6, 1e3, 1.0, 1e-3].map(|scale| number * scale).into_iter().find(|it| plausible.contains(it))?;
    Some(micros.round() as Micros)
}

fn since_epoch(time: Timestamp) -> Option<Micros> {
    Micros::try_from(time.as_microsecond()).ok().filter(|&micros| micros < LAST_INSTANT)
}

/// `10/Oct/2000:13:55:36 -0700`. It is read by position, because `strptime` would be most of a line's cost.
fn common_log_time(text: &[u8]) -> Option<Timestamp> {
    let (civil, rest) = text.split_first_chunk::<20>()?;
    let month = MONTHS.iter().position(|name| **name == civil[3..6])? + 1;
    let two = |at: usize| Some(number(&civil[at..at + 2])? as i8);
    let (fraction, zone) = rest.split_at(rest.iter().position(|&byte| byte == b' ').unwrap_or(rest.len()));
    let nanos = match fraction {
        [] => 0,
        [b'.', digits @ ..] if digits.len() <= 9 => number(digits)? * 10_i32.pow(9 - digits.len() as u32),
        _ => return None,
    };
    let offset = match zone {
        [] => 0,
        [b' ', sign @ (b'+' | b'-'), digits @ ..] if digits.len() == 4 => {
            (number(&digits[..2])? * 3600 + number(&digits[2..])? * 60) * if *sign == b'-' { -1 } else { 1 }
        }
        _ => return None,
    };
    let year = number(&civil[7..11])? as i16;
    let civil = DateTime::new(year, month as i8, two(0)?, two(12)?, two(15)?, two(18)?.min(59), nanos).ok()?;
    Offset::from_seconds(offset).ok()?.to_timestamp(civil).ok()
}

/// At most nine digits.
pub(super) fn number(digits: &[u8]) -> Option<i32> {
    digits.iter().try_fold(0, |sum, digit| digit.is_ascii_digit().then(|| sum * 10 + i32::from(digit - b'0')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_instant_is_that_instant() {
        for text in [
            "15/Jan/2027:08:00:00.25 +0000",
            "15/Jan/2027:02:30:00.250 -0530",
            "15/Jan/2027 08:00:00.25",
            "2027-01-15T08:00:00.25Z",
            "2027-01-15T09:00:00.250000000+01:00",
            "2027-01-15 08:00:00.25",
            "2027/01/15 08:00:00.25",
            "1800000000.25",
            "1800000000250",
        ] {
            assert_eq!(parse(text.as_bytes()), Some(1_800_000_000_250_000), "{text}");
        }
    }

    #[test]
    fn what_no_clock_shows_is_no_time() {
        for text in ["", "12", "NaN", "31/Feb/2027:08:00:00 +0000", "15/Jan/9999:08:00:00 +0000", "1969-01-01T00:00Z"] {
            assert_eq!(parse(text.as_bytes()), None, "{text}");
        }
    }
}
