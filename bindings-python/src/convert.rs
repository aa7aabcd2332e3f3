//! Python's values as the core's, and the core's errors as Python's.

use std::borrow::Cow;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDelta, PyInt, PyList, PyMapping, PyString, PyTuple};
use ratewell::{ConfigValue, Cost, Error, Key, Place, TrustedProxies, bridge};

use crate::constants::constants;

pub type Object<'py> = Bound<'py, PyAny>;

#[cold]
fn exception(error: &Error) -> PyErr {
    Python::attach(|py| {
        let raised = PyErr::from_type(constants().error_class(error.kind()).bind(py).clone(), error.to_string());
        raised.value(py).setattr("is_transient", error.is_transient()).err().unwrap_or(raised)
    })
}

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for ratewell::Result<T> {
    #[inline]
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| exception(&error))
    }
}

/// Names the value's type only, as the value may be a secret.
#[cold]
pub fn wrong_type(name: &str, wanted: &str, value: &Object<'_>) -> PyErr {
    let found = value.get_type().name().map(|name| name.to_string()).unwrap_or_default();
    exception(&Error::config(format!("{name} must be {wanted}, not {found}")))
}

/// A lone surrogate, which UTF-8 cannot hold, becomes its escape, so that such strings stay distinct.
#[inline]
pub fn text<'a>(name: &str, value: &'a Object<'_>) -> PyResult<Cow<'a, str>> {
    let string = value.cast::<PyString>().map_err(|_| wrong_type(name, "a str", value))?;
    string.to_str().map(Cow::Borrowed).or_else(|_| {
        let bytes: Vec<u8> = string.call_method1("encode", ("utf-8", "backslashreplace"))?.extract()?;
        Ok(String::from_utf8_lossy(&bytes).into_owned().into())
    })
}

pub fn optional_text(name: &str, value: Option<&Object<'_>>) -> PyResult<Option<String>> {
    value.map(|value| text(name, value).map(Cow::into_owned)).transpose()
}

#[inline]
pub fn key<'a>(value: &'a Object<'_>) -> PyResult<Cow<'a, str>> {
    name("key", value)
}

/// A key or a group. Other objects are refused: their `str` may hold an address, which would make each a new one.
#[inline]
pub fn name<'a>(what: &str, value: &'a Object<'_>) -> PyResult<Cow<'a, str>> {
    if value.is_instance_of::<PyString>() {
        return text(what, value);
    }
    let is_integer = value.is_instance_of::<PyInt>() && !value.is_instance_of::<PyBool>();
    if is_integer || value.is_instance(&value.py().import("uuid")?.getattr("UUID")?)? {
        return Ok(value.str()?.to_string().into());
    }
    Err(wrong_type(what, "a str, an int or a UUID", value))
}

/// One key, or a mapping with a key for each policy.
#[inline(always)]
pub fn keys<'a>(value: &'a Object<'_>) -> PyResult<Key<'a>> {
    match value.cast_exact::<PyString>().map(PyStringMethods::to_str) {
        Ok(Ok(key)) => Ok(Key::One(key.into())),
        _ => keys_of_any_type(value),
    }
}

fn keys_of_any_type<'a>(value: &'a Object<'_>) -> PyResult<Key<'a>> {
    if value.is_instance_of::<PyString>() || value.is_instance_of::<PyInt>() || value.cast::<PyMapping>().is_err() {
        return key(value).map(Key::One);
    }
    let owned = |(policy, each): (Object<'_>, Object<'_>)| {
        Ok((text("a policy's name", &policy)?.into_owned(), key(&each)?.into_owned()))
    };
    pairs("key", value)?.into_iter().map(owned).collect::<PyResult<_>>().map(Key::ByPolicy)
}

#[inline]
pub fn number(name: &str, value: &Object<'_>) -> PyResult<f64> {
    match value.extract() {
        Ok(number) if !value.is_instance_of::<PyBool>() => Ok(number),
        Err(_) if value.is_instance_of::<PyInt>() => Ok(f64::INFINITY),
        _ => Err(wrong_type(name, "a number", value)),
    }
}

#[inline]
pub fn whole(name: &str, least: u64, value: &Object<'_>) -> PyResult<u64> {
    bridge::whole(name, least, number(name, value)?).or_raise()
}

/// A number of seconds, a `timedelta`, or text such as `15m`.
pub fn seconds(name: &str, value: &Object<'_>) -> PyResult<f64> {
    if value.is_instance_of::<PyString>() {
        return bridge::parse_seconds(name, &text(name, value)?).or_raise();
    }
    if value.is_instance_of::<PyDelta>() { value.call_method0("total_seconds")?.extract() } else { number(name, value) }
}

pub fn duration(name: &str, value: &Object<'_>) -> PyResult<Duration> {
    bridge::seconds(name, seconds(name, value)?).or_raise()
}

pub fn timeout(value: Option<&Object<'_>>) -> PyResult<Option<Duration>> {
    value.map_or(Ok(None), |value| bridge::timeout(seconds("timeout", value)?).or_raise())
}

#[inline(always)]
pub fn cost(name: &str, value: Option<&Object<'_>>) -> PyResult<Cost> {
    value.map_or(Ok(Cost::Default), |value| given_cost(name, value))
}

