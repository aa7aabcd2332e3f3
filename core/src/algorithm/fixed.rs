//! Fixed windows. A window opens with a key's first charge; `used` is what it holds, and `extra` the time left in it.

use super::meter::Meter;
use super::quota::Quota;
use super::state::State;
use crate::base::clock::Micros;

/// With `COUNTS_REFUSALS`, a take that does not fit is charged all the same.
pub(crate) struct FixedWindow<const COUNTS_REFUSALS: bool = false>;

impl<const COUNTS_REFUSALS: bool> Meter for FixedWindow<COUNTS_REFUSALS> {
    const COUNTS_REFUSALS: bool = COUNTS_REFUSALS;

    #[inline]
    fn pass(state: &mut State, _: &Quota, elapsed: Micros) {
        state.extra = state.extra.saturating_sub(elapsed);
        if state.extra == 0 {
            state.used = 0;
        }
    }

    #[inline]
    fn load(state: &State, _: &Quota) -> u64 {
        state.used
    }

    #[inline]
    fn time_to_fall_to(state: &State, _: &Quota, units: u64) -> Micros {
        if state.used > units { state.extra } else { 0 }
    }

    #[inline]
    fn lifetime(state: &State, _: &Quota) -> Micros {
        state.extra
    }

    /// Debt belongs to the aligned window in which it is run up, even if a block outlasts that window.
    #[inline]
    fn open(state: &mut State, quota: &Quota, now: Micros) -> bool {
        if state.extra == 0 {
            state.extra = match &quota.alignment {
                Some(alignment) => alignment.end_after(now).saturating_sub(state.at),
                None => quota.window,
            };
        }
        state.extra > 0
    }

    fn charged_until(state: &State, _: &Quota) -> Micros {
        state.at + state.extra
    }

    #[inline]
    fn refund(state: &mut State, _: &Quota, units: u64, charged_until: Option<Micros>) {
        if charged_until.is_some_and(|end| end != state.at + state.extra) {
            return;
        }
        state.used = state.used.saturating_sub(units);
        if state.used == 0 {
            state.extra = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::registry::Algorithm;
    use super::super::testing::{Key, check, quotas, steps};

    #[test]
    fn a_window_admits_its_limit_from_its_first_charge() {
        check((quotas(Algorithm::FixedWindow), steps()), |(quota, steps)| {
            let (mut key, mut used, mut end) = (Key::new(&quota), 0, 0);
            for step in steps {
                let (elapsed, cost) = step.scaled_to(&quota);
                key.now += elapsed;
                if key.now >= end {
                    used = 0;
                }
                let fits = used + cost <= quota.limit;
                if fits && cost > 0 {
                    end = if used == 0 { key.now + quota.window } else { end };
                    used += cost;
                }
                let outcome = key.take(cost);
                prop_assert_eq!(
                    (outcome.fits, outcome.remaining(&quota), outcome.reset_after(&quota)),
                    (fits, quota.limit - used, end.saturating_sub(key.now))
                );
            }
            Ok(())
        });
    }
}
