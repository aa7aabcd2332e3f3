//! The base of `Gate`, and its verdicts.

use ratewell::bridge::{self, GateCalls, VerdictCalls};
use std::sync::{Arc, Mutex};

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList};
use ratewell::{GateOptions, GateSource, Overrides, Plan};

use crate::call::{self, Outcome, lock};
use crate::convert::{self, Object, OrRaise};
use crate::decision::Decision;
use crate::policy::policies;
use crate::process::flush_log;
use crate::request::{Request, WantedHeaders};
use crate::store::{Store, store};

/// The app's key, policies and cost for one request.
type Given<'py> = (Option<Object<'py>>, Option<Object<'py>>, Option<Object<'py>>);

#[pyclass(frozen, subclass, module = "ratewell._native")]
pub struct Gate {
    gate: ratewell::Gate,
    /// The headers that most requests need, and the generation of rules that they are for.
    usual_headers: Mutex<Option<(u32, Arc<WantedHeaders>)>>,
}

impl Gate {
    fn of(gate: ratewell::Gate) -> Self {
        Self { gate, usual_headers: Mutex::default() }
    }

    fn wanted_headers(&self, py: Python<'_>, method: &[u8], plan: Option<&Plan>) -> Arc<WantedHeaders> {
        let is_options = method.eq_ignore_ascii_case(b"OPTIONS");
        let make = || Arc::new(WantedHeaders::new(py, &self.gate.header_names(is_options, plan)));
        if is_options || plan.is_some() {
            return make();
        }
        let generation = self.gate.generation();
        if let Some((_, wanted)) = lock(&self.usual_headers).as_ref().filter(|(known, _)| *known == generation) {
            return wanted.clone();
        }
        let wanted = make();
        *lock(&self.usual_headers) = Some((generation, wanted.clone()));
        wanted
    }

    fn begin(
        &self,
        py: Python<'_>,
        given: Option<Given<'_>>,
        check: impl FnOnce(&Overrides<'_>) -> PyResult<bridge::Call<ratewell::Verdict>>,
    ) -> PyResult<Py<PyAny>> {
        let (key, plan, cost) = given.unwrap_or_default();
        let key = key.as_ref().map(convert::key).transpose()?;
        let plan = plan.map(|plan| self.gate.plan(policies(&plan)?).or_raise()).transpose()?;
        let cost = convert::cost("cost", 1, cost.as_ref())?;
        call::begin(
            py,
            check(&Overrides { key: key.as_ref().map(Into::into), plan: plan.as_ref(), cost, ..Overrides::default() })?,
        )
    }

    fn check(&self, request: &Request, overrides: &Overrides<'_>) -> bridge::Call<ratewell::Verdict> {
        request.with_view(|request| self.gate.begin_check(request, overrides))
    }
}

#[pymethods]
impl Gate {
    #[new]
    #[pyo3(signature = (
        form, source, site, *, store=None, on_store_error=None, trusted_proxies=None, client_ip_header=None,
        ipv6_prefix=None, header_style=None, watch=false,
    ))]
    #[expect(clippy::too_many_arguments, reason = "these are Python's keywords")]
    fn new(
        form: &str,
        source: &Object<'_>,
        site: Option<String>,
        store: Option<&Object<'_>>,
        on_store_error: Option<&str>,
        trusted_proxies: Option<&Object<'_>>,
        client_ip_header: Option<String>,
        ipv6_prefix: Option<&Object<'_>>,
        header_style: Option<&str>,
        watch: bool,
    ) -> PyResult<Self> {
        let options = GateOptions {
            store: store.map(self::store).transpose()?,
            on_store_error: on_store_error.map(str::parse).transpose().or_raise()?,
            trusted_proxies: convert::trusted_proxies(trusted_proxies)?,
            client_ip_header,
            ipv6_prefix: ipv6_prefix.map(|bits| convert::whole("ipv6_prefix", 0, bits)).transpose()?,
            header_style: header_style.map(str::parse).transpose().or_raise()?,
            watch,
            place: site.map(|site| ratewell::Place::new(site, 0, 0)),
            ..GateOptions::default()
        };
        let py = source.py();
        let source = match form {
            "file" => GateSource::File(source.extract()?),
            "yaml" => GateSource::Yaml(convert::text("text", source)?.into_owned()),
            "mapping" => GateSource::Mapping(convert::text("config", source)?.into_owned()),
            _ => GateSource::Policies(policies(source)?),
        };
        let gate = ratewell::Gate::with_options(source, options);
        flush_log(py)?;
        gate.map(Self::of).or_raise()
    }

    /// What is doubtful about the config in force. Each was also logged, once.
    #[getter]
    fn warnings(&self) -> Vec<String> {
        self.gate.warnings()
    }

    /// The store that it counts in.
    #[getter]
    fn store(&self) -> Store {
        Store(self.gate.store())
    }

    /// Reads the file again and swaps the rules in one step, keeping the usage. If the file is bad, it
    /// raises `ConfigError` and the old rules stay in force.
    fn reload(&self, py: Python<'_>) -> PyResult<()> {
        let reloaded = py.detach(|| self.gate.reload());
        flush_log(py)?;
        reloaded.or_raise()
    }

    fn _for_endpoint(&self, endpoint: &str, limit: &Object<'_>) -> PyResult<Self> {
        self.gate.for_endpoint(endpoint, policies(limit)?).map(Self::of).or_raise()
    }

    fn _enforces(&self, method: &str) -> bool {
        self.gate.enforces(method)
    }

    fn _begin_check(&self, py: Python<'_>, request: &Request, given: Option<Given<'_>>) -> PyResult<Py<PyAny>> {
        self.begin(py, given, |overrides| Ok(self.check(request, overrides)))
    }

    fn _begin_check_environ(
        &self,
        environ: &Bound<'_, PyDict>,
        path: Option<Object<'_>>,
        given: Option<Given<'_>>,
    ) -> PyResult<Py<PyAny>> {
        let py = environ.py();
        self.begin(py, given, |overrides| {
            let request = Request::of_environ(environ, path, |method| self.wanted_headers(py, method, overrides.plan))?;
            Ok(self.check(&request, overrides))
        })
    }

    fn _begin_check_scope(&self, scope: &Bound<'_, PyDict>, given: Option<Given<'_>>) -> PyResult<Py<PyAny>> {
        let py = scope.py();
        self.begin(py, given, |overrides| {
            let request = Request::of_scope(scope, |method| self.wanted_headers(py, method, overrides.plan))?;
            Ok(self.check(&request, overrides))
        })
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.gate)
    }
}

