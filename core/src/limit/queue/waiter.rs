//! One caller's wait, as the caller sees it: go at once, or sleep until woken.

use std::sync::Mutex;

use smallvec::SmallVec;

use super::ask::{self, WaitEnd};
use super::driver::Driver;
use super::key::{KeyId, key_id};
use super::options::WaitOptions;
use super::scheduler::CallerRef;
use crate::algorithm::Action;
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{debug_by_name, lock};
use crate::limit::answer::Answer;
use crate::limit::limiter::Limiter;
use crate::policy::cost::Cost;
use crate::policy::key::Key;
use crate::store::call::{Call, Promise};
use crate::store::operation::{Operation, Operations};

/// How a wait begins.
#[derive(Debug)]
#[must_use]
pub enum Wait<T: 'static> {
    /// It takes no queue.
    Direct(Call<T>),
    /// It stands in the queue.
    Queued(Waiter<T>),
}

/// A caller in the queue. Dropping it leaves the queue, with nothing used.
pub struct Waiter<T> {
    driver: &'static Driver,
    seat: CallerRef,
    /// `None` once the wait has ended.
    finish: Mutex<Option<Finish<T>>>,
}

type Finish<T> = Box<dyn FnOnce(WaitEnd) -> Result<T> + Send>;

impl<T: Send + 'static> Wait<T> {
    /// The same wait with its result converted.
    pub(crate) fn map<U: 'static>(self, convert: impl FnOnce(T) -> U + Send + 'static) -> Wait<U> {
        match self {
            Self::Direct(call) => Wait::Direct(call.map(convert)),
            Self::Queued(waiter) => {
                let finish = waiter.end().map(|finish| Box::new(|ending| finish(ending).map(convert)) as Finish<U>);
                Wait::Queued(Waiter { driver: waiter.driver, seat: waiter.seat, finish: finish.into() })
            }
        }
    }

    pub(crate) fn wait(self, context: &Context) -> Result<T> {
        match self {
            Self::Direct(call) => call.wait_ctx(context),
            Self::Queued(waiter) => loop {
                if let Some(result) = waiter.next().wait_ctx(context)? {
                    return Ok(result);
                }
            },
        }
    }

    pub(crate) async fn wait_async(self) -> Result<T> {
        match self {
            Self::Direct(call) => call.wait_async().await,
            Self::Queued(waiter) => loop {
                if let Some(result) = waiter.next().wait_async().await? {
                    return Ok(result);
                }
            },
        }
    }
}

impl<T: Send + 'static> Waiter<T> {
    /// The result, if the wait is over. Otherwise a call that gives `None` when it is time to ask again.
    pub fn next(&self) -> Call<Option<T>> {
        let (promise, sleep) = Promise::new();
        match self.poll(|| promise.keep(Ok(None))) {
            Ok(None) => Call::Pending(sleep),
            end => Call::Ready(end),
        }
    }

    /// The result, if the wait is over. Otherwise `wake` runs, on any thread, when it is time to ask again.
    pub fn poll(&self, wake: impl FnOnce() + Send + 'static) -> Result<Option<T>> {
        let gone = || Error::new(ErrorKind::Cancelled, "this wait has ended, or is the parent process's");
        if !self.is_queued() {
            return Err(gone());
        }
        self.driver.with(|scheduler| scheduler.arrive(self.seat));
        let Some((ending, waited)) = self.driver.with(|scheduler| scheduler.collect(self.seat, || Box::new(wake)))
        else {
            return if self.is_queued() { Ok(None) } else { Err(gone()) };
        };
        let (finish, ending) = (self.end().ok_or_else(gone)?, ending?);
        ask::count(ending.hold.operations(), &ending.outcomes, ending.source, ending.refusal.is_none(), waited);
        finish(ending).map(Some)
    }
}

impl<T> Waiter<T> {
    fn is_queued(&self) -> bool {
        std::ptr::eq(self.driver, Driver::of_this_process()) && lock(&self.finish).is_some()
    }

    fn end(&self) -> Option<Finish<T>> {
        lock(&self.finish).take()
    }

    /// Leaves the queue now, for a language in which a drop may come late.
    pub fn cancel(&self) {
        if self.is_queued() && self.end().is_some() {
            self.driver.with(|scheduler| scheduler.cancel(self.seat));
        }
    }
}

impl<T> Drop for Waiter<T> {
    fn drop(&mut self) {
        self.cancel();
    }
}

debug_by_name!(Waiter<T>);

impl Limiter {
    /// Joins the queue, unless the store is on this host, nobody waits for these keys, and `go` finds room.
    #[inline]
    pub(super) fn join<T: 'static>(
        &self,
        key: &Key<'_>,
        cost: &Cost,
        options: &WaitOptions,
        go: impl FnOnce(Operations<'_>) -> Call<Option<T>>,
        finish: fn(WaitEnd) -> Result<T>,
    ) -> Result<Wait<T>> {
        let driver = Driver::of_this_process();
        if !self.store().is_remote() && (!driver.has_lanes() || !self.is_waited_for(key)?) {
            let operations = ask::operations(self, key, cost, 0, |_| ask::look(options.priority))?;
            if let Call::Ready(Ok(Some(result))) = go(operations) {
                return Ok(Wait::Direct(Call::Ready(Ok(result))));
            }
        }
        // The queue works out from a limit when there will be room.
        let overridden = self.with_overrides_of(key);
        let limiter = overridden.as_ref().unwrap_or(self);
        let keys = limiter.queue_keys(key)?;
        let seat = driver.with(|scheduler| scheduler.join((limiter, key), &keys, cost.clone(), options));
        Ok(Wait::Queued(Waiter { driver, seat, finish: Mutex::new(Some(Box::new(finish))) }))
    }

    fn is_waited_for(&self, key: &Key<'_>) -> Result<bool> {
        let keys = self.queue_keys(key)?;
        Ok(Driver::of_this_process()
            .with(|scheduler| keys.iter().any(|(_, id)| scheduler.shared.keys.contains_key(id))))
    }

    pub(super) fn queue_keys<'a>(&'a self, key: &'a Key<'_>) -> Result<SmallVec<[(Operation<'a>, KeyId); 2]>> {
        let with_id = |peek| {
            let id = key_id(self.store(), &peek);
            (peek, id)
        };
        Ok(self.operations(key, |_| Action::Peek)?.into_iter().map(with_id).collect())
    }
}

/// The takes of a caller who has found room without queuing, counted as a wait of no length.
#[inline]
pub(super) fn found_room<'a>(whole: &Answer<'a>, policies: usize) -> Option<Answer<'a>> {
    let takes = ask::admitted(whole, policies)?;
    ask::count(takes.operations.iter(), takes.outcomes, takes.source, true, 0);
    Some(takes)
}
