//! A gate's rules, and the operations that they make of a request.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use smallvec::SmallVec;

use super::client_ip::ClientIp;
use super::identity::{APP_KEY, Place};
use super::request::{PathCase, Request};
use super::response::HeaderStyle;
use super::route::{Pattern, Router};
use super::{identity, path};
use crate::base::error::Result;
use crate::limit::counter_id::Stack;
use crate::limit::engine::Engine;
use crate::policy::cost::Cost;
use crate::policy::fields::{KeyBy, Methods};
use crate::store::counter::Counter;
use crate::store::operation::{Operation, Operations};

/// The name of the rule for requests that match no route.
pub(crate) const GLOBAL: &str = "global";
/// What a preflight's key starts with: the browser sent it, not the app, so it is counted apart.
pub(super) const PREFLIGHT: &str = "preflight:";

/// Policies that stand in for a gate's global rule on one request: a customer's plan. Made by
/// [`Gate::plan`](crate::Gate::plan).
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
        patterns.sort_by_key(|(pattern, index)| {
            matches!(pattern, Pattern::Prefix(_)) && routes[*index].is_for_all_methods()
        });
        Self { router: Router::new(base, patterns), routes, warnings, ..self }
    }

    pub(crate) fn counters(&self) -> impl Iterator<Item = &Arc<Counter>> {
        self.global.iter().chain(self.routes.iter().flat_map(|route| &route.stack))
    }

    /// The lower-case names of the headers that these rules and `plan` read.
    pub(crate) fn header_names(&self, is_options: bool, plan: &[Arc<Counter>]) -> Vec<String> {
        let places =
            self.counters().chain(plan).filter_map(|counter| counter.policy.key_by.as_ref()).flat_map(Place::all_for);
        let preflight = Request::PREFLIGHT_HEADERS.into_iter().filter(|_| is_options);
        let names = places.filter_map(Place::header_name).chain(self.client_ip.header_names()).chain(preflight);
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
        let mut apply = |route: Option<usize>, stack: &'a Stack| {
            let mut flow = ControlFlow::Continue(());
            for counter in stack.iter().filter(|counter| counter.policy.methods.contains(request.method)) {
                if !matches.iter().any(|(_, other)| Arc::ptr_eq(counter, other)) {
                    matches.push((route, counter));
                }
                if !counter.policy.shadow {
                    flow = ControlFlow::Break(());
                }
            }
            flow
        };
        if self.router.is_empty() {
            let _ = apply(None, global);
            return matches;
        }
        let cases: &[bool] = match request.case {
            PathCase::Sensitive => &[false],
            PathCase::Insensitive => &[true],
            PathCase::Either => &[false, true],
        };
        for reading in path::readings(request.path, request.is_path_encoded) {
            for &ignore_case in cases {
                let flow = self.router.visit(&reading, ignore_case, |index| match &self.routes[index] {
                    route if !route.methods.contains(request.method) => ControlFlow::Continue(()),
                    route if route.stack.is_empty() => {
                        exempt(index);
                        ControlFlow::Break(())
                    }
                    route => apply(Some(index), &route.stack),
                });
                if flow.is_continue() {
                    let _ = apply(None, global);
                }
            }
        }
        matches
    }

    pub(crate) fn operations<'a>(&'a self, request: &Request<'_>, overrides: &Overrides<'a>) -> Result<Operations<'a>> {
        let global = overrides.plan.map_or(&self.global, |plan| &plan.0);
        overrides
            .cost
            .check("cost", 1, |name| global.iter().chain(self.counters()).any(|counter| *counter.label == *name))?;
        let address = LazyCell::new(|| self.client_ip.resolve(request).address);
        let mut operations = Operations::new();
        for (_, counter) in self.matches(request, global, drop) {
            let policy = &counter.policy;
            if policy.exempt_networks.iter().any(|network| address.is_some_and(|address| network.contains(&address))) {
                continue;
            }
            let own_key = overrides
                .key
                .filter(|key| !key.trim().is_empty() && policy.key_by != Some(KeyBy::Ip))
                .map(|key| identity::hashed_key(APP_KEY, key.as_bytes()));
            let mut key = own_key
                .or_else(|| Some(identity::carried_key(request, policy.key_by.as_ref()?)?.0))
                .unwrap_or_else(|| identity::ip_key(*address, self.client_ip.ipv6_prefix));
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