/// A gate's answer: let the request through with these headers, or send this response. True if allowed.
#[pyclass(frozen, module = "ratewell")]
pub struct Verdict(ratewell::Verdict);

#[pymethods]
impl Verdict {
    /// Whether the request goes on to its handler.
    #[getter]
    fn allowed(&self) -> bool {
        self.0.allowed()
    }

    /// 200 if allowed; else 429, or 503 if the store failed under `on_store_error="deny"`.
    #[getter]
    fn status_code(&self) -> u16 {
        self.0.status_code()
    }

    /// The headers to add to the handler's response, or all those of the refusal.
    #[getter]
    fn headers<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        PyList::new(py, self.0.headers())
    }

    /// The refusal's body. Empty if allowed.
    #[getter]
    fn body(&self) -> &str {
        self.0.body()
    }

    /// None if no policy applies.
    #[getter]
    fn decision(&self) -> Option<Decision> {
        self.0.decision().cloned().map(Decision)
    }

    /// Seconds to hold the request before its handler runs, under a policy with a `max_delay`.
    #[getter]
    fn delay(&self) -> f64 {
        self.0.delay().as_secs_f64()
    }

    /// Whether a policy counts only failures, so that `settle` has work to do.
    #[getter]
    fn needs_settling(&self) -> bool {
        self.0.needs_settling()
    }

    /// Refunds the policies that count only failures, if the request was a success: by `succeeded` if
    /// that is given, else by the response's status.
    #[pyo3(signature = (status, succeeded=None))]
    fn settle(&self, py: Python<'_>, status: u16, succeeded: Option<bool>) -> PyResult<Py<PyAny>> {
        call::wait(py, self.0.begin_settle(status, succeeded), None)
    }

    /// As `settle`, without blocking.
    #[pyo3(signature = (status, succeeded=None))]
    fn settle_async<'py>(&self, py: Python<'py>, status: u16, succeeded: Option<bool>) -> PyResult<Object<'py>> {
        call::coroutine(py, self.0.begin_settle(status, succeeded))
    }

    /// A new list of an ASGI response's headers: those given, and ours where the app has not set them.
    fn _added_to<'py>(&self, headers: &Object<'py>) -> PyResult<Bound<'py, PyList>> {
        let py = headers.py();
        let all = PyList::empty(py);
        let mut ours: smallvec::SmallVec<[_; 4]> = self.0.headers().collect();
        for header in headers.try_iter()? {
            let header = header?;
            if let Ok(name) = header.get_item(0)?.cast::<PyBytes>() {
                ours.retain(|(own, _)| !own.as_bytes().eq_ignore_ascii_case(name.as_bytes()));
            }
            all.append(header)?;
        }
        for (name, value) in ours {
            let lower_case = PyBytes::new_with(py, name.len(), |bytes| {
                bytes.copy_from_slice(name.as_bytes());
                bytes.make_ascii_lowercase();
                Ok(())
            })?;
            all.append((lower_case, PyBytes::new(py, value.as_bytes())))?;
        }
        Ok(all)
    }

    fn _outranks(&self, other: &Self) -> bool {
        self.0.rank() > other.0.rank()
    }

    fn __bool__(&self) -> bool {
        self.0.allowed()
    }

    fn __repr__(&self) -> String {
        format!("Verdict(status_code={}, headers={:?})", self.0.status_code(), self.0.headers().collect::<Vec<_>>())
    }
}

impl Outcome for ratewell::Verdict {
    fn into_python(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        Verdict(self).into_py_any(py)
    }
}
