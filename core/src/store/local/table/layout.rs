//! Where things lie in a table's memory.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::cell::Cell;
use super::note_table::{COUNTER_SET_WORDS, KEY_SET_WORDS};
use crate::base::clock::Micros;
use crate::base::error::{Error, Result};
use crate::base::stripe::STRIPES;

const LARGEST_MAX_KEYS: u64 = 1_000_000_000;
/// Small enough to index with 16 bits, and to rebuild or scan without a noticeable pause.
const KEYS_PER_SHARD: u64 = 31_250;
/// How many shards may lend each other room. They are locked together for that, and Linux releases only 2,048
/// locks of a process that dies.
const LARGEST_GROUP: usize = 256;
pub(super) const CACHE_LINE: usize = 64;
/// In a segment each shard starts with its lock, on a cache line of its own.
pub(super) const LOCK_BYTES: usize = CACHE_LINE;
/// Cells are summed up in blocks of this many, so that a search can pass over most of them.
pub(super) const BLOCK: usize = 64;

/// A write in progress, on a cache line of its own: the cell's index plus one, and its new content.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Pending {
    pub at: u32,
    pub cell: Cell,
    padding: [u8; 16],
}

/// A take of a known key writes only its own thread's `pending`, so processors keep their copies of the rest.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    pub pending: [Pending; STRIPES],
    pub len: u16,
    pub chains: u16,
    /// The first free cell, plus one, and how many there are.
    pub free: u16,
    pub spare: u16,
    /// No key expires before this.
    pub earliest_expiry: Micros,
    /// The block at which the next search starts.
    pub cursor: u16,
    /// The policy that held the most at the last count, and how many cells may be freed before the next.
    pub largest_policy: u16,
    pub until_recount: u16,
    /// How many cells hold entries.
    pub pieces: u16,
}

/// A shard holds a header, each block's expiry, each block's rank, the heads of the hash chains,
/// and the cells. Offsets count from the header, and each is aligned for what lies there.
#[derive(Clone, Copy, Debug)]
pub(super) struct ShardLayout {
    pub capacity: usize,
    pub blocks: usize,
    pub ranks_at: usize,
    pub heads_at: usize,
    pub cells_at: usize,
}

impl ShardLayout {
    pub(super) const EXPIRIES_AT: usize = size_of::<Header>();

    pub(super) fn new(capacity: usize) -> Self {
        let blocks = capacity.div_ceil(BLOCK);
        let ranks_at = Self::EXPIRIES_AT + blocks * size_of::<Micros>();
        let heads_at = ranks_at + blocks * size_of::<u16>();
        let cells_at = (heads_at + capacity * size_of::<u16>()).next_multiple_of(8);
        Self { capacity, blocks, ranks_at, heads_at, cells_at }
    }

    pub(super) fn cell_at(&self, index: usize) -> usize {
        self.cells_at + index * size_of::<Cell>()
    }

    pub(super) fn bytes(&self) -> usize {
        self.cell_at(self.capacity)
    }
}

/// A segment holds the shards at their full size, then the notes on keys, then those on counters.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub max_keys: u64,
    pub(super) shards: usize,
    pub(super) shard: ShardLayout,
    pub(super) stride: usize,
    pub(super) key_sets: usize,
}

impl Layout {
    pub(crate) const DEFAULT_MAX_KEYS: u64 = 1_000_000;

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
        let shard = ShardLayout::new((if shards == 1 { share } else { share + 7 * share.isqrt() }) as usize);
        Self {
            max_keys,
            shards: shards as usize,
            shard,
            // An odd number of lines, or all the locks would compete for one set of the processor's cache.
            stride: ((LOCK_BYTES + shard.bytes()).div_ceil(CACHE_LINE) | 1) * CACHE_LINE,
            key_sets: (max_keys / 8000).clamp(6, 64) as usize,
        }
    }

    /// The shards that may hold the entries of a key in `shard`.
    pub(super) fn group_of(&self, shard: usize) -> Range<usize> {
        let groups = self.shards.div_ceil(LARGEST_GROUP);
        let (group, start) = (shard * groups / self.shards, |group: usize| (group * self.shards).div_ceil(groups));
        start(group)..start(group + 1)
    }

    pub(super) fn notes_at(&self) -> usize {
        self.shards.saturating_mul(self.stride)
    }

    pub(super) fn note_words(&self) -> usize {
        self.key_sets * KEY_SET_WORDS + self.key_sets / 2 * COUNTER_SET_WORDS
    }

    pub(super) fn bytes(&self) -> usize {
        self.notes_at().saturating_add(self.note_words() * size_of::<u64>())
    }
}

impl Default for Layout {
    fn default() -> Self {
        Self::sized(Self::DEFAULT_MAX_KEYS)
    }
}
