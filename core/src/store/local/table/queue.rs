//! A key's entries, kept two to a cell among the keys.
//!
//! Entries have positions that count up and wrap round, and the piece that holds one is found by its
//! name, as a key is. So a queue of any length needs no memory in one run. The key's own cell says which
//! positions are in use. That is written after a new piece and before an old one is freed, so a crash can
//! only leave pieces over, which [`Shard::free_strays`](super::shard::Shard::free_strays) finds.
//!
//! A piece starts in its key's shard, its home. Once one has been moved to another, the queue is scattered
//! until it is empty, and can be used only with its whole group of shards locked.

use std::ops::Range;

use bytemuck::{Zeroable, cast};

use super::cell::{Cell, PIECE, Piece, Span};
use super::region::{Locked, group_among};
use crate::algorithm::entries::{Entries, Entry};
use crate::base::clock::Micros;

/// Short of where positions would meet themselves.
pub(super) const LONGEST_QUEUE: usize = 60_000;

/// Where a piece that has left its home goes, and so is looked for. One key's pieces start at different shards.
pub(super) fn search_order(group: &Range<usize>, home: usize, number: u16) -> impl Iterator<Item = usize> + use<> {
    let first = group.start + (home - group.start + usize::from(number)) % group.len();
    (first..group.end).chain(group.start..first)
}

pub(super) struct Queue<'a, 'r> {
    locks: &'a mut [Locked<'r>],
    /// Which of the locks is that of the key's shard.
    home: usize,
    /// The index of the key's cell. A key that has none has an empty queue, to which nothing may be added.
    owner: Option<usize>,
    span: Span,
}

