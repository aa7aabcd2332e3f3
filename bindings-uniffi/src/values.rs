//! The plain values that cross: costs and decisions.

use std::collections::HashMap;
use std::time::Duration;

use ratewell::bridge;

use crate::call::Result;

pub fn whole(name: &str, least: u64, value: i64) -> Result<u64> {
    Ok(bridge::whole(name, least, value as f64)?)
}

#[derive(uniffi::Enum)]
pub enum Cost {
    /// The same under every policy.
    Each { units: i64 },
    /// By policy name. Policies that it omits cost their default.
    ByPolicy { units: HashMap<String, i64> },
}

pub fn cost(name: &str, least: u64, cost: Option<Cost>) -> Result<ratewell::Cost> {
    match cost {
        None => Ok(ratewell::Cost::Default),
        Some(Cost::Each { units }) => whole(name, least, units).map(ratewell::Cost::Each),
        Some(Cost::ByPolicy { units }) => {
            let named = units.into_iter().map(|(policy, units)| Ok((policy, whole(name, least, units)?)));
            named.collect::<Result<_>>().map(ratewell::Cost::ByPolicy)
        }
    }
}

pub type Status = ratewell::Status;

/// How a take ended. The ordinals are go-zero's numbers.
#[uniffi::remote(Enum)]
pub enum Status {
    Unknown,
    Allowed,
    HitQuota,
    OverQuota,
}

/// Whether a take is allowed, and how its key stands under the tightest policy.
#[derive(uniffi::Record)]
pub struct Decision {
    allowed: bool,
    status: Status,
    limit: i64,
    remaining: i64,
    /// Null if the cost will never fit.
    retry_after: Option<Duration>,
    reset_after: Duration,
    delay: Duration,
    degraded: bool,
    shadowed: bool,
    policy: String,
}

impl From<ratewell::Decision> for Decision {
    fn from(decision: ratewell::Decision) -> Self {
        Self {
            allowed: decision.allowed(),
            status: decision.status(),
            limit: decision.limit().cast_signed(),
            remaining: decision.remaining().cast_signed(),
            retry_after: decision.retry_after(),
            reset_after: decision.reset_after(),
            delay: decision.delay(),
            degraded: decision.degraded(),
            shadowed: decision.shadowed(),
            policy: decision.policy().to_owned(),
        }
    }
}
