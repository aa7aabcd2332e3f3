//! A call that is served from the cache as far as it can be, and sends the rest to the store.

use std::sync::Arc;

use smallvec::SmallVec;

use super::batch::{Batch, LastAnswer, Moment};
use super::cache::{Cache, Returns};
use super::entry::KeyEntry;
use crate::algorithm::action::{Action, Take};
use crate::algorithm::outcome::Outcome;
use crate::base::per_process::generation;
use crate::store::backend::Reply;
use crate::store::call::Call;
use crate::store::operation::{Operation, Operations, Outcomes, is_admitted};

#[derive(Clone, Copy)]
enum Part {
    /// From a batch. It is put back unless the store admits the rest.
    Served(Outcome),
    /// With the size of the batch that is asked for behind it.
    Sent(Option<u64>),
}

type Parts = SmallVec<[Part; 2]>;

#[inline]
pub(super) fn apply(cache: &Arc<Cache>, operations: &[Operation<'_>], may_fall_back: bool) -> Call<Reply> {
    let (mut parts, mut returns) = (Parts::new(), Returns::new());
    let (mut entries, now) = cache.open();
    for operation in operations {
        let (is_take, prefetches) = (matches!(operation.action, Action::Take(_)), operation.counter.policy.prefetch);
        let entry = if prefetches { entries.of(operation) } else { None };
        let part = match entry {
            Some(entry) if is_take => {
                entry.note_take(operation.cost(), now);
                entry.serve(operation, now).map(Part::Served).or_else(|| {
                    // A remnant goes back first, since the take may need its room.
                    returns.extend(entry.give_up_batch().map(|undo| operation.with(undo)));
                    Some(Part::Sent(entry.begin_fetch(operation, now)))
                })
            }
            // Corrections that come together must fail together, to be tried again.
            Some(entry) if operations.len() == 1 => entry.serve(operation, now).map(Part::Served),
            None if is_take && prefetches => {
                cache.add(&mut entries, operation, now);
                None
            }
            _ => None,
        };
        parts.push(part.unwrap_or(Part::Sent(None)));
    }
    drop(entries);
    let served = parts.iter().map(|part| if let Part::Served(outcome) = part { Some(*outcome) } else { None });
    match served.collect::<Option<Outcomes>>() {
        Some(outcomes) => Call::Ready(Ok(outcomes.into())),
        None => send(cache, operations, parts, returns, now, may_fall_back),
    }
}

#[inline(never)]
fn send(
    cache: &Arc<Cache>,
    operations: &[Operation<'_>],
    parts: Parts,
    returns: Returns,
    asked: Moment,
    may_fall_back: bool,
) -> Call<Reply> {
    cache.give_back(returns);
    let mut sent = Operations::new();
    for (operation, part) in operations.iter().zip(&parts) {
        if let Part::Sent(batch) = *part {
            sent.push(operation.with(operation.action));
            sent.extend(batch.map(|size| operation.with(Action::Take(Take { shadow: true, ..Take::of(size) }))));
        }
    }
    let operations = Operation::all_owned(operations);
    let call = PartlyServed { cache: cache.clone(), generation: generation(), operations, parts, asked };
    cache.backend.apply(&sent, may_fall_back).map(move |reply| {
        let is_admitted = is_admitted(&sent, &reply.outcomes);
        call.finish(reply, is_admitted)
    })
}

/// One that is dropped unfinished puts back what it was served.
struct PartlyServed {
    cache: Arc<Cache>,
    generation: u32,
    operations: Operations<'static>,
    /// Empty once it is finished.
    parts: Parts,
    asked: Moment,
}

impl PartlyServed {
    fn finish(mut self, Reply { outcomes: answers, is_degraded }: Reply, is_admitted: bool) -> Reply {
        let (mut outcomes, mut returns, mut next) = (Outcomes::new(), Returns::new(), 0);
        let (parts, asked) = (std::mem::take(&mut self.parts), self.asked);
        let (mut entries, now) = self.cache.open();
        for (operation, &part) in self.operations.iter().zip(&parts) {
            let entry = entries.of(operation);
            let mut give_back = |undo: Option<Action>| returns.extend(undo.map(|undo| operation.with(undo)));
            let batch = match part {
                Part::Served(mut outcome) => {
                    if !is_admitted {
                        give_back(put_back(operation, &outcome, entry, now));
                        outcome.state.used -= operation.cost();
                    }
                    outcomes.push(outcome);
                    continue;
                }
                Part::Sent(batch) => batch,
            };
            let mut outcome = answers[next];
            next += 1 + usize::from(batch.is_some());
            if let Some(entry) = entry {
                match batch.map(|size| (size, answers[next - 1])) {
                    Some((size, mut last)) => {
                        let granted = LastAnswer { outcome: last, asked };
                        give_back(entry.end_fetch((is_admitted && last.fits).then(|| Batch::new(size, granted, now))));
                        give_back(entry.hear(&mut last, asked));
                    }
                    None => give_back(entry.hear(&mut outcome, asked)),
                }
                // Workers count together in an outage, so none keeps units from the others.
                if is_degraded {
                    give_back(entry.start_over(false));
                }
                // The batch that took its room may have arrived meanwhile.
                if !outcome.fits && parts.len() == 1 {
                    outcome = entry.serve(operation, now).unwrap_or(outcome);
                }
            }
            outcomes.push(outcome);
        }
        drop(entries);
        self.cache.give_back(returns);
        Reply { outcomes, is_degraded }
    }
}

impl Drop for PartlyServed {
    fn drop(&mut self) {
        // After a fork, the units are still the parent's.
        if self.parts.is_empty() || self.generation != generation() {
            return;
        }
        let mut returns = Returns::new();
        let (mut entries, now) = self.cache.open();
        for (operation, part) in self.operations.iter().zip(&self.parts) {
            let undo = match (part, entries.of(operation)) {
                (Part::Served(outcome), entry) => put_back(operation, outcome, entry, now),
                // The store may have charged a batch that never came, so the next is a small one.
                (Part::Sent(Some(_)), Some(entry)) => entry.end_fetch(None).or(entry.start_over(false)),
                _ => None,
            };
            returns.extend(undo.map(|undo| operation.with(undo)));
        }
        drop(entries);
        self.cache.give_back(returns);
    }
}

/// Undoes a take that was served with `outcome`. Returns what is to go to the store, if its batch has ended.
fn put_back(take: &Operation<'_>, outcome: &Outcome, entry: Option<&mut KeyEntry>, now: Moment) -> Option<Action> {
    let action = outcome.charge(take.counter.quota(), &Take::of(take.cost())).undo()?;
    let undo = Operation::new(&take.counter, &*take.key, action);
    entry.and_then(|entry| entry.serve(&undo, now)).is_none().then_some(action)
}
