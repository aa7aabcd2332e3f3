//! The base of `Gate`.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arc_swap::ArcSwapOption;
use pyo3::prelude::*;
use pyo3::types::PyString;
use ratewell::bridge::{Call, GateCalls, PlanCalls};
use ratewell::{GateOptions, GateSource, Key, Naming, Overrides, Plan, Selection};
use smallvec::SmallVec;

use crate::call;
use crate::convert::{self, Object, OrRaise};
use crate::parts::WantedHeaders;
use crate::policy::{self, policies};
use crate::process::{flush_log, follow_log_level};
use crate::request::Request;
use crate::standing::{self, Standing};
use crate::store::{Store, store};

/// What the app says of one request.
pub struct Given<'py, 'a> {
    pub key: Option<&'a Object<'py>>,
    pub policy: Option<&'a Object<'py>>,
    pub cost: Option<&'a Object<'py>>,
}

/// `kind` says what `value` is: "policies", a "mapping", "yaml" text or the path of a "file".
fn source(kind: &str, value: &Object<'_>) -> PyResult<GateSource> {
    Ok(match kind {
        "mapping" => GateSource::Value(convert::ConfigCopier::default().copy(value, 0)?),
        "yaml" => GateSource::Yaml(convert::text("text", value)?.into_owned()),
        "file" => GateSource::File(value.extract()?),
        _ => GateSource::Policies(policies(value)?),
    })
}

#[pyclass(frozen, subclass, module = "ratewell._native")]
pub struct Gate {
    pub gate: ratewell::Gate,
    /// Whether its rules are a config's, and not policies given in code.
    #[pyo3(get)]
    has_config: bool,
    pub has_plans: AtomicBool,
    /// The headers that most requests need, and the generation of rules that they are for.
    usual_headers: ArcSwapOption<(u32, WantedHeaders)>,
}

impl Gate {
    /// The core keeps each plan that it has compiled, and finds it by the app's own strings and policies.
    fn plan(&self, limit: &Object<'_>) -> PyResult<Plan> {
        let (items, mut terms) = (policy::items(limit)?, SmallVec::<[_; 4]>::new());
        for item in &items {
            terms.push(policy::term(item)?);
        }
        self.gate.plan_of(&terms).or_raise()
    }

    #[cold]
    fn wanted_headers(&self, py: Python<'_>, is_options: bool, plan: Option<&Plan>) -> WantedHeaders {
        WantedHeaders::new(py, &self.gate.header_names(is_options, plan))
    }

    /// Gives `check` the request and what the app says of it, as the core takes them.
    pub fn begin<T>(
        &self,
        py: Python<'_>,
        request: &Request,
        given: &Given<'_, '_>,
        check: impl FnOnce(&ratewell::Request<'_>, Overrides<'_>) -> Call<T>,
    ) -> PyResult<Call<T>> {
        let plan = given.policy.map(|limit| self.plan(limit)).transpose()?;
        let overrides = Overrides {
            key: given.key.map(convert::keys).transpose()?,
            plan: plan.as_ref(),
            cost: convert::cost("cost", given.cost)?,
            has_plans: self.has_plans.load(Relaxed) || plan.is_some(),
        };
        follow_log_level(py)?;
        let (usual, unusual) = (OnceCell::new(), OnceCell::new());
        let has_own_headers = plan.as_ref().is_some_and(|plan| !plan.own_header_names().is_empty());
        let wanted = |is_options: bool| match is_options || has_own_headers {
            true => unusual.get_or_init(|| self.wanted_headers(py, is_options, plan.as_ref())),
            false => &usual.get_or_init(|| self.usual_headers(py)).1,
        };
        request.with_view(py, wanted, |request| check(request, overrides))
    }

    fn usual_headers(&self, py: Python<'_>) -> Arc<(u32, WantedHeaders)> {
        let generation = self.gate.generation();
        self.usual_headers.load_full().filter(|known| known.0 == generation).unwrap_or_else(|| {
            let made = Arc::new((generation, self.wanted_headers(py, false, None)));
            self.usual_headers.store(Some(made.clone()));
            made
        })
    }

    /// `policy` is the name of the one policy to act on, or the client's plan.
    fn begin_on(
        &self,
        key: &Object<'_>,
        policy: Option<&Object<'_>>,
        act: impl FnOnce(Key<'_>, &Selection<'_>) -> Call<Vec<ratewell::Decision>>,
    ) -> PyResult<Py<PyAny>> {
        let name = convert::optional_text("policy", policy.filter(|it| it.is_instance_of::<PyString>()))?;
        let plan = policy.filter(|_| name.is_none()).map(|limit| self.plan(limit)).transpose()?;
        let selection =
            Selection { policy: name.as_deref(), plan: plan.as_ref(), has_plans: self.has_plans.load(Relaxed) };
        call::begin(key.py(), act(convert::keys(key)?, &selection))
    }
}

