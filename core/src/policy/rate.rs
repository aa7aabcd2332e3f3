//! Rate strings (`100/minute; 10 per 5 seconds`), and the other ways to give a list of policies.

use super::definition::Policy;
use super::duration::{refuse_capital_m, sum_of_units};
use crate::base::error::{Error, Result};
use crate::base::range;
use crate::base::text::quote;

const LONGEST_TEXT: usize = 1024;

/// One policy or several: a [`Policy`], a list of them, or a rate string such as
/// `"10/second; 1000/day"`.
pub trait IntoPolicies {
    /// The policies, or why the text does not describe any.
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
        let policies = parse_rates(self)?;
        if policies.is_empty() {
            return Err(Error::config(format!("rate {} is empty; write one such as \"100/minute\"", quote(self))));
        }
        Ok(policies)
    }
}

/// One fixed window for each rate in `text`.
fn parse_rates(text: &str) -> Result<Vec<Policy>> {
    if text.len() > LONGEST_TEXT {
        return Err(Error::config(format!("a rate string has at most {LONGEST_TEXT} bytes, not {}", text.len())));
    }
    let rates = text.split([';', ',', '|']).map(str::trim).filter(|rate| !rate.is_empty());
    rates.map(parse_rate).collect::<Result<_>>().map_err(|error| error.at(format_args!("rate {}", quote(text))))
}

fn parse_rate(rate: &str) -> Result<Policy> {
    let malformed = || Error::config("write a limit and a window, as in \"100/minute\" or \"10 per 5 seconds\"");
    refuse_capital_m("window", rate.rsplit('/').next().unwrap_or(rate))?;
    let rate = rate.to_ascii_lowercase();
    let (limit, window) = rate.split_once('/').or_else(|| rate.split_once("per")).ok_or_else(malformed)?;
    let limit = limit.trim().replace('_', "").parse().map_err(|_| malformed())?;
    let seconds = sum_of_units(window.trim()).ok_or_else(malformed)?;
    Policy::fixed_window(limit, range::seconds("window", seconds)?)
}
