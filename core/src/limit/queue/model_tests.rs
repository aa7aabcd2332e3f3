//! Seeded property tests of the scheduler, on the manual clock and a store in memory.
//!
//! The model is a plain list of waiters, beside a twin of the limiter on which each that is served is replayed.

use std::collections::BTreeMap;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::ask::{self, WaitEnd};
use super::driver::give_back;
use super::key::key_id;
use super::lane::Effect;
use super::options::WaitOptions;
use super::scheduler::{CallerRef, Scheduler};
use crate::algorithm::{Action, Outcome};
use crate::base::clock::{ManualClock, Micros, SECOND};
use crate::limit::hold::guard::Hold;
use crate::limit::limiter::Limiter;
use crate::policy::cost::Cost;
use crate::policy::definition::Policy;
use crate::policy::key::Key;
use crate::store::local::memory::{MemoryOptions, MemoryStore};

pub(super) const LIMIT: u64 = 6;
const MOST_COST: u64 = 4;
const WINDOW: Duration = Duration::from_secs(6);
const USERS: [&str; 3] = ["ada", "bo", "cy"];

fn policy(kind: u8, name: &str) -> Policy {
    let policy = match kind {
        0 => Policy::token_bucket(LIMIT, WINDOW),
        1 => Policy::leaky_bucket(LIMIT, WINDOW),
        2 => Policy::fixed_window(LIMIT, WINDOW),
        3 => Policy::sliding_window(LIMIT, WINDOW),
        4 => Policy::sliding_log(LIMIT, WINDOW),
        _ => Policy::concurrent(LIMIT).and_then(|slots| slots.lease(Duration::from_secs(86_400))),
    };
    policy.unwrap().named(name).unwrap()
}

/// The first has one key for all. A second has one for each user.
pub(super) fn policies(kinds: &[u8]) -> Vec<Policy> {
    kinds.iter().zip(["shared", "user"]).map(|(kind, name)| policy(*kind, name)).collect()
}

pub(super) fn key_of(limiter: &Limiter, user: usize) -> Key<'static> {
    if limiter.stack.len() > 1 { [("shared", "all"), ("user", USERS[user])].into() } else { "all".into() }
}

pub(super) fn limiter(policies: &[Policy], clock: &ManualClock) -> Limiter {
    let store = MemoryStore::with_options(MemoryOptions { clock: Some(clock.clone()), ..MemoryOptions::default() });
    Limiter::new(policies.to_vec()).unwrap().with_store(store.unwrap())
}

pub(super) fn clock() -> ManualClock {
    ManualClock::new(Duration::from_secs(1_800_000_000)).unwrap()
}

/// A scheduler whose effects are run here. Its alarms are left out, as the test says when time passes.
pub(super) struct Process {
    pub limiter: Limiter,
    pub scheduler: Scheduler,
}

impl Process {
    pub(super) fn new(limiter: &Limiter) -> Self {
        Self { limiter: limiter.clone(), scheduler: Scheduler::default() }
    }

    pub(super) fn join(&mut self, key: &Key<'_>, cost: u64, options: &WaitOptions) -> CallerRef {
        self.scheduler.join((&self.limiter, key), &self.limiter.queue_keys(key).unwrap(), cost.into(), options)
    }

    pub(super) fn note_change(&mut self, key: &Key<'_>, is_block: bool) {
        self.limiter.queue_keys(key).unwrap().iter().for_each(|(_, id)| self.scheduler.note_change(*id, is_block));
    }

    /// Runs one effect, if there is any.
    fn work(&mut self) -> bool {
        self.scheduler.shared.effects.pop_front().map(|effect| self.run(effect)).is_some()
    }

    pub(super) fn run(&mut self, effect: Effect) {
        match effect {
            Effect::Ask(target, ask) => {
                self.scheduler.hear(&ask, target.ask(ask.cost.clone(), ask.lead, &ask.claims).wait());
            }
            Effect::Withdraw(engine, claims) => ask::withdraw(&engine, claims),
            Effect::GiveBack { hold, has_drained } => {
                give_back(&hold, has_drained);
                self.note_return(&hold);
            }
            Effect::Wake(_) | Effect::Alarm(..) | Effect::Close(_) => {}
        }
    }

