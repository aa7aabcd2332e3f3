//! The stores, and the clock that tests give them.

use napi_derive::napi;
use ratewell::bridge::StoreCalls;
use ratewell::{Gate, Limiter, ManualClock, MemoryOptions, MemoryStore, RedisOptions, RedisStore, SharedStore, Store};

use crate::convert::{OrThrow, Result, seconds, whole};
use crate::handles::{self, Handle};
use crate::{memory, results};

#[napi(catch_unwind)]
pub fn manual_clock(unix_seconds: f64) -> Result<Handle> {
    ManualClock::new(seconds("unixSeconds", unix_seconds)?).map(handles::hold).or_throw()
}

/// Moves the clock, and gives its new time.
#[napi(catch_unwind)]
pub fn advance_clock(clock: Handle, seconds: f64) -> Result<f64> {
    let clock = handles::get::<ManualClock>(clock)?;
    clock.shift(seconds).map(|()| clock.now().as_secs_f64()).or_throw()
}

fn hold(store: ratewell::Result<impl Into<Store>>) -> Result<Handle> {
    store.map(|store| handles::hold(store.into())).or_throw()
}

fn memory_options(clock: Option<Handle>, max_keys: Option<f64>) -> Result<MemoryOptions> {
    let mut options = MemoryOptions::default();
    options.max_keys = max_keys.map_or(Ok(options.max_keys), |max_keys| whole("maxKeys", 1, max_keys))?;
    options.clock = clock.map(handles::cloned).transpose()?;
    Ok(options)
}

#[napi(catch_unwind)]
pub fn memory_store(clock: Option<Handle>, max_keys: Option<f64>) -> Result<Handle> {
    let store = MemoryStore::with_options(memory_options(clock, max_keys)?).or_throw()?;
    hold(Ok(store.clone())).inspect(|&handle| memory::watch(handle, store))
}

#[napi(catch_unwind)]
pub fn shared_store(name: String, clock: Option<Handle>, max_keys: Option<f64>) -> Result<Handle> {
    hold(SharedStore::with_options(&name, memory_options(clock, max_keys)?))
}

#[napi(catch_unwind)]
pub fn remove_shared_store(name: String) -> Result<()> {
    SharedStore::remove(&name).or_throw()
}

/// It takes the handle of the `credentials` over.
#[napi(catch_unwind)]
pub fn redis_store(
    url: String,
    prefix: Option<String>,
    timeout: Option<f64>,
    clock: Option<Handle>,
    credentials: Option<Handle>,
) -> Result<Handle> {
    let (provider, usual) = (credentials.map(handles::cloned).transpose()?, RedisOptions::default());
    credentials.into_iter().for_each(handles::release);
    let options = RedisOptions {
        prefix: prefix.unwrap_or(usual.prefix),
        timeout: timeout.map_or(Ok(usual.timeout), |timeout| seconds("timeout", timeout))?,
        clock: clock.map(handles::cloned).transpose()?,
        credentials: provider,
    };
    hold(RedisStore::with_options(&url, options))
}

/// `user` is a limiter, a gate or a store.
fn store(user: Handle) -> Result<Store> {
    let of_limiter = handles::find::<Limiter>(user).map(|limiter| limiter.store().clone());
    of_limiter
        .or_else(|| handles::find::<Gate>(user).map(|gate| gate.store()))
        .map_or_else(|| handles::cloned(user), Ok)
}

#[napi(catch_unwind)]
pub fn store_of(user: Handle) -> Result<Handle> {
    store(user).map(handles::hold)
}

#[napi(catch_unwind)]
pub fn is_remote(user: Handle) -> Result<bool> {
    Ok(store(user)?.is_remote())
}

#[napi(catch_unwind)]
pub fn ping(store: Handle) -> Result<Option<String>> {
    results::begin(handles::get::<Store>(store)?.begin_ping())
}

#[napi(catch_unwind)]
pub fn describe_store(store: Handle) -> Result<String> {
    Ok(format!("{:?}", handles::get::<Store>(store)?))
}
