//! Policies and their builders.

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

/// Declares a function for each algorithm that has a limit and a window.
macro_rules! algorithms {
    ($($name:ident),+) => {$(
        #[napi(catch_unwind)]
        pub fn $name(limit: f64, window: f64) -> Result<Handle> {
            Policy::$name(whole("limit", 0, limit)?, seconds("window", window)?).map(handles::hold).or_throw()
        }
    )+};
}

algorithms!(token_bucket, leaky_bucket, fixed_window, sliding_window, sliding_log);

#[napi(catch_unwind)]
pub fn concurrent(limit: f64, lease: Option<f64>) -> Result<Handle> {
    let policy = Policy::concurrent(whole("limit", 0, limit)?).or_throw()?;
    let lease = lease.map(|lease| seconds("lease", lease)).transpose()?;
    lease.into_iter().try_fold(policy, Policy::lease).map(handles::hold).or_throw()
}

#[napi(catch_unwind)]
pub fn parse_rates(text: String) -> Result<Vec<Handle>> {
    Ok(Policy::parse(&text).or_throw()?.into_iter().map(handles::hold).collect())
}

#[napi(catch_unwind)]
pub fn calendar(limit: f64, unit: String, timezone: Option<String>) -> Result<Handle> {
    let policy = Policy::calendar(whole("limit", 0, limit)?, unit.parse().or_throw()?, timezone.as_deref());
    policy.map(handles::hold).or_throw()
}

/// Declares functions that give a new policy for the handle of one.
macro_rules! builders {
    ($($name:ident($policy:ident $($parameters:tt)*) => $built:expr;)+) => {$(
        #[napi(catch_unwind)]
        pub fn $name($policy: Handle $($parameters)*) -> Result<Handle> {
            let build = |$policy: Policy| -> ratewell::Result<Policy> { $built };
            build(handles::cloned($policy)?).map(handles::hold).or_throw()
        }
    )+};
}

builders! {
    with_alignment(policy, timezone: Option<String>) => policy.align(timezone.as_deref());
    with_burst(policy, burst: f64) => policy.burst(bridge::burst(burst)?);
    with_name(policy, name: String) => policy.named(&name);
    with_key_type(policy, word: String, header: Option<String>) =>
        Ok(policy.key_by(KeyBy::parse(&word, header.as_deref())?));
    with_message(policy, message: String) => Ok(policy.message(&message));
    with_headers(policy, headers: Vec<(String, String)>) => policy.headers(headers);
    with_cost(policy, cost: f64) => policy.cost(bridge::whole("cost", 0, cost)?);
    with_methods(policy, methods: Vec<String>) => policy.methods(methods);
    with_exempt_networks(policy, networks: Vec<String>) => policy.exempt_networks(networks);
    with_max_delay(policy, longest: f64) => policy.max_delay(bridge::seconds("maxDelay", longest)?);
    with_block_for(policy, span: f64) => policy.block_for(bridge::seconds("blockFor", span)?);
    with_success(policy, statuses: Vec<String>) => policy.success(statuses);
    with_address_ceiling(policy, allowances: Option<f64>) =>
        policy.address_ceiling(allowances.map(|count| bridge::whole("addressCeiling", 1, count)).transpose()?);
    with_shadow(policy, is_on: bool) => Ok(policy.shadow(is_on));
    with_prefetch(policy) => policy.prefetch();
}

#[napi(catch_unwind)]
pub fn describe_policy(policy: Handle) -> Result<String> {
    Ok(handles::get::<Policy>(policy)?.to_string())
}

#[napi(catch_unwind)]
pub fn are_equal(policy: Handle, other: Handle) -> Result<bool> {
    Ok(handles::get::<Policy>(policy)? == handles::get::<Policy>(other)?)
}

#[napi(catch_unwind)]
pub fn policy_json(policy: Handle) -> Result<String> {
    Ok(bridge::policy_to_json(&*handles::get(policy)?))
}
