//! One server's queue, as a state machine. It is told of requests, replies and the time, and does no I/O.
//!
//! Time in the queue counts against nobody. A server is down when it owes a reply and gives none for `timeout`.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use redis::Value;

use super::pipeline::{Pipeline, ScriptCall};
use super::queued::{QueueResult, Queued, Unanswered};
use super::target::ServerInfo;
use crate::base::error::{Error, ErrorKind};
use crate::metrics;
use crate::store::redis::fault::Fault;
use crate::store::redis::topology::directory::Location;
use crate::store::redis::topology::grouping::Grouping;

/// A server that answers may have any number waiting. Under a long timeout, one that has been
/// silent for a while may not, or they would fill the memory.
const MOST_WAITING_IN_SILENCE: usize = 100_000;
const LONG_SILENCE: Duration = Duration::from_secs(1);

pub(super) struct Queue {
    target: Arc<ServerInfo>,
    pub backlog: VecDeque<Queued>,
    pub pipeline: Option<Pipeline>,
    /// They did not run. Nothing is sent until all in flight is answered, and then they go first.
    turned_away: Vec<Queued>,
    /// What was in flight when the connection broke, until a probe shows whether that was an outage.
    cut_off: Option<(Fault, Vec<Queued>)>,
    /// There is one during an outage.
    pub next_probe: Option<Instant>,
    /// For the driver to hand out, once it has let go of the queue.
    pub ended: Vec<(Queued, QueueResult)>,
}

impl Queue {
    pub(super) fn new(target: Arc<ServerInfo>) -> Self {
        let (backlog, pipeline, turned_away, cut_off, next_probe, ended) = Default::default();
        Self { target, backlog, pipeline, turned_away, cut_off, next_probe, ended }
    }

    pub(super) fn in_flight(&self) -> usize {
        self.pipeline.as_ref().map_or(0, |pipeline| pipeline.in_flight)
    }

    /// How many requests have yet to be answered.
    pub(super) fn len(&self) -> usize {
        self.backlog.len() + self.in_flight() + self.turned_away.len()
    }

    pub(super) fn push(&mut self, queued: Queued) {
        match self.next_probe.filter(|_| !queued.is_probe).and_then(|_| self.target.breaker.outage()) {
            Some(error) => self.fail([queued], &error),
            None => self.backlog.push_back(queued),
        }
    }

    /// Puts as much of the backlog on the wire as there is room for.
    pub(super) fn advance(&mut self, now: Instant) {
        if self.in_flight() == 0 {
            self.pipeline.take_if(|pipeline| pipeline.is_retired);
            self.turned_away.drain(..).rev().for_each(|queued| self.backlog.push_front(queued));
        }
        let Self { target, backlog, pipeline: Some(pipeline), turned_away, ended, .. } = self else { return };
        let (grouping, mut due) = (target.directory.grouping(), Vec::with_capacity(backlog.len().min(pipeline.room())));
        while turned_away.is_empty()
            && due.len() < pipeline.room()
            && let Some(queued) = backlog.pop_front()
        {
            match obstacle(&queued, grouping, target) {
                Some(why) => ended.push((queued, Err(why))),
                None => due.push(queued),
            }
        }
        if !due.is_empty() {
            pipeline.push(due, grouping, target, now);
        }
    }

    /// Deals with each reply that the wire has whole.
    pub(super) fn take_replies(&mut self, now: Instant) {
        while let Some(pipeline) = &mut self.pipeline {
            match pipeline.pop(&self.target, now) {
                Ok(Some((call, reply))) => match reply.extract_error() {
                    Ok(value) => self.hand_out(call, &value, now),
                    Err(error) => self.recover(call, error.into(), now),
                },
                Ok(None) => return,
                Err(fault) => self.lose_connection(fault, now),
            }
        }
    }

    /// It may be that only the connection was lost, so a probe on the next one decides whether it is an outage.
    pub(super) fn lose_connection(&mut self, fault: Fault, now: Instant) {
        let is_probing = self.next_probe.is_some() || self.cut_off.is_some();
        if self.in_flight() == 0 {
            self.pipeline = None;
        } else if is_probing {
            self.trip(&fault.on_connecting(), Vec::new(), now);
        } else {
            self.cut_off = self.pipeline.take().map(|pipeline| (fault, pipeline.abandon()));
            self.turned_away.insert(0, Queued::probe(&self.target, drop));
        }
    }

    /// Gives up on a server that is silent, and probes one that is down.
    pub(super) fn look_at_the_time(&mut self, now: Instant) {
        let Some(pipeline) = self.pipeline.as_mut().filter(|pipeline| pipeline.in_flight > 0) else {
            if self.len() == 0 && self.next_probe.is_some_and(|due| now >= due) {
                self.probe();
            }
            return;
        };
        if pipeline.silence.is_spent(now) {
            return self.trip(&Fault::timeout(), Vec::new(), now);
        }
        let room = MOST_WAITING_IN_SILENCE - pipeline.in_flight;
        if self.backlog.len() > room && pipeline.silence.spent_by(now) > LONG_SILENCE {
            let error = Error::store(format!("{MOST_WAITING_IN_SILENCE} calls are waiting for Redis already"));
            self.target.breaker.complain(&error);
            let excess = self.backlog.split_off(room);
            self.fail(excess, &error);
        }
    }

