//! Segments where there can be none: only Linux has the locks that survive their holder's death.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicU64;

use crate::base::error::{Error, Result};

pub(crate) const LOCK_BYTES: usize = 64;

pub(crate) enum Segment {}
pub(crate) struct Backing<'a>(&'a Segment);
pub(crate) type Held<'a> = &'a Segment;

fn unsupported<T>() -> Result<T> {
    Err(Error::store("shared memory stores need Linux; use Redis to share counters here"))
}

pub(crate) fn name_for_server(_pid: u32, _purpose: &str) -> Result<String> {
    unsupported()
}

pub(crate) fn remove_those_of_dead_servers() {}

pub(crate) fn remove(_name: &str) -> Result<()> {
    unsupported()
}

impl Backing<'_> {
    pub(crate) fn reserve(&self, _offset: usize, _len: usize) -> Result<()> {
        match *self.0 {}
    }
}

impl Segment {
    pub(crate) fn open(
        _name: &str,
        _len: usize,
        _max_keys: u64,
        _secret: u128,
        _init: impl Fn(&Self) -> Result<()>,
    ) -> Result<Self> {
        unsupported()
    }

    pub(crate) fn open_words(_name: &str, _len: usize) -> Result<&'static [AtomicU64]> {
        unsupported()
    }

    pub(crate) fn secret(&self) -> u128 {
        match *self {}
    }

    pub(crate) fn base(&self) -> *mut u8 {
        match *self {}
    }

    pub(crate) fn backing(&self, _start: usize) -> Backing<'_> {
        Backing(self)
    }

    pub(crate) unsafe fn init_lock(&self, _offset: usize) -> Result<()> {
        match *self {}
    }

    pub(crate) unsafe fn lock(&self, _offset: usize) -> Result<(Held<'_>, bool)> {
        match *self {}
    }
}
