//! Policies and their builders.

use napi::Either;
use napi_derive::napi;
use ratewell::{Error, IntoPolicies, KeyBy, Policy, bridge};

use crate::convert::{OrThrow, Result, seconds, whole};
use crate::handles::{self, Handle};

/// Policies and rate strings.
pub type Limit = Vec<Either<Handle, String>>;

pub fn policies(limit: Limit) -> Result<Vec<Policy>> {
    let mut policies = Vec::new();
    for item in limit {
        match item {
            Either::A(policy) => policies.push(handles::cloned(policy)?),
            Either::B(rates) => policies.extend(rates.into_policies().or_throw()?),
        }
    }
    Ok(policies)
}

#[napi(catch_unwind)]
pub fn policy(algorithm: String, limit: f64, window: f64) -> Result<Handle> {
    let make = match &*algorithm {
        "tokenBucket" => Policy::token_bucket,
        "leakyBucket" => Policy::leaky_bucket,
        "slidingWindow" => Policy::sliding_window,
        _ => Policy::fixed_window,
    };
    make(whole("limit", 1, limit)?, seconds("window", window)?).map(handles::hold).or_throw()
}

#[napi(catch_unwind)]
pub fn calendar(limit: f64, unit: String, timezone: Option<String>) -> Result<Handle> {
    let policy = Policy::calendar(whole("limit", 1, limit)?, unit.parse().or_throw()?, timezone.as_deref());
    policy.map(handles::hold).or_throw()
}

/// A new policy: this one after the builder `step`, whose arguments are `words` or `numbers`.
#[napi(catch_unwind)]
pub fn refine_policy(policy: Handle, step: String, words: Vec<String>, numbers: Vec<f64>) -> Result<Handle> {
    let policy: Policy = handles::cloned(policy)?;
    let refined = match (&*step, &*words, &*numbers) {
        ("align", zone, []) => policy.align(zone.first().map(String::as_str)),
        ("burst", [], &[burst]) => policy.burst(bridge::burst(burst).or_throw()?),
        ("named", [name], []) => policy.named(name),
        ("keyBy", [key_type, header @ ..], []) => {
            KeyBy::parse(key_type, header.first().map(String::as_str)).map(|key_by| policy.key_by(key_by))
        }
        ("message", [message], []) => Ok(policy.message(message)),
        ("headers", flat, []) => policy.headers(flat.as_chunks().0.iter().map(|[name, value]| (name, value))),
        ("cost", [], &[cost]) => policy.cost(whole("cost", 1, cost)?),
        ("methods", methods, []) => policy.methods(methods),
        ("exemptNetworks", networks, []) => policy.exempt_networks(networks),
        ("maxDelay", [], &[longest]) => policy.max_delay(seconds("maxDelay", longest)?),
        ("blockFor", [], &[span]) => policy.block_for(seconds("blockFor", span)?),
        ("countFailures", [], statuses) => policy
            .count_failures(statuses.iter().map(|&status| whole("success", 0, status)).collect::<Result<Vec<_>>>()?),
        ("shadow", [], &[is_on]) => Ok(policy.shadow(is_on != 0.0)),
        _ => Err(Error::config(format!("{step} does not take these arguments"))),
    };
    refined.map(handles::hold).or_throw()
}

#[napi(catch_unwind)]
pub fn describe_limit(limit: Limit) -> Result<String> {
    Ok(policies(limit)?.iter().map(Policy::to_string).collect::<Vec<_>>().join("; "))
}
