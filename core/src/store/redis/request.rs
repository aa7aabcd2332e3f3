//! What a server is asked, and its way into a command and out of the reply.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use redis::{Cmd, Value};

use super::script::{self, Time};
use crate::algorithm::{Action, Algorithm, Quota};
use crate::base::clock::Micros;
use crate::base::error::Result;
use crate::store::operation::{Operation, Outcomes};

pub(super) enum Request {
    Apply(Transaction),
    /// It goes by itself, to the server that has `key`. It is told whether to bring the script's source.
    Command {
        key: String,
        make: Box<dyn Fn(bool) -> Cmd + Send + Sync>,
    },
}

pub(super) enum Response {
    Outcomes(Outcomes),
    Value(Value),
}

/// Operations that Redis is to apply as one.
pub(super) struct Transaction {
    /// Their keys are the full names that they have in Redis. They are on the heap, as a transaction is moved often.
    pub operations: Vec<Operation<'static>>,
    /// What a manual clock showed when it was made.
    pub manual_now: Option<Micros>,
}

impl Transaction {
    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        self.operations.iter().map(|operation| &*operation.key)
    }

    /// Correcting the middle of a log rewrites half of it, and Redis serves nobody else during a call.
    pub(super) fn may_take_long(&self) -> bool {
        let is_long = |quota: &Quota| quota.algorithm == Algorithm::SlidingLog && quota.capacity > 100;
        self.operations.iter().any(|it| matches!(it.action, Action::Undo(_)) && is_long(it.counter.quota()))
    }

    /// Whether it is of no use once its caller has gone. A refund, a debit or a release is owed all the same.
    pub(super) fn ends_with_caller(&self) -> bool {
        self.operations.iter().all(|operation| matches!(operation.action, Action::Take(_) | Action::Peek))
    }
}

impl Request {
    pub(super) fn plain(key: String, command: Cmd) -> Self {
        Self::Command { key, make: Box::new(move |_| command.clone()) }
    }

    pub(super) fn transaction(&self) -> Option<&Transaction> {
        if let Self::Apply(transaction) = self { Some(transaction) } else { None }
    }

    /// The one that says which server it is for.
    pub(super) fn first_key(&self) -> &str {
        match self {
            Self::Apply(transaction) => transaction.keys().next().unwrap_or_default(),
            Self::Command { key, .. } => key,
        }
    }
}

impl Response {
    pub(super) fn into_outcomes(self) -> Outcomes {
        if let Self::Outcomes(outcomes) = self { outcomes } else { Outcomes::new() }
    }

    pub(super) fn into_value(self) -> Value {
        if let Self::Value(value) = self { value } else { Value::Nil }
    }
}

/// Speaks the script's protocol, and remembers whose clock this Redis goes by.
#[derive(Default)]
pub(super) struct Codec {
    time_is_refused: AtomicBool,
}

impl Codec {
    /// One command for a lone request, or for transactions that agree on their `manual_now`.
    pub(super) fn encode<'a>(&self, requests: impl Iterator<Item = &'a Request> + Clone, with_source: bool) -> Cmd {
        let manual_now = match requests.clone().next() {
            Some(Request::Command { make, .. }) => return make(with_source),
            first => first.and_then(Request::transaction).and_then(|first| first.manual_now),
        };
        let lists = requests.filter_map(Request::transaction).map(|transaction| &*transaction.operations);
        script::command(lists, self.time(manual_now), with_source)
    }

    fn time(&self, manual_now: Option<Micros>) -> Time {
        match manual_now {
            Some(now) => Time::Manual(now),
            None if self.time_is_refused.load(Relaxed) => Time::Client,
            None => Time::Server,
        }
    }

    /// Reads each request's share of a reply, in their order.
    pub(super) fn decode<'a>(&'a self, value: &'a Value) -> impl FnMut(&Request) -> Result<Response> + use<'a> {
        let mut reply = None;
        move |request| {
            let Request::Apply(transaction) = request else { return Ok(Response::Value(value.clone())) };
            let reply = reply.get_or_insert_with(|| self.open(value)).as_mut().map_err(|error| error.clone())?;
            reply.next_for(&transaction.operations).map(Response::Outcomes)
        }
    }

    fn open<'a>(&self, value: &'a Value) -> Result<script::ScriptReply<'a>> {
        let reply = script::ScriptReply::parse(value)?;
        if reply.time_was_refused && !self.time_is_refused.swap(true, Relaxed) {
            tracing::warn!("Redis refuses TIME in scripts, so limits go by this host's clock");
        }
        Ok(reply)
    }
}
