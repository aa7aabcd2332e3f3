//! The gate: rules in force, and the check that each request goes through.

use std::fmt;
#[cfg(feature = "config")]
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use arc_swap::ArcSwap;

use super::rules::{ClientIp, GLOBAL, Rules};
#[cfg(feature = "config")]
use super::watch::Watch;
use super::{HeaderStyle, Request, TrustedProxies, Verdict};
#[cfg(feature = "config")]
use crate::config;
use crate::engine::Engine;
use crate::policy::{Draft, Owner, Stack, signature};
use crate::{Call, Cost, Error, IntoPolicies, OnStoreError, Policy, Result, Store, switch};

/// Where a gate's rules come from.
#[derive(Clone)]
pub enum GateSource {
    /// One stack for every request. An empty one limits nothing, which leaves plans and endpoints.
    Policies(Vec<Policy>),
    /// A YAML file, which can be [reloaded](Gate::reload).
    #[cfg(feature = "config")]
    File(PathBuf),
    /// A config as YAML text.
    #[cfg(feature = "config")]
    Yaml(String),
    /// A config that was a mapping in the caller's language, as JSON text.
    #[cfg(feature = "config")]
    Mapping(String),
}

/// Settings given in code. Each overrides the config's `cache` or `ratewell` block.
#[derive(Clone, Debug, Default)]
pub struct GateOptions {
    /// Where to count.
    pub store: Option<Store>,
    /// What happens while the store is failing. Not [`OnStoreError::Raise`].
    pub on_store_error: Option<OnStoreError>,
    /// Whose forwarding headers to believe.
    pub trusted_proxies: Option<TrustedProxies>,
    /// The header with the client's address, in place of `X-Forwarded-For` and `X-Real-IP`.
    pub client_ip_header: Option<String>,
    /// How many bits of an IPv6 address make one client; 64 by default.
    pub ipv6_prefix: Option<u64>,
    /// Which headers describe the limit.
    pub header_style: Option<HeaderStyle>,
    /// Reloads the file when it changes.
    pub watch: bool,
    /// Where in the app's code the gate is made, by which the default store finds its twins in other workers.
    #[doc(hidden)]
    pub site: Option<String>,
}

impl GateOptions {
    /// Rules with no routes yet.
    pub(crate) fn rules(&self, global: Stack, store: Store) -> Result<Rules> {
        if self.on_store_error == Some(OnStoreError::Raise) {
            return Err(Error::config("on_store_error must be local, allow or deny: a gate never fails a request"));
        }
        let client_ip =
            ClientIp::new(self.trusted_proxies.clone(), self.client_ip_header.as_deref(), self.ipv6_prefix)?;
        let engine = Engine { store, on_store_error: self.on_store_error.unwrap_or_default() };
        Ok(Rules::new(global, client_ip, engine, self.header_style.unwrap_or_default()))
    }
}

/// Policies that stand in for a gate's global rule on one request: a customer's plan. Made by [`Gate::plan`].
#[derive(Clone)]
pub struct Plan(pub(super) Stack);

/// What the app knows of one request that the request itself does not show.
#[derive(Clone, Default)]
pub struct Overrides<'a> {
    /// The client's key, such as the authenticated user. Policies that say `key_by` IP keep the IP.
    /// A blank key is no key.
    pub key: Option<&'a str>,
    /// Replaces the global rule. Routes keep their own.
    pub plan: Option<&'a Plan>,
    /// What the request costs.
    pub cost: Cost,
}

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
    #[cfg(feature = "config")]
    file: Option<(config::Loader, Watch)>,
}

/// An endpoint's name, and the gate whose store and settings it follows.
struct Endpoint {
    name: String,
    parent: Gate,
}

impl Gate {
    /// A gate that holds every request to `policies`, with a memory store of its own.
    pub fn new(policies: impl IntoPolicies) -> Result<Self> {
        Self::with_options(GateSource::Policies(policies.into_policies()?), GateOptions::default())
    }

