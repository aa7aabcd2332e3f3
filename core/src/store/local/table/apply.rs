//! Applies operations to a table. All room is made before anything is written, so a stack is
//! charged whole or not at all, even when memory runs out.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use smallvec::SmallVec;

use super::board::Standing;
use super::cell::{Cell, HALF_USED, Place, scale};
use super::key::{Change, Key};
use super::moment::Moment;
use super::notes;
use super::open::Table;
use super::queue::LONGEST_QUEUE;
use super::region::Locked;
use crate::algorithm::action::Action;
use crate::algorithm::outcome::Outcome;
use crate::algorithm::quota::Quota;
use crate::base::clock::{ManualClock, Micros, SECOND, system_now};
use crate::base::error::{Error, Result};
use crate::metrics;
use crate::store::counter::Counter;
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
    pub(crate) fn apply_one(self, counter: &Counter, key: &str, action: &Action) -> Result<Outcome> {
        self.change_one(counter, key, action, Change::Commit, true)
    }

    /// The commonest operation, by the shortest way: a take of a key that has a cell, under a [plain](Quota::is_plain)
    /// quota. `None` if it is another, or failed; nothing has been charged then. `conclude` is also told the time until the key is as new.
    #[inline(always)]
    pub(crate) fn take_known<T>(
        self,
        counter: &Counter,
        text: &str,
        cost: u64,
        conclude: impl FnOnce(&Quota, &Action, &Outcome, Micros) -> T,
    ) -> Option<T> {
        if !counter.quota().is_plain() {
            return None;
        }
        let hash = self.table.hash.of(self.fingerprint(counter), text);
        let place = self.place(counter, hash);
        let mut locked = self.table.region.lock(place.shard).ok()?;
        let now = self.steady_now();
        let index = locked.shard().find_key(place)?;
        counter.quota().specialize(
            #[inline(always)]
            move |quota| {
                let (shard, action) = (&mut locked.shard(), counter.taking(cost));
                // Read from the cell again, it need not be kept meanwhile.
                let Cell { name, hash: kept_hash, check, .. } = shard.cells[index];
                let place = Place { name, hash: kept_hash, check, ..place };
                let mut key = Key::<false>::at(shard, Some(index), place, self.moment(quota, now), quota, &action);
                let mut outcome = key.judge(shard);
                let cell = key.write(shard, &mut outcome, Change::Commit, true);
                drop(locked);
                self.note(counter, text, hash, cell, false, now);
                conclude(quota, &action, &outcome, key.reset_after(&outcome))
            },
        )
    }

    /// Brings a key into line with what another store made of `operation`.
    pub(crate) fn learn(self, operation: &Operation<'_>, outcome: &Outcome, admitted: bool) -> Result<()> {
        let Operation { counter, key, action } = operation;
        self.change_one(counter, key, action, Change::Learn(outcome), admitted).map(drop)
    }

    pub(crate) fn apply_all(self, operations: &[Operation<'_>]) -> Result<Outcomes> {
        let mut places = Few::new();
        operations.iter().for_each(|it| places.push(self.locate(&it.counter, &it.key, &it.action)));
        // Locks are taken in order, so two stacks cannot deadlock.
        let mut shards: Few<_> = places.iter().map(|(place, _)| place.shard).collect();
        shards.sort_unstable();
        shards.dedup();
        let mut locks = Few::new();
        for &shard in &shards {
            locks.push(self.table.region.lock(shard)?);
        }
        let lock_of = |place: Place| shards.partition_point(|&other| other < place.shard);
        let now = self.steady_now();

        let (mut keys, mut outcomes) = (Few::new(), Outcomes::new());
        for (operation, &(place, _)) in operations.iter().zip(&places) {
            let shard = &mut locks[lock_of(place)].shard();
            let (quota, moment) = (operation.counter.quota(), self.moment(operation.counter.quota(), now));
            let key = Key::<true>::look_up(shard, place, moment, quota, &operation.action);
            outcomes.push(key.judge(shard));
            keys.push(key);
        }
        let admitted = !operations.iter().zip(&outcomes).any(|(operation, outcome)| outcome.vetoes(&operation.action));

        let (mut wanted, mut evicted): (Few<usize>, _) = (smallvec::smallvec![0; locks.len()], 0);
        for (key, outcome) in keys.iter().zip(&outcomes).filter(|(key, _)| key.may_grow()) {
            let lock = lock_of(key.place);
            let cells = cells_wanted(&mut locks[lock], key, outcome, Change::Commit, admitted)?;
            if cells > 0 {
                // A stack that evicted its own keys would never be limited.
                let neighbours = keys.iter().filter(|other| other.place.shard == key.place.shard);
                let kept: Few<_> = neighbours.filter_map(|other| other.index).collect();
                wanted[lock] += cells;
                evicted += self.make_room(&mut locks[lock], wanted[lock], key.place.policy, now, &kept)?;
            }
        }

        let mut written = Few::new();
        for (number, (key, outcome)) in keys.iter_mut().zip(&mut outcomes).enumerate() {
            let (operation, shard) = (&operations[number], &mut locks[lock_of(key.place)].shard());
            if places[..number].contains(&places[number]) {
                let quota = operation.counter.quota();
                *key = Key::look_up(shard, key.place, key.moment, quota, &operation.action);
                *outcome = key.judge(shard);
            }
            written.push((key.index.is_none(), key.write(shard, outcome, Change::Commit, admitted)));
        }
        drop(locks);

        for ((operation, &(_, hash)), (is_new, cell)) in operations.iter().zip(&places).zip(written) {
            self.note(&operation.counter, &operation.key, hash, cell, is_new, now);
        }
        count_evictions(evicted);
        Ok(outcomes)
    }

    #[inline(always)]
    fn change_one(
        self,
        counter: &Counter,
        text: &str,
        action: &Action,
        change: Change<'_>,
        admitted: bool,
    ) -> Result<Outcome> {
        let (place, hash) = self.locate(counter, text, action);
        let mut locked = self.table.region.lock(place.shard)?;
        // Read under the lock, so that a thread which waited for it does not bring an old time.
        let moment = self.moment(counter.quota(), self.steady_now());
        let mut key = Key::<true>::look_up(&mut locked.shard(), place, moment, counter.quota(), action);
        let mut outcome = key.judge(&mut locked.shard());
        let (is_new, mut evicted) = (key.index.is_none(), 0);
        if key.may_grow() {
            let cells = cells_wanted(&mut locked, &key, &outcome, change, admitted)?;
            let own = [key.index.unwrap_or(0)];
            let kept = &own[..usize::from(!is_new)];
            evicted = self.make_room(&mut locked, cells, place.policy, moment.steady, kept)?;
        }
        let cell = key.write(&mut locked.shard(), &mut outcome, change, admitted);
        drop(locked);
        self.note(counter, text, hash, cell, is_new, moment.steady);
        // A mirror's keys are still in the store that it mirrors.
        count_evictions(if matches!(change, Change::Commit) { evicted } else { 0 });
        Ok(outcome)
    }

    /// Frees `cells` cells for `policy`: those of expired keys, else new ones, else those of live keys that are
    /// not to be `kept`. Says how many live keys that evicted.
    fn make_room(self, locked: &mut Locked<'_>, cells: usize, policy: u16, now: Micros, kept: &[usize]) -> Result<u64> {
        let mut evicted = 0;
        while usize::from(locked.shard().header.spare) < cells {
            let is_full = locked.is_at_full_size();
            let mut shard = locked.shard();
            // While there is room, a key that has only just expired keeps its cell, as it is likely to be back.
            if let Some(index) = shard.find_expired(if is_full { now } else { now.saturating_sub(SECOND) }, kept) {
                shard.remove_key(index);
            } else if is_full {
                let index = shard.find_victim(policy, kept).ok_or_else(|| self.too_small())?;
                shard.remove_key(index);
                evicted += 1;
            } else {
                locked.extend()?;
            }
        }
        Ok(evicted)
    }

    #[cold]
    fn too_small(self) -> Error {
        static HAS_COMPLAINED: AtomicBool = AtomicBool::new(false);
        let max_keys = self.table.region.layout.max_keys;
        let error = Error::store(format!("a store with max_keys={max_keys} has no room for even one client; raise it"));
        if !HAS_COMPLAINED.swap(true, Relaxed) {
            tracing::error!("{error}");
        }
        error
    }

    /// A key's place and its hash. A digest that `top` showed stands for its key, though never in a take.
    #[inline(always)]
    fn locate(self, counter: &Counter, key: &str, action: &Action) -> (Place, u128) {
        let may_be_shown = matches!(action, Action::Peek | Action::Reset | Action::Block(_));
        let shown = if may_be_shown { notes::hash_behind(self.table.region.boards().0, counter, key) } else { None };
        let hash = match shown {
            Some(hash) => hash,
            None => self.table.hash.of(self.fingerprint(counter), key),
        };
        (self.place(counter, hash), hash)
    }

    #[inline(always)]
    fn place(self, counter: &Counter, hash: u128) -> Place {
        let shard = scale((hash >> 96) as u32, self.table.region.layout.shards);
        let (name, check) = (hash as u32, (hash >> 64) as u16);
        Place { shard, name, hash: (hash >> 32) as u32, check, policy: self.fingerprint(counter) as u16 }
    }

    #[inline(always)]
    fn fingerprint(self, counter: &Counter) -> u128 {
        u128::from(self.scope) ^ counter.fingerprint()
    }

    #[inline(always)]
    fn steady_now(self) -> Micros {
        match self.clock {
            None => self.table.clock.now(),
            Some(clock) => clock.micros(),
        }
    }

    #[inline(always)]
    fn moment(self, quota: &Quota, steady: Micros) -> Moment {
        let follows_wall = quota.alignment.is_some() && self.clock.is_none();
        Moment { steady, wall: follows_wall.then(system_now) }
    }

    #[inline(always)]
    fn note(self, counter: &Counter, key: &str, hash: u128, cell: Option<Cell>, is_new: bool, now: Micros) {
        if let Some(cell) = cell
            && (is_new || cell.rank >= HALF_USED)
            && self.scope == 0
        {
            post(self.table, counter, key, hash, cell.rank, cell.expiry(), now);
        }
    }
}

fn post(table: &Table, counter: &Counter, key: &str, hash: u128, rank: u16, expiry: Micros, now: Micros) {
    let (keys, counters) = table.region.boards();
    if rank >= HALF_USED {
        notes::post_key(keys, counter, key, hash, Standing::new(rank, expiry), now);
    }
    if let Some(counters) = counters {
        notes::post_counter(counters, counter, now);
    }
}

#[inline(always)]
fn cells_wanted<const ENTRIES: bool>(
    locked: &mut Locked<'_>,
    key: &Key<'_, ENTRIES>,
    outcome: &Outcome,
    change: Change<'_>,
    admitted: bool,
) -> Result<usize> {
    if key.entries + key.entries_wanted(outcome, change, admitted) > LONGEST_QUEUE {
        return Err(Error::store(format!("a key cannot hold more than {LONGEST_QUEUE} entries")));
    }
    Ok(key.cells_wanted(&mut locked.shard(), outcome, change, admitted))
}

#[inline(always)]
fn count_evictions(evicted: u64) {
    if evicted > 0 {
        metrics::registry().count_evictions(evicted);
    }
}
