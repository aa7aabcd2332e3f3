//! Text from a request, which need not be UTF-8.

use std::borrow::Cow;

use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::PyBytes;

use crate::convert::{self, Object};

/// Bytes that belong to a Python object where they can.
pub enum Bytes {
    Text(PyBackedStr),
    Binary(PyBackedBytes),
    Own(Vec<u8>),
}

impl Bytes {
    pub fn of(name: &str, value: Object<'_>) -> PyResult<Self> {
        let value = match value.cast_into::<PyBytes>() {
            Ok(bytes) => return Ok(Self::Binary(bytes.into())),
            Err(other) => other.into_inner(),
        };
        value.extract().map(Self::Text).or_else(|_| Ok(Self::Own(convert::text(name, &value)?.into_owned().into())))
    }

    /// WSGI keeps each byte in a character of its own.
    pub fn of_wsgi(value: Object<'_>) -> PyResult<Self> {
        let bytes = Self::of("a header", value)?;
        if bytes.as_ref().is_ascii() {
            return Ok(bytes);
        }
        let narrowed = bytes.text().chars().map(u8::try_from).collect::<Result<_, _>>();
        Ok(narrowed.map_or(bytes, Self::Own))
    }

    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) => Cow::Borrowed(text),
            bytes => String::from_utf8_lossy(bytes.as_ref()),
        }
    }
}

impl Default for Bytes {
    fn default() -> Self {
        Self::Own(Vec::new())
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Binary(bytes) => bytes,
            Self::Own(bytes) => bytes,
        }
    }
}
