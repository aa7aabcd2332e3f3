//! Helping one client of a gate: how it stands, and its reset, its block and its overrides.

use std::time::Duration;

use super::client_keys::{in_sequence, is_in_use, readings_of, run_each};
use super::named_client::NamedClient;
use super::selection::{KnownCounters, Selection};
use crate::algorithm::Action;
use crate::base::clock::Micros;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::range;
use crate::base::text::quote;
use crate::http::client::typed_key::TypedKey;
use crate::http::gate::Gate;
use crate::http::gate::rules::Rules;
use crate::limit::decision::Decision;
use crate::limit::overriding::{Override, Overriding, one_key};
use crate::policy::key::Key;
use crate::store::call::Call;

impl Gate {
    /// How a client stands under each policy that could count it. Charges nothing.
    ///
    /// `key` is what the app gives as the client's key, or one such as `ip:203.0.113.7`, `apikey:VALUE`,
    /// `header:NAME:VALUE` or `global`. Put `app:` before a key of the app's that looks like one of those. An address
    /// or an API key is also found without its type. Keys by policy cover the policies that they name.
    ///
    /// ```
    /// use ratewell::{Gate, Request, Selection};
    ///
    /// let gate = Gate::new("10/minute")?;
    /// assert!(gate.check(&Request::new("GET", "/").peer("203.0.113.7")).allowed());
    /// assert_eq!(gate.usage("ip:203.0.113.7", &Selection::default())?[0].remaining(), 9);
    /// assert_eq!(gate.reset("ip:203.0.113.7", &Selection::default())?[0].remaining(), 10);
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config), if no selected policy counts such a key.
    /// [`Store`](crate::ErrorKind::Store), if the store could not do it.
    pub fn usage<'k>(&self, key: impl Into<Key<'k>>, selection: &Selection<'_>) -> Result<Vec<Decision>> {
        self.begin_usage(key, selection).wait()
    }

    /// As [`usage`](Self::usage), without blocking.
    pub async fn usage_async<'k>(&self, key: impl Into<Key<'k>>, selection: &Selection<'_>) -> Result<Vec<Decision>> {
        self.begin_usage(key, selection).wait_async().await
    }

    /// Lets a client start afresh. Unless a policy or a plan is selected, it also lifts the client's block. An override
    /// stays. The key, the result and the errors are as for [`usage`](Self::usage).
    pub fn reset<'k>(&self, key: impl Into<Key<'k>>, selection: &Selection<'_>) -> Result<Vec<Decision>> {
        self.begin_reset(key, selection).wait()
    }

    /// As [`reset`](Self::reset), without blocking.
    pub async fn reset_async<'k>(&self, key: impl Into<Key<'k>>, selection: &Selection<'_>) -> Result<Vec<Decision>> {
        self.begin_reset(key, selection).wait_async().await
    }

    /// Refuses a client for `span`: under the selected policy or plan or, if there is none, on every request that is not
    /// exempt. Then the key may be a network, such as `ip:203.0.113.0/24`. The rest is as for [`usage`](Self::usage).
    ///
    /// ```
    /// use std::time::Duration;
    /// use ratewell::{Gate, Request, Selection};
    ///
    /// let gate = Gate::new("10/minute")?;
    /// gate.block("ip:203.0.113.0/24", Duration::from_secs(3600), &Selection::default())?;
    /// assert_eq!(gate.check(&Request::new("GET", "/").peer("203.0.113.7")).status_code(), 429);
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    pub fn block<'k>(
        &self,
        key: impl Into<Key<'k>>,
        span: Duration,
        selection: &Selection<'_>,
    ) -> Result<Vec<Decision>> {
        self.begin_block(key, span, selection).wait()
    }

    /// As [`block`](Self::block), without blocking.
    pub async fn block_async<'k>(
        &self,
        key: impl Into<Key<'k>>,
        span: Duration,
        selection: &Selection<'_>,
    ) -> Result<Vec<Decision>> {
        self.begin_block(key, span, selection).wait_async().await
    }

    /// Gives a client another limit under one policy, whatever its plan, or with `None` ends that. Its usage is kept.
    /// The policy need not be selected if there is only one. The rest is as for [`usage`](Self::usage).
    ///
    /// ```
    /// use std::time::Duration;
    /// use ratewell::{Gate, Override, Selection};
    ///
    /// let more = Override { limit: 500, span: Duration::from_secs(7 * 86_400) };
    /// assert_eq!(Gate::new("10/minute")?.set_override("acme", Some(more), &Selection::default())?[0].limit(), 500);
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    pub fn set_override(&self, key: &str, new: Option<Override>, selection: &Selection<'_>) -> Result<Vec<Decision>> {
        self.begin_override(key, new, selection).wait()
    }

    /// As [`set_override`](Self::set_override), without blocking.
    pub async fn set_override_async(
        &self,
        key: &str,
        new: Option<Override>,
        selection: &Selection<'_>,
    ) -> Result<Vec<Decision>> {
        self.begin_override(key, new, selection).wait_async().await
    }

    pub(crate) fn begin_usage<'k>(&self, key: impl Into<Key<'k>>, selection: &Selection<'_>) -> Call<Vec<Decision>> {
        self.begin_on(key.into(), selection, |call| Ok(call.report(Action::Peek, false)))
    }

    pub(crate) fn begin_reset<'k>(&self, key: impl Into<Key<'k>>, selection: &Selection<'_>) -> Call<Vec<Decision>> {
        self.begin_on(key.into(), selection, |call| {
            let Some(client) = call.whole_client()? else { return Ok(call.report(Action::Reset, false)) };
            let lifted = client.lift(&call.rules.engine.store, call.rules.app());
            Ok(lifted.map(|was_blocked| call.report(Action::Reset, was_blocked)).flatten())
        })
    }

    pub(crate) fn begin_block<'k>(
        &self,
        key: impl Into<Key<'k>>,
        span: Duration,
        selection: &Selection<'_>,
    ) -> Call<Vec<Decision>> {
        self.begin_on(key.into(), selection, move |call| {
            let span = range::span("a block", span)?;
            let Some(client) = call.whole_client()? else { return Ok(call.report(Action::Block(span), false)) };
            call.check_is_read()?;
            let blocked = client.block(&call.rules.engine.store, call.rules.app(), span);
            Ok(blocked.map(|_| call.report(Action::Peek, true)).flatten())
        })
    }

    pub(crate) fn begin_override<'k>(
        &self,
        key: impl Into<Key<'k>>,
        new: Option<Override>,
        selection: &Selection<'_>,
    ) -> Call<Vec<Decision>> {
        self.begin_on(key.into(), selection, move |mut call| {
            let client = call.client(one_key(&call.key)?)?;
            let KnownCounters { counters, lacks_plans, .. } = &call.known;
            let overriding = Overriding::new(new, call.policy.as_deref(), counters, !lacks_plans)?;
            call.check_is_read()?;
            let set = client.set_override(&call.rules.engine.store, call.rules.app(), overriding);
            // The policy may have been picked by its rate, which is no name.
            call.policy.take_if(|name| call.known.of(Some(name)).is_err());
            Ok(set.map(|_| call.report(Action::Peek, true)).flatten())
        })
    }

    fn begin_on(
        &self,
        key: Key<'_>,
        selection: &Selection<'_>,
        act: impl FnOnce(ClientCall) -> Result<Call<Vec<Decision>>> + Send + 'static,
    ) -> Call<Vec<Decision>> {
        let plan = self.rate_as_plan(selection);
        let selection =
            plan.as_ref().map_or(*selection, |plan| Selection { policy: None, plan: Some(plan), ..*selection });
        let (rules, key, policy) = (self.rules(), key.into_owned(), selection.policy.map(str::to_owned));
        let (has_plan, has_plans) = (selection.plan.is_some(), selection.has_plans);
        let known = self.begin_known_counters(&selection);
        known.then(move |known| act(ClientCall { rules, key, policy, has_plan, has_plans, known: known? })).flatten()
    }
}

