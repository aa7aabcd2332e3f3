//! A gate's rules, and the steps that they make of a request.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use smallvec::SmallVec;

pub(crate) use super::client_ip::ClientIp;
use super::identity::{self, APP_KEY, Place};
#[cfg(feature = "config")]
pub(crate) use super::path::prefix;
use super::route::{Pattern, Router};
use super::{HeaderStyle, Overrides, PathCase, Request, path};
use crate::engine::{Engine, Step, Steps};
use crate::policy::{Member, Methods, Stack};
use crate::{KeyBy, Result};

/// The name of the rule for requests that match no route.
pub(crate) const GLOBAL: &str = "global";
/// What a preflight's key starts with: the browser sent it, not the app, so it is counted apart.
pub(super) const PREFLIGHT: &str = "preflight:";

pub(crate) struct Route {
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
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
pub(crate) type Matches<'a> = SmallVec<[(Option<usize>, &'a Arc<Member>); 2]>;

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

    pub(crate) fn members(&self) -> impl Iterator<Item = &Arc<Member>> {
        self.global.iter().chain(self.routes.iter().flat_map(|route| &route.stack))
    }

    /// The lower-case names of the headers that these rules and `plan` read.
    pub(crate) fn header_names(&self, is_options: bool, plan: &[Arc<Member>]) -> Vec<String> {
        let places =
            self.members().chain(plan).filter_map(|member| member.policy.key_by.as_ref()).flat_map(Place::all_for);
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
            for member in stack.iter().filter(|member| member.policy.methods.contains(request.method)) {
                if !matches.iter().any(|(_, other)| Arc::ptr_eq(member, other)) {
                    matches.push((route, member));
                }
                if !member.policy.shadow {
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

    pub(crate) fn steps<'a>(&'a self, request: &Request<'_>, overrides: &Overrides<'a>) -> Result<Steps<'a>> {
        let global = overrides.plan.map_or(&self.global, |plan| &plan.0);
        overrides
            .cost
            .check("cost", 1, |name| global.iter().chain(self.members()).any(|member| *member.label == *name))?;
        let address = LazyCell::new(|| self.client_ip.resolve(request).address);
        let mut steps = Steps::new();
        for (_, member) in self.matches(request, global, drop) {
            let policy = &member.policy;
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
            let step = Step {
                member: Cow::Borrowed(member),
                key: Cow::Owned(key),
                action: member.taking(overrides.cost.units_for(member)),
            };
            // Two matching rules may name one policy. A request is charged to it once, by the stricter.
            let share = |step: &Step<'_>| {
                overrides.cost.units_for(&step.member) as f64 / step.member.counter.quota.capacity as f64
            };
            match steps
                .iter_mut()
                .find(|other| other.member.counter.digest == member.counter.digest && other.key == step.key)
            {
                Some(twin) if share(&step) > share(twin) => *twin = step,
                Some(_) => {}
                None => steps.push(step),
            }
        }
        Ok(steps)
    }
}

impl Route {
    fn is_for_all_methods(&self) -> bool {
        self.methods.is_all()
            && (self.stack.is_empty() || self.stack.iter().any(|member| member.policy.methods.is_all()))
    }
}
