//! Applies operations to a table: finds their keys, locks their shards, and notes what `top` is to show.

use std::ops::Range;

use super::cell::{HALF_USED, Place, rank_of, scale};
use super::key::{Few, Key};
use super::moment::Moment;
use super::note_table::Standing;
use super::notes::{self, NotedKey};
use super::open::Table;
use super::region::Locked;
use super::room::Obstacle;
use crate::algorithm::action::Action;
use crate::algorithm::copy::Heard;
use crate::algorithm::outcome::Outcome;
use crate::algorithm::quota::Quota;
use crate::algorithm::registry::{Algorithm, by_algorithm};
use crate::algorithm::rules::Rules;
use crate::base::clock::{ManualClock, Micros, system_now};
use crate::base::error::Result;
use crate::store::counter::Counter;
use crate::store::operation::Operation;

/// One store's way into a table.
#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    pub table: &'a Table,
    /// Not zero for the mirror of a remote store, whose keys it keeps apart from all others.
    pub scope: u64,
    pub clock: Option<&'a ManualClock>,
}

impl Access<'_> {
    /// Applies `operations` as one. Their outcomes are written straight to the caller's list, as a copy of what has
    /// just been written stalls the processor.
    #[inline(always)]
    pub(crate) fn apply(self, operations: &[Operation<'_>], outcomes: &mut [Outcome]) -> Result<()> {
        let applied = match operations {
            [only] => {
                let counter: &Counter = &only.counter;
                by_algorithm!(counter.quota(), R => self.apply_one::<R>(counter, &only.key, &only.action, &mut outcomes[0]))
            }
            _ => self.apply_many(operations, outcomes, &|shard| shard..shard + 1),
        };
        match applied {
            Err(Obstacle::GroupNotLocked) => {
                self.apply_many(operations, outcomes, &|shard| self.table.region.layout.group_of(shard))
            }
            _ => applied,
        }
        .map_err(Obstacle::with_groups_locked)
    }

    #[inline(never)]
    fn apply_one<R: Rules>(
        self,
        counter: &Counter,
        text: &str,
        action: &Action,
        outcome: &mut Outcome,
    ) -> Result<(), Obstacle> {
        let mut key = self.key_of(counter, text, action, None);
        {
            let mut locks = [self.table.region.lock(key.place.shard)?];
            key.moment = self.moment(self.now(), key.quota);
            key.change_alone::<R>(&mut locks)?;
        }
        *outcome = self.conclude(&key, counter, text);
        Ok(())
    }

    #[inline(never)]
    fn apply_many(
        self,
        operations: &[Operation<'_>],
        outcomes: &mut [Outcome],
        shards_for: &dyn Fn(usize) -> Range<usize>,
    ) -> Result<(), Obstacle> {
        let (mut keys, mut shards, mut locks) = (Few::new(), Few::new(), Few::new());
        for operation in operations {
            let key = self.key(operation, None);
            shards_for(key.place.shard).for_each(|shard| shards.push(shard));
            keys.push(key);
        }
        // Locks are taken in order, so two stacks cannot deadlock.
        shards.sort_unstable();
        shards.dedup();
        for &shard in &shards {
            locks.push(self.table.region.lock(shard)?);
        }
        let now = self.now();
        for key in &mut keys {
            key.lock = shards.partition_point(|&other| other < key.place.shard);
            key.moment = self.moment(now, key.quota);
        }
        Key::change_all(&mut keys, &mut locks)?;
        locks.clear();
        for ((key, operation), outcome) in keys.iter().zip(operations).zip(outcomes) {
            *outcome = self.conclude(key, &operation.counter, &operation.key);
        }
        Ok(())
    }

    /// It is read under the locks, so that a thread which waited for them does not bring an old time.
    #[inline(always)]
    pub(crate) fn now(self) -> Micros {
        match self.clock {
            Some(clock) => clock.micros(),
            None => self.table.clock.now() + self.table.ahead(),
        }
    }

    #[inline(always)]
    fn moment(self, steady: Micros, quota: &Quota) -> Moment {
        let wall = (quota.alignment.is_some() && self.clock.is_none()).then(|| system_now() + self.table.ahead());
        Moment { steady, wall, remote: None }
    }

    /// What follows once the locks are released.
    #[inline(always)]
    fn conclude(self, key: &Key<'_>, counter: &Counter, text: &str) -> Outcome {
        if let Some((rank, expiry)) = key.written
            && (key.index.is_none() || rank >= HALF_USED)
            && !matches!(key.quota.algorithm, Algorithm::Claims | Algorithm::Allowance)
        {
            self.note(counter, text, key.hash, rank, expiry, key.moment.steady);
        }
        key.outcome
    }

    #[inline(always)]
    pub(super) fn key<'k>(self, operation: &'k Operation<'k>, heard: Option<&'k Heard>) -> Key<'k> {
        self.key_of(&operation.counter, &operation.key, &operation.action, heard)
    }

    /// A digest that `top` showed stands for its key, though never in a take.
    #[inline(always)]
    fn key_of<'k>(self, counter: &'k Counter, text: &str, action: &'k Action, heard: Option<&'k Heard>) -> Key<'k> {
        let may_be_shown = matches!(action, Action::Peek | Action::Reset | Action::Block(_));
        let shown =
            if may_be_shown { notes::hash_behind(self.table.region.note_tables().0, counter, text) } else { None };
        let hash = if let Some(hash) = shown { hash } else { self.hash(counter.fingerprint(), text) };
        Key::new(counter.quota(), action, heard, hash, self.place(counter.fingerprint(), hash))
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
        let rank = rank_of(outcome.fits, outcome.load(quota), quota);
        let standing = Standing::new(rank, now + outcome.reset_after(quota));
        notes::post_key_text(self.table.region.note_tables().0, key, text, standing, now);
    }

    fn note(self, counter: &Counter, key: &str, hash: u128, rank: u16, expiry: Micros, now: Micros) {
        let (keys, counters) = self.table.region.note_tables();
        if rank >= HALF_USED {
            notes::post_key(keys, counter, key, hash, Standing::new(rank, expiry), now);
        }
        if let Some(counters) = counters {
            notes::post_counter(counters, counter, now);
        }
    }
}
