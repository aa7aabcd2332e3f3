//! What Redis has yet to hear of one key.

use std::sync::Arc;

use super::lots::Lots;
use crate::algorithm::action::{Action, Take, Undo};
use crate::algorithm::outcome::Outcome;
use crate::base::clock::{Micros, SECOND};
use crate::store::counter::Counter;
use crate::store::operation::{Operation, Operations};

/// Further ones become a plain refund.
const MOST_UNDOS: usize = 64;

/// An outcome of the fallback's, and when it came.
type Standing = Option<(Outcome, Micros)>;

pub(super) struct Debt {
    pub counter: Arc<Counter>,
    charged: Lots,
    latest: Standing,
    /// Charges that were sent and never answered, and how the key stood with them.
    doubtful: Lots,
    with_doubtful: Standing,
    /// Of charges that Redis made, each with the time from which it does nothing.
    undos: Vec<(Undo, Micros)>,
    refunded: Lots,
    blocked_until: Micros,
}

impl Debt {
    pub(super) fn new(counter: Arc<Counter>) -> Self {
        let (charged, latest, doubtful, with_doubtful, undos, refunded, blocked_until) = Default::default();
        Self { counter, charged, latest, doubtful, with_doubtful, undos, refunded, blocked_until }
    }

    /// Whether the fallback changed anything for `action`, as part of a list that `is_admitted` or not.
    pub(super) fn arises_from(action: &Action, outcome: &Outcome, is_admitted: bool) -> bool {
        match action {
            Action::Take(take) if outcome.fits => is_admitted && take.cost > 0,
            Action::Take(take) => outcome.blocked_for() == Some(take.block_for),
            action => *action != Action::Peek,
        }
    }

    /// Adds an action that it [arises from](Self::arises_from). What is given back in doubt is not given back again.
    pub(super) fn add(&mut self, action: &Action, outcome: &Outcome, is_in_doubt: bool, now: Micros) {
        let end = now.saturating_add(outcome.reset_after(self.counter.quota()));
        if !outcome.state.blocked {
            (self.latest, self.blocked_until) = (Some((*outcome, now)), 0);
        }
        match *action {
            Action::Take(take) if !outcome.fits => self.blocked_until = now + take.block_for,
            Action::Take(Take { cost: units, .. }) | Action::Debit(units) if is_in_doubt => {
                self.doubtful.add(end, units, now);
                self.with_doubtful = self.latest;
            }
            Action::Take(Take { cost: units, .. }) | Action::Debit(units) => self.charged.add(end, units, now),
            Action::Undo(undo) if !is_in_doubt => {
                let on_this_clock = |time: Micros| now + time.saturating_sub(outcome.now);
                match self.undos.len() < MOST_UNDOS {
                    true => self.undos.push((undo, on_this_clock(undo.felt_until))),
                    false => self.refunded.add(on_this_clock(undo.charged_until), undo.units, now),
                }
            }
            Action::Refund(units) if !is_in_doubt => {
                let from_redis = self.charged.remove(units, now);
                // A key that is as new here may not be in Redis, which may be up again already.
                self.refunded.add(end.max(self.doubtful.end()).max(now + SECOND), from_redis, now);
            }
            Action::Reset => *self = Self::new(self.counter.clone()),
            _ => {}
        }
    }

    /// Takes back an `earlier` debt of the same key, which could not be carried.
    pub(super) fn add_earlier(&mut self, earlier: Self, is_in_doubt: bool) {
        self.latest = self.latest.or(earlier.latest);
        self.blocked_until = self.blocked_until.max(earlier.blocked_until);
        self.doubtful.append(earlier.doubtful);
        if is_in_doubt {
            self.doubtful.append(earlier.charged);
            self.with_doubtful = self.with_doubtful.or(earlier.latest);
        } else {
            self.charged.append(earlier.charged);
            self.with_doubtful = self.with_doubtful.or(earlier.with_doubtful);
            self.undos.extend(earlier.undos);
            self.undos.truncate(MOST_UNDOS);
            self.refunded.append(earlier.refunded);
        }
    }

    /// When the last of it would have stopped counting.
    pub(super) fn end(&self) -> Micros {
        let ends = [self.charged.end(), self.doubtful.end(), self.refunded.end(), self.blocked_until];
        self.undos.iter().map(|(_, end)| *end).chain(ends).max().unwrap_or(0)
    }

    /// What brings Redis's key, which is called `name`, up to date.
    pub(super) fn operations(&self, name: &str, now: Micros) -> Operations<'static> {
        let mut operations = self.top_ups(name, now);
        // A lot lasts until the last of its units has drained, and some have before that.
        let charged = self.charged.units_at(now).min(self.load_at(self.latest, now).unwrap_or(u64::MAX));
        let refunded = self.refunded.units_at(now);
        let actions = ((charged > 0).then_some(Action::Debit(charged)).into_iter())
            .chain(self.undos.iter().map(|&(undo, _)| Action::Undo(undo)))
            // Takes alone would not be owed, and a caller's could overtake them.
            .chain((refunded > 0 || !operations.is_empty()).then_some(Action::Refund(refunded)))
            .chain((self.blocked_until > now).then(|| Action::Block(self.blocked_until - now)));
        operations.extend(actions.map(|action| Operation::new(&self.counter, name, action).into_owned()));
        operations
    }

    /// Charges the doubtful units as far as Redis turns out to lack them: as takes in shadow, under a limit of what
    /// the key came to with them. Each is half of the rest, so together they fill any gap exactly.
    fn top_ups(&self, name: &str, now: Micros) -> Operations<'static> {
        let mut rest = self.doubtful.units_at(now);
        if rest == 0 {
            return Operations::new();
        }
        let mut policy = self.counter.policy.clone();
        policy.quota.capacity = self.load_at(self.with_doubtful, now).unwrap_or(0);
        let counter = Counter::new(policy, self.counter.id.clone(), "");
        let halves = std::iter::from_fn(|| {
            let half = rest.div_ceil(2);
            rest -= half;
            (half > 0).then_some(Action::Take(Take { shadow: true, ..Take::of(half) }))
        });
        halves.map(|take| Operation::new(&counter, name, take).into_owned()).collect()
    }

    fn load_at(&self, standing: Standing, now: Micros) -> Option<u64> {
        let ((outcome, then), quota) = (standing?, self.counter.quota());
        let later = outcome.replay(quota, &Action::Take(Take::of(0)), outcome.now + now.saturating_sub(then));
        Some(later.unwrap_or(outcome).load(quota))
    }
}
