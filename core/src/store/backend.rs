//! The one interface that stores meet.
#![cfg_attr(not(feature = "redis"), allow(dead_code))]

use std::any::Any;
use std::fmt::Debug;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::operation::{Operation, Outcomes};
use crate::algorithm::outcome::Outcome;
use crate::base::context::Context;
use crate::base::error::Result;

pub(crate) trait Backend: Any + Debug + Send + Sync {
    /// Applies `operations` as one: no take is charged unless all of them fit.
    fn apply(&self, operations: &[Operation<'_>]) -> Applied;

    /// Finds out whether the store can count, now.
    fn ping(&self) -> Applied;

    /// Hears what its own round trip came to, on the caller's thread, so that an outage can start from there.
    fn note_answer(&self, _operations: &[Operation<'_>], _outcomes: &[Outcome]) {}

    /// Hears what its fallback made of operations that it failed to apply, so that it can count them later. If they
    /// are in doubt, it may have applied them after all.
    fn note_fallback(&self, _operations: &[Operation<'_>], _outcomes: &[Outcome], _is_in_doubt: bool) {}
}

pub(crate) enum Applied {
    Done(Result<Outcomes>),
    /// It takes a round trip, which starts when somebody waits for it.
    InFlight(Box<dyn Exchange>),
}

pub(crate) type Deliver = Box<dyn FnOnce(Result<Outcomes>) + Send>;

/// A round trip to a store, and the three ways to wait for it.
pub(crate) trait Exchange: Send {
    /// On this thread.
    fn wait(self: Box<Self>, context: &Context) -> Result<Outcomes>;

    /// On any executor.
    fn send(self: Box<Self>) -> Pin<Box<dyn Future<Output = Result<Outcomes>> + Send>>;

    /// With a callback, which runs once, on any thread, unless the ticket withdraws the call first.
    fn submit(self: Box<Self>, deliver: Deliver) -> Ticket;
}

/// Dropping the ticket withdraws its call, if that has not been sent yet.
#[derive(Debug)]
#[must_use]
pub struct Ticket(pub(super) Arc<AtomicBool>);

impl Drop for Ticket {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
