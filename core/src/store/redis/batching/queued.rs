//! A transaction in a server's queue.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use smallvec::SmallVec;

use super::target::Target;
use crate::algorithm::action::{Action, Take};
use crate::base::error::Error;
use crate::store::operation::Outcomes;
use crate::store::redis::endpoint::Address;
use crate::store::redis::transaction::Transaction;

/// Why a server did not apply a transaction. But for the first, nothing ran.
pub enum Setback {
    /// It has been logged, as an outage or a complaint.
    Failed(Error),
    /// Another server has the keys, or `is_asking`, has them already while their slot is still this one's.
    Redirected { to: Address, is_asking: bool },
    /// The keys' slot is moving, and they are not all on one side.
    Moving,
    /// More is known of where its keys are than when it was queued.
    Misrouted,
}

type Then = Box<dyn FnOnce(Transaction, Result<Outcomes, Setback>) + Send>;

#[derive(Default)]
pub struct Queued {
    pub(super) transaction: Transaction,
    /// Set when its caller has gone, if that is to stop it from being sent.
    pub withdrawn: Option<Arc<AtomicBool>>,
    /// Its slot is moving, and it must introduce itself to the new owner.
    pub is_asking: bool,
    /// It finds out whether the server can count, and so goes out during an outage too.
    pub(super) is_probe: bool,
    /// It goes in a call of its own, as when something in its batch was turned away.
    pub(super) is_alone: bool,
    /// Its call brings the script's source, which the server lacks.
    pub(super) brings_source: bool,
    /// It is back in the queue, having been turned away without running.
    pub(super) was_sent: bool,
    /// The counts that it is in, until it ends.
    counts: SmallVec<[Arc<()>; 2]>,
    then: Option<Then>,
}

impl Queued {
    /// `then` runs once, however it ends.
    pub fn new(
        transaction: Transaction,
        then: impl FnOnce(Transaction, Result<Outcomes, Setback>) + Send + 'static,
    ) -> Self {
        let mut queued = Self::default();
        queued.is_alone = transaction.own_call.is_some();
        queued.transaction = transaction;
        queued.then = Some(Box::new(then));
        queued
    }

    /// A real take, on a key that is gone in a moment: a PING passes on a replica or a full server.
    pub fn probe(target: &Target, then: impl FnOnce(Result<(), Error>) + Send + 'static) -> Self {
        let transaction =
            Transaction::on_own_key(target.directory.probe_key(&target.location), Action::Take(Take::of(1)));
        let mut probe = Self::new(transaction, |_, result| match result {
            Err(Setback::Failed(error)) => then(Err(error)),
            _ => then(Ok(())),
        });
        (probe.is_probe, probe.is_alone) = (true, true);
        probe
    }

    pub fn transaction(&self) -> &Transaction {
        &self.transaction
    }

    /// Holds `count` until just before its caller hears of its end.
    pub fn count_in(&mut self, count: &Arc<()>) {
        self.counts.push(count.clone());
    }

    pub(super) fn is_withdrawn(&self) -> bool {
        self.withdrawn.as_ref().is_some_and(|withdrawn| withdrawn.load(Relaxed))
    }

    pub fn finish(mut self, result: Result<Outcomes, Setback>) {
        self.finish_once(|| result);
    }

    pub fn fail(self, error: &Error) {
        self.finish(Err(Setback::Failed(error.clone())));
    }

    fn finish_once(&mut self, result: impl FnOnce() -> Result<Outcomes, Setback>) {
        self.counts.clear();
        if let Some(then) = self.then.take() {
            // A callback that panics must not take the server's queue with it.
            let _ = catch_unwind(AssertUnwindSafe(|| then(std::mem::take(&mut self.transaction), result())));
        }
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        self.finish_once(|| Err(Setback::Failed(dropped())));
    }
}

pub fn dropped() -> Error {
    Error::store("the call to Redis was dropped")
}
