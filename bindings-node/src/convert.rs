//! JavaScript's values as the core's, and the core's errors as JavaScript's.

use std::time::Duration;

use napi::Either;
use napi_derive::napi;
use ratewell::{TrustedProxies, bridge};

use crate::arguments::{ABSENT, Arguments, SINGLE};

/// The error's `code` is its kind, by which JavaScript picks a class, and whether it is transient.
pub type Result<T> = napi::Result<T, String>;

pub trait OrThrow<T> {
    fn or_throw(self) -> Result<T>;
}

impl<T> OrThrow<T> for ratewell::Result<T> {
    fn or_throw(self) -> Result<T> {
        self.map_err(|error| napi::Error::new(format!("{:?} {}", error.kind(), error.is_transient()), error))
    }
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

/// As [`cost`], from a quick call's arguments.
pub fn read_cost(arguments: &mut Arguments<'_>) -> Result<ratewell::Cost> {
    match arguments.word() as i32 {
        ABSENT => Ok(ratewell::Cost::Default),
        SINGLE => cost("cost", Some(Either::A(arguments.number()))),
        count => {
            let named =
                (0..count).map(|_| NamedCost { policy: arguments.text().to_owned(), units: arguments.number() });
            cost("cost", Some(Either::B(named.collect())))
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

pub fn key(keys: Keys) -> ratewell::Key<'static> {
    match keys {
        Either::A(key) => key.into(),
        Either::B(named) => ratewell::Key::ByPolicy(named),
    }
}

pub fn read_key<'a>(arguments: &mut Arguments<'a>) -> Option<ratewell::Key<'a>> {
    Some(match arguments.optional_word()? as i32 {
        SINGLE => arguments.text().into(),
        count => {
            ratewell::Key::ByPolicy((0..count).map(|_| (arguments.text().into(), arguments.text().into())).collect())
        }
    })
}

#[napi(object, object_to_js = false)]
pub struct Place {
    pub file: String,
    pub line: u32,
    pub column: u32,
    pub bundle: Option<String>,
}

impl From<Place> for ratewell::Place {
    fn from(Place { file, line, column, bundle }: Place) -> Self {
        bundle.iter().fold(Self::new(file, line, column), |place, bundle| place.in_bundle(bundle))
    }
}
