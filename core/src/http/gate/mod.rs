//! The gate: the rules in force for an app or for one of its endpoints.

pub(crate) mod charges;
mod check;
mod known;
pub(crate) mod options;
pub(crate) mod overrides;
pub(crate) mod plan;
pub(crate) mod response;
pub(crate) mod rules;
pub(crate) mod sender;
pub(crate) mod served;
pub(crate) mod verdict;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use arc_swap::{ArcSwap, Guard};

use self::known::Known;
use self::options::GateOptions;
use self::plan::{Plan, Plans, Term};
use self::rules::{GLOBAL, Rules};
use crate::base::error::{Error, Result};
use crate::base::registry::Registry;
use crate::base::text::number_digest;
use crate::limit::naming::Naming;
use crate::limit::place::Place;
use crate::limit::scope::{self, Kind, Scope};
use crate::limit::stack::{Draft, Stack};
use crate::policy::definition::Policy;
use crate::policy::rate::IntoPolicies;
use crate::store::counter::Counter;
use crate::store::handle::Store;
use crate::store::local::default;

/// Decides on HTTP requests. Clones share their rules and counters.
///
/// ```
/// use ratewell::{Gate, Request};
///
/// let gate = Gate::new("1/minute")?;
/// let request = Request::new("GET", "/").peer("203.0.113.7");
/// assert!(gate.check(&request).allowed());
/// assert_eq!(gate.check(&request).status_code(), 429);
/// # Ok::<(), ratewell::Error>(())
/// ```
#[derive(Clone)]
pub struct Gate(Arc<Inner>);

struct Inner {
    rules: ArcSwap<Rules>,
    generation: AtomicU32,
    scope: Scope,
    /// Where it was made, unless it has an endpoint's name.
    place: Option<Place>,
    naming: Naming,
    source: Source,
    /// These two are kept apart so that an app which makes plans without end crowds out no endpoint.
    endpoints: Known,
    plans: Known,
    compiled: Plans,
    has_reported_key: AtomicBool,
    has_served: AtomicBool,
    /// What its endpoints are [called among hosts](Gate::name_among_hosts).
    endpoint_names: Registry<()>,
    /// Until when each is busy with telling Redis of plans.
    posting_lanes: [std::sync::atomic::AtomicU64; 64],
}

/// Where a gate's settings come from, now and after a reload.
enum Source {
    /// With its file, if it has one.
    Own(Option<Box<dyn RuleSource>>),
    Parent {
        gate: Gate,
        endpoint: Option<String>,
    },
}

/// Where a gate gets new rules from.
pub(crate) trait RuleSource: fmt::Display + Send + Sync {
    /// True once for each change, if the source is watched.
    fn has_changed(&self) -> bool;

    /// Reads the rules again. Of two reloads at once, the later reading is the last to be installed.
    fn reload(&self, install: &dyn Fn(Rules)) -> Result<()>;
}