/// Whom a call is about, and under which policies.
struct ClientCall {
    rules: std::sync::Arc<Rules>,
    key: Key<'static>,
    policy: Option<String>,
    has_plan: bool,
    has_plans: bool,
    known: KnownCounters,
}

impl ClientCall {
    fn client(&self, text: &str) -> Result<NamedClient> {
        NamedClient::parse(text, self.rules.client_ip.ipv6_prefix, self.rules.show_keys)
    }

    /// The client, unless the call is only about some of its policies.
    fn whole_client(&self) -> Result<Option<NamedClient>> {
        match &self.key {
            Key::One(text) if self.policy.is_none() && !self.has_plan => self.client(text).map(Some),
            _ => Ok(None),
        }
    }

    /// A record of a key that no request is ever read for would do nothing.
    fn check_is_read(&self) -> Result<()> {
        let Key::One(text) = &self.key else { return Ok(()) };
        let typed = TypedKey::parse(text, self.rules.client_ip.ipv6_prefix)?;
        let is_counted = self.known.counters.iter().any(|it| typed.stored_for(&it.policy, true).is_some());
        if is_counted || self.has_plans || !typed.needs_policy() { Ok(()) } else { Err(typed.uncounted()) }
    }

    /// Does `action` to the client's counters, and says how it then stands. If it `has_done_enough`, it need have none.
    fn report(self, action: Action, has_done_enough: bool) -> Call<Vec<Decision>> {
        let client = if let Key::One(text) = &self.key { self.client(text).ok() } else { None };
        let is_network = client.as_ref().is_some_and(|client| client.is_network);
        let (store, app) = (self.rules.engine.store.clone(), self.rules.app());
        let report = store.with_records(app, move |in_force| {
            let left = client.and_then(|client| client.block_in(in_force));
            let needs_none =
                self.policy.is_none() && (has_done_enough || left.is_some() || (is_network && !self.has_plan));
            Ok(self.act_surely(action).then(move |decisions| match decisions {
                Err(error) if needs_none && error.kind() == ErrorKind::Config => Ok(with_block(Vec::new(), left)),
                other => Ok(with_block(other?, left)),
            }))
        });
        report.flatten()
    }