    pub(super) fn note_return(&mut self, hold: &Hold) {
        hold.operations().for_each(|take| self.scheduler.note_change(key_id(self.limiter.store(), &take), false));
    }

    pub(super) fn collect(&mut self, seat: CallerRef) -> Option<WaitEnd> {
        self.scheduler.collect(seat, || Box::new(|| ())).map(|(ending, _)| ending.unwrap())
    }
}

#[derive(Clone, Copy, Debug)]
struct Call {
    user: usize,
    cost: u64,
    priority: i32,
    group: usize,
    timeout: Option<Micros>,
}

#[derive(Clone, Copy, Debug)]
enum Event {
    Join(Call),
    Pause(Micros),
    Cancel(Index),
    Release(Index),
    Block(Micros),
    Refund,
    Reset,
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    let timeouts = proptest::option::weighted(0.2, 0..20 * SECOND);
    let calls = (0..USERS.len(), 1..=MOST_COST, prop_oneof![4 => Just(0), 1 => -1..=1], 0..3_usize, timeouts);
    let event = prop_oneof![
        14 => calls.prop_map(|(user, cost, priority, group, timeout)| Event::Join(Call { user, cost, priority, group, timeout })),
        10 => prop_oneof![1..3 * SECOND, Just(SECOND)].prop_map(Event::Pause),
        2 => any::<Index>().prop_map(Event::Cancel),
        6 => any::<Index>().prop_map(Event::Release),
        1 => (SECOND..5 * SECOND).prop_map(Event::Block),
        1 => prop_oneof![Just(Event::Refund), Just(Event::Reset)],
    ];
    vec(event, 0..80)
}

#[derive(Clone, Copy, Debug)]
struct Waiter {
    call: Call,
    seat: CallerRef,
    deadline: Micros,
    /// It had room at its user's key when last looked at, so that it waits only for the shared one.
    had_own_room: bool,
}

struct Model {
    clock: ManualClock,
    process: Process,
    twin: Limiter,
    /// In the order in which they came.
    waiters: Vec<Waiter>,
    holds: Vec<[Hold; 2]>,
    /// For a priority and two groups: how much more the first has had, since both began to wait.
    leads: BTreeMap<(i32, usize, usize), i64>,
    served: usize,
}

impl Model {
    fn new(kinds: &[u8]) -> Self {
        let (policies, clock) = (policies(kinds), clock());
        let (process, twin) = (Process::new(&limiter(&policies, &clock)), limiter(&policies, &clock));
        Self { clock, process, twin, waiters: Vec::new(), holds: Vec::new(), leads: BTreeMap::new(), served: 0 }
    }

    fn is_stack(&self) -> bool {
        self.twin.stack.len() > 1
    }

