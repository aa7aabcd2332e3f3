//! A gate's rules, and the operations that they make of a request.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use smallvec::SmallVec;

use super::client_ip::ClientIp;
pub(super) use super::identity::PREFLIGHT;
use super::identity::{self, AppKey, Client, Identity};
use super::request::Request;
use super::response::HeaderStyle;
use super::route::{Pattern, Router};
use crate::base::error::Result;
use crate::limit::counter_id::Stack;
use crate::limit::engine::Engine;
use crate::policy::cost::Cost;
use crate::policy::fields::Methods;
use crate::store::counter::Counter;
use crate::store::operation::{Operation, Operations};

/// The name of the rule for requests that match no route.
pub(crate) const GLOBAL: &str = "global";

/// Policies that stand in for a gate's global rule on one request: a customer's plan. Made by
/// [`Gate::plan`](crate::Gate::plan).
#[derive(Clone)]
pub struct Plan(pub(super) Stack);

/// What the app knows of one request that the request itself does not show.
#[derive(Clone, Default)]
pub struct Overrides<'a> {
    /// The client's key, such as the authenticated user. Policies keyed by IP, a header or globally keep that.
    /// A blank key is no key.
    pub key: Option<&'a str>,
    /// Replaces the global rule. Routes keep their own.
    pub plan: Option<&'a Plan>,
    /// What the request costs.
    pub cost: Cost,
}

pub(crate) struct Route {
    pub name: String,
    pub pattern: Pattern,
    pub methods: Methods,
    /// Empty if the route is exempt.
    pub stack: Stack,
}

pub(crate) struct Rules {
    pub routes: Vec<Route>,
    pub global: Stack,
    pub client_ip: ClientIp,
    pub engine: Engine,
    pub header_style: HeaderStyle,
    pub warnings: Vec<String>,
    router: Router,
}

/// The policies that apply to a request, each with the index of its route. `None` is the global rule.
pub(crate) type Matches<'a> = SmallVec<[(Option<usize>, &'a Arc<Counter>); 2]>;

impl Rules {
    pub(crate) fn new(global: Stack, client_ip: ClientIp, engine: Engine, header_style: HeaderStyle) -> Self {
        Self {
            routes: Vec::new(),
            global,
            client_ip,
            engine,
            header_style,
            warnings: Vec::new(),
            router: Router::default(),
        }
    }

    #[cfg_attr(not(feature = "config"), expect(dead_code))]
    pub(crate) fn with_routes(self, base: String, routes: Vec<Route>, warnings: Vec<String>) -> Self {
        let mut patterns: Vec<_> =
            routes.iter().enumerate().map(|(index, route)| (route.pattern.clone(), index)).collect();
        // Of the routes with one prefix, those that name their methods are the more specific.
        patterns.sort_by_key(|(pattern, index)| !pattern.is_regex() && routes[*index].is_for_all_methods());
        Self { router: Router::new(base, patterns), routes, warnings, ..self }
    }

    pub(crate) fn counters(&self) -> impl Iterator<Item = &Arc<Counter>> {
        self.global.iter().chain(self.routes.iter().flat_map(|route| &route.stack))
    }

    /// The lower-case names of the headers that these rules and `plan` read.
    pub(crate) fn header_names(&self, is_options: bool, plan: &[Arc<Counter>]) -> Vec<String> {
        let policies = || self.counters().chain(plan).map(|counter| &counter.policy);
        let keys = policies().filter_map(|policy| policy.key_by.as_ref()).flat_map(identity::header_names);
        let preflight = Request::PREFLIGHT_HEADERS.into_iter().filter(|_| is_options);
        let mut methods =
            policies().map(|policy| &policy.methods).chain(self.routes.iter().map(|route| &route.methods));
        let minds_methods = methods.any(|methods| !methods.is_all());
        let overrides = Request::METHOD_HEADERS.into_iter().filter(|_| minds_methods);
        let names = keys.chain(self.client_ip.header_names()).chain(preflight).chain(overrides);
        names.map(str::to_ascii_lowercase).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The policies for `request`, under every reading of its path. `exempt` hears of exempt routes.
    pub(crate) fn matches<'a>(
        &'a self,
        request: &Request<'_>,
        global: &'a Stack,
        mut exempt: impl FnMut(usize),
    ) -> Matches<'a> {
        let mut matches = Matches::new();
        // A rule is the last to apply once it has a policy for the method that is more than a shadow.
        let mut apply = |route: Option<usize>, stack: &'a Stack, method: &str| {
            let mut flow = ControlFlow::Continue(());
            for counter in stack.iter().filter(|counter| counter.policy.methods.contains(method)) {
                if !matches.iter().any(|(_, other)| Arc::ptr_eq(counter, other)) {
                    matches.push((route, counter));
                }
                if !counter.policy.shadow {
                    flow = ControlFlow::Break(());
                }
            }
            flow
        };
        for method in request.methods() {
            let reaches_global = self.router.visit(request, |index| match &self.routes[index] {
                route if !route.methods.contains(&method) => ControlFlow::Continue(()),
                route if route.stack.is_empty() => {
                    exempt(index);
                    ControlFlow::Break(())
                }
                route => apply(Some(index), &route.stack, &method),
            });
            if reaches_global {
                let _ = apply(None, global, &method);
            }
        }
        matches
    }

    pub(crate) fn operations<'a>(&'a self, request: &Request<'_>, overrides: &Overrides<'a>) -> Result<Operations<'a>> {
        let global = overrides.plan.map_or(&self.global, |plan| &plan.0);
        overrides
            .cost
            .check("cost", 1, |name| global.iter().chain(self.counters()).any(|counter| *counter.label == *name))?;
        let client = Client::new(&self.client_ip, request);
        let app_key = overrides.key.map_or(AppKey::None, AppKey::ForAll);
        let mut operations = Operations::new();
        for (_, counter) in self.matches(request, global, drop) {
            let Some(Identity { mut key, .. }) = client.identify(&counter.policy, app_key) else { continue };
            if request.is_preflight() {
                key.insert_str(0, PREFLIGHT);
            }
            let operation = Operation::new(counter, key, counter.taking(counter.units(&overrides.cost)));
            // Two matching rules may name one policy. A request is charged to it once, by the stricter.
            let share = |operation: &Operation<'_>| {
                operation.counter.units(&overrides.cost) as f64 / operation.counter.quota().capacity as f64
            };
            match operations
                .iter_mut()
                .find(|other| other.counter.fingerprint() == counter.fingerprint() && other.key == operation.key)
            {
                Some(twin) if share(&operation) > share(twin) => *twin = operation,
                Some(_) => {}
                None => operations.push(operation),
            }
        }
        Ok(operations)
    }
}

impl Route {
    fn is_for_all_methods(&self) -> bool {
        self.methods.is_all()
            && (self.stack.is_empty() || self.stack.iter().any(|counter| counter.policy.methods.is_all()))
    }
}
