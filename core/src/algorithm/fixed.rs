//! Fixed windows. A window opens with a key's first charge; `extra` is the time left in it.

use super::State;
use super::quota::Quota;
use crate::base::clock::Micros;

#[inline(always)]
pub(super) fn pass(state: &mut State, elapsed: Micros) {
    state.extra = state.extra.saturating_sub(elapsed);
    if state.extra == 0 {
        state.used = 0;
    }
}

#[inline(always)]
pub(super) fn open(state: &mut State, quota: &Quota) {
    if state.extra == 0 {
        state.extra = match &quota.alignment {
            Some(alignment) => alignment.end_after(state.at) - state.at,
            None => quota.window,
        };
    }
}

#[inline(always)]
pub(super) fn time_to_fall_to(state: &State, units: u64) -> Micros {
    if state.used > units { state.extra } else { 0 }
}

pub(super) fn refund(state: &mut State, units: u64, charged_until: Option<Micros>) {
    if charged_until.is_some_and(|end| end != state.at + state.extra) {
        return;
    }
    state.used = state.used.saturating_sub(units);
    if state.used == 0 {
        state.extra = 0;
    }
}
