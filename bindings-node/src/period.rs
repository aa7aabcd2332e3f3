//! go-zero's `PeriodLimit`.

use napi_derive::napi;
use ratewell::PeriodLimit;
use ratewell::bridge::{self, PeriodLimitCalls};

use crate::convert::{OrThrow, Result, seconds, whole};
use crate::handles::{self, Handle};
use crate::results::begin;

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
pub fn period_take(limit: Handle, key: String) -> Result<Option<String>> {
    begin(handles::get::<PeriodLimit>(limit)?.begin_take(&key))
}

#[napi(catch_unwind)]
pub fn period_peek(limit: Handle, key: String) -> Result<Option<String>> {
    begin(handles::get::<PeriodLimit>(limit)?.begin_peek(&key))
}

#[napi(catch_unwind)]
pub fn period_reset(limit: Handle, key: String) -> Result<Option<String>> {
    begin(handles::get::<PeriodLimit>(limit)?.begin_reset(&key))
}
