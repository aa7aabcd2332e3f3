//! A call to a store, and the ways to wait for it.
//!
//! A call is queued when it is made, so calls keep their order however each is waited for. What is to be made of its
//! answer is done once, by the thread that hears it, whether or not the caller is still there.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use super::transport::Transport;
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::{debug_by_name, lock};

/// A call to block on or to await.
#[derive(Debug)]
#[must_use]
pub enum Call<T: 'static> {
    /// The store has answered already.
    Ready(Result<T>),
    /// It takes a round trip.
    Pending(Pending<T>),
}

/// A call that is queued. Dropping it is like dropping its [`Ticket`].
pub struct Pending<T: 'static>(Option<(Finish<T>, Ticket)>);

/// Makes the result of the store's answer, once that is there. It may take a further round trip.
type Finish<T> = Box<dyn FnOnce() -> Call<T> + Send>;

/// Dropping the ticket withdraws a take that has not been sent yet. What is given back goes ahead all the same.
#[must_use]
pub struct Ticket {
    /// `None` if the call can no longer be withdrawn.
    slot: Option<Arc<dyn AnySlot>>,
    /// `None` if the call needs no driving.
    pub(crate) transport: Option<Arc<dyn Transport>>,
}

/// The store's end of a [`Pending`].
pub(crate) struct Promise<T>(Option<Arc<Slot<T>>>);

/// Where an answer and its listener meet, whichever comes first.
struct Slot<T> {
    held: Mutex<(Option<Result<T>>, Option<Listener>)>,
    is_withdrawn: AtomicBool,
}

type Listener = Box<dyn FnOnce() + Send>;

/// A slot for an answer of any type.
pub(crate) trait AnySlot: Send + Sync {
    fn listen(&self, listener: Listener);

    /// It is set when the caller has gone.
    fn is_withdrawn(&self) -> &AtomicBool;
}

impl<T: Send + 'static> Call<T> {
    /// Blocks until the store has answered, or has failed.
    #[inline(always)]
    pub fn wait(self) -> Result<T> {
        self.wait_ctx(&Context::UNBOUNDED)
    }

    /// As [`wait`](Self::wait), but ends early when `context` does. The call may still be counted.
    #[inline(always)]
    pub fn wait_ctx(self, context: &Context) -> Result<T> {
        match self {
            Self::Ready(result) => result,
            Self::Pending(pending) => pending.wait(context),
        }
    }

    /// As [`wait`](Self::wait), on any executor.
    pub async fn wait_async(self) -> Result<T> {
        match self {
            Self::Ready(result) => result,
            Self::Pending(pending) => pending.wait_async().await,
        }
    }
}

