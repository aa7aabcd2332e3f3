//! All the lanes of a process, and what each event makes them do. It does no I/O: that is left in its effects.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::time::Duration;

use smallvec::SmallVec;

use super::ask::{LimiterKey, TakeResult, WaitEnd};
use super::key::{KeyId, KeyQueue, digest};
use super::lane::{Ask, CallerState, Effect, Lane, Need, Shared, Wake};
use super::options::WaitOptions;
use super::order::{CallerId, LaneId};
use crate::base::clock::Micros;
use crate::base::error::Result;
use crate::limit::limiter::Limiter;
use crate::policy::cost::Cost;
use crate::policy::key::Key;
use crate::store::operation::Operation;

/// Where a caller is to be found.
#[derive(Clone, Copy, Debug)]
pub(super) struct CallerRef {
    pub lane: LaneId,
    caller: CallerId,
}

#[derive(Default)]
pub(super) struct Scheduler {
    lanes: HashMap<LaneId, Box<Lane>>,
    pub shared: Shared,
    callers_so_far: CallerId,
}

impl Scheduler {
    pub(super) fn is_empty(&self) -> bool {
        self.lanes.is_empty()
    }

    /// `keys` has an operation and an id for each policy.
    pub(super) fn join(
        &mut self,
        (limiter, key): (&Limiter, &Key<'_>),
        keys: &[(Operation<'_>, KeyId)],
        cost: Cost,
        options: &WaitOptions,
    ) -> CallerRef {
        // Limiters may share their counters and yet differ in their numbers.
        let traits: SmallVec<[_; 2]> = keys.iter().map(|(take, id)| (id, &take.counter.policy)).collect();
        let id = digest((traits, limiter.engine.on_store_error));
        let lane = self.lanes.entry(id).or_insert_with(|| {
            let enforced = keys.iter().enumerate().filter(|(_, (take, _))| !take.counter.policy.shadow);
            let needs = enforced.map(|(policy, &(_, key))| Need { policy, key }).collect();
            let target = LimiterKey { limiter: limiter.clone(), key: Key::from(key).into_owned() };
            let lane = Box::new(Lane::new(id, target, needs));
            for need in &lane.needs {
                // Each process has a hasher of its own, and so an owner. Lua holds 53 bits exactly.
                let owner = self.shared.keys.hasher().hash_one((need.key, std::process::id())) >> 11;
                let new = || KeyQueue::new(&keys[need.policy].0, owner, lane.now());
                self.shared.keys.entry(need.key).or_insert_with(new).users.insert(id);
            }
            lane
        });
        self.callers_so_far += 1;
        let now = lane.now();
        lane.admit(lane.new_caller(self.callers_so_far, cost, options, now), now, &mut self.shared);
        self.step([id]);
        CallerRef { lane: id, caller: self.callers_so_far }
    }

    /// How many callers need any of these keys, or all of them.
    pub(super) fn waiting(&self, keys: &[KeyId], needs_all: bool) -> usize {
        let users = || keys.iter().map(|key| self.shared.keys.get(key).map(|key| &key.users));
        let mut lanes: Vec<_> = users().flatten().flatten().collect();
        lanes.retain(|lane| !needs_all || users().all(|users| users.is_some_and(|users| users.contains(lane))));
        lanes.sort_unstable();
        lanes.dedup();
        lanes.into_iter().map(|lane| self.lanes[lane].callers.len()).sum()
    }

    /// A caller has woken. What it then finds is for [`collect`](Self::collect), once the effects have been run.
    pub(super) fn arrive(&mut self, seat: CallerRef) {
        let Some(lane) = self.lanes.get_mut(&seat.lane).filter(|lane| lane.callers.contains_key(&seat.caller)) else {
            return;
        };
        let now = lane.now();
        lane.lapse(now, &mut self.shared);
        if matches!(lane.callers[&seat.caller].stage, CallerState::Absent) {
            lane.resume(now, &mut self.shared);
        } else if let Some((clock, time)) = lane.clock().zip(lane.skip_to).filter(|_| lane.skips_by(seat.caller))
            && lane.callers[&seat.caller].has_slept
        {
            clock.advance(Duration::from_micros(time.saturating_sub(now)));
        } else {
            return;
        }
        self.step([seat.lane]);
    }

    /// How the caller's wait has ended and how long it took. Until it has, `wake` is kept for when to come again.
    pub(super) fn collect(
        &mut self,
        seat: CallerRef,
        wake: impl FnOnce() -> Wake,
    ) -> Option<(Result<WaitEnd>, Micros)> {
        let lane = self.lanes.get_mut(&seat.lane).filter(|lane| lane.callers.contains_key(&seat.caller))?;
        if let Some(end) = lane.collect(seat.caller, lane.now()) {
            self.step([seat.lane]);
            return Some(end);
        }
        lane.wake(seat.caller, &mut self.shared);
        let caller = lane.caller(seat.caller);
        (caller.wake, caller.has_slept) = (Some(wake()), true);
        let may_go_on = match caller.stage {
            CallerState::Queued => lane.skips_by(seat.caller),
            CallerState::Charged => lane.ready.iter().any(|grant| grant.caller == seat.caller),
            CallerState::Absent | CallerState::Failed(_) => true,
        };
        if may_go_on {
            lane.wake(seat.caller, &mut self.shared);
        }
        None
    }

    pub(super) fn cancel(&mut self, seat: CallerRef) {
        if let Some(lane) = self.lanes.get_mut(&seat.lane) {
            lane.cancel(seat.caller, lane.now(), &mut self.shared);
            self.step([seat.lane]);
        }
    }

    pub(super) fn hear(&mut self, ask: &Ask, reply: Result<TakeResult>) {
        let lane = self.lanes.get_mut(&ask.lane).expect("a lane lasts as long as its takes");
        let keys: SmallVec<[_; 2]> =
            lane.needs.iter().map(|it| (it.key, self.shared.keys[&it.key].is_blocked())).collect();
        lane.hear(ask, reply, &mut self.shared);
        let mut lanes = Vec::new();
        for (id, was_blocked) in keys {
            // Whichever lane is first once this one has stepped has yet to see the answer.
            self.shared.key(id).leader = None;
            if !was_blocked && self.shared.keys[&id].is_blocked() {
                lanes.extend(self.affected(id, true));
            }
        }
        // It steps first, so that a caller who was refused is back in its place before others ask.
        lanes.push(ask.lane);
        self.step(lanes);
    }

    /// This process has made room at a key, or has blocked it.
    pub(super) fn note_change(&mut self, id: KeyId, is_block: bool) {
        if let Some(key) = self.shared.keys.get_mut(&id) {
            key.changes += 1;
            let lanes = self.affected(id, is_block);
            self.step(lanes);
        }
    }

    /// The lanes that news of a key concerns. A block also holds back the callers that were about to go.
    fn affected(&mut self, key: KeyId, is_block: bool) -> Vec<LaneId> {
        let key = &self.shared.keys[&key];
        if !is_block {
            return key.order.first().map(|(_, lane)| lane).into_iter().collect();
        }
        let users: Vec<_> = key.users.iter().copied().collect();
        for id in &users {
            self.lanes.entry(*id).and_modify(|lane| lane.recall(lane.now(), &mut self.shared));
        }
        users
    }

    /// A lane's alarm has gone off.
    pub(super) fn ring(&mut self, id: LaneId) {
        let Some(lane) = self.lanes.get_mut(&id) else { return };
        let set_at = lane.alarm_at.take();
        if let Some((clock, need)) = lane.clock().zip(lane.waits_for) {
            self.shared.key(need.key).changes += 1;
            if lane.counter(need).quota().holds_slots() && set_at == Some(clock.micros()) {
                let deadline = lane.deadlines.first().map_or(0, |(deadline, _)| *deadline);
                clock.advance(Duration::from_micros(deadline.saturating_sub(clock.micros())));
            }
        }
        self.step([id]);
    }

    /// Has each lane, from the last, do all that it can now, and then those that this has made first at a key.
    pub(super) fn step(&mut self, lanes: impl IntoIterator<Item = LaneId>) {
        let mut lanes: SmallVec<[_; 4]> = lanes.into_iter().collect();
        lanes.dedup();
        while let Some(id) = lanes.pop() {
            let Some(lane) = self.lanes.get_mut(&id) else { continue };
            lane.step(&mut self.shared);
            let is_over = lane.callers.is_empty() && lane.asks == 0;
            for need in &lane.needs {
                let key = self.shared.key(need.key);
                let leader = key.order.first().map(|(_, lane)| lane);
                lanes.extend(leader.filter(|leader| Some(*leader) != key.leader && *leader != id));
                key.leader = leader;
                let withdrawal =
                    key.withdrawal().map(|claims| Effect::Withdraw(lane.target.limiter.engine.clone(), claims));
                if is_over && key.users.remove(&id) && key.users.is_empty() {
                    self.shared.keys.remove(&need.key);
                }
                self.shared.effects.extend(withdrawal);
            }
            if is_over {
                self.shared.effects.push_back(Effect::Alarm(id, None));
                self.shared.effects.extend(self.lanes.remove(&id).map(|lane| Effect::Close(lane.target)));
            }
        }
    }
}
