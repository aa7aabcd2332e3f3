//! One Redis server as its callers see it: a queue, or for a blocking caller a socket of its own.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use super::batching::queued::{Queued, dropped};
use super::batching::sender;
use super::batching::target::Target;
use super::connection::io_thread::Mailbox;
use super::fault::Fault;
use super::transaction::Transaction;
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::store::operation::Outcomes;

pub(super) struct Server {
    pub target: Arc<Target>,
    queue: mpsc::UnboundedSender<Queued>,
    /// Held by each transaction in the queue that nobody need be waiting for, and so it counts them.
    owed: Arc<()>,
}

impl Server {
    pub(super) fn start(target: Target, runtime: &Handle) -> Arc<Self> {
        let (target, (queue, inbox)) = (Arc::new(target), mpsc::unbounded_channel());
        runtime.spawn(sender::run(target.clone(), inbox));
        Arc::new(Self { target, queue, owed: Arc::default() })
    }

    pub(super) fn enqueue(&self, mut queued: Queued) {
        if !queued.transaction().ends_with_caller() {
            queued.count_in(&self.owed);
        }
        drop(self.queue.send(queued));
    }

    /// Whether a release or a refund is in the queue. A take must not overtake what makes room for it.
    pub(super) fn is_owed_something(&self) -> bool {
        Arc::strong_count(&self.owed) > 1
    }

    /// Finds out whether it can count, even while it is thought to be down.
    pub(super) async fn probe(&self) -> Result<()> {
        let (sender, verdict) = oneshot::channel();
        self.enqueue(Queued::probe(&self.target, |verdict| drop(sender.send(verdict))));
        verdict.await.unwrap_or_else(|_| Err(dropped()))
    }

    /// Makes the call on this thread, if a spare socket is free. `None` if nothing ran, and the queue must.
    ///
    /// Trouble on a spare may be that socket's alone. So it never opens the breaker, but has a probe
    /// sent through the queue, which does if the server is at fault.
    pub(super) fn call_here(&self, transaction: &Transaction, context: &Context) -> Option<Result<Outcomes>> {
        let Target { spares, codec, timeout, .. } = &*self.target;
        let mut spare = spares.take()?;
        let command = codec.encode(std::iter::once(transaction), false);
        let (sent, overdue) = (Instant::now(), self.overdue_after(spare.direct.latency));
        let (mut second_opinion, mut ended) = (None, Ok(()));
        let reply = spare.direct.ask(&command, sent, *timeout, &mut || {
            // Asked for early, so that it is there by the time that this call gives up.
            if second_opinion.is_none() && sent.elapsed() > overdue {
                second_opinion = Some(self.second_opinion());
            }
            ended = context.check();
            ended.is_ok()
        });
        if let Err(error) = ended {
            return Some(Err(error));
        }
        let fault = match reply.map(|value| value.extract_error().map_err(Fault::from)) {
            Ok(Ok(value)) => {
                spares.put_back(spare);
                return Some(self.target.receive(&value, sent)(transaction));
            }
            Ok(Err(Fault::Misconfigured(_))) => {
                spares.discard_idle();
                return None;
            }
            Ok(Err(fault)) => {
                spares.put_back(spare);
                fault
            }
            Err(fault) => {
                spares.discard_idle();
                fault
            }
        };
        if !fault.ends_its_call() {
            return None;
        }
        let verdict = second_opinion.unwrap_or_else(|| self.second_opinion()).wait(context).flatten();
        Some(Err(blame(&self.target, &fault, verdict)))
    }

    /// How long a spare whose last reply took `latency` may be silent before the queue is asked why.
    pub(super) fn overdue_after(&self, latency: Duration) -> Duration {
        (latency * 2).min(self.target.timeout / 2)
    }

    /// Fails calls that met `fault` on a spare, as [`call_here`](Self::call_here) does, without blocking.
    pub(super) fn fail_after_second_opinion(&self, calls: Vec<Queued>, fault: Fault) {
        let target = self.target.clone();
        self.ask_second_opinion(move |verdict| {
            let error = blame(&target, &fault, verdict);
            calls.into_iter().for_each(|queued| queued.fail(&error));
        });
    }

    fn second_opinion(&self) -> Mailbox<Result<()>> {
        let (mailbox, post) = Mailbox::new();
        self.ask_second_opinion(post);
        mailbox
    }

    pub(super) fn ask_second_opinion(&self, then: impl FnOnce(Result<()>) + Send + 'static) {
        match self.target.breaker.outage() {
            Some(error) => then(Err(error)),
            None => self.enqueue(Queued::probe(&self.target, then)),
        }
    }
}

/// The server's outage if the `second_opinion` found one, and else the spare's own `fault`.
fn blame(target: &Target, fault: &Fault, second_opinion: Result<()>) -> Error {
    second_opinion.err().map(|outage| outage.in_doubt(fault.leaves_doubt())).unwrap_or_else(|| {
        let error = target.breaker.failure(fault);
        target.breaker.complain(&error);
        error
    })
}
