//! A call on its way to a store: the one place that has a blocking and an async form.

use std::future::{Future, IntoFuture};
use std::pin::Pin;

#[cfg(feature = "redis")]
use crate::store::Outcomes;
#[cfg(feature = "redis")]
use crate::store::redis::{Prepared, Request, Ticket};
use crate::{Context, Result};

/// A call to [`wait`](Call::wait) for or to `.await`, on any executor. A store on this host has
/// answered already; nothing goes to Redis until then.
#[must_use]
pub enum Call<T> {
    #[doc(hidden)]
    Ready(Result<T>),
    #[cfg(feature = "redis")]
    #[doc(hidden)]
    Pending(Pending<T>),
}

#[cfg(feature = "redis")]
type Finish<T> = Box<dyn FnOnce(Result<Outcomes>) -> Result<T> + Send>;

/// A call that has yet to go to Redis.
#[cfg(feature = "redis")]
pub struct Pending<T> {
    request: Box<Request>,
    finish: Finish<T>,
}

/// Redis's answer, still to be made into a result on the caller's thread.
#[cfg(feature = "redis")]
pub struct Reply<T> {
    outcomes: Result<Outcomes>,
    finish: Finish<T>,
}

impl<T: Send + 'static> Call<T> {
    #[inline]
    pub(crate) fn ready(result: Result<T>) -> Self {
        Self::Ready(result)
    }

    #[cfg(feature = "redis")]
    pub(crate) fn remote(
        prepared: Prepared,
        finish: impl FnOnce(Result<Outcomes>) -> Result<T> + Send + 'static,
    ) -> Self {
        match prepared {
            Prepared::Known(outcomes) => Self::Ready(finish(outcomes)),
            Prepared::Ask(request) => Self::Pending(Pending { request, finish: Box::new(finish) }),
        }
    }

    /// Blocks until the store has answered, or has failed.
    #[inline]
    pub fn wait(self) -> Result<T> {
        self.wait_ctx(&Context::UNBOUNDED)
    }

    /// As [`wait`](Self::wait), but ends early when `context` does. The call may still be counted.
    #[inline]
    #[cfg_attr(not(feature = "redis"), expect(unused_variables))]
    pub fn wait_ctx(self, context: &Context) -> Result<T> {
        match self {
            Self::Ready(result) => result,
            #[cfg(feature = "redis")]
            Self::Pending(pending) => pending.wait(context),
        }
    }

    /// The same call with its result converted.
    #[inline]
    pub fn map<U>(self, convert: impl FnOnce(T) -> U + Send + 'static) -> Call<U> {
        match self {
            Self::Ready(result) => Call::Ready(result.map(convert)),
            #[cfg(feature = "redis")]
            Self::Pending(Pending { request, finish }) => {
                Call::Pending(Pending { request, finish: Box::new(|outcomes| finish(outcomes).map(convert)) })
            }
        }
    }
}

impl<T: Send + 'static> IntoFuture for Call<T> {
    type Output = Result<T>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<T>> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async {
            match self {
                Self::Ready(result) => result,
                #[cfg(feature = "redis")]
                Self::Pending(Pending { request, finish }) => finish(request.send().await),
            }
        })
    }
}

#[cfg(feature = "redis")]
impl<T: Send + 'static> Pending<T> {
    /// Blocks this thread on the call.
    pub fn wait(self, context: &Context) -> Result<T> {
        self.exchange(context).finish()
    }

    /// As [`wait`](Self::wait), but leaves the last step to the caller.
    pub fn exchange(self, context: &Context) -> Reply<T> {
        Reply { outcomes: self.request.wait(context), finish: self.finish }
    }

    /// Sends the call. `deliver` runs once, on any thread, unless the ticket withdraws the call.
    pub fn submit(self, deliver: impl FnOnce(Reply<T>) + Send + 'static) -> Ticket {
        let finish = self.finish;
        self.request.submit(Box::new(|outcomes| deliver(Reply { outcomes, finish })))
    }
}

#[cfg(feature = "redis")]
impl<T> Reply<T> {
    /// The call's result.
    pub fn finish(self) -> Result<T> {
        (self.finish)(self.outcomes)
    }
}
