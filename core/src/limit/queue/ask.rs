//! One caller's take with its claims: the operations that go to the store, and what is made of the answer.

use std::borrow::Borrow;

use smallvec::SmallVec;

use super::forecast::{self, is_leaky};
use crate::algorithm::action::{Claim, Intent};
use crate::algorithm::claims::Rivals;
use crate::algorithm::{Action, Outcome, Take};
use crate::base::clock::Micros;
use crate::base::error::{Error, Result};
use crate::limit::answer::{Answer, Source};
use crate::limit::engine::{self, Engine};
use crate::limit::hold::guard::Hold;
use crate::limit::hold::slots;
use crate::limit::limiter::Limiter;
use crate::metrics;
use crate::policy::cost::Cost;
use crate::policy::key::Key;
use crate::store::call::Call;
use crate::store::counter::Counter;
use crate::store::operation::{Operation, Operations, Outcomes};

/// A limiter and a key for each of its policies.
pub(super) struct LimiterKey {
    pub limiter: Limiter,
    pub key: Key<'static>,
}

/// What the store made of a take.
pub(super) struct TakeResult {
    /// Its hold is a refused one unless the take was admitted.
    pub ending: WaitEnd,
    /// For each policy.
    pub rivals: SmallVec<[Rivals; 2]>,
    /// If it was admitted: how long its caller has yet to wait.
    pub delay: Option<Micros>,
}

/// How a wait ends.
pub(super) struct WaitEnd {
    pub hold: Hold,
    /// For each policy.
    pub outcomes: Outcomes,
    pub source: Source,
    /// Why it was refused.
    pub refusal: Option<Error>,
}

/// A shadow holds nobody up, and a batch that is prefetched is there to spare the round trip.
pub(super) fn has_claims(counter: &Counter) -> bool {
    !counter.policy.shadow && !counter.policy.prefetch
}

/// The take of a caller who can go within `lead`. One who waits its turn has not gone over, so it starts no lockout.
#[inline]
pub(super) fn take(counter: &Counter, cost: &Cost, lead: Micros) -> Take {
    let (quota, take) = (counter.quota(), Take { block_for: 0, is_waiting: true, ..counter.take(counter.units(cost)) });
    if take.shadow {
        return take;
    }
    let early_by = if lead == 0 { 0 } else { forecast::lead_for(quota, take.cost, lead) };
    Take { max_delay: is_leaky(quota).then_some(early_by), early_by: early_by as u32, ..take }
}

/// A take for each policy, and then the claims, which `claim` gives by the policy's index.
#[inline]
pub(super) fn operations<'a>(
    limiter: &'a Limiter,
    key: &'a Key<'_>,
    cost: &Cost,
    lead: Micros,
    claim: impl Fn(usize) -> Claim,
) -> Result<Operations<'a>> {
    let mut operations = limiter.operations(key, |counter| Action::Take(take(counter, cost, lead)))?;
    for (index, counter) in limiter.stack.iter().enumerate().filter(|(_, counter)| has_claims(counter)) {
        let key = operations[index].key.clone();
        operations.push(Operation::new(counter.claims(), key, Action::Claim(claim(index))));
    }
    Ok(operations)
}

/// The claim of a caller who has not joined the queue.
pub(super) fn look(priority: i32) -> Claim {
    Claim { owner: 0, priority, cost: 0, spare: 0, intent: Intent::Look }
}

/// The part of `whole` that is about the takes, if the caller was admitted.
#[inline]
pub(super) fn admitted<'a>(whole: &Answer<'a>, policies: usize) -> Option<Answer<'a>> {
    let takes = takes_of(whole, policies);
    (whole.is_admitted() && (whole.source != Source::DenyAll || takes.decision().allowed())).then_some(takes)
}

fn takes_of<'a>(whole: &Answer<'a>, policies: usize) -> Answer<'a> {
    Answer { operations: &whole.operations[..policies], outcomes: &whole.outcomes[..policies], ..*whole }
}

impl LimiterKey {
    pub(super) fn ask(&self, cost: Cost, lead: Micros, claims: &[Claim]) -> Call<TakeResult> {
        let Self { limiter, key } = self;
        let policies = limiter.stack.len();
        match operations(limiter, key, &cost, lead, |index| claims[index]) {
            Ok(operations) => slots::run(&limiter.engine, operations, move |engine, whole, slots| {
                let (takes, mut claims) = (takes_of(whole, policies), whole.outcomes[policies..].iter());
                let rivals = takes.operations.iter().map(|take| has_claims(&take.counter).then(|| claims.next()));
                let rivals = rivals.map(|claim| claim.flatten().map(Rivals::of).unwrap_or_default()).collect();
                let delay = admitted(whole, policies).map(|takes| delay(&takes));
                let hold = Hold::new(engine, &takes, cost, slots).without_delay();
                let ending = WaitEnd { hold, outcomes: takes.outcomes.into(), source: whole.source, refusal: None };
                TakeResult { ending, rivals, delay }
            }),
            Err(error) => Call::Ready(Err(error)),
        }
    }

    /// The ending of a caller who has been given up on. One of the `outcomes` does not fit.
    pub(super) fn refuse(&self, cost: &Cost, outcomes: Outcomes, source: Source, why: Error) -> Result<WaitEnd> {
        let operations = self.limiter.operations(&self.key, |counter| Action::Take(take(counter, cost, 0)))?;
        let answer = Answer { operations: &operations, outcomes: &outcomes, source };
        let hold = Hold::new(&self.limiter.engine, &answer, cost.clone(), None);
        Ok(WaitEnd { hold, outcomes, source, refusal: Some(why) })
    }
}

fn delay(takes: &Answer<'_>) -> Micros {
    let delays = takes.pairs().filter_map(|(operation, outcome)| match operation.action {
        Action::Take(take) if !take.shadow => Some(forecast::delay(operation.counter.quota(), outcome, &take)),
        _ => None,
    });
    delays.max().unwrap_or(0)
}

/// Takes the process's claim away from a key for which nobody waits any more.
pub(super) fn withdraw(engine: &Engine, claims: Operation<'_>) {
    engine.run([claims], |_, _| ()).forget();
}

/// A wait is one decision, however often the store was asked.
#[inline]
pub(super) fn count<'a>(
    takes: impl Iterator<Item = impl Borrow<Operation<'a>>>,
    outcomes: &[Outcome],
    source: Source,
    is_admitted: bool,
    waited: Micros,
) {
    if source == Source::SwitchedOff {
        return;
    }
    for (take, outcome) in takes.zip(outcomes) {
        let counter = &take.borrow().counter;
        let take = Action::Take(Take { shadow: counter.policy.shadow, ..Take::of(0) });
        engine::count(counter, &take, outcome, is_admitted, source);
    }
    metrics::registry().time_wait(waited);
}
