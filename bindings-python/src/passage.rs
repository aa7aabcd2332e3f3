//! The base of `Passage`, and the check of one gate.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList};
use ratewell::bridge::{GateCalls, PassageCalls};
use smallvec::SmallVec;

use crate::bytes::Bytes;
use crate::call;
use crate::convert::{self, Object};
use crate::decision::Decision;
use crate::gate::{Gate, Given};
use crate::request::Request;

#[pyclass(frozen, subclass, module = "ratewell._native")]
pub struct Passage(pub ratewell::Passage);

impl Passage {
    /// Visits each of its headers that is not among `present`, the app's own.
    fn for_each_missing(
        &self,
        present: &Bound<'_, PyList>,
        mut visit: impl FnMut(&str, &str) -> PyResult<()>,
    ) -> PyResult<()> {
        let mut names = SmallVec::<[Bytes; 8]>::new();
        for header in present {
            names.push(Bytes::of("a header's name", convert::item_at(&header, 0)?)?);
        }
        let mut result = Ok(());
        self.0.for_each_header(&mut |name, value| {
            if result.is_ok() && !names.iter().any(|own| own.as_ref().eq_ignore_ascii_case(name.as_bytes())) {
                result = visit(name, value);
            }
        });
        result
    }
}

#[pymethods]
impl Passage {
    #[new]
    fn new() -> Self {
        Self(ratewell::Passage::new())
    }

    /// Whether the request has been through `gate`, so that another check would charge nothing.
    fn has_passed(&self, gate: &Gate) -> bool {
        self.0.has_passed(&gate.gate)
    }

    /// The tightest decision on the request, or None if no policy applied.
    #[getter]
    fn decision(&self) -> Option<Decision> {
        self.0.decision().map(Decision)
    }

    /// The headers that describe the tightest limit.
    #[getter]
    fn headers(&self) -> Vec<(String, String)> {
        self.0.headers()
    }

    /// Those of `headers` that a response lacks, given the pairs that it has.
    fn headers_missing_from<'py>(&self, present: &Object<'py>) -> PyResult<Bound<'py, PyList>> {
        let missing = PyList::empty(present.py());
        self.for_each_missing(&convert::list(present)?, |name, value| missing.append((name, value)))?;
        Ok(missing)
    }

    /// For the start of an ASGI response, in one call: a new list of its headers and then those of `headers` that it
    /// lacks, and `needs_response`.
    #[pyo3(signature = (present, /))]
    fn start_raw_response<'py>(&self, present: &Object<'py>) -> PyResult<(Bound<'py, PyList>, bool)> {
        let py = present.py();
        let all = convert::list(present)?.get_slice(0, usize::MAX);
        self.for_each_missing(&all, |name, value| {
            let lower_case = PyBytes::new_with(py, name.len(), |bytes| {
                bytes.copy_from_slice(name.as_bytes());
                bytes.make_ascii_lowercase();
                Ok(())
            })?;
            all.append((lower_case, PyBytes::new(py, value.as_bytes())))
        })?;
        Ok((all, self.needs_response()))
    }

    /// Tells the policies that count only failures how the request went, whatever its status.
    fn report(&self, success: &Object<'_>) -> PyResult<()> {
        success.is_truthy().map(|success| self.0.report(success))
    }

    /// Corrects the request's charge to `actual`: a number, or a mapping by policy name.
    fn settle(&self, actual: &Object<'_>) -> PyResult<Py<PyAny>> {
        call::wait(actual.py(), self.0.begin_settle(&convert::cost("actual", Some(actual))?), None)
    }

    /// As `settle`, without blocking. It goes ahead even if its task is cancelled.
    fn settle_async<'py>(&self, actual: &Object<'py>) -> PyResult<Object<'py>> {
        call::coroutine(actual.py(), self.0.begin_settle(&convert::cost("actual", Some(actual))?))
    }

    /// Says that the framework turned the request away before its handler ran. It then costs each policy's own cost.
    fn settle_unserved(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        call::wait(py, self.0.begin_settle_unserved(), None)
    }

    /// As `settle_unserved`, without blocking.
    fn settle_unserved_async<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        call::coroutine(py, self.0.begin_settle_unserved())
    }

    /// Forgets the failures of the request's account, and nothing else: not those of its address.
    fn clear_failures(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        call::wait(py, self.0.begin_clear_failures(), None)
    }

    /// Makes the request's keys as new, as after a good login.
    fn reset(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        call::wait(py, self.0.begin_reset(), None)
    }

    /// As `reset`, without blocking.
    fn reset_async<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        call::coroutine(py, self.0.begin_reset())
    }

    /// Whether `respond` or `finish` has work to do.
    #[getter]
    fn needs_response(&self) -> bool {
        self.0.needs_status() || self.0.holds_slots()
    }

    /// Whether `respond` has work to do.
    #[getter]
    fn needs_status(&self) -> bool {
        self.0.needs_status()
    }

    /// Tells it the response's status, by which policies that count only failures give their charge back.
    fn respond(&self, py: Python<'_>, status: u16) -> PyResult<Py<PyAny>> {
        call::wait(py, self.0.begin_respond(status), None)
    }

    /// As `respond`, without blocking.
    fn respond_async<'py>(&self, py: Python<'py>, status: u16) -> PyResult<Object<'py>> {
        call::coroutine(py, self.0.begin_respond(status))
    }

    /// Whether `finish` has work to do.
    #[getter]
    fn holds_slots(&self) -> bool {
        self.0.holds_slots()
    }

    /// Tells it that the response has ended, which releases the request's slots.
    fn finish(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        call::wait(py, self.0.begin_finish(), None)
    }

    /// As `finish`, without blocking.
    fn finish_async<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        call::coroutine(py, self.0.begin_finish())
    }

    fn __repr__(&self) -> String {
        format!("Passage(headers={:?})", self.0.headers())
    }
}

/// Checks `request` alone, or as a part of its `passage`. Unless it `blocks`, it may give a `Pending`.
#[pyfunction]
pub fn check<'py>(
    blocks: bool,
    gate: &Bound<'py, Gate>,
    passage: Option<&Passage>,
    request: &Request,
    key: Option<&Object<'py>>,
    policy: Option<&Object<'py>>,
    cost: Option<&Object<'py>>,
) -> PyResult<Py<PyAny>> {
    let (py, gate) = (gate.py(), gate.get());
    let call = gate.begin(py, request, &Given { key, policy, cost }, |request, overrides| match passage {
        Some(passage) => passage.0.begin_check(&gate.gate, request, &overrides),
        None => gate.gate.begin_check(request, &overrides),
    })?;
    if blocks { call::wait(py, call, None) } else { call::begin(py, call) }
}
