//! A round trip whose answer is seen, even if its caller has gone: it may bring a batch, which must not be lost.

use std::pin::Pin;

use crate::base::context::Context;
use crate::base::error::Result;
use crate::store::backend::{Applied, Deliver, Exchange, Ticket};
use crate::store::operation::Outcomes;
use crate::store::redis::round_trip::{submit_and_await, submit_and_block};

/// `applied`, with its result passed through `then`.
pub(super) fn followed<F>(applied: Applied, then: F) -> Applied
where
    F: FnOnce(Result<Outcomes>) -> Result<Outcomes> + Send + 'static,
{
    match applied {
        Applied::Done(outcomes) => Applied::Done(then(outcomes)),
        Applied::InFlight(exchange) => Applied::InFlight(Box::new(Followed { exchange, then })),
    }
}

struct Followed<F> {
    exchange: Box<dyn Exchange>,
    then: F,
}

impl<F: FnOnce(Result<Outcomes>) -> Result<Outcomes> + Send + 'static> Exchange for Followed<F> {
    fn wait(self: Box<Self>, context: &Context) -> Result<Outcomes> {
        if !context.is_bounded() {
            return (self.then)(self.exchange.wait(context));
        }
        submit_and_block(self, context)
    }

    fn send(self: Box<Self>) -> Pin<Box<dyn Future<Output = Result<Outcomes>> + Send>> {
        Box::pin(submit_and_await(self))
    }

    fn submit(self: Box<Self>, deliver: Deliver) -> Ticket {
        let Self { exchange, then } = *self;
        exchange.submit(Box::new(|outcomes| deliver(then(outcomes))))
    }
}
