//! The 44 bytes of which a shard is made.

use bytemuck::{Pod, Zeroable};

use crate::algorithm::outcome::Outcome;
use crate::algorithm::quota::Quota;
use crate::algorithm::state::State;
use crate::base::clock::Micros;

/// A key's rank is how much it deserves to stay when the table is full. Up to 1, it is the top 16
/// bits of the fraction used, as a float: that sorts as the fraction does, at any scale.
pub(super) const HALF_USED: u16 = (0.5_f32.to_bits() >> 16) as u16;
pub(super) const REFUSED: u16 = 0xFFF0;
pub(super) const BLOCKED: u16 = 0xFFF1;
/// These two mark the cells that are not keys.
pub(super) const PIECE: u16 = 0xFFF2;
pub(super) const FREE: u16 = 0xFFF3;

/// Where a key lies: 80 bits of its hash, and the shard that further bits choose.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Place {
    pub shard: usize,
    pub name: u32,
    pub hash: u32,
    pub check: u16,
    /// Which policy's share of the table it counts toward.
    pub policy: u16,
}

/// A cell, read as a key. The first five fields lie in the same place in a [`Piece`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(super) struct Cell {
    /// The next cell in the hash chain or the free list, plus one. Zero ends it.
    pub next: u16,
    pub rank: u16,
    /// Chooses the hash chain.
    pub name: u32,
    pub policy: u16,
    pub check: u16,
    pub hash: u32,
    /// From `at` until the key is as new.
    pub lifetime: Lifetime,
    pub at: Micros,
    pub used: u64,
    pub extra: u64,
}

/// A cell that holds two of a key's entries.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(super) struct Piece {
    pub next: u16,
    pub rank: u16,
    /// The index of the key's cell, then the number of this piece.
    pub name: u32,
    pub policy: u16,
    pub unused: u16,
    pub entries: [[u64; 2]; 2],
}

/// A span in 32 bits: a number, and how far to shift it. Floats take longer to convert.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Lifetime(u32);

impl Lifetime {
    const NUMBER_BITS: u32 = 26;

    /// Exact up to half a minute, and beyond that rounded up by less than a ten-millionth.
    #[inline(always)]
    pub(super) fn at_least(span: Micros) -> Self {
        let span = span.min(1 << 62);
        // One bit is left over for rounding up.
        let shift = (span >> (Self::NUMBER_BITS - 2) | 1).ilog2();
        Self(shift << Self::NUMBER_BITS | ((span + ((1 << shift) - 1)) >> shift) as u32)
    }

    #[inline(always)]
    pub(super) fn micros(self) -> Micros {
        Micros::from(self.0 % (1 << Self::NUMBER_BITS)) << (self.0 >> Self::NUMBER_BITS)
    }
}

impl Cell {
    /// A key that is as new.
    #[inline(always)]
    pub(super) fn blank(place: Place, now: Micros) -> Self {
        let Place { name, hash, check, policy, .. } = place;
        Self { name, hash, check, policy, at: now, ..Self::zeroed() }
    }

    #[inline(always)]
    pub(super) fn of_key(place: Place, state: State, expiry: Micros, outcome: &Outcome, quota: &Quota) -> Self {
        let rank = match (state.blocked, outcome.fits) {
            (true, _) => BLOCKED,
            (false, false) => REFUSED,
            (false, true) => {
                ((approximately(outcome.load(quota)) / approximately(quota.capacity)).min(1.0).to_bits() >> 16) as u16
            }
        };
        let lifetime = Lifetime::at_least(expiry.saturating_sub(state.at));
        Self { rank, lifetime, used: state.used, extra: state.extra, ..Self::blank(place, state.at) }
    }

    #[inline(always)]
    pub(super) fn is_key(&self) -> bool {
        self.rank < PIECE
    }

    #[inline(always)]
    pub(super) fn is_at(&self, place: Place) -> bool {
        self.name == place.name && self.hash == place.hash && self.check == place.check && self.is_key()
    }

    /// When a key's cell may be given to another. The other cells go with their key.
    #[inline(always)]
    pub(super) fn expiry(&self) -> Micros {
        if self.is_key() { self.at.saturating_add(self.lifetime.micros()) } else { Micros::MAX }
    }

    #[inline(always)]
    pub(super) fn state(&self) -> State {
        State { at: self.at, used: self.used, extra: self.extra, blocked: self.rank == BLOCKED }
    }
}

/// By way of `i64`, which processors convert in one instruction.
#[inline(always)]
fn approximately(value: u64) -> f32 {
    value.min(i64::MAX as u64) as i64 as f32
}

/// Maps a uniform `hash` onto `0..len`, without dividing.
#[inline(always)]
pub(super) fn scale(hash: u32, len: usize) -> usize {
    ((u64::from(hash) * len as u64) >> 32) as usize
}
