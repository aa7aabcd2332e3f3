//! One operation's key, from when it is looked up under its shard's lock until it is written back.

use super::cell::{Cell, Place};
use super::moment::Moment;
use super::queue::{self, Queue};
use super::shard::Shard;
use crate::algorithm::action::Action;
use crate::algorithm::entries::{Entries, NoEntries};
use crate::algorithm::outcome::Outcome;
use crate::algorithm::quota::Quota;
use crate::algorithm::state::State;
use crate::algorithm::transition::{commit, follow, judge};
use crate::base::clock::{Micros, SECOND};

/// How late a worker may be in writing down an answer, while the others go on.
const LONGEST_LAG: Micros = 10 * SECOND;

/// What is to become of a key.
#[derive(Clone, Copy)]
pub(super) enum Change<'a> {
    /// The action takes effect.
    Commit,
    /// The action took effect in another store, with this outcome.
    Learn(&'a Outcome),
}

/// Without `ENTRIES` it serves only quotas that keep none, and all of it can stay in registers.
#[derive(Clone, Copy)]
pub(super) struct Key<'a, const ENTRIES: bool> {
    quota: &'a Quota,
    action: &'a Action,
    pub place: Place,
    pub moment: Moment,
    /// Its cell, if it has one.
    pub index: Option<usize>,
    stored: State,
    pub entries: usize,
    /// When it is as new, if a write has worked that out.
    expiry: Option<Micros>,
}

impl<'a, const ENTRIES: bool> Key<'a, ENTRIES> {
    #[inline(always)]
    pub(super) fn look_up(
        shard: &mut Shard<'_>,
        place: Place,
        moment: Moment,
        quota: &'a Quota,
        action: &'a Action,
    ) -> Self {
        Self::at(shard, shard.find_key(place), place, moment, quota, action)
    }

    /// With the `index` that a search for `place` gave.
    #[inline(always)]
    pub(super) fn at(
        shard: &mut Shard<'_>,
        index: Option<usize>,
        place: Place,
        moment: Moment,
        quota: &'a Quota,
        action: &'a Action,
    ) -> Self {
        let stored = match index {
            Some(index) => moment.read(&shard.cells[index], quota),
            None => State::default(),
        };
        let mut key = Self { quota, action, place, moment, index, stored, entries: 0, expiry: None };
        if let Some(index) = index.filter(|_| key.keeps_entries()) {
            key.stored.used = queue::own_number(stored.used);
            key.entries = live_entries(shard, index, moment.steady);
        }
        key
    }

    #[inline(always)]
    fn keeps_entries(&self) -> bool {
        ENTRIES && self.quota.keeps_entries()
    }

    #[inline(always)]
    pub(super) fn may_grow(&self) -> bool {
        self.index.is_none() || self.keeps_entries()
    }

    // The constant is tested here too, so that the call is gone before the compiler places the key.
    #[inline(always)]
    pub(super) fn judge(&self, shard: &mut Shard<'_>) -> Outcome {
        if ENTRIES && self.keeps_entries() {
            return self.judge_with_entries(shard);
        }
        judge(self.stored, &NoEntries, self.quota, self.action, self.moment.now())
    }

    #[inline(never)]
    fn judge_with_entries(self, shard: &mut Shard<'_>) -> Outcome {
        judge(self.stored, &Queue::of_key(shard, self.index), self.quota, self.action, self.moment.now())
    }

    /// How many entries `change` may add.
    #[inline(always)]
    pub(super) fn entries_wanted(&self, outcome: &Outcome, change: Change<'_>, admitted: bool) -> usize {
        let is_refused =
            matches!((change, self.action), (Change::Commit, Action::Take(_))) && !(outcome.fits && admitted);
        if is_refused || !self.keeps_entries() { 0 } else { self.action.entries_needed(self.quota) }
    }

    /// How many free cells [`write`](Self::write) may take. A key that would stay as new takes none.
    #[inline(always)]
    pub(super) fn cells_wanted(
        &self,
        shard: &mut Shard<'_>,
        outcome: &Outcome,
        change: Change<'_>,
        admitted: bool,
    ) -> usize {
        let more = self.entries_wanted(outcome, change, admitted);
        let is_charged = matches!(self.action, Action::Take(take) if take.cost > 0) && outcome.fits && admitted;
        // A key with no cell has no entries, so if it gains none a trial changes nothing.
        let needs_cell = self.index.is_none()
            && (more > 0 || is_charged || self.change_in(shard, &mut { *outcome }, change, admitted).is_some());
        Queue::cells_for(more) + usize::from(needs_cell)
    }

