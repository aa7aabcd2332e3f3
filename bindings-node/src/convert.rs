//! JavaScript's values as the core's, and the core's errors as JavaScript's.

use std::time::Duration;

use napi::{Either, JsString, JsValue};
use napi_derive::napi;
use ratewell::{TrustedProxies, bridge};

/// The error's `code` is its kind, by which JavaScript picks a class.
pub type Result<T> = napi::Result<T, String>;

pub trait OrThrow<T> {
    fn or_throw(self) -> Result<T>;
}

impl<T> OrThrow<T> for ratewell::Result<T> {
    #[inline]
    fn or_throw(self) -> Result<T> {
        self.map_err(|error| napi::Error::new(format!("{:?}", error.kind()), error))
    }
}

/// Lends a string to `read`. napi's own conversion walks it twice and allocates, which is a tenth of a take.
#[inline]
#[allow(unsafe_code)]
pub fn with_text<T>(text: JsString<'_>, read: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    let (mut buffer, mut len, raw) = ([0; 128], 0, text.value());
    // SAFETY: the value is live during this call, and Node writes no more than the length that it is given.
    let status = unsafe {
        napi::sys::napi_get_value_string_utf8(raw.env, raw.value, buffer.as_mut_ptr().cast(), buffer.len(), &mut len)
    };
    // Node ends with a NUL and cuts between characters, so a string that was cut leaves under five bytes free.
    if status == napi::sys::Status::napi_ok && len + 5 <= buffer.len() {
        // SAFETY: Node writes UTF-8, with lone surrogates replaced.
        return read(unsafe { str::from_utf8_unchecked(&buffer[..len]) });
    }
    let whole = text.into_utf8().and_then(|text| text.into_owned());
    read(&whole.map_err(|error| napi::Error::new(String::new(), error))?)
}

pub fn whole(name: &str, least: u64, value: f64) -> Result<u64> {
    bridge::whole(name, least, value).or_throw()
}

pub fn seconds(name: &str, value: f64) -> Result<Duration> {
    bridge::seconds(name, value).or_throw()
}

#[napi(object, object_to_js = false)]
pub struct NamedCost {
    pub policy: String,
    pub units: f64,
}

#[napi]
pub type Cost = Either<f64, Vec<NamedCost>>;

#[inline]
pub fn cost(name: &str, value: Option<Cost>) -> Result<ratewell::Cost> {
    match value {
        None => Ok(ratewell::Cost::Default),
        Some(Either::A(units)) => whole(name, 0, units).map(ratewell::Cost::Each),
        Some(Either::B(named)) => {
            let named = named.into_iter().map(|cost| Ok((cost.policy, whole(name, 0, cost.units)?)));
            named.collect::<Result<_>>().map(ratewell::Cost::ByPolicy)
        }
    }
}

pub fn trusted_proxies(value: Option<Either<f64, Vec<String>>>) -> Result<Option<TrustedProxies>> {
    let read = |value: Either<f64, Vec<String>>| match value {
        Either::A(hops) => TrustedProxies::hops(whole("trusted_proxies", 0, hops)?).or_throw(),
        Either::B(networks) => TrustedProxies::networks(networks).or_throw(),
    };
    value.map(read).transpose()
}

/// One key, or each policy's name and key.
#[napi]
pub type Keys = Either<String, Vec<(String, String)>>;

#[inline]
pub fn key(keys: Keys) -> ratewell::Key<'static> {
    match keys {
        Either::A(key) => key.into(),
        Either::B(named) => ratewell::Key::ByPolicy(named),
    }
}

#[napi(object, object_to_js = false)]
pub struct Place {
    pub file: String,
    pub line: u32,
    pub column: u32,
}

impl From<Place> for ratewell::Place {
    fn from(Place { file, line, column }: Place) -> Self {
        Self::new(file, line, column)
    }
}
