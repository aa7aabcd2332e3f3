//! Policies and their builders.

use std::borrow::Cow;
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyInt, PyList, PyString};
use ratewell::bridge::{self, Term};
use ratewell::{IntoPolicies, KeyBy};
use smallvec::{SmallVec, smallvec};

use crate::convert::{self, Object, OrRaise};

/// One limit. Start from an algorithm and refine: each step checks its input and returns a new policy.
#[pyclass(frozen, eq, hash, module = "ratewell")]
#[derive(PartialEq, Hash)]
pub struct Policy(pub ratewell::Policy);

/// The items of a limit, which is a policy, a rate string, or a list of those.
#[inline]
pub fn items<'py>(limit: &Object<'py>) -> PyResult<SmallVec<[Object<'py>; 4]>> {
    if let Ok(list) = limit.cast_exact::<PyList>() {
        return Ok(list.iter().collect());
    }
    let is_one = limit.is_instance_of::<Policy>() || limit.is_instance_of::<PyString>();
    Ok(if is_one || limit.is_instance_of::<PyDict>() {
        smallvec![limit.clone()]
    } else {
        convert::items(limit)?.into()
    })
}

#[inline]
pub fn term<'a>(item: &'a Object<'_>) -> PyResult<Term<'a>> {
    match item.cast::<Policy>() {
        Ok(policy) => Ok(Term::Policy(Cow::Borrowed(&policy.get().0))),
        Err(_) if item.is_instance_of::<PyString>() => convert::text("a limit", item).map(Term::Rate),
        Err(_) => Err(convert::wrong_type("a limit", "a Policy or a rate such as \"100/minute\"", item)),
    }
}

pub fn policies(limit: &Object<'_>) -> PyResult<Vec<ratewell::Policy>> {
    let mut policies = Vec::new();
    for item in &items(limit)? {
        match term(item)? {
            Term::Policy(policy) => policies.push(policy.into_owned()),
            Term::Rate(rates) => policies.extend(rates.into_policies().or_raise()?),
        }
    }
    Ok(policies)
}

type Algorithm = fn(u64, Duration) -> ratewell::Result<ratewell::Policy>;

