//! The numbers that an algorithm works with.

use std::sync::Arc;

use super::alignment::Alignment;
use crate::base::clock::Micros;

/// The numbers are part of the script's protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Algorithm {
    TokenBucket = 1,
    LeakyBucket = 2,
    FixedWindow = 3,
    SlidingWindow = 4,
    /// go-zero's counter: a fixed window that counts refused takes too.
    Period = 5,
}

impl Algorithm {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::TokenBucket => "token-bucket",
            Self::LeakyBucket => "leaky-bucket",
            Self::FixedWindow => "fixed-window",
            Self::SlidingWindow => "sliding-window",
            Self::Period => "period",
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Quota {
    pub algorithm: Algorithm,
    pub limit: u64,
    /// The most that can be in use at once: a token bucket's burst, else the limit.
    pub capacity: u64,
    /// For a calendar unit, its usual length.
    pub window: Micros,
    pub alignment: Option<Arc<Alignment>>,
}