    /// Completes the operation and stores what it changed. It cannot fail, as room has been made.
    /// Gives the key's cell, unless that was left alone.
    #[inline(always)]
    pub(super) fn write(
        &mut self,
        shard: &mut Shard<'_>,
        outcome: &mut Outcome,
        change: Change<'_>,
        admitted: bool,
    ) -> Option<Cell> {
        if self.index.is_none() && self.entries_wanted(outcome, change, admitted) > 0 {
            self.index = Some(shard.add(Cell::blank(self.place, self.moment.steady)));
        }
        let state = self.change_in(shard, outcome, change, admitted);
        let Some(state) = state else {
            let index = self.index.filter(|_| !outcome.fits)?;
            shard.mark_refused(index);
            return Some(shard.cells[index]);
        };
        let expiry = *self.expiry.insert(outcome.expiry(self.quota));
        let cell = self.moment.stamp(Cell::of_key(self.place, state, expiry, outcome, self.quota));
        match self.index {
            Some(index) if self.keeps_entries() => shard.update(index, queue::handed_on(&shard.cells[index], cell)),
            Some(index) => shard.update(index, cell),
            None => self.index = Some(shard.add(cell)),
        }
        Some(cell)
    }

    /// [`Outcome::reset_after`], which may divide, for nothing if it has been [written](Self::write).
    #[inline(always)]
    pub(super) fn reset_after(&self, outcome: &Outcome) -> Micros {
        match self.expiry {
            Some(expiry) if expiry < Micros::MAX => expiry - outcome.now,
            _ => outcome.reset_after(self.quota),
        }
    }

    #[inline(always)]
    fn change_in(
        &self,
        shard: &mut Shard<'_>,
        outcome: &mut Outcome,
        change: Change<'_>,
        admitted: bool,
    ) -> Option<State> {
        if ENTRIES && self.keeps_entries() {
            return self.change_with_entries(shard, outcome, change, admitted);
        }
        self.change(&mut NoEntries, outcome, change, admitted)
    }

    #[inline(never)]
    fn change_with_entries(
        self,
        shard: &mut Shard<'_>,
        outcome: &mut Outcome,
        change: Change<'_>,
        admitted: bool,
    ) -> Option<State> {
        self.change(&mut Queue::of_key(shard, self.index), outcome, change, admitted)
    }

    /// The state to store, if any.
    #[inline(always)]
    fn change(
        &self,
        entries: &mut impl Entries,
        outcome: &mut Outcome,
        change: Change<'_>,
        admitted: bool,
    ) -> Option<State> {
        let state = match change {
            Change::Commit => commit(outcome, self.stored, entries, self.quota, self.action, admitted)?,
            Change::Learn(told) if self.predates_block(outcome, told) => return None,
            Change::Learn(told) => {
                let state;
                (state, *outcome) = follow(entries, self.quota, self.action, told, admitted, self.moment.now());
                state
            }
        };
        (self.index.is_some() || !outcome.is_new()).then_some(state)
    }

    /// Workers write answers down in any order, so the last take that fitted may come after the refusal that
    /// blocked the key. A take's word does not lift a block so young, though it may mean a reset on another host.
    #[inline(always)]
    fn predates_block(&self, own: &Outcome, told: &Outcome) -> bool {
        let (Action::Take(take), Some(left)) = (self.action, own.blocked_for()) else { return false };
        !told.state.blocked && take.block_for > 0 && left.abs_diff(take.block_for) < LONGEST_LAG
    }
}

/// How many entries the key at `index` has, once it has lost them if it has expired.
#[inline(never)]
fn live_entries(shard: &mut Shard<'_>, index: usize, now: Micros) -> usize {
    let has_expired = now >= shard.cells[index].expiry();
    shard.bring_forward(index);
    let mut queue = Queue::of(shard, index);
    queue.fetch_ends();
    if has_expired {
        queue.truncate(0);
    }
    queue.len()
}
