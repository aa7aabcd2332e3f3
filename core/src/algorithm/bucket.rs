//! Token and leaky buckets. Both hold a level that drains at `limit / window`.
//!
//! The level is counted in parts of 1/window of a unit. A microsecond then drains exactly `limit`
//! parts, so nothing is ever rounded and nothing drifts.

use super::quota::Quota;
use super::{State, div_ceil, product};
use crate::base::clock::Micros;

#[inline(always)]
fn parts(state: &State, quota: &Quota) -> u128 {
    product(state.used, quota.window) + u128::from(state.extra)
}

#[inline(always)]
pub(super) fn drain(state: &mut State, quota: &Quota, elapsed: Micros) {
    let drained = product(elapsed, quota.limit);
    if drained <= u128::from(state.extra) {
        state.extra -= drained as u64;
    } else if drained >= parts(state, quota) {
        (state.used, state.extra) = (0, 0);
    } else {
        let beyond_fraction = drained - u128::from(state.extra);
        let units = div_ceil(beyond_fraction, quota.window);
        state.used -= units;
        state.extra = (product(units, quota.window) - beyond_fraction) as u64;
    }
}

#[inline(always)]
pub(super) fn time_to_fall_to(state: &State, quota: &Quota, units: u64) -> Micros {
    div_ceil(parts(state, quota).saturating_sub(product(units, quota.window)), quota.limit)
}

pub(super) fn refund(state: &mut State, units: u64, charged_until: Option<Micros>) {
    if charged_until.is_some_and(|end| state.at >= end) {
        return;
    }
    match state.used.checked_sub(units) {
        Some(left) => state.used = left,
        None => (state.used, state.extra) = (0, 0),
    }
}