    /// A gate from a YAML file.
    #[cfg(feature = "config")]
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        Self::with_options(GateSource::File(path.as_ref().to_owned()), GateOptions::default())
    }

    /// A gate from YAML text.
    #[cfg(feature = "config")]
    pub fn from_yaml(text: &str) -> Result<Self> {
        Self::with_options(GateSource::Yaml(text.to_owned()), GateOptions::default())
    }

    /// A gate from any source, with settings given in code.
    pub fn with_options(source: GateSource, options: GateOptions) -> Result<Self> {
        let rules = match source {
            #[cfg(feature = "config")]
            GateSource::File(path) => {
                let (watch, loader) = (Watch::new(&path, options.watch), config::Loader::new(options));
                let inner = Inner::new(loader.load_file(watch.path())?, None);
                return Ok(Self(Arc::new(Inner { file: Some((loader, watch)), ..inner })));
            }
            _ if options.watch => return Err(Error::config("watch needs a gate that was made from a file")),
            #[cfg(feature = "config")]
            GateSource::Yaml(text) => config::Loader::new(options).load(&text, config::Origin::Text)?,
            #[cfg(feature = "config")]
            GateSource::Mapping(json) => config::Loader::new(options).load_mapping(&json)?,
            GateSource::Policies(policies) => {
                let global = global_stack(policies, None)?;
                let store = options
                    .store
                    .clone()
                    .unwrap_or_else(|| Store::default_at(options.site.as_deref(), &signature(&global)));
                options.rules(global, store)?
            }
        };
        Ok(Self(Arc::new(Inner::new(rules, None))))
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
    #[doc(hidden)]
    pub fn enforces(&self, method: &str) -> bool {
        self.0.rules.load().global.iter().any(|member| !member.policy.shadow && member.policy.methods.contains(method))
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
        self.begin_check(request, &Overrides::default()).await.unwrap_or_default()
    }

    /// A check with the app's own key, plan or cost, as a [`Call`]. Only a bad cost fails it.
    pub fn begin_check(&self, request: &Request<'_>, overrides: &Overrides<'_>) -> Call<Verdict> {
        self.reload_if_changed();
        let rules = self.0.rules.load();
        let (style, is_preflight) = (rules.header_style, request.is_preflight());
        match rules.steps(request, overrides) {
            Ok(steps) if !steps.is_empty() && switch::is_enabled() => {
                rules.engine.run(steps, move |answer| Verdict::new(answer, style, is_preflight))
            }
            other => Call::ready(other.map(|_| Verdict::default())),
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
    #[doc(hidden)]
    pub fn header_names(&self, is_options: bool, plan: Option<&Plan>) -> Vec<String> {
        self.0.rules.load().header_names(is_options, plan.map_or(&[], |plan| &plan.0))
    }

    /// How often the rules have been replaced.
    #[doc(hidden)]
    pub fn generation(&self) -> u32 {
        self.reload_if_changed();
        self.0.generation.load(SeqCst)
    }

    /// Reads the file again and swaps the rules in one step. Usage is kept. If the file is bad, the
    /// old rules stay in force.
    #[cfg(feature = "config")]
    pub fn reload(&self) -> Result<()> {
        let (loader, watch) =
            self.0.file.as_ref().ok_or_else(|| Error::config("only a gate that was made from a file can reload"))?;
        loader.reload(watch.path(), |rules| {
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
        #[cfg(feature = "config")]
        if let Some((_, watch)) = &self.0.file
            && watch.has_changed()
        {
            match self.reload() {
                Ok(()) => tracing::info!("reloaded {}", watch.path().display()),
                Err(error) => tracing::error!("keeping the old rules: {error}"),
            }
        }
    }

    #[cfg(feature = "tower")]
    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    #[cfg(feature = "cli")]
    pub(crate) fn rules(&self) -> Arc<Rules> {
        self.0.rules.load_full()
    }
}

impl Inner {
    fn new(rules: Rules, endpoint: Option<Endpoint>) -> Self {
        Self {
            rules: ArcSwap::from_pointee(announce(rules)),
            generation: AtomicU32::new(0),
            endpoint,
            #[cfg(feature = "config")]
            file: None,
        }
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
        write!(f, "Gate({} policies, {} routes)", rules.members().count(), rules.routes.len())
    }
}