    fn key(&self, user: usize) -> Key<'static> {
        key_of(&self.twin, user)
    }

    /// What each policy would make of a call, found by sending it with a take that never fits.
    fn trial(&self, call: &Call) -> Vec<Outcome> {
        let (key, cost, never) = (self.key(call.user), Cost::from(call.cost), Key::from("never"));
        let veto = Limiter::new(Policy::fixed_window(0, WINDOW).unwrap()).unwrap();
        let mut takes = self.twin.operations(&key, |counter| Action::Take(ask::take(counter, &cost, 0))).unwrap();
        takes.extend(veto.operations(&never, |counter| counter.taking(1)).unwrap());
        self.twin.engine.run(takes, |_, answer| answer.outcomes.split_last().unwrap().1.to_vec()).wait().unwrap()
    }

    /// Whether each of a user's waiters would fit at the user's own key.
    fn has_own_room(&self, user: usize) -> bool {
        let mut own = self.waiters.iter().filter(|waiter| waiter.call.user == user);
        own.all(|waiter| self.trial(&waiter.call)[1..].iter().all(|key| key.fits))
    }

    fn on_both(&mut self, is_block: bool, act: impl Fn(&Limiter, Key<'_>)) {
        let key = self.key(0);
        [&self.process.limiter, &self.twin].into_iter().for_each(|limiter| act(limiter, key.clone()));
        self.process.note_change(&key, is_block);
    }

    fn apply(&mut self, event: Event) {
        self.begin(event);
        self.settle();
        self.check_those_that_wait();
    }

    /// The takes that it leads to have yet to reach the store.
    fn begin(&mut self, event: Event) {
        match event {
            Event::Join(call) => {
                // Two of the users are of one tenant.
                let call =
                    if self.is_stack() { Call { group: call.user / 2, ..call } } else { Call { user: 0, ..call } };
                let options = WaitOptions::from(call.timeout.map(Duration::from_micros));
                let options = options.priority(call.priority).group(USERS[call.group]);
                let seat = self.process.join(&self.key(call.user), call.cost, &options);
                let deadline = call.timeout.map_or(Micros::MAX, |timeout| self.clock.micros() + timeout);
                self.waiters.push(Waiter { call, seat, deadline, had_own_room: false });
            }
            Event::Pause(span) => {
                self.clock.advance(Duration::from_micros(span));
                self.process.scheduler.step(self.waiters.iter().map(|waiter| waiter.seat.lane));
            }
            Event::Cancel(which) if !self.waiters.is_empty() => {
                self.process.scheduler.cancel(self.waiters.remove(which.index(self.waiters.len())).seat);
            }
            Event::Release(which) if !self.holds.is_empty() => {
                let holds = self.holds.remove(which.index(self.holds.len()));
                holds.iter().for_each(Hold::release);
                self.process.note_return(&holds[0]);
            }
            Event::Block(span) => {
                self.on_both(true, |limiter, key| drop(limiter.block(key, Duration::from_micros(span))))
            }
            Event::Refund => self.on_both(false, |limiter, key| drop(limiter.refund(key, 2))),
            Event::Reset => self.on_both(false, |limiter, key| drop(limiter.reset(key))),
            Event::Cancel(_) | Event::Release(_) => {}
        }
    }

    /// Collects after each effect, so that callers leave the model in the order in which they were served.
    fn settle(&mut self) {
        for _ in 0..500 {
            let mut endings: Vec<_> = self.waiters.iter().map(|waiter| self.process.collect(waiter.seat)).collect();
            self.process.scheduler.shared.effects.retain(|effect| !matches!(effect, Effect::Wake(_)));
            let has_ended = endings.iter().any(Option::is_some);
            // The store's answer, which may be a grant, comes before what is concluded from it.
            if let Some(index) = endings.iter().position(|end| end.as_ref().is_some_and(|end| end.refusal.is_none())) {
                self.serve(index, endings.remove(index).unwrap().hold);
            }
            for (index, ending) in endings.iter().enumerate().rev().filter(|(_, ending)| ending.is_some()) {
                assert!(ending.as_ref().is_some_and(|ending| !ending.hold.allowed()));
                self.give_up(index);
            }
            if !self.process.work() && !has_ended {
                return;
            }
        }
        panic!("the scheduler never came to rest");
    }

    fn serve(&mut self, index: usize, hold: Hold) {
        let Waiter { call, .. } = self.waiters[index];
        for (place, other) in self.waiters.iter().enumerate() {
            let is_earlier = place < index && (other.call.priority, other.call.group) == (call.priority, call.group);
            let competes = other.call.user == call.user || (other.had_own_room && self.has_own_room(other.call.user));
            let is_overdue = other.deadline <= self.clock.micros();
            assert!(
                !competes || is_overdue || !(is_earlier || other.call.priority > call.priority),
                "{call:?} passed {other:?}"
            );
        }
        let twin = self.twin.hold_within(self.key(call.user), call.cost, Duration::ZERO).unwrap();
        assert!(twin.allowed(), "{call:?} went with no room");
        self.holds.push([hold, twin]);
        if !self.is_stack() {
            self.check_shares(&call);
        }
        self.waiters.remove(index);
        // Whether the user has room left was not known until this answer, and others do not wait to hear that.
        self.waiters.iter_mut().for_each(|other| other.had_own_room &= other.call.user != call.user);
        self.served += 1;
    }

    fn check_shares(&mut self, call: &Call) {
        let rivals = self.waiters.iter().filter(|other| other.call.priority == call.priority);
        let groups: std::collections::BTreeSet<_> = rivals.map(|other| other.call.group).collect();
        for other in groups.into_iter().filter(|other| *other != call.group) {
            *self.leads.entry((call.priority, other, call.group)).or_default() -= call.cost as i64;
            let lead = self.leads.entry((call.priority, call.group, other)).or_default();
            *lead += call.cost as i64;
            assert!(*lead <= 2 * MOST_COST as i64, "group {} has had {lead} more than {other}", call.group);
        }
    }

    fn give_up(&mut self, index: usize) {
        let Waiter { call, deadline, .. } = self.waiters.remove(index);
        let is_late = self.twin.stack.iter().zip(self.trial(&call)).any(|(counter, outcome)| {
            let wait = outcome.retry_after(counter.quota(), &ask::take(counter, &call.cost.into(), 0));
            super::forecast::is_leaky(counter.quota()) || outcome.now + wait.unwrap_or(0) >= deadline
        });
        assert!(is_late, "{call:?} was refused, though it had time");
    }

    fn check_those_that_wait(&mut self) {
        let trials: Vec<_> = self.waiters.iter().map(|waiter| self.trial(&waiter.call)).collect();
        for (index, waiter) in self.waiters.iter().enumerate() {
            assert!(waiter.deadline > self.clock.micros(), "{waiter:?} waits past its timeout");
            let holds_it_up = |(place, (other, trial)): (usize, (&Waiter, &Vec<Outcome>))| {
                let (mine, theirs) = (waiter.call, other.call);
                let may_go_first = theirs.priority > mine.priority
                    || (theirs.priority == mine.priority && (theirs.group != mine.group || place <= index));
                may_go_first && (!trial[0].fits || (theirs.user == mine.user && trial.iter().any(|key| !key.fits)))
            };
            assert!(self.waiters.iter().zip(&trials).enumerate().any(holds_it_up), "{waiter:?} waits for nothing");
        }
        let has_room: Vec<_> = (0..USERS.len()).map(|user| self.has_own_room(user)).collect();
        self.waiters.iter_mut().for_each(|waiter| waiter.had_own_room = has_room[waiter.call.user]);
        let waits =
            |priority, group| self.waiters.iter().any(|it| (it.call.priority, it.call.group) == (priority, group));
        self.leads.retain(|&(priority, one, other), _| waits(priority, one) && waits(priority, other));
        for user in 0..USERS.len() {
            let [real, twin] =
                [&self.process.limiter, &self.twin].map(|limiter| limiter.usage(self.key(user)).unwrap());
            assert_eq!(real, twin, "only those that were served have used anything");
        }
    }
}

