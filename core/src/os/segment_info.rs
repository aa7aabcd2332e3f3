//! What a segment says of its contents.

use crate::base::clock::Micros;

/// Its maker writes this once, at its start.
#[derive(Clone, Copy, Default)]
pub(crate) struct SegmentInfo {
    pub max_keys: u64,
    pub secret: u128,
    pub clock_origin: Micros,
    /// Whether it has the secret of a segment in version 1, and goes on with its keys.
    pub is_upgraded: bool,
}
