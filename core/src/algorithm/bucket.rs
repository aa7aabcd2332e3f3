//! Token and leaky buckets. Both hold a level that drains at `limit / window`.
//!
//! `used` is the whole units in the bucket, and `extra` a fraction of one, in parts of 1/window. A
//! microsecond then drains exactly `limit` parts, so nothing is ever rounded and nothing drifts.

use super::meter::Meter;
use super::outcome::Outcome;
use super::quota::Quota;
use super::registry::Algorithm;
use super::state::State;
use super::wide::{div_ceil, product};
use crate::base::clock::Micros;

pub(crate) struct Bucket;

#[inline]
fn parts(state: &State, quota: &Quota) -> u128 {
    product(state.used, quota.window) + u128::from(state.extra)
}

impl Outcome {
    /// A refusal of `cost`, by a key that its store keeps only for so much longer. A bucket that was filled under a higher
    /// limit ends when it would have drained under that, so it is shown no fuller than makes room by then.
    #[inline]
    pub(crate) fn ending_within(mut self, left: Micros, quota: &Quota, cost: u64) -> Self {
        let is_bucket = matches!(quota.algorithm, Algorithm::TokenBucket | Algorithm::LeakyBucket);
        let Some(room) = quota.capacity.checked_sub(cost).filter(|_| is_bucket && !self.state.blocked) else {
            return self;
        };
        let most = product(room, quota.window) + product(left, quota.rate());
        if most < parts(&self.state, quota) {
            let window = u128::from(quota.window);
            (self.state.used, self.state.extra) = ((most / window) as u64, (most % window) as u64);
        }
        self
    }
}

impl Meter for Bucket {
    #[inline]
    fn pass(state: &mut State, quota: &Quota, elapsed: Micros) {
        let drained = product(elapsed, quota.rate());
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

    #[inline]
    fn load(state: &State, _: &Quota) -> u64 {
        state.used + u64::from(state.extra > 0)
    }

    #[inline(always)]
    fn time_to_fall_to(state: &State, quota: &Quota, units: u64) -> Micros {
        div_ceil(parts(state, quota).saturating_sub(product(units, quota.window)), quota.rate())
    }

    #[inline]
    fn lifetime(state: &State, quota: &Quota) -> Micros {
        Self::time_to_fall_to(state, quota, 0)
    }

    fn charged_until(state: &State, quota: &Quota) -> Micros {
        state.at.saturating_add(Self::lifetime(state, quota).max(quota.window))
    }

    #[inline]
    fn refund(state: &mut State, _: &Quota, units: u64, charged_until: Option<Micros>) {
        if charged_until.is_some_and(|end| state.at >= end) {
            return;
        }
        match state.used.checked_sub(units) {
            Some(left) => state.used = left,
            None => (state.used, state.extra) = (0, 0),
        }
    }

    /// The time until what was in a leaky bucket before the take has drained.
    #[inline]
    fn delay(state: &State, quota: &Quota, cost: u64) -> Micros {
        let is_queued = quota.algorithm == Algorithm::LeakyBucket && cost > 0;
        if is_queued { Self::time_to_fall_to(state, quota, cost) } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::testing::{Key, check, quotas, steps};
    use super::*;

    #[test]
    fn the_level_is_exact_however_often_it_is_read() {
        check((quotas(Algorithm::TokenBucket), steps()), |(quota, steps)| {
            let (mut key, mut level) = (Key::new(&quota), 0_u128);
            for step in steps {
                let (elapsed, cost) = step.scaled_to(&quota);
                key.now += elapsed;
                level = level.saturating_sub(product(elapsed, quota.limit));
                let fits = level + product(cost, quota.window) <= product(quota.capacity, quota.window);
                level += if fits { product(cost, quota.window) } else { 0 };
                let outcome = key.take(cost);
                prop_assert_eq!((outcome.fits, parts(&outcome.state, &quota)), (fits, level));
            }
            Ok(())
        });
    }
}
