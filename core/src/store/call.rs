//! A call on its way to a store: the one place that has a blocking and an async form.
#![cfg_attr(not(feature = "bridge"), allow(dead_code))]

use super::backend::{Applied, Exchange, Ticket};
use super::operation::Outcomes;
use crate::base::context::Context;
use crate::base::error::Result;

/// A call to block on or to await. Nothing goes over the network until then.
#[must_use]
pub enum Call<T> {
    /// A store on this host has answered already.
    Ready(Result<T>),
    /// It takes a round trip.
    Pending(Pending<T>),
}

type Finish<T> = Box<dyn FnOnce(Result<Outcomes>) -> Result<T> + Send>;

/// A call that has yet to be sent.
pub struct Pending<T> {
    exchange: Box<dyn Exchange>,
    finish: Finish<T>,
}

/// The store's answer, still to be made into a result on the caller's thread.
pub struct Answered<T> {
    outcomes: Result<Outcomes>,
    finish: Finish<T>,
}

impl<T: Send + 'static> Call<T> {
    pub(crate) fn new(applied: Applied, finish: impl FnOnce(Result<Outcomes>) -> Result<T> + Send + 'static) -> Self {
        match applied {
            Applied::Done(outcomes) => Self::Ready(finish(outcomes)),
            Applied::InFlight(exchange) => Self::Pending(Pending { exchange, finish: Box::new(finish) }),
        }
    }

    /// Blocks until the store has answered, or has failed.
    #[inline]
    pub fn wait(self) -> Result<T> {
        self.wait_ctx(&Context::UNBOUNDED)
    }

    /// As [`wait`](Self::wait), but ends early when `context` does. The call may still be counted.
    #[inline]
    pub fn wait_ctx(self, context: &Context) -> Result<T> {
        match self {
            Self::Ready(result) => result,
            Self::Pending(pending) => pending.exchange(context).finish(),
        }
    }

    /// As [`wait`](Self::wait), on any executor.
    pub async fn wait_async(self) -> Result<T> {
        match self {
            Self::Ready(result) => result,
            Self::Pending(Pending { exchange, finish }) => finish(exchange.send().await),
        }
    }

    /// The same call with its result converted.
    #[inline]
    pub fn map<U>(self, convert: impl FnOnce(T) -> U + Send + 'static) -> Call<U> {
        self.then(|result| result.map(convert))
    }

    /// The same call with its result or its error converted.
    #[inline]
    pub(crate) fn then<U>(self, convert: impl FnOnce(Result<T>) -> Result<U> + Send + 'static) -> Call<U> {
        match self {
            Self::Ready(result) => Call::Ready(convert(result)),
            Self::Pending(Pending { exchange, finish }) => {
                Call::Pending(Pending { exchange, finish: Box::new(|outcomes| convert(finish(outcomes))) })
            }
        }
    }
}

impl<T: Send + 'static> Pending<T> {
    /// Blocks this thread on the round trip, and leaves the last step to the caller.
    pub fn exchange(self, context: &Context) -> Answered<T> {
        Answered { outcomes: self.exchange.wait(context), finish: self.finish }
    }

    /// Sends the call. `deliver` runs once, on any thread, unless the ticket withdraws the call.
    pub fn submit(self, deliver: impl FnOnce(Answered<T>) + Send + 'static) -> Ticket {
        let finish = self.finish;
        self.exchange.submit(Box::new(|outcomes| deliver(Answered { outcomes, finish })))
    }
}

impl<T> Answered<T> {
    /// The call's result.
    pub fn finish(self) -> Result<T> {
        (self.finish)(self.outcomes)
    }
}
