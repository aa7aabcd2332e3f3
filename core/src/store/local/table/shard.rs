//! One shard: a dense run of slots, hash chains through them, and the choice of which to give up.
//!
//! The slots are the truth. The chains and the blocks' bounds are derived from them, and are rebuilt
//! if a process dies while it holds the lock.

use std::ops::Range;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

use bytemuck::{Pod, Zeroable, cast_slice_mut, from_bytes_mut};

use super::layout::Layout;
use super::scale;
use super::slot::{Fingerprint, REFUSED, Slot};
use crate::base::clock::{Micros, SECOND};
use crate::base::error::Result;
use crate::os::segment::Backing;

/// Slots are summed up in blocks of this many, so that a search can pass over most of them.
pub(super) const BLOCK: usize = 64;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    /// A write in progress, for shared tables: the slot's index plus one, and its new content.
    pending_at: u32,
    pending: Slot,
    len: u32,
    chains: u16,
    /// The block at which the next search starts.
    cursor: u16,
    /// No slot expires before this.
    earliest_expiry: Micros,
}

pub(super) struct Shard<'a> {
    header: &'a mut Header,
    heads: &'a mut [u16],
    slots: &'a mut [Slot],
    /// Each block's expiry and rank are lower bounds. A take only raises a slot's, so takes leave
    /// the bounds alone and searches tighten them.
    bounds: &'a mut [u8],
    layout: &'a Layout,
    backing: Option<Backing<'a>>,
}

impl<'a> Shard<'a> {
    #[inline(always)]
    pub(super) fn view(bytes: &'a mut [u8], layout: &'a Layout, backing: Option<Backing<'a>>) -> Self {
        let (front, slots) = bytes.split_at_mut(layout.slots_at);
        let (front, heads) = front.split_at_mut(layout.heads_at);
        let (header, bounds) = front.split_at_mut(Layout::EXPIRIES_AT);
        Self {
            header: from_bytes_mut(header),
            heads: cast_slice_mut(heads),
            slots: cast_slice_mut(&mut slots[..layout.capacity * size_of::<Slot>()]),
            bounds,
            layout,
            backing,
        }
    }

    #[inline(always)]
    pub(super) fn find(&self, fingerprint: Fingerprint) -> Option<usize> {
        if self.header.chains == 0 {
            return None;
        }
        let mut link = self.heads[self.chain_of(fingerprint)];
        loop {
            let index = usize::from(link).checked_sub(1)?;
            if self.slots[index].fingerprint == fingerprint {
                return Some(index);
            }
            link = self.slots[index].next;
        }
    }

    #[inline(always)]
    pub(super) fn slot(&self, index: usize) -> &Slot {
        &self.slots[index]
    }

    #[inline(always)]
    pub(super) fn update(&mut self, index: usize, slot: Slot) {
        let old = self.slots[index];
        self.write(index, Slot { next: old.next, ..slot });
        if slot.rank < old.rank || slot.expiry() < old.expiry() {
            self.lower_bounds(index);
        }
    }

    #[inline(always)]
    pub(super) fn mark_refused(&mut self, index: usize) {
        self.slots[index].rank = self.slots[index].rank.max(REFUSED);
    }

    /// Adds a key in the place of an expired one, else in a new slot, else in the place of the least
    /// deserving that is not to be `kept`. True in that last case.
    pub(super) fn insert(&mut self, slot: Slot, now: Micros, kept: &[Fingerprint]) -> Result<bool> {
        let len = self.len();
        // While there is room, a key that has only just expired keeps its slot, as it is likely to be back.
        let expired = self.find_expired(if len < self.layout.capacity { now.saturating_sub(SECOND) } else { now });
        if expired.is_none() && len < self.layout.capacity {
            self.grow()?;
            self.write(len, slot);
            compiler_fence(SeqCst);
            self.header.len += 1;
            self.link(len);
            self.lower_bounds(len);
            return Ok(false);
        }
        let index = expired.unwrap_or_else(|| self.find_least_deserving(kept));
        self.unlink(index);
        self.write(index, slot);
        self.link(index);
        self.lower_bounds(index);
        // The search passed over these, and may have raised their blocks' bounds above them.
        for &fingerprint in kept {
            if let Some(index) = self.find(fingerprint) {
                self.lower_bounds(index);
            }
        }
        Ok(expired.is_none())
    }

    /// Finishes the write of a process that died, and derives everything else afresh.
    pub(super) fn recover(&mut self) {
        if let Some(index) = self.header.pending_at.checked_sub(1) {
            self.write(index as usize, self.header.pending);
        }
        self.relink();
        self.bounds.fill(0);
        self.header.earliest_expiry = 0;
    }

    /// Starts a write and leaves it half done, as a process that is killed might.
    #[cfg(all(test, target_os = "linux"))]
    pub(super) fn tear(&mut self, index: usize) {
        (self.header.pending, self.header.pending_at) = (self.slots[index], index as u32 + 1);
        self.slots[index] = Slot { next: index as u16 + 1, ..Slot::zeroed() };
        self.heads[..usize::from(self.header.chains)].fill(index as u16 + 1);
    }

