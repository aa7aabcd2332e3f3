//! Limits that somebody else keeps, whose numbers are not in the quota but are learned from that provider's answers.
//!
//! A take leaves a [`Mark`], and its call's answer comes back as a [`Lesson`] with that mark. What is known is an
//! estimate, so it is kept in floats, which Lua works out to the same bits.
//!
//! In an outcome, `used` is the capacity less what could be sent now, and `room` the wait of a refused take. `extra`
//! and `more` are a take's mark, and after any other action the key's [`Knowledge`].

use std::marker::PhantomData;

use bytemuck::Pod;

use super::action::{Action, Charge, Take};
use super::entries::{Entries, Entry};
use super::lesson::{Lesson, Mark};
use super::outcome::{Outcome, Outlook};
use super::quota::Quota;
use super::rules::Rules;
use super::state::State;
use crate::base::clock::{Micros, SECOND};

/// How long a key outlasts its last use, and the longest that anything learned holds callers back.
pub(crate) const LONGEST_HOLD: Micros = 3600 * SECOND;
/// Running totals start this far apart, so that a mark from before a reset or from another store is told by its distance.
const TOTALS_APART: f64 = (1_u64 << 40) as f64;

/// What a key has learned. Times are microseconds.
pub(crate) trait Learner: Pod {
    fn new(now: f64) -> Self;

    /// Brings it up to `now`.
    fn pass(&mut self, _now: f64) {}

    /// When its pause ends, or ended.
    fn paused_until(&self) -> f64 {
        0.0
    }

    /// How long until a call of `cost` may go, at the least. Zero or less if it may now.
    fn wait(&self, cost: f64, now: f64) -> f64;

    /// The units that may go at once.
    fn available(&self, now: f64) -> f64;

    /// Counts a call, and gives its mark's `sent` and `recent`.
    fn send(&mut self, cost: f64, now: f64) -> [f64; 2];

    fn learn(&mut self, lesson: &Lesson, now: f64);

    fn knowledge(&self, now: f64) -> [f64; 3];
}

/// What an operator is shown of a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Knowledge {
    /// So many units in `span`, or until the window ends after `span`. Zero if no limit is known.
    pub limit: u64,
    pub span: Micros,
    pub is_window: bool,
}

impl Knowledge {
    /// `outcome` is that of a peek.
    pub(crate) fn of(outcome: &Outcome) -> Self {
        Self { limit: outcome.state.extra, span: outcome.outlook.more, is_window: outcome.outlook.room > 0 }
    }
}

/// Where the running total of a key that is made `now` starts.
pub(super) fn first_total(now: f64) -> f64 {
    (1.0 + now % 4093.0) * TOTALS_APART
}

/// Whether `mark` was given by the key whose running total is `sent`.
pub(crate) fn is_own(mark: f64, sent: f64) -> bool {
    mark <= sent && sent - mark < TOTALS_APART / 2.0
}

pub(crate) struct Learned<L>(PhantomData<L>);

impl<L: Learner> Learned<L> {
    const ENTRIES: usize = size_of::<L>() / size_of::<[u64; 2]>();

    fn read(entries: &impl Entries, now: f64) -> Option<L> {
        if entries.len() != Self::ENTRIES {
            return None;
        }
        let mut known = L::zeroed();
        for (index, pair) in pairs(&mut known).iter_mut().enumerate() {
            let Entry { until, value } = entries.get(index);
            *pair = [until, value];
        }
        known.pass(now);
        Some(known)
    }

    fn write(entries: &mut impl Entries, mut known: L) {
        for (index, &mut [until, value]) in pairs(&mut known).iter_mut().enumerate() {
            let entry = Entry { until, value };
            if index < entries.len() { entries.set(index, entry) } else { entries.push(entry) }
        }
    }
}

fn pairs<L: Pod>(known: &mut L) -> &mut [[u64; 2]] {
    bytemuck::cast_slice_mut(std::slice::from_mut(known))
}

impl<L: Learner> Rules for Learned<L> {
    const KEEPS_ENTRIES: bool = true;

    fn entries_needed(_: &Quota, action: &Action) -> usize {
        if matches!(action, Action::Take(_) | Action::Learn(_)) { Self::ENTRIES } else { 0 }
    }

    fn judge(_: State, entries: &impl Entries, _: &Quota, action: &Action, now: Micros) -> Outcome {
        let (cost, time) = (if let Action::Take(take) = action { Some(take.cost as f64) } else { None }, now as f64);
        let fits = cost.is_none_or(|cost| Self::read(entries, time).is_none_or(|known| known.wait(cost, time) <= 0.0));
        Outcome { fits, ..Outcome::fresh(now) }
    }

    fn commit(
        outcome: &mut Outcome,
        _: State,
        entries: &mut impl Entries,
        quota: &Quota,
        action: &Action,
        admitted: bool,
    ) -> Option<State> {
        let now = outcome.now as f64;
        if *action == Action::Reset {
            entries.truncate(0);
            return Some(outcome.state);
        }
        let changes = matches!(action, Action::Learn(_)) || (matches!(action, Action::Take(_)) && admitted);
        let mut known = Self::read(entries, now).or_else(|| changes.then(|| L::new(now)))?;
        if let Action::Learn(lesson) = action {
            known.learn(lesson, now);
        }
        let at = known.paused_until().max(now);
        let [extra, more, room] = match action {
            Action::Take(take) if admitted => {
                let [sent, recent] = known.send(take.cost as f64, now);
                [sent, recent, 0.0]
            }
            Action::Take(take) => [0.0, 0.0, (known.wait(take.cost as f64, now) - (at - now)).max(0.0).ceil()],
            _ => known.knowledge(now),
        };
        // A key with no load would pass for a new one.
        let used = quota.capacity - (known.available(now).max(0.0) as u64).min(quota.capacity / 2);
        outcome.state = State { at: at as Micros, used, extra: extra as u64, blocked: at > now };
        outcome.outlook = Outlook { more: more as Micros, room: room as Micros };
        changes.then(|| {
            Self::write(entries, known);
            State { used: 0, extra: 0, ..outcome.state }
        })
    }

    fn lifetime(outcome: &Outcome, _: &Quota) -> Micros {
        if outcome.is_new() { 0 } else { LONGEST_HOLD }
    }

    fn charge(outcome: &Outcome, _: &Quota, take: &Take) -> Charge {
        let [cost, recent] = [take.cost, outcome.outlook.more].map(|units| units.try_into().unwrap_or(u32::MAX));
        Charge::Sent(Mark { sent: outcome.state.extra, cost, recent })
    }
}
