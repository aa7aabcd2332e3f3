//! A gate's rules, and the operations that they make of a request.

use std::collections::{BTreeSet, HashSet};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use once_cell::race::OnceBox;
use smallvec::SmallVec;

use super::overrides::{GlobalRule, Overrides};
use super::plan::Plan;
use super::response::HeaderStyle;
use super::sender::{self, KeyTexts};
use crate::base::error::Result;
use crate::base::registry::Registry;
use crate::base::text::{number_digest, quote};
use crate::http::client::client_ip::ClientIp;
pub(crate) use crate::http::client::identity::PREFLIGHT;
use crate::http::client::identity::{self, AppKey, Client};
use crate::http::request::Request;
use crate::http::routing::route::{Pattern, Router};
use crate::limit::engine::Engine;
use crate::limit::scope::Scope;
use crate::limit::stack::Stack;
use crate::policy::definition::Policy;
use crate::policy::fields::{KeyBy, Methods};
use crate::policy::key::Key;
use crate::store::counter::Counter;
use crate::store::operation::{Operation, Operations};
use crate::store::records::record::App;

/// The name of the rule for requests that match no route.
pub(crate) const GLOBAL: &str = "global";
/// What a key starts with while the gate stands in for a limit that the request has yet to reach.
pub(crate) const UNREACHED: &str = "unreached:";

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
    pub show_keys: bool,
    /// Whether they are an endpoint's, and not an app's.
    pub is_endpoints: bool,
    pub warnings: Vec<String>,
    pub router: Router,
    /// Of the routes' policies.
    route_labels: HashSet<String>,
    usual_header_names: OnceBox<Vec<String>>,
    key_types: OnceBox<Vec<KeyBy>>,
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
            show_keys: false,
            is_endpoints: false,
            warnings: Vec::new(),
            router: Router::default(),
            route_labels: HashSet::new(),
            usual_header_names: OnceBox::new(),
            key_types: OnceBox::new(),
        }
    }

    #[cfg(feature = "config")]
    pub(crate) fn with_routes(self, base: String, routes: Vec<Route>, warnings: Vec<String>) -> Self {
        let mut patterns: Vec<_> =
            routes.iter().enumerate().map(|(index, route)| (route.pattern.clone(), index)).collect();
        // Of the routes with one prefix, those that name their methods are the more specific.
        patterns.sort_by_key(|(pattern, index)| !pattern.is_regex() && routes[*index].is_for_all_methods());
        let route_labels = routes.iter().flat_map(|route| &route.stack).map(|it| it.label.to_string()).collect();
        Self { router: Router::new(base, patterns), routes, route_labels, warnings, ..self }
    }

    pub(crate) fn counters(&self) -> impl Iterator<Item = &Arc<Counter>> {
        self.global.iter().chain(self.routes.iter().flat_map(|route| &route.stack))
    }

    pub(crate) fn has_policy(&self, name: &str) -> bool {
        self.global.iter().any(|counter| *counter.label == *name) || self.route_labels.contains(name)
    }

    /// The lower-case names of the headers that these rules and `plan` read.
    pub(crate) fn header_names(&self, is_options: bool, plan: &[Arc<Counter>]) -> Vec<String> {
        let preflight = Request::PREFLIGHT_HEADERS.into_iter().filter(|_| is_options);
        let of_plan = plan.iter().flat_map(|counter| header_names_of(counter));
        let names = self.usual_header_names().iter().map(String::as_str).chain(preflight).chain(of_plan);
        distinct_in_lower_case(names)
    }

    /// Those that only `plan` reads.
    pub(crate) fn further_header_names(&self, plan: &[Arc<Counter>]) -> Vec<String> {
        let mut names = distinct_in_lower_case(plan.iter().flat_map(|counter| header_names_of(counter)));
        names.retain(|name| !self.usual_header_names().contains(name));
        names
    }

    fn usual_header_names(&self) -> &Vec<String> {
        self.usual_header_names.get_or_init(|| {
            let of_routes = self.routes.iter().flat_map(|route| method_header_names(&route.methods));
            let of_policies = self.counters().flat_map(|counter| header_names_of(counter));
            Box::new(distinct_in_lower_case(of_policies.chain(of_routes).chain(self.client_ip.header_names())))
        })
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
        for method in &request.methods() {
            let reaches_global = self.router.visit(request, |index| match &self.routes[index] {
                route if !route.methods.contains(method) => ControlFlow::Continue(()),
                route if route.stack.is_empty() => {
                    exempt(index);
                    ControlFlow::Break(())
                }
                route => apply(Some(index), &route.stack, method),
            });
            if reaches_global {
                let _ = apply(None, global, method);
            }
        }
        matches
    }

    /// Fills an empty list with the takes that `request` comes to.
    pub(crate) fn add_takes<'a>(
        &'a self,
        request: &Request<'_>,
        overrides: &Overrides<'a>,
        global_rule: GlobalRule,
        operations: &mut Operations<'a>,
    ) -> Result<()> {
        let any_name_will_do = overrides.has_plans || overrides.plan.is_some();
        overrides.cost.check("cost", |name| any_name_will_do || self.has_policy(name))?;
        let client = Client::new(&self.client_ip, request);
        let is_preflight = request.is_preflight();
        static NONE: Stack = Stack::new();
        let global = if global_rule == GlobalRule::Lifted { &NONE } else { self.global_for(overrides) };
        let mut is_exempt = false;
        let matches = self.matches(request, global, |_| is_exempt = true);
        let is_unmatched = matches.is_empty();
        for &(route, counter) in &matches {
            let Some(identity) = client.identify(&counter.policy, app_key(overrides, counter)) else { continue };
            let is_standing_in = match global_rule {
                GlobalRule::UntilReplaced => route.is_none(),
                rule => rule == GlobalRule::UntilRechecked,
            };
            let prefixes = [(is_preflight, PREFLIGHT), (is_standing_in, UNREACHED)];
            let take = |counter: &'a Arc<Counter>, mut key: String, cost| {
                prefixes.iter().filter(|(applies, _)| *applies).for_each(|(_, prefix)| key.insert_str(0, prefix));
                Operation::new(counter, key, counter.taking(cost))
            };
            let cost = counter.units(&overrides.cost);
            add_once(operations, take(counter, identity.key, cost));
            if let Some((key, ceiling)) = identity.ceiling_key.and_then(|key| Some((key, counter.ceiling()?))) {
                add_once(operations, take(ceiling, key, cost));
            }
        }
        let (store, has_heard) = (&self.engine.store, self.engine.store.has_heard_records());
        let in_force = store.in_force(self.app());
        // With no policy for it, a request is still the app's to refuse.
        let is_subject = !operations.is_empty() || (is_unmatched && !is_exempt && !self.is_endpoints);
        if is_subject && (!has_heard || !in_force.is_empty()) {
            let is_read = |key_by: &KeyBy| {
                let is_plain = overrides.key.is_none() && !is_preflight && global_rule == GlobalRule::Applies;
                let reads = |policy: &Policy| !policy.shadow && policy.key_by.as_ref() == Some(key_by);
                is_plain && operations.iter().any(|take| reads(&take.counter.policy))
            };
            let unread: SmallVec<[_; 2]> = self.key_types().iter().filter(|key_by| !is_read(key_by)).collect();
            // The limit that has replaced the global rule has seen to the address, and may have exempted it.
            let by_address = !is_unmatched || global_rule != GlobalRule::Lifted;
            let (in_force, key) = (has_heard.then_some(in_force), overrides.key.as_ref());
            sender::ask_about(in_force, &client, key, unread.into_iter(), by_address, operations);
        }
        Ok(())
    }

    /// The types of key that these rules read from a request.
    fn key_types(&self) -> &[KeyBy] {
        self.key_types.get_or_init(|| {
            let all = self.counters().filter_map(|counter| counter.policy.key_by.clone());
            let read = all.filter(|key_by| !matches!(key_by, KeyBy::Ip | KeyBy::Global));
            Box::new(read.collect::<HashSet<_>>().into_iter().collect())
        })
    }

    pub(crate) fn app(&self) -> App {
        self.engine.app.unwrap_or(App::EVERY)
    }

    #[inline]
    pub(crate) fn key_texts(&self, overrides: &Overrides<'_>) -> KeyTexts {
        if self.show_keys { KeyTexts::of(overrides.key.as_ref()) } else { KeyTexts::default() }
    }

    /// Whether `request` cannot be decided without the address of its peer.
    #[cfg(feature = "tower")]
    pub(crate) fn needs_peer(&self, request: &Request<'_>, overrides: &Overrides<'_>) -> bool {
        let needs =
            |(_, counter): &(_, &Arc<Counter>)| identity::needs_address(&counter.policy, app_key(overrides, counter));
        !self.client_ip.trusts_unix() && self.matches(request, self.global_for(overrides), drop).iter().any(needs)
    }

    fn global_for<'a>(&'a self, overrides: &Overrides<'a>) -> &'a Stack {
        overrides.plan.map_or(&self.global, Plan::stack)
    }

    /// The same rules, with their counters as they count in `scope`.
    pub(crate) fn in_scope(mut self, scope: Scope) -> Self {
        for stack in self.routes.iter_mut().map(|route| &mut route.stack).chain([&mut self.global]) {
            *stack = scope.applied_to_all(stack, &self.engine.store);
        }
        self
    }
}

