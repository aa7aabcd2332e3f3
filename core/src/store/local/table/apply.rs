//! Applies operations to a table. All room is made before anything is written, so a stack is
//! charged whole or not at all, even when memory runs out.

use std::ops::Range;

use smallvec::SmallVec;

use super::cell::{Cell, HALF_USED, Place, REFUSED, scale};
use super::key::Key;
use super::moment::Moment;
use super::note_table::Standing;
use super::notes::{self, NotedKey};
use super::open::Table;
use super::region::Locked;
use super::room::{self, Obstacle};
use crate::algorithm::action::Action;
use crate::algorithm::copy::Heard;
use crate::algorithm::outcome::Outcome;
use crate::algorithm::quota::Quota;
use crate::algorithm::registry::Algorithm;
use crate::base::clock::{ManualClock, Micros, system_now};
use crate::base::error::Result;
use crate::store::operation::{Operation, Outcomes};

type Few<T> = SmallVec<[T; 4]>;

/// One store's way into a table.
#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    pub table: &'a Table,
    /// Not zero for the mirror of a remote store, whose keys it keeps apart from all others.
    pub scope: u64,
    pub clock: Option<&'a ManualClock>,
}

impl Access<'_> {
    /// Applies `operations` as one.
    #[inline(always)]
    pub(crate) fn apply(self, operations: &[Operation<'_>]) -> Result<Outcomes> {
        // One key needs no lists, which would make a take cost half as much again.
        if let [operation] = operations {
            let mut keys = [self.key(operation, None)];
            let changed = self.change_now(&mut [self.table.region.lock(keys[0].place.shard)?], &mut keys);
            if let Some(outcomes) = self.conclude(changed, &keys)? {
                return Ok(outcomes);
            }
        }
        self.apply_many(operations)
    }

    #[inline(never)]
    fn apply_many(self, operations: &[Operation<'_>]) -> Result<Outcomes> {
        let mut keys: Few<_> = operations.iter().map(|operation| self.key(operation, None)).collect();
        let mut attempt = |shards_for: &dyn Fn(usize) -> Range<usize>| {
            // Locks are taken in order, so two stacks cannot deadlock.
            let mut shards: Few<_> = keys.iter().flat_map(|key| shards_for(key.place.shard)).collect();
            shards.sort_unstable();
            shards.dedup();
            let mut locks = Few::new();
            for &shard in &shards {
                locks.push(self.table.region.lock(shard)?);
            }
            keys.iter_mut().for_each(|key| key.lock = shards.partition_point(|&other| other < key.place.shard));
            let changed = self.change_now(&mut locks, &mut keys);
            drop(locks);
            self.conclude(changed, &keys)
        };
        match attempt(&|shard| shard..shard + 1)? {
            Some(outcomes) => Ok(outcomes),
            None => Ok(attempt(&|shard| self.table.region.layout.group_of(shard))?.expect("the groups were locked")),
        }
    }

    #[inline]
    pub(crate) fn now(self) -> Micros {
        self.clock.map_or_else(|| self.table.clock.now() + self.table.ahead(), ManualClock::micros)
    }

    /// Gives the time at which it was done.
    #[inline(always)]
    fn change_now(self, locks: &mut [Locked<'_>], keys: &mut [Key<'_>]) -> Result<Micros, Obstacle> {
        // Read under the locks, so that a thread which waited for them does not bring an old time.
        let now = self.now();
        let wall = |quota: &Quota| {
            (quota.alignment.is_some() && self.clock.is_none()).then(|| system_now() + self.table.ahead())
        };
        Self::change(locks, keys, now, |quota| Moment { steady: now, wall: wall(quota), remote: None }).map(|()| now)
    }

    #[inline(always)]
    pub(super) fn change(
        locks: &mut [Locked<'_>],
        keys: &mut [Key<'_>],
        now: Micros,
        moment: impl Fn(&Quota) -> Moment,
    ) -> Result<(), Obstacle> {
        for key in &mut *keys {
            key.judge(locks, moment(key.quota()))?;
        }
        let admitted = !keys.iter().any(Key::vetoes);
        if keys.iter().any(Key::may_grow) {
            let mut needs = Few::new();
            for key in &*keys {
                needs.push(key.need(locks, admitted)?);
            }
            room::make(locks, &needs, now)?;
        }
        for number in 0..keys.len() {
            let Key { place, moment, .. } = keys[number];
            if keys[..number].iter().any(|earlier| earlier.place == place) {
                keys[number].judge(locks, moment)?;
            }
            keys[number].write(locks, admitted);
        }
        Ok(())
    }

    /// What follows once the locks are released. `None` if nothing was changed, as more shards must be locked.
    #[inline(always)]
    fn conclude(self, changed: Result<Micros, Obstacle>, keys: &[Key<'_>]) -> Result<Option<Outcomes>> {
        let now = match changed {
            Ok(now) => now,
            Err(Obstacle::GroupNotLocked) => return Ok(None),
            Err(Obstacle::Failed(error)) => return Err(error),
        };
        let mut outcomes = Outcomes::new();
        for key in keys {
            if let Some((rank, expiry)) = key.written
                && (key.index.is_none() || rank >= HALF_USED)
                && !matches!(key.quota().algorithm, Algorithm::Claims | Algorithm::Allowance)
            {
                self.note(key.operation, key.hash, rank, expiry, now);
            }
            outcomes.push(key.outcome);
        }
        Ok(Some(outcomes))
    }

    /// A digest that `top` showed stands for its key, though never in a take.
    #[inline(always)]
    pub(super) fn key<'k>(self, operation: &'k Operation<'k>, heard: Option<&'k Heard>) -> Key<'k> {
        let Operation { counter, key, action } = operation;
        let may_be_shown = matches!(action, Action::Peek | Action::Reset | Action::Block(_));
        let shown =
            if may_be_shown { notes::hash_behind(self.table.region.note_tables().0, counter, key) } else { None };
        let hash = shown.unwrap_or_else(|| self.hash(counter.fingerprint(), key));
        Key::new(operation, heard, hash, self.place(counter.fingerprint(), hash))
    }

    #[inline(always)]
    pub(super) fn hash(self, fingerprint: u128, key: &str) -> u128 {
        self.table.hash.of(u128::from(self.scope) ^ fingerprint, key)
    }

    #[inline(always)]
    pub(super) fn place(self, fingerprint: u128, hash: u128) -> Place {
        let shard = scale((hash >> 96) as u32, self.table.region.layout.shards);
        let (name, check) = (hash as u32, (hash >> 64) as u16);
        Place { shard, name, hash: (hash >> 32) as u32, check, policy: fingerprint as u16 ^ self.scope as u16 }
    }

    /// The noted keys whose last take left them at half of the limit that it was under, or above.
    pub(crate) fn busy_keys(self) -> Vec<NotedKey> {
        let is_busy = |noted: &NotedKey| {
            let place = self.place(noted.counter, noted.hash);
            let rank = |shard: Locked<'_>| Some(shard.cells[shard.find_key(place)?].rank);
            self.table.region.lock(place.shard).ok().and_then(rank).is_some_and(|rank| rank >= HALF_USED)
        };
        self.table.noted_keys().into_iter().filter(is_busy).collect()
    }

    /// It has the claim to a row that the key itself has.
    pub(crate) fn note_key_text(self, Operation { counter, key, .. }: &Operation<'_>, outcome: &Outcome, text: &str) {
        let (now, quota) = (self.now(), counter.quota());
        let rank = Cell::of_key(self.place(0, 0), outcome.state, outcome, quota).rank;
        let standing = Standing::new(if outcome.fits { rank } else { REFUSED }, now + outcome.reset_after(quota));
        notes::post_key_text(self.table.region.note_tables().0, key, text, standing, now);
    }

    fn note(self, Operation { counter, key, .. }: &Operation<'_>, hash: u128, rank: u16, expiry: Micros, now: Micros) {
        let (keys, counters) = self.table.region.note_tables();
        if rank >= HALF_USED {
            notes::post_key(keys, counter, key, hash, Standing::new(rank, expiry), now);
        }
        if let Some(counters) = counters {
            notes::post_counter(counters, counter, now);
        }
    }
}
