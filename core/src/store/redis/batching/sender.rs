//! The task that empties one server's queue: it connects, sends, hands out replies, and works the breaker.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures_util::future::{BoxFuture, FutureExt};
use redis::Value;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::Sleep;

use super::pipeline::{Call, Pipeline};
use super::queued::{Queued, Setback};
use super::target::Target;
use crate::base::error::Error;
use crate::store::redis::fault::Fault;
use crate::store::redis::topology::directory::Location;
use crate::store::redis::topology::grouping::Grouping;

/// A process that is starting is slow, and so is its first look-up of a name.
const FIRST_CONNECTION_PATIENCE: Duration = Duration::from_secs(2);
/// Nobody waits on the connection that a probe makes, so it has time for a slow handshake.
const PROBE_CONNECTION_PATIENCE: Duration = Duration::from_secs(1);
/// A server that answers may have any number waiting. Under a long timeout, one that has been
/// silent for a while may not, or they would fill the memory.
const MOST_WAITING_IN_SILENCE: usize = 100_000;
pub const LONG_SILENCE: Duration = Duration::from_secs(1);

enum Event {
    Arrival(Option<Queued>),
    Connected(Box<Result<Pipeline, Fault>>),
    Reply(Call, Result<Value, Fault>),
    Alarm,
}

struct Sender {
    target: Arc<Target>,
    /// `None` once nobody is left to queue anything.
    inbox: Option<UnboundedReceiver<Queued>>,
    backlog: VecDeque<Queued>,
    connecting: Option<BoxFuture<'static, Result<Pipeline, Fault>>>,
    pipeline: Option<Pipeline>,
    has_tried_to_connect: bool,
    next_probe: Option<Instant>,
    alarm: Pin<Box<Sleep>>,
    alarm_is_set: bool,
}

/// Runs until the inbox is closed and all that came through it is answered.
pub async fn run(target: Arc<Target>, inbox: UnboundedReceiver<Queued>) {
    let (backlog, connecting, pipeline, has_tried_to_connect, next_probe, alarm_is_set) = Default::default();
    let (inbox, alarm) = (Some(inbox), Box::pin(tokio::time::sleep(Duration::ZERO)));
    let mut sender =
        Sender { target, inbox, backlog, connecting, pipeline, has_tried_to_connect, next_probe, alarm, alarm_is_set };
    while sender.inbox.is_some() || !sender.is_idle() {
        let was_quiet = sender.in_flight() == 0;
        while let Some(queued) = sender.inbox.as_mut().and_then(|inbox| inbox.try_recv().ok()) {
            sender.admit(queued);
        }
        let has_rested = |pipeline: &Pipeline| pipeline.silence.next_look() < Instant::now();
        if was_quiet && !sender.backlog.is_empty() && sender.pipeline.as_ref().is_some_and(has_rested) {
            // The connection first gets to hear whether the server has closed it meanwhile. A task that
            // yields resumes after the sockets were polled, unless something else wakes it, as callers do this one.
            let _ = tokio::spawn(tokio::task::yield_now()).await;
        }
        sender.advance();
        sender.set_alarm();
        match poll_fn(|context| sender.poll_event(context)).await {
            Event::Arrival(Some(queued)) => sender.admit(queued),
            Event::Arrival(None) => sender.inbox = None,
            Event::Connected(connected) => match *connected {
                Ok(pipeline) => sender.pipeline = Some(pipeline),
                Err(fault) => sender.trip(&fault.on_connecting(), Vec::new()),
            },
            Event::Reply(call, reply) => sender.receive(call, reply),
            Event::Alarm => sender.look_at_the_time(),
        }
    }
}

impl Sender {
    fn in_flight(&self) -> usize {
        self.pipeline.as_ref().map_or(0, Pipeline::in_flight)
    }

    fn is_idle(&self) -> bool {
        self.backlog.is_empty() && self.in_flight() == 0
    }

    /// Replies come first, so that one which has arrived is never taken for silence.
    fn poll_event(&mut self, context: &mut Context<'_>) -> Poll<Event> {
        if let Poll::Ready((call, reply)) = self.poll_reply(context) {
            return Poll::Ready(Event::Reply(call, reply));
        }
        if let Some(Poll::Ready(connected)) = self.connecting.as_mut().map(|it| it.poll_unpin(context)) {
            self.connecting = None;
            return Poll::Ready(Event::Connected(Box::new(connected)));
        }
        if self.alarm_is_set && self.alarm.poll_unpin(context).is_ready() {
            self.alarm_is_set = false;
            return Poll::Ready(Event::Alarm);
        }
        // While a backlog waits on a reply or the alarm, callers add to it without waking this thread.
        if !self.backlog.is_empty() && self.in_flight() > 0 {
            return Poll::Pending;
        }
        self.inbox.as_mut().map_or(Poll::Pending, |inbox| inbox.poll_recv(context).map(Event::Arrival))
    }

