//! Values in the forms that other languages have.

use std::time::Duration;

use crate::base::clock::{Micros, SECOND};
use crate::base::error::{Error, Result};
use crate::base::range;
use crate::limit::decision::Decision;
use crate::limit::overriding::Override;
use crate::limit::period::PeriodLimit;
#[cfg(feature = "bridge")]
use crate::policy::{definition::Policy, settings::PolicySettings};

/// A decision's `retry_after`, `reset_after` and `delay`, in seconds.
#[inline]
pub fn times(decision: &Decision) -> [f64; 3] {
    let seconds = |micros: Micros| micros as f64 / SECOND as f64;
    [decision.retry_after.map_or(f64::INFINITY, seconds), seconds(decision.reset_after), seconds(decision.delay)]
}

/// Applies the `align` and `timezone` options of a language that has no builders for them.
pub fn aligned(limit: PeriodLimit, align: bool, timezone: Option<&str>) -> Result<PeriodLimit> {
    // Even where the zone is not used, a misspelled one is refused.
    let aligned = limit.clone().align(timezone)?;
    Ok(if align { aligned } else { limit })
}

/// An override of a `limit` for so many `seconds`. With no limit, it is the end of one.
pub fn new_limit(limit: Option<f64>, seconds: Option<f64>) -> Result<Option<Override>> {
    let Some(limit) = limit else { return Ok(None) };
    let seconds = seconds.ok_or_else(|| Error::config("an override needs its seconds, such as 3600 or \"7d\""))?;
    Ok(Some(Override { limit: range::whole("limit", 0, limit)?, span: range::seconds("seconds", seconds)? }))
}

/// Checks a timeout in seconds: infinity is no timeout, and less than zero has already run out.
pub fn timeout(value: f64) -> Result<Option<Duration>> {
    if value.is_nan() {
        return Err(Error::config("timeout must be a number of seconds, not NaN"));
    }
    Ok(Duration::try_from_secs_f64(value.max(0.0)).ok())
}

/// Checks a waiter's priority.
pub fn priority(value: f64) -> Result<i32> {
    let truncated = value as i32;
    if f64::from(truncated) == value {
        Ok(truncated)
    } else {
        Err(Error::config(format!("priority must be a whole number from -2^31 to 2^31 - 1, not {value:?}")))
    }
}

/// The policy as text that only [`policy_from_json`] need understand.
#[cfg(feature = "bridge")]
pub fn policy_to_json(policy: &Policy) -> String {
    serde_json::json!(policy.settings()).to_string()
}

/// The policy that [`policy_to_json`] wrote.
#[cfg(feature = "bridge")]
pub fn policy_from_json(json: &str) -> Result<Policy> {
    let settings = serde_json::from_str::<PolicySettings>(json);
    settings.map_err(|error| Error::config(format!("this is not a saved policy: {error}")))?.try_into()
}