    /// Opens the breaker, and fails the requests that were `answered` with the fault, and all that are waiting.
    pub(super) fn trip(&mut self, fault: &Fault, answered: Vec<Queued>, now: Instant) {
        let breaker = &self.target.breaker;
        self.next_probe = Some(now + breaker.probe_pause());
        let error =
            breaker.open(fault.to_error(format_args!("{} is unavailable", breaker.name)), fault.needs_a_person());
        self.fail(answered, &error.clone().in_doubt(fault.leaves_doubt()));
        let cut_off = self.cut_off.take().into_iter().flat_map(|(_, cut_off)| cut_off);
        let unanswered = cut_off.chain(self.pipeline.take().into_iter().flat_map(Pipeline::abandon));
        self.fail(unanswered, &error.clone().in_doubt(true));
        let unsent = std::mem::take(&mut self.turned_away).into_iter().chain(std::mem::take(&mut self.backlog));
        self.fail(unsent, &error);
    }

    fn probe(&mut self) {
        let ServerInfo { location, directory, breaker, .. } = &*self.target;
        if let Location::Node(address) = location {
            let masters = directory.masters();
            if !masters.is_empty() && !masters.contains(address) {
                self.next_probe = None;
                breaker.close("other nodes have taken over its slots");
                return;
            }
            directory.refresh_soon();
        }
        self.backlog.push_back(Queued::probe(&self.target, drop));
    }

    /// If `call` was a probe, the server is up. True if that ends an outage.
    fn note_answer_to(&mut self, call: &ScriptCall) -> bool {
        if !call.batch[0].is_probe {
            return false;
        }
        if let Some((fault, cut_off)) = self.cut_off.take() {
            let error = self.failure(&fault).in_doubt(true);
            self.target.breaker.complain(&error);
            self.fail(cut_off, &error);
        }
        self.next_probe.take().is_some() && self.target.breaker.close("is counting again")
    }

    fn hand_out(&mut self, call: ScriptCall, value: &Value, now: Instant) {
        self.note_answer_to(&call);
        let ServerInfo { directory, breaker, was_used, .. } = &*self.target;
        was_used.store(true, Relaxed);
        metrics::registry().time_store_call(now - call.sent);
        let mut share_of = directory.codec.decode(value);
        self.ended.reserve(call.batch.len());
        for queued in call.batch {
            let response = share_of(&queued.request).inspect_err(|error| breaker.complain(error));
            self.ended.push((queued, response.map_err(Unanswered::Failed)));
        }
    }

    fn recover(&mut self, mut call: ScriptCall, fault: Fault, now: Instant) {
        let target = self.target.clone();
        let ServerInfo { location, directory, breaker, .. } = &*target;
        let is_outage = match fault {
            Fault::Down(_) | Fault::Misconfigured(_) => true,
            // A proxy that has lost one shard still serves the others.
            Fault::Declined(_) => !directory.is_behind_proxy() && call.batch[0].request.transaction().is_some(),
            Fault::ScriptUnknown => call.brought_source,
            Fault::MixedSlots => call.grouping == Grouping::ByKey,
            _ => false,
        };
        if is_outage {
            return self.trip(&fault, call.batch, now);
        }
        let has_ended_outage = !matches!(fault, Fault::ScriptUnknown) && self.note_answer_to(&call);
        match fault {
            Fault::ScriptUnknown => {
                self.pipeline.iter_mut().for_each(|pipeline| pipeline.needs_source = true);
                self.turned_away.extend(call.batch);
            }
            Fault::Forbidden { before_running: true, .. } | Fault::Moving if call.batch.len() > 1 => {
                call.batch.iter_mut().for_each(|queued| queued.is_alone = true);
                self.turned_away.extend(call.batch);
            }
            Fault::MixedSlots => {
                directory.narrow(call.grouping);
                self.turned_away.extend(call.batch);
            }
            Fault::Moving => self.ended.extend(call.batch.into_iter().map(|queued| (queued, Err(Unanswered::Moving)))),
            Fault::Redirected { mut to, for_good } => {
                if for_good {
                    directory.refresh_soon();
                }
                if to.host.is_empty() {
                    directory.host_of(location).clone_into(&mut to.host);
                }
                let redirected =
                    |queued| (queued, Err(Unanswered::Redirected { to: to.clone(), is_asking: !for_good }));
                self.ended.extend(call.batch.into_iter().map(redirected));
            }
            fault => {
                let error = self.failure(&fault).in_doubt(fault.leaves_doubt());
                // The app may have rights to its keys, though not to the probe's.
                if !has_ended_outage {
                    breaker.complain(&error);
                }
                self.fail(call.batch, &error);
            }
        }
    }

    /// The error for a fault that fails some calls, but is no outage.
    fn failure(&self, fault: &Fault) -> Error {
        fault.to_error(format_args!("a call to {} failed", self.target.breaker.name))
    }

    fn fail(&mut self, requests: impl IntoIterator<Item = Queued>, error: &Error) {
        self.ended.extend(requests.into_iter().map(|queued| (queued, Err(Unanswered::Failed(error.clone())))));
    }
}

/// Why `queued` is not to be sent after all: its caller has gone, or it turns out to belong elsewhere.
fn obstacle(queued: &Queued, grouping: Grouping, target: &ServerInfo) -> Option<Unanswered> {
    if queued.is_withdrawn() {
        return Some(Unanswered::Failed(Error::new(ErrorKind::Cancelled, "the call was withdrawn")));
    }
    let is_mixed = queued.request.transaction().is_some_and(|transaction| !grouping.allows(transaction.keys()));
    let has_an_owner = || target.directory.with_owner_of(queued.request.first_key(), |_| ()).is_some();
    (is_mixed || (target.location == Location::Url && !queued.is_probe && has_an_owner()))
        .then_some(Unanswered::Misrouted)
}
