//! A request in a server's queue.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::target::ServerInfo;
use crate::algorithm::action::{Action, Take};
use crate::base::error::{Error, Result};
use crate::base::range;
use crate::policy::definition::Policy;
use crate::store::call::AnySlot;
use crate::store::counter::Counter;
use crate::store::operation::Operation;
use crate::store::redis::endpoint::Address;
use crate::store::redis::request::{Request, Response, Transaction};

/// Why a server did not answer a request. But for the first, nothing ran.
pub enum Unanswered {
    /// Unless its caller withdrew it, that has been logged, as an outage or a complaint.
    Failed(Error),
    /// Another server has the keys, or `is_asking`, has them already while their slot is still this one's.
    Redirected { to: Address, is_asking: bool },
    /// The keys' slot is moving, and they are not all on one side.
    Moving,
    /// More is known of where its keys are than when it was queued.
    Misrouted,
}

pub type QueueResult = Result<Response, Unanswered>;

pub struct Queued {
    pub(super) request: Request,
    /// Its caller's, if it is not to be sent once that has gone.
    pub slot: Option<Arc<dyn AnySlot>>,
    /// Its slot is moving, and it must introduce itself to the new owner.
    pub is_asking: bool,
    /// It finds out whether the server can count, and so goes out during an outage too.
    pub(super) is_probe: bool,
    /// It goes in a call of its own, as when something in its batch was turned away.
    pub(super) is_alone: bool,
    then: Box<dyn FnOnce(Request, QueueResult) + Send>,
}

impl Queued {
    pub fn new(request: Request, then: impl FnOnce(Request, QueueResult) + Send + 'static) -> Self {
        let is_alone = request.transaction().is_none_or(Transaction::may_take_long);
        Self { request, slot: None, is_asking: false, is_probe: false, is_alone, then: Box::new(then) }
    }

    /// A real take, on a key that is gone in a moment: a PING passes on a replica or a full server.
    pub fn probe(target: &ServerInfo, then: impl FnOnce(Result<()>) + Send + 'static) -> Self {
        let policy = Policy::fixed_window(range::MAX_UNITS, Duration::from_millis(1)).expect("these are in range");
        let (counter, key) = (Counter::new(policy, String::new(), ""), target.directory.probe_key(&target.location));
        let operations = vec![Operation::new(&counter, key, Action::Take(Take::of(1))).into_owned()];
        let probe = Self::new(Request::Apply(Transaction { operations, manual_now: None }), |_, ending| match ending {
            Err(Unanswered::Failed(error)) => then(Err(error)),
            _ => then(Ok(())),
        });
        Self { is_probe: true, is_alone: true, ..probe }
    }

    pub(super) fn is_withdrawn(&self) -> bool {
        self.slot.as_ref().is_some_and(|slot| slot.is_withdrawn().load(Relaxed))
    }

    /// A callback that panics must not take other callers' answers with it.
    pub(super) fn end(self, ending: QueueResult) {
        let _ = catch_unwind(AssertUnwindSafe(|| (self.then)(self.request, ending)));
    }
}
