//! A store of one key, and generators, for the property tests.

use std::cell::Cell;
use std::collections::VecDeque;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestCaseResult, TestRunner};

use super::action::{Action, Take};
use super::copy::Heard;
use super::entries::{Entries, Entry};
use super::outcome::Outcome;
use super::quota::{LONGEST_LOG, Quota};
use super::registry::Algorithm::{self, FixedWindow, LeakyBucket, SlidingLog, SlidingWindow, TokenBucket};
use super::registry::by_algorithm;
use super::rules::Rules;
use super::state::State;
use super::transition::{commit, judge};
use crate::base::clock::{Micros, SECOND};
use crate::base::range::{MAX_SPAN, MAX_UNITS};

/// The algorithms whose units come back with time alone.
pub(super) const RATES: [Algorithm; 5] = [TokenBucket, LeakyBucket, FixedWindow, SlidingWindow, SlidingLog];

/// Tries `property` on the same cases in every run, and shrinks one that fails.
#[track_caller]
pub(super) fn check<S: Strategy>(cases: S, property: impl Fn(S::Value) -> TestCaseResult) {
    let config = Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    if let Err(failure) = TestRunner::new(config).run(&cases, property) {
        panic!("{failure}");
    }
}

pub(super) fn quotas(algorithm: Algorithm) -> impl Strategy<Value = Quota> {
    let largest = if algorithm == SlidingLog { LONGEST_LOG } else { MAX_UNITS };
    let limits = prop_oneof![1..8_u64, 1..1000_u64, 1..=largest];
    let windows = prop_oneof![1000..1010_u64, 1000..100 * SECOND, 1000..=MAX_SPAN];
    (limits, windows).prop_map(move |(limit, window)| Quota::new(algorithm, limit, window))
}

pub(super) fn any_rate() -> impl Strategy<Value = Quota> {
    proptest::sample::select(&RATES).prop_flat_map(quotas)
}

/// A pause and then a take, in thousandths of the window and of the limit.
#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pause: u64,
    cost: u64,
}

impl Step {
    pub(super) fn scaled_to(self, quota: &Quota) -> (Micros, u64) {
        (self.pause * quota.window / 1000, (self.cost * quota.limit).div_ceil(1000))
    }
}

pub(super) fn steps() -> impl Strategy<Value = Vec<Step>> {
    let pauses = prop_oneof![2 => Just(0), 6 => 0..200_u64, 1 => Just(1000), 1 => 0..2500_u64];
    let costs = prop_oneof![0..3_u64, 0..300_u64, 0..1100_u64];
    proptest::collection::vec((pauses, costs).prop_map(|(pause, cost)| Step { pause, cost }), 0..40)
}

#[derive(Clone, Default)]
pub(super) struct Queue {
    entries: VecDeque<Entry>,
    room: usize,
    pub reads: Cell<u64>,
}

impl Entries for Queue {
    fn len(&self) -> usize {
        self.entries.len()
    }

    fn get(&self, index: usize) -> Entry {
        self.reads.update(|reads| reads + 1);
        self.entries[index]
    }

    fn set(&mut self, index: usize, entry: Entry) {
        self.entries[index] = entry;
    }

    fn push(&mut self, entry: Entry) {
        self.room = self.room.checked_sub(1).expect("room was asked for");
        self.entries.push_back(entry);
    }

    fn drop_front(&mut self, count: usize) {
        self.entries.drain(..count);
    }

    fn truncate(&mut self, len: usize) {
        self.entries.truncate(len);
    }
}

#[derive(Clone)]
pub(super) struct Key {
    pub quota: Quota,
    pub now: Micros,
    pub entries: Queue,
    pub writes: u64,
    stored: State,
}

impl Key {
    pub(super) fn new(quota: &Quota) -> Self {
        let now = 1_800_000_000 * SECOND;
        Self { quota: quota.clone(), now, entries: Queue::default(), writes: 0, stored: State::default() }
    }

    pub(super) fn apply(&mut self, action: Action) -> Outcome {
        self.entries.room = by_algorithm!(self.quota, R => R::entries_needed(&self.quota, &action));
        let mut outcome = judge(self.stored, &self.entries, &self.quota, &action, self.now);
        if let Some(state) = commit(&mut outcome, self.stored, &mut self.entries, &self.quota, &action, true) {
            (self.stored, self.writes) = (state, self.writes + 1);
        }
        outcome
    }

    pub(super) fn take(&mut self, cost: u64) -> Outcome {
        self.apply(Action::Take(Take::of(cost)))
    }

    pub(super) fn follow(&mut self, action: Action, answer: &Outcome) {
        self.entries.room = by_algorithm!(self.quota, R => R::entries_needed(&self.quota, &action));
        let heard = Heard { outcome: *answer, admitted: answer.fits, is_copy_ahead: false };
        let followed =
            by_algorithm!(self.quota, R => R::follow(self.stored, &mut self.entries, &self.quota, &action, &heard));
        self.stored = followed.map_or(self.stored, |(state, _)| state);
    }

    pub(super) fn peek_after(&self, wait: Micros) -> Outcome {
        Self { now: self.now + wait, ..self.clone() }.apply(Action::Peek)
    }
}
