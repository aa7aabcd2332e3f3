//! What a store on this host does with a key: [`judge`] each action of a list, then [`commit`] each.

use super::action::Action;
use super::entries::Entries;
use super::outcome::Outcome;
use super::quota::Quota;
use super::registry::by_algorithm;
use super::rules::Rules;
use super::state::State;
use crate::base::clock::Micros;

impl Quota {
    #[inline]
    pub(crate) fn keeps_entries(&self) -> bool {
        by_algorithm!(self, R => R::KEEPS_ENTRIES)
    }
}

/// The first half of an action: sees whether a take fits. Of the outcome, only that is final.
pub(crate) fn judge(stored: State, entries: &impl Entries, quota: &Quota, action: &Action, now: Micros) -> Outcome {
    by_algorithm!(quota, R => R::judge(stored, entries, quota, action, now))
}

/// The second half, once it is known whether anything vetoed. Completes `outcome`, and returns the state
/// to store if anything changed.
#[cfg(any(test, feature = "redis"))]
pub(crate) fn commit(
    outcome: &mut Outcome,
    stored: State,
    entries: &mut impl Entries,
    quota: &Quota,
    action: &Action,
    admitted: bool,
) -> Option<State> {
    by_algorithm!(quota, R => R::commit(outcome, stored, entries, quota, action, admitted))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::action::Take;
    use super::super::registry::Algorithm;
    use super::super::testing::{Key, RATES, any_rate, check, steps};
    use super::*;
    use crate::base::clock::SECOND;

    #[test]
    fn a_cost_of_0_is_free_unless_the_key_is_blocked() {
        check((any_rate(), 0..100_000_u64), |(quota, debt)| {
            let mut key = Key::new(&quota);
            prop_assert!(key.take(0).is_new());
            key.apply(Action::Debit(debt + 1));
            let (before, writes) = (key.peek_after(0).state, key.writes);
            let outcome = key.take(0);
            prop_assert_eq!((outcome.fits, outcome.state, key.writes), (true, before, writes));
            key.apply(Action::Block(1000));
            let outcome = key.take(0);
            prop_assert_eq!((outcome.fits, outcome.retry_after(&quota, &Take::of(0))), (false, Some(1000)));
            Ok(())
        });
    }

    #[test]
    fn a_limit_of_0_refuses_everything_for_ever() {
        check((any_rate(), 0..3_u64, 0..3_u64), |(quota, used, cost)| {
            let mut key = Key::new(&quota);
            key.take(used);
            (key.quota.limit, key.quota.capacity, key.now) = (0, 0, key.now + 1);
            let take = Take { block_for: SECOND, ..Take::of(cost) };
            let (outcome, quota) = (key.apply(Action::Take(take)), &key.quota);
            prop_assert!(!outcome.fits && !outcome.state.blocked);
            prop_assert_eq!((outcome.retry_after(quota, &take), outcome.remaining(quota)), (None, 0));
            prop_assert!(key.peek_after(outcome.reset_after(quota)).is_new());
            Ok(())
        });
    }

    #[test]
    fn undoing_a_take_at_once_leaves_no_trace() {
        check((any_rate(), steps()), |(quota, steps)| {
            let mut key = Key::new(&quota);
            for step in steps {
                let (elapsed, cost) = step.scaled_to(&quota);
                key.now += elapsed;
                let (before, outcome) = (key.peek_after(0), key.take(cost));
                if let Some(undo) = outcome.charge(&quota, &Take::of(cost)).undo().filter(|_| outcome.fits) {
                    prop_assert_eq!(key.apply(undo), before);
                    key.take(cost);
                }
            }
            Ok(())
        });
    }

    #[test]
    fn a_copy_that_follows_every_answer_stands_as_the_original_does() {
        check((any_rate(), steps(), any::<bool>()), |(quota, steps, is_only_host)| {
            let (mut original, mut copy) = (Key::new(&quota), Key::new(&quota));
            for step in steps {
                let (elapsed, cost) = step.scaled_to(&quota);
                (original.now, copy.now) = (original.now + elapsed, copy.now + elapsed);
                original.take(u64::from(!is_only_host));
                copy.follow(Action::Take(Take::of(cost)), &original.take(cost));
                for later in [0, quota.window / 3, quota.window / 2] {
                    let [real, copied] = [&original, &copy].map(|key| key.peek_after(later).load(&quota));
                    prop_assert!(copied == real || (copied > real && later > 0 && !is_only_host));
                }
            }
            Ok(())
        });
    }

    const LOCKOUT: Micros = 900 * SECOND;

    /// A key that allows 5 failures an hour, a millisecond after `attempts` of which some were admitted.
    fn login(algorithm: Algorithm, attempts: usize) -> (Key, Vec<Action>) {
        let mut key = Key::new(&Quota { lockout: LOCKOUT, ..Quota::new(algorithm, 5, 3600 * SECOND) });
        let undos = (0..attempts).filter_map(|_| attempt(&mut key)).collect();
        (key, undos)
    }

    /// What undoes the attempt, if it is admitted.
    fn attempt(key: &mut Key) -> Option<Action> {
        let take = Take { block_for: LOCKOUT, ..Take::of(1) };
        let outcome = key.apply(Action::Take(take));
        key.now += 1000;
        outcome.charge(&key.quota, &take).undo().filter(|_| outcome.fits)
    }

    #[test]
    fn attempts_that_succeed_lift_their_lockout_and_failures_still_count() {
        for algorithm in RATES {
            for successes in 0..=5 {
                let (mut key, undos) = login(algorithm, 8);
                assert!(key.peek_after(0).state.blocked);
                undos[..successes].iter().for_each(|undo| _ = key.apply(*undo));
                let outcome = key.peek_after(0);
                assert_eq!(outcome.state.blocked, successes == 0, "{algorithm:?}");
                assert_eq!(outcome.remaining(&key.quota), successes as u64, "{algorithm:?}");
            }
        }
    }

    #[test]
    fn a_success_lifts_no_block_that_it_had_no_part_in() {
        for algorithm in RATES {
            let (mut key, early) = login(algorithm, 1);
            // A bucket has drained the first attempt by then, but would still refund it.
            key.now += if key.quota.algorithm.name().ends_with("bucket") { 1000 } else { 7200 } * SECOND;
            assert_eq!((0..6).filter_map(|_| attempt(&mut key)).count(), 5);
            assert!(key.apply(early[0]).state.blocked, "{algorithm:?}");

            for attempts in [5, 6] {
                let (mut key, undos) = login(algorithm, attempts);
                key.apply(Action::Block(LOCKOUT));
                assert!(key.apply(undos[0]).state.blocked, "{algorithm:?}");
            }
        }
    }

    #[test]
    fn a_lockout_that_stands_ends_as_any_block_does() {
        for algorithm in RATES {
            let (provisional, _) = login(algorithm, 6);
            let (mut firm, _) = login(algorithm, 5);
            firm.apply(Action::Block(LOCKOUT));
            firm.now += 1000;
            for later in [0, LOCKOUT, 3 * LOCKOUT] {
                assert_eq!(provisional.peek_after(later), firm.peek_after(later), "{algorithm:?}");
            }
        }
    }
}
