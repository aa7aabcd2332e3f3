//! One operation's key, from when it is looked up under its shard's lock until it is written back.

use smallvec::SmallVec;

use super::cell::{Cell, Place, Span, own_number};
use super::moment::Moment;
use super::queue::{LONGEST_QUEUE, Queue};
use super::region::Locked;
use super::room::{self, Need, Obstacle};
use crate::algorithm::action::Action;
use crate::algorithm::copy::Heard;
use crate::algorithm::entries::Entries;
use crate::algorithm::outcome::Outcome;
use crate::algorithm::quota::Quota;
use crate::algorithm::registry::by_algorithm;
use crate::algorithm::rules::Rules;
use crate::algorithm::state::State;
use crate::base::clock::Micros;
use crate::base::error::{Error, Result};

pub(super) type Few<T> = SmallVec<[T; 4]>;

#[derive(Clone, Copy)]
pub(super) struct Key<'a> {
    pub quota: &'a Quota,
    action: &'a Action,
    /// Another store's answer, if the operation took effect there and this key is only to follow.
    heard: Option<&'a Heard>,
    pub hash: u128,
    pub place: Place,
    /// Which of the call's locks is its shard's.
    pub lock: usize,
    pub moment: Moment,
    /// Its cell, if it had one.
    pub index: Option<usize>,
    stored: State,
    pub outcome: Outcome,
    /// The rank and the expiry of its cell, unless that was left alone.
    pub written: Option<(u16, Micros)>,
}

impl<'a> Key<'a> {
    #[inline(always)]
    pub(super) fn new(
        quota: &'a Quota,
        action: &'a Action,
        heard: Option<&'a Heard>,
        hash: u128,
        place: Place,
    ) -> Self {
        let (moment, stored, outcome) = (Moment::default(), State::default(), Outcome::fresh(0));
        Self { quota, action, heard, hash, place, lock: 0, moment, index: None, stored, outcome, written: None }
    }

