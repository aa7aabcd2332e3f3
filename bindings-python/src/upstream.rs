//! The base of `Upstream`, and its turns. A method that waits takes `blocks`, as `waiting::run` does.

use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::PyBytes;
use ratewell::UpstreamOptions;
use ratewell::bridge::{Call, Outgoing, TurnCalls, UpstreamCalls, Wait};

use crate::call::{self, Outcome};
use crate::convert::{self, Object, OrRaise};
use crate::policy::policies;
use crate::process::flush_log;
use crate::store::{Store, store};
use crate::waiting;

/// A header's name or value. Clients have them as either.
enum Text {
    Bytes(PyBackedBytes),
    Str(PyBackedStr),
}

impl AsRef<[u8]> for Text {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Str(text) => text.as_bytes(),
        }
    }
}

/// A header that is no Unicode is not one that is read.
fn headers(value: &Object<'_>) -> PyResult<Vec<(Text, Text)>> {
    let text = |value: Object<'_>| match value.cast_into::<PyBytes>() {
        Ok(bytes) => Some(Text::Bytes(bytes.into())),
        Err(other) => other.into_inner().str().ok()?.try_into().ok().map(Text::Str),
    };
    Ok(convert::pairs("headers", value)?.into_iter().filter_map(|(name, value)| text(name).zip(text(value))).collect())
}

fn wait(py: Python<'_>, blocks: bool, wait: ratewell::Result<Wait<ratewell::Turn>>) -> PyResult<Py<PyAny>> {
    waiting::run(py, blocks, wait, None)
}

/// A timeout, a priority and a group, checked.
#[pyclass(frozen, module = "ratewell._native")]
pub struct WaitOptions(ratewell::WaitOptions);

#[pymethods]
impl WaitOptions {
    #[new]
    #[pyo3(signature = (timeout=None, priority=None, group=None))]
    fn new(timeout: Option<&Object<'_>>, priority: Option<&Object<'_>>, group: Option<&Object<'_>>) -> PyResult<Self> {
        waiting::options(timeout, priority, group).map(Self)
    }
}

#[pyclass(frozen, subclass, module = "ratewell._native")]
pub struct Upstream(ratewell::Upstream);

#[pymethods]
impl Upstream {
    #[new]
    fn new(
        name: &Object<'_>,
        limit: Option<&Object<'_>>,
        given_store: Option<&Object<'_>>,
        limits_each_key: bool,
        retries: &Object<'_>,
        timeout: Option<&Object<'_>>,
    ) -> PyResult<Self> {
        let options = UpstreamOptions {
            limit: limit.map(policies).transpose()?.unwrap_or_default(),
            limits_each_key,
            store: given_store.map(store).transpose()?,
            retries: convert::whole("retries", 0, retries)?.try_into().unwrap_or(u32::MAX),
            timeout: convert::timeout(timeout)?,
        };
        ratewell::Upstream::with_options(&convert::text("name", name)?, options).map(Self).or_raise()
    }

    /// What it goes by in the store and the metrics.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// The store that keeps what it learns.
    #[getter]
    fn store(&self) -> Store {
        Store(self.0.store().clone())
    }

    /// Forgets all that was learned, and ends any pause.
    fn reset(&self, py: Python<'_>) -> PyResult<()> {
        py.detach(|| self.0.reset()).or_raise()
    }

    fn _turn(
        &self,
        blocks: bool,
        key: &Object<'_>,
        cost: Option<&Object<'_>>,
        options: &WaitOptions,
    ) -> PyResult<Py<PyAny>> {
        wait(key.py(), blocks, self.0.begin_turn(&convert::key(key)?, &convert::cost("cost", cost)?, &options.0))
    }

    fn _turn_to_send(
        &self,
        blocks: bool,
        request: (PyBackedStr, Object<'_>, PyBackedBytes),
        key: Option<&Object<'_>>,
        cost: Option<&Object<'_>>,
        options: &WaitOptions,
    ) -> PyResult<Py<PyAny>> {
        let (url, given_headers, body) = &request;
        let key = key.map(convert::key).transpose()?;
        let cost = cost.map(|cost| convert::cost("cost", Some(cost))).transpose()?;
        let request = Outgoing { url, headers: headers(given_headers)?, body, key: key.as_deref(), cost };
        wait(given_headers.py(), blocks, self.0.begin_sending(request, &options.0))
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

/// Leave to send one request to an upstream. Show it the response with `observe`.
#[pyclass(frozen, module = "ratewell")]
pub struct Turn(ratewell::Turn);

#[pymethods]
impl Turn {
    /// Learns from the response, without blocking, and says whether it is a refusal.
    fn observe(&self, status: &Object<'_>, headers: &Object<'_>) -> PyResult<bool> {
        let code = convert::whole("status", 0, status)?.try_into().unwrap_or(u16::MAX);
        let is_refusal = self.0.observe(code, self::headers(headers)?);
        flush_log(status.py()).map(|()| is_refusal)
    }

    /// Ends the turn, and gives back any slots. The end of its `with` does that too.
    fn release(&self) {
        self.0.end();
    }

    /// As `release`, which does not block either.
    fn release_async<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.release();
        call::coroutine(py, Call::Ready(Ok(())))
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Object<'_>) {
        self.release();
    }

    fn _again(&self, py: Python<'_>, blocks: bool) -> PyResult<Py<PyAny>> {
        wait(py, blocks, self.0.begin_again())
    }

    #[getter]
    fn _should_retry(&self) -> bool {
        self.0.should_retry()
    }

    #[getter]
    fn _has_moved(&self) -> bool {
        self.0.has_moved()
    }

    #[getter]
    fn _has_slots(&self) -> bool {
        self.0.has_slots()
    }
}

impl Outcome for ratewell::Turn {
    fn into_python(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        Py::new(py, Turn(self)).map(Py::into_any)
    }
}
