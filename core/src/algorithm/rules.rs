//! All that is asked of an algorithm. `meter` and `ledger` each answer it for their family.

use super::action::{Action, Charge, Take};
use super::copy::{Amendment, Heard};
use super::entries::{Entries, Entry};
use super::outcome::Outcome;
use super::quota::Quota;
use super::state::State;
use crate::base::clock::Micros;

/// `transition`, `reading` and `change` document these, under the same names. The defaults suit an algorithm that
/// keeps entries, and whose `commit` sums them up in the outcome.
pub(crate) trait Rules {
    const KEEPS_ENTRIES: bool;
    /// If so, its Lua file merges a change.
    const IS_CARRIED: bool = false;

    /// For how many more entries a store must make room before it commits or follows `action`.
    fn entries_needed(quota: &Quota, action: &Action) -> usize;

    fn judge(stored: State, entries: &impl Entries, quota: &Quota, action: &Action, now: Micros) -> Outcome;

    fn commit(
        outcome: &mut Outcome,
        stored: State,
        entries: &mut impl Entries,
        quota: &Quota,
        action: &Action,
        admitted: bool,
    ) -> Option<State>;

    /// Makes a copy follow what its owner answered. Returns the state to store, if any, and how the key then stands.
    fn follow(_: State, _: &mut impl Entries, _: &Quota, _: &Action, _: &Heard) -> Option<(State, Outcome)> {
        None
    }

    /// What turns the entries `before` into those `after`, of all that still count after `since`.
    fn amendments(_before: &[Entry], _after: &[Entry], _since: Micros) -> Vec<Amendment> {
        Vec::new()
    }

    /// What `take` would meet at `now`, if that can be told from an earlier outcome.
    fn project(_: &Outcome, _: &Quota, _take: &Take, _now: Micros) -> Option<Outcome> {
        None
    }

    fn load(outcome: &Outcome, _: &Quota) -> u64 {
        outcome.state.used
    }

    /// The time from the state's `at` until the key is as new.
    fn lifetime(outcome: &Outcome, _: &Quota) -> Micros {
        outcome.state.extra
    }

    /// The time from the state's `at` until the load is down to `room`, which is that of the take in question.
    fn time_to_room(outcome: &Outcome, _: &Quota, _room: u64) -> Micros {
        outcome.outlook.room
    }

    /// The time from the state's `at` until one more unit is available. Zero if that cannot be told.
    fn time_to_more(_: &Outcome, _: &Quota) -> Micros {
        0
    }

    fn delay(_: &Outcome, _: &Quota, _: &Take) -> Micros {
        0
    }

    fn charge(outcome: &Outcome, quota: &Quota, take: &Take) -> Charge;
}

/// The load at which one more unit is available than now, unless all of them are.
#[inline]
pub(super) fn load_for_more(quota: &Quota, load: u64, is_blocked: bool) -> Option<u64> {
    if is_blocked { quota.capacity } else { load.min(quota.capacity) }.checked_sub(1)
}

/// Whether a refused take blocks its key. One that could never fit says nothing about the client's pace.
#[inline]
pub(super) fn starts_block(outcome: &Outcome, quota: &Quota, take: &Take) -> bool {
    !outcome.fits && take.block_for > 0 && !outcome.state.blocked && quota.room_for(take.cost).is_some()
}
