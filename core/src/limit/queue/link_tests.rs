//! The scheduler with a store that is far away, so that callers come and go while takes are on their way.

use std::collections::VecDeque;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{RngSeed, TestRunner};

use super::ask::TakeResult;
use super::lane::{Ask, Effect};
use super::model_tests::{LIMIT, Process, clock, key_of, limiter, policies};
use super::options::WaitOptions;
use super::scheduler::CallerRef;
use crate::base::clock::{ManualClock, SECOND};
use crate::base::error::Result;
use crate::limit::hold::guard::Hold;

#[derive(Clone, Copy, Debug)]
enum Event {
    Join { user: usize, cost: u64, priority: i32 },
    Cancel(Index),
    Block,
    Reset,
    Work,
    Hear,
    Collect,
    Release,
}

/// The store has each take at once, and its answers come in their order, when the test says.
struct Link {
    clock: ManualClock,
    process: Process,
    answers: VecDeque<(Ask, Result<TakeResult>)>,
    seats: Vec<CallerRef>,
    holds: VecDeque<Hold>,
}

impl Link {
    fn new(kinds: &[u8]) -> Self {
        let clock = clock();
        let process = Process::new(&limiter(&policies(kinds), &clock));
        Self { clock, process, answers: VecDeque::new(), seats: Vec::new(), holds: VecDeque::new() }
    }

    fn apply(&mut self, event: Event) {
        let (key, process) = (key_of(&self.process.limiter, 0), &mut self.process);
        match event {
            Event::Join { user, cost, priority } => {
                let key = key_of(&process.limiter, user);
                self.seats.push(process.join(&key, cost, &WaitOptions::default().priority(priority)));
            }
            Event::Cancel(_) if self.seats.is_empty() => {}
            Event::Cancel(which) => process.scheduler.cancel(self.seats.remove(which.index(self.seats.len()))),
            Event::Block => {
                assert!(!process.limiter.block(key.clone(), Duration::from_secs(3600)).unwrap().allowed());
                process.note_change(&key, true);
            }
            Event::Reset => {
                assert!(process.limiter.reset(key.clone()).unwrap().allowed());
                process.note_change(&key, false);
            }
            Event::Work => match process.scheduler.shared.effects.pop_front() {
                Some(Effect::Ask(target, ask)) => {
                    let is_stale = |(other, _): &(Ask, _)| other.lane == ask.lane && other.round != ask.round;
                    assert!(!self.answers.iter().any(is_stale), "a take follows one that is to be given back");
                    let answer = target.ask(ask.cost.clone(), ask.lead, &ask.claims).wait();
                    self.answers.push_back((ask, answer));
                }
                Some(effect) => process.run(effect),
                None => {}
            },
            Event::Hear => self.answers.pop_front().into_iter().for_each(|(ask, it)| process.scheduler.hear(&ask, it)),
            Event::Collect => self.seats.retain(|seat| {
                let Some(ending) = process.collect(*seat) else { return true };
                assert!(ending.hold.allowed());
                self.holds.push_back(ending.hold);
                false
            }),
            Event::Release => self.holds.pop_front().into_iter().for_each(|hold| {
                hold.release();
                process.note_return(&hold);
            }),
        }
    }

    /// Does all that needs no answer and no time.
    fn keep_up(&mut self) {
        // One that is woken behind another sleeps once more.
        self.apply(Event::Collect);
        self.apply(Event::Collect);
        while !self.process.scheduler.shared.effects.is_empty() {
            self.apply(Event::Work);
        }
    }

    /// Hears one answer. Time passes, and calls end, only while nothing is on its way.
    fn go_on(&mut self) {
        self.apply(Event::Hear);
        self.keep_up();
        if self.answers.is_empty() {
            self.clock.advance(Duration::from_secs(4));
            self.process.scheduler.step(self.seats.iter().map(|seat| seat.lane));
            self.apply(Event::Release);
        }
    }
}

#[test]
fn every_caller_goes_in_a_few_round_trips_however_takes_and_answers_cross() {
    let event = prop_oneof![
        8 => (0..3_usize, prop_oneof![Just(1), 1..=LIMIT], prop_oneof![3 => Just(0), 1 => 0..9])
            .prop_map(|(user, cost, priority)| Event::Join { user, cost, priority }),
        1 => any::<Index>().prop_map(Event::Cancel),
        1 => prop_oneof![Just(Event::Block), Just(Event::Reset)],
        12 => Just(Event::Work),
        4 => Just(Event::Hear),
        3 => prop_oneof![Just(Event::Collect), Just(Event::Release)],
    ];
    let config =
        ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() };
    let result = TestRunner::new(config).run(
        &(vec(prop_oneof![0..6_u8, Just(5)], 1..=2), vec(event, 0..60)),
        |(kinds, events)| {
            let mut link = Link::new(&kinds);
            events.into_iter().chain([Event::Reset]).for_each(|event| link.apply(event));
            (0..20 * link.seats.len() + 20).for_each(|_| link.go_on());
            prop_assert!(link.process.scheduler.is_empty());
            Ok(())
        },
    );
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn neither_a_change_nor_a_stall_lowers_the_pace_of_a_leaky_bucket() {
    let (mut link, costs) = (Link::new(&[1]), [2, 1, 3].repeat(10));
    costs.iter().for_each(|&cost| link.apply(Event::Join { user: 0, cost, priority: 0 }));
    // A unit drains in a second, and an answer takes five. Under a manual clock each take is also two ticks late.
    for tick in 0..8 * (costs.iter().sum::<u64>() + 20) {
        while link.answers.front().is_some_and(|(ask, _)| ask.sent_at + 5 * SECOND <= link.clock.micros()) {
            link.apply(Event::Hear);
        }
        // After a stall, the last answer is from long before the bucket ran empty.
        if tick == 200 {
            link.clock.advance(Duration::from_secs(20));
        }
        if tick == 100 {
            link.process.note_change(&"all".into(), false);
        }
        link.process.scheduler.step(link.seats.first().map(|seat| seat.lane));
        link.keep_up();
        link.clock.advance(Duration::from_millis(125));
    }
    assert_eq!(link.seats.len(), 0);
}
