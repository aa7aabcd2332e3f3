//! Rate strings (`100/minute; 10 per 5 seconds`), and the other ways to give a list of policies.

use std::time::Duration;

use super::definition::Policy;
use super::duration::{refuse_capital_m, sum_of_units};
use crate::base::error::{Error, Result};
use crate::base::range;
use crate::base::text::quote;

const LONGEST_TEXT: usize = 1024;
/// What may stand after a limit, as in nginx's `10r/s`.
const WORDS_FOR_REQUESTS: [&str; 6] = ["", "r", "req", "reqs", "request", "requests"];

/// One policy or several: a [`Policy`], a list of them, or a rate string such as
/// `"10/second; 1000/day"`. Each rate is a fixed window.
///
/// ```
/// use ratewell::IntoPolicies;
///
/// assert_eq!("10r/s; 100/300; 1,000 per day".into_policies()?.len(), 3);
/// # Ok::<(), ratewell::Error>(())
/// ```
pub trait IntoPolicies {
    /// The policies.
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config) if a rate string is empty, malformed or out of range.
    fn into_policies(self) -> Result<Vec<Policy>>;
}

impl IntoPolicies for Policy {
    fn into_policies(self) -> Result<Vec<Policy>> {
        Ok(vec![self])
    }
}

impl IntoPolicies for Vec<Policy> {
    fn into_policies(self) -> Result<Vec<Policy>> {
        Ok(self)
    }
}

impl<const N: usize> IntoPolicies for [Policy; N] {
    fn into_policies(self) -> Result<Vec<Policy>> {
        Ok(self.into())
    }
}

impl IntoPolicies for &str {
    fn into_policies(self) -> Result<Vec<Policy>> {
        let rates = parse_rates(self)?;
        if rates.is_empty() {
            return Err(Error::config(format!("rate {} is empty; write one such as \"100/minute\"", quote(self))));
        }
        let policies = rates.into_iter().map(|(limit, window)| Policy::fixed_window(limit, window));
        policies.collect::<Result<_>>().map_err(|error| in_rate(self, error))
    }
}

impl IntoPolicies for &String {
    fn into_policies(self) -> Result<Vec<Policy>> {
        self.as_str().into_policies()
    }
}

impl IntoPolicies for String {
    fn into_policies(self) -> Result<Vec<Policy>> {
        self.as_str().into_policies()
    }
}

/// The limit and the window of each rate in `text`.
pub(crate) fn parse_rates(text: &str) -> Result<Vec<(u64, Duration)>> {
    if text.len() > LONGEST_TEXT {
        return Err(Error::config(format!("a rate string has at most {LONGEST_TEXT} bytes, not {}", text.len())));
    }
    // A comma ends a rate, unless it stands in a limit, where only digits come before it.
    let mut is_in_digits = true;
    let ends_rate = move |character: char| {
        let is_end = matches!(character, ';' | '|') || (character == ',' && !is_in_digits);
        is_in_digits = is_end || (is_in_digits && (matches!(character, '0'..='9' | ',') || character.is_whitespace()));
        is_end
    };
    let rates = text.split(ends_rate).map(|rate| rate.trim().trim_start_matches(',')).filter(|rate| !rate.is_empty());
    rates.map(parse_rate).collect::<Result<_>>().map_err(|error| in_rate(text, error))
}

fn in_rate(text: &str, error: Error) -> Error {
    error.at(format_args!("rate {}", quote(text)))
}

fn parse_rate(rate: &str) -> Result<(u64, Duration)> {
    let malformed = || Error::config("write a limit and a window, as in \"100/minute\" or \"10 per 5 seconds\"");
    let lower = rate.to_ascii_lowercase();
    let (limit, window) = lower.split_once('/').or_else(|| lower.split_once("per")).ok_or_else(malformed)?;
    refuse_capital_m("window", &rate[rate.len() - window.len()..])?;
    let limit = parse_limit(limit.trim()).ok_or_else(malformed)?;
    let window = window.trim();
    let plain = window.parse().ok().filter(|_| window.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.')));
    let seconds = plain.or_else(|| sum_of_units(window)).ok_or_else(malformed)?;
    Ok((limit, range::seconds("window", seconds)?))
}

/// `1000`, `1_000`, `1,000` or `1000 requests`. A comma that does not mark thousands may be a decimal one.
fn parse_limit(text: &str) -> Option<u64> {
    let number = text.trim_end_matches(|character: char| character.is_ascii_alphabetic());
    let mut groups = number.trim_end().split(',');
    let marks_thousands = groups.next().is_some_and(|first| first.len() <= 3 && !first.starts_with('0'))
        && groups.all(|group| group.len() == 3);
    let is_clear = WORDS_FOR_REQUESTS.contains(&&text[number.len()..]) && (marks_thousands || !number.contains(','));
    number.trim_end().replace(['_', ','], "").parse().ok().filter(|_| is_clear)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_as_other_limiters_spell_them() {
        let rates: [(_, &[_]); 8] = [
            ("10r/s", &[(10, 1)]),
            ("30 req/min | 100 Requests per Hour", &[(30, 60), (100, 3600)]),
            ("100/300", &[(100, 300)]),
            ("1,000/day", &[(1000, 86_400)]),
            ("10/second, 1,000,000/day,", &[(10, 1), (1_000_000, 86_400)]),
            ("10/60,100/3600", &[(10, 60), (100, 3600)]),
            ("10/s,, 20/m", &[(10, 1), (20, 60)]),
            ("10 per Minute", &[(10, 60)]),
        ];
        for (text, expected) in rates {
            let found: Vec<_> =
                parse_rates(text).unwrap().iter().map(|(limit, span)| (*limit, span.as_secs())).collect();
            assert_eq!(found, expected, "{text}");
        }
    }

    #[test]
    fn what_could_mean_two_things_is_refused() {
        for text in ["10/M", "10 per M", "10 PER 5M", "10r/M"] {
            assert!(parse_rates(text).unwrap_err().to_string().contains("minutes or months"), "{text}");
        }
        for text in ["1,5/s", "0,500/s", "1000,000/s", "1, 000/s", "10/1,000", "10k/day", "10/inf", "10/1e3"] {
            assert!(parse_rates(text).is_err(), "{text}");
        }
    }
}
