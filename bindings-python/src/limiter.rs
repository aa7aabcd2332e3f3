//! The bases of `Limiter` and `PeriodLimit`. A `begin_` method gives a result or a `Pending`.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use ratewell::bridge::{LimiterCalls, PeriodLimitCalls};
use ratewell::{LimiterOptions, bridge};

use crate::call::{self, Context, Outcome};
use crate::convert::{self, Object, OrRaise};
use crate::decision::Decision;
use crate::policy::{policies, zone_name};
use crate::process::flush_log;
use crate::standing::{self, Standing};
use crate::store::{Store, store};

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

    fn _top(&self, count: &Object<'_>) -> PyResult<Vec<Standing>> {
        standing::top(count.py(), count, |count| self.0.top(count))
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

#[pyclass(frozen, module = "ratewell._native")]
pub struct Pacer(bridge::Pacer);

#[pymethods]
impl Pacer {
    #[new]
    fn new(
        limiter: &Limiter,
        key: &Object<'_>,
        cost: Option<&Object<'_>>,
        timeout: Option<&Object<'_>>,
    ) -> PyResult<Self> {
        let (cost, timeout) = (convert::cost("cost", cost)?, convert::timeout(timeout)?);
        Ok(Self(bridge::Pacer::new(&limiter.0, &convert::key(key)?, cost, timeout)))
    }

    fn begin_attempt(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        call::begin(py, self.0.attempt())
    }
}

impl Outcome for ratewell::Result<bridge::Turn> {
    fn into_python(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let turn = self.or_raise()?;
        (turn.sleep.as_secs_f64(), turn.decision.map(Decision)).into_py_any(py)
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
