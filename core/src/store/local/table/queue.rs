//! A key's entries, kept two to a cell among the keys.
//!
//! Entries have positions that count up and wrap round, and the piece that holds one is found by its
//! name, as a key is. So a queue of any length needs no memory in one run, and never moves. The key's own
//! cell says which positions are in use. That is written after a new piece and before an old one is
//! freed, so a crash can only leave pieces over, which [`free_strays`] finds.

use std::ops::Range;

use bytemuck::{Zeroable, cast, cast_ref};

use super::cell::{Cell, PIECE, Piece};
use super::shard::Shard;
use crate::algorithm::entries::{Entries, Entry};

/// A key with entries has this bit set in its cell's `used`, then its span, and then the algorithm's own number.
/// No other key has used that much, and no such algorithm's number is larger.
const HAS_SPAN: u64 = 1 << 63;
const OWN_BITS: u32 = 31;
const OWN: u64 = (1 << OWN_BITS) - 1;
/// Short of where positions would meet themselves.
pub(super) const LONGEST_QUEUE: usize = 60_000;

#[derive(Clone, Copy, Default)]
struct Span {
    first: u16,
    len: usize,
}

impl Span {
    fn position(self, index: usize) -> u16 {
        self.first.wrapping_add(index as u16)
    }

    fn needs_piece(self, number: u16) -> bool {
        let is_among = |position: u16| usize::from(position.wrapping_sub(self.first)) < self.len;
        is_among(number * 2) || is_among(number * 2 + 1)
    }

    #[inline]
    fn of(cell: &Cell) -> Self {
        let bits = if cell.used & HAS_SPAN == 0 { 0 } else { cell.used >> OWN_BITS };
        Self { first: bits as u16, len: usize::from((bits >> 16) as u16) }
    }

    #[inline]
    fn put_in(self, cell: Cell) -> Cell {
        let bits = (self.len as u64) << 16 | u64::from(self.first);
        Cell { used: HAS_SPAN | bits << OWN_BITS | own_number(cell.used), ..cell }
    }
}

/// What the algorithm stored, of the `used` of a key that keeps entries.
#[inline]
pub(super) fn own_number(used: u64) -> u64 {
    if used & HAS_SPAN == 0 { used.min(OWN) } else { used & OWN }
}

/// `new` as it must be to replace `old`, a key that keeps entries.
#[inline]
pub(super) fn handed_on(old: &Cell, new: Cell) -> Cell {
    Span::of(old).put_in(new)
}

pub(super) struct Queue<'a, 's> {
    shard: &'a mut Shard<'s>,
    /// The index of the key's cell.
    owner: usize,
    span: Span,
}

impl<'a, 's> Queue<'a, 's> {
    #[inline]
    pub(super) fn of(shard: &'a mut Shard<'s>, owner: usize) -> Self {
        Self { span: Span::of(&shard.cells[owner]), shard, owner }
    }

    /// A key that has no cell has an empty queue, to which nothing may be added.
    #[inline]
    pub(super) fn of_key(shard: &'a mut Shard<'s>, index: Option<usize>) -> Self {
        match index {
            Some(owner) => Self::of(shard, owner),
            None => Self { shard, owner: usize::MAX, span: Span::default() },
        }
    }

    /// The most cells that a queue needs for `more` entries.
    pub(super) fn cells_for(more: usize) -> usize {
        more.div_ceil(2)
    }

    /// Has the processor fetch both ends at once. A take needs them in turn, and would wait for memory twice.
    #[inline]
    pub(super) fn fetch_ends(&self) {
        if let Some(last) = self.span.len.checked_sub(1) {
            std::hint::black_box([0, last].map(|index| self.find(self.span.position(index) / 2)));
        }
    }

    /// Frees the key's cell and those of its entries.
    pub(super) fn remove_with_key(mut self) {
        // The key goes first, or a crash could leave it without its entries.
        self.shard.free(self.owner);
        let old = std::mem::take(&mut self.span);
        self.free_pieces(old, 0..old.len);
    }

    fn name(&self, number: u16) -> u32 {
        (self.owner as u32) << 16 | u32::from(number)
    }

    #[inline]
    fn find(&self, number: u16) -> Option<usize> {
        self.shard.find_piece(self.name(number))
    }

    #[inline]
    fn piece(&self, index: usize) -> &Piece {
        cast_ref(&self.shard.cells[index])
    }

    fn write(&mut self, number: u16, half: usize, words: [u64; 2]) {
        let found = if self.span.needs_piece(number) { self.find(number) } else { None };
        let (name, policy) = (self.name(number), self.shard.cells[self.owner].policy);
        let mut piece =
            found.map_or(Piece { rank: PIECE, name, policy, ..Piece::zeroed() }, |index| *self.piece(index));
        piece.entries[half] = words;
        match found {
            Some(index) => self.shard.update(index, cast(piece)),
            None => drop(self.shard.add(cast(piece))),
        }
    }

    fn write_span(&mut self) {
        self.shard.update(self.owner, self.span.put_in(self.shard.cells[self.owner]));
    }

    fn shrink(&mut self, span: Span, dropped: Range<usize>) {
        if !dropped.is_empty() {
            let old = std::mem::replace(&mut self.span, if span.len == 0 { Span::default() } else { span });
            self.write_span();
            self.free_pieces(old, dropped);
        }
    }

    /// Frees the pieces that only the `dropped` entries of `old` needed.
    fn free_pieces(&mut self, old: Span, dropped: Range<usize>) {
        for number in dropped.map(|index| old.position(index) / 2) {
            if !self.span.needs_piece(number)
                && let Some(index) = self.find(number)
            {
                self.shard.free(index);
            }
        }
    }
}

impl Entries for Queue<'_, '_> {
    fn len(&self) -> usize {
        self.span.len
    }

    #[inline]
    fn get(&self, index: usize) -> Entry {
        let position = self.span.position(index);
        let entries = self.piece(self.find(position / 2).expect("each position in a span has its piece")).entries;
        let [until, value] = entries[usize::from(position % 2)];
        Entry { until, value }
    }

    fn set(&mut self, index: usize, entry: Entry) {
        let position = self.span.position(index);
        self.write(position / 2, usize::from(position % 2), [entry.until, entry.value]);
    }

    fn push(&mut self, entry: Entry) {
        self.set(self.span.len, entry);
        self.span.len += 1;
        self.write_span();
    }

    fn drop_front(&mut self, count: usize) {
        let count = count.min(self.span.len);
        self.shrink(Span { first: self.span.position(count), len: self.span.len - count }, 0..count);
    }

    fn truncate(&mut self, len: usize) {
        self.shrink(Span { len, ..self.span }, len..self.span.len);
    }
}

/// Frees the pieces that a crash left over.
pub(super) fn free_strays(shard: &mut Shard<'_>) {
    for index in 0..shard.len() {
        let cell = shard.cells[index];
        let (owner, number) = ((cell.name >> 16) as usize, cell.name as u16);
        if cell.rank == PIECE && !(shard.cells[owner].is_key() && Queue::of(shard, owner).span.needs_piece(number)) {
            shard.free(index);
        }
    }
}