fn given_cost(name: &str, value: &Object<'_>) -> PyResult<Cost> {
    if value.is_instance_of::<PyInt>() || value.cast::<PyMapping>().is_err() {
        return whole(name, 0, value).map(Cost::Each);
    }
    let named = pairs(name, value)?
        .into_iter()
        .map(|(policy, units)| Ok((text("a policy's name", &policy)?.into_owned(), whole(name, 0, &units)?)));
    named.collect::<PyResult<_>>().map(Cost::ByPolicy)
}

/// The items of a mapping, or a list of pairs.
pub fn pairs<'py>(name: &str, value: &Object<'py>) -> PyResult<Vec<(Object<'py>, Object<'py>)>> {
    let items = if value.hasattr("items")? { value.call_method0("items")? } else { value.clone() };
    let pair = |item: PyResult<Object<'py>>| item?.extract().map(|[first, second]: [_; 2]| (first, second));
    let pairs = items.try_iter().and_then(|items| items.map(pair).collect());
    pairs.map_err(|_| wrong_type(name, "a mapping or a list of pairs", value))
}

/// The items of a list. Anything else, and a string in particular, is a list of one.
pub fn items<'py>(value: &Object<'py>) -> PyResult<Vec<Object<'py>>> {
    match value.try_iter() {
        Ok(items) if !value.is_instance_of::<PyString>() => items.collect(),
        _ => Ok(vec![value.clone()]),
    }
}

/// An iterable as a list, which is read with no iterator object. Mostly it is one already.
#[inline]
pub fn list<'py>(value: &Object<'py>) -> PyResult<Bound<'py, PyList>> {
    match value.cast_exact::<PyList>() {
        Ok(list) => Ok(list.clone()),
        Err(_) => Ok(value.py().get_type::<PyList>().call1((value,))?.cast_into()?),
    }
}

/// An item of a pair, which mostly is a tuple.
#[inline]
pub fn item_at<'py>(pair: &Object<'py>, index: usize) -> PyResult<Object<'py>> {
    pair.cast_exact::<PyTuple>().map_or_else(|_| pair.get_item(index), |tuple| tuple.get_item(index))
}

pub fn words(name: &str, value: &Object<'_>) -> PyResult<Vec<String>> {
    items(value)?.iter().map(|word| text(name, word).map(Cow::into_owned)).collect()
}

pub fn trusted_proxies(value: Option<&Object<'_>>) -> PyResult<Option<TrustedProxies>> {
    let read = |value: &Object<'_>| match value.is_instance_of::<PyInt>() {
        true => TrustedProxies::hops(whole("trusted_proxies", 0, value)?).or_raise(),
        false => TrustedProxies::networks(words("trusted_proxies", value)?).or_raise(),
    };
    value.map(read).transpose()
}

pub fn place((file, line, column): (Object<'_>, u32, u32)) -> PyResult<Place> {
    Ok(Place::new(text("a place's file", &file)?, line, column))
}

/// Copies a config's mapping, and counts what it has made of it.
#[derive(Default)]
pub struct ConfigCopier {
    values: usize,
    bytes: usize,
}

impl ConfigCopier {
    /// What is no container is its text, as it would be in YAML.
    pub fn copy(&mut self, value: &Object<'_>, depth: usize) -> PyResult<ConfigValue> {
        self.values += 1;
        if depth > ConfigValue::DEEPEST {
            return Err(exception(&Error::config(
                "the config must be plain data, but it contains itself or is too deep",
            )));
        }
        if self.values > ConfigValue::MOST_VALUES || self.bytes > ConfigValue::MOST_BYTES {
            return Err(exception(&Error::config(
                "the config is too large, with each shared part counted at each use",
            )));
        }
        Ok(if value.is_none() {
            ConfigValue::Null
        } else if value.is_instance_of::<PyString>() {
            self.text(value)?.into()
        } else if value.is_instance_of::<PyBool>() {
            value.is_truthy()?.into()
        } else if value.is_instance_of::<PyDelta>() {
            seconds("a duration", value)?.into()
        } else if value.is_instance_of::<PyInt>() {
            // An `IntEnum`, such as an HTTP status, may print as its name.
            self.text(value.call_method0("__int__")?.str()?.as_any())?.into()
        } else if value.cast::<PyMapping>().is_ok() {
            let entry = |(name, each): (Object<'_>, Object<'_>)| {
                Ok((self.text(name.str()?.as_any())?, self.copy(&each, depth + 1)?))
            };
            ConfigValue::Map(pairs("the config", value)?.into_iter().map(entry).collect::<PyResult<_>>()?)
        } else if value.len().is_ok() && !value.is_instance_of::<PyBytes>() {
            // One by one, as a `range` may be of any length.
            let mut copies = Vec::new();
            for item in value.try_iter().map_err(|_| wrong_type("a config's value", "plain data", value))? {
                copies.push(self.copy(&item?, depth + 1)?);
            }
            ConfigValue::List(copies)
        } else {
            self.text(value.str()?.as_any())?.into()
        })
    }

    fn text(&mut self, string: &Object<'_>) -> PyResult<String> {
        text("a config's text", string).inspect(|text| self.bytes += text.len()).map(Cow::into_owned)
    }
}

/// `Class(field=value, ...)`.
pub fn repr(object: &Object<'_>, fields: &[&str]) -> PyResult<String> {
    let fields = fields.iter().map(|field| Ok(format!("{field}={}", object.getattr(field)?.repr()?)));
    Ok(format!("{}({})", object.get_type().name()?, fields.collect::<PyResult<Vec<_>>>()?.join(", ")))
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