impl<T> Call<T> {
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
            Self::Pending(pending) => pending.then(|call| call.then(convert)),
        }
    }

    /// Has `deliver` run once with the result, on any thread. The call can then no longer be withdrawn.
    pub(crate) fn detach(self, deliver: impl FnOnce(Result<T>) + Send + 'static) {
        match self {
            Self::Ready(result) => deliver(result),
            Self::Pending(pending) => pending.submit(deliver).slot = None,
        }
    }

    /// Lets it go on with nobody waiting.
    pub(crate) fn forget(self) {
        self.detach(drop);
    }

    /// As [`forget`](Self::forget), for one that cannot be withdrawn, and is driven with a call that is queued behind it.
    #[cfg(feature = "redis")]
    pub(crate) fn let_ride(self) {
        if let Self::Pending(pending) = self {
            drop(pending.listen(drop));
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

impl<T> Call<Call<T>> {
    /// One call for both round trips. Once the first is answered, the second is not withdrawn.
    pub(crate) fn flatten(self) -> Call<T> {
        match self {
            Self::Ready(first) => first.unwrap_or_else(|error| Call::Ready(Err(error))),
            Self::Pending(first) => first.then(Self::flatten),
        }
    }
}

impl<T: Send> Pending<T> {
    /// Blocks this thread until there is a result, or `context` ends.
    pub fn wait(self, context: &Context) -> Result<T> {
        let (mailbox, caller) = (Arc::new(Mutex::new(None)), std::thread::current());
        let posted = mailbox.clone();
        let ticket = self.listen(move |result| {
            *lock(&posted) = Some(result);
            caller.unpark();
        });
        match &ticket.transport {
            Some(transport) if context.is_bounded() => transport.drive_in_background(),
            Some(transport) => transport.drive_here(&|| lock(&mailbox).is_some(), context)?,
            None => {}
        }
        context.park_until(|| lock(&mailbox).take())?
    }

    async fn wait_async(self) -> Result<T> {
        let mailbox = Arc::new(Mutex::new((None, Waker::noop().clone())));
        let posted = mailbox.clone();
        let _ticket = self.submit(move |result| {
            let (_, waker) = std::mem::replace(&mut *lock(&posted), (Some(result), Waker::noop().clone()));
            waker.wake();
        });
        std::future::poll_fn(|context| {
            let (result, waker) = &mut *lock(&mailbox);
            waker.clone_from(context.waker());
            result.take().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

impl<T> Pending<T> {
    /// Says which transport the call was queued on.
    #[cfg(feature = "redis")]
    pub(crate) fn on(mut self, transport: Option<Arc<dyn Transport>>) -> Call<T> {
        self.0.as_mut().expect("only its end empties it").1.transport = transport;
        Call::Pending(self)
    }

    /// Has the call driven in the background. `deliver` runs once, on any thread.
    pub fn submit(self, deliver: impl FnOnce(Result<T>) + Send + 'static) -> Ticket {
        let ticket = self.listen(deliver);
        ticket.transport.iter().for_each(|transport| transport.drive_in_background());
        ticket
    }

    /// The caller sees to it that the ticket's transport is driven.
    pub(crate) fn listen(mut self, deliver: impl FnOnce(Result<T>) + Send + 'static) -> Ticket {
        let (finish, ticket) = self.0.take().expect("only its end empties it");
        ticket.slot.as_ref().expect("it was never detached").listen(Box::new(|| finish().detach(deliver)));
        ticket
    }

    fn then<U>(mut self, step: impl FnOnce(Call<T>) -> Call<U> + Send + 'static) -> Call<U> {
        let (finish, ticket) = self.0.take().expect("only its end empties it");
        Call::Pending(Pending(Some((Box::new(|| step(finish())), ticket))))
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        if let Some((finish, ticket)) = self.0.take() {
            ticket.withdraw();
            drop(Self(Some((finish, ticket))).submit(drop));
        }
    }
}

impl Ticket {
    fn withdraw(&self) {
        self.slot.iter().for_each(|slot| slot.is_withdrawn().store(true, Relaxed));
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.withdraw();
    }
}

impl<T: Send + 'static> Promise<T> {
    pub(crate) fn new() -> (Self, Pending<T>) {
        let slot = Arc::new(Slot { held: Mutex::new((None, None)), is_withdrawn: false.into() });
        let (promise, ticket) = (Self(Some(slot.clone())), Ticket { slot: Some(slot.clone()), transport: None });
        let finish = move || Call::Ready(lock(&slot.held).0.take().expect("a listener runs after the answer"));
        (promise, Pending(Some((Box::new(finish), ticket))))
    }

    pub(crate) fn keep(mut self, result: Result<T>) {
        self.0.take().expect("only its end empties it").fill(result);
    }

    #[cfg(feature = "redis")]
    pub(crate) fn slot(&self) -> Arc<dyn AnySlot> {
        self.0.clone().expect("only its end empties it")
    }
}

impl<T> Drop for Promise<T> {
    fn drop(&mut self) {
        if let Some(slot) = self.0.take() {
            slot.fill(Err(Error::store("the call to the store was dropped")));
        }
    }
}

impl<T> Slot<T> {
    fn fill(&self, answer: Result<T>) {
        let (_, listener) = std::mem::replace(&mut *lock(&self.held), (Some(answer), None));
        listener.into_iter().for_each(|listener| listener());
    }
}

impl<T: Send> AnySlot for Slot<T> {
    fn listen(&self, listener: Listener) {
        let mut held = lock(&self.held);
        if held.0.is_none() {
            held.1 = Some(listener);
        } else {
            drop(held);
            listener();
        }
    }

    fn is_withdrawn(&self) -> &AtomicBool {
        &self.is_withdrawn
    }
}

debug_by_name!(Pending<T>, Ticket);
