//! Limiters, with their reservations and holds.

use napi_derive::napi;
use ratewell::bridge::{HoldCalls, LimiterCalls, ReservationCalls};
use ratewell::{Hold, Limiter, LimiterOptions, Reservation, WaitOptions};

use crate::arguments::{self, Arguments};
use crate::convert::{self, Cost, Keys, OrThrow, Place, Result, seconds};
use crate::handles::{self, Handle};
use crate::policy::{Limit, policies};
use crate::results::begin;
use crate::waiting;

#[napi(catch_unwind)]
pub fn limiter(
    limit: Limit,
    store: Option<Handle>,
    name: Option<String>,
    on_store_error: String,
    place: Option<Place>,
) -> Result<Handle> {
    let options = LimiterOptions {
        store: store.map(handles::cloned).transpose()?,
        name,
        on_store_error: on_store_error.parse().or_throw()?,
        place: place.map(Place::into),
    };
    Limiter::with_options(policies(limit)?, options).map(handles::hold).or_throw()
}

arguments::choices!(Operation: Take, Reserve, Refund, Peek, Usage, Reset, Block, Wait, Turn, Hold);

pub fn operate(mut arguments: Arguments<'_>) -> Result<Option<String>> {
    let (operation, limiter) = (Operation::ALL[arguments.word() as usize], handles::get::<Limiter>(arguments.word())?);
    let key = convert::read_key(&mut arguments).expect("an operation has a key");
    let cost = convert::read_cost(&mut arguments)?;
    match operation {
        Operation::Take => begin(limiter.begin_take(key, &cost)),
        Operation::Reserve => begin(limiter.begin_reserve(key, &cost)),
        Operation::Refund => begin(limiter.begin_refund(key, &cost)),
        Operation::Peek => begin(limiter.begin_peek(key)),
        Operation::Usage => begin(limiter.begin_usage(key)),
        Operation::Reset => begin(limiter.begin_reset(key)),
        Operation::Block => begin(limiter.begin_block(key, seconds("seconds", arguments.number())?)),
        Operation::Wait => waiting::write(limiter.begin_wait(&key, &cost, &read_options(arguments)?)),
        Operation::Turn => waiting::write(limiter.begin_turn(&key, &cost, &read_options(arguments)?)),
        Operation::Hold => waiting::write(limiter.begin_hold_within(&key, &cost, &read_options(arguments)?)),
    }
}

fn read_options(mut arguments: Arguments<'_>) -> Result<WaitOptions> {
    waiting::options(arguments.number(), arguments.number(), arguments.optional_text())
}

#[napi(catch_unwind)]
pub fn limiter_override(
    limiter: Handle,
    key: Keys,
    limit: Option<f64>,
    seconds: Option<f64>,
    policy: Option<String>,
) -> Result<Option<String>> {
    let new = ratewell::bridge::new_limit(limit, seconds).or_throw()?;
    begin(handles::get::<Limiter>(limiter)?.begin_override(convert::key(key), new, policy.as_deref()))
}

/// `charged` is a reservation or a hold.
#[napi(catch_unwind)]
pub fn settle(charged: Handle, actual: Cost) -> Result<Option<String>> {
    let actual = &convert::cost("actual", Some(actual))?;
    begin(match handles::find::<Reservation>(charged) {
        Some(reservation) => reservation.begin_settle(actual),
        None => handles::get::<Hold>(charged)?.begin_settle(actual),
    })
}

/// A hold that is dropped with its handle is released too.
#[napi(catch_unwind)]
pub fn release_hold(hold: Handle) -> Result<Option<String>> {
    begin(handles::get::<Hold>(hold)?.begin_release())
}
