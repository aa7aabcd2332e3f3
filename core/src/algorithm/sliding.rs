//! Sliding windows, as two counters. Windows end on multiples of `window` since the epoch, and the
//! one before (`extra`) counts for the share of the current one that is still to come.

use super::quota::Quota;
use super::{State, div_ceil, product};
use crate::base::clock::Micros;

#[inline(always)]
pub(super) fn time_left(state: &State, quota: &Quota) -> Micros {
    quota.window - state.at % quota.window
}

#[inline(always)]
pub(super) fn pass(state: &mut State, quota: &Quota, elapsed: Micros) {
    if let Some(beyond) = elapsed.checked_sub(time_left(state, quota)) {
        state.extra = if beyond < quota.window { state.used } else { 0 };
        state.used = 0;
    }
}

#[inline(always)]
pub(super) fn load(state: &State, quota: &Quota) -> u64 {
    state.used + div_ceil(product(state.extra, time_left(state, quota)), quota.window)
}

#[inline(always)]
pub(super) fn time_to_fall_to(state: &State, quota: &Quota, units: u64) -> Micros {
    // The time left in a window when a counter of `count` has come to weigh only `weight`.
    let left_when = |count: u64, weight: u64| (product(weight, quota.window) / u128::from(count)) as Micros;
    let left = time_left(state, quota);
    match units.checked_sub(state.used) {
        Some(room) if room >= state.extra => 0,
        Some(room) => left.saturating_sub(left_when(state.extra, room)),
        None => left + quota.window - left_when(state.used, units),
    }
}

pub(super) fn refund(state: &mut State, quota: &Quota, units: u64, charged_until: Option<Micros>) {
    let end = state.at + time_left(state, quota);
    match charged_until {
        None => {
            state.extra = state.extra.saturating_sub(units.saturating_sub(state.used));
            state.used = state.used.saturating_sub(units);
        }
        Some(charged) if charged == end => state.used = state.used.saturating_sub(units),
        Some(charged) if charged + quota.window == end => state.extra = state.extra.saturating_sub(units),
        Some(_) => {}
    }
}
