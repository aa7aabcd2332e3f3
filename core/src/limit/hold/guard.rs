//! A take that holds slots for as long as it lives.

use std::fmt;
use std::ops::Deref;

use super::slots::{self, Slots};
use crate::algorithm::{Action, Charge};
use crate::base::error::Result;
use crate::limit::answer::Answer;
use crate::limit::engine::Engine;
use crate::limit::limiter::Limiter;
use crate::limit::reservation::Reservation;
use crate::policy::cost::Cost;
use crate::policy::key::Key;
use crate::store::call::Call;
use crate::store::counter::Counter;
use crate::store::operation::Operation;

/// A [`Reservation`] that also has a slot of each [concurrent](crate::Policy::concurrent) policy, if it was allowed.
///
/// Dropping it releases the slots, without blocking. Until then a background thread renews their lease.
#[must_use = "dropping a hold releases its slots"]
pub struct Hold {
    reservation: Reservation,
    slots: Option<Slots>,
}

impl Hold {
    /// Frees the slots, and returns once the store has heard or has failed. A release that is lost is sent again in
    /// the background. Releasing again does nothing, and the hold can still be settled.
    ///
    /// ```
    /// let limiter = ratewell::Limiter::new(ratewell::Policy::concurrent(1)?)?;
    /// let first = limiter.hold("tenant", 1)?;
    /// first.release();
    /// assert!(limiter.hold("tenant", 1)?.allowed());
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    pub fn release(&self) {
        drop(self.begin_release().wait());
    }

    /// As [`release`](Self::release), without blocking. The release goes on if the future is dropped.
    pub async fn release_async(&self) {
        drop(self.begin_release().wait_async().await);
    }

    pub(crate) fn new(engine: &Engine, answer: &Answer<'_>, estimate: Cost, slots: Option<Slots>) -> Self {
        Self { reservation: Reservation::new(engine, answer, estimate), slots }
    }

    /// For a caller who is given it only when its delay is over.
    pub(crate) fn without_delay(mut self) -> Self {
        self.reservation.decision.delay = 0;
        self
    }

    /// Its takes, one for each policy.
    pub(crate) fn operations(&self) -> impl Iterator<Item = Operation<'_>> {
        self.reservation.charges.operations()
    }

    pub(crate) fn charges(&self) -> impl Iterator<Item = Option<Charge>> {
        self.reservation.charges.each()
    }

    /// Gives back the slots, and the units of each take that `is_returned`.
    pub(crate) fn begin_cancel(&self, is_returned: impl Fn(&Operation<'_>) -> bool) -> Call<()> {
        self.reservation.charges.correct(|take| is_returned(take).then_some(0)).followed_by(self.begin_release())
    }

    pub(crate) fn begin_release(&self) -> Call<()> {
        self.slots.as_ref().map_or(Call::Ready(Ok(())), Slots::release)
    }
}

impl Deref for Hold {
    type Target = Reservation;

    fn deref(&self) -> &Reservation {
        &self.reservation
    }
}

impl fmt::Debug for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Hold").field(&*self.reservation).finish()
    }
}

impl Limiter {
    /// Takes `cost` from `key` if it fits under every policy, and keeps the slots that it takes until the hold is
    /// released or dropped. So keep it in a variable: `if limiter.hold(..)?.allowed()` frees the slot at once.
    ///
    /// ```
    /// let limiter = ratewell::Limiter::new(ratewell::Policy::concurrent(1)?)?;
    /// let first = limiter.hold("tenant", 1)?;
    /// assert!(first.allowed() && !limiter.hold("tenant", 1)?.allowed());
    /// drop(first);
    /// assert!(limiter.hold("tenant", 1)?.allowed());
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`take`](Self::take). A refusal is no error.
    pub fn hold<'a>(&self, key: impl Into<Key<'a>>, cost: impl Into<Cost>) -> Result<Hold> {
        self.begin_hold(key, &cost.into()).wait()
    }

    /// As [`hold`](Self::hold), without blocking. Dropping the future leaves no slot held.
    pub async fn hold_async<'a>(&self, key: impl Into<Key<'a>>, cost: impl Into<Cost>) -> Result<Hold> {
        self.begin_hold(key, &cost.into()).wait_async().await
    }

    fn begin_hold<'a>(&self, key: impl Into<Key<'a>>, cost: &Cost) -> Call<Hold> {
        self.begin_hold_with(&key.into(), cost, |counter| counter.taking(counter.units(cost)))
    }

    pub(crate) fn begin_hold_with(&self, key: &Key<'_>, cost: &Cost, take: impl Fn(&Counter) -> Action) -> Call<Hold> {
        let estimate = cost.clone();
        match self.check_cost(cost).and_then(|()| self.operations(key, take)) {
            Ok(operations) => {
                slots::run(&self.engine, operations, |engine, answer, slots| Hold::new(engine, answer, estimate, slots))
            }
            Err(error) => Call::Ready(Err(error)),
        }
    }
}
