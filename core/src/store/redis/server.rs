//! One Redis server as its callers see it: a queue, or for a blocking caller a socket of its own.

use std::sync::Arc;
use std::time::Instant;

use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use super::batching::queued::{Queued, dropped};
use super::batching::sender;
use super::batching::target::Target;
use super::connection::io_thread::Mailbox;
use super::fault::Fault;
use super::transaction::Transaction;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::store::operation::Outcomes;

pub(super) struct Server {
    pub target: Arc<Target>,
    queue: mpsc::UnboundedSender<Queued>,
}

impl Server {
    pub(super) fn start(target: Target, runtime: &Handle) -> Arc<Self> {
        let (target, (queue, inbox)) = (Arc::new(target), mpsc::unbounded_channel());
        runtime.spawn(sender::run(target.clone(), inbox));
        Arc::new(Self { target, queue })
    }

    pub(super) fn enqueue(&self, queued: Queued) {
        drop(self.queue.send(queued));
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
        let Target { spares, codec, breaker, timeout, .. } = &*self.target;
        let mut spare = spares.take()?;
        let command = codec.encode(std::iter::once(transaction), false);
        let (sent, overdue) = (Instant::now(), (spare.socket.latency * 2).min(*timeout / 2));
        let (mut second_opinion, mut ended) = (None, Ok(()));
        let reply = spare.socket.ask(&command, sent, *timeout, &mut || {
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
        if !matches!(fault, Fault::Down(_) | Fault::Declined(_) | Fault::Forbidden { before_running: false, .. }) {
            return None;
        }
        let verdict = second_opinion.unwrap_or_else(|| self.second_opinion()).wait(context).flatten();
        Some(verdict.and_then(|()| Err(breaker.failure(&fault)).inspect_err(|error| breaker.complain(error))))
    }

    fn second_opinion(&self) -> Mailbox<Result<()>> {
        let (mailbox, post) = Mailbox::new();
        match self.target.breaker.outage() {
            Some(error) => post(Err(error)),
            None => self.enqueue(Queued::probe(&self.target, post)),
        }
        mailbox
    }
}
