//! Holding slots. A hold that JavaScript lets go of is dropped with its handle, which releases it.

use std::time::Duration;

use napi_derive::napi;
use ratewell::Hold;
use ratewell::bridge::{self, HeldCalls, ReservationCalls, Turn, Waiter};

use crate::convert::{self, Cost, Keys, OrThrow, Result};
use crate::handles::{self, Handle};
use crate::results::{Field, Outcome, Results, begin};

#[napi(catch_unwind)]
pub fn waiter(limiter: Handle, key: Keys, cost: Option<Cost>, timeout: f64) -> Result<Handle> {
    let timeout = bridge::timeout(timeout).or_throw()?.unwrap_or(Duration::MAX);
    Ok(handles::hold(Waiter::new(&*handles::get(limiter)?, convert::key(key), convert::cost("cost", cost)?, timeout)))
}

#[napi(catch_unwind)]
pub fn attempt_hold(waiter: Handle) -> Result<Option<String>> {
    begin(handles::get::<Waiter>(waiter)?.attempt())
}

#[napi(catch_unwind)]
pub fn settle_hold(hold: Handle, actual: Cost) -> Result<Option<String>> {
    begin(handles::get::<Hold>(hold)?.begin_settle(&convert::cost("actual", Some(actual))?))
}

#[napi(catch_unwind)]
pub fn release_hold(hold: Handle) -> Result<Option<String>> {
    begin(handles::get::<Hold>(hold)?.begin_release())
}

impl Outcome for Turn<Hold> {
    fn write(self, results: &mut Results) -> Result<Option<String>> {
        results.set_decision(self.decision.as_ref().map(|hold| &***hold));
        results.set(Field::Pause, self.sleep.as_secs_f64());
        results.set(Field::Handle, self.decision.map_or(-1.0, |hold| handles::hold(hold).into()));
        Ok(None)
    }
}
