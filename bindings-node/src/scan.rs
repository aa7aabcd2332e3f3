//! Work that goes through all of a store's keys.

use napi::bindgen_prelude::AsyncTask;
use napi::{Either, Env, JsError, Task};
use napi_derive::napi;
use ratewell::bridge::GateCalls;
use ratewell::{Gate, Limiter, Standing, Store};
use serde_json::{Value, json};

use crate::convert::{OrThrow, Result, whole};
use crate::handles::{self, Handle};

pub struct Scan(Box<dyn Fn() -> ratewell::Result<Value> + Send>);

/// JSON, or a promise of it.
pub type Scanned = Either<String, AsyncTask<Scan>>;

/// Redis is scanned on the thread pool. A local store is read here, since a test's thread has a table of its own.
pub fn on(store: Store, work: impl Fn() -> ratewell::Result<Value> + Send + 'static) -> Result<Scanned> {
    match store.is_remote() {
        true => Ok(Either::B(AsyncTask::new(Scan(Box::new(work))))),
        false => Ok(Either::A(work().or_throw()?.to_string())),
    }
}

impl Task for Scan {
    type Output = Result<Value>;
    type JsValue = String;

    fn compute(&mut self) -> napi::Result<Self::Output> {
        Ok(self.0().or_throw())
    }

    fn resolve(&mut self, env: Env, output: Self::Output) -> napi::Result<String> {
        output.map(|value| value.to_string()).map_err(|error| JsError::from(error).into_unknown(env).into())
    }
}

fn row(row: Standing) -> Value {
    json!({
        "policy": row.policy(),
        "key": row.key(),
        "used": row.used(),
        "limit": row.limit().unwrap_or_default(),
        "remaining": row.remaining().unwrap_or_default(),
        "refused": row.refused(),
        "shadow": row.shadow(),
        "blockedFor": row.blocked_for().unwrap_or_default().as_secs_f64(),
        "overriddenFor": row.overridden_for().unwrap_or_default().as_secs_f64(),
        "resetAfter": row.reset_after().as_secs_f64(),
    })
}

#[napi(catch_unwind, ts_return_type = "string | Promise<string>")]
pub fn limiter_top(limiter: Handle, count: f64) -> Result<Scanned> {
    let (limiter, count): (Limiter, _) = (handles::cloned(limiter)?, whole("count", 0, count)? as usize);
    on(limiter.store().clone(), move || Ok(limiter.top(count)?.into_iter().map(row).collect()))
}

#[napi(catch_unwind, ts_return_type = "string | Promise<string>")]
pub fn gate_top(gate: Handle, count: f64, has_plans: bool) -> Result<Scanned> {
    let (gate, count): (Gate, _) = (handles::cloned(gate)?, whole("count", 0, count)? as usize);
    on(gate.store(), move || Ok(gate.top_with_plans(count, has_plans)?.into_iter().map(row).collect()))
}
