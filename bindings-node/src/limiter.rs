//! Limiters, their reservations and their pacing.

use napi_derive::napi;
use ratewell::bridge::{LimiterCalls, ReservationCalls};
use ratewell::{Limiter, Reservation, bridge};

use crate::convert::{self, Cost, OrThrow, Result, seconds};
use crate::handles::{self, Handle};
use crate::policy::{Limit, policies};
use crate::results::begin;

#[napi(catch_unwind)]
pub fn limiter(limit: Limit, store: Option<Handle>, on_store_error: String, site: String) -> Result<Handle> {
    let limiter = ratewell::Limiter::with_options(
        policies(limit)?,
        ratewell::LimiterOptions {
            store: store.map(handles::cloned).transpose()?,
            place: Some(ratewell::Place::new(site, 0, 0)),
            ..Default::default()
        },
    );
    Ok(handles::hold(limiter.or_throw()?.on_store_error(on_store_error.parse().or_throw()?)))
}

#[napi(catch_unwind)]
pub fn limiter_store(limiter: Handle) -> Result<Handle> {
    Ok(handles::hold(handles::get::<Limiter>(limiter)?.store().clone()))
}

/// The commonest call, with as little to convert as can be.
#[napi(catch_unwind)]
pub fn take_default(limiter: Handle, key: napi::JsString<'_>) -> Result<()> {
    convert::with_text(key, |key| {
        begin(handles::get::<Limiter>(limiter)?.begin_take(key, &ratewell::Cost::Default)).map(drop)
    })
}

#[napi(catch_unwind)]
pub fn take(limiter: Handle, key: String, cost: Option<Cost>) -> Result<Option<String>> {
    begin(handles::get::<Limiter>(limiter)?.begin_take(&key, &convert::cost("cost", 1, cost)?))
}

#[napi(catch_unwind)]
pub fn reserve(limiter: Handle, key: String, cost: Option<Cost>) -> Result<Option<String>> {
    begin(handles::get::<Limiter>(limiter)?.begin_reserve(&key, &convert::cost("cost", 1, cost)?))
}

#[napi(catch_unwind)]
pub fn refund(limiter: Handle, key: String, cost: Option<Cost>) -> Result<Option<String>> {
    begin(handles::get::<Limiter>(limiter)?.begin_refund(&key, &convert::cost("cost", 1, cost)?))
}

#[napi(catch_unwind)]
pub fn peek(limiter: Handle, key: String) -> Result<Option<String>> {
    begin(handles::get::<Limiter>(limiter)?.begin_peek(&key))
}

#[napi(catch_unwind)]
pub fn reset(limiter: Handle, key: String) -> Result<Option<String>> {
    begin(handles::get::<Limiter>(limiter)?.begin_reset(&key))
}

#[napi(catch_unwind)]
pub fn block(limiter: Handle, key: String, span: f64) -> Result<Option<String>> {
    begin(handles::get::<Limiter>(limiter)?.begin_block(&key, seconds("seconds", span)?))
}

#[napi(catch_unwind)]
pub fn settle_reservation(reservation: Handle, actual: Cost) -> Result<Option<String>> {
    begin(handles::get::<Reservation>(reservation)?.begin_settle(&convert::cost("actual", 0, Some(actual))?))
}

#[napi(catch_unwind)]
pub fn pacer(limiter: Handle, key: String, cost: Option<Cost>, timeout: Option<f64>) -> Result<Handle> {
    let timeout = timeout.map_or(Ok(None), bridge::timeout).or_throw()?;
    Ok(handles::hold(bridge::Pacer::new(&*handles::get(limiter)?, &key, convert::cost("cost", 1, cost)?, timeout)))
}

#[napi(catch_unwind)]
pub fn attempt(pacer: Handle) -> Result<Option<String>> {
    begin(handles::get::<bridge::Pacer>(pacer)?.attempt())
}
