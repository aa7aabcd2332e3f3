//! Policies and their builders.

use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use ratewell::{IntoPolicies, KeyBy, bridge};

use crate::convert::{self, Object, OrRaise};

/// One limit. Start from an algorithm and refine: each step checks its input and returns a new policy.
#[pyclass(frozen, module = "ratewell")]
pub struct Policy(ratewell::Policy);

/// A policy, a rate string, or a list of those.
pub fn policies(value: &Object<'_>) -> PyResult<Vec<ratewell::Policy>> {
    let mut policies = Vec::new();
    let items = if value.is_instance_of::<PyDict>() { vec![value.clone()] } else { convert::items(value)? };
    for item in items {
        match (item.cast::<Policy>(), convert::text("a limit", &item)) {
            (Ok(policy), _) => policies.push(policy.get().0.clone()),
            (_, Ok(rates)) => policies.extend(rates.into_policies().or_raise()?),
            _ => return Err(convert::wrong_type("a limit", "a Policy or a rate such as \"100/minute\"", &item)),
        }
    }
    Ok(policies)
}

type Algorithm = fn(u64, Duration) -> ratewell::Result<ratewell::Policy>;

impl Policy {
    fn of(algorithm: Algorithm, limit: &Object<'_>, window: &Object<'_>) -> PyResult<Self> {
        algorithm(convert::whole("limit", 1, limit)?, convert::duration("window", window)?).map(Self).or_raise()
    }

    fn refined(&self, step: impl FnOnce(ratewell::Policy) -> ratewell::Result<ratewell::Policy>) -> PyResult<Self> {
        step(self.0.clone()).map(Self).or_raise()
    }
}

#[pymethods]
impl Policy {
    /// A bucket that starts full and refills continuously at `limit / window`.
    #[staticmethod]
    fn token_bucket(limit: &Object<'_>, window: &Object<'_>) -> PyResult<Self> {
        Self::of(ratewell::Policy::token_bucket, limit, window)
    }

    /// A bucket that holds `limit`, drains at `limit / window`, and tells each caller its delay.
    #[staticmethod]
    fn leaky_bucket(limit: &Object<'_>, window: &Object<'_>) -> PyResult<Self> {
        Self::of(ratewell::Policy::leaky_bucket, limit, window)
    }

    /// `limit` in a window that starts at a key's first admitted take.
    #[staticmethod]
    fn fixed_window(limit: &Object<'_>, window: &Object<'_>) -> PyResult<Self> {
        Self::of(ratewell::Policy::fixed_window, limit, window)
    }

    /// `limit` in the last `window`, estimated from two weighted counters.
    #[staticmethod]
    fn sliding_window(limit: &Object<'_>, window: &Object<'_>) -> PyResult<Self> {
        Self::of(ratewell::Policy::sliding_window, limit, window)
    }

    /// `limit` in each day, week or month of `timezone`, or of the system's zone.
    #[staticmethod]
    #[pyo3(signature = (limit, unit, timezone=None))]
    fn calendar(limit: &Object<'_>, unit: &Object<'_>, timezone: Option<&Object<'_>>) -> PyResult<Self> {
        let unit = convert::text("unit", unit)?.parse().or_raise()?;
        ratewell::Policy::calendar(convert::whole("limit", 1, limit)?, unit, zone_name(timezone)?.as_deref())
            .map(Self)
            .or_raise()
    }

    /// Ends a fixed window on multiples of its length in `timezone`, or in the system's zone.
    #[pyo3(signature = (timezone=None))]
    fn align(&self, timezone: Option<&Object<'_>>) -> PyResult<Self> {
        let timezone = zone_name(timezone)?;
        self.refined(|policy| policy.align(timezone.as_deref()))
    }

    /// A token bucket's capacity; 0 or less means the limit.
    fn burst(&self, burst: &Object<'_>) -> PyResult<Self> {
        let burst = convert::number("burst", burst)?;
        self.refined(|policy| policy.burst(bridge::burst(burst)?))
    }

