//! Sliding windows, as two counters. Windows end on multiples of `window` since the epoch. `used` is the
//! current one, and the one before (`extra`) counts for the share of the current one that is still to come.
//!
//! That share is rounded down, or a client who keeps evenly under the rate would be refused.

use super::meter::Meter;
use super::quota::Quota;
use super::state::State;
use super::wide::{div_floor, product};
use crate::base::clock::Micros;

pub(crate) struct SlidingWindow;

#[inline]
fn time_left(state: &State, quota: &Quota) -> Micros {
    quota.window - state.at % quota.window
}

impl Meter for SlidingWindow {
    #[inline]
    fn pass(state: &mut State, quota: &Quota, elapsed: Micros) {
        if let Some(beyond) = elapsed.checked_sub(time_left(state, quota)) {
            state.extra = if beyond < quota.window { state.used } else { 0 };
            state.used = 0;
        }
    }

    #[inline]
    fn load(state: &State, quota: &Quota) -> u64 {
        state.used + div_floor(product(state.extra, time_left(state, quota)), quota.window)
    }

    #[inline]
    fn time_to_fall_to(state: &State, quota: &Quota, units: u64) -> Micros {
        // The most time that can be left in a window when a counter of `count` weighs only `weight`.
        let left_when = |count: u64, weight: u64| div_floor(product(weight + 1, quota.window) - 1, count);
        let left = time_left(state, quota);
        match units.checked_sub(state.used) {
            Some(room) if room >= state.extra => 0,
            Some(room) => left.saturating_sub(left_when(state.extra, room)),
            None => left + quota.window - left_when(state.used, units),
        }
    }

    #[inline]
    fn lifetime(state: &State, quota: &Quota) -> Micros {
        match (state.used, state.extra) {
            (0, 0) => 0,
            (0, _) => time_left(state, quota),
            _ => time_left(state, quota) + quota.window,
        }
    }

    fn charged_until(state: &State, quota: &Quota) -> Micros {
        state.at + time_left(state, quota)
    }

    #[inline]
    fn refund(state: &mut State, quota: &Quota, units: u64, charged_until: Option<Micros>) {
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
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::registry::Algorithm;
    use super::super::testing::{Key, check};
    use super::*;

    #[test]
    fn a_client_that_keeps_evenly_under_the_rate_is_never_refused() {
        check((1..20_u64, 1000..100_000_u64, 1..2000_u64, 0..100_000_u64), |(limit, window, slack, start)| {
            let mut key = Key::new(&Quota::new(Algorithm::SlidingWindow, limit, window));
            key.now += start;
            for _ in 0..limit * 6 {
                prop_assert!(key.take(1).fits);
                key.now += window / limit + slack;
            }
            Ok(())
        });
    }

    #[test]
    fn a_window_after_a_full_one_starts_with_one_unit_at_most() {
        check((1..1000_u64, 1_000_000..100_000_000_u64), |(limit, window)| {
            let quota = Quota::new(Algorithm::SlidingWindow, limit, window);
            let mut key = Key::new(&quota);
            key.now += time_left(&key.take(limit).state, &quota) + 1;
            prop_assert_eq!([key.take(1).fits, key.take(1).fits], [true, false]);
            Ok(())
        });
    }
}
