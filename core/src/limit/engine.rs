//! What limiters and gates have in common: send operations to a store, carry on if it fails, and count.

use super::answer::{Answer, Source};
use super::changes;
use super::enforcing::{enforce, may_be_concerned};
use super::outage::OnStoreError;
use crate::algorithm::{Action, Outcome, Take};
use crate::base::error::{Error, Result};
use crate::base::{clock, switch};
use crate::metrics;
use crate::metrics::Event;
use crate::store::backend::Reply;
use crate::store::busy;
use crate::store::call::Call;
use crate::store::counter::Counter;
use crate::store::handle::Store;
use crate::store::in_force::InForce;
use crate::store::operation::{Operation, Operations, Outcomes};
use crate::store::records::record::App;

#[derive(Clone, Debug)]
pub(crate) struct Engine {
    pub store: Store,
    pub on_store_error: OnStoreError,
    /// Whose blocks and overrides it enforces, if any.
    pub app: Option<App>,
}

impl Engine {
    /// The same store, with its failures raised.
    pub(crate) fn strict(&self) -> Self {
        Self { store: self.store.clone(), on_store_error: OnStoreError::Raise, ..*self }
    }

    /// The one that has what was counted for an answer from this `source`.
    pub(crate) fn behind(&self, source: Source) -> Self {
        let fallback = self.store.fallback().filter(|_| source == Source::Fallback);
        Self { store: fallback.map_or_else(|| self.store.clone(), |it| Store::of_local(it.clone())), ..*self }
    }

