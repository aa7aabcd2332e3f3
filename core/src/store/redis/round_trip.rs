//! What a caller has asked of Redis, and the three ways to wait for it.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio::sync::oneshot;

use super::batching::queued::dropped;
use super::connection::io_thread::Mailbox;
use super::router::Router;
use super::transaction::Transaction;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::store::backend::{Deliver, Exchange, Ticket};
use crate::store::operation::Outcomes;

pub(super) enum Purpose {
    Apply(Transaction),
    Ping,
}

/// Empty once it has set out.
pub(super) struct RoundTrip(Option<(Arc<Router>, Purpose)>);

impl RoundTrip {
    pub(super) fn new(router: &Arc<Router>, purpose: Purpose) -> Box<Self> {
        Box::new(Self(Some((router.clone(), purpose))))
    }
}

pub(super) fn submit_and_block(exchange: Box<dyn Exchange>, context: &Context) -> Result<Outcomes> {
    let (mailbox, post) = Mailbox::new();
    let _ticket = exchange.submit(Box::new(post));
    mailbox.wait(context)?
}

pub(super) async fn submit_and_await(exchange: Box<dyn Exchange>) -> Result<Outcomes> {
    let (sender, answer) = oneshot::channel();
    let _ticket = exchange.submit(Box::new(|outcomes| drop(sender.send(outcomes))));
    answer.await.unwrap_or_else(|_| Err(dropped()))
}

impl Exchange for RoundTrip {
    fn wait(mut self: Box<Self>, context: &Context) -> Result<Outcomes> {
        if let Some((router, Purpose::Apply(transaction))) = &self.0
            && let Some(outcomes) = router.call_here(transaction, context)
        {
            self.0 = None;
            return outcomes;
        }
        submit_and_block(self, context)
    }

    fn send(self: Box<Self>) -> Pin<Box<dyn Future<Output = Result<Outcomes>> + Send>> {
        Box::pin(submit_and_await(self))
    }

    fn submit(mut self: Box<Self>, deliver: Deliver) -> Ticket {
        let withdrawn = Arc::<AtomicBool>::default();
        match self.0.take() {
            Some((router, Purpose::Apply(transaction))) => {
                let withdrawn = transaction.ends_with_caller().then(|| withdrawn.clone());
                router.submit(transaction, withdrawn, deliver);
            }
            Some((router, Purpose::Ping)) => {
                router.runtime.clone().spawn(async move { deliver(router.ping().await.map(|()| Outcomes::new())) });
            }
            None => deliver(Err(dropped())),
        }
        Ticket(withdrawn)
    }
}

/// What is owed goes out even if nobody ever waits for it, as on a local store, where it is done by now.
impl Drop for RoundTrip {
    fn drop(&mut self) {
        if let Some((router, Purpose::Apply(transaction))) = self.0.take()
            && !transaction.ends_with_caller()
        {
            router.submit(transaction, None, Box::new(drop));
        }
    }
}
