//! A request in the hands of the background thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use super::request::{Request, lost};
use crate::base::error::{Error, Result};
use crate::store::backend::{Deliver, Ticket};
use crate::store::operation::Outcomes;

/// How many requests may be waiting at once, on one store in one process.
const LONGEST_QUEUE: usize = 100_000;

pub(super) struct Job {
    pub request: Box<Request>,
    pub deadline: Instant,
    /// How often Redis has sent it elsewhere, without running it.
    pub detours: u8,
    /// It goes in a call of its own, because something in its batch was turned away.
    pub is_alone: bool,
    /// Its slot is moving, and it must introduce itself to the new owner.
    pub is_asking: bool,
    is_over_limit: bool,
    withdrawn: Arc<AtomicBool>,
    deliver: Option<Deliver>,
}

impl Job {
    pub(super) fn new(request: Box<Request>, deadline: Instant, deliver: Deliver) -> (Self, Ticket) {
        let is_over_limit = request.link.queued.fetch_add(1, Relaxed) >= LONGEST_QUEUE;
        let withdrawn = Arc::<AtomicBool>::default();
        let ticket = Ticket(withdrawn.clone());
        (
            Self {
                request,
                deadline,
                detours: 0,
                is_alone: false,
                is_asking: false,
                is_over_limit,
                withdrawn,
                deliver: Some(deliver),
            },
            ticket,
        )
    }

    pub(super) fn dispatch(self) {
        let link = self.request.link.clone();
        if self.is_over_limit {
            let error = Error::store(format!("{LONGEST_QUEUE} calls are waiting for Redis already"));
            link.complain(&error);
            return self.finish(Err(error));
        }
        link.route(self);
    }

    pub(super) fn is_withdrawn(&self) -> bool {
        self.withdrawn.load(Relaxed)
    }

    pub(super) fn finish(mut self, outcomes: Result<Outcomes>) {
        self.deliver_once(|| outcomes);
    }

    fn deliver_once(&mut self, outcomes: impl FnOnce() -> Result<Outcomes>) {
        if let Some(deliver) = self.deliver.take() {
            self.request.link.queued.fetch_sub(1, Relaxed);
            deliver(outcomes());
        }
    }
}

/// However a job ends, its caller hears of it.
impl Drop for Job {
    fn drop(&mut self) {
        self.deliver_once(|| Err(lost()));
    }
}