    /// Applies `operations`, all or nothing, and hands the answer to `finish`.
    #[inline(always)]
    pub(crate) fn run<'a, T: Send + 'static>(
        &self,
        operations: impl AsRef<[Operation<'a>]>,
        finish: impl FnOnce(&Self, &Answer<'_>) -> T + Send + 'static,
    ) -> Call<T> {
        let operations = operations.as_ref();
        let local = match self.store.as_local() {
            Some(local) if switch::is_enabled() && self.concerning(operations).is_none() => local,
            _ => return self.run_elsewhere(operations, finish),
        };
        // Where the caller has one operation, the compiler then sees that there is one outcome.
        let (mut one, mut many);
        let outcomes: &mut [Outcome] = if operations.len() == 1 {
            one = [Outcome::fresh(0)];
            &mut one
        } else {
            many = Outcomes::from_elem(Outcome::fresh(0), operations.len());
            &mut many
        };
        let source = match local.apply_into(operations, outcomes) {
            Ok(()) => Source::Store,
            Err(error) => match self.carry_on(operations, outcomes, error) {
                Ok(source) => source,
                Err(error) => return Call::Ready(Err(error)),
            },
        };
        let answer = Answer { operations, outcomes, source };
        self.record(&answer);
        Call::Ready(Ok(finish(self, &answer)))
    }

    #[inline(never)]
    fn run_elsewhere<T: Send + 'static>(
        &self,
        operations: &[Operation<'_>],
        finish: impl FnOnce(&Self, &Answer<'_>) -> T + Send + 'static,
    ) -> Call<T> {
        if !switch::is_enabled() {
            let answer = Answer { operations, outcomes: &self.blank(operations), source: Source::SwitchedOff };
            return Call::Ready(Ok(finish(self, &answer)));
        }
        let operations = Operation::all_owned(operations);
        let Some(catalog) = self.store.catalog().filter(|it| self.app.is_some() && !it.has_heard_records()) else {
            return self.send(operations, finish);
        };
        // A process that has just started must not let a blocked client in.
        let engine = self.clone();
        let send = move |heard| match heard {
            Err(withdrawn) if operations.iter().any(|it| matches!(it.action, Action::Take(_))) => Err(withdrawn),
            _ => Ok(engine.send(operations, finish)),
        };
        catalog.hear_records().then(send).flatten()
    }

    fn send<T: Send + 'static>(
        &self,
        mut operations: Operations<'static>,
        finish: impl FnOnce(&Self, &Answer<'_>) -> T + Send + 'static,
    ) -> Call<T> {
        let applied = match self.apply(&mut operations) {
            Call::Ready(reply) => return Call::Ready(self.conclude(&operations, reply, finish)),
            in_flight => in_flight,
        };
        let engine = self.clone();
        applied.then(move |reply| {
            let catalog = engine.store.catalog().filter(|_| engine.app.is_some());
            if let (Some(catalog), Ok(Reply { outcomes, is_degraded: false })) = (catalog, &reply) {
                busy::note_limits(catalog, &operations, outcomes);
            }
            engine.conclude(&operations, reply, finish)
        })
    }

    /// The blocks and overrides, if any may bear on `operations`.
    #[inline(always)]
    fn concerning(&self, operations: &[Operation<'_>]) -> Option<InForce<'_>> {
        let in_force = self.store.in_force(self.app?);
        // A gate that had yet to hear of them has asked about its client, whether or not there are any.
        let may_have_asked = self.store.is_remote();
        ((may_have_asked || in_force.has_ever_had_any()) && may_be_concerned(in_force, operations)).then_some(in_force)
    }

    /// A blocked take never reaches the store.
    fn apply(&self, operations: &mut Operations<'_>) -> Call<Reply> {
        let blocks = self.concerning(operations).and_then(|in_force| enforce(in_force, operations));
        let applied = match blocks.is_some() && operations.iter().any(|it| matches!(it.action, Action::Take(_))) {
            true => Call::Ready(Ok(self.blank(operations).into())),
            false => self.store.backend().apply(operations, self.on_store_error == OnStoreError::Local),
        };
        let Some(blocks) = blocks else { return applied };
        applied.map(move |mut reply| {
            blocks.mark(&mut reply.outcomes);
            reply
        })
    }

    /// As [`run`](Self::run), unless the operations could not be made.
    #[inline(never)]
    pub(crate) fn run_checked<T: Send + 'static>(
        &self,
        operations: Result<Operations<'_>>,
        finish: impl FnOnce(&Self, &Answer<'_>) -> T + Send + 'static,
    ) -> Call<T> {
        match &operations {
            Ok(operations) => self.run(operations, finish),
            Err(error) => Call::Ready(Err(error.clone())),
        }
    }

    fn conclude<T>(
        &self,
        operations: &[Operation<'_>],
        reply: Result<Reply>,
        finish: impl FnOnce(&Self, &Answer<'_>) -> T,
    ) -> Result<T> {
        let (outcomes, source) = match reply {
            Ok(Reply { outcomes, is_degraded: false }) => (outcomes, Source::Store),
            Ok(Reply { outcomes, .. }) => {
                metrics::registry().count_store_error();
                (outcomes, Source::Fallback)
            }
            Err(error) => {
                let mut outcomes = self.blank(operations);
                let source = self.carry_on(operations, &mut outcomes, error)?;
                (outcomes, source)
            }
        };
        let answer = Answer { operations, outcomes: &outcomes, source };
        self.record(&answer);
        Ok(finish(self, &answer))
    }

    /// Tells the metrics, and whoever waits in this process.
    #[inline(always)]
    pub(crate) fn record(&self, answer: &Answer<'_>) {
        let admitted = answer.is_admitted();
        for (operation, outcome) in answer.pairs() {
            count(&operation.counter, &operation.action, outcome, admitted, answer.source);
            changes::announce(&self.store, operation);
        }
    }

    /// Makes up for the outcomes that the store failed to give.
    #[cold]
    fn carry_on(&self, operations: &[Operation<'_>], outcomes: &mut [Outcome], error: Error) -> Result<Source> {
        if !error.is_store_failure() {
            return Err(error);
        }
        metrics::registry().count_store_error();
        let source = match (self.on_store_error, self.store.fallback()) {
            (OnStoreError::Raise, _) => return Err(error),
            (OnStoreError::Local, Some(fallback)) if fallback.apply_into(operations, outcomes).is_ok() => {
                return Ok(Source::Fallback);
            }
            (OnStoreError::Deny, _) => Source::DenyAll,
            (OnStoreError::Allow | OnStoreError::Local, _) => Source::AllowAll,
        };
        outcomes.copy_from_slice(&self.blank(operations));
        Ok(source)
    }

    /// Outcomes for operations that no store saw: every key is as new.
    fn blank(&self, operations: &[Operation<'_>]) -> Outcomes {
        smallvec::smallvec![Outcome::fresh(clock::now(self.store.clock())); operations.len()]
    }
}

/// Counts a take in the metrics. A policy that had room for a take which another refused counts nothing.
#[inline(always)]
pub(crate) fn count(counter: &Counter, action: &Action, outcome: &Outcome, admitted: bool, source: Source) {
    let Action::Take(take @ Take { is_waiting: false, .. }) = action else { return };
    let event = match (outcome.fits, take.shadow) {
        (_, false) if source == Source::DenyAll => Event::Unavailable,
        (true, _) if admitted && !counter.is_auxiliary() => Event::Allowed,
        (true, _) => return,
        (false, true) => Event::ShadowRefused,
        (false, false) => Event::Refused,
    };
    counter.tally.count(&counter.label, event);
    if source != Source::Store {
        counter.tally.count(&counter.label, Event::Degraded);
    }
}