    /// A process can be killed between any two instructions, so a shared slot is first written aside.
    #[inline(always)]
    fn write(&mut self, index: usize, slot: Slot) {
        if self.backing.is_none() {
            self.slots[index] = slot;
            return;
        }
        self.header.pending = slot;
        compiler_fence(SeqCst);
        self.header.pending_at = index as u32 + 1;
        compiler_fence(SeqCst);
        self.slots[index] = slot;
        compiler_fence(SeqCst);
        self.header.pending_at = 0;
    }

    /// Makes room for one more slot, and keeps the chains short.
    fn grow(&mut self) -> Result<()> {
        let len = self.len();
        if len.is_multiple_of(BLOCK) {
            let slots = BLOCK.min(self.layout.capacity - len);
            self.reserve(self.layout.slots_at + len * size_of::<Slot>(), slots * size_of::<Slot>())?;
        }
        let chains = usize::from(self.header.chains);
        if len * 4 >= chains && chains < self.layout.capacity {
            let chains = (chains * 2).max(BLOCK).min(self.layout.capacity);
            self.reserve(self.layout.heads_at, chains * size_of::<u16>())?;
            self.header.chains = chains as u16;
            self.relink();
        }
        Ok(())
    }

    fn reserve(&self, offset: usize, len: usize) -> Result<()> {
        self.backing.as_ref().map_or(Ok(()), |backing| backing.reserve(offset, len))
    }

    fn find_expired(&mut self, now: Micros) -> Option<usize> {
        if now < self.header.earliest_expiry {
            return None;
        }
        let mut earliest = Micros::MAX;
        for block in self.blocks_from_cursor() {
            if self.expiries()[block] <= now {
                if let Some(index) = self.slots_of(block).find(|&index| self.slots[index].expiry() <= now) {
                    self.header.cursor = block as u16;
                    return Some(index);
                }
                self.expiries()[block] = self.slots[self.slots_of(block)].iter().map(Slot::expiry).min().unwrap_or(0);
            }
            earliest = earliest.min(self.expiries()[block]);
        }
        self.header.earliest_expiry = earliest;
        None
    }

    /// The slot of the lowest rank. Among equals the oldest goes and the blocks take turns, except
    /// among the refused: there the newest goes, so that a flood only ever displaces itself.
    fn find_least_deserving(&mut self, kept: &[Fingerprint]) -> usize {
        let rank_of = |slot: &Slot| if kept.contains(&{ slot.fingerprint }) { u16::MAX } else { slot.rank };
        loop {
            let lowest = self.ranks().iter().copied().min().unwrap_or(0);
            for block in self.blocks_from_cursor() {
                if self.ranks()[block] != lowest {
                    continue;
                }
                let order = |&index: &usize| {
                    let slot = &self.slots[index];
                    (rank_of(slot), if slot.rank >= REFUSED { Micros::MAX - slot.at } else { slot.at })
                };
                let index = self.slots_of(block).rev().min_by_key(order).unwrap_or(0);
                let rank = rank_of(&self.slots[index]);
                self.ranks()[block] = rank;
                if rank <= lowest {
                    self.header.cursor = (block + usize::from(rank < REFUSED)) as u16;
                    return index;
                }
            }
        }
    }

    #[inline(always)]
    fn lower_bounds(&mut self, index: usize) {
        let (slot, block) = (self.slots[index], index / BLOCK);
        self.expiries()[block] = self.expiries()[block].min(slot.expiry());
        self.ranks()[block] = self.ranks()[block].min(slot.rank);
        self.header.earliest_expiry = self.header.earliest_expiry.min(slot.expiry());
    }

    fn link(&mut self, index: usize) {
        let chain = self.chain_of(self.slots[index].fingerprint);
        self.slots[index].next = std::mem::replace(&mut self.heads[chain], index as u16 + 1);
    }

    fn unlink(&mut self, index: usize) {
        let Slot { fingerprint, next, .. } = self.slots[index];
        let chain = self.chain_of(fingerprint);
        let mut before = usize::from(self.heads[chain]) - 1;
        if before == index {
            self.heads[chain] = next;
            return;
        }
        while usize::from(self.slots[before].next) - 1 != index {
            before = usize::from(self.slots[before].next) - 1;
        }
        self.slots[before].next = next;
    }

    fn relink(&mut self) {
        self.heads[..usize::from(self.header.chains)].fill(0);
        (0..self.len()).for_each(|index| self.link(index));
    }

    #[inline(always)]
    fn chain_of(&self, fingerprint: Fingerprint) -> usize {
        scale(fingerprint[0], self.header.chains.into())
    }

    fn len(&self) -> usize {
        self.header.len as usize
    }

    fn blocks_from_cursor(&self) -> impl Iterator<Item = usize> + use<> {
        let blocks = self.len().div_ceil(BLOCK);
        let cursor = usize::from(self.header.cursor).min(blocks);
        (cursor..blocks).chain(0..cursor)
    }

    fn slots_of(&self, block: usize) -> Range<usize> {
        block * BLOCK..self.len().min((block + 1) * BLOCK)
    }

    #[inline(always)]
    fn expiries(&mut self) -> &mut [Micros] {
        cast_slice_mut(&mut self.bounds[..self.layout.blocks * size_of::<Micros>()])
    }

    #[inline(always)]
    fn ranks(&mut self) -> &mut [u16] {
        cast_slice_mut(&mut self.bounds[self.layout.ranks_at - Layout::EXPIRIES_AT..])
    }
}
