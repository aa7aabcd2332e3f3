//! The base of `Gate`.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use ratewell::bridge::{Call, GateCalls};
use ratewell::{Error, GateOptions, GlobalRule, Naming, Overrides, Plan, Selection};

use crate::call::{self, lock};
use crate::convert::{self, Object, OrRaise};
use crate::parts::WantedHeaders;
use crate::policy::policies;
use crate::process::{flush_log, follow_log_level};
use crate::request::Request;
use crate::standing::{self, Standing};
use crate::store::{Store, store};

/// What the app says of one request.
#[derive(Default)]
pub struct Given<'py, 'a> {
    pub key: Option<Object<'py>>,
    pub policy: Option<Object<'py>>,
    pub cost: Option<Object<'py>>,
    pub global_rule: Option<&'a str>,
}

/// A client's key, the name of the one policy to act on, and the client's plan.
type Target<'py> = (Object<'py>, Option<Object<'py>>, Option<Object<'py>>);

fn global_rule(word: Option<&str>) -> PyResult<GlobalRule> {
    match word {
        None | Some("applies") => Ok(GlobalRule::Applies),
        Some("lifted") => Ok(GlobalRule::Lifted),
        Some("until_replaced") => Ok(GlobalRule::UntilReplaced),
        Some("until_rechecked") => Ok(GlobalRule::UntilRechecked),
        Some(_) => {
            Err(Error::config("global_rule must be applies, lifted, until_replaced or until_rechecked")).or_raise()
        }
    }
}

enum Source {
    Rules(ratewell::GateSource),
    Endpoint { parent: ratewell::Gate, name: String, policies: Vec<ratewell::Policy> },
}

/// Where a gate's rules come from.
#[pyclass(frozen, module = "ratewell._native")]
pub struct GateSource(Source);

#[pymethods]
impl GateSource {
    #[staticmethod]
    fn policies(limit: &Object<'_>) -> PyResult<Self> {
        Ok(Self(Source::Rules(ratewell::GateSource::Policies(policies(limit)?))))
    }

    #[staticmethod]
    fn mapping(config: &Object<'_>) -> PyResult<Self> {
        Ok(Self(Source::Rules(ratewell::GateSource::Value(convert::config_value(config, 0)?))))
    }

    #[staticmethod]
    fn yaml(text: &Object<'_>) -> PyResult<Self> {
        Ok(Self(Source::Rules(ratewell::GateSource::Yaml(convert::text("text", text)?.into_owned()))))
    }

    #[staticmethod]
    fn file(path: PathBuf) -> Self {
        Self(Source::Rules(ratewell::GateSource::File(path)))
    }

    #[staticmethod]
    fn endpoint(parent: &Gate, name: &Object<'_>, limit: &Object<'_>) -> PyResult<Self> {
        let name = convert::text("endpoint", name)?.into_owned();
        Ok(Self(Source::Endpoint { parent: parent.gate.clone(), name, policies: policies(limit)? }))
    }
}

#[pyclass(frozen, subclass, module = "ratewell._native")]
pub struct Gate {
    pub gate: ratewell::Gate,
    /// Whether its rules are a config's, and not policies given in code.
    #[pyo3(get)]
    has_config: bool,
    has_plans: AtomicBool,
    /// The headers that most requests need, and the generation of rules that they are for. It is locked only
    /// under the GIL, with no call into Python, so a fork never finds it held.
    usual_headers: Mutex<Option<(u32, Arc<WantedHeaders>)>>,
}

