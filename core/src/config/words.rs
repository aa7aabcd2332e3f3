//! The fields that take one of a few words, and what each word means.

use crate::algorithm::Algorithm;

/// `None` is a calendar.
pub(super) const ALGORITHMS: [(&str, Option<Algorithm>); 7] = [
    ("token-bucket", Some(Algorithm::TokenBucket)),
    ("leaky-bucket", Some(Algorithm::LeakyBucket)),
    ("fixed-window", Some(Algorithm::FixedWindow)),
    ("sliding-window", Some(Algorithm::SlidingWindow)),
    ("sliding-log", Some(Algorithm::SlidingLog)),
    ("calendar", None),
    ("concurrent", Some(Algorithm::Concurrent)),
];
/// Whether only failures count.
pub(super) const COUNTS: [(&str, bool); 2] = [("all", false), ("failures", true)];
/// Whether the path is a regex.
pub(super) const PATH_TYPES: [(&str, bool); 2] = [("prefix", false), ("regex", true)];