#[pymethods]
impl Gate {
    #[new]
    #[pyo3(signature = (
        kind, rules, place, endpoint=None, /, *, store=None, on_store_error=None, trusted_proxies=None,
        client_ip_header=None, ipv6_prefix=None, header_style=None, show_keys=None, name=None, methods=None,
        watch=false,
    ))]
    #[expect(clippy::too_many_arguments, reason = "these are Python's keywords")]
    fn new(
        kind: &str,
        rules: &Object<'_>,
        place: Option<(Object<'_>, u32, u32)>,
        endpoint: Option<(Bound<'_, Self>, Object<'_>)>,
        store: Option<&Object<'_>>,
        on_store_error: Option<&str>,
        trusted_proxies: Option<&Object<'_>>,
        client_ip_header: Option<String>,
        ipv6_prefix: Option<&Object<'_>>,
        header_style: Option<&str>,
        show_keys: Option<bool>,
        name: Option<&Object<'_>>,
        methods: Option<&Object<'_>>,
        watch: bool,
    ) -> PyResult<Self> {
        let naming = Naming {
            name: convert::optional_text("name", name)?,
            methods: methods.map(|methods| convert::words("methods", methods)).transpose()?,
        };
        let options = GateOptions {
            store: store.map(self::store).transpose()?,
            on_store_error: on_store_error.map(str::parse).transpose().or_raise()?,
            trusted_proxies: convert::trusted_proxies(trusted_proxies)?,
            client_ip_header,
            ipv6_prefix: ipv6_prefix.map(|bits| convert::whole("ipv6_prefix", 0, bits)).transpose()?,
            header_style: header_style.map(str::parse).transpose().or_raise()?,
            show_keys,
            name: naming.name.clone(),
            methods: naming.methods.clone(),
            place: place.map(convert::place).transpose()?,
            watch,
            ..GateOptions::default()
        };
        let gate = match endpoint {
            Some((parent, name)) => {
                parent.get().gate.for_endpoint_with(&convert::text("endpoint", &name)?, policies(rules)?, naming)
            }
            None => ratewell::Gate::with_options(source(kind, rules)?, options),
        };
        flush_log(rules.py())?;
        Ok(Self {
            gate: gate.or_raise()?,
            has_config: kind != "policies",
            has_plans: AtomicBool::new(false),
            usual_headers: ArcSwapOption::empty(),
        })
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

    /// Says that some clients have plans. A cost may then name a policy that this client lacks, and `reset` asks
    /// for the plan where it knows of none.
    fn expect_plans(&self) {
        self.has_plans.store(true, Relaxed);
    }

    /// Raises `ConfigError` if this gate and another of the same app would share a counter by accident.
    fn check_apart_from(&self, other: &Self) -> PyResult<()> {
        self.gate.check_apart_from(&other.gate).or_raise()
    }

    fn _begin_usage(&self, key: &Object<'_>, policy: Option<&Object<'_>>) -> PyResult<Py<PyAny>> {
        self.begin_on(key, policy, |key, selection| self.gate.begin_usage(key, selection))
    }

    fn _begin_reset(&self, key: &Object<'_>, policy: Option<&Object<'_>>) -> PyResult<Py<PyAny>> {
        self.begin_on(key, policy, |key, selection| self.gate.begin_reset(key, selection))
    }

    fn _begin_block(&self, key: &Object<'_>, policy: Option<&Object<'_>>, seconds: &Object<'_>) -> PyResult<Py<PyAny>> {
        let span = convert::duration("seconds", seconds)?;
        self.begin_on(key, policy, |key, selection| self.gate.begin_block(key, span, selection))
    }

    fn _begin_override(
        &self,
        key: &Object<'_>,
        limit: Option<&Object<'_>>,
        seconds: Option<&Object<'_>>,
        policy: Option<&Object<'_>>,
    ) -> PyResult<Py<PyAny>> {
        let new = standing::new_limit(limit, seconds)?;
        self.begin_on(key, policy, |key, selection| self.gate.begin_override(key, new, selection))
    }

    fn _top(&self, count: &Object<'_>) -> PyResult<Vec<Standing>> {
        standing::top(count.py(), count, |count| self.gate.top_with_plans(count, self.has_plans.load(Relaxed)))
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.gate)
    }
}
