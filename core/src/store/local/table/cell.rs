//! The 44 bytes of which a shard is made.

use bytemuck::{Pod, Zeroable};

use crate::algorithm::outcome::Outcome;
use crate::algorithm::quota::Quota;
use crate::algorithm::rules::Rules;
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
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub shard: usize,
    pub name: u32,
    pub hash: u32,
    pub check: u16,
    /// Which policy's share of the table it counts toward.
    pub policy: u16,
}

/// A cell, read as a key. The first four fields mean the same in a [`Piece`].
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
    /// Zero in its key's shard. In another, the place of that shard in their group, plus one.
    pub home: u16,
    pub entries: [[u64; 2]; 2],
}

impl Piece {
    #[inline]
    pub(super) fn name(owner: usize, number: u16) -> u32 {
        (owner as u32) << 16 | u32::from(number)
    }

    pub(super) fn owner(&self) -> usize {
        (self.name >> 16) as usize
    }

    pub(super) fn number(&self) -> u16 {
        self.name as u16
    }
}

/// A key with entries has this bit set in its cell's `used`, then its span, and then the algorithm's own number.
/// No other key has used that much, and no such algorithm's number is larger.
const HAS_SPAN: u64 = 1 << 63;
const SPAN_AT: u32 = 31;
const SCATTERED: u64 = 1 << 30;
const OWN: u64 = SCATTERED - 1;

/// The positions that a key's entries have.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub first: u16,
    pub len: usize,
    /// Whether some of its pieces may be in other shards.
    pub is_scattered: bool,
}

impl Span {
    #[inline]
    pub(super) fn of(cell: &Cell) -> Self {
        let bits = if cell.has_span() { cell.used } else { 0 };
        let (first, len) = ((bits >> SPAN_AT) as u16, (bits >> (SPAN_AT + 16)) as u16);
        Self { first, len: len.into(), is_scattered: bits & SCATTERED != 0 }
    }

    #[inline]
    pub(super) fn put_in(self, cell: Cell) -> Cell {
        let bits = ((self.len as u64) << 16 | u64::from(self.first)) << SPAN_AT;
        Cell { used: HAS_SPAN | bits | (u64::from(self.is_scattered) * SCATTERED) | own_number(cell.used), ..cell }
    }

    pub(super) fn position(self, index: usize) -> u16 {
        self.first.wrapping_add(index as u16)
    }

    pub(super) fn needs_piece(self, number: u16) -> bool {
        let is_among = |position: u16| usize::from(position.wrapping_sub(self.first)) < self.len;
        is_among(number * 2) || is_among(number * 2 + 1)
    }
}

/// What the algorithm stored, of the `used` of a key that keeps entries.
#[inline]
pub(super) fn own_number(used: u64) -> u64 {
    if used & HAS_SPAN == 0 { used.min(OWN) } else { used & OWN }
}

/// A span in 32 bits: a number, and how far to shift it. Floats take longer to convert.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Lifetime(u32);

impl Lifetime {
    const NUMBER_BITS: u32 = 26;

    /// Exact up to half a minute, and beyond that rounded up by less than a ten-millionth.
    #[inline]
    pub(super) fn at_least(span: Micros) -> Self {
        let span = span.min(1 << 62);
        // One bit is left over for rounding up.
        let shift = (span >> (Self::NUMBER_BITS - 2) | 1).ilog2();
        Self(shift << Self::NUMBER_BITS | ((span + ((1 << shift) - 1)) >> shift) as u32)
    }

    #[inline]
    pub(super) fn micros(self) -> Micros {
        Micros::from(self.0 % (1 << Self::NUMBER_BITS)) << (self.0 >> Self::NUMBER_BITS)
    }
}

impl Cell {
    /// A key that is as new.
    #[inline]
    pub(super) fn blank(place: Place, now: Micros) -> Self {
        let Place { name, hash, check, policy, .. } = place;
        Self { name, hash, check, policy, at: now, ..Self::zeroed() }
    }

    #[inline(always)]
    pub(super) fn of_key<R: Rules>(place: Place, state: State, outcome: &Outcome, quota: &Quota) -> Self {
        let rank = if state.blocked { BLOCKED } else { rank_of(outcome.fits, R::load(outcome, quota), quota) };
        let expiry = outcome.state.at.saturating_add(R::lifetime(outcome, quota));
        let lifetime = Lifetime::at_least(expiry.saturating_sub(state.at));
        Self { rank, lifetime, used: state.used, extra: state.extra, ..Self::blank(place, state.at) }
    }

    #[inline]
    pub(super) fn is_key(&self) -> bool {
        self.rank < PIECE
    }

    #[inline]
    pub(super) fn has_span(&self) -> bool {
        self.used & HAS_SPAN != 0
    }

    #[inline]
    pub(super) fn is_at(&self, place: Place) -> bool {
        self.name == place.name && self.hash == place.hash && self.check == place.check && self.is_key()
    }

    /// When a key's cell may be given to another. The other cells go with their key.
    #[inline]
    pub(super) fn expiry(&self) -> Micros {
        if self.is_key() { self.at.saturating_add(self.lifetime.micros()) } else { Micros::MAX }
    }

    #[inline]
    pub(super) fn state(&self) -> State {
        State { at: self.at, used: self.used, extra: self.extra, blocked: self.rank == BLOCKED }
    }
}

/// That of a key which is not blocked.
#[inline]
pub(super) fn rank_of(fits: bool, load: u64, quota: &Quota) -> u16 {
    if fits { ((approximately(load) / approximately(quota.capacity)).min(1.0).to_bits() >> 16) as u16 } else { REFUSED }
}

/// By way of `i64`, which processors convert in one instruction.
#[inline]
fn approximately(value: u64) -> f32 {
    value.min(i64::MAX as u64) as i64 as f32
}

/// Maps a uniform `hash` onto `0..len`, without dividing.
#[inline]
pub(super) fn scale(hash: u32, len: usize) -> usize {
    ((u64::from(hash) * len as u64) >> 32) as usize
}
