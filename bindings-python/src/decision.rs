//! Decisions, and those that can be settled.

use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use ratewell::bridge::ReservationCalls;
use ratewell::{Status, bridge};

use crate::call::{self, Outcome};
use crate::constants::constants;
use crate::convert::{self, Object};

/// Whether a take is allowed, and how its key stands. True if allowed.
#[pyclass(frozen, subclass, module = "ratewell")]
pub struct Decision(pub ratewell::Decision);

#[pymethods]
impl Decision {
    /// Whether the caller may go ahead.
    #[getter]
    fn allowed(&self) -> bool {
        self.0.allowed()
    }

    /// How the take ended.
    #[getter]
    fn status(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.0.status().into_python(py)
    }

    /// The policy's limit, whatever its burst.
    #[getter]
    fn limit(&self) -> u64 {
        self.0.limit()
    }

    /// Whole units left.
    #[getter]
    fn remaining(&self) -> u64 {
        self.0.remaining()
    }

    /// Seconds until this cost fits: 0 if it was allowed, infinite if it never will.
    #[getter]
    fn retry_after(&self) -> f64 {
        bridge::times(&self.0)[0]
    }

    /// Seconds until the key is as new.
    #[getter]
    fn reset_after(&self) -> f64 {
        bridge::times(&self.0)[1]
    }

    /// Seconds to wait before going ahead, so as to leave a leaky bucket evenly spaced.
    #[getter]
    fn delay(&self) -> f64 {
        bridge::times(&self.0)[2]
    }

    /// Whether this was decided without the store, which had failed.
    #[getter]
    fn degraded(&self) -> bool {
        self.0.degraded()
    }

    /// Whether a shadow policy would have refused.
    #[getter]
    fn shadowed(&self) -> bool {
        self.0.shadowed()
    }

    /// If the limit is an override's, the seconds until that ends.
    #[getter]
    fn overridden_for(&self) -> Option<f64> {
        self.0.overridden_for().map(|span| span.as_secs_f64())
    }

    /// The name of the tightest policy, or its rate if it has no name.
    #[getter]
    fn policy(&self) -> &str {
        self.0.policy()
    }

    fn __bool__(&self) -> bool {
        self.0.allowed()
    }

    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        let fields = ["allowed", "policy", "limit", "remaining", "retry_after", "reset_after", "delay", "degraded"];
        convert::repr(this, &fields)
    }
}

pub enum Charge {
    Reserved(Box<ratewell::Reservation>),
    Held(Arc<ratewell::Hold>),
}

/// A decision whose charge can be corrected, once. Left unsettled, the charge stands.
#[pyclass(frozen, subclass, extends = Decision, module = "ratewell")]
pub struct Reservation(pub Charge);

impl Reservation {
    fn settling(&self, actual: &Object<'_>) -> PyResult<bridge::Call<()>> {
        let reservation: &ratewell::Reservation = match &self.0 {
            Charge::Reserved(reservation) => reservation,
            Charge::Held(hold) => hold,
        };
        Ok(reservation.begin_settle(&convert::cost("actual", Some(actual))?))
    }
}

#[pymethods]
impl Reservation {
    /// Corrects the charge to `actual`: a number, or a mapping by policy name. Less is refunded, and
    /// more becomes debt.
    fn settle(&self, actual: &Object<'_>) -> PyResult<Py<PyAny>> {
        call::wait(actual.py(), self.settling(actual)?, None)
    }

    /// As `settle`, without blocking.
    fn settle_async<'py>(&self, actual: &Object<'py>) -> PyResult<Object<'py>> {
        call::coroutine(actual.py(), self.settling(actual)?)
    }
}

impl Outcome for Status {
    fn into_python(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        Ok(constants().statuses[self as usize].clone_ref(py))
    }
}

impl Outcome for ratewell::Decision {
    #[inline]
    fn into_python(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        Decision(self).into_py_any(py)
    }
}

impl Outcome for ratewell::Reservation {
    fn into_python(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let decision = PyClassInitializer::from(Decision(ratewell::Decision::clone(&self)));
        Py::new(py, decision.add_subclass(Reservation(Charge::Reserved(Box::new(self))))).map(Py::into_any)
    }
}

impl Outcome for Vec<ratewell::Decision> {
    fn into_python(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.into_iter().map(Decision).collect::<Vec<_>>().into_py_any(py)
    }
}
