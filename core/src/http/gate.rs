//! The gate: rules in force, and the check that each request goes through.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use arc_swap::ArcSwap;

use super::options::GateOptions;
use super::request::Request;
use super::rules::{GLOBAL, Overrides, Plan, Rules};
use super::verdict::Verdict;
use crate::base::error::{Error, Result};
use crate::base::switch;
use crate::limit::counter_id::{Draft, Owner, Stack, signature};
use crate::policy::definition::Policy;
use crate::policy::rate::IntoPolicies;
use crate::store::call::Call;
use crate::store::handle::Store;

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
    endpoint: Option<Endpoint>,
    source: Option<Box<dyn RuleSource>>,
}

/// Where a gate gets new rules from.
pub(crate) trait RuleSource: fmt::Display + Send + Sync {
    /// True once for each change, if the source is watched.
    fn has_changed(&self) -> bool;

    /// Reads the rules again. Of two reloads at once, the later reading is the last to be installed.
    fn reload(&self, install: &dyn Fn(Rules)) -> Result<()>;
}

/// An endpoint's name, and the gate whose store and settings it follows.
struct Endpoint {
    name: String,
    parent: Gate,
}

impl Gate {
    /// A gate that holds every request to `policies`, with a memory store of its own.
    pub fn new(policies: impl IntoPolicies) -> Result<Self> {
        Self::of_policies(policies.into_policies()?, &GateOptions::default())
    }

    pub(crate) fn of_policies(policies: Vec<Policy>, options: &GateOptions) -> Result<Self> {
        let global = global_stack(policies, None)?;
        let store =
            options.store.clone().unwrap_or_else(|| Store::default_at(options.site.as_deref(), &signature(&global)));
        Ok(Self::of_rules(options.rules(global, store)?, None))
    }

    pub(crate) fn of_rules(rules: Rules, source: Option<Box<dyn RuleSource>>) -> Self {
        Self(Arc::new(Inner { source, ..Inner::new(rules, None) }))
    }

    /// A gate for one endpoint, with policies of its own. It has this gate's store and settings, also
    /// after a reload.
    pub fn for_endpoint(&self, endpoint: &str, policies: impl IntoPolicies) -> Result<Self> {
        let generation = AtomicU32::new(self.generation());
        let rules = self.rules_like_own(global_stack(policies.into_policies()?, Some(endpoint))?);
        let endpoint = Endpoint { name: endpoint.to_owned(), parent: self.clone() };
        Ok(Self(Arc::new(Inner { generation, ..Inner::new(rules, Some(endpoint)) })))
    }

    fn rules_like_own(&self, global: Stack) -> Rules {
        let own = self.0.rules.load();
        Rules::new(global, own.client_ip.clone(), own.engine.clone(), own.header_style)
    }

    /// Whether the global rule can refuse a request of this method. Only then may an endpoint's gate
    /// stand in for its parent's rule.
    pub(crate) fn enforces(&self, method: &str) -> bool {
        self.0
            .rules
            .load()
            .global
            .iter()
            .any(|counter| !counter.policy.shadow && counter.policy.methods.contains(method))
    }

    /// Makes `policies` ready for [`Overrides::plan`].
    pub fn plan(&self, policies: impl IntoPolicies) -> Result<Plan> {
        global_stack(policies.into_policies()?, self.0.endpoint.as_ref().map(|endpoint| &*endpoint.name)).map(Plan)
    }

    /// Decides on `request`, and charges it.
    pub fn check(&self, request: &Request<'_>) -> Verdict {
        // With no overrides to be wrong, and no `Raise`, a check cannot fail.
        self.begin_check(request, &Overrides::default()).wait().unwrap_or_default()
    }

    /// As [`check`](Self::check), without blocking.
    pub async fn check_async(&self, request: &Request<'_>) -> Verdict {
        self.begin_check(request, &Overrides::default()).wait_async().await.unwrap_or_default()
    }

    /// As [`check`](Self::check), with the app's own key, plan or cost.
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config), if the cost is out of range or names no policy.
    pub fn check_with(&self, request: &Request<'_>, overrides: &Overrides<'_>) -> Result<Verdict> {
        self.begin_check(request, overrides).wait()
    }

    /// As [`check_with`](Self::check_with), without blocking.
    pub async fn check_with_async(&self, request: &Request<'_>, overrides: &Overrides<'_>) -> Result<Verdict> {
        self.begin_check(request, overrides).wait_async().await
    }

    pub(crate) fn begin_check(&self, request: &Request<'_>, overrides: &Overrides<'_>) -> Call<Verdict> {
        self.reload_if_changed();
        let rules = self.0.rules.load();
        let (style, is_preflight) = (rules.header_style, request.is_preflight());
        match rules.operations(request, overrides) {
            Ok(operations) if !operations.is_empty() && switch::is_enabled() => {
                rules.engine.run(operations, move |engine, answer| Verdict::new(engine, answer, style, is_preflight))
            }
            other => Call::Ready(other.map(|_| Verdict::default())),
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

    /// The lower-case names of the only headers that a check reads, until the
    /// [generation](Self::generation) changes.
    pub(crate) fn header_names(&self, is_options: bool, plan: Option<&Plan>) -> Vec<String> {
        self.0.rules.load().header_names(is_options, plan.map_or(&[], |plan| &plan.0))
    }

    /// How often the rules have been replaced.
    pub(crate) fn generation(&self) -> u32 {
        self.reload_if_changed();
        self.0.generation.load(SeqCst)
    }

    /// Reads the file again and swaps the rules in one step. Usage is kept. If the file is bad, the
    /// old rules stay in force.
    pub fn reload(&self) -> Result<()> {
        let source =
            self.0.source.as_ref().ok_or_else(|| Error::config("only a gate that was made from a file can reload"))?;
        source.reload(&|rules| {
            self.0.rules.store(Arc::new(announce(rules)));
            self.0.generation.fetch_add(1, SeqCst);
        })
    }

    #[inline]
    fn reload_if_changed(&self) {
        if let Some(Endpoint { parent, .. }) = &self.0.endpoint
            && let generation = parent.generation()
            && generation != self.0.generation.load(SeqCst)
        {
            self.0.rules.rcu(|own| parent.rules_like_own(own.global.clone()));
            self.0.generation.store(generation, SeqCst);
        }
        if let Some(source) = &self.0.source
            && source.has_changed()
        {
            match self.reload() {
                Ok(()) => tracing::info!("reloaded {source}"),
                Err(error) => tracing::error!("keeping the old rules: {error}"),
            }
        }
    }

    #[cfg(feature = "tower")]
    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn rules(&self) -> Arc<Rules> {
        self.0.rules.load_full()
    }
}

impl Inner {
    fn new(rules: Rules, endpoint: Option<Endpoint>) -> Self {
        Self { rules: ArcSwap::from_pointee(announce(rules)), generation: AtomicU32::new(0), endpoint, source: None }
    }
}

fn announce(rules: Rules) -> Rules {
    rules.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    rules
}

fn global_stack(policies: Vec<Policy>, endpoint: Option<&str>) -> Result<Stack> {
    Draft { owner: endpoint.map_or(Owner::Anyone { label: Some(GLOBAL) }, Owner::Endpoint), policies }.finish()
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rules = self.0.rules.load();
        write!(f, "Gate({} policies, {} routes)", rules.counters().count(), rules.routes.len())
    }
}