    /// As [`change_all`](Self::change_all) for one key, whose steps are then compiled as one and need no list.
    #[inline(always)]
    pub(super) fn change_alone<R: Rules>(&mut self, locks: &mut [Locked<'_>]) -> Result<(), Obstacle> {
        self.judge::<R>(locks)?;
        let admitted = !self.vetoes();
        if self.index.is_none() || R::KEEPS_ENTRIES {
            let need = self.need::<R>(locks, admitted)?;
            room::make(locks, &[need], self.moment.steady)?;
        }
        self.write::<R>(locks, admitted);
        Ok(())
    }

    /// All room is made before anything is written, so a stack is charged whole or not at all.
    pub(super) fn change_all(keys: &mut [Self], locks: &mut [Locked<'_>]) -> Result<(), Obstacle> {
        for key in &mut *keys {
            by_algorithm!(key.quota, R => key.judge::<R>(locks))?;
        }
        let admitted = !keys.iter().any(Self::vetoes);
        if let Some(first) = keys.iter().find(|key| key.index.is_none() || key.quota.keeps_entries()) {
            let mut needs = Few::new();
            for key in &*keys {
                needs.push(by_algorithm!(key.quota, R => key.need::<R>(locks, admitted))?);
            }
            room::make(locks, &needs, first.moment.steady)?;
        }
        let mut rest = keys;
        while let Some((key, later)) = rest.split_first_mut() {
            by_algorithm!(key.quota, R => key.write::<R>(locks, admitted));
            if let Some(twin) = later.iter_mut().find(|it| it.place == key.place) {
                by_algorithm!(twin.quota, R => twin.judge::<R>(locks))?;
            }
            rest = later;
        }
        Ok(())
    }

    /// Reads the key, and sees whether a take fits.
    #[inline(always)]
    fn judge<R: Rules>(&mut self, locks: &mut [Locked<'_>]) -> Result<(), Obstacle> {
        let (shard, quota, moment) = (&locks[self.lock], self.quota, self.moment);
        self.index = shard.find_key(self.place);
        self.stored = match self.index {
            Some(index) => moment.read(&shard.cells[index], quota),
            None => State::default(),
        };
        let mut queue = Queue::of(locks, self.lock, self.index.filter(|_| R::KEEPS_ENTRIES));
        if queue.has_key() {
            self.stored.used = own_number(self.stored.used);
            queue.open(moment.steady).ok_or(Obstacle::GroupNotLocked)?;
        }
        self.outcome = R::judge(self.stored, &queue, quota, self.action, moment.now());
        Ok(())
    }

    #[inline]
    fn vetoes(&self) -> bool {
        self.outcome.vetoes(self.action)
    }

    /// The room that [`write`](Self::write) may take. A key that would stay as new takes none.
    #[inline]
    fn need<R: Rules>(mut self, locks: &mut [Locked<'_>], admitted: bool) -> Result<Need> {
        let (more, mut queue) = (self.entries_wanted::<R>(admitted), Queue::of(locks, self.lock, self.index));
        if queue.len() + more > LONGEST_QUEUE {
            return Err(Error::store(format!("a key cannot hold more than {LONGEST_QUEUE} entries")));
        }
        // A key with no cell has no entries, so if it gains none a trial changes nothing.
        let needs_cell = self.index.is_none() && (more > 0 || self.change::<R>(&mut queue, admitted).is_some());
        let cells = Queue::cells_for(more) + usize::from(needs_cell);
        Ok(Need { lock: self.lock, index: self.index, cells, policy: self.place.policy, is_copy: self.heard.is_some() })
    }

    #[inline]
    fn entries_wanted<R: Rules>(&self, admitted: bool) -> usize {
        let action = self.action;
        let is_refused = matches!((self.heard, action), (None, Action::Take(_))) && !(self.outcome.fits && admitted);
        if is_refused { 0 } else { R::entries_needed(self.quota, action) }
    }

    /// Completes the operation and stores what it changed. It cannot fail, as room has been made.
    #[inline(always)]
    fn write<R: Rules>(&mut self, locks: &mut [Locked<'_>], admitted: bool) {
        let (quota, mut index) = (self.quota, self.index);
        if index.is_none() && self.entries_wanted::<R>(admitted) > 0 {
            index = Some(locks[self.lock].add(Cell::blank(self.place, self.moment.steady)));
        }
        let state = self.change::<R>(&mut Queue::of(locks, self.lock, index), admitted);
        let shard = &mut locks[self.lock];
        let Some(state) = state else {
            if let Some(index) = index.filter(|_| !self.outcome.fits) {
                let left = shard.cells[index].expiry().saturating_sub(self.moment.steady);
                self.outcome = self.outcome.ending_within(left, quota, self.action.cost());
                shard.mark_refused(index);
                self.written = Some((shard.cells[index].rank, shard.cells[index].expiry()));
            }
            return;
        };
        let cell = self.moment.stamp(Cell::of_key::<R>(self.place, state, &self.outcome, quota));
        match index {
            Some(index) if R::KEEPS_ENTRIES => {
                let cell = Span::of(&shard.cells[index]).put_in(cell);
                shard.update(index, cell);
            }
            Some(index) => shard.update(index, cell),
            None => drop(shard.add(cell)),
        }
        self.written = Some((cell.rank, cell.expiry()));
    }

    /// The state to store, if any.
    #[inline(always)]
    fn change<R: Rules>(&mut self, queue: &mut Queue<'_, '_>, admitted: bool) -> Option<State> {
        let (quota, action) = (self.quota, self.action);
        let state = match self.heard {
            None => R::commit(&mut self.outcome, self.stored, queue, quota, action, admitted)?,
            Some(heard) => {
                let state;
                self.outcome.fits = heard.outcome.fits;
                (state, self.outcome) = R::follow(self.stored, queue, quota, action, heard)?;
                state
            }
        };
        (queue.has_key() || !self.outcome.is_new()).then_some(state)
    }
}