    /// If some plans are not known, a client that is found under none of the others may have one of those.
    fn act_surely(self, action: Action) -> Call<Vec<Decision>> {
        if !self.known.is_partial || matches!(action, Action::Block(_)) {
            return self.act(action);
        }
        let act = |before: Result<Vec<Decision>>| match is_in_use(&before?) {
            true => Ok(()),
            false => Err(Error::config(
                "the app has more plans without a name than it keeps track of, and the client has used none of those \
                 that it does; pass the client's plan as policy, or give the plans one name",
            )),
        };
        self.act(Action::Peek).then(act).map(move |()| self.act(action)).flatten()
    }

    /// Nothing is sent unless every key of a mapping is valid.
    fn act(&self, action: Action) -> Call<Vec<Decision>> {
        let ipv6_prefix = self.rules.client_ip.ipv6_prefix;
        let prepare = |(policy, key): (Option<&str>, &str)| {
            let counters = self.known.of(policy)?;
            readings_of(TypedKey::parse(key, ipv6_prefix)?, ipv6_prefix, &counters, policy.is_some(), action)
        };
        let keys = keys_to_act_on(&self.key, self.policy.as_deref());
        let clients = keys.and_then(|keys| keys.into_iter().map(prepare).collect::<Result<Vec<_>>>());
        let run = |clients: Vec<_>| {
            let calls = clients.into_iter().map(|readings| run_each(&self.rules.engine, readings));
            in_sequence(calls, |earlier, next| [earlier, next].concat())
        };
        Call::Ready(clients.map(run)).flatten()
    }
}

/// The same decisions for a client that is blocked for so much longer. There is then at least one.
fn with_block(decisions: Vec<Decision>, left: Option<Micros>) -> Vec<Decision> {
    match left {
        None => decisions,
        Some(left) if decisions.is_empty() => vec![Decision::of_block(left)],
        Some(left) => decisions.into_iter().map(|decision| decision.blocked_for(left)).collect(),
    }
}

/// Each key, with the name of the one policy that it is for.
fn keys_to_act_on<'a>(key: &'a Key<'_>, policy: Option<&'a str>) -> Result<Vec<(Option<&'a str>, &'a str)>> {
    let by_policy = match key {
        Key::One(key) => return Ok(vec![(policy, key)]),
        Key::ByPolicy(keys) => keys.iter().filter(|(name, _)| policy.is_none_or(|wanted| wanted == name)),
    };
    let keys: Vec<_> = by_policy.map(|(name, key)| (Some(name.as_str()), key.as_str())).collect();
    match keys.is_empty() {
        true => Err(Error::config(format!("the mapping has no key for {}", policy.map_or("any policy".into(), quote)))),
        false => Ok(keys),
    }
}