    /// Policies of one name, algorithm and window share their counters, whatever their limits.
    fn named(&self, name: &Object<'_>) -> PyResult<Self> {
        let name = convert::text("name", name)?;
        self.refined(|policy| policy.named(&name))
    }

    /// What tells HTTP clients apart: "ip", "user", "apikey", "clientid", or "header" and its name.
    #[pyo3(signature = (key_type, key_header=None))]
    fn key_by(&self, key_type: &str, key_header: Option<&str>) -> PyResult<Self> {
        self.refined(|policy| Ok(policy.key_by(KeyBy::parse(key_type, key_header)?)))
    }

    /// The body of a 429: text, or a dict or list to send as JSON.
    fn message(&self, message: &Object<'_>) -> PyResult<Self> {
        let is_json = message.is_instance_of::<PyDict>() || message.is_instance_of::<PyList>();
        let message = if is_json { &message.py().import("json")?.call_method1("dumps", (message,))? } else { message };
        Ok(Self(self.0.clone().message(&convert::text("message", message)?)))
    }

    /// Adds headers to a 429.
    fn headers(&self, headers: &Object<'_>) -> PyResult<Self> {
        let pairs = convert::pairs("headers", headers)?;
        let pairs =
            pairs.iter().map(|(name, value)| Ok((convert::text("a header's name", name)?, value.str()?.to_string())));
        let pairs = pairs.collect::<PyResult<Vec<_>>>()?;
        self.refined(|policy| policy.headers(pairs))
    }

    /// What a take costs when the caller states no cost.
    fn cost(&self, cost: &Object<'_>) -> PyResult<Self> {
        let cost = convert::whole("cost", 1, cost)?;
        self.refined(|policy| policy.cost(cost))
    }

    /// Applies the policy only to these HTTP methods. HEAD counts as GET.
    fn methods(&self, methods: &Object<'_>) -> PyResult<Self> {
        let methods = convert::words("methods", methods)?;
        self.refined(|policy| policy.methods(methods))
    }

    /// Lifts the policy for HTTP clients in these networks, such as "10.0.0.0/8".
    fn exempt_networks(&self, networks: &Object<'_>) -> PyResult<Self> {
        let networks = convert::words("exempt_networks", networks)?;
        self.refined(|policy| policy.exempt_networks(networks))
    }

    /// Makes middleware hold each request for a leaky bucket's delay, and refuse one that would wait longer.
    fn max_delay(&self, seconds: &Object<'_>) -> PyResult<Self> {
        let longest = convert::duration("max_delay", seconds)?;
        self.refined(|policy| policy.max_delay(longest))
    }

    /// Locks a key out for this long once it goes over.
    fn block_for(&self, seconds: &Object<'_>) -> PyResult<Self> {
        let span = convert::duration("block_for", seconds)?;
        self.refined(|policy| policy.block_for(span))
    }

    /// Charges each HTTP request first, and refunds it if its status is in `success` or the handler
    /// reports a success.
    #[pyo3(signature = (success=None))]
    fn count_failures(&self, success: Option<&Object<'_>>) -> PyResult<Self> {
        let statuses = success.map(convert::items).transpose()?.unwrap_or_default();
        let statuses =
            statuses.iter().map(|status| convert::whole("success", 0, status)).collect::<PyResult<Vec<_>>>()?;
        self.refined(|policy| policy.count_failures(statuses))
    }

    /// Counts and reports what the policy would refuse, and refuses nothing.
    #[pyo3(signature = (shadow=true))]
    fn shadow(&self, shadow: bool) -> Self {
        Self(self.0.clone().shadow(shadow))
    }

    fn __repr__(&self) -> String {
        format!("Policy({})", self.0)
    }
}

/// The `str` of a `ZoneInfo` is its name.
pub fn zone_name(timezone: Option<&Object<'_>>) -> PyResult<Option<String>> {
    timezone.map(|zone| Ok(zone.str()?.to_string())).transpose()
}
