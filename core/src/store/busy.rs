//! What is noted of a key that has used half of a limit, so that `top` can show it truly.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::catalog::Catalog;
use super::counter::Counter;
use super::handle::Store;
use super::operation::Operation;
use crate::algorithm::{Action, Outcome};
use crate::base::error::Result;

/// Notes the numbers of each busy key whose counter's id does not state them. A local store does so as it counts.
pub(crate) fn note_limits(catalog: &dyn Catalog, operations: &[Operation<'_>], outcomes: &[Outcome]) {
    for (operation, outcome) in operations.iter().zip(outcomes) {
        let counter = &**operation.counter;
        let is_unstated = counter.is_named()
            || counter.is_ceiling()
            || counter.overridden_for().is_some()
            || counter.quota().lockout > 0;
        if matches!(operation.action, Action::Take(_) | Action::Debit(_) | Action::Block(_))
            && is_unstated
            && !counter.quota().algorithm.is_learned()
            && is_busy(counter, outcome)
        {
            catalog.leave_note(operation, outcome, None);
        }
    }
}

impl Store {
    /// The counters that any process has used in its table on this host.
    pub(crate) fn noted_counters(&self) -> impl Iterator<Item = Arc<Counter>> {
        self.on_this_host().counters().into_iter().filter_map(|(fingerprint, note)| {
            let unscoped = note.counter()?;
            Some(unscoped.in_scope(unscoped.fingerprint() ^ fingerprint))
        })
    }

    /// Notes that `key` is a digest of `text`, if it is busy under any of `operations`.
    pub(crate) fn note_key_text(&self, operations: &[Operation<'_>], outcomes: &[Outcome], key: &str, text: &str) {
        let busy =
            operations.iter().zip(outcomes).filter(|(it, outcome)| it.key == key && is_busy(&it.counter, outcome));
        let Some((operation, outcome)) = busy.max_by_key(|(it, _)| it.counter.quota().window) else { return };
        match self.catalog() {
            Some(catalog) => catalog.leave_note(operation, outcome, Some(text)),
            None => self.on_this_host().note_key_text(operation, outcome, text),
        }
    }

    /// The text of each key, if it has been noted.
    pub(crate) fn key_texts(&self, keys: &[&str]) -> Result<Vec<Option<String>>> {
        match self.catalog() {
            Some(catalog) => catalog.read_notes(&keys.iter().map(|key| (*key, "")).collect::<Vec<_>>()),
            None => Ok(self.on_this_host().key_texts(keys)),
        }
    }
}

/// By the lowest limit that this process has seen the counter have, so that a move to a higher plan is noted too.
fn is_busy(counter: &Counter, outcome: &Outcome) -> bool {
    const CAPACITY: u64 = (1 << 40) - 1;
    static LOWEST: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];
    let (fingerprint, capacity) = (counter.fingerprint() as u64, counter.usual().quota().capacity);
    let (slot, own) = (&LOWEST[fingerprint as usize % LOWEST.len()], fingerprint & !CAPACITY | capacity);
    let lowest = Some(slot.load(Relaxed)).filter(|&seen| seen ^ own <= CAPACITY && seen <= own).unwrap_or_else(|| {
        slot.store(own, Relaxed);
        own
    });
    !outcome.fits
        || outcome.state.blocked
        || outcome.load(counter.quota()) * 2 >= (lowest & CAPACITY).min(counter.quota().capacity)
}
