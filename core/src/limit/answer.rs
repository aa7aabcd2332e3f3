//! A store's answer, and the decision that a caller sees of it.

use std::cmp::Ordering;

use super::decision::{Decision, Status};
use crate::algorithm::{Action, Outcome, Take};
use crate::base::clock::{Micros, SECOND};
use crate::store::counter::Counter;
use crate::store::operation::{Operation, is_admitted};

/// When a caller whom `deny` turned away should come back.
const OUTAGE_RETRY: Micros = SECOND;

/// Who produced the outcomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Store,
    /// This server's own counters, as the store failed.
    Fallback,
    AllowAll,
    DenyAll,
    SwitchedOff,
}

impl Source {
    pub(crate) fn has_counted(self) -> bool {
        matches!(self, Self::Store | Self::Fallback)
    }
}

/// Operations, and how they ended.
pub(crate) struct Answer<'a> {
    pub operations: &'a [Operation<'a>],
    pub outcomes: &'a [Outcome],
    pub source: Source,
}

impl Answer<'_> {
    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&Operation<'_>, &Outcome)> {
        self.operations.iter().zip(self.outcomes)
    }

    pub(crate) fn is_admitted(&self) -> bool {
        is_admitted(self.operations, self.outcomes)
    }

    /// Each operation's decision, as if it had come alone.
    pub(crate) fn decisions(&self) -> impl Iterator<Item = Decision> {
        self.pairs().map(|(operation, outcome)| decision(&operation.counter, &operation.action, outcome, self.source))
    }

    #[inline(always)]
    pub(crate) fn decision(&self) -> Decision {
        match (self.operations, self.outcomes) {
            ([only], [outcome]) => decision(&only.counter, &only.action, outcome, self.source),
            _ => tightest(self).1,
        }
    }
}

/// The decision of one policy alone. After anything but a take, it says whether a take would fit.
#[inline(always)]
pub(crate) fn decision(counter: &Counter, action: &Action, outcome: &Outcome, source: Source) -> Decision {
    let quota = counter.quota();
    let (fits, admitted) = match action {
        Action::Take(take) => (outcome.fits, outcome.fits.then_some(take)),
        _ => (outcome.has_room(quota, counter.policy.cost), None),
    };
    let (remaining, reset_after, delay) = outcome.summary(quota, admitted);
    let shadow = counter.policy.shadow;
    let (status, retry_after) = match source {
        Source::DenyAll if !shadow => (Status::Unknown, Some(OUTAGE_RETRY)),
        _ if !fits && !shadow => (Status::OverQuota, retry_after(counter, action, outcome)),
        _ if remaining == 0 => (Status::HitQuota, Some(0)),
        _ => (Status::Allowed, Some(0)),
    };
    Decision {
        status,
        limit: quota.limit,
        remaining: if status == Status::Unknown { 0 } else { remaining },
        retry_after,
        reset_after,
        delay: if shadow { 0 } else { delay },
        degraded: !matches!(source, Source::Store | Source::SwitchedOff),
        shadowed: shadow && !fits,
        overridden_for: counter.overridden_for().unwrap_or(0),
        policy: counter.label.clone(),
    }
}

#[inline(never)]
fn retry_after(counter: &Counter, action: &Action, outcome: &Outcome) -> Option<Micros> {
    let take = if let Action::Take(take) = action { *take } else { Take::of(counter.policy.cost) };
    outcome.retry_after(counter.quota(), &take)
}

/// The decision of a stack, and the index of the operation that it describes.
pub(crate) fn tightest(answer: &Answer<'_>) -> (usize, Decision) {
    let read = |index: usize| {
        let operation = &answer.operations[index];
        decision(&operation.counter, &operation.action, &answer.outcomes[index], answer.source)
    };
    let cost = |index: usize| match answer.operations[index].action {
        Action::Take(take) => take.cost,
        _ => 1,
    };
    // A shadow is not the client's concern, and nor is an auxiliary counter until it refuses.
    let is_hidden = |index: usize| {
        let counter = &answer.operations[index].counter;
        (counter.policy.shadow, counter.is_auxiliary() && answer.outcomes[index].fits)
    };

    let (mut chosen, mut tightest) = (0, read(0));
    let (mut delay, mut shadowed) = (tightest.delay, tightest.shadowed);
    for index in 1..answer.operations.len() {
        let other = read(index);
        (delay, shadowed) = (delay.max(other.delay), shadowed || other.shadowed);
        if is_hidden(chosen)
            .cmp(&is_hidden(index))
            .then_with(|| tightness((&other, cost(index)), (&tightest, cost(chosen))))
            .is_gt()
        {
            (chosen, tightest) = (index, other);
        }
    }
    tightest.delay = if tightest.allowed() { delay } else { 0 };
    tightest.shadowed = shadowed;
    (chosen, tightest)
}

/// Greater is tighter: a refusal, then the longer wait, then the fewer takes of this cost left.
pub(crate) fn tightness((a, a_cost): (&Decision, u64), (b, b_cost): (&Decision, u64)) -> Ordering {
    let wait = |decision: &Decision| (!decision.allowed(), decision.retry_after.unwrap_or(Micros::MAX));
    let takes_left = |decision: &Decision, other_cost: u64| u128::from(decision.remaining) * u128::from(other_cost);
    wait(a)
        .cmp(&wait(b))
        .then(takes_left(b, a_cost).cmp(&takes_left(a, b_cost)))
        .then(a.reset_after.cmp(&b.reset_after))
}
