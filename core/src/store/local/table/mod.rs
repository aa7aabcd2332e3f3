//! The bounded hash table behind the memory and shared stores.
//!
//! It is one mapping, cut into shards that each have a lock. The mapping is sized for the cap but
//! touched only as keys arrive, and all zeroes is an empty table. Keys are kept as 96-bit keyed
//! fingerprints, so clients cannot pick colliding ones.

mod layout;
mod region;
mod shard;
mod slot;
#[cfg(all(test, target_os = "linux"))]
mod tests;

use siphasher::sip128::SipHasher13;
use smallvec::SmallVec;

pub(crate) use layout::Layout;
use region::Region;
use slot::{Fingerprint, Slot};

use crate::algorithm::{Outcome, State};
use crate::base::clock;
use crate::base::clock::{ManualClock, Micros};
use crate::base::error::{Error, Result};
use crate::metrics;
use crate::store::operation::{Operation, Outcomes};
use region::Locked;

pub(crate) struct Table {
    region: Region,
    layout: Layout,
    secret: u128,
}

impl Table {
    pub(crate) fn private(layout: Layout) -> Result<Self> {
        Ok(Self { region: Region::private(layout)?, layout, secret: random_secret()? })
    }

    pub(crate) fn shared(name: &str, layout: Layout) -> Result<Self> {
        let (region, secret) = Region::shared(name, layout)?;
        Ok(Self { region, layout, secret })
    }

    #[inline(always)]
    pub(crate) fn apply_one(&self, scope: u128, op: &Operation<'_>, clock: Option<&ManualClock>) -> Result<Outcome> {
        let (shard, fingerprint) = self.locate(scope, op);
        let mut locked = self.region.lock(shard)?;
        // Read under the lock, so that a thread which waited for it does not bring an old time.
        let now = clock::now(clock);
        let shard = locked.shard();
        let found = shard.find(fingerprint);
        let stored = found.map_or_else(State::default, |index| shard.slot(index).state(now));
        let mut outcome = Outcome::judge(stored, &op.counter.policy.quota, &op.action, now);
        let evicted = commit(&mut locked, found, fingerprint, op, &mut outcome, true, &[])?;
        drop(locked);
        count(evicted);
        Ok(outcome)
    }

    pub(crate) fn apply(&self, scope: u128, ops: &[Operation<'_>], clock: Option<&ManualClock>) -> Result<Outcomes> {
        let places: SmallVec<[_; 4]> = ops.iter().map(|op| self.locate(scope, op)).collect();
        // Locks are taken in order, so two stacks cannot deadlock.
        let mut shards: SmallVec<[_; 4]> = places.iter().map(|(shard, _)| *shard).collect();
        shards.sort_unstable();
        shards.dedup();
        let mut locks =
            shards.iter().map(|&shard| self.region.lock(shard)).collect::<Result<SmallVec<[Locked<'_>; 4]>>>()?;
        let lock_of = |shard: usize| shards.partition_point(|&other| other < shard);
        let now: Micros = clock::now(clock);

        let mut outcomes = Outcomes::new();
        for (op, &(shard, fingerprint)) in ops.iter().zip(&places) {
            let shard = locks[lock_of(shard)].shard();
            let stored = shard.find(fingerprint).map_or_else(State::default, |index| shard.slot(index).state(now));
            outcomes.push(Outcome::judge(stored, &op.counter.policy.quota, &op.action, now));
        }
        let admitted = !ops.iter().zip(&outcomes).any(|(op, outcome)| outcome.vetoes(&op.action));
        let mut evicted = 0;
        // A stack that evicted its own counters would never be limited.
        let own: SmallVec<[_; 4]> = places.iter().map(|(_, fingerprint)| *fingerprint).collect();
        for ((op, &(shard, fingerprint)), outcome) in ops.iter().zip(&places).zip(&mut outcomes) {
            let locked = &mut locks[lock_of(shard)];
            // Looked up afresh: an earlier op of this stack may have taken the slot.
            let found = locked.shard().find(fingerprint);
            evicted += commit(locked, found, fingerprint, op, outcome, admitted, &own)?;
        }
        drop(locks);
        count(evicted);
        Ok(outcomes)
    }

    #[inline(always)]
    fn locate(&self, scope: u128, op: &Operation<'_>) -> (usize, Fingerprint) {
        let key = self.secret ^ scope ^ op.counter.fingerprint();
        let hash = SipHasher13::new_with_keys(key as u64, (key >> 64) as u64).hash(op.key.as_bytes());
        (scale((hash.h2 >> 32) as u32, self.layout.shards), [hash.h1 as u32, (hash.h1 >> 32) as u32, hash.h2 as u32])
    }
}

/// Completes `op` and stores what it changed. Returns how many live keys that evicted.
#[inline(always)]
fn commit(
    locked: &mut Locked<'_>,
    found: Option<usize>,
    fingerprint: Fingerprint,
    op: &Operation<'_>,
    outcome: &mut Outcome,
    admitted: bool,
    kept: &[Fingerprint],
) -> Result<u64> {
    let quota = &op.counter.policy.quota;
    let changed = outcome.commit(quota, &op.action, admitted);
    match found {
        Some(index) if changed => locked.shard().update(index, Slot::new(fingerprint, outcome, quota)),
        Some(index) if !outcome.fits => locked.shard().mark_refused(index),
        None if changed && !outcome.state.is_new() => {
            return locked.shard().insert(Slot::new(fingerprint, outcome, quota), outcome.now, kept).map(u64::from);
        }
        _ => {}
    }
    Ok(0)
}

#[inline(always)]
fn count(evicted: u64) {
    if evicted > 0 {
        metrics::registry().count_evictions(evicted);
    }
}

/// Maps a uniform `hash` onto `0..len`, without dividing.
#[inline(always)]
fn scale(hash: u32, len: usize) -> usize {
    ((u64::from(hash) * len as u64) >> 32) as usize
}

fn random_secret() -> Result<u128> {
    let mut secret = [0; 16];
    getrandom::fill(&mut secret).map_err(|error| Error::store(format!("the system gave no random bytes: {error}")))?;
    Ok(u128::from_le_bytes(secret))
}
