//! The plans that an app's other processes have served.
//!
//! A plan is known only to the callback that returns it. Without this, `usage`, `reset` and `top` would miss a client
//! whose plan their own process has yet to meet.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Gate;
use super::plan::Plan;
use crate::base::clock::{self, Micros, SECOND};
use crate::limit::stack::Stack;
use crate::store::call::Call;
use crate::store::catalog::room_among_plans;
use crate::store::counter::Counter;
use crate::store::note::CounterNote;

/// The store may have been down, or have lost its keys.
const REPEAT: Micros = 60 * SECOND;

impl Gate {
    /// The counters of this gate that its store has been told of or has seen.
    pub(crate) fn begin_served_elsewhere(&self) -> Call<Stack> {
        let store = self.store();
        if store.is_remote() {
            return self.update_plans(&[]);
        }
        // The store may still have a rule's limit from before a reload.
        let ruled: HashSet<_> = self.rules().counters().map(|counter| counter.fingerprint()).collect();
        let is_own = self.ownership();
        let seen = store.is_default().then(|| store.noted_counters()).into_iter().flatten();
        let seen = seen.filter(|counter| !counter.id.is_ceiling());
        Call::Ready(Ok(seen.filter(|counter| is_own(counter) && !ruled.contains(&counter.fingerprint())).collect()))
    }

    /// Tells a remote store, now and then, that `plan` is being served.
    pub(crate) fn note_served(&self, plan: &Plan) {
        let now = clock::system_now();
        if plan.posted().load(Relaxed).abs_diff(now) >= REPEAT && self.take_turn(plan, now) {
            plan.posted().store(now, Relaxed);
            self.update_plans(plan.stack()).forget();
        }
    }

    /// Where each customer has numbers of their own, plans of the same names take turns, and hold up no others.
    fn take_turn(&self, plan: &Plan, now: Micros) -> bool {
        let names = plan.stack().iter().filter(|it| it.is_named()).fold(0, |all, it| all ^ it.fingerprint());
        let lanes = &self.0.posting_lanes;
        let Some(room) = plan.stack().iter().map(|counter| room_among_plans(counter)).max() else { return false };
        let later = |until: Micros| (until < now + REPEAT).then(|| until.max(now) + REPEAT / room);
        lanes[names as usize % lanes.len()].try_update(Relaxed, Relaxed, later).is_ok()
    }

    fn update_plans(&self, counters: &[Arc<Counter>]) -> Call<Stack> {
        let store = self.store();
        let Some(catalog) = store.catalog() else { return Call::Ready(Ok(Stack::new())) };
        let (app, gate) = (self.lineage().last().unwrap_or(self).name_among_hosts(), self.clone());
        let own = move |(name, note): (u128, CounterNote)| gate.answers_to(name).then(|| note.counter())?;
        catalog
            .update_plans(app, self.name_among_hosts(), counters)
            .map(|all| all.into_iter().filter_map(own).collect())
    }
}

/// Those of `served` that differ from all the `known` ones in their keys or their limit.
pub(crate) fn beyond(known: &Stack, mut served: Stack) -> Stack {
    let variant = |it: &Counter| (it.fingerprint(), it.policy.key_by.clone(), it.quota().limit, it.quota().capacity);
    let known: HashSet<_> = known.iter().map(|counter| variant(counter)).collect();
    served.retain(|counter| !known.contains(&variant(counter)));
    served.sort_by_cached_key(|counter| (counter.label.to_string(), counter.id.to_string(), counter.quota().limit));
    served
}
