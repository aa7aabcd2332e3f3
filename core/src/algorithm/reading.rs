//! What an outcome means to a caller.

use super::action::{Action, Charge, Take};
use super::outcome::Outcome;
use super::quota::Quota;
use super::registry::by_algorithm;
use super::rules::{Rules, starts_block};
use crate::base::clock::{Micros, SECOND};

/// How long the attempts that began a lockout are taken to be in flight.
const LONGEST_ATTEMPT: Micros = 30 * SECOND;

impl Outcome {
    /// The units in use. For a blocked key, those that will be when the block ends.
    #[inline(always)]
    pub(crate) fn load(&self, quota: &Quota) -> u64 {
        by_algorithm!(quota, R => R::load(self, quota))
    }

    #[inline]
    pub(crate) fn remaining(&self, quota: &Quota) -> u64 {
        self.left_by(self.load(quota), quota)
    }

    /// Its [`remaining`](Self::remaining) and [`reset_after`](Self::reset_after), and how long a take that it admitted
    /// should wait before it goes ahead. Every decision needs all three, so the algorithm is looked up once.
    #[inline(always)]
    pub(crate) fn summary(&self, quota: &Quota, admitted: Option<&Take>) -> (u64, Micros, Micros) {
        let (load, lifetime, delay) = by_algorithm!(quota, R => {
            let delay = if let Some(take) = admitted { R::delay(self, quota, take) } else { 0 };
            (R::load(self, quota), R::lifetime(self, quota), delay)
        });
        (self.left_by(load, quota), lifetime.saturating_add(self.head_start()), delay)
    }

    #[inline]
    fn left_by(&self, load: u64, quota: &Quota) -> u64 {
        if self.state.blocked { 0 } else { quota.capacity.saturating_sub(load) }
    }

    /// Whether a take of `cost` would find room.
    #[inline]
    pub(crate) fn has_room(&self, quota: &Quota, cost: u64) -> bool {
        !self.state.blocked && quota.room_for(cost).is_some_and(|room| self.load(quota) <= room)
    }

    /// The time until the key is as new.
    #[inline]
    pub(crate) fn reset_after(&self, quota: &Quota) -> Micros {
        self.lifetime(quota).saturating_add(self.head_start())
    }

    /// The time until `remaining` goes up, or 0 if it is as high as it gets.
    #[inline]
    pub(crate) fn more_after(&self, quota: &Quota) -> Micros {
        by_algorithm!(quota, R => R::time_to_more(self, quota)).saturating_add(self.head_start())
    }

    /// The time until a refused take fits, if it ever will. After anything else, `take` is one of the usual cost.
    #[inline]
    pub(crate) fn retry_after(&self, quota: &Quota, take: &Take) -> Option<Micros> {
        let room = quota.room_for(take.cost)?;
        let for_room = by_algorithm!(quota, R => R::time_to_room(self, quota, room));
        let for_turn = match take.max_delay {
            Some(longest) if take.cost > 0 => self.lifetime(quota).saturating_sub(longest),
            _ => 0,
        };
        Some(for_room.max(for_turn).saturating_add(self.head_start()))
    }

    /// How long an admitted take should wait before it goes ahead.
    #[inline]
    pub(crate) fn delay(&self, quota: &Quota, take: &Take) -> Micros {
        by_algorithm!(quota, R => R::delay(self, quota, take))
    }

    /// What a take that was admitted with this outcome did to its key.
    pub(crate) fn charge(&self, quota: &Quota, take: &Take) -> Charge {
        by_algorithm!(quota, R => R::charge(self, quota, take))
    }

    /// What the store would answer at `now` if the takes were refused, and nobody had touched the key since
    /// this outcome. `None` if it must be asked: the action would change the key, or the answer is not certain.
    pub(crate) fn replay(&self, quota: &Quota, action: &Action, now: Micros) -> Option<Self> {
        let Action::Take(take) = action else { return None };
        let next = by_algorithm!(quota, R => R::project(self, quota, take, now))?;
        let may_be_lifted =
            next.state.blocked && next.head_start() + LONGEST_ATTEMPT > quota.lockout && quota.lockout > 0;
        (!starts_block(&next, quota, take) && !may_be_lifted).then_some(next)
    }

    #[inline(always)]
    fn lifetime(&self, quota: &Quota) -> Micros {
        by_algorithm!(quota, R => R::lifetime(self, quota))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::testing::{Key, any_rate, check, steps};
    use super::*;

    #[test]
    fn each_wait_ends_at_the_first_moment_that_it_can() {
        check((any_rate(), steps()), |(quota, steps)| {
            let mut key = Key::new(&quota);
            for step in steps {
                let (elapsed, cost) = step.scaled_to(&quota);
                key.now += elapsed;
                let outcome = key.take(cost);
                let is_first = |wait: Micros, holds: &dyn Fn(Outcome) -> bool| {
                    holds(key.peek_after(wait)) && (wait == 0 || !holds(key.peek_after(wait - 1)))
                };
                prop_assert!(is_first(outcome.reset_after(&quota), &|then| then.is_new()));
                let more = (outcome.remaining(&quota) + 1).min(quota.capacity);
                prop_assert!(is_first(outcome.more_after(&quota), &|then| then.remaining(&quota) >= more));
                if !outcome.fits {
                    let wait = outcome.retry_after(&quota, &Take::of(cost));
                    prop_assert_eq!(wait.is_none(), cost > quota.capacity);
                    prop_assert!(wait.is_none_or(|wait| is_first(wait, &|then| then.has_room(&quota, cost))));
                } else if let Some(wait) = outcome.retry_after(&quota, &Take::of(quota.usual_cost)) {
                    prop_assert!(is_first(wait, &|then| then.has_room(&quota, quota.usual_cost)));
                }
            }
            Ok(())
        });
    }

    #[test]
    fn a_replay_is_what_the_store_would_have_said() {
        check((any_rate(), steps(), any::<bool>()), |(quota, steps, blocks)| {
            let (mut key, mut earlier) = (Key::new(&quota), None::<Outcome>);
            for step in steps {
                let (elapsed, cost) = step.scaled_to(&quota);
                key.now += elapsed;
                let action = Action::Take(Take { block_for: if blocks { quota.window } else { 0 }, ..Take::of(cost) });
                let replayed = earlier.and_then(|earlier| earlier.replay(&quota, &action, key.now));
                let outcome = key.apply(action);
                prop_assert!(replayed.is_none_or(|replayed| replayed == outcome || (replayed.fits && outcome.fits)));
                earlier = Some(outcome);
            }
            Ok(())
        });
    }
}
