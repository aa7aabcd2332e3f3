//! Keys that Redis has just refused, so that a flood is turned away without reaching it.
//!
//! What is kept is the key's state, not the verdict. Each take is judged against it afresh, so a
//! smaller cost, a larger limit or the passing of time sends the take on to Redis.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::request::Request;
use crate::algorithm::{Action, Algorithm, Outcome};
use crate::base::clock;
use crate::store::operation::{Operation, Outcomes};

/// The longest that a refund or a reset by another process goes unseen.
const LONGEST_MEMORY: Duration = Duration::from_secs(1);
const MOST_KEYS: usize = 10_000;

/// A place in the order of this process's refunds and resets.
pub(super) type Stamp = u64;

/// Process-wide, because two stores may point at one Redis.
static LATEST_STAMP: AtomicU64 = AtomicU64::new(0);
static CHANGED_AT: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];

fn changed_at(key: &str) -> &'static AtomicU64 {
    &CHANGED_AT[BuildHasherDefault::<DefaultHasher>::default().hash_one(key) as usize % CHANGED_AT.len()]
}

/// Outdates all that is known of the keys which `entries` change other than by taking. Called when a
/// request is made and again when it is answered, which also outdates refusals that cross it.
pub(super) fn note_changes(entries: &[Operation<'_>]) -> Stamp {
    for entry in entries.iter().filter(|entry| !matches!(entry.action, Action::Take(_) | Action::Peek)) {
        changed_at(&entry.key).fetch_max(LATEST_STAMP.fetch_add(1, SeqCst) + 1, SeqCst);
    }
    LATEST_STAMP.load(SeqCst)
}

#[derive(Default)]
pub(super) struct Refusals {
    known: Mutex<Known>,
    /// Lets requests pass the lock by while nobody is being refused.
    has_any: AtomicBool,
}

#[derive(Default)]
struct Known {
    keys: HashMap<String, Refusal>,
    last_sweep: Option<Instant>,
}

struct Refusal {
    outcome: Outcome,
    sent: Instant,
    stamp: Stamp,
}

impl Refusals {
    /// The outcomes of `request`, if it is sure to be refused and would change nothing.
    pub(super) fn recall(&self, request: &Request) -> Option<Outcomes> {
        if !self.has_any.load(Relaxed) {
            return None;
        }
        let known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut outcomes, mut is_vetoed) = (Outcomes::new(), false);
        for entry in &request.entries {
            let Action::Take(_) = entry.action else { return None };
            let Refusal { outcome, sent, stamp } = known.keys.get(&*entry.key)?;
            let age = sent.elapsed();
            if age >= LONGEST_MEMORY || changed_at(&entry.key).load(SeqCst) > *stamp {
                return None;
            }
            let now = request.manual_now.unwrap_or(outcome.now + clock::micros(age));
            let mut outcome = Outcome::judge(outcome.state, entry.counter.quota(), &entry.action, now);
            if outcome.commit(entry.counter.quota(), &entry.action, false) {
                return None;
            }
            is_vetoed |= outcome.vetoes(&entry.action);
            outcomes.push(outcome);
        }
        is_vetoed.then_some(outcomes)
    }

    /// Takes note of what Redis said to a request that was `sent` then.
    pub(super) fn learn(&self, request: &Request, outcomes: &[Outcome], sent: Instant) {
        note_changes(&request.entries);
        // A `PeriodLimit` counts its refused takes too, so each must reach Redis.
        let pairs = || request.entries.iter().zip(outcomes);
        let is_refused = pairs().any(|(entry, outcome)| {
            outcome.vetoes(&entry.action) && entry.counter.quota().algorithm != Algorithm::Period
        });
        if !is_refused && !self.has_any.load(Relaxed) {
            return;
        }
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if known.last_sweep.is_none_or(|last| sent.saturating_duration_since(last) > LONGEST_MEMORY) {
            known.keys.retain(|_, refusal| sent.saturating_duration_since(refusal.sent) < LONGEST_MEMORY);
            known.last_sweep = Some(sent);
        }
        for (entry, &outcome) in pairs() {
            known.keys.remove(&*entry.key);
            // The whole stack is kept, since a policy that had room may be the tightest next time.
            if is_refused && known.keys.len() < MOST_KEYS {
                known.keys.insert(entry.key.to_string(), Refusal { outcome, sent, stamp: request.stamp });
            }
        }
        self.has_any.store(!known.keys.is_empty(), Relaxed);
    }
}
