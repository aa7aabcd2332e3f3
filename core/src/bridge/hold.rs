//! Holding slots, as calls.

use crate::limit::hold::guard::Hold;
use crate::limit::limiter::Limiter;
use crate::policy::cost::Cost;
use crate::policy::key::Key;
use crate::store::call::Call;

/// What bindings call on a [`Limiter`] to hold. To wait for room, they use a [`Waiter`](super::Waiter).
pub trait HoldCalls {
    /// Dropping the call leaves no slot held.
    fn begin_hold<'k>(&self, key: impl Into<Key<'k>>, cost: &Cost) -> Call<Hold>;
}

impl HoldCalls for Limiter {
    fn begin_hold<'k>(&self, key: impl Into<Key<'k>>, cost: &Cost) -> Call<Hold> {
        Self::begin_hold(self, key, cost)
    }
}

/// What bindings call on a [`Hold`].
pub trait HeldCalls {
    /// It never fails, and goes on if the call is dropped.
    fn begin_release(&self) -> Call<()>;
}

impl HeldCalls for Hold {
    fn begin_release(&self) -> Call<()> {
        Self::begin_release(self)
    }
}
