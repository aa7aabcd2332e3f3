//! Operations that Redis is to apply as one, and their way into a call of the script and out of its reply.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use redis::{Cmd, Value};

use super::script::{self, Reply, Time};
use crate::algorithm::action::Action;
use crate::algorithm::registry::Algorithm;
use crate::base::clock::{ManualClock, Micros};
use crate::base::error::Result;
use crate::base::range;
use crate::metrics;
use crate::policy::definition::Policy;
use crate::store::counter::Counter;
use crate::store::operation::{Operation, Outcomes};

#[derive(Default)]
pub(super) struct Transaction {
    /// Their keys are the full names that they have in Redis. They are on the heap, as a transaction is moved often.
    pub operations: Vec<Operation<'static>>,
    /// What a manual clock showed when it was made.
    pub manual_now: Option<Micros>,
    /// Sent in place of the script. The operations then only say which server it is for.
    pub own_call: Option<Arc<OwnCall>>,
}

/// A command that is answered with a string, and that travels as any transaction does.
pub(super) struct OwnCall {
    pub command: Cmd,
    pub reply: OnceLock<Value>,
}

impl Transaction {
    pub(super) fn new(operations: Vec<Operation<'static>>, clock: Option<&ManualClock>) -> Self {
        let is_period = || operations.iter().any(|operation| operation.counter.quota().algorithm == Algorithm::Period);
        Self { manual_now: clock.filter(|_| !is_period()).map(ManualClock::micros), operations, own_call: None }
    }

    /// One action on a key that is no client's, under a policy that allows all and forgets it in a moment.
    pub(super) fn on_own_key(key: String, action: Action) -> Self {
        let policy =
            Policy::fixed_window(range::MAX_UNITS, Duration::from_millis(1)).expect("these numbers are in range");
        Self::new(vec![Operation::new(&Counter::new(policy, String::new(), ""), key, action).into_owned()], None)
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
        let first = transactions.clone().next();
        if let Some(own) = first.and_then(|first| first.own_call.as_ref()) {
            return own.command.clone();
        }
        let time = match first.and_then(|first| first.manual_now) {
            Some(now) => Time::Manual(now),
            None if self.time_is_refused.load(Relaxed) => Time::Client,
            None => Time::Server,
        };
        script::command(transactions.map(|transaction| &*transaction.operations), time, with_source)
    }

    /// Opens the reply to a call that was `sent` then. The result reads each transaction's share, in their order.
    pub(super) fn decode<'a>(
        &'a self,
        value: &'a Value,
        sent: Instant,
    ) -> impl FnMut(&Transaction) -> Result<Outcomes> + use<'a> {
        metrics::registry().time_store_call(sent.elapsed());
        let mut reply = None;
        move |transaction| match &transaction.own_call {
            Some(own) => {
                own.reply.get_or_init(|| value.clone());
                Ok(Outcomes::new())
            }
            None => {
                let reply = reply.get_or_insert_with(|| self.open(value));
                reply.as_mut().map_err(|error| error.clone())?.next_for(&transaction.operations)
            }
        }
    }

    fn open<'a>(&self, value: &'a Value) -> Result<Reply<'a>> {
        let reply = Reply::parse(value)?;
        if reply.time_was_refused && !self.time_is_refused.swap(true, Relaxed) {
            tracing::warn!("Redis refuses TIME in scripts, so limits go by this host's clock");
        }
        Ok(reply)
    }
}
