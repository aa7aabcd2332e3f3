//! The stores, and the clock that tests give them.

use pyo3::prelude::*;
use ratewell::bridge::StoreCalls;
use ratewell::{Credentials, CredentialsProvider, MemoryOptions, RedisOptions};

use crate::call;
use crate::convert::{self, Object, OrRaise};

/// A clock that moves only when told to, for tests.
#[pyclass(frozen, module = "ratewell")]
pub struct ManualClock(ratewell::ManualClock);

#[pymethods]
impl ManualClock {
    #[new]
    fn new(unix_seconds: &Object<'_>) -> PyResult<Self> {
        ratewell::ManualClock::new(convert::duration("unix_seconds", unix_seconds)?).map(Self).or_raise()
    }

    /// Moves the clock forward, or back if `seconds` is negative.
    fn advance(&self, seconds: &Object<'_>) -> PyResult<()> {
        self.0.shift(convert::seconds("seconds", seconds)?).or_raise()
    }

    /// The clock's time in Unix seconds.
    fn now(&self) -> f64 {
        self.0.now().as_secs_f64()
    }

    fn __repr__(&self) -> String {
        format!("ManualClock({})", self.now())
    }
}

/// Where counters live: a `MemoryStore`, a `SharedStore` or a `RedisStore`.
#[pyclass(frozen, subclass, module = "ratewell")]
pub struct Store(pub ratewell::Store);

pub fn store(value: &Object<'_>) -> PyResult<ratewell::Store> {
    let wrong = |_| convert::wrong_type("store", "a MemoryStore, a SharedStore or a RedisStore(url)", value);
    Ok(value.cast::<Store>().map_err(wrong)?.get().0.clone())
}

impl Store {
    fn as_base(store: ratewell::Result<impl Into<ratewell::Store>>) -> PyResult<PyClassInitializer<Self>> {
        Ok(Self(store.or_raise()?.into()).into())
    }
}

#[pymethods]
impl Store {
    /// Raises `StoreError` unless the store can count, now.
    fn ping(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        call::wait(py, self.0.begin_ping(), None)
    }

    /// As `ping`, without blocking.
    fn ping_async<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        call::coroutine(py, self.0.begin_ping())
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

fn memory_options(clock: Option<&ManualClock>, max_keys: Option<&Object<'_>>) -> PyResult<MemoryOptions> {
    let max_keys = max_keys.map(|max_keys| convert::whole("max_keys", 1, max_keys)).transpose()?;
    let mut options = MemoryOptions::default();
    options.max_keys = max_keys.unwrap_or(options.max_keys);
    options.clock = clock.map(|clock| clock.0.clone());
    Ok(options)
}

/// Counters in this process's memory, for a million keys unless `max_keys` says otherwise.
#[pyclass(frozen, extends = Store, module = "ratewell")]
pub struct MemoryStore;

#[pymethods]
impl MemoryStore {
    #[new]
    #[pyo3(signature = (*, clock=None, max_keys=None))]
    fn new(clock: Option<&ManualClock>, max_keys: Option<&Object<'_>>) -> PyResult<PyClassInitializer<Self>> {
        Ok(Store::as_base(ratewell::MemoryStore::with_options(memory_options(clock, max_keys)?))?.add_subclass(Self))
    }
}

/// Counters in shared memory, for every process of one user on one Linux host.
#[pyclass(frozen, extends = Store, module = "ratewell")]
pub struct SharedStore;

#[pymethods]
impl SharedStore {
    #[new]
    #[pyo3(signature = (name, *, clock=None, max_keys=None))]
    fn new(
        name: &Object<'_>,
        clock: Option<&ManualClock>,
        max_keys: Option<&Object<'_>>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let options = memory_options(clock, max_keys)?;
        Ok(Store::as_base(ratewell::SharedStore::with_options(&convert::text("name", name)?, options))?
            .add_subclass(Self))
    }

    /// Deletes the store of this name. Processes that have it open keep the old one.
    #[staticmethod]
    fn remove(name: &Object<'_>) -> PyResult<()> {
        ratewell::SharedStore::remove(&convert::text("name", name)?).or_raise()
    }
}

/// The core calls `callback` on a thread that it makes for the purpose.
fn provider(callback: &Object<'_>) -> PyResult<CredentialsProvider> {
    let is_async = callback.py().import("inspect")?.call_method1("iscoroutinefunction", (callback,))?.is_truthy()?;
    if is_async || !callback.is_callable() {
        return Err(convert::wrong_type("credentials", "a function that is not async", callback));
    }
    let callback = callback.clone().unbind();
    let ask = move |py: Python<'_>| {
        let answer = callback.bind(py).call0()?;
        let pair = answer.extract().map(|password| (None, password)).or_else(|_: PyErr| answer.extract());
        let wrong = |_| convert::wrong_type("the callback's answer", "a password or (username, password)", &answer);
        pair.map(|(username, password): (Option<String>, String)| Credentials::new(username, password)).map_err(wrong)
    };
    Ok(CredentialsProvider::new(move || {
        let answer = Python::try_attach(|py| ask(py).map_err(|error| error.to_string()));
        Ok(answer.ok_or("Python is shutting down")??)
    }))
}

/// Counters in Redis. It connects on first use, and needs no closing.
///
/// `credentials` is a function that returns a password, or a username and a password, for tokens that expire.
#[pyclass(frozen, extends = Store, module = "ratewell")]
pub struct RedisStore;

#[pymethods]
impl RedisStore {
    #[new]
    #[pyo3(signature = (url, *, prefix=None, timeout=None, clock=None, credentials=None))]
    fn new(
        url: &Object<'_>,
        prefix: Option<String>,
        timeout: Option<&Object<'_>>,
        clock: Option<&ManualClock>,
        credentials: Option<&Object<'_>>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let mut options = RedisOptions::default();
        options.prefix = prefix.unwrap_or(options.prefix);
        options.timeout = timeout.map_or(Ok(options.timeout), |timeout| convert::duration("timeout", timeout))?;
        options.clock = clock.map(|clock| clock.0.clone());
        options.credentials = credentials.map(provider).transpose()?;
        Ok(Store::as_base(ratewell::RedisStore::with_options(&convert::text("url", url)?, options))?.add_subclass(Self))
    }
}
