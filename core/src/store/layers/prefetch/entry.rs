//! One key: how busy it is, and how large a batch that calls for.

use std::sync::Arc;

use super::batch::{Batch, LastAnswer, Moment};
use crate::algorithm::action::Action;
use crate::algorithm::outcome::Outcome;
use crate::base::clock::{Micros, SECOND};
use crate::store::counter::Counter;
use crate::store::operation::Operation;

/// Demand is counted over this period and the one before it.
const PERIOD: Micros = SECOND / 4;
/// A key with fewer takes in those two is quiet.
const BUSY_TAKES: u64 = 16;
/// A batch is at most this part of what its key has left, so that no process keeps the last units from the others.
const SHARES: u64 = 32;

pub(super) struct KeyEntry {
    pub counter: Arc<Counter>,
    batch: Option<Batch>,
    fetch: Fetch,
    demand: Demand,
    latest: Option<LastAnswer>,
}

/// The batch on its way. There is one at most, and takes go to the store singly until it is here.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fetch {
    None,
    Wanted,
    /// It is to go straight back.
    Unwanted,
    /// A reset may have wiped its charge, so giving it back could free others' units.
    Void,
}

#[derive(Default)]
struct Demand {
    since: Micros,
    takes: [u64; 2],
    units: [u64; 2],
}

impl Demand {
    #[inline]
    fn bring_up_to(&mut self, now: Micros) {
        match now.wrapping_sub(self.since) / PERIOD {
            0 => {}
            1 => *self = Self { since: self.since + PERIOD, takes: [0, self.takes[0]], units: [0, self.units[0]] },
            _ => *self = Self { since: now, ..Self::default() },
        }
    }
}

impl KeyEntry {
    pub(super) fn new(counter: Arc<Counter>) -> Self {
        Self { counter, batch: None, fetch: Fetch::None, demand: Demand::default(), latest: None }
    }

    #[inline]
    pub(super) fn note_take(&mut self, cost: u64, now: Moment) {
        self.demand.bring_up_to(now.own);
        self.demand.takes[0] += 1;
        self.demand.units[0] = self.demand.units[0].saturating_add(cost);
    }

    #[inline]
    pub(super) fn serve(&mut self, operation: &Operation<'_>, now: Moment) -> Option<Outcome> {
        self.batch.as_mut()?.serve(operation.counter.quota(), &operation.action, now)
    }

    /// How many units to fetch along with `take`, if any. [`end_fetch`](Self::end_fetch) must then follow.
    pub(super) fn begin_fetch(&mut self, take: &Operation<'_>, now: Moment) -> Option<u64> {
        let (Demand { takes, units, .. }, quota) = (&self.demand, take.counter.quota());
        if self.fetch != Fetch::None || takes[0] + takes[1] < BUSY_TAKES {
            return None;
        }
        let key = self.latest?.judge(quota, &Action::Peek, now);
        let time_left = if key.is_new() { quota.window } else { key.reset_after(quota) };
        // What is still in hand when the window ends is lost to everybody, so batches shrink towards the end too.
        let wanted = u128::from(units[0].saturating_add(units[1])) * u128::from(time_left.min(SECOND));
        let share = key.remaining(quota).saturating_sub(take.cost()) / SHARES;
        let size = share.min((wanted / u128::from(SECOND)) as u64);
        (size >= take.cost().max(1)).then(|| {
            self.fetch = Fetch::Wanted;
            size
        })
    }

    /// Returns what is to go back.
    pub(super) fn end_fetch(&mut self, batch: Option<Batch>) -> Option<Action> {
        match std::mem::replace(&mut self.fetch, Fetch::None) {
            Fetch::Wanted => std::mem::replace(&mut self.batch, batch)?.into_undo(),
            Fetch::Void => None,
            Fetch::None | Fetch::Unwanted => batch?.into_undo(),
        }
    }

    /// Learns from the store's answer, and takes the units in hand off its usage. Returns what is to go back.
    pub(super) fn hear(&mut self, answer: &mut Outcome, asked: Moment) -> Option<Action> {
        self.latest = Some(LastAnswer { outcome: *answer, asked });
        self.batch.take_if(|batch| !batch.deduct_from(answer, asked))?.into_undo()
    }

    /// Returns what is to go back.
    pub(super) fn give_up_batch(&mut self) -> Option<Action> {
        self.batch.take()?.into_undo()
    }

    /// Starts again as a quiet key, which has nothing in hand. Returns what is to go back.
    pub(super) fn start_over(&mut self, is_reset: bool) -> Option<Action> {
        if self.fetch != Fetch::None {
            self.fetch = self.fetch.max(if is_reset { Fetch::Void } else { Fetch::Unwanted });
        }
        (self.demand, self.latest) = Default::default();
        self.give_up_batch()
    }

    /// Returns what is to go back.
    pub(super) fn sweep(&mut self, now: Moment) -> Option<Action> {
        self.demand.bring_up_to(now.own);
        self.batch.take_if(|batch| !batch.is_fresh(now))?.into_undo()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.batch.is_none() && self.fetch == Fetch::None && self.demand.takes == [0, 0]
    }
}
