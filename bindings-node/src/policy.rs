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
    algorithm(whole("limit", 0, limit)?, seconds("window", window)?).map(handles::hold).or_throw()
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
pub fn sliding_log(limit: f64, window: f64) -> Result<Handle> {
    make(Policy::sliding_log, limit, window)
}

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
    refine(policy, |policy| policy.cost(bridge::whole("cost", 0, cost)?))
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
pub fn with_success(policy: Handle, statuses: Vec<String>) -> Result<Handle> {
    refine(policy, |policy| policy.success(statuses))
}

#[napi(catch_unwind)]
pub fn with_address_ceiling(policy: Handle, allowances: Option<f64>) -> Result<Handle> {
    refine(policy, |policy| {
        policy.address_ceiling(allowances.map(|count| bridge::whole("addressCeiling", 1, count)).transpose()?)
    })
}

#[napi(catch_unwind)]
pub fn with_shadow(policy: Handle, is_on: bool) -> Result<Handle> {
    refine(policy, |policy| Ok(policy.shadow(is_on)))
}

#[napi(catch_unwind)]
pub fn with_prefetch(policy: Handle) -> Result<Handle> {
    refine(policy, Policy::prefetch)
}

#[napi(catch_unwind)]
pub fn describe_policy(policy: Handle) -> Result<String> {
    Ok(handles::get::<Policy>(policy)?.to_string())
}

#[napi(catch_unwind)]
pub fn are_equal(policy: Handle, other: Handle) -> Result<bool> {
    Ok(handles::get::<Policy>(policy)? == handles::get::<Policy>(other)?)
}

/// All that a policy was given. Times are seconds.
#[napi(object, object_from_js = false)]
pub struct PolicySettings {
    /// As a config spells it, such as `token-bucket`. A calendar is a `fixed-window`.
    pub algorithm: String,
    pub limit: f64,
    /// Absent for a calendar and for slots.
    pub window: Option<f64>,
    pub calendar: Option<String>,
    pub lease: Option<f64>,
    pub aligned: bool,
    pub timezone: Option<String>,
    pub burst: Option<f64>,
    pub name: Option<String>,
    pub key_type: Option<String>,
    pub key_header: Option<String>,
    pub address_ceiling: Option<f64>,
    pub message: Option<String>,
    pub headers: Vec<(String, String)>,
    pub cost: f64,
    /// Empty for all of them.
    pub methods: Vec<String>,
    pub exempt_networks: Vec<String>,
    pub max_delay: Option<f64>,
    pub block_for: Option<f64>,
    /// Present if only failures count: the statuses that are not failures.
    pub success: Option<Vec<u16>>,
    pub shadow: bool,
    pub prefetch: bool,
}

#[napi(catch_unwind)]
pub fn policy_settings(policy: Handle) -> Result<PolicySettings> {
    let given = handles::get::<Policy>(policy)?.settings();
    let seconds = |span: Option<Duration>| span.map(|span| span.as_secs_f64());
    Ok(PolicySettings {
        algorithm: given.algorithm,
        limit: given.limit as f64,
        window: seconds(given.window),
        calendar: given.calendar,
        lease: seconds(given.lease),
        aligned: given.aligned,
        timezone: given.timezone,
        burst: given.burst.map(|burst| burst as f64),
        name: given.name,
        key_type: given.key_type,
        key_header: given.key_header,
        address_ceiling: given.address_ceiling.map(|allowances| allowances as f64),
        message: given.message,
        headers: given.headers,
        cost: given.cost as f64,
        methods: given.methods,
        exempt_networks: given.exempt_networks,
        max_delay: seconds(given.max_delay),
        block_for: seconds(given.block_for),
        success: given.success,
        shadow: given.shadow,
        prefetch: given.prefetch,
    })
}