/// A mapping may name policies that this client's plan lacks, or be a client's own JSON, so it cannot be an error. But
/// one that names no policy at all is most likely a slip.
#[cold]
pub(crate) fn complain_of_names<'a>(what: &str, names: impl Iterator<Item = &'a str>) {
    static HAS_COMPLAINED: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];
    if !HAS_COMPLAINED[usize::from(what == "key")].swap(true, Relaxed) {
        let names: Vec<_> = names.take(3).map(quote).collect();
        tracing::error!(
            "{what} was given a mapping with {}, which names no policy here, and so has no effect",
            names.join(", ")
        );
    }
}

/// A plan that is yet to be served may have the name, so this is no error either.
#[cold]
pub(crate) fn complain_of_cost(name: &str) {
    static LOGGED: Registry<()> = Registry::new();
    // The names may be a client's.
    static LINES_LEFT: AtomicU8 = AtomicU8::new(16);
    let key = number_digest(name);
    if LOGGED.get(key).is_none() && LINES_LEFT.try_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok() {
        LOGGED.get_or_insert(key, Arc::new(()), |_| true);
        tracing::warn!(
            "cost names {}, but no plan that has been served has such a policy. If it is misspelt, the policy that it \
             means is charged only its usual cost",
            quote(name)
        );
    }
}

