//! Pure arithmetic: (state, quota, action, now) gives (state, verdict). No I/O and no clock.
//!
//! `store/redis/decide.lua` repeats the transitions for Redis, and a property test holds it to
//! them. What a state means to a caller is worked out here alone.

mod alignment;
mod bucket;
mod fixed;
mod quota;
mod sliding;

pub(crate) use alignment::Alignment;
pub use alignment::CalendarUnit;
pub(crate) use quota::{Algorithm, Quota};

use crate::base::clock::Micros;

/// Debt stops growing here, so that Lua's floats hold it exactly.
const MAX_USED: u64 = 1 << 52;

/// What a store keeps for one key. Usage is in units, so it outlives a change of the limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct State {
    /// The instant that the other fields describe. A block puts it in the future.
    pub at: Micros,
    /// Whole units in the bucket, or taken in the current window.
    pub used: u64,
    /// Buckets: the fraction of a unit, in 1/window parts. Fixed windows: the time left.
    /// Sliding windows: the units taken in the window before.
    pub extra: u64,
    /// Whether everything is refused until `at`.
    pub blocked: bool,
}

/// What to do to a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Take(Take),
    Peek,
    /// Gives units back, if they were charged in the span that ends at `charged_until`.
    Refund {
        units: u64,
        charged_until: Option<Micros>,
    },
    /// Charges units whether or not they fit.
    Debit(u64),
    Reset,
    Block(Micros),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Take {
    pub cost: u64,
    /// A leaky bucket refuses a take whose delay would be longer.
    pub max_delay: Option<Micros>,
    /// How long a refusal blocks the key, if not zero.
    pub block_for: Micros,
    /// A refusal does not stop the takes that come with this one.
    pub shadow: bool,
}

impl Take {
    #[inline(always)]
    pub(crate) fn of(cost: u64) -> Self {
        Self { cost, max_delay: None, block_for: 0, shadow: false }
    }
}

/// How a key stands after an action.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Outcome {
    pub state: State,
    pub now: Micros,
    /// Whether a take fitted under this quota. It was charged if all takes that came with it did.
    pub fits: bool,
}

impl Outcome {
    /// Stands in for the outcome of a key that no store was asked about.
    pub(crate) fn fresh(now: Micros) -> Self {
        Self { state: State { at: now, ..State::default() }, now, fits: true }
    }

    /// The first half of an action: brings `stored` up to `now`, and sees whether a take fits.
    #[inline(always)]
    pub(crate) fn judge(stored: State, quota: &Quota, action: &Action, now: Micros) -> Self {
        let state = stored.advanced(quota, now);
        let fits = match action {
            Action::Take(take) => state.fits(quota, take),
            _ => true,
        };
        Self { state, now, fits }
    }

    /// Whether this outcome stops every take that came with it.
    #[inline(always)]
    pub(crate) fn vetoes(&self, action: &Action) -> bool {
        !self.fits && matches!(action, Action::Take(take) if !take.shadow)
    }

    /// The second half, once it is known whether anything vetoed. True if the state must be stored.
    #[inline(always)]
    pub(crate) fn commit(&mut self, quota: &Quota, action: &Action, admitted: bool) -> bool {
        let state = &mut self.state;
        match *action {
            Action::Take(take) if (self.fits && admitted) || quota.algorithm == Algorithm::Period => {
                state.charge(quota, take.cost)
            }
            Action::Take(take) if !self.fits && take.block_for > 0 && !state.blocked && take.cost <= quota.capacity => {
                state.block(quota, self.now + take.block_for);
            }
            Action::Take(_) | Action::Peek => return false,
            Action::Refund { units, charged_until } => state.refund(quota, units, charged_until),
            Action::Debit(units) => state.charge(quota, units),
            Action::Reset => *state = State { at: self.now, ..State::default() },
            Action::Block(span) => state.block(quota, self.now + span),
        }
        true
    }

    #[inline(always)]
    pub(crate) fn remaining(&self, quota: &Quota) -> u64 {
        if self.state.blocked { 0 } else { quota.capacity.saturating_sub(self.state.load(quota)) }
    }

    /// The time until the key is as new.
    #[inline(always)]
    pub(crate) fn reset_after(&self, quota: &Quota) -> Micros {
        self.state.lifetime(quota).saturating_add(self.head_start())
    }

    /// The time until a refused take fits, if it ever will.
    #[inline(always)]
    pub(crate) fn retry_after(&self, quota: &Quota, take: &Take) -> Option<Micros> {
        let room = quota.capacity.checked_sub(take.cost)?;
        let for_room = match quota.algorithm {
            Algorithm::TokenBucket | Algorithm::LeakyBucket => bucket::time_to_fall_to(&self.state, quota, room),
            Algorithm::FixedWindow | Algorithm::Period => fixed::time_to_fall_to(&self.state, room),
            Algorithm::SlidingWindow => sliding::time_to_fall_to(&self.state, quota, room),
        };
        let for_turn = take.max_delay.map_or(0, |longest| self.state.lifetime(quota).saturating_sub(longest));
        Some(for_room.max(for_turn).saturating_add(self.head_start()))
    }

