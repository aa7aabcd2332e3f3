//! One shard: a run of cells, and hash chains through them.
//!
//! The cells are the truth, and each is written whole or not at all. Everything else is derived from
//! them, and is rebuilt if a holder of the lock is killed, or left behind by a fork.

use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

use bytemuck::{Zeroable, cast};

use super::cell::{Cell, FREE, PIECE, Piece, Place, REFUSED, Span, scale};
use super::layout::{BLOCK, Header};
use crate::base::clock::Micros;
use crate::base::stripe;

pub(super) struct Shard<'a> {
    pub header: &'a mut Header,
    /// No key in a block expires before this. A take only raises a key's expiry and rank, so takes
    /// leave these bounds alone and searches tighten them.
    pub expiries: &'a mut [Micros],
    /// No key of the largest policy in a block ranks below this.
    pub ranks: &'a mut [u16],
    pub heads: &'a mut [u16],
    pub cells: &'a mut [Cell],
}

impl Shard<'_> {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.header.len.into()
    }

    #[inline(always)]
    pub(super) fn find_key(&self, place: Place) -> Option<usize> {
        self.find(self.chain_of_key(place.name), |cell| cell.is_at(place))
    }

    #[inline]
    pub(super) fn find_piece(&self, name: u32, home: u16) -> Option<usize> {
        let is_wanted = |piece: Piece| piece.name == name && piece.rank == PIECE && piece.home == home;
        self.find(self.chain_of_piece(name), |cell| is_wanted(cast(*cell)))
    }

    /// That of the key at `index`, if there is one.
    #[inline]
    pub(super) fn span_at(&self, index: usize) -> Span {
        self.cells[..self.len()].get(index).filter(|cell| cell.is_key()).map(Span::of).unwrap_or_default()
    }

    #[inline(always)]
    fn find(&self, chain: usize, is_wanted: impl Fn(&Cell) -> bool) -> Option<usize> {
        if self.header.chains == 0 {
            return None;
        }
        let mut link = self.heads[chain];
        loop {
            let index = usize::from(link).checked_sub(1)?;
            if is_wanted(&self.cells[index]) {
                return Some(index);
            }
            link = self.cells[index].next;
        }
    }

    /// Puts a key first in its chain. Else a search for it passes each newer piece there, and misses the cache.
    #[inline]
    pub(super) fn bring_forward(&mut self, index: usize) {
        if usize::from(self.heads[self.chain_of(index)]) != index + 1 {
            self.unlink(index);
            self.link(index);
        }
    }

    /// Replaces a cell with one of the same name.
    #[inline(always)]
    pub(super) fn update(&mut self, index: usize, cell: Cell) {
        let old = &self.cells[index];
        let is_lower = cell.rank < old.rank || cell.expiry() < old.expiry() || cell.policy != old.policy;
        self.write(index, Cell { next: old.next, ..cell });
        if is_lower {
            self.lower_bounds(index);
        }
    }

    #[inline]
    pub(super) fn mark_refused(&mut self, index: usize) {
        self.cells[index].rank = self.cells[index].rank.max(REFUSED);
    }

    /// Puts `cell` in a free one, which the caller has made sure of.
    #[inline(always)]
    pub(super) fn add(&mut self, cell: Cell) -> usize {
        let index = usize::from(self.header.free).checked_sub(1).expect("room is made before a cell is added");
        self.header.free = self.cells[index].next;
        self.header.spare -= 1;
        self.write(index, cell);
        self.link(index);
        self.lower_bounds(index);
        index
    }

    pub(super) fn free(&mut self, index: usize) {
        self.header.pieces -= u16::from(self.cells[index].rank == PIECE);
        self.unlink(index);
        self.write(index, Cell { rank: FREE, ..Cell::zeroed() });
        self.link(index);
        self.header.until_recount = self.header.until_recount.saturating_sub(1);
    }

    /// Adds a free cell at the end.
    #[inline]
    pub(super) fn extend(&mut self) {
        let index = self.len();
        self.cells[index] = Cell { rank: FREE, ..Cell::zeroed() };
        compiler_fence(SeqCst);
        self.header.len += 1;
        self.link(index);
    }

    /// How many chains would keep them short, if that is more than there are.
    #[inline]
    pub(super) fn chains_wanted(&self) -> Option<usize> {
        let chains = usize::from(self.header.chains);
        (self.len() * 4 >= chains && chains < self.heads.len()).then(|| (chains * 2).max(BLOCK).min(self.heads.len()))
    }

    pub(super) fn relink(&mut self, chains: usize) {
        self.header.chains = chains as u16;
        self.heads[..chains].fill(0);
        (self.header.free, self.header.spare, self.header.pieces) = (0, 0, 0);
        (0..self.len()).for_each(|index| self.link(index));
    }

    /// Finishes the write of a holder that is gone, and derives everything else afresh.
    pub(super) fn rebuild(&mut self) {
        for pending in self.header.pending.iter_mut().filter(|pending| pending.at != 0) {
            self.cells[pending.at as usize - 1] = pending.cell;
            compiler_fence(SeqCst);
            pending.at = 0;
        }
        self.relink(self.header.chains.into());
        self.expiries.fill(0);
        self.ranks.fill(0);
        (self.header.earliest_expiry, self.header.until_recount) = (0, 0);
    }

    /// Frees the pieces of its own keys that a crash left over. Those of other shards' keys go when they are moved.
    pub(super) fn free_strays(&mut self) {
        for index in 0..self.len() {
            let piece: Piece = cast(self.cells[index]);
            if piece.rank == PIECE && piece.home == 0 && !self.span_at(piece.owner()).needs_piece(piece.number()) {
                self.free(index);
            }
        }
    }

    pub(super) fn clear(&mut self) {
        self.header.len = 0;
        self.rebuild();
    }

    #[inline]
    pub(super) fn lower_bounds(&mut self, index: usize) {
        let (cell, block) = (self.cells[index], index / BLOCK);
        self.expiries[block] = self.expiries[block].min(cell.expiry());
        self.header.earliest_expiry = self.header.earliest_expiry.min(cell.expiry());
        if cell.policy == self.header.largest_policy {
            self.ranks[block] = self.ranks[block].min(cell.rank);
        }
    }

    /// A kill or a fork can come between any two instructions, so the cell is first written aside.
    #[inline(always)]
    fn write(&mut self, index: usize, cell: Cell) {
        let pending = &mut self.header.pending[stripe::own()];
        pending.cell = cell;
        compiler_fence(SeqCst);
        pending.at = index as u32 + 1;
        compiler_fence(SeqCst);
        self.cells[index] = cell;
        compiler_fence(SeqCst);
        pending.at = 0;
        compiler_fence(SeqCst);
    }

    #[inline]
    fn link(&mut self, index: usize) {
        let rank = self.cells[index].rank;
        self.header.spare += u16::from(rank == FREE);
        self.header.pieces += u16::from(rank == PIECE);
        let chain = self.chain_of(index);
        let first = if rank == FREE { &mut self.header.free } else { &mut self.heads[chain] };
        self.cells[index].next = std::mem::replace(first, index as u16 + 1);
    }

    fn unlink(&mut self, index: usize) {
        let (next, chain) = (self.cells[index].next, self.chain_of(index));
        let mut before = usize::from(self.heads[chain]) - 1;
        if before == index {
            self.heads[chain] = next;
            return;
        }
        while usize::from(self.cells[before].next) - 1 != index {
            before = usize::from(self.cells[before].next) - 1;
        }
        self.cells[before].next = next;
    }

    #[inline]
    fn chain_of(&self, index: usize) -> usize {
        let Cell { rank, name, .. } = self.cells[index];
        if rank == PIECE { self.chain_of_piece(name) } else { self.chain_of_key(name) }
    }

    #[inline]
    fn chain_of_key(&self, name: u32) -> usize {
        scale(name, self.header.chains.into())
    }

    /// One key's pieces have neighbouring chains, whose heads share cache lines. The product spreads the keys' indexes.
    #[inline]
    fn chain_of_piece(&self, name: u32) -> usize {
        let start = self.chain_of_key((name >> 16).wrapping_mul(0x9E37_79B1)) as u32;
        ((start + (name & 0xFFFF)) % u32::from(self.header.chains).max(1)) as usize
    }
}
