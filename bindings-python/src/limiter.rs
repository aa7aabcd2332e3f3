//! The bases of `Limiter` and `PeriodLimit`. A `begin_` method gives a result or a `Pending`.

use pyo3::prelude::*;
use ratewell::bridge::{LimiterCalls, PeriodLimitCalls};
use ratewell::{LimiterOptions, bridge};

use crate::call::{self, Context};
use crate::convert::{self, Object, OrRaise};
use crate::policy::{policies, zone_name};
use crate::process::flush_log;
use crate::standing::{self, Standing};
use crate::store::{Store, store};
use crate::waiting;

#[pyclass(frozen, subclass, module = "ratewell._native")]
pub struct Limiter(pub ratewell::Limiter);

impl Limiter {
    #[inline(always)]
    fn taking(&self, key: &Object<'_>, cost: Option<&Object<'_>>) -> PyResult<bridge::Call<ratewell::Decision>> {
        Ok(self.0.begin_take(convert::keys(key)?, &convert::cost("cost", cost)?))
    }
}

#[pymethods]
impl Limiter {
    #[new]
    fn new(
        limit: &Object<'_>,
        given_store: Option<&Object<'_>>,
        name: Option<&Object<'_>>,
        on_store_error: &Object<'_>,
        place: Option<(Object<'_>, u32, u32)>,
    ) -> PyResult<Self> {
        let options = LimiterOptions {
            store: given_store.map(store).transpose()?,
            name: convert::optional_text("name", name)?,
            on_store_error: convert::text("on_store_error", on_store_error)?.parse().or_raise()?,
            place: place.map(convert::place).transpose()?,
        };
        let limiter = ratewell::Limiter::with_options(policies(limit)?, options);
        flush_log(limit.py())?;
        limiter.map(Self).or_raise()
    }

    /// The store that it counts in.
    #[getter]
    fn store(&self) -> Store {
        Store(self.0.store().clone())
    }

    /// Takes `cost` from `key` if it fits. A refused take charges nothing.
    #[pyo3(signature = (key, cost=None))]
    fn take(&self, key: &Object<'_>, cost: Option<&Object<'_>>) -> PyResult<Py<PyAny>> {
        call::wait(key.py(), self.taking(key, cost)?, None)
    }

    /// As `take`, but raises `DeadlineExceeded` or `Cancelled` when `context` ends.
    #[pyo3(signature = (context, key, cost=None))]
    fn take_ctx(
        &self,
        context: &Bound<'_, Context>,
        key: &Object<'_>,
        cost: Option<&Object<'_>>,
    ) -> PyResult<Py<PyAny>> {
        context.get().check()?;
        call::wait(key.py(), self.taking(key, cost)?, Some(context))
    }

    /// Enters the queue for a "wait", a "turn" or a "hold". Unless it `blocks`, it may give a `Pending` or a `Waiter`.
    #[pyo3(signature = (kind, blocks, key, cost, timeout, priority, group, context=None, /))]
    #[expect(clippy::too_many_arguments, reason = "these are Python's arguments")]
    fn _join(
        &self,
        kind: &str,
        blocks: bool,
        key: &Object<'_>,
        cost: Option<&Object<'_>>,
        timeout: Option<&Object<'_>>,
        priority: Option<&Object<'_>>,
        group: Option<&Object<'_>>,
        context: Option<&Bound<'_, Context>>,
    ) -> PyResult<Py<PyAny>> {
        let options = waiting::options(timeout, priority, group)?;
        let (py, key, cost) = (key.py(), convert::keys(key)?, convert::cost("cost", cost)?);
        match kind {
            "wait" => waiting::run(py, blocks, self.0.begin_wait(&key, &cost, &options), context),
            "turn" => waiting::run(py, blocks, self.0.begin_turn(&key, &cost, &options), context),
            _ => waiting::run(py, blocks, self.0.begin_hold_within(&key, &cost, &options), context),
        }
    }

    /// How many callers in this process wait with `key`.
    fn waiting(&self, key: &Object<'_>) -> PyResult<usize> {
        self.0.waiting(convert::keys(key)?).or_raise()
    }

    fn _begin_take(&self, key: &Object<'_>, cost: Option<&Object<'_>>) -> PyResult<Py<PyAny>> {
        call::begin(key.py(), self.taking(key, cost)?)
    }

    fn _begin_reserve(&self, key: &Object<'_>, cost: Option<&Object<'_>>) -> PyResult<Py<PyAny>> {
        call::begin(key.py(), self.0.begin_reserve(convert::keys(key)?, &convert::cost("cost", cost)?))
    }

    fn _begin_peek(&self, key: &Object<'_>) -> PyResult<Py<PyAny>> {
        call::begin(key.py(), self.0.begin_peek(convert::keys(key)?))
    }

    fn _begin_usage(&self, key: &Object<'_>) -> PyResult<Py<PyAny>> {
        call::begin(key.py(), self.0.begin_usage(convert::keys(key)?))
    }

    fn _begin_refund(&self, key: &Object<'_>, cost: Option<&Object<'_>>) -> PyResult<Py<PyAny>> {
        call::begin(key.py(), self.0.begin_refund(convert::keys(key)?, &convert::cost("cost", cost)?))
    }

    fn _begin_reset(&self, key: &Object<'_>) -> PyResult<Py<PyAny>> {
        call::begin(key.py(), self.0.begin_reset(convert::keys(key)?))
    }

    fn _begin_block(&self, key: &Object<'_>, seconds: &Object<'_>) -> PyResult<Py<PyAny>> {
        call::begin(key.py(), self.0.begin_block(convert::keys(key)?, convert::duration("seconds", seconds)?))
    }

    fn _begin_override(
        &self,
        key: &Object<'_>,
        limit: Option<&Object<'_>>,
        seconds: Option<&Object<'_>>,
        policy: Option<&Object<'_>>,
    ) -> PyResult<Py<PyAny>> {
        let (new, policy) = (standing::new_limit(limit, seconds)?, convert::optional_text("policy", policy)?);
        call::begin(key.py(), self.0.begin_override(convert::keys(key)?, new, policy.as_deref()))
    }

    fn _top(&self, count: &Object<'_>) -> PyResult<Vec<Standing>> {
        standing::top(count.py(), count, |count| self.0.top(count))
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

#[pyclass(frozen, subclass, module = "ratewell._native")]
pub struct PeriodLimit(ratewell::PeriodLimit);

#[pymethods]
impl PeriodLimit {
    #[new]
    #[pyo3(signature = (period, quota, store, key_prefix, *, align=false, timezone=None))]
    fn new(
        period: &Object<'_>,
        quota: &Object<'_>,
        store: &Object<'_>,
        key_prefix: &Object<'_>,
        align: bool,
        timezone: Option<&Object<'_>>,
    ) -> PyResult<Self> {
        let (period, quota) = (convert::duration("period", period)?, convert::whole("quota", 1, quota)?);
        let limit =
            ratewell::PeriodLimit::new(period, quota, self::store(store)?, &convert::text("key_prefix", key_prefix)?);
        bridge::aligned(limit.or_raise()?, align, zone_name(timezone)?.as_deref()).map(Self).or_raise()
    }

    /// The store that it counts in.
    #[getter]
    fn store(&self) -> Store {
        Store(self.0.store().clone())
    }

    /// Counts one take of `key`, whether or not it is over the quota.
    fn take(&self, key: &Object<'_>) -> PyResult<Py<PyAny>> {
        call::wait(key.py(), self.0.begin_take(&convert::key(key)?), None)
    }

    /// As `take`, but raises `DeadlineExceeded` or `Cancelled` when `context` ends.
    fn take_ctx(&self, context: &Bound<'_, Context>, key: &Object<'_>) -> PyResult<Py<PyAny>> {
        context.get().check()?;
        call::wait(key.py(), self.0.begin_take(&convert::key(key)?), Some(context))
    }

    fn _begin_take(&self, key: &Object<'_>) -> PyResult<Py<PyAny>> {
        call::begin(key.py(), self.0.begin_take(&convert::key(key)?))
    }

    fn _begin_peek(&self, key: &Object<'_>) -> PyResult<Py<PyAny>> {
        call::begin(key.py(), self.0.begin_peek(&convert::key(key)?))
    }

    fn _begin_reset(&self, key: &Object<'_>) -> PyResult<Py<PyAny>> {
        call::begin(key.py(), self.0.begin_reset(&convert::key(key)?))
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}