    /// The time until what was in a leaky bucket before an admitted take has drained.
    #[inline(always)]
    pub(crate) fn delay(&self, quota: &Quota, take: &Take) -> Micros {
        if quota.algorithm != Algorithm::LeakyBucket {
            return 0;
        }
        bucket::time_to_fall_to(&self.state, quota, take.cost)
    }

    /// The end of the span in which an admitted take was charged, for [`Action::Refund`].
    pub(crate) fn charged_until(&self, quota: &Quota) -> Micros {
        let state = &self.state;
        state.at
            + match quota.algorithm {
                Algorithm::TokenBucket | Algorithm::LeakyBucket => state.lifetime(quota).max(quota.window),
                Algorithm::FixedWindow | Algorithm::Period => state.extra,
                Algorithm::SlidingWindow => sliding::time_left(state, quota),
            }
    }

    /// How far the state is ahead of the clock: it is blocked, or the clock has stepped back.
    #[inline(always)]
    fn head_start(&self) -> Micros {
        self.state.at - self.now
    }
}

impl State {
    #[inline(always)]
    pub(crate) fn is_new(&self) -> bool {
        self.used == 0 && self.extra == 0 && !self.blocked
    }

    /// The state at `now`. It never moves back, so a clock that does mints nothing.
    #[inline(always)]
    fn advanced(mut self, quota: &Quota, now: Micros) -> Self {
        if self.is_new() {
            self.at = now;
        } else if now >= self.at {
            let elapsed = now - self.at;
            match quota.algorithm {
                Algorithm::TokenBucket | Algorithm::LeakyBucket => bucket::drain(&mut self, quota, elapsed),
                Algorithm::FixedWindow | Algorithm::Period => fixed::pass(&mut self, elapsed),
                Algorithm::SlidingWindow => sliding::pass(&mut self, quota, elapsed),
            }
            self.at = now;
            self.blocked = false;
        }
        self
    }

    /// The units in use, rounded up.
    #[inline(always)]
    pub(crate) fn load(&self, quota: &Quota) -> u64 {
        match quota.algorithm {
            Algorithm::TokenBucket | Algorithm::LeakyBucket => self.used + u64::from(self.extra > 0),
            Algorithm::FixedWindow | Algorithm::Period => self.used,
            Algorithm::SlidingWindow => sliding::load(self, quota),
        }
    }

    /// The time from `at` until nothing is in use.
    #[inline(always)]
    pub(crate) fn lifetime(&self, quota: &Quota) -> Micros {
        match quota.algorithm {
            Algorithm::TokenBucket | Algorithm::LeakyBucket => bucket::time_to_fall_to(self, quota, 0),
            Algorithm::FixedWindow | Algorithm::Period => self.extra,
            Algorithm::SlidingWindow => sliding::time_to_fall_to(self, quota, 0),
        }
    }

    #[inline(always)]
    fn fits(&self, quota: &Quota, take: &Take) -> bool {
        !self.blocked
            && self.load(quota) + take.cost <= quota.capacity
            && take.max_delay.is_none_or(|longest| self.lifetime(quota) <= longest)
    }

    #[inline(always)]
    fn charge(&mut self, quota: &Quota, units: u64) {
        if matches!(quota.algorithm, Algorithm::FixedWindow | Algorithm::Period) {
            fixed::open(self, quota);
        }
        self.used = (self.used + units).min(MAX_USED);
    }

    fn refund(&mut self, quota: &Quota, units: u64, charged_until: Option<Micros>) {
        match quota.algorithm {
            Algorithm::TokenBucket | Algorithm::LeakyBucket => bucket::refund(self, units, charged_until),
            Algorithm::FixedWindow | Algorithm::Period => fixed::refund(self, units, charged_until),
            Algorithm::SlidingWindow => sliding::refund(self, quota, units, charged_until),
        }
    }

    /// Nothing is admitted during a block, so the state at its end is known already.
    #[inline(always)]
    fn block(&mut self, quota: &Quota, until: Micros) {
        if self.blocked && until <= self.at {
            return;
        }
        *self = Self { blocked: true, ..self.advanced(quota, until) };
    }
}

/// `dividend / divisor` rounded up, saturating. 128-bit division is slow, and rarely needed.
#[inline(always)]
fn div_ceil(dividend: u128, divisor: u64) -> u64 {
    match u64::try_from(dividend) {
        Ok(small) => small.div_ceil(divisor),
        Err(_) => dividend.div_ceil(divisor.into()).try_into().unwrap_or(u64::MAX),
    }
}

#[inline(always)]
fn product(a: u64, b: u64) -> u128 {
    u128::from(a) * u128::from(b)
}
