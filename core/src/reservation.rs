//! A take whose real cost is known only afterwards.

use std::fmt;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::algorithm::Action;
use crate::clock::Micros;
use crate::engine::{Answer, Engine, Step, Steps};
use crate::policy::Member;
use crate::reading::Source;
use crate::{Call, Cost, Decision};

/// A [`Decision`] whose charge can be corrected, once. Left unsettled, the charge stands.
pub struct Reservation {
    decision: Decision,
    /// Counts in the store that took the charge, which during an outage is the fallback.
    engine: Engine,
    /// Each take, and the end of the span that it was charged in if it was charged.
    takes: Vec<(Step<'static>, Option<Micros>)>,
    is_settled: AtomicBool,
}

impl Reservation {
    /// Keeps the takes of `answer` whose policy is `wanted`.
    pub(crate) fn new(answer: &Answer<'_>, wanted: impl Fn(&Member) -> bool) -> Self {
        let was_charged = answer.source.has_counted() && answer.is_admitted();
        let takes = answer.pairs().filter(|(step, _)| wanted(&step.member)).map(|(step, outcome)| {
            (
                step.clone().into_owned(),
                (was_charged && outcome.fits).then(|| outcome.charged_until(&step.member.counter.quota)),
            )
        });
        let mut engine = answer.engine.clone();
        if answer.source == Source::Fallback {
            engine.store = engine.store.fallback().into();
        }
        Self { decision: answer.decision(), engine, takes: takes.collect(), is_settled: AtomicBool::new(false) }
    }

    /// Corrects the charge to `actual`, which may be 0. Policies that it omits keep their charge.
    ///
    /// Less is refunded, but never into a later window. More becomes debt. Settling again, or
    /// settling a refused take, does nothing.
    pub fn settle(&self, actual: impl Into<Cost>) -> Call<()> {
        let actual = actual.into();
        match actual.check("actual", 0, |name| self.members().any(|member| *member.label == *name)) {
            Ok(()) => self.settle_with(|member| actual.stated_for(member)),
            Err(error) => Call::ready(Err(error)),
        }
    }

    pub(crate) fn members(&self) -> impl Iterator<Item = &Member> {
        self.takes.iter().map(|(step, _)| &**step.member)
    }

    pub(crate) fn settle_with(&self, actual: impl Fn(&Member) -> Option<u64>) -> Call<()> {
        let corrections = self.takes.iter().filter_map(|(step, charged_until)| {
            let (Action::Take(take), Some(_), Some(actual)) = (step.action, charged_until, actual(&step.member)) else {
                return None;
            };
            let action = match actual.checked_sub(take.cost) {
                Some(0) => return None,
                Some(more) => Action::Debit(more),
                None => Action::Refund { units: take.cost - actual, charged_until: *charged_until },
            };
            Some(Step { action, ..step.clone() })
        });
        let corrections: Steps<'_> = corrections.collect();
        if self.is_settled.swap(true, SeqCst) || corrections.is_empty() {
            return Call::ready(Ok(()));
        }
        self.engine.run(corrections, |_| ())
    }
}

impl Deref for Reservation {
    type Target = Decision;

    fn deref(&self) -> &Decision {
        &self.decision
    }
}

impl fmt::Debug for Reservation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reservation").field(&self.decision).finish()
    }
}
