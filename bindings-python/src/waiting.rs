//! Callers in the core's queue. They only sleep until it wakes them.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use ratewell::WaitOptions;
use ratewell::bridge::{self, Call, Wait};

use crate::call::{self, Context, Outcome};
use crate::convert::{self, Object, OrRaise};
use crate::inbox::{self, Numbers};

#[inline]
pub fn options(
    timeout: Option<&Object<'_>>,
    priority: Option<&Object<'_>>,
    group: Option<&Object<'_>>,
) -> PyResult<WaitOptions> {
    let mut options = WaitOptions::from(convert::timeout(timeout)?);
    if let Some(priority) = priority {
        options = options.priority(bridge::priority(convert::number("priority", priority)?).or_raise()?);
    }
    group.map_or(Ok(options), |group| Ok(options.group(&convert::name("group", group)?)))
}

/// If it `blocks`, the wait's result, for which this thread sleeps, or under gevent only this greenlet. Otherwise it
/// may also be a `Pending` or a [`Waiter`].
#[inline]
pub fn run<T: Outcome>(
    py: Python<'_>,
    blocks: bool,
    wait: ratewell::Result<Wait<T>>,
    context: Option<&Bound<'_, Context>>,
) -> PyResult<Py<PyAny>> {
    match wait.or_raise()? {
        Wait::Direct(call) if blocks => call::wait(py, call, context),
        Wait::Direct(call) => call::begin(py, call),
        Wait::Queued(waiter) if blocks => sleep_until_served(py, &waiter, context),
        Wait::Queued(waiter) => Waiter(Box::new(waiter)).into_py_any(py),
    }
}

fn sleep_until_served<T: Outcome>(
    py: Python<'_>,
    waiter: &bridge::Waiter<T>,
    context: Option<&Bound<'_, Context>>,
) -> PyResult<Py<PyAny>> {
    // Only the main thread gets signals. The others need not keep waking to look for one.
    let threading = py.import("threading")?;
    let is_main = threading.call_method0("current_thread")?.is(threading.call_method0("main_thread")?);
    let sleeps_soundly = context.is_none() && !is_main && !call::has_gevent(py)?;
    loop {
        let result = match waiter.next() {
            sleep @ Call::Pending(_) if sleeps_soundly => {
                call::wait(py, Call::Ready(py.detach(|| sleep.wait())), None)?
            }
            step => call::wait(py, step, context)?,
        };
        if !result.is_none(py) {
            return Ok(result);
        }
    }
}

trait AnyWaiter: Send + Sync {
    fn poll(&self, py: Python<'_>, numbers: Numbers, number: u64) -> PyResult<Py<PyAny>>;

    fn cancel(&self);
}

impl<T: Outcome> AnyWaiter for bridge::Waiter<T> {
    fn poll(&self, py: Python<'_>, numbers: Numbers, number: u64) -> PyResult<Py<PyAny>> {
        call::begin(py, Call::Ready(self.poll(move || numbers.push(number))))
    }

    fn cancel(&self) {
        self.cancel();
    }
}

#[pyclass(frozen, generic, module = "ratewell._native")]
pub struct Waiter(Box<dyn AnyWaiter>);

#[pymethods]
impl Waiter {
    /// The result, or `None`. Then `number` arrives in `inbox` when it is time to ask again.
    fn poll(&self, inbox: &Object<'_>, number: u64) -> PyResult<Py<PyAny>> {
        self.0.poll(inbox.py(), inbox::numbers_of(inbox)?, number)
    }

    fn cancel(&self) {
        self.0.cancel();
    }
}

impl<T: Outcome> Outcome for Option<T> {
    fn into_python(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.map_or_else(|| Ok(py.None()), |outcome| outcome.into_python(py))
    }
}
