//! Reservations that hold slots.

use std::sync::Arc;
use std::time::Duration;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use ratewell::bridge::{self, HeldCalls};

use crate::call::{self, Outcome};
use crate::convert::{self, Object};
use crate::decision::{Charge, Decision, Reservation};
use crate::limiter::Limiter;

/// A reservation with its slots, which are released once: by `release`, at the end of a `with`, or when it is
/// garbage-collected.
#[pyclass(frozen, extends = Reservation, module = "ratewell")]
pub struct Hold(Arc<ratewell::Hold>);

#[pymethods]
impl Hold {
    /// Gives the slots back.
    fn release(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        call::wait(py, self.0.begin_release(), None)
    }

    /// As `release`, without blocking. It goes ahead even if its task is cancelled.
    fn release_async<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        call::coroutine(py, self.0.begin_release())
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, py: Python<'_>, _exception: &Object<'_>) -> PyResult<Py<PyAny>> {
        self.release(py)
    }

    fn __aenter__(this: Bound<'_, Self>) -> PyResult<Object<'_>> {
        this.py().import("ratewell._waiting")?.call_method1("finish", (this,))
    }

    #[pyo3(signature = (*_exception))]
    fn __aexit__<'py>(&self, py: Python<'py>, _exception: &Object<'_>) -> PyResult<Object<'py>> {
        self.release_async(py)
    }
}

#[pyclass(frozen, module = "ratewell._native")]
pub struct Waiter(bridge::Waiter);

#[pymethods]
impl Waiter {
    #[new]
    fn new(
        limiter: &Limiter,
        key: &Object<'_>,
        cost: Option<&Object<'_>>,
        timeout: Option<&Object<'_>>,
    ) -> PyResult<Self> {
        let patience = match timeout {
            None => Duration::ZERO,
            given => convert::timeout(given)?.unwrap_or(Duration::MAX),
        };
        Ok(Self(bridge::Waiter::new(&limiter.0, convert::keys(key)?, convert::cost("cost", cost)?, patience)))
    }

    fn begin_attempt(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        call::begin(py, self.0.attempt())
    }
}

impl Outcome for bridge::Turn<ratewell::Hold> {
    fn into_python(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let wrap = |hold: ratewell::Hold| {
            let (decision, hold) = (Decision(ratewell::Decision::clone(&hold)), Arc::new(hold));
            let reservation = PyClassInitializer::from(decision).add_subclass(Reservation(Charge::Held(hold.clone())));
            Py::new(py, reservation.add_subclass(Hold(hold)))
        };
        (self.sleep.as_secs_f64(), self.decision.map(wrap).transpose()?).into_py_any(py)
    }
}
