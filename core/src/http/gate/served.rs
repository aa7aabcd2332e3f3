//! The plans that an app's other processes have served.
//!
//! A plan is known only to the callback that returns it. Without this, `usage`, `reset` and `top` would miss a client
//! whose plan their own process has yet to meet.

use std::collections::HashSet;

use super::Gate;
use super::plan::Plan;
use crate::limit::noted::counters_in;
use crate::limit::stack::Stack;
use crate::store::call::Call;
use crate::store::counter::Counter;

/// How many counters with no name a remote store keeps track of.
pub(crate) const ROOM_FOR_UNNAMED: u64 = 128;

impl Gate {
    /// The counters of this gate that its store has been told of or has seen.
    pub(crate) fn begin_served_elsewhere(&self) -> Call<Stack> {
        let store = self.store();
        #[cfg(feature = "redis")]
        if store.is_remote() {
            return on_redis::update(self, &[]);
        }
        // The store may still have a rule's limit from before a reload.
        let ruled: HashSet<_> = self.rules().counters().map(|counter| counter.fingerprint()).collect();
        let is_own = self.ownership();
        let seen = store.as_local().filter(|local| local.is_default()).into_iter().flat_map(counters_in);
        let seen = seen.filter(|counter| !counter.id.is_ceiling());
        Call::Ready(Ok(seen.filter(|counter| is_own(counter) && !ruled.contains(&counter.fingerprint())).collect()))
    }

    /// Tells a remote store, now and then, that `plan` is being served.
    #[cfg_attr(not(feature = "redis"), expect(unused_variables))]
    pub(crate) fn note_served(&self, plan: &Plan) {
        #[cfg(feature = "redis")]
        on_redis::post(self, plan);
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

#[cfg(feature = "redis")]
mod on_redis {
    use std::sync::Arc;
    use std::sync::atomic::Ordering::Relaxed;

    use super::{Call, Counter, Gate, Plan, ROOM_FOR_UNNAMED, Stack};
    use crate::base::clock::{self, DAY, Micros, SECOND};
    use crate::base::text::hex_digest;
    use crate::limit::noted::counter_of;
    use crate::store::catalog::RosterEntry;
    use crate::store::note::CounterNote;

    /// Redis may have been down, or have lost its keys.
    const REPEAT: Micros = 60 * SECOND;
    /// How many limits of one name are kept.
    const ROOM_FOR_NAME: u64 = 16;

    fn room_for(counter: &Counter) -> u64 {
        if counter.is_named() { ROOM_FOR_NAME } else { ROOM_FOR_UNNAMED }
    }

    /// Where each customer has numbers of their own, plans of the same names take turns, and hold up no others.
    fn take_turn(gate: &Gate, plan: &Plan, now: Micros) -> bool {
        let names = plan.stack().iter().filter(|it| it.is_named()).fold(0, |all, it| all ^ it.fingerprint());
        let lanes = gate.posting_lanes();
        let Some(room) = plan.stack().iter().map(|counter| room_for(counter)).max() else { return false };
        let later = |until: Micros| (until < now + REPEAT).then(|| until.max(now) + REPEAT / room);
        lanes[names as usize % lanes.len()].try_update(Relaxed, Relaxed, later).is_ok()
    }

    pub(crate) fn post(gate: &Gate, plan: &Plan) {
        let now = clock::system_now();
        if plan.posted().load(Relaxed).abs_diff(now) < REPEAT || !take_turn(gate, plan, now) {
            return;
        }
        plan.posted().store(now, Relaxed);
        update(gate, plan.stack()).forget();
    }

    /// An app has one roster. Another app may have the same, so each entry says which gate has served it.
    pub(crate) fn update(gate: &Gate, counters: &[Arc<Counter>]) -> Call<Stack> {
        let store = gate.store();
        let Some(catalog) = store.catalog() else { return Call::Ready(Ok(Stack::new())) };
        let entries: Vec<_> = counters.iter().map(|counter| entry(gate, counter)).collect();
        let (app, gate) = (gate.lineage().last().unwrap_or(gate).name_among_hosts(), gate.clone());
        let own_counter = move |text: &String| {
            let (name, note) = text.split_once(' ')?;
            u128::from_str_radix(name, 16).ok().filter(|&name| gate.answers_to(name))?;
            counter_of(CounterNote::read(note.as_bytes())?)
        };
        catalog
            .update_roster(&format!("{app:x}"), &entries)
            .map(move |texts| texts.iter().filter_map(own_counter).collect())
    }

    /// It outlasts the usage that it is posted with: a sliding window is felt for two, and hosts' clocks may differ.
    fn entry(gate: &Gate, counter: &Counter) -> RosterEntry {
        let Counter { id, policy, .. } = counter;
        let key_type = policy.key_by.as_ref().map(ToString::to_string).unwrap_or_default();
        let lifetime = policy.quota.window * 2 + policy.block_for + DAY;
        let group = if counter.is_named() { hex_digest(format!("{id} {key_type}").as_bytes()) } else { "-".to_owned() };
        let text = format!("{:x} {}", gate.name_among_hosts(), CounterNote::write(counter));
        RosterEntry { group, room: room_for(counter), text, lifetime }
    }
}
