//! Where things lie in a table's memory.

use super::shard::{BLOCK, Header};
use super::slot::Slot;
use crate::base::clock::Micros;
use crate::base::error::{Error, Result};
use crate::os::segment::LOCK_BYTES;

const LARGEST_MAX_KEYS: u64 = 1_000_000_000;
/// Small enough to index with 16 bits, and to rebuild or scan without a noticeable pause.
const KEYS_PER_SHARD: u64 = 31_250;
const PAGE: usize = 4096;

/// After its lock, a shard holds: a header, each block's expiry, each block's rank, the heads of the
/// hash chains, and the slots. Offsets count from the header.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub max_keys: u64,
    pub(super) shards: usize,
    /// The slots in one shard.
    pub(super) capacity: usize,
    pub(super) blocks: usize,
    pub(super) ranks_at: usize,
    pub(super) heads_at: usize,
    pub(super) slots_at: usize,
    pub(super) stride: usize,
}

impl Layout {
    pub(crate) const DEFAULT_MAX_KEYS: u64 = 1_000_000;
    pub(super) const EXPIRIES_AT: usize = size_of::<Header>();

    pub(crate) fn new(max_keys: u64) -> Result<Self> {
        if !(1..=LARGEST_MAX_KEYS).contains(&max_keys) {
            return Err(Error::config(format!("max_keys must be a whole number from 1 to 10^9, not {max_keys}")));
        }
        Ok(Self::sized(max_keys))
    }

    fn sized(max_keys: u64) -> Self {
        let shards = max_keys.div_ceil(KEYS_PER_SHARD);
        let share = max_keys.div_ceil(shards);
        // Keys fall on shards at random. Seven standard deviations of slack keep every shard from
        // filling before the whole table holds `max_keys`.
        let capacity = (if shards == 1 { share } else { share + 7 * share.isqrt() }) as usize;
        let blocks = capacity.div_ceil(BLOCK);
        let ranks_at = Self::EXPIRIES_AT + blocks * size_of::<Micros>();
        let heads_at = ranks_at + blocks * size_of::<u16>();
        let slots_at = (heads_at + capacity * size_of::<u16>()).next_multiple_of(8);
        let stride = (LOCK_BYTES + slots_at + capacity * size_of::<Slot>()).next_multiple_of(PAGE);
        Self { max_keys, shards: shards as usize, capacity, blocks, ranks_at, heads_at, slots_at, stride }
    }

    pub(super) fn bytes(&self) -> usize {
        self.shards.saturating_mul(self.stride)
    }
}

impl Default for Layout {
    fn default() -> Self {
        Self::sized(Self::DEFAULT_MAX_KEYS)
    }
}
