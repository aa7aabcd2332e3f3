//! What a caller asks of Redis, and the three ways to wait for it.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::job::{Deliver, Job, Ticket};
use super::link::Link;
use super::refusals::Stamp;
use super::{direct, refusals};
use crate::algorithm::{Action, Algorithm, Quota, Take};
use crate::clock::Micros;
use crate::store::Outcomes;
use crate::{Context, Error, Result, range};

#[derive(Clone)]
pub(super) struct Entry {
    pub key: String,
    pub quota: Quota,
    pub action: Action,
}

pub(super) type Entries = SmallVec<[Entry; 1]>;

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
        let quota = Quota {
            algorithm: Algorithm::FixedWindow,
            limit: range::MAX_UNITS,
            capacity: range::MAX_UNITS,
            window: 1000,
            alignment: None,
        };
        let mut request =
            Self::new(link, smallvec::smallvec![Entry { key, quota, action: Action::Take(Take::of(1)) }], None);
        request.purpose = Purpose::Probe;
        request
    }

    /// Queues the request. `deliver` runs once, unless the ticket withdraws the request first.
    pub(crate) fn submit(self: Box<Self>, deliver: Deliver) -> Ticket {
        let deadline = Instant::now() + self.link.patience();
        let (job, ticket) = Job::new(self, deadline, deliver);
        job.dispatch();
        ticket
    }

    pub(crate) async fn send(self: Box<Self>) -> Result<Outcomes> {
        let patience = self.link.patience();
        self.send_by(patience, Job::dispatch).await
    }

    /// As [`send`](Self::send), with the job routed by `route`.
    pub(super) async fn send_by(self: Box<Self>, patience: Duration, route: impl FnOnce(Job)) -> Result<Outcomes> {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        let (job, _ticket) =
            Job::new(self, Instant::now() + patience, Box::new(|outcomes| drop(sender.send(outcomes))));
        route(job);
        receiver.await.unwrap_or_else(|_| Err(lost()))
    }

    pub(crate) fn wait(self: Box<Self>, context: &Context) -> Result<Outcomes> {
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
