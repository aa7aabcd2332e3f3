//! A key's entries, kept two to a cell among the keys.
//!
//! Entries have positions that count up and wrap round, and the piece that holds one is found by its
//! name, as a key is. So a queue of any length needs no memory in one run, and never moves. One more
//! piece says which positions are in use. It is written after a new piece and before an old one is
//! freed, so a crash can only leave pieces over, which [`free_strays`] finds.

use bytemuck::{Zeroable, cast};

use super::cell::{PIECE, Piece};
use super::shard::Shard;
use crate::algorithm::entries::{Entries, Entry};

/// The number of the piece that holds the span. The others have 15 bits.
const SPAN: u16 = u16::MAX;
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
        if number == SPAN { self.len > 0 } else { is_among(number * 2) || is_among(number * 2 + 1) }
    }
}

pub(super) struct Queue<'a, 's> {
    shard: &'a mut Shard<'s>,
    /// The index of the key's cell.
    owner: usize,
    span: Span,
}

impl<'a, 's> Queue<'a, 's> {
    pub(super) fn of(shard: &'a mut Shard<'s>, owner: usize) -> Self {
        let mut queue = Self { shard, owner, span: Span::default() };
        if queue.shard.header.pieces > 0
            && let Some(index) = queue.find(SPAN)
        {
            let [first, len] = queue.piece(index).entries[0];
            queue.span = Span { first: first as u16, len: len as usize };
        }
        queue
    }

    /// A key that has no cell has an empty queue, to which nothing may be added.
    pub(super) fn of_key(shard: &'a mut Shard<'s>, index: Option<usize>) -> Self {
        Self::of(shard, index.unwrap_or(u16::MAX.into()))
    }

    /// The most cells that a queue of `len` entries needs for `more`.
    pub(super) fn cells_for(len: usize, more: usize) -> usize {
        more.div_ceil(2) + usize::from(len == 0 && more > 0)
    }

    fn name(&self, number: u16) -> u32 {
        (self.owner as u32) << 16 | u32::from(number)
    }

    fn find(&self, number: u16) -> Option<usize> {
        self.shard.find_piece(self.name(number))
    }

    fn piece(&self, index: usize) -> Piece {
        cast(self.shard.cells[index])
    }

    fn write(&mut self, number: u16, half: usize, words: [u64; 2]) {
        let found = self.find(number);
        let (name, policy) = (self.name(number), self.shard.cells[self.owner].policy);
        let mut piece = found.map_or(Piece { rank: PIECE, name, policy, ..Piece::zeroed() }, |index| self.piece(index));
        piece.entries[half] = words;
        match found {
            Some(index) => self.shard.update(index, cast(piece)),
            None => drop(self.shard.add(cast(piece))),
        }
    }

    /// Shrinks to `span`, and frees the pieces that only the `dropped` entries needed.
    fn shrink(&mut self, span: Span, dropped: std::ops::Range<usize>) {
        if dropped.is_empty() {
            return;
        }
        let old = std::mem::replace(&mut self.span, if span.len == 0 { Span::default() } else { span });
        self.write(SPAN, 0, [self.span.first.into(), self.span.len as u64]);
        for number in dropped.map(|index| old.position(index) / 2).chain([SPAN]) {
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
        self.write(SPAN, 0, [self.span.first.into(), self.span.len as u64]);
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
