//! A gate's rules on counters and a clock of their own, to see what they would have done.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::describe::PolicySummary;
use crate::base::clock::ManualClock;
use crate::base::error::Result;
use crate::http::client::identity::Client;
use crate::http::gate::Gate;
use crate::http::gate::charges::RequestCharges;
use crate::http::gate::overrides::{GlobalRule, Overrides};
use crate::http::gate::rules::Rules;
use crate::http::request::Request;
use crate::limit::answer::{Answer, Source};
use crate::limit::engine::Engine;
use crate::policy::fields::KeyBy;
use crate::store::counter::Counter;
use crate::store::local::memory::{MemoryOptions, MemoryStore};
use crate::store::operation::Operations;

/// A table takes memory only as it fills, and one that gave up keys would hide refusals.
const MOST_LIVE_KEYS: u64 = 8_000_000;

/// Plays past requests through a gate's rules. The gate's store and the metrics are left alone.
///
/// ```
/// use std::time::Duration;
/// use ratewell::{Gate, Rehearsal, Request};
///
/// let mut rehearsal = Rehearsal::new(&Gate::new("1/minute")?)?;
/// let request = Request::new("GET", "/").peer("203.0.113.7");
/// for (second, allowed) in [(0, true), (59, false), (60, true)] {
///     assert_eq!(rehearsal.play(Duration::from_secs(second), &request, Some(200), |_| ())?.allowed, allowed);
/// }
/// # Ok::<(), ratewell::Error>(())
/// ```
pub struct Rehearsal {
    rules: Arc<Rules>,
    engine: Engine,
    clock: ManualClock,
    /// Each counter's place in `policies`, by its address.
    places: BTreeMap<usize, usize>,
    policies: Vec<PolicySummary>,
}

/// What one policy made of one request.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Ruling<'a> {
    /// The policy's place in [`Rehearsal::policies`].
    pub place: usize,
    /// The policy.
    pub policy: &'a PolicySummary,
    /// The key that it counted the request under.
    pub key: &'a str,
    /// Whether it had no room. A shadow policy lets the request through all the same.
    pub refused: bool,
}

/// What the gate made of one request.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Played {
    /// Whether the request would have reached its handler.
    pub allowed: bool,
    /// The first route that it matched, by its place in [`Gate::describe`].
    pub route: Option<usize>,
}

impl Rehearsal {
    /// Starts with no usage, under the rules that `gate` has now.
    ///
    /// # Errors
    /// [`Store`](crate::ErrorKind::Store) if there is no memory for the counters.
    pub fn new(gate: &Gate) -> Result<Self> {
        let rules = gate.rules();
        let (engine, clock) = Self::stage(&rules)?;
        let places = rules.counters().map(address).zip(0..).collect();
        let policies = rules.counters().map(|counter| PolicySummary::of(counter)).collect();
        Ok(Self { rules, engine, clock, places, policies })
    }

    fn stage(rules: &Rules) -> Result<(Engine, ManualClock)> {
        let (mut engine, clock) = (rules.engine.clone(), ManualClock::new(Duration::ZERO)?);
        let options = MemoryOptions { max_keys: MOST_LIVE_KEYS, clock: Some(clock.clone()) };
        engine.store = MemoryStore::with_options(options)?.into();
        engine.store.ping()?;
        Ok((engine, clock))
    }

    /// Forgets all usage and sets the clock back, so that earlier requests can be played.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    pub fn rewind(&mut self) -> Result<()> {
        (self.engine, self.clock) = Self::stage(&self.rules)?;
        Ok(())
    }

    /// Decides on `request` at a Unix `time`, and shows `observe` each policy's part. The clock never goes back.
    /// `status` is the response's, by which a policy that counts only failures refunds. The request ends at once, so
    /// it takes no slot.
    ///
    /// # Errors
    /// Whatever a check of the request would fail with.
    pub fn play(
        &mut self,
        time: Duration,
        request: &Request<'_>,
        status: Option<u16>,
        mut observe: impl FnMut(Ruling<'_>),
    ) -> Result<Played> {
        let Self { rules, engine, clock, places, policies } = self;
        clock.advance(time.saturating_sub(clock.now()));
        let route = first_route(rules, request);
        let mut operations = Operations::new();
        rules.add_takes(request, &Overrides::default(), GlobalRule::Applies, &mut operations)?;
        operations.retain(|operation| !operation.counter.quota().holds_slots());
        if operations.is_empty() {
            return Ok(Played { allowed: true, route });
        }
        let outcomes = engine.store.backend().apply(&operations, false).wait()?.outcomes;
        let answer = Answer { operations: &operations, outcomes: &outcomes, source: Source::Store };
        for (operation, outcome) in answer.pairs() {
            let place = *places.entry(address(&operation.counter)).or_insert_with(|| {
                policies.push(PolicySummary::of(&operation.counter));
                policies.len() - 1
            });
            observe(Ruling { place, policy: &policies[place], key: &operation.key, refused: !outcome.fits });
        }
        if let Some(status) = status
            && RequestCharges::needs_status_for(&answer)
        {
            RequestCharges::new(engine, &answer, None, request.is_preflight()).respond(status, None).wait()?;
        }
        Ok(Played { allowed: answer.is_admitted(), route })
    }

    /// The gate's policies, and after them any that it has derived from those, such as an address ceiling.
    pub fn policies(&self) -> &[PolicySummary] {
        &self.policies
    }

    /// The lower-case names of the only headers that can matter.
    pub fn header_names(&self) -> Vec<String> {
        self.rules.header_names(true, &[])
    }

    /// The key that `request` would have under a policy keyed by `key_by`, given the gate's trusted proxies.
    pub fn key_for(&self, request: &Request<'_>, key_by: &KeyBy) -> String {
        Client::new(&self.rules.client_ip, request).by(key_by).key
    }
}

fn first_route(rules: &Rules, request: &Request<'_>) -> Option<usize> {
    if rules.routes.is_empty() {
        return None;
    }
    let mut exempt = None;
    let matches = rules.matches(request, &rules.global, |route| exempt = exempt.or(Some(route)));
    matches.iter().find_map(|(route, _)| *route).or(exempt)
}

fn address(counter: &Arc<Counter>) -> usize {
    Arc::as_ptr(counter).addr()
}

impl fmt::Debug for Rehearsal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Rehearsal({} policies, at {:?})", self.policies.len(), self.clock.now())
    }
}
