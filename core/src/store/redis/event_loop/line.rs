//! One event loop's calls to one server. They keep their order, so they are never on the socket and in the queue at once.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::loan::{Call, Loan};
use crate::store::redis::batching::batch;
use crate::store::redis::batching::queued::{Queued, Setback};
use crate::store::redis::batching::sender::{LONG_SILENCE, if_sendable};
use crate::store::redis::connection::multiplexed::MOST_CALLS;
use crate::store::redis::fault::Fault;
use crate::store::redis::server::Server;

/// This many do not wait for the end of the loop's turn, so that Redis works on them while the app makes more.
const FULL_ROUND: usize = 24;
/// How long a socket is kept with nothing to do.
pub(super) const LINGER: Duration = Duration::from_secs(5);

pub(super) struct Line {
    pub server: Arc<Server>,
    pub loan: Option<Loan>,
    gathered: VecDeque<Queued>,
    /// Held by each call that was left to the queue, until it is answered, and so it counts them.
    in_queue: Arc<()>,
}

impl Line {
    pub(super) fn new(server: Arc<Server>) -> Self {
        Self { server, loan: None, gathered: VecDeque::new(), in_queue: Arc::default() }
    }

    pub(super) fn in_flight(&self) -> usize {
        self.loan.as_ref().map_or(0, |loan| loan.in_flight)
    }

    fn has_calls_in_queue(&self) -> bool {
        Arc::strong_count(&self.in_queue) > 1
    }

    pub(super) fn has_gathered(&self) -> bool {
        !self.gathered.is_empty()
    }

    pub(super) fn is_unused(&self) -> bool {
        self.loan.is_none() && !self.has_gathered() && !self.has_calls_in_queue()
    }

    /// A lone call goes at once. Others wait for company, until the next [`flush`](Self::flush).
    pub(super) fn add(&mut self, queued: Queued, loans: &mut u32) {
        self.gathered.push_back(queued);
        if self.in_flight() == 0 || self.gathered.len() >= FULL_ROUND {
            self.flush(loans);
        }
    }

    /// Sends what has gathered, or leaves it to the queue, unless it must wait for calls that went the other way.
    pub(super) fn flush(&mut self, loans: &mut u32) {
        if self.gathered.is_empty() {
            return;
        }
        let (target, now) = (&*self.server.target, Instant::now());
        let is_current =
            self.loan.as_ref().is_some_and(|loan| !loan.is_turned_away && target.spares.is_current(&loan.spare));
        if self.in_flight() > 0 {
            if is_current && !self.has_calls_in_queue() && !self.server.is_owed_something() {
                self.send(now);
            }
            return;
        }
        if !(is_current && self.loan.as_mut().is_some_and(|loan| loan.is_open(now))) {
            *loans = loans.wrapping_add(1);
            self.loan = Loan::take(target, *loans);
        }
        match self.loan {
            Some(_) if self.has_calls_in_queue() => {}
            Some(_) if !self.server.is_owed_something() => self.send(now),
            _ => self.hand_over_gathered(),
        }
    }

    fn send(&mut self, now: Instant) {
        let (Some(loan), target) = (&mut self.loan, &*self.server.target) else { return };
        let grouping = target.directory.grouping();
        let due = self.gathered.drain(..self.gathered.len().min(MOST_CALLS - loan.in_flight));
        let due: Vec<_> = due.filter_map(|queued| if_sendable(queued, grouping, target)).collect();
        let queued = batch::cut(due, grouping).into_iter().try_for_each(|batch| loan.queue(batch, now, target));
        if let Err(error) = queued.and_then(|()| loan.write()) {
            self.abandon(error.into());
        }
    }

    fn hand_over_gathered(&mut self) {
        let gathered = std::mem::take(&mut self.gathered);
        self.hand_over(gathered);
    }

    fn hand_over(&self, calls: impl IntoIterator<Item = Queued>) {
        for mut queued in calls {
            queued.count_in(&self.in_queue);
            self.server.enqueue(queued);
        }
    }

    /// Hands out the replies that `read` has completed.
    pub(super) fn receive(&mut self, read: impl FnOnce(&mut Loan) -> io::Result<()>) {
        let Some(loan) = &mut self.loan else { return };
        let connection = read(loan).and_then(|()| loan.write());
        while let Some(loan) = &mut self.loan {
            match loan.next_reply(&self.server.target) {
                Ok(Some((call, reply))) => self.hand_out(call, reply.extract_error().map_err(Fault::from)),
                Ok(None) => break,
                Err(fault) => self.abandon(fault),
            }
        }
        if let Err(error) = connection {
            self.abandon(error.into());
        }
    }

    fn hand_out(&mut self, Call { batch, sent }: Call, reply: Result<redis::Value, Fault>) {
        let target = &self.server.target;
        match reply {
            Ok(value) => {
                let mut share_of = target.receive(&value, sent);
                for queued in batch {
                    let outcomes = share_of(queued.transaction());
                    queued.finish(outcomes.map_err(Setback::Failed));
                }
            }
            Err(fault) if fault.ends_its_call() => self.server.fail_after_second_opinion(batch, fault),
            Err(fault) => {
                self.hand_over(batch);
                if let (Fault::Misconfigured(_), Some(loan)) = (fault, &mut self.loan) {
                    loan.is_turned_away = true;
                    target.spares.discard_idle();
                }
            }
        }
    }

    /// Closes the socket, and fails the calls on it.
    fn abandon(&mut self, fault: Fault) {
        let Some(Loan { calls, .. }) = self.loan.take().filter(|loan| loan.in_flight > 0) else { return };
        self.server.target.spares.discard_idle();
        self.server.fail_after_second_opinion(calls.into_iter().flat_map(|call| call.batch).collect(), fault);
    }

    /// Gives up on a socket that is silent, and gives back one that is idle.
    pub(super) fn look_at_the_time(&mut self) {
        // Replies come first, so that one which has arrived is never taken for silence.
        self.receive(Loan::read);
        let (Some(loan), server, now) = (&mut self.loan, &self.server, Instant::now()) else { return };
        if loan.calls.is_empty() {
            if let Some(loan) = self.loan.take_if(|loan| now - loan.last_heard >= LINGER) {
                loan.give_back(&server.target);
            }
        } else if loan.silence.is_spent(now) {
            return self.abandon(Fault::timeout());
        } else if !loan.has_asked_why && loan.silence.spent() > server.overdue_after(loan.spare.direct.latency) {
            // Early, so that the queue knows whether the server is down by the time that these calls give up.
            loan.has_asked_why = true;
            server.ask_second_opinion(drop);
        }
        // The queue bounds how many may wait under a long timeout, which matters more than their order.
        let is_held_up = self.loan.as_ref().is_some_and(|loan| loan.silence.spent() > LONG_SILENCE);
        if self.gathered.len() > MOST_CALLS && (is_held_up || self.has_calls_in_queue()) {
            self.hand_over_gathered();
        }
    }
}

/// A refund or a release is owed even if the loop has ended. An app may run a loop for each call, so the socket is kept.
impl Drop for Line {
    fn drop(&mut self) {
        self.hand_over_gathered();
        if let Some(loan) = self.loan.take().filter(|loan| loan.calls.is_empty()) {
            loan.give_back(&self.server.target);
        }
    }
}
