//! The callers that have one limiter and the same keys, and the stages that each goes through.
//!
//! A caller is queued, then asked for, then booked until its time, and then ready until it wakes and collects its
//! grant. From any of those it may be put back, to the very place that it had.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::ask::{LimiterKey, WaitEnd};
use super::forecast::{drain_time, is_leaky};
use super::key::{KeyId, KeyQueue};
use super::options::WaitOptions;
use super::order::{CallerId, LaneId, Order, Position, Weight};
use crate::algorithm::action::Claim;
use crate::base::clock::{self, ManualClock, Micros};
use crate::base::error::Result;
use crate::limit::engine::Engine;
use crate::limit::hold::guard::Hold;
use crate::policy::cost::Cost;
use crate::store::counter::Counter;
use crate::store::operation::Operation;

/// A caller that is no later than this in collecting its grant has not stalled.
pub(super) const USUAL_LATENESS: Micros = 50_000;
/// Weights are in this many parts of a microsecond, so that the fastest rate still has some.
const WEIGHT_SCALE: Weight = 1 << 20;

/// Tells a caller that it is time to look again. It runs on any thread.
pub(super) type Wake = Box<dyn FnOnce() + Send>;

/// What is to be done, in order, once the lock has been let go of.
pub(super) enum Effect {
    Ask(Arc<LimiterKey>, Ask),
    Withdraw(Engine, Operation<'static>),
    /// A leaky bucket gets nothing back once the caller's time in it has gone by.
    GiveBack {
        hold: Hold,
        has_drained: bool,
    },
    Wake(Wake),
    /// Replaces the lane's alarm.
    Alarm(LaneId, Option<Duration>),
    /// Drops a lane's limiter, which may close its store.
    Close(Arc<LimiterKey>),
}

/// A take on its way to the store.
pub(super) struct Ask {
    pub lane: LaneId,
    pub cost: Cost,
    pub lead: Micros,
    pub sent_at: Micros,
    /// The lane's, when it was sent.
    pub round: u64,
    /// For each policy: the claim, and its key's count of changes.
    pub claims: SmallVec<[Claim; 2]>,
    pub changes: SmallVec<[u64; 2]>,
}

/// What all lanes work on.
#[derive(Default)]
pub(super) struct Shared {
    pub keys: HashMap<KeyId, KeyQueue>,
    pub effects: VecDeque<Effect>,
}

impl Shared {
    pub(super) fn key(&mut self, id: KeyId) -> &mut KeyQueue {
        self.keys.get_mut(&id).expect("a key lasts as long as a lane needs it")
    }
}

/// A key that can hold the lane up. That of a shadow cannot.
#[derive(Clone, Copy)]
pub(super) struct Need {
    /// The policy's index in the stack.
    pub policy: usize,
    pub key: KeyId,
}

pub(super) struct Caller {
    pub place: Position,
    pub cost: Cost,
    pub since: Micros,
    pub deadline: Micros,
    pub stage: CallerState,
    pub wake: Option<Wake>,
    pub has_slept: bool,
}

pub(super) enum CallerState {
    Queued,
    /// Asked for, booked or ready.
    Charged,
    /// It did not collect its grant, and is passed over until it is heard from.
    Absent,
    Failed(Box<Result<WaitEnd>>),
}

pub(super) struct Grant {
    pub caller: CallerId,
    pub goes_at: Micros,
    pub ending: WaitEnd,
}

pub(super) struct Lane {
    pub id: LaneId,
    pub target: Arc<LimiterKey>,
    pub needs: SmallVec<[Need; 2]>,
    /// Boxed, as a map that grows at one end leaves half of its room empty.
    pub callers: BTreeMap<CallerId, Box<Caller>>,
    /// Those that are queued, by their turn and by their deadline.
    pub order: Order,
    pub deadlines: BTreeSet<(Micros, CallerId)>,
    /// Those that have yet to be told whether they stand a chance.
    pub newcomers: Vec<CallerId>,
    pub asked: VecDeque<CallerId>,
    pub booked: VecDeque<Grant>,
    pub ready: VecDeque<Grant>,
    pub absent: BTreeSet<CallerId>,
    /// The takes that are on their way. Those of an earlier round are for nobody, and are given back.
    pub asks: usize,
    pub asks_this_round: usize,
    pub round: u64,
    /// Its latest take was sent alone, with no room in sight.
    pub is_guessing: bool,
    /// The key that it last waited for, and its place there while it stands there.
    pub waits_for: Option<Need>,
    pub stands_as: Option<Position>,
    /// When the next caller may go without treading on the last one's heels, and the longest round trip so far.
    pub spaced_until: Micros,
    pub worst_latency: Micros,
    /// How late a caller may be in collecting its grant, and when one last did.
    pub patience: Micros,
    pub collected_at: Micros,
    pub paused_until: Micros,
    pub alarm_at: Option<Micros>,
    /// Under a manual clock: where the first caller moves it, in place of sleeping.
    pub skip_to: Option<Micros>,
}

impl Lane {
    pub(super) fn new(id: LaneId, target: LimiterKey, needs: SmallVec<[Need; 2]>) -> Self {
        Self {
            id,
            target: Arc::new(target),
            needs,
            callers: BTreeMap::new(),
            order: Order::default(),
            deadlines: BTreeSet::new(),
            newcomers: Vec::new(),
            asked: VecDeque::new(),
            booked: VecDeque::new(),
            ready: VecDeque::new(),
            absent: BTreeSet::new(),
            asks: 0,
            asks_this_round: 0,
            round: 0,
            is_guessing: false,
            waits_for: None,
            stands_as: None,
            spaced_until: 0,
            worst_latency: 0,
            patience: USUAL_LATENESS,
            collected_at: 0,
            paused_until: 0,
            alarm_at: None,
            skip_to: None,
        }
    }