impl Gate {
    /// A gate that holds every request to `policies`, with counters of its own on this host.
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config), if a rate is malformed or two policies would share a counter.
    #[track_caller]
    pub fn new(policies: impl IntoPolicies) -> Result<Self> {
        Self::of_policies(
            policies.into_policies()?,
            &GateOptions { place: Some(Place::caller()), ..GateOptions::default() },
        )
    }

    pub(crate) fn of_policies(policies: Vec<Policy>, options: &GateOptions) -> Result<Self> {
        let naming = Naming { name: options.name.clone(), methods: options.methods.clone() };
        let global = app_stack(naming.apply(policies)?)?;
        let rules = options.rules(global, options.store.clone().unwrap_or_else(default::store))?;
        let place = options.place.as_ref();
        let scope = match options.identified_as_limiter {
            true => Scope::of_limiter(Kind::Middleware, place, &rules.global, &rules.engine.store)?,
            false if options.store.is_some() => Scope::default(),
            false => Scope::of_app(place, "", &rules.global),
        };
        Ok(Self::assemble(rules, scope, place, naming, Source::Own(None)))
    }

    /// A gate of the rules that a config gave.
    #[cfg(feature = "config")]
    pub(crate) fn of_rules(rules: Rules, source: Option<Box<dyn RuleSource>>, options: &GateOptions) -> Result<Self> {
        if options.name.is_some() || options.methods.is_some() {
            return Err(Error::config("name and methods are for policies given in code; a config has its own"));
        }
        let config = source.as_ref().map(ToString::to_string).unwrap_or_default();
        let scope = Scope::of_app(options.place.as_ref(), &config, &rules.global);
        Ok(Self::assemble(rules, scope, options.place.as_ref(), Naming::default(), Source::Own(source)))
    }

    fn assemble(rules: Rules, scope: Scope, place: Option<&Place>, naming: Naming, source: Source) -> Self {
        let generation = if let Source::Parent { gate, .. } = &source { gate.0.generation.load(SeqCst) } else { 0 };
        Self(Arc::new(Inner {
            rules: ArcSwap::from_pointee(put_in_force(rules, scope, &naming)),
            generation: AtomicU32::new(generation),
            scope,
            place: place.cloned(),
            naming,
            source,
            endpoints: Known::new(),
            plans: Known::new(),
            compiled: Plans::new(),
            has_reported_key: AtomicBool::new(false),
            has_served: AtomicBool::new(false),
            endpoint_names: Registry::new(),
            posting_lanes: std::array::from_fn(|_| 0.into()),
        }))
    }

    /// A gate for one endpoint, whose unnamed policies count for that endpoint alone. It has this gate's store and
    /// settings, also after a reload.
    ///
    /// ```
    /// use ratewell::{Gate, Request};
    ///
    /// let export = Gate::new("100/minute")?.for_endpoint("POST /export", "5/hour")?;
    /// let verdict = export.check(&Request::new("POST", "/export").peer("203.0.113.7"));
    /// assert_eq!(verdict.decision().map(|decision| decision.policy()), Some("POST /export"));
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`new`](Self::new).
    pub fn for_endpoint(&self, endpoint: &str, policies: impl IntoPolicies) -> Result<Self> {
        self.for_endpoint_with(endpoint, policies, Naming::default())
    }

    /// As [`for_endpoint`](Self::for_endpoint), with a name or methods for its policies and for its plans.
    pub fn for_endpoint_with(&self, endpoint: &str, policies: impl IntoPolicies, naming: Naming) -> Result<Self> {
        let global = child_stack(naming.apply(policies.into_policies()?)?, Some(endpoint))?;
        Ok(self.child(global, self.0.scope, None, naming, Some(endpoint.to_owned())))
    }

    /// As [`for_endpoint_with`](Self::for_endpoint_with), where routes have no stable names. Its counters go by the
    /// rules of a [`Limiter`](crate::Limiter) that is made at `place`.
    pub fn for_place(&self, policies: impl IntoPolicies, place: Option<&Place>, naming: Naming) -> Result<Self> {
        let global = child_stack(naming.apply(policies.into_policies()?)?, None)?;
        let scope = Scope::of_limiter(Kind::Middleware, place, &global, &self.store())?;
        Ok(self.child(global, scope, place, naming, None))
    }

    fn child(
        &self,
        global: Stack,
        scope: Scope,
        place: Option<&Place>,
        naming: Naming,
        endpoint: Option<String>,
    ) -> Self {
        self.remember(scope, &global, |inner| &inner.endpoints);
        let source = Source::Parent { gate: self.clone(), endpoint };
        let child = Self::assemble(self.rules_like_own(global), scope, place, naming, source);
        for Self(inner) in self.lineage() {
            inner.endpoint_names.get_or_insert(child.name_among_hosts(), Arc::new(()), |_| true);
        }
        child
    }

    #[cold]
    fn begin_serving(&self) {
        self.lineage().filter_map(|gate| gate.0.place.as_ref()).for_each(scope::note_serving);
        self.0.has_served.store(true, SeqCst);
    }

    fn rules_like_own(&self, global: Stack) -> Rules {
        let own = self.current_rules();
        let mut rules = Rules::new(global, own.client_ip.clone(), own.engine.clone(), own.header_style);
        (rules.show_keys, rules.is_endpoints) = (own.show_keys, true);
        rules
    }

    /// Makes `policies` ready for [`Overrides::plan`](crate::Overrides::plan). The gate keeps what it has made,
    /// so it is quick to ask for a plan again.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    pub fn plan(&self, policies: impl IntoPolicies) -> Result<Plan> {
        let terms: Vec<_> = policies.into_policies()?.into_iter().map(|it| Term::Policy(Cow::Owned(it))).collect();
        self.plan_of(&terms)
    }

    #[inline]
    pub(crate) fn plan_of(&self, terms: &[Term<'_>]) -> Result<Plan> {
        self.0.compiled.get_or_compile(terms, self.generation(), |policies| self.compile(policies))
    }

    #[cold]
    fn compile(&self, policies: Vec<Policy>) -> Result<(Stack, Vec<String>)> {
        let policies = self.0.naming.apply(policies)?;
        let stack = match &self.0.source {
            Source::Parent { endpoint, .. } => child_stack(policies, endpoint.as_deref())?,
            _ => app_stack(policies)?,
        };
        self.remember(self.0.scope, &stack, |inner| &inner.plans);
        let rules = self.rules();
        Ok((self.0.scope.applied_to_all(&stack, &rules.engine.store), rules.further_header_names(&stack)))
    }

    fn remember(&self, scope: Scope, stack: &Stack, list: fn(&Inner) -> &Known) {
        for Self(inner) in self.lineage() {
            stack.iter().for_each(|counter| list(inner).add(scope, counter));
        }
    }

    pub(crate) fn endpoint_counters(&self) -> Stack {
        self.0.endpoints.listed(&self.store())
    }

    /// The counters of the plans that this process has served, its endpoints' too.
    pub(crate) fn served_plans(&self) -> Stack {
        self.0.plans.listed(&self.store())
    }

    pub(crate) fn has_forgotten_plans(&self) -> bool {
        self.0.plans.has_forgotten()
    }

    /// Tells whether a counter of the default store is in the scope of this gate or of one of its endpoints, and so
    /// is theirs. An endpoint's own gate shares its scope with the whole app, and so cannot tell.
    pub(crate) fn ownership(&self) -> impl Fn(&Counter) -> bool {
        let scopes: Vec<_> = match self.0.source {
            Source::Parent { endpoint: Some(_), .. } => Vec::new(),
            _ => self.0.endpoints.scopes().chain([self.0.scope]).collect(),
        };
        move |counter| counter.scope() != 0 && scopes.iter().any(|scope| scope.of(counter) == counter.scope())
    }

    /// The same in every process of the app, on any host. Apps whose global rules share their counters have one name.
    pub(crate) fn name_among_hosts(&self) -> u128 {
        if let Source::Parent { endpoint: Some(endpoint), .. } = &self.0.source {
            return number_digest(endpoint);
        }
        let mut parts: Vec<_> = self.0.rules.load().global.iter().map(|counter| counter.id.to_string()).collect();
        if parts.is_empty() {
            parts.extend(self.0.naming.name.clone().or_else(|| self.0.place.as_ref().map(Place::on_any_host)));
        }
        number_digest(&parts.join("\n"))
    }

    /// Whether that is its own name among hosts, or that of one of its endpoints.
    pub(crate) fn answers_to(&self, name: u128) -> bool {
        self.0.endpoint_names.get(name).is_some() || name == self.name_among_hosts()
    }

    pub(crate) fn remembers(&self, name: &str) -> bool {
        self.0.endpoints.has_label(name) || self.0.plans.has_label(name)
    }

    pub(crate) fn has_endpoints(&self) -> bool {
        !self.0.endpoint_names.values().is_empty()
    }

    /// Checks that this gate and `other`, on one app, would not use up each other's allowance.
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config), if both have an unnamed policy with the same numbers on one given store.
    pub fn check_apart_from(&self, other: &Self) -> Result<()> {
        let (own, others) = (self.rules(), other.rules());
        let store = &own.engine.store;
        let is_shared =
            !self.is(other) && !store.is_default() && store.identity().ptr_eq(&others.engine.store.identity());
        let is_twin =
            |counter: &&Arc<Counter>| !counter.is_named() && others.global.iter().any(|it| it.id == counter.id);
        match own.global.iter().find(is_twin).filter(|_| is_shared) {
            None => Ok(()),
            Some(twin) => Err(Error::config(format!(
                "this app has two limits of {} on one store, which would use up each other's allowance; give each a name",
                twin.policy.rate()
            ))),
        }
    }

    /// What is doubtful about the config in force. Each was also logged, once.
    pub fn warnings(&self) -> Vec<String> {
        self.0.rules.load().warnings.clone()
    }

    /// The store that it counts in.
    pub fn store(&self) -> Store {
        self.0.rules.load().engine.store.clone()
    }

    /// Reads the file again and swaps the rules in one step. Usage is kept.
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config), if the gate has no file or the file is bad. The old rules stay in force.
    pub fn reload(&self) -> Result<()> {
        let Source::Own(Some(source)) = &self.0.source else {
            return Err(Error::config("only a gate that was made from a file can reload"));
        };
        source.reload(&|rules| {
            self.0.rules.store(Arc::new(put_in_force(rules, self.0.scope, &self.0.naming)));
            self.0.generation.fetch_add(1, SeqCst);
        })
    }

    /// How often the rules have been replaced.
    #[inline]
    pub(crate) fn generation(&self) -> u32 {
        match &self.0.source {
            Source::Parent { gate, .. }
                if let new = gate.generation()
                    && new != self.0.generation.load(SeqCst) =>
            {
                self.0.rules.rcu(|own| gate.rules_like_own(own.global.clone()).in_scope(self.0.scope));
                self.0.generation.store(new, SeqCst);
            }
            Source::Own(Some(source)) if source.has_changed() => match self.reload() {
                Ok(()) => tracing::info!("reloaded {source}"),
                Err(error) => tracing::error!("keeping the old rules: {error}"),
            },
            _ => {}
        }
        self.0.generation.load(SeqCst)
    }

    /// The rules, reloaded if it is time.
    #[inline]
    pub(crate) fn current_rules(&self) -> Guard<Arc<Rules>> {
        self.generation();
        self.0.rules.load()
    }

    pub(crate) fn rules(&self) -> Arc<Rules> {
        Guard::into_inner(self.current_rules())
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Itself, and then each gate that it follows the settings of.
    pub(crate) fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |gate| match &gate.0.source {
            Source::Parent { gate, .. } => Some(gate),
            _ => None,
        })
    }

    pub(crate) fn is_endpoint(&self) -> bool {
        matches!(self.0.source, Source::Parent { .. })
    }
}

fn put_in_force(mut rules: Rules, scope: Scope, naming: &Naming) -> Rules {
    // An endpoint has its app's.
    rules.engine.app.get_or_insert(scope.app(naming.name.as_deref(), &rules.engine.store));
    rules.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    rules.in_scope(scope)
}

fn app_stack(policies: Vec<Policy>) -> Result<Stack> {
    Draft { label: Some(GLOBAL), policies, ..Draft::default() }.finish()
}

/// An endpoint that has no name is called by its rate.
fn child_stack(policies: Vec<Policy>, endpoint: Option<&str>) -> Result<Stack> {
    Draft { endpoint, policies, ..Draft::default() }.finish()
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rules = self.0.rules.load();
        write!(f, "Gate({} policies, {} routes)", rules.counters().count(), rules.routes.len())
    }
}
