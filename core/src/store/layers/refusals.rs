//! The layer that remembers which keys the store has just refused, so that a flood is turned away without reaching it.
//!
//! What is kept is the key's outcome, not the verdict. Each take is replayed against it, so a smaller
//! cost, a larger limit or the passing of time sends the take on to the store.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use once_cell::race::OnceBox;
use smallvec::SmallVec;

use crate::algorithm::{Action, Outcome};
use crate::base::clock::{self, ManualClock, Micros, SECOND};
use crate::base::lock;
use crate::base::per_process::PerProcess;
use crate::store::backend::{Backend, Reply};
use crate::store::call::Call;
use crate::store::operation::{Operation, Operations, Outcomes};

/// The longest that a refund or a reset by another process goes unseen.
const LONGEST_MEMORY: Micros = SECOND;
const MOST_KEYS: usize = 10_000;

/// This process's refunds and resets are numbered, and each key's latest is noted. That is process-wide,
/// because two stores may have the same keys.
static CHANGES: AtomicU64 = AtomicU64::new(0);
static LATEST_CHANGE: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];

pub(crate) struct Refusals<B> {
    inner: B,
    /// False while the store charges some keys before it knows that the others refuse, and then has to give that back.
    is_atomic: Box<dyn Fn() -> bool + Send + Sync>,
    clock: Option<ManualClock>,
    cache: PerProcess<Arc<Cache>>,
}

#[derive(Default)]
struct Cache {
    known: Mutex<Refused>,
    /// Lets calls pass the lock by while nobody is being refused.
    has_any: AtomicBool,
}

#[derive(Default)]
struct Refused {
    keys: HashMap<u64, (Outcome, SentAt)>,
    last_sweep: Option<Micros>,
}

/// When a call set out: by the clock, and in the order of this process's changes.
#[derive(Clone, Copy)]
struct SentAt {
    at: Micros,
    changes: u64,
}

/// Each operation's key, as a hash, and its action.
type Asked = SmallVec<[(u64, Action); 2]>;

/// It is keyed, so that a client cannot pass for another.
fn hash_of(operation: &Operation<'_>) -> u64 {
    static HASHER: OnceBox<RandomState> = OnceBox::new();
    HASHER.get_or_init(Box::default).hash_one((operation.counter.fingerprint(), &operation.key))
}

fn latest_change(key: u64) -> &'static AtomicU64 {
    &LATEST_CHANGE[key as usize % LATEST_CHANGE.len()]
}

/// Outdates all that is known of the keys that are changed other than by taking.
fn note_changes(asked: &Asked) {
    for (key, _) in asked.iter().filter(|(_, action)| !matches!(action, Action::Take(_) | Action::Peek)) {
        latest_change(*key).fetch_max(CHANGES.fetch_add(1, SeqCst) + 1, SeqCst);
    }
}

impl<B: Backend> Refusals<B> {
    pub(crate) fn new(
        inner: B,
        is_atomic: impl Fn() -> bool + Send + Sync + 'static,
        clock: Option<ManualClock>,
    ) -> Self {
        Self { inner, is_atomic: Box::new(is_atomic), clock, cache: PerProcess::new() }
    }

