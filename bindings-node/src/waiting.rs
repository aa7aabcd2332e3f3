//! Callers in the core's queue. `waiting.ts` is the other end.

use napi_derive::napi;
use ratewell::bridge::{self, Wait};
use ratewell::{Limiter, WaitOptions};

use crate::convert::{self, Keys, OrThrow, Result};
use crate::handles::{self, Handle};
use crate::results::{self, Field, Outcome, Results, begin};

trait AnyWaiter {
    fn next(&self) -> Result<Option<String>>;

    fn cancel(&self);
}

impl<T: Outcome> AnyWaiter for bridge::Waiter<T> {
    fn next(&self) -> Result<Option<String>> {
        begin(self.next())
    }

    fn cancel(&self) {
        self.cancel();
    }
}

pub fn options(timeout: f64, priority: f64, group: Option<&str>) -> Result<WaitOptions> {
    let options = WaitOptions::from(bridge::timeout(timeout).or_throw()?);
    let options = options.priority(bridge::priority(priority).or_throw()?);
    Ok(group.map_or(options, |group| options.group(group)))
}

/// Writes the result, or no decision and the handle of a waiter.
pub fn write<T: Outcome>(wait: ratewell::Result<Wait<T>>) -> Result<Option<String>> {
    match wait.or_throw()? {
        Wait::Direct(call) => begin(call),
        Wait::Queued(waiter) => results::write(|results| {
            results.set(Field::Handle, handles::hold(Box::new(waiter) as Box<dyn AnyWaiter>));
            None::<T>.write(results)
        }),
    }
}

/// The result, or a call that gives no decision when it is time to ask again.
#[napi(catch_unwind)]
pub fn next_of_waiter(waiter: Handle) -> Result<Option<String>> {
    handles::get::<Box<dyn AnyWaiter>>(waiter)?.next()
}

/// Takes it out of the queue, and wakes it.
#[napi(catch_unwind)]
pub fn cancel_waiter(waiter: Handle) -> Result<()> {
    handles::get::<Box<dyn AnyWaiter>>(waiter)?.cancel();
    Ok(())
}

#[napi(catch_unwind)]
pub fn waiting(limiter: Handle, key: Keys) -> Result<f64> {
    Ok(handles::get::<Limiter>(limiter)?.waiting(convert::key(key)).or_throw()? as f64)
}

#[napi(catch_unwind)]
pub fn parse_seconds(name: String, text: String) -> Result<f64> {
    bridge::parse_seconds(&name, &text).or_throw()
}

impl<T: Outcome> Outcome for Option<T> {
    fn write(self, results: &mut Results) -> Result<Option<String>> {
        results.set_decision(None);
        self.map_or(Ok(None), |outcome| outcome.write(results))
    }
}