    fn admit(&mut self, queued: Queued) {
        match self.target.breaker.outage().filter(|_| !queued.is_probe) {
            Some(error) => queued.fail(&error),
            None => self.backlog.push_back(queued),
        }
    }

    /// Sends as much of the backlog as is due, or connects in order to.
    fn advance(&mut self) {
        while !self.backlog.is_empty() && self.connecting.is_none() {
            self.pipeline.take_if(|pipeline| pipeline.is_spent() && pipeline.in_flight() == 0);
            let Some(pipeline) = &mut self.pipeline else { return self.connect() };
            if pipeline.room() == 0 || pipeline.gathers_until().is_some_and(|due| Instant::now() < due) {
                return;
            }
            let (target, grouping) = (&*self.target, self.target.directory.grouping());
            let due = self.backlog.drain(..pipeline.room().min(self.backlog.len()));
            let gathered: Vec<_> = due.filter_map(|queued| if_sendable(queued, grouping, target)).collect();
            if !gathered.is_empty() {
                pipeline.send_round(gathered, grouping, target);
            }
        }
    }

    fn connect(&mut self) {
        let least = match std::mem::replace(&mut self.has_tried_to_connect, true) {
            false => FIRST_CONNECTION_PATIENCE,
            true if self.next_probe.is_some() => PROBE_CONNECTION_PATIENCE,
            true => Duration::ZERO,
        };
        // A server that is at its limit of clients may need the room.
        self.target.spares.follow(None);
        self.connecting = Some(Pipeline::open(self.target.clone(), self.target.timeout.max(least)).boxed());
    }

    /// An alarm that is too early is left to ring, since moving it for every call would cost more.
    fn set_alarm(&mut self) {
        let due = match &self.pipeline {
            Some(pipeline) if pipeline.in_flight() > 0 => {
                let gathering = pipeline.gathers_until().filter(|_| !self.backlog.is_empty() && pipeline.room() > 0);
                gathering.into_iter().chain([pipeline.silence.next_look()]).min()
            }
            _ => self.next_probe.filter(|_| self.is_idle()),
        };
        if let Some(due) = due.filter(|&due| !self.alarm_is_set || self.alarm.deadline() > due.into()) {
            self.alarm.as_mut().reset(due.into());
            self.alarm_is_set = true;
        }
    }

    fn look_at_the_time(&mut self) {
        let now = Instant::now();
        let Some(pipeline) = self.pipeline.as_mut().filter(|pipeline| pipeline.in_flight() > 0) else {
            if self.is_idle() && self.next_probe.is_some_and(|due| now >= due) {
                self.probe();
            }
            return;
        };
        if now >= pipeline.silence.next_look() && pipeline.silence.is_spent(now) {
            return self.trip(&Fault::timeout(), Vec::new());
        }
        let room = MOST_WAITING_IN_SILENCE - pipeline.in_flight();
        if self.backlog.len() > room && pipeline.silence.spent() > LONG_SILENCE {
            let error = Error::store(format!("{MOST_WAITING_IN_SILENCE} calls are waiting for Redis already"));
            self.target.breaker.complain(&error);
            self.backlog.drain(room..).for_each(|queued| queued.fail(&error));
        }
    }