    /// What each take would meet, as far as that is known, if one of them is sure to be refused.
    fn recall(&self, cache: &Cache, operations: &[Operation<'_>], asked: &Asked) -> Option<Vec<Option<Outcome>>> {
        if !cache.has_any.load(Relaxed) || !asked.iter().all(|(_, action)| matches!(action, Action::Take(_))) {
            return None;
        }
        let known = lock(&cache.known);
        let recall = |(operation, (key, action)): (&Operation<'_>, &(u64, Action))| {
            let (outcome, sent) = known.keys.get(key)?;
            let age = clock::uptime().saturating_sub(sent.at);
            let now = self.clock.as_ref().map_or(outcome.now + age, ManualClock::micros);
            let is_current = age < LONGEST_MEMORY && latest_change(*key).load(SeqCst) <= sent.changes;
            outcome.replay(operation.counter.quota(), action, now).filter(|_| is_current)
        };
        let recalled: Vec<_> = operations.iter().zip(asked).map(recall).collect();
        let vetoes =
            |(outcome, (_, action)): (&Option<Outcome>, &(u64, Action))| outcome.is_some_and(|it| it.vetoes(action));
        recalled.iter().zip(asked).any(vetoes).then_some(recalled)
    }

    /// Only looks at the keys that are not `recalled`. Else a user who floods would keep a tenant's units tied up,
    /// if only for a moment each.
    fn look_at_rest(&self, operations: &[Operation<'_>], recalled: Vec<Option<Outcome>>) -> Call<Reply> {
        let unknown = operations.iter().zip(&recalled).filter(|(_, outcome)| outcome.is_none());
        let peeks: Operations<'_> = unknown.map(|(operation, _)| operation.with(Action::Peek)).collect();
        self.inner.apply(&peeks, false).then(|reply| {
            // The refusal stands, whatever becomes of the rest.
            let mut seen = reply.into_iter().flat_map(|reply| reply.outcomes);
            let outcomes = recalled.into_iter().map(|it| it.or_else(|| seen.next()).unwrap_or(Outcome::fresh(0)));
            Ok(outcomes.collect::<Outcomes>().into())
        })
    }
}

impl<B: Backend> Backend for Refusals<B> {
    fn apply(&self, operations: &[Operation<'_>], may_fall_back: bool) -> Call<Reply> {
        let cache = self.cache.get_or_init(Arc::default);
        let asked: Asked = operations.iter().map(|operation| (hash_of(operation), operation.action)).collect();
        if let Some(recalled) = self.recall(cache, operations, &asked) {
            if let Some(outcomes) = recalled.iter().copied().collect::<Option<Outcomes>>() {
                return Call::Ready(Ok(outcomes.into()));
            }
            // The counters of one key lie together, and one of them may have a lockout to start.
            let with = |is_known| operations.iter().zip(&recalled).filter(move |(_, it)| it.is_some() == is_known);
            let is_apart = |(unknown, _): (&Operation<'_>, _)| with(true).all(|(known, _)| known.key != unknown.key);
            if !(self.is_atomic)() && with(false).all(is_apart) {
                return self.look_at_rest(operations, recalled);
            }
        }
        note_changes(&asked);
        let (cache, sent) = (cache.clone(), SentAt { at: clock::uptime(), changes: CHANGES.load(SeqCst) });
        self.inner.apply(operations, may_fall_back).then(move |reply| {
            // A second time, which also outdates the refusals that crossed it on the way.
            note_changes(&asked);
            // After a failure the keys may have changed unseen, so what was known of them goes.
            let counted = reply.as_ref().ok().filter(|reply| !reply.is_degraded);
            cache.learn(&asked, counted.map_or(&[], |reply| &reply.outcomes), sent);
            reply
        })
    }
}

impl Cache {
    fn learn(&self, asked: &Asked, outcomes: &[Outcome], sent: SentAt) {
        let is_refused = asked.iter().zip(outcomes).any(|((_, action), outcome)| outcome.vetoes(action));
        if !is_refused && !self.has_any.load(Relaxed) {
            return;
        }
        let is_recent = |then: Micros| sent.at.saturating_sub(then) < LONGEST_MEMORY;
        let mut known = lock(&self.known);
        if !known.last_sweep.is_some_and(is_recent) {
            known.keys.retain(|_, (_, sent)| is_recent(sent.at));
            known.last_sweep = Some(sent.at);
        }
        asked.iter().for_each(|(key, _)| _ = known.keys.remove(key));
        // The whole stack is kept, since a policy that had room may be the tightest next time.
        if is_refused && known.keys.len() < MOST_KEYS {
            known.keys.extend(asked.iter().zip(outcomes).map(|(&(key, _), &outcome)| (key, (outcome, sent))));
        }
        self.has_any.store(!known.keys.is_empty(), Relaxed);
    }
}