impl Policy {
    fn of(algorithm: Algorithm, limit: &Object<'_>, window: &Object<'_>) -> PyResult<Self> {
        algorithm(convert::whole("limit", 0, limit)?, convert::duration("window", window)?).map(Self).or_raise()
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

    /// No more than `limit` in any span of one `window`, exactly.
    #[staticmethod]
    fn sliding_log(limit: &Object<'_>, window: &Object<'_>) -> PyResult<Self> {
        Self::of(ratewell::Policy::sliding_log, limit, window)
    }

    /// `limit` slots, each held until it is released, or until its holder has been silent for `lease`.
    #[staticmethod]
    #[pyo3(signature = (limit, lease=None))]
    fn concurrent(limit: &Object<'_>, lease: Option<&Object<'_>>) -> PyResult<Self> {
        let lease = lease.map(|lease| convert::duration("lease", lease)).transpose()?;
        let policy = ratewell::Policy::concurrent(convert::whole("limit", 0, limit)?).or_raise()?;
        lease.into_iter().try_fold(policy, ratewell::Policy::lease).map(Self).or_raise()
    }

    /// The policies of a rate such as "100/day; 5/minute".
    #[staticmethod]
    fn parse(rate: &Object<'_>) -> PyResult<Vec<Self>> {
        Ok(ratewell::Policy::parse(&convert::text("rate", rate)?).or_raise()?.into_iter().map(Self).collect())
    }

    /// `limit` in each day, week or month of `timezone`, or of the system's zone.
    #[staticmethod]
    #[pyo3(signature = (limit, unit, timezone=None))]
    fn calendar(limit: &Object<'_>, unit: &Object<'_>, timezone: Option<&Object<'_>>) -> PyResult<Self> {
        let unit = convert::text("unit", unit)?.parse().or_raise()?;
        ratewell::Policy::calendar(convert::whole("limit", 0, limit)?, unit, zone_name(timezone)?.as_deref())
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

    /// What tells HTTP clients apart: "ip", "user", "apikey", "clientid", "header" and its name, or "global".
    #[pyo3(signature = (key_type, key_header=None))]
    fn key_by(&self, key_type: &str, key_header: Option<&str>) -> PyResult<Self> {
        self.refined(|policy| Ok(policy.key_by(KeyBy::parse(key_type, key_header)?)))
    }

    /// How many allowances one address gets across the keys that its requests carry. False lifts the ceiling.
    fn address_ceiling(&self, allowances: &Object<'_>) -> PyResult<Self> {
        let is_lifted = allowances.is_instance_of::<PyBool>() && !allowances.is_truthy()?;
        let allowances = (!is_lifted).then(|| convert::whole("address_ceiling", 1, allowances)).transpose()?;
        self.refined(|policy| policy.address_ceiling(allowances))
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
        let cost = convert::whole("cost", 0, cost)?;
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
    /// reports a success. `success` has statuses, classes such as "2xx", and ranges such as "200-399".
    #[pyo3(signature = (success=None))]
    fn count_failures(&self, success: Option<&Object<'_>>) -> PyResult<Self> {
        let statuses = success.map(convert::items).transpose()?.unwrap_or_default();
        let statuses = statuses.iter().map(status_words).collect::<PyResult<Vec<_>>>()?;
        self.refined(|policy| policy.success(statuses.concat()))
    }

    /// Counts and reports what the policy would refuse, and refuses nothing.
    #[pyo3(signature = (shadow=true))]
    fn shadow(&self, shadow: bool) -> Self {
        Self(self.0.clone().shadow(shadow))
    }

    /// Lets a process take a busy key's units from Redis in batches. For a fixed window or a calendar.
    fn prefetch(&self) -> PyResult<Self> {
        self.refined(ratewell::Policy::prefetch)
    }

    /// As a config spells it, such as "token-bucket".
    #[getter]
    fn algorithm(&self) -> String {
        self.0.settings().algorithm
    }

    /// The units in one window, or the slots.
    #[getter]
    fn limit(&self) -> u64 {
        self.0.settings().limit
    }

    /// In seconds. None for a calendar and for slots.
    #[getter]
    fn window(&self) -> Option<f64> {
        self.0.settings().window.as_ref().map(Duration::as_secs_f64)
    }

    #[getter]
    fn name(&self) -> Option<String> {
        self.0.settings().name
    }

    /// All that it was given, by the names of the builders' arguments, with durations in seconds.
    #[getter]
    fn settings<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let settings = py.import("json")?.call_method1("loads", (bridge::policy_to_json(&self.0),))?;
        let given = self.0.settings();
        let spans = [
            ("window", given.window),
            ("lease", given.lease),
            ("max_delay", given.max_delay),
            ("block_for", given.block_for),
        ];
        for (name, span) in spans {
            settings.set_item(name, span.as_ref().map(Duration::as_secs_f64))?;
        }
        Ok(settings)
    }

    #[staticmethod]
    fn _from_json(json: &str) -> PyResult<Self> {
        bridge::policy_from_json(json).map(Self).or_raise()
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<(Object<'py>, (String,))> {
        Ok((this.get_type().getattr("_from_json")?, (bridge::policy_to_json(&this.get().0),)))
    }

    fn __repr__(&self) -> String {
        format!("Policy({})", self.0)
    }
}

/// A status, a class or a range of them, or a `range`.
fn status_words(status: &Object<'_>) -> PyResult<Vec<String>> {
    let word = |each: &Object<'_>| match each.is_instance_of::<PyInt>() {
        true => convert::whole("success", 0, each).map(|number| number.to_string()),
        false => convert::text("success", each).map(Into::into),
    };
    convert::items(status)?.iter().map(word).collect()
}

/// The `str` of a `ZoneInfo` is its name.
pub fn zone_name(timezone: Option<&Object<'_>>) -> PyResult<Option<String>> {
    timezone.map(|zone| Ok(zone.str()?.to_string())).transpose()
}
