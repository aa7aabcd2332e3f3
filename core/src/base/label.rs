//! A policy's name, in a form that every decision can carry for nothing.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use once_cell::race::OnceBox;

use super::text::digest;

/// Names are kept for the life of the process, so that a clone touches no shared count. An app may
/// make names without end, so they compete for a fixed number of places.
#[derive(Clone)]
pub(crate) enum Label {
    Kept(&'static str),
    Counted(Arc<str>),
}

impl Label {
    pub(crate) fn new(name: &str) -> Self {
        static KEPT: [OnceBox<String>; 4096] = [const { OnceBox::new() }; 4096];
        let place = u128::from_le_bytes(digest(name.as_bytes())) as usize % KEPT.len();
        let kept = KEPT[place].get_or_init(|| Box::new(name.to_owned()));
        if kept == name { Self::Kept(kept) } else { Self::Counted(name.into()) }
    }
}

impl Deref for Label {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        match self {
            Self::Kept(name) => name,
            Self::Counted(name) => name,
        }
    }
}

impl PartialEq for Label {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Label {}

impl fmt::Debug for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        str::fmt(self, f)
    }
}
