//! A limiter's operations that charge a key, or give units back to it.

use super::decision::Decision;
use super::limiter::Limiter;
use super::reservation::Reservation;
use crate::algorithm::Action;
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::text::quote;
use crate::policy::cost::Cost;
use crate::policy::key::Key;
use crate::store::call::Call;
use crate::store::counter::Counter;

impl Limiter {
    /// Takes `cost` from `key` if it fits. A refused take charges nothing. A number overrides each policy's own
    /// [cost](crate::Policy::cost), which [`Cost::Default`] asks for.
    ///
    /// ```
    /// use std::time::Duration;
    /// use ratewell::{Limiter, Policy};
    ///
    /// let minute = Duration::from_secs(60);
    /// let limiter = Limiter::new([
    ///     Policy::token_bucket(10, minute)?.named("user")?,
    ///     Policy::token_bucket(100, minute)?.named("tenant")?,
    /// ])?;
    /// assert_eq!(limiter.take([("user", "ada"), ("tenant", "acme")], 4)?.remaining(), 6);
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// A refusal is a decision, not an error. [`Config`](crate::ErrorKind::Config), if the key or the cost does not
    /// suit the policies. [`Store`](crate::ErrorKind::Store), only under [`Raise`](crate::OnStoreError::Raise).
    pub fn take<'k>(&self, key: impl Into<Key<'k>>, cost: impl Into<Cost>) -> Result<Decision> {
        self.begin_take(key, &cost.into()).wait()
    }

    /// As [`take`](Self::take), but fails when `context` ends.
    pub fn take_ctx<'k>(&self, context: &Context, key: impl Into<Key<'k>>, cost: impl Into<Cost>) -> Result<Decision> {
        context.check()?;
        self.begin_take(key, &cost.into()).wait_ctx(context)
    }

    /// As [`take`](Self::take), without blocking. Dropping the future withdraws a take not yet sent.
    pub async fn take_async<'k>(&self, key: impl Into<Key<'k>>, cost: impl Into<Cost>) -> Result<Decision> {
        self.begin_take(key, &cost.into()).wait_async().await
    }

    /// Takes an estimate, to [settle](Reservation::settle) when the real cost is known.
    ///
    /// ```
    /// # let limiter = ratewell::Limiter::new("10/minute")?;
    /// limiter.reserve("user1", 9)?.settle(2)?;
    /// assert_eq!(limiter.peek("user1")?.remaining(), 8);
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`take`](Self::take).
    pub fn reserve<'k>(&self, key: impl Into<Key<'k>>, cost: impl Into<Cost>) -> Result<Reservation> {
        self.begin_reserve(key, &cost.into()).wait()
    }

    /// As [`reserve`](Self::reserve), without blocking.
    pub async fn reserve_async<'k>(&self, key: impl Into<Key<'k>>, cost: impl Into<Cost>) -> Result<Reservation> {
        self.begin_reserve(key, &cost.into()).wait_async().await
    }

    /// Gives `cost` back to `key`, up to its capacity. A cost by policy touches only the policies that it names.
    ///
    /// ```
    /// # let limiter = ratewell::Limiter::new("10/minute")?;
    /// assert_eq!(limiter.take("user1", 4)?.remaining(), 6);
    /// assert_eq!(limiter.refund("user1", 3)?.remaining(), 9);
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`take`](Self::take).
    pub fn refund<'k>(&self, key: impl Into<Key<'k>>, cost: impl Into<Cost>) -> Result<Decision> {
        self.begin_refund(key, &cost.into()).wait()
    }

    /// As [`refund`](Self::refund), without blocking.
    pub async fn refund_async<'k>(&self, key: impl Into<Key<'k>>, cost: impl Into<Cost>) -> Result<Decision> {
        self.begin_refund(key, &cost.into()).wait_async().await
    }

    pub(crate) fn begin_reserve<'k>(&self, key: impl Into<Key<'k>>, cost: &Cost) -> Call<Reservation> {
        let (take, estimate) = (|counter: &Counter| counter.taking(counter.units(cost)), cost.clone());
        self.begin(key.into(), self.check_take(cost), take, |engine, answer| Reservation::new(engine, answer, estimate))
    }

    pub(crate) fn begin_refund<'k>(&self, key: impl Into<Key<'k>>, cost: &Cost) -> Call<Decision> {
        let refund = |counter: &Counter| match cost {
            Cost::ByPolicy(_) if counter.stated(cost).is_none() => Action::Peek,
            _ => Action::Refund(counter.units(cost)),
        };
        self.begin(key.into(), self.check_cost(cost), refund, |_, answer| answer.decision())
    }

    #[inline(always)]
    pub(crate) fn begin_take<'k>(&self, key: impl Into<Key<'k>>, cost: &Cost) -> Call<Decision> {
        self.begin(
            key.into(),
            self.check_take(cost),
            #[inline(always)]
            |counter| counter.taking(counter.units(cost)),
            #[inline(always)]
            |_, answer| answer.decision(),
        )
    }

    #[inline(always)]
    pub(super) fn check_take(&self, cost: &Cost) -> Result<()> {
        match self.stack.iter().find(|counter| counter.quota().holds_slots()) {
            None => self.check_cost(cost),
            Some(slots) => Err(Error::config(format!(
                "{} is a cap on what is in flight, and a take would never give its slot back; use hold or turn",
                quote(&slots.label)
            ))),
        }
    }
}
