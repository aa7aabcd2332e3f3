//! A value over memory that a whole family shares.

use std::sync::Arc;

use super::family;
use super::segment::{self, Fill, Segment};
use super::segment_info::SegmentInfo;
use crate::base::error::{Error, Result};
use crate::base::per_process::PerProcess;

/// Each process opens it on first use. A forked child goes on with its parent's, which it
/// could not open again if it has become another user.
pub(crate) struct PerFamily<T>(PerProcess<Option<Arc<T>>>);

impl<T> PerFamily<T> {
    pub(crate) const fn new() -> Self {
        Self(PerProcess::new())
    }

    /// `None` if `open` could not share.
    #[inline]
    pub(crate) fn get_or_open(&self, open: impl Fn() -> Option<T>) -> Option<&T> {
        let inherit = || self.0.inherited().filter(|_| !family::stands_alone()).cloned().flatten();
        self.0.get_or_init(|| inherit().or_else(|| open().map(Arc::new))).as_deref()
    }
}

/// Opens this family's segment for `purpose`, and makes it if this is the first member to ask.
pub(crate) fn open_segment(purpose: &str, len: usize, info: SegmentInfo, fill: Fill<'_>) -> Result<Segment> {
    let head = family::head().ok_or_else(|| Error::store("workers share memory only on Linux, with /proc mounted"))?;
    segment::open_for_family(head, purpose, len, info, fill)
}