fn hold_to_model(policies: usize) {
    let config = Config {
        cases: 150,
        max_shrink_iters: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let served = std::cell::Cell::new(0);
    let result = TestRunner::new(config).run(&(vec(0..6_u8, policies), events()), |(kinds, events)| {
        let mut model = Model::new(&kinds);
        events.into_iter().for_each(|event| model.apply(event));
        served.set(served.get() + model.served);
        model.waiters.iter().for_each(|waiter| model.process.scheduler.cancel(waiter.seat));
        while model.process.work() {}
        assert!(model.process.scheduler.is_empty() && model.process.scheduler.shared.keys.is_empty());
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(served.get() > 500, "{served:?}");
}

#[test]
fn callers_of_one_key_go_as_the_model_says() {
    hold_to_model(1);
}

#[test]
fn callers_of_a_stack_over_several_keys_go_as_the_model_says() {
    hold_to_model(2);
}

#[test]
fn a_large_cost_keeps_its_place_while_its_own_key_has_yet_to_answer() {
    let mut model = Model::new(&[2, 4]);
    let join = |(user, cost)| Event::Join(Call { user, cost, priority: 0, group: 0, timeout: None });
    [(1, LIMIT), (1, 2), (0, 1), (0, 5), (1, 1)].map(join).into_iter().for_each(|event| model.apply(event));
    model.apply(Event::Pause(7 * SECOND));
    assert_eq!(model.waiters.iter().map(|waiter| waiter.call.cost).collect::<Vec<_>>(), [5, 1]);
}

#[test]
fn a_take_that_is_on_its_way_when_room_is_made_passes_nobody_more_urgent() {
    let join = |user, cost, priority| Event::Join(Call { user, cost, priority, group: 0, timeout: None });
    let stacks = (0..6).flat_map(|kind| [vec![kind], vec![kind, 0]]);
    for (kinds, urgent_cost) in stacks.flat_map(|kinds| [(kinds.clone(), 3), (kinds, 4)]) {
        for since_first_take in [None, Some(Event::Pause(SECOND)), Some(Event::Refund)] {
            let mut model = Model::new(&kinds);
            model.apply(Event::Block(3600 * SECOND));
            model.begin(join(1, 4, 0));
            if let Some(event) = since_first_take {
                model.settle();
                model.begin(event);
            }
            model.begin(join(2, urgent_cost, 1));
            model.apply(Event::Reset);
            let left: Vec<_> = model.waiters.iter().map(|waiter| waiter.call.priority).collect();
            assert_eq!(left, [0], "{kinds:?}, {urgent_cost}, {since_first_take:?}");
        }
    }
}

#[test]
fn a_caller_that_leaves_while_its_take_is_on_its_way_costs_the_next_nothing() {
    for kind in 0..6 {
        let mut model = Model::new(&[kind]);
        let join = |cost, timeout| Call { user: 0, cost, priority: 0, group: 0, timeout };
        model.begin(Event::Join(join(4, None)));
        model.process.scheduler.cancel(model.waiters.remove(0).seat);
        model.apply(Event::Join(join(3, Some(SECOND / 2))));
        assert_eq!(model.served, 1, "{kind}");
    }
}

#[test]
fn callers_go_though_a_more_urgent_one_comes_during_every_round_trip() {
    let mut model = Model::new(&[5]);
    for priority in 0..40 {
        let cost = 4 + priority as u64 % 2;
        model.begin(Event::Join(Call { user: 0, cost, priority, group: 0, timeout: None }));
        while !matches!(model.process.scheduler.shared.effects.front(), None | Some(Effect::Ask(..))) {
            model.process.work();
        }
        model.process.work();
    }
    assert!(model.waiters.iter().any(|waiter| model.process.collect(waiter.seat).is_some()));
}

/// Which process each call that is served is from, when each has many waiters of the given priority.
fn turns(kind: u8, priorities: &[i32], runs: impl Fn(usize, u64) -> bool) -> Vec<usize> {
    const TICK: Micros = 50_000;
    let clock = clock();
    let (limiter, key) = (limiter(&[policy(kind, "shared")], &clock), Key::from("all"));
    let mut held = vec![limiter.hold("all", LIMIT).unwrap()];
    let queue = |priority: &i32| {
        let mut process = Process::new(&limiter);
        let seats: Vec<_> =
            (0..40).map(|_| process.join(&key, 1, &WaitOptions::default().priority(*priority))).collect();
        (process, seats)
    };
    let (mut processes, mut order): (Vec<_>, _) = (priorities.iter().map(queue).collect(), Vec::new());
    for tick in 0..24 * SECOND / TICK {
        for (number, (process, seats)) in
            processes.iter_mut().enumerate().filter(|(number, _)| runs(*number, tick * TICK))
        {
            process.scheduler.step([seats[0].lane]);
            while process.work() {}
            while let Some(ending) = process.collect(seats[0]) {
                seats.remove(0);
                held.push(ending.hold);
                order.push(number);
            }
        }
        clock.advance(Duration::from_micros(TICK));
        if tick % 100 == 99 {
            held.clear();
        }
    }
    order
}

#[test]
fn processes_take_turns_and_the_more_urgent_goes_first() {
    for kind in 0..6 {
        let order = turns(kind, &[0, -1, 0, 0], |_, _| true);
        let shares = [0, 1, 2, 3].map(|number| order.iter().filter(|it| **it == number).count());
        let even = order.len() / 3;
        assert!(even >= 5 && shares[1] == 0, "{kind}: {order:?}");
        assert!([0, 2, 3].iter().all(|number| shares[*number].abs_diff(even) <= 1), "{kind}: {order:?}");
    }
}

#[test]
fn a_process_that_stops_loses_its_place_and_no_turn_is_lost() {
    let order = turns(0, &[1, 0], |number, time| number == 1 || time < 3 * SECOND + SECOND / 2);
    assert_eq!(order, [vec![0; 3], vec![1; 20]].concat());
}