fn header_names_of(counter: &Counter) -> impl Iterator<Item = &str> {
    counter.policy.key_by.iter().flat_map(identity::header_names).chain(method_header_names(&counter.policy.methods))
}

/// Only a rule that minds the method can be got round by overriding it.
fn method_header_names(methods: &Methods) -> impl Iterator<Item = &str> {
    Request::METHOD_HEADERS.into_iter().filter(|_| !methods.is_all())
}

fn distinct_in_lower_case<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    names.map(str::to_ascii_lowercase).collect::<BTreeSet<_>>().into_iter().collect()
}

fn app_key<'a>(overrides: &'a Overrides<'_>, counter: &Counter) -> AppKey<'a> {
    match &overrides.key {
        None => AppKey::None,
        Some(Key::One(key)) => AppKey::ForAll(key),
        Some(keys) => keys.stated_for(&counter.label).map_or(AppKey::None, AppKey::ForPolicy),
    }
}

/// Two matching rules may name one policy. A request is charged to it once, by the stricter.
#[inline]
fn add_once<'a>(operations: &mut Operations<'a>, take: Operation<'a>) {
    match operations.iter_mut().find(|other| other.has_same_key_as(&take)) {
        Some(twin) if take.is_stricter_than(twin) => *twin = take,
        Some(_) => {}
        None => operations.push(take),
    }
}

#[cfg(feature = "config")]
impl Route {
    fn is_for_all_methods(&self) -> bool {
        self.methods.is_all()
            && (self.stack.is_empty() || self.stack.iter().any(|counter| counter.policy.methods.is_all()))
    }
}
