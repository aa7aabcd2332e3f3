//! The functions that run for every take or request.
//!
//! napi's wrappers and conversions cost more than a decision does. These have neither: they read `arguments`, write
//! `results`, and seldom return anything.

use std::panic::catch_unwind;
use std::ptr::null_mut;

use napi::bindgen_prelude::{Function, ToNapiValue, panic_to_error};
use napi::{Env, JsError, sys};
use napi_derive::napi;

use crate::convert::Result;
use crate::{arguments, check, inbox, limiter};

macro_rules! quick {
    ($env:ident, $body:path) => {{
        extern "C" fn callback(env: sys::napi_env, _: sys::napi_callback_info) -> sys::napi_value {
            match catch_unwind(|| arguments::read($body)) {
                Ok(Ok(None)) => null_mut(),
                other => return_slowly(env, other),
            }
        }
        $env.create_function(stringify!($body), callback)?
    }};
}

/// `limiter::operate`, `check::check`, `inbox::send` and `inbox::receive`.
#[napi(catch_unwind, ts_return_type = "Array<() => string | undefined>")]
pub fn quick_functions(env: &Env) -> napi::Result<Vec<Function<'_, (), ()>>> {
    Ok(vec![
        quick!(env, limiter::operate),
        quick!(env, check::check),
        quick!(env, inbox::send),
        quick!(env, inbox::receive),
    ])
}

#[cold]
#[allow(unsafe_code)]
fn return_slowly(env: sys::napi_env, result: std::thread::Result<Result<Option<String>>>) -> sys::napi_value {
    let foreign = |error: napi::Error| napi::Error::new(error.status.to_string(), error.reason.clone());
    let text = result.unwrap_or_else(|panic| Err(foreign(panic_to_error(panic))));
    // SAFETY: `env` is that of the call in progress.
    unsafe {
        text.and_then(|text| ToNapiValue::to_napi_value(env, text).map_err(foreign)).unwrap_or_else(|error| {
            JsError::from(error).throw_into(env);
            null_mut()
        })
    }
}
