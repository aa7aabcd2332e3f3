//! Operations that Redis is to apply as one, and their way into a call of the script and out of its reply.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use redis::{Cmd, Value};

use super::script::{self, Reply, Time};
use crate::algorithm::action::Action;
use crate::algorithm::registry::Algorithm;
use crate::base::clock::{ManualClock, Micros};
use crate::base::error::Result;
use crate::metrics;
use crate::store::operation::{Operation, Outcomes};

#[derive(Default)]
pub(super) struct Transaction {
    /// Their keys are the full names that they have in Redis. They are on the heap, as a transaction is moved often.
    pub operations: Vec<Operation<'static>>,
    /// What a manual clock showed when it was made.
    pub manual_now: Option<Micros>,
}

impl Transaction {
    pub(super) fn new(operations: Vec<Operation<'static>>, clock: Option<&ManualClock>) -> Self {
        let is_period = || operations.iter().any(|operation| operation.counter.quota().algorithm == Algorithm::Period);
        Self { manual_now: clock.filter(|_| !is_period()).map(ManualClock::micros), operations }
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        self.operations.iter().map(|operation| &*operation.key)
    }

    pub(super) fn first_key(&self) -> &str {
        self.keys().next().unwrap_or_default()
    }

    /// Whether it is of no use once its caller has gone. A refund, a debit or a release is owed all the same.
    pub(super) fn ends_with_caller(&self) -> bool {
        self.operations.iter().all(|operation| matches!(operation.action, Action::Take(_) | Action::Peek))
    }
}

/// Speaks the script's protocol, and remembers whose clock this Redis goes by.
#[derive(Default)]
pub(super) struct Codec {
    time_is_refused: AtomicBool,
}

impl Codec {
    /// One call for all `transactions`, which must agree on their `manual_now`.
    pub(super) fn encode<'a>(
        &self,
        transactions: impl Iterator<Item = &'a Transaction> + Clone,
        with_source: bool,
    ) -> Cmd {
        let time = match transactions.clone().next().and_then(|first| first.manual_now) {
            Some(now) => Time::Manual(now),
            None if self.time_is_refused.load(Relaxed) => Time::Client,
            None => Time::Server,
        };
        script::command(transactions.map(|transaction| &*transaction.operations), time, with_source)
    }

    /// Opens the reply to a call that was `sent` then. The result reads each transaction's share, in their order.
    pub(super) fn decode<'a>(
        &self,
        value: &'a Value,
        sent: Instant,
    ) -> impl FnMut(&Transaction) -> Result<Outcomes> + use<'a> {
        metrics::registry().time_store_call(sent.elapsed());
        let mut reply = Reply::parse(value);
        if reply.as_ref().is_ok_and(|reply| reply.time_was_refused) && !self.time_is_refused.swap(true, Relaxed) {
            tracing::warn!("Redis refuses TIME in scripts, so limits go by this host's clock");
        }
        move |transaction| reply.as_mut().map_err(|error| error.clone())?.next_for(&transaction.operations)
    }
}
