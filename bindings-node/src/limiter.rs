//! `Limiter` and `PeriodLimit`.

use napi::Either;
use napi_derive::napi;
use ratewell::bridge::{LimiterCalls, PeriodLimitCalls, ReservationCalls};
use ratewell::{Limiter, PeriodLimit, Reservation, bridge};

use crate::convert::{self, Cost, OrThrow, Result, seconds, whole};
use crate::handles::{self, Handle};
use crate::policy::{Limit, policies};
use crate::results::begin;

#[napi(catch_unwind)]
pub fn limiter(limit: Limit, store: Option<Handle>, on_store_error: String, site: String) -> Result<Handle> {
    let limiter = bridge::limiter_made_at(Some(&site), policies(limit)?, store.map(handles::cloned).transpose()?);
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

/// `amount` is a cost or, for a block, seconds.
#[napi(catch_unwind)]
pub fn run_limiter(limiter: Handle, command: String, key: String, amount: Cost) -> Result<Option<String>> {
    let limiter = handles::get::<Limiter>(limiter)?;
    match (command.as_str(), amount) {
        ("take", cost) => begin(limiter.begin_take(&key, &convert::cost("cost", 1, cost)?)),
        ("reserve", cost) => begin(limiter.begin_reserve(&key, &convert::cost("cost", 1, cost)?)),
        ("refund", cost) => begin(limiter.begin_refund(&key, &convert::cost("cost", 1, cost)?)),
        ("block", Some(Either::A(span))) => begin(limiter.begin_block(&key, seconds("seconds", span)?)),
        ("reset", _) => begin(limiter.begin_reset(&key)),
        _ => begin(limiter.begin_peek(&key)),
    }
}

#[napi(catch_unwind)]
pub fn settle_reservation(reservation: Handle, actual: Cost) -> Result<Option<String>> {
    begin(handles::get::<Reservation>(reservation)?.begin_settle(&convert::cost("actual", 0, actual)?))
}

#[napi(catch_unwind)]
pub fn pacer(limiter: Handle, key: String, cost: Cost, timeout: Option<f64>) -> Result<Handle> {
    let timeout = timeout.map_or(Ok(None), bridge::timeout).or_throw()?;
    Ok(handles::hold(bridge::Pacer::new(&*handles::get(limiter)?, &key, convert::cost("cost", 1, cost)?, timeout)))
}

#[napi(catch_unwind)]
pub fn attempt(pacer: Handle) -> Result<Option<String>> {
    begin(handles::get::<bridge::Pacer>(pacer)?.attempt())
}

#[napi(catch_unwind)]
pub fn period_limit(
    period: f64,
    quota: f64,
    store: Handle,
    key_prefix: String,
    align: bool,
    timezone: Option<String>,
) -> Result<Handle> {
    let store: ratewell::Store = handles::cloned(store)?;
    let limit = PeriodLimit::new(seconds("period", period)?, whole("quota", 1, quota)?, store, &key_prefix);
    bridge::aligned(limit.or_throw()?, align, timezone.as_deref()).map(handles::hold).or_throw()
}

#[napi(catch_unwind)]
pub fn run_period_limit(limit: Handle, command: String, key: String) -> Result<Option<String>> {
    let limit = handles::get::<PeriodLimit>(limit)?;
    match &*command {
        "take" => begin(limit.begin_take(&key)),
        "reset" => begin(limit.begin_reset(&key)),
        _ => begin(limit.begin_peek(&key)),
    }
}
