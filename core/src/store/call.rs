//! A call on its way to a store: the one place that has a blocking and an async form.
#![cfg_attr(not(feature = "bridge"), allow(dead_code))]

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::backend::{Applied, Deliver, Exchange, Ticket};
use super::operation::Outcomes;
use crate::base::context::Context;
use crate::base::error::{Error, Result};

/// A call to block on or to await. Nothing goes over the network until then.
#[derive(Debug)]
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

impl Call<()> {
    pub(crate) const DONE: Self = Self::Ready(Ok(()));

    /// This call and then `next`, even if this one fails.
    pub(crate) fn followed_by(self, next: Self) -> Self {
        match next {
            Self::Ready(Ok(())) => self,
            next => self.then(|first| Ok(next.then(|second| first.and(second)))).flatten(),
        }
    }
}

impl<T: Send + 'static> Call<Call<T>> {
    /// One call for both round trips. Once the first is answered, the second is not withdrawn.
    pub(crate) fn flatten(self) -> Call<T> {
        match self {
            Self::Ready(first) => first.unwrap_or_else(|error| Call::Ready(Err(error))),
            Self::Pending(first) => {
                let result = Arc::<Mutex<Option<Result<T>>>>::default();
                let exchange = Box::new(Sequence { first, result: result.clone() });
                let finish = move |outcomes: Result<Outcomes>| {
                    outcomes?;
                    let result = result.lock().unwrap_or_else(PoisonError::into_inner).take();
                    result.unwrap_or_else(|| Err(Error::store("the call to the store was dropped")))
                };
                Call::Pending(Pending { exchange, finish: Box::new(finish) })
            }
        }
    }
}

/// A round trip, and whichever its answer calls for. The last result is left in `result`.
struct Sequence<T> {
    first: Pending<Call<T>>,
    result: Arc<Mutex<Option<Result<T>>>>,
}

fn leave<T>(place: &Mutex<Option<Result<T>>>, result: Result<T>) -> Result<Outcomes> {
    *place.lock().unwrap_or_else(PoisonError::into_inner) = Some(result);
    Ok(Outcomes::new())
}

impl<T: Send + 'static> Exchange for Sequence<T> {
    fn wait(self: Box<Self>, context: &Context) -> Result<Outcomes> {
        leave(&self.result, self.first.exchange(context).finish()?.wait_ctx(context))
    }

    fn send(self: Box<Self>) -> Pin<Box<dyn Future<Output = Result<Outcomes>> + Send>> {
        Box::pin(async move { leave(&self.result, Call::Pending(self.first).wait_async().await?.wait_async().await) })
    }

    fn submit(self: Box<Self>, deliver: Deliver) -> Ticket {
        let result = self.result;
        self.first.submit(move |answered| match Call::Ready(answered.finish()).flatten() {
            Call::Ready(last) => deliver(leave(&result, last)),
            Call::Pending(second) => second.detach(move |last| deliver(leave(&result, last))),
        })
    }
}

impl<T: Send + 'static> Pending<T> {
    /// Sends the call for good. `deliver` runs once, on any thread.
    pub(crate) fn detach(self, deliver: impl FnOnce(Result<T>) + Send + 'static) {
        let ticket = Arc::<OnceLock<Ticket>>::default();
        let kept_until_answered = ticket.clone();
        let _ = ticket.set(self.submit(move |answered| {
            deliver(answered.finish());
            drop(kept_until_answered);
        }));
    }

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

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Pending")
    }
}

impl<T> fmt::Debug for Answered<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Answered")
    }
}

impl<T> Answered<T> {
    /// The call's result.
    pub fn finish(self) -> Result<T> {
        (self.finish)(self.outcomes)
    }
}
