//! One store's entries in one process, and the return of what is not used.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt, join_all};

use super::batch::Moment;
use super::entry::KeyEntry;
use crate::algorithm::action::Action;
use crate::base::clock::{self, ManualClock};
use crate::base::lock;
use crate::base::per_process::PerProcess;
use crate::store::backend::Backend;
use crate::store::layers::exit::{self, FlushAtExit};
use crate::store::layers::io_thread;
use crate::store::operation::Operation;

/// Further keys go to the store, until some of these have been idle for half a second.
const MOST_KEYS: usize = 10_000;
const SWEEP_INTERVAL: Duration = Duration::from_millis(100);

/// Each gives units back to a key.
pub(super) type Returns = Vec<Operation<'static>>;

pub(super) struct Cache {
    pub backend: Arc<dyn Backend>,
    identity: Arc<str>,
    clock: Option<ManualClock>,
    entries: Mutex<Entries>,
}

#[derive(Default)]
pub(super) struct Entries {
    /// An entry for each of the key's counters.
    by_key: HashMap<String, Vec<KeyEntry>>,
    is_swept: bool,
}

impl Entries {
    #[inline]
    pub(super) fn of(&mut self, operation: &Operation<'_>) -> Option<&mut KeyEntry> {
        self.by_key
            .get_mut(&*operation.key)?
            .iter_mut()
            .find(|entry| entry.counter.fingerprint() == operation.counter.fingerprint())
    }

    /// Shows `visit` every entry, and then forgets the idle ones.
    fn go_through(&mut self, mut visit: impl FnMut(&mut KeyEntry) -> Option<Action>) -> Returns {
        let mut returns = Returns::new();
        self.by_key.retain(|key, entries| {
            entries.retain_mut(|entry| {
                returns.extend(visit(entry).map(|undo| Operation::new(&entry.counter, &**key, undo).into_owned()));
                !entry.is_idle()
            });
            !entries.is_empty()
        });
        returns
    }
}

impl Cache {
    pub(super) fn new(backend: Arc<dyn Backend>, identity: Arc<str>, clock: Option<ManualClock>) -> Arc<Self> {
        Arc::new(Self { backend, identity, clock, entries: Mutex::default() })
    }

    /// The time is read under the lock, so that a thread which waited for it does not serve a batch that has expired.
    #[inline]
    pub(super) fn open(&self) -> (MutexGuard<'_, Entries>, Moment) {
        let entries = lock(&self.entries);
        let (steady, manual) = (clock::uptime(), self.clock.as_ref().map(ManualClock::micros));
        (entries, Moment { store: manual.unwrap_or(steady), own: steady + manual.unwrap_or(0) })
    }

    /// Begins an entry for the key of `take`, if there is room.
    pub(super) fn add(self: &Arc<Self>, entries: &mut Entries, take: &Operation<'_>, now: Moment) {
        if entries.by_key.len() >= MOST_KEYS {
            return;
        }
        if !entries.is_swept {
            let Ok(runtime) = io_thread::handle() else { return };
            runtime.spawn(self.clone().sweep());
            in_use().push(self.clone());
            entries.is_swept = true;
            exit::register(Arc::downgrade(self) as _);
        }
        let mut entry = KeyEntry::new(take.counter.clone().into_owned());
        entry.note_take(take.cost(), now);
        entries.by_key.entry(take.key.to_string()).or_insert_with(|| Vec::with_capacity(1)).push(entry);
    }

    /// Sends each on its way, ahead of any later take.
    pub(super) fn give_back(&self, returns: Returns) {
        returns.into_iter().for_each(|undo| self.backend.apply(&[undo], true).forget());
    }

    /// Runs for as long as the cache has entries, also if its store has been dropped.
    async fn sweep(self: Arc<Self>) {
        let mut is_swept = true;
        while is_swept {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            let (mut entries, now) = self.open();
            let returns = entries.go_through(|entry| entry.sweep(now));
            if entries.by_key.is_empty() {
                (*entries, is_swept) = (Entries::default(), false);
                in_use().retain(|other| !Arc::ptr_eq(other, &self));
            }
            drop(entries);
            self.give_back(returns);
        }
    }
}

/// The caches of this process that have entries. No cache may be opened while this is held.
fn in_use() -> MutexGuard<'static, Vec<Arc<Cache>>> {
    static IN_USE: PerProcess<Mutex<Vec<Arc<Cache>>>> = PerProcess::new();
    lock(IN_USE.get_or_init(Mutex::default))
}

/// Ends this process's batches of the keys that `settings` change, in every store of this `identity`. After a reset
/// that `is_done` nothing goes back, for its charge is gone. False if none of their caches is in use.
pub(super) fn start_over(identity: &str, settings: &[Operation<'_>], is_done: bool) -> bool {
    let caches: Vec<_> = in_use().iter().filter(|cache| *cache.identity == *identity).cloned().collect();
    for cache in &caches {
        let (mut entries, _) = cache.open();
        let returns = settings.iter().filter_map(|setting| {
            let is_reset = setting.action == Action::Reset;
            let undo = entries.of(setting)?.start_over(is_reset).filter(|_| !(is_reset && is_done))?;
            Some(setting.with(undo))
        });
        let returns = returns.collect();
        drop(entries);
        cache.give_back(returns);
    }
    !caches.is_empty()
}

impl FlushAtExit for Cache {
    fn flush(self: Arc<Self>) -> BoxFuture<'static, ()> {
        let returns = self.open().0.go_through(|entry| entry.start_over(false));
        let calls: Vec<_> = returns.into_iter().map(|undo| self.backend.apply(&[undo], true).wait_async()).collect();
        join_all(calls).map(drop).boxed()
    }
}
