//! Algorithms whose whole state is three numbers, and the blocks and lockouts that they have in common.

use std::marker::PhantomData;

use super::action::{Action, Charge, Take, Undo};
use super::copy::Heard;
use super::entries::{Entries, NoEntries};
use super::outcome::{Outcome, Outlook};
use super::quota::{MAX_USED, Quota};
use super::rules::{Rules, load_for_more, starts_block};
use super::state::State;
use crate::base::clock::Micros;

/// An algorithm that lives in a [`State`]'s `used` and `extra`. Both are 0 for a new key, and a charge adds to `used`.
pub(crate) trait Meter {
    /// Whether a take is charged even if it is refused.
    const COUNTS_REFUSALS: bool = false;

    /// Changes `used` and `extra` to what they are `elapsed` after `at`.
    fn pass(state: &mut State, quota: &Quota, elapsed: Micros);

    /// The whole units in use.
    fn load(state: &State, quota: &Quota) -> u64;

    /// The time from `at` until the load is `units` or less.
    fn time_to_fall_to(state: &State, quota: &Quota, units: u64) -> Micros;

    /// The time from `at` until `used` and `extra` are 0.
    fn lifetime(state: &State, quota: &Quota) -> Micros;

    /// Readies the state for a charge. False if a charge made `now` would be over by `at`.
    #[inline]
    fn open(_state: &mut State, _quota: &Quota, _now: Micros) -> bool {
        true
    }

    /// The end of the span that the latest charge went into.
    fn charged_until(state: &State, quota: &Quota) -> Micros;

    /// Gives `units` back: to the span that ends at `charged_until`, or else to any.
    fn refund(state: &mut State, quota: &Quota, units: u64, charged_until: Option<Micros>);

    /// How long an admitted take of `cost` should wait before it goes ahead.
    #[inline]
    fn delay(_state: &State, _quota: &Quota, _cost: u64) -> Micros {
        0
    }
}

pub(crate) struct Metered<M>(PhantomData<M>);

impl<M: Meter> Metered<M> {
    /// The state at `now`. It never moves back, so a clock that does mints nothing.
    #[inline(always)]
    fn advanced(mut state: State, quota: &Quota, now: Micros) -> State {
        if state.is_new() {
            state.at = now;
        } else if let Some(elapsed) = now.checked_sub(state.at) {
            M::pass(&mut state, quota, elapsed);
            (state.at, state.blocked) = (now, false);
        }
        state
    }

    #[inline(always)]
    fn load_after(mut state: State, quota: &Quota, elapsed: u32) -> u64 {
        if elapsed > 0 {
            M::pass(&mut state, quota, elapsed.into());
        }
        M::load(&state, quota)
    }

    /// Nothing is admitted during a block, so the state at its end is known already.
    #[inline]
    fn blocked(state: State, quota: &Quota, until: Micros) -> State {
        if state.blocked && until <= state.at {
            return state;
        }
        State { blocked: true, ..Self::advanced(state, quota, until) }
    }

    #[inline]
    fn add(state: &mut State, quota: &Quota, units: u64, now: Micros) {
        if M::open(state, quota, now) {
            state.used = (state.used + units).min(MAX_USED);
        }
    }

    /// Returns the key as it is seen, and as it is stored.
    #[cold]
    fn undone(mut seen: State, stored: State, quota: &Quota, undo: Undo, now: Micros) -> (State, State) {
        let Some(mut before) = stored.before_lockout(quota).filter(|before| (before.at..stored.at).contains(&now))
        else {
            M::refund(&mut seen, quota, undo.units, Some(undo.charged_until));
            return (seen, seen);
        };
        if undo.felt_until > before.at {
            M::refund(&mut before, quota, undo.units, Some(undo.charged_until));
            // Without this charge the key would not have gone over, so the lockout never was.
            if M::load(&before, quota) + quota.usual_cost <= quota.capacity {
                let lifted = Self::advanced(before, quota, now);
                return (lifted, lifted);
            }
        }
        (Self::blocked(before, quota, stored.at), before.provisionally_blocked(stored.at))
    }
}

impl<M: Meter> Rules for Metered<M> {
    const KEEPS_ENTRIES: bool = false;
    const IS_CARRIED: bool = true;

    #[inline]
    fn entries_needed(_: &Quota, _: &Action) -> usize {
        0
    }