impl<'a, 'r> Queue<'a, 'r> {
    #[inline(always)]
    pub(super) fn of(locks: &'a mut [Locked<'r>], home: usize, owner: Option<usize>) -> Self {
        let span = owner.map(|owner| locks[home].span_at(owner)).unwrap_or_default();
        Self { locks, home, owner, span }
    }

    /// The most cells that a queue needs for `more` entries.
    pub(super) fn cells_for(more: usize) -> usize {
        more.div_ceil(2)
    }

    pub(super) fn has_key(&self) -> bool {
        self.owner.is_some()
    }

    /// Readies it for use, and empties it if its key has expired. `None` if its group would have to be locked.
    pub(super) fn open(&mut self, now: Micros) -> Option<()> {
        self.shards()?;
        let (owner, home) = (self.owner(), &mut self.locks[self.home]);
        home.bring_forward(owner);
        if now >= home.cells[owner].expiry() {
            self.truncate(0);
        }
        // Has the processor fetch both ends at once. A take needs them in turn, and would wait for memory twice.
        if let Some(last) = self.span.len.checked_sub(1) {
            std::hint::black_box([0, last].map(|index| self.find(self.span.position(index) / 2)));
        }
        Some(())
    }

    /// Frees the key's cell and those of its entries. `None` if its group would have to be locked.
    pub(super) fn remove_with_key(mut self) -> Option<()> {
        self.shards()?;
        // The key goes first, or a crash could leave it without its entries.
        let (owner, old) = (self.owner(), self.span);
        self.locks[self.home].free(owner);
        self.span.len = 0;
        self.free_pieces(old, 0..old.len);
        Some(())
    }

    /// Moves a piece to a free cell under the lock `to`. A crash may have left it in two shards, or without a
    /// use. The copy that is found first is the true one, so the others go before it does.
    pub(super) fn move_piece(mut self, number: u16, to: usize, group: &Range<usize>) {
        let others = search_order(group, self.home, number).filter(|&lock| lock != self.home);
        let shards = std::iter::once(self.home).chain(others);
        let copies: Vec<_> = shards.filter_map(|lock| self.find_in(lock, number, group)).collect();
        let Some((&(from, index), stale)) = copies.split_first() else { return };
        stale.iter().for_each(|&(lock, index)| self.locks[lock].free(index));
        if self.span.needs_piece(number) {
            self.set_span(Span { is_scattered: true, ..self.span });
            let piece = Piece { home: self.mark_in(to, group), ..cast(self.locks[from].cells[index]) };
            self.locks[to].add(cast(piece));
        }
        self.locks[from].free(index);
    }

    fn owner(&self) -> usize {
        self.owner.expect("a key gets its cell before any entry")
    }

    /// The locks of the shards that may have its pieces, if they are all held.
    fn shards(&self) -> Option<Range<usize>> {
        if self.span.is_scattered { group_among(self.locks, self.home) } else { Some(self.home..self.home + 1) }
    }

    /// What its pieces have for their `home` in the shard under `lock`.
    fn mark_in(&self, lock: usize, group: &Range<usize>) -> u16 {
        if lock == self.home { 0 } else { (self.home - group.start) as u16 + 1 }
    }

    fn find_in(&self, lock: usize, number: u16, group: &Range<usize>) -> Option<(usize, usize)> {
        Some((lock, self.locks[lock].find_piece(Piece::name(self.owner(), number), self.mark_in(lock, group))?))
    }

    /// A piece's lock and its index.
    #[inline]
    fn find(&self, number: u16) -> Option<(usize, usize)> {
        self.find_in(self.home, number, &(0..0)).or_else(|| self.find_elsewhere(number))
    }

    #[cold]
    fn find_elsewhere(&self, number: u16) -> Option<(usize, usize)> {
        let group = self.shards()?;
        search_order(&group, self.home, number).find_map(|lock| self.find_in(lock, number, &group))
    }

    fn set_span(&mut self, span: Span) {
        let (owner, home) = (self.owner(), &mut self.locks[self.home]);
        let cell = span.put_in(home.cells[owner]);
        home.update(owner, cell);
        self.span = span;
    }

    fn shrink(&mut self, span: Span, dropped: Range<usize>) {
        if !dropped.is_empty() {
            let old = self.span;
            self.set_span(span);
            self.free_pieces(old, dropped);
            if span.len == 0 {
                self.set_span(Span::default());
            }
        }
    }

    /// Frees the pieces that only the `dropped` entries of `old` needed.
    fn free_pieces(&mut self, old: Span, dropped: Range<usize>) {
        let starts_piece = |&index: &usize| index == dropped.start || old.position(index).is_multiple_of(2);
        for number in dropped.clone().filter(starts_piece).map(|index| old.position(index) / 2) {
            if !self.span.needs_piece(number)
                && let Some((lock, index)) = self.find(number)
            {
                self.locks[lock].free(index);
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
        let (lock, index) = self.find(position / 2).expect("each position in a span has its piece");
        let entries = cast::<Cell, Piece>(self.locks[lock].cells[index]).entries;
        let [until, value] = entries[usize::from(position % 2)];
        Entry { until, value }
    }

    fn set(&mut self, index: usize, entry: Entry) {
        let position = self.span.position(index);
        let with_entry = |mut piece: Piece| {
            piece.entries[usize::from(position % 2)] = [entry.until, entry.value];
            cast(piece)
        };
        let number = position / 2;
        if let Some((lock, index)) = self.span.needs_piece(number).then(|| self.find(number)).flatten() {
            let cell = with_entry(cast(self.locks[lock].cells[index]));
            self.locks[lock].update(index, cell);
        } else {
            let (name, policy) = (Piece::name(self.owner(), number), self.locks[self.home].cells[self.owner()].policy);
            self.locks[self.home].add(with_entry(Piece { rank: PIECE, name, policy, ..Piece::zeroed() }));
        }
    }

    fn push(&mut self, entry: Entry) {
        self.set(self.span.len, entry);
        self.set_span(Span { len: self.span.len + 1, ..self.span });
    }

    fn drop_front(&mut self, count: usize) {
        let count = count.min(self.span.len);
        self.shrink(Span { first: self.span.position(count), len: self.span.len - count, ..self.span }, 0..count);
    }

    fn truncate(&mut self, len: usize) {
        self.shrink(Span { len, ..self.span }, len..self.span.len);
    }
}