impl Gate {
    fn wanted_headers(&self, py: Python<'_>, is_options: bool, plan: Option<&Plan>) -> Arc<WantedHeaders> {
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

    fn plan(&self, limit: &Object<'_>) -> PyResult<Plan> {
        self.gate.plan(policies(limit)?).or_raise()
    }

    pub fn begin(
        &self,
        py: Python<'_>,
        request: &Request,
        given: &Given<'_, '_>,
        check: impl FnOnce(&ratewell::Gate, &ratewell::Request<'_>, &Overrides<'_>) -> Call<ratewell::Verdict>,
    ) -> PyResult<Py<PyAny>> {
        let plan = given.policy.as_ref().map(|limit| self.plan(limit)).transpose()?;
        let overrides = Overrides {
            key: given.key.as_ref().map(convert::keys).transpose()?,
            plan: plan.as_ref(),
            cost: convert::cost("cost", given.cost.as_ref())?,
            global_rule: global_rule(given.global_rule)?,
            has_plans: self.has_plans.load(Relaxed) || plan.is_some(),
        };
        follow_log_level(py)?;
        let wanted = |is_options| self.wanted_headers(py, is_options, plan.as_ref());
        call::begin(py, request.with_view(py, wanted, |request| check(&self.gate, request, &overrides))?)
    }

    fn begin_on(
        &self,
        (key, name, plan): Target<'_>,
        act: impl FnOnce(&str, &Selection<'_>) -> Call<Vec<ratewell::Decision>>,
    ) -> PyResult<Py<PyAny>> {
        let name = convert::optional_text("a policy's name", name.as_ref())?;
        let plan = plan.map(|limit| self.plan(&limit)).transpose()?;
        let selection =
            Selection { policy: name.as_deref(), plan: plan.as_ref(), has_plans: self.has_plans.load(Relaxed) };
        call::begin(key.py(), act(&convert::key(&key)?, &selection))
    }
}

#[pymethods]
impl Gate {
    #[new]
    #[pyo3(signature = (
        source, place, *, store=None, on_store_error=None, trusted_proxies=None, client_ip_header=None,
        ipv6_prefix=None, header_style=None, name=None, methods=None, watch=false,
    ))]
    #[expect(clippy::too_many_arguments, reason = "these are Python's keywords")]
    fn new(
        source: &Bound<'_, GateSource>,
        place: Option<(Object<'_>, u32, u32)>,
        store: Option<&Object<'_>>,
        on_store_error: Option<&str>,
        trusted_proxies: Option<&Object<'_>>,
        client_ip_header: Option<String>,
        ipv6_prefix: Option<&Object<'_>>,
        header_style: Option<&str>,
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
            name: naming.name.clone(),
            methods: naming.methods.clone(),
            place: place.map(convert::place).transpose()?,
            watch,
            ..GateOptions::default()
        };
        let (gate, has_config) = match &source.get().0 {
            Source::Rules(rules) => (
                ratewell::Gate::with_options(rules.clone(), options),
                !matches!(rules, ratewell::GateSource::Policies(_)),
            ),
            Source::Endpoint { parent, name, policies } => {
                (parent.for_endpoint_with(name, policies.clone(), naming), false)
            }
        };
        flush_log(source.py())?;
        Ok(Self {
            gate: gate.or_raise()?,
            has_config,
            has_plans: AtomicBool::new(false),
            usual_headers: Mutex::default(),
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

    /// Whether its global rule can refuse a request of this method. Only then may it replace another's.
    fn enforces(&self, method: &Object<'_>) -> PyResult<bool> {
        Ok(self.gate.enforces(&convert::text("method", method)?))
    }

    /// Raises `ConfigError` if this gate and another of the same app would share a counter by accident.
    fn check_apart_from(&self, other: &Self) -> PyResult<()> {
        self.gate.check_apart_from(&other.gate).or_raise()
    }

    fn _begin_check<'py>(
        &self,
        py: Python<'py>,
        request: &Request,
        key: Option<Object<'py>>,
        policy: Option<Object<'py>>,
        cost: Option<Object<'py>>,
    ) -> PyResult<Py<PyAny>> {
        self.begin(py, request, &Given { key, policy, cost, ..Given::default() }, GateCalls::begin_check)
    }

    fn _begin_usage(&self, target: Target<'_>) -> PyResult<Py<PyAny>> {
        self.begin_on(target, |key, selection| self.gate.begin_usage(key, selection))
    }

    fn _begin_reset(&self, target: Target<'_>) -> PyResult<Py<PyAny>> {
        self.begin_on(target, |key, selection| self.gate.begin_reset(key, selection))
    }

    fn _begin_block(&self, target: Target<'_>, seconds: &Object<'_>) -> PyResult<Py<PyAny>> {
        let span = convert::duration("seconds", seconds)?;
        self.begin_on(target, |key, selection| self.gate.begin_block(key, span, selection))
    }

    fn _top(&self, count: &Object<'_>) -> PyResult<Vec<Standing>> {
        standing::top(count.py(), count, |count| self.gate.top(count))
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.gate)
    }
}
