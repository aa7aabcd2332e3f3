//! A take whose real cost is known only afterwards.

use std::fmt;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::answer::{Answer, Source};
use super::decision::Decision;
use super::engine::Engine;
use crate::algorithm::Action;
use crate::base::clock::Micros;
use crate::base::error::Result;
use crate::policy::cost::Cost;
use crate::store::call::Call;
use crate::store::counter::Counter;
use crate::store::handle::Store;
use crate::store::operation::{Operation, Operations};

/// A [`Decision`] whose charge can be corrected, once. Left unsettled, the charge stands.
pub struct Reservation {
    decision: Decision,
    /// Counts in the store that took the charge, which during an outage is the fallback.
    engine: Engine,
    /// Each take, and the end of the span that it was charged in if it was charged.
    takes: Vec<(Operation<'static>, Option<Micros>)>,
    is_settled: AtomicBool,
}

impl Reservation {
    /// Keeps the takes of `answer` whose policy is `wanted`.
    pub(crate) fn new(engine: &Engine, answer: &Answer<'_>, wanted: impl Fn(&Counter) -> bool) -> Self {
        let was_charged = answer.source.has_counted() && answer.is_admitted();
        let takes = answer.pairs().filter(|(operation, _)| wanted(&operation.counter)).map(|(operation, outcome)| {
            (
                operation.clone().into_owned(),
                (was_charged && outcome.fits).then(|| outcome.charged_until(operation.counter.quota())),
            )
        });
        let mut engine = engine.clone();
        if answer.source == Source::Fallback {
            engine.store = Store::of_local(engine.store.fallback().clone());
        }
        Self { decision: answer.decision(), engine, takes: takes.collect(), is_settled: AtomicBool::new(false) }
    }

    /// Corrects the charge to `actual`, which may be 0. Policies that it omits keep their charge.
    ///
    /// Less is refunded, but never into a later window. More becomes debt. Settling again, or
    /// settling a refused take, does nothing.
    pub fn settle(&self, actual: impl Into<Cost>) -> Result<()> {
        self.begin_settle(&actual.into()).wait()
    }

    /// As [`settle`](Self::settle), without blocking.
    pub async fn settle_async(&self, actual: impl Into<Cost>) -> Result<()> {
        self.begin_settle(&actual.into()).wait_async().await
    }

    pub(crate) fn begin_settle(&self, actual: &Cost) -> Call<()> {
        match actual.check("actual", 0, |name| self.counters().any(|counter| *counter.label == *name)) {
            Ok(()) => self.settle_with(|counter| actual.stated_for(&counter.label)),
            Err(error) => Call::Ready(Err(error)),
        }
    }

    pub(crate) fn counters(&self) -> impl Iterator<Item = &Counter> {
        self.takes.iter().map(|(operation, _)| &**operation.counter)
    }

    pub(crate) fn settle_with(&self, actual: impl Fn(&Counter) -> Option<u64>) -> Call<()> {
        let corrections = self.takes.iter().filter_map(|(operation, charged_until)| {
            let (Action::Take(take), Some(_), Some(actual)) =
                (operation.action, charged_until, actual(&operation.counter))
            else {
                return None;
            };
            let action = match actual.checked_sub(take.cost) {
                Some(0) => return None,
                Some(more) => Action::Debit(more),
                None => Action::Refund { units: take.cost - actual, charged_until: *charged_until },
            };
            Some(Operation { action, ..operation.clone() })
        });
        let corrections: Operations<'_> = corrections.collect();
        if self.is_settled.swap(true, SeqCst) || corrections.is_empty() {
            return Call::Ready(Ok(()));
        }
        self.engine.run(corrections, |_, _| ())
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