    fn probe(&mut self) {
        let Target { location, directory, breaker, .. } = &*self.target;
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

    /// Ends the outage if `call` was a probe. True if there was one.
    fn note_answer_to(&mut self, call: &Call) -> bool {
        call.batch[0].is_probe && self.next_probe.take().is_some() && self.target.breaker.close("is counting again")
    }

    /// Takes all the replies that have come with this one, so that the next round is a full one.
    fn receive(&mut self, call: Call, reply: Result<Value, Fault>) {
        let mut next = Poll::Ready((call, reply));
        while let Poll::Ready((call, reply)) = next {
            match reply {
                Ok(value) => self.hand_out(call, &value),
                Err(fault) => self.recover(call, fault),
            }
            next = self.poll_reply(&mut Context::from_waker(Waker::noop()));
        }
    }

    fn poll_reply(&mut self, context: &mut Context<'_>) -> Poll<(Call, Result<Value, Fault>)> {
        self.pipeline.as_mut().map_or(Poll::Pending, |pipeline| pipeline.poll_reply(context, &self.target))
    }

    fn hand_out(&mut self, call: Call, value: &Value) {
        self.note_answer_to(&call);
        let mut share_of = self.target.receive(value, call.sent);
        for queued in call.batch {
            let outcomes = share_of(&queued.transaction);
            queued.finish(outcomes.map_err(Setback::Failed));
        }
    }

    fn recover(&mut self, mut call: Call, fault: Fault) {
        let target = self.target.clone();
        let Target { location, directory, breaker, .. } = &*target;
        let is_outage = match fault {
            Fault::Down(_) | Fault::Misconfigured(_) => true,
            // A proxy that has lost one shard still serves the others.
            Fault::Declined(_) => !directory.is_behind_proxy(),
            Fault::ScriptUnknown => call.batch[0].brings_source,
            Fault::MixedSlots => call.grouping == Grouping::ByKey,
            _ => false,
        };
        if is_outage {
            return self.trip(&fault, call.batch);
        }
        let has_ended_outage = !matches!(fault, Fault::ScriptUnknown) && self.note_answer_to(&call);
        match fault {
            Fault::ScriptUnknown => {
                // Of all the calls that were in flight, one needs to bring it.
                if let Some(pipeline) = self.pipeline.as_mut().filter(|it| it.sources == call.sources_before) {
                    pipeline.sources += 1;
                    call.batch[0].brings_source = true;
                }
                self.send_again(call.batch);
            }
            Fault::Forbidden { before_running: true, .. } | Fault::Moving if call.batch.len() > 1 => {
                call.batch.iter_mut().for_each(|queued| queued.is_alone = true);
                self.send_again(call.batch);
            }
            Fault::Moving => call.batch.into_iter().for_each(|queued| queued.finish(Err(Setback::Moving))),
            Fault::MixedSlots => {
                directory.narrow(call.grouping);
                self.send_again(call.batch);
            }
            Fault::Redirected { mut to, for_good } => {
                if for_good {
                    directory.refresh_soon();
                }
                if to.host.is_empty() {
                    directory.host_of(location).clone_into(&mut to.host);
                }
                for queued in call.batch {
                    queued.finish(Err(Setback::Redirected { to: to.clone(), is_asking: !for_good }));
                }
            }
            fault => {
                let error = breaker.failure(&fault);
                // The app may have rights to its keys, though not to the probe's.
                if !has_ended_outage {
                    breaker.complain(&error);
                }
                call.batch.into_iter().for_each(|queued| queued.fail(&error));
            }
        }
    }

    /// Puts transactions that did not run back: after any others that were, and before those that were never sent.
    fn send_again(&mut self, batch: Vec<Queued>) {
        let newer = self.backlog.iter().position(|queued| !queued.was_sent).unwrap_or(self.backlog.len());
        for (offset, mut queued) in batch.into_iter().enumerate() {
            queued.was_sent = true;
            self.backlog.insert(newer + offset, queued);
        }
    }

    /// Opens the breaker, and fails `batch` along with all that is waiting.
    fn trip(&mut self, fault: &Fault, batch: Vec<Queued>) {
        // The first probe goes at once: it may be that only a connection was lost.
        self.next_probe = Some(Instant::now() + self.target.breaker.probe_pause());
        let error = self.target.breaker.open(fault);
        self.target.spares.follow(None);
        let in_flight = self.pipeline.take().into_iter().flat_map(Pipeline::abandon);
        batch.into_iter().chain(in_flight).chain(std::mem::take(&mut self.backlog)).for_each(|it| it.fail(&error));
    }
}

/// `queued`, unless its caller has gone or it turns out to belong elsewhere.
pub fn if_sendable(queued: Queued, grouping: Grouping, target: &Target) -> Option<Queued> {
    let transaction = &queued.transaction;
    let has_an_owner = || target.directory.with_owner_of(transaction.first_key(), |_| ()).is_some();
    if queued.is_withdrawn() {
        None
    } else if !grouping.allows(transaction.keys())
        || (target.location == Location::Url && !queued.is_probe && has_an_owner())
    {
        queued.finish(Err(Setback::Misrouted));
        None
    } else {
        Some(queued)
    }
}
