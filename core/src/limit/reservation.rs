//! A take whose real cost is known only afterwards.

use std::fmt;
use std::ops::Deref;

use super::answer::Answer;
use super::charges::Charges;
use super::decision::Decision;
use super::engine::Engine;
use crate::base::error::Result;
use crate::policy::cost::Cost;
use crate::store::call::Call;

/// A [`Decision`] whose charge can be corrected, once. Left unsettled, the charge stands.
pub struct Reservation {
    pub(super) decision: Decision,
    estimate: Cost,
    pub(super) charges: Charges,
}

impl Reservation {
    pub(crate) fn new(engine: &Engine, answer: &Answer<'_>, estimate: Cost) -> Self {
        Self { decision: answer.decision(), estimate, charges: Charges::new(engine, answer) }
    }

    /// Corrects the charge to `actual`, which may be 0. Policies that it omits keep their charge. After an
    /// estimate by policy, a plain number is for the policies that the estimate named.
    ///
    /// Less is refunded, but never into a later window. More becomes debt. Settling again, or
    /// settling a refused take, does nothing, unless the first call failed without reaching the store.
    ///
    /// ```
    /// let limiter = ratewell::Limiter::new("1000/minute")?;
    /// limiter.reserve("user1", 900)?.settle(640)?;
    /// assert_eq!(limiter.peek("user1")?.remaining(), 360);
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Limiter::take`](crate::Limiter::take).
    pub fn settle(&self, actual: impl Into<Cost>) -> Result<()> {
        self.begin_settle(&actual.into()).wait()
    }

    /// As [`settle`](Self::settle), without blocking. Once it has been polled, dropping it does not stop it.
    pub async fn settle_async(&self, actual: impl Into<Cost>) -> Result<()> {
        self.begin_settle(&actual.into()).wait_async().await
    }

    pub(crate) fn begin_settle(&self, actual: &Cost) -> Call<()> {
        let actual = actual.correcting(&self.estimate);
        let is_policy = |name: &str| self.charges.operations().any(|operation| *operation.counter.label == *name);
        match actual.check("actual", is_policy) {
            Ok(()) => self.charges.correct(|take| take.counter.stated(&actual).or(Some(take.cost()))),
            Err(error) => Call::Ready(Err(error)),
        }
    }
}

impl Deref for Reservation {
    type Target = Decision;

    fn deref(&self) -> &Decision {
        &self.decision
    }
}

impl fmt::Debug for Reservation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reservation").field(&self.decision).finish()
    }
}
