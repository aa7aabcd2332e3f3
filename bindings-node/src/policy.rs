//! Policies and their builders.

use std::time::Duration;

use napi::Either;
use napi_derive::napi;
use ratewell::{IntoPolicies, KeyBy, Policy, bridge};

use crate::convert::{OrThrow, Result, seconds, whole};
use crate::handles::{self, Handle};

/// Policies and rate strings.
#[napi]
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

fn make(algorithm: fn(u64, Duration) -> ratewell::Result<Policy>, limit: f64, window: f64) -> Result<Handle> {
    algorithm(whole("limit", 1, limit)?, seconds("window", window)?).map(handles::hold).or_throw()
}

#[napi(catch_unwind)]
pub fn token_bucket(limit: f64, window: f64) -> Result<Handle> {
    make(Policy::token_bucket, limit, window)
}

#[napi(catch_unwind)]
pub fn leaky_bucket(limit: f64, window: f64) -> Result<Handle> {
    make(Policy::leaky_bucket, limit, window)
}

#[napi(catch_unwind)]
pub fn fixed_window(limit: f64, window: f64) -> Result<Handle> {
    make(Policy::fixed_window, limit, window)
}

#[napi(catch_unwind)]
pub fn sliding_window(limit: f64, window: f64) -> Result<Handle> {
    make(Policy::sliding_window, limit, window)
}

#[napi(catch_unwind)]
pub fn calendar(limit: f64, unit: String, timezone: Option<String>) -> Result<Handle> {
    let policy = Policy::calendar(whole("limit", 1, limit)?, unit.parse().or_throw()?, timezone.as_deref());
    policy.map(handles::hold).or_throw()
}

fn refine(policy: Handle, step: impl FnOnce(Policy) -> ratewell::Result<Policy>) -> Result<Handle> {
    step(handles::cloned(policy)?).map(handles::hold).or_throw()
}

#[napi(catch_unwind)]
pub fn with_alignment(policy: Handle, timezone: Option<String>) -> Result<Handle> {
    refine(policy, |policy| policy.align(timezone.as_deref()))
}

#[napi(catch_unwind)]
pub fn with_burst(policy: Handle, burst: f64) -> Result<Handle> {
    refine(policy, |policy| policy.burst(bridge::burst(burst)?))
}

#[napi(catch_unwind)]
pub fn with_name(policy: Handle, name: String) -> Result<Handle> {
    refine(policy, |policy| policy.named(&name))
}

#[napi(catch_unwind)]
pub fn with_key_type(policy: Handle, key_type: String, header: Option<String>) -> Result<Handle> {
    refine(policy, |policy| Ok(policy.key_by(KeyBy::parse(&key_type, header.as_deref())?)))
}

#[napi(catch_unwind)]
pub fn with_message(policy: Handle, message: String) -> Result<Handle> {
    refine(policy, |policy| Ok(policy.message(&message)))
}

#[napi(catch_unwind)]
pub fn with_headers(policy: Handle, headers: Vec<(String, String)>) -> Result<Handle> {
    refine(policy, |policy| policy.headers(headers))
}

#[napi(catch_unwind)]
pub fn with_cost(policy: Handle, cost: f64) -> Result<Handle> {
    refine(policy, |policy| policy.cost(bridge::whole("cost", 1, cost)?))
}

#[napi(catch_unwind)]
pub fn with_methods(policy: Handle, methods: Vec<String>) -> Result<Handle> {
    refine(policy, |policy| policy.methods(methods))
}

#[napi(catch_unwind)]
pub fn with_exempt_networks(policy: Handle, networks: Vec<String>) -> Result<Handle> {
    refine(policy, |policy| policy.exempt_networks(networks))
}

#[napi(catch_unwind)]
pub fn with_max_delay(policy: Handle, longest: f64) -> Result<Handle> {
    refine(policy, |policy| policy.max_delay(bridge::seconds("maxDelay", longest)?))
}

#[napi(catch_unwind)]
pub fn with_block_for(policy: Handle, span: f64) -> Result<Handle> {
    refine(policy, |policy| policy.block_for(bridge::seconds("blockFor", span)?))
}

#[napi(catch_unwind)]
pub fn with_success(policy: Handle, statuses: Vec<f64>) -> Result<Handle> {
    let statuses = statuses.into_iter().map(|status| whole("success", 0, status)).collect::<Result<Vec<_>>>()?;
    refine(policy, |policy| policy.count_failures(statuses))
}

#[napi(catch_unwind)]
pub fn with_shadow(policy: Handle, is_on: bool) -> Result<Handle> {
    refine(policy, |policy| Ok(policy.shadow(is_on)))
}

#[napi(catch_unwind)]
pub fn describe_limit(limit: Limit) -> Result<String> {
    Ok(policies(limit)?.iter().map(Policy::to_string).collect::<Vec<_>>().join("; "))
}
