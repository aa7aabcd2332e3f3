//! Segments where there can be none: only Linux has the locks that survive their holder's death.
#![allow(unsafe_code)]

use std::fs::File;
use std::sync::atomic::AtomicU64;

use super::segment_info::SegmentInfo;
use crate::base::error::{Error, Result};

pub(crate) enum Segment {}
pub(crate) type RobustGuard<'a> = &'a Segment;
pub(crate) type Fill<'a> = &'a dyn Fn(&Segment) -> Result<()>;

/// No process is found here, so none has a family.
pub(crate) struct Head {
    pub is_this_process: bool,
}

impl Head {
    pub(super) fn alone() -> Option<Self> {
        None
    }

    pub(super) fn find(_worker: u32, _alone: u32) -> Option<Self> {
        None
    }
}

pub(crate) struct Found {
    pub name: String,
    pub head: Option<(u32, String)>,
    pub segment: Segment,
}

fn unsupported<T>() -> Result<T> {
    Err(Error::store("shared memory stores need Linux; use Redis to share counters here"))
}

pub(crate) fn open_named(_name: &str, _len: usize, _: SegmentInfo, _: Fill<'_>) -> Result<Segment> {
    unsupported()
}

pub(crate) fn open_existing(_name: &str) -> Result<Option<Segment>> {
    unsupported()
}

pub(crate) fn read_named(_name: &str) -> Option<File> {
    None
}

pub(crate) fn remove_named(_name: &str) -> Result<()> {
    unsupported()
}

pub(crate) fn open_for_family(
    _head: &Head,
    _purpose: &str,
    _len: usize,
    _: SegmentInfo,
    _: Fill<'_>,
) -> Result<Segment> {
    unsupported()
}

pub(crate) fn take_over(_head: &Head) {}

pub(crate) fn is_for(_name: &str, _purpose: &str) -> bool {
    false
}

pub(crate) fn find_running(_wanted: impl Fn(&str) -> bool) -> Vec<Found> {
    Vec::new()
}

impl Segment {
    pub(crate) fn try_clone(&self) -> Result<Self> {
        match *self {}
    }

    pub(crate) fn expect_len(&self, _len: usize) -> Result<()> {
        match *self {}
    }

    pub(crate) fn info(&self) -> SegmentInfo {
        match *self {}
    }

    pub(crate) fn base(&self) -> *mut u8 {
        match *self {}
    }

    pub(crate) fn reserve(&self, _offset: usize, _len: usize) -> Result<()> {
        match *self {}
    }

    pub(crate) fn write_beyond(&self, _offset: usize, _bytes: &[u8]) -> Result<()> {
        match *self {}
    }

    pub(crate) fn read_beyond(&self, _offset: usize, _bytes: &mut [u8]) -> Result<()> {
        match *self {}
    }

    pub(crate) fn spare_words(&self) -> &[AtomicU64; 2] {
        match *self {}
    }

    pub(crate) unsafe fn words(&self, _offset: usize, _len: usize) -> &[AtomicU64] {
        match *self {}
    }

    pub(crate) unsafe fn init_lock(&self, _offset: usize) -> Result<()> {
        match *self {}
    }

    pub(crate) unsafe fn lock(&self, _offset: usize) -> Result<(RobustGuard<'_>, bool)> {
        match *self {}
    }
}
