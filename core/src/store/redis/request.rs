//! What a caller asks of Redis, and the three ways to wait for it.

use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::job::Job;
use super::link::Link;
use super::refusals::Stamp;
use super::{direct, refusals};
use crate::base::clock::Micros;
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::range;
use crate::policy::definition::Policy;
use crate::store::backend::{Deliver, Exchange, Ticket};
use crate::store::counter::Counter;
use crate::store::operation::{Operation, Outcomes};

/// Their keys are the names that they have in Redis.
pub(super) type Entries = SmallVec<[Operation<'static>; 1]>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Decide,
    /// Finds out whether one node can count, even while it is thought to be down.
    Probe,
    /// Probes every node.
    Ping,
}

pub(crate) struct Request {
    pub(super) link: Arc<Link>,
    pub(super) entries: Entries,
    pub(super) manual_now: Option<Micros>,
    pub(super) purpose: Purpose,
    pub(super) stamp: Stamp,
}

impl Request {
    pub(super) fn new(link: &Arc<Link>, entries: Entries, manual_now: Option<Micros>) -> Box<Self> {
        let stamp = refusals::note_changes(&entries);
        Box::new(Self { link: link.clone(), entries, manual_now, purpose: Purpose::Decide, stamp })
    }

    pub(super) fn ping(link: &Arc<Link>) -> Box<Self> {
        let mut request = Self::new(link, Entries::new(), None);
        request.purpose = Purpose::Ping;
        request
    }

    /// A real take, on a key that is gone in a moment: a PING passes on a replica or a full server.
    pub(super) fn probe(link: &Arc<Link>, key: String) -> Box<Self> {
        let policy = Policy::fixed_window(range::MAX_UNITS, Duration::from_millis(1)).expect("a valid policy");
        let counter = Counter::new(policy, String::new(), "probe");
        let take = Operation::new(&counter, key, counter.taking(1)).into_owned();
        let mut request = Self::new(link, smallvec::smallvec![take], None);
        request.purpose = Purpose::Probe;
        request
    }

    /// Awaits the reply to a job that is routed by `route`.
    pub(super) async fn send_by(self: Box<Self>, patience: Duration, route: impl FnOnce(Job)) -> Result<Outcomes> {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        let (job, _ticket) =
            Job::new(self, Instant::now() + patience, Box::new(|outcomes| drop(sender.send(outcomes))));
        route(job);
        receiver.await.unwrap_or_else(|_| Err(lost()))
    }
}

impl Exchange for Request {
    fn submit(self: Box<Self>, deliver: Deliver) -> Ticket {
        let deadline = Instant::now() + self.link.patience();
        let (job, ticket) = Job::new(self, deadline, deliver);
        job.dispatch();
        ticket
    }

    fn send(self: Box<Self>) -> Pin<Box<dyn Future<Output = Result<Outcomes>> + Send>> {
        let patience = self.link.patience();
        Box::pin(self.send_by(patience, Job::dispatch))
    }

    fn wait(self: Box<Self>, context: &Context) -> Result<Outcomes> {
        let deadline = Instant::now() + self.link.patience();
        let setback = match direct::exchange(&self, deadline, context) {
            Some(Ok(outcomes)) => return outcomes,
            Some(Err(setback)) => Some(setback),
            None => None,
        };
        let (sender, receiver) = mpsc::sync_channel(1);
        let caller = std::thread::current();
        let deliver = move |outcomes| {
            let _ = sender.send(outcomes);
            caller.unpark();
        };
        let (job, _ticket) = Job::new(self, deadline, Box::new(deliver));
        match setback {
            Some(setback) => setback.node.recover(vec![job], setback.fault, setback.generation),
            None => job.dispatch(),
        }
        context.park_until(None, || receiver.try_recv().ok())?
    }
}

pub(super) fn lost() -> Error {
    Error::store("the call to Redis was dropped")
}