    #[inline(always)]
    fn judge(stored: State, _: &impl Entries, quota: &Quota, action: &Action, now: Micros) -> Outcome {
        // No closure: one that is not inlined sends the state through memory, which costs a fifth of a take.
        let stored = match stored.before_lockout(quota) {
            Some(before) => Self::blocked(before, quota, stored.at),
            None => stored,
        };
        let state = Self::advanced(stored, quota, now);
        let fits = match action {
            Action::Take(take) => {
                !state.blocked
                    && quota
                        .room_for(take.cost)
                        .is_some_and(|room| Self::load_after(state, quota, take.early_by) <= room)
                    && !matches!(take.max_delay, Some(longest) if take.cost > 0 && M::lifetime(&state, quota) > longest)
            }
            _ => true,
        };
        Outcome { state, outlook: Outlook::default(), now, fits }
    }

    #[inline(always)]
    fn commit(
        outcome: &mut Outcome,
        stored: State,
        _: &mut impl Entries,
        quota: &Quota,
        action: &Action,
        admitted: bool,
    ) -> Option<State> {
        let now = outcome.now;
        match *action {
            Action::Take(take) if take.cost > 0 && ((outcome.fits && admitted) || M::COUNTS_REFUSALS) => {
                Self::add(&mut outcome.state, quota, take.cost, now);
            }
            Action::Take(take) if starts_block(outcome, quota, &take) => {
                let before = outcome.state;
                outcome.state = Self::blocked(before, quota, now + take.block_for);
                if take.block_for == quota.lockout && before.at == now {
                    return Some(before.provisionally_blocked(outcome.state.at));
                }
            }
            Action::Take(_)
            | Action::Peek
            | Action::Renew { .. }
            | Action::Release { .. }
            | Action::Claim(_)
            | Action::Learn(_) => {
                return None;
            }
            Action::Refund(units) => M::refund(&mut outcome.state, quota, units, None),
            Action::Undo(undo) => {
                let (seen, stored) = Self::undone(outcome.state, stored, quota, undo, now);
                outcome.state = seen;
                return Some(stored);
            }
            Action::Debit(units) => Self::add(&mut outcome.state, quota, units, now),
            Action::Reset => outcome.state = State { at: now, ..State::default() },
            Action::Block(span) => outcome.state = Self::blocked(outcome.state, quota, now + span),
        }
        Some(outcome.state)
    }

    /// Does as the owner did where that comes to the same, since an answer does not show that a block is provisional.
    #[inline]
    fn follow(
        stored: State,
        _: &mut impl Entries,
        quota: &Quota,
        action: &Action,
        heard: &Heard,
    ) -> Option<(State, Outcome)> {
        let told = heard.outcome;
        let mut own = Outcome { fits: told.fits, ..Self::judge(stored, &NoEntries, quota, action, told.now) };
        let replayed = Self::commit(&mut own, stored, &mut NoEntries, quota, action, heard.admitted);
        match heard.is_copy_ahead || own.state == told.state {
            true => replayed.map(|state| (state, own)),
            false => (!heard.is_older_than(stored, action)).then_some((told.state, told)),
        }
    }

    fn project(outcome: &Outcome, quota: &Quota, take: &Take, now: Micros) -> Option<Outcome> {
        (!M::COUNTS_REFUSALS).then(|| Self::judge(outcome.state, &NoEntries, quota, &Action::Take(*take), now))
    }

    #[inline]
    fn load(outcome: &Outcome, quota: &Quota) -> u64 {
        M::load(&outcome.state, quota)
    }

    #[inline]
    fn lifetime(outcome: &Outcome, quota: &Quota) -> Micros {
        M::lifetime(&outcome.state, quota)
    }

    #[inline]
    fn time_to_room(outcome: &Outcome, quota: &Quota, room: u64) -> Micros {
        M::time_to_fall_to(&outcome.state, quota, room)
    }

    #[inline]
    fn time_to_more(outcome: &Outcome, quota: &Quota) -> Micros {
        let state = &outcome.state;
        load_for_more(quota, M::load(state, quota), state.blocked)
            .map_or(0, |load| M::time_to_fall_to(state, quota, load))
    }

    #[inline]
    fn delay(outcome: &Outcome, quota: &Quota, take: &Take) -> Micros {
        M::delay(&outcome.state, quota, take.cost)
    }

    fn charge(outcome: &Outcome, quota: &Quota, take: &Take) -> Charge {
        let state = &outcome.state;
        Charge::Units(Undo {
            units: take.cost,
            charged_until: M::charged_until(state, quota),
            felt_until: state.at.saturating_add(M::lifetime(state, quota)),
        })
    }
}