    pub(super) fn clock(&self) -> Option<&ManualClock> {
        self.target.limiter.store().clock()
    }

    pub(super) fn now(&self) -> Micros {
        self.clock().map_or_else(clock::uptime, ManualClock::micros)
    }

    pub(super) fn counter(&self, need: Need) -> &Counter {
        &self.target.limiter.stack[need.policy]
    }

    pub(super) fn counters(&self) -> impl Iterator<Item = &Counter> {
        self.needs.iter().map(|need| self.counter(*need))
    }

    /// How long after a caller of this cost a leaky bucket lets the next one go.
    pub(super) fn spacing(&self, cost: &Cost) -> Micros {
        let leaky = self.counters().filter(|counter| is_leaky(counter.quota()));
        leaky.map(|counter| drain_time(counter.quota(), counter.units(cost))).max().unwrap_or(0)
    }

    /// Groups share by the time that a cost takes to earn, under the policy where that is longest.
    fn weight(&self, cost: &Cost) -> Weight {
        let weights = self.counters().map(|counter| {
            let (quota, units) = (counter.quota(), Weight::from(counter.units(cost)));
            let window = if quota.holds_slots() { 1 } else { Weight::from(quota.window) };
            units * (window * WEIGHT_SCALE / Weight::from(quota.rate())).clamp(1, Weight::from(u64::MAX))
        });
        weights.max().unwrap_or(0).max(1)
    }

    pub(super) fn new_caller(&self, id: CallerId, cost: Cost, options: &WaitOptions, now: Micros) -> Caller {
        let WaitOptions { timeout, priority, group } = *options;
        let place = Position { id, priority, group, weight: self.weight(&cost), spacing: self.spacing(&cost) };
        let deadline = timeout.map_or(Micros::MAX, |timeout| now.saturating_add(clock::micros(timeout)));
        Caller { place, cost, since: now, deadline, stage: CallerState::Queued, wake: None, has_slept: false }
    }

    pub(super) fn caller(&mut self, id: CallerId) -> &mut Caller {
        self.callers.get_mut(&id).expect("a caller that leaves is taken off every list")
    }

    pub(super) fn first(&self) -> Option<&Caller> {
        self.order.first().map(|(id, _)| &*self.callers[&id])
    }

    /// The callers that the store has been asked for, and that have not gone ahead.
    pub(super) fn outstanding(&self) -> usize {
        self.asks + self.booked.len() + self.ready.len()
    }

    pub(super) fn enqueue(&mut self, id: CallerId) {
        let caller = self.caller(id);
        caller.stage = CallerState::Queued;
        let (place, deadline) = (caller.place, caller.deadline);
        self.order.insert(&place, self.id);
        self.deadlines.extend((deadline < Micros::MAX).then_some((deadline, id)));
    }

    pub(super) fn dequeue(&mut self, id: CallerId, stage: CallerState) {
        let caller = self.caller(id);
        caller.stage = stage;
        let (place, deadline) = (caller.place, caller.deadline);
        self.order.remove(&place);
        self.deadlines.remove(&(deadline, id));
    }

    /// Groups share each key, as well as the lane.
    pub(super) fn in_every_order(&mut self, id: CallerId, shared: &mut Shared, change: fn(&mut Order, &Position)) {
        let place = self.caller(id).place;
        change(&mut self.order, &place);
        self.needs.iter().for_each(|need| change(&mut shared.key(need.key).order, &place));
    }

    /// Returns a caller that was charged to its place.
    pub(super) fn put_back(&mut self, id: CallerId, shared: &mut Shared) {
        self.in_every_order(id, shared, Order::refund);
        self.enqueue(id);
    }

    /// Ends the wait of a caller that is queued.
    pub(super) fn fail(&mut self, id: CallerId, result: Result<WaitEnd>, shared: &mut Shared) {
        self.dequeue(id, CallerState::Failed(Box::new(result)));
        self.in_every_order(id, shared, Order::tidy);
        self.wake(id, shared);
    }

    pub(super) fn wake(&mut self, id: CallerId, shared: &mut Shared) {
        shared.effects.extend(self.caller(id).wake.take().map(Effect::Wake));
    }

    pub(super) fn stand(&mut self, need: Need, shared: &mut Shared) {
        (self.waits_for, self.stands_as) = (Some(need), self.first().map(|first| first.place));
        self.stands_as.iter().for_each(|place| shared.key(need.key).order.insert(place, self.id));
    }

    pub(super) fn step_aside(&mut self, shared: &mut Shared) {
        if let Some((need, place)) = self.waits_for.zip(self.stands_as.take()) {
            shared.key(need.key).order.remove(&place);
        }
    }
}
