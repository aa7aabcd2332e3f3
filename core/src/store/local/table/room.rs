//! Frees the cells that a call's keys need.
//!
//! Keys fall evenly on the shards, but their entries do not: a few long logs fill one. So a full shard moves
//! entries to the others of its group, and evicts a live key only when none of them has room.

use std::iter::once;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytemuck::cast;
use smallvec::SmallVec;

use super::cell::{PIECE, Piece};
use super::layout::BLOCK;
use super::queue::{Queue, search_order};
use super::region::{Locked, group_among};
use crate::base::clock::{Micros, SECOND};
use crate::base::error::{Error, Result};
use crate::metrics;

/// Why a call stopped before it had changed any key.
pub(super) enum Obstacle {
    /// It must start again, with every shard of its keys' groups locked.
    GroupNotLocked,
    Failed(Error),
}

impl Obstacle {
    /// What it can only be, once every group that the call needs is locked.
    pub(super) fn with_groups_locked(self) -> Error {
        match self {
            Self::Failed(error) => error,
            Self::GroupNotLocked => unreachable!("the groups are locked"),
        }
    }
}

impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// What one key needs of the shard under `lock`.
pub(super) struct Need {
    pub lock: usize,
    /// The cell that it has. A stack that evicted its own keys would never be limited.
    pub index: Option<usize>,
    pub cells: usize,
    pub policy: u16,
    /// Whether it follows another store, which still has any key that is evicted here.
    pub is_copy: bool,
}

pub(super) fn make(locks: &mut [Locked<'_>], needs: &[Need], now: Micros) -> Result<(), Obstacle> {
    let mut room = Room { locks, needs, now };
    for need in needs.iter().filter(|need| need.cells > 0) {
        while !room.find(need.lock, 0)? {
            let has_pieces = room.locks[need.lock].header.pieces > 0;
            let group = if has_pieces { group_among(room.locks, need.lock) } else { Some(need.lock..need.lock + 1) };
            let group = group.ok_or(Obstacle::GroupNotLocked)?;
            if !room.move_pieces(need.lock, &group)? {
                room.evict(need, group)?;
            }
        }
    }
    Ok(())
}

struct Room<'a, 'r> {
    locks: &'a mut [Locked<'r>],
    needs: &'a [Need],
    now: Micros,
}

impl Room<'_, '_> {
    fn needs_in(&self, lock: usize) -> impl Iterator<Item = &Need> {
        self.needs.iter().filter(move |need| need.lock == lock)
    }

    fn kept_in(&self, lock: usize) -> SmallVec<[usize; 4]> {
        self.needs_in(lock).filter_map(|need| need.index).collect()
    }

    /// Whether a shard can have `more` free cells than the keys need of it, from expired keys or by growing.
    fn find(&mut self, lock: usize, more: usize) -> Result<bool, Obstacle> {
        let wanted = self.needs_in(lock).map(|need| need.cells).sum::<usize>() + more;
        while usize::from(self.locks[lock].header.spare) < wanted {
            let (is_full, kept) = (self.locks[lock].is_at_full_size(), self.kept_in(lock));
            // While there is room, a key that has only just expired keeps its cell, as it is likely to be back.
            let expired_by = if is_full { self.now } else { self.now.saturating_sub(SECOND) };
            match self.locks[lock].find_expired(expired_by, &kept) {
                Some(index) => self.remove(lock, index)?,
                None if is_full => return Ok(false),
                None => self.locks[lock].grow()?,
            }
        }
        Ok(true)
    }

    fn first_with_room(&mut self, locks: impl Iterator<Item = usize>) -> Result<Option<usize>, Obstacle> {
        for lock in locks {
            if self.find(lock, 1)? {
                return Ok(Some(lock));
            }
        }
        Ok(None)
    }

    /// Moves several, so that the group is seldom locked for this. False if no other shard has room.
    fn move_pieces(&mut self, from: usize, group: &Range<usize>) -> Result<bool, Obstacle> {
        if self.first_with_room(group.clone().filter(|&other| other != from))?.is_none() {
            return Ok(false);
        }
        let mut indexes = 0..self.locks[from].len();
        for _ in 0..BLOCK {
            let Some(index) = indexes.find(|&index| self.locks[from].cells[index].rank == PIECE) else { break };
            let piece: Piece = cast(self.locks[from].cells[index]);
            let home = piece.home.checked_sub(1).map_or(from, |home| group.start + usize::from(home));
            let others = search_order(group, home, piece.number()).filter(|&other| other != from);
            let Some(to) = self.first_with_room(others)? else { break };
            Queue::of(self.locks, home, Some(piece.owner())).move_piece(piece.number(), to, group);
        }
        Ok(true)
    }

    /// From the need's own shard, unless the policy that holds the most there has only other shards' entries.
    fn evict(&mut self, need: &Need, group: Range<usize>) -> Result<(), Obstacle> {
        let shards: SmallVec<[_; 2]> = once(need.lock).chain(group).collect();
        let of_largest_policy = shards.iter().find_map(|&lock| {
            let kept = self.kept_in(lock);
            Some((lock, self.locks[lock].find_victim(need.policy, &kept)?))
        });
        let of_any =
            || shards.iter().find_map(|&lock| Some((lock, self.locks[lock].find_lowest(&self.kept_in(lock))?)));
        let (lock, index) = of_largest_policy.or_else(of_any).ok_or_else(|| too_small(&self.locks[need.lock]))?;
        self.remove(lock, index)?;
        if !need.is_copy {
            metrics::registry().count_eviction();
        }
        Ok(())
    }

    fn remove(&mut self, lock: usize, index: usize) -> Result<(), Obstacle> {
        Queue::of(self.locks, lock, Some(index)).remove_with_key().ok_or(Obstacle::GroupNotLocked)
    }
}

#[cold]
fn too_small(shard: &Locked<'_>) -> Error {
    static HAS_COMPLAINED: AtomicBool = AtomicBool::new(false);
    let max_keys = shard.region.layout.max_keys;
    let error =
        Error::store(format!("a store with max_keys={max_keys} has no room for even one client; raise it")).lasting();
    if !HAS_COMPLAINED.swap(true, Relaxed) {
        tracing::error!("{error}");
    }
    error
}
