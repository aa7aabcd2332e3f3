//! A limiter's operations that show how a key stands, or set that by hand.

use std::time::Duration;

use super::decision::Decision;
use super::limiter::Limiter;
use crate::algorithm::Action;
use crate::base::error::Result;
use crate::base::range;
use crate::policy::key::Key;
use crate::store::call::Call;

impl Limiter {
    /// How `key` stands under the tightest policy, and whether a take would fit. Charges nothing.
    ///
    /// ```
    /// # let limiter = ratewell::Limiter::new("10/minute")?;
    /// assert_eq!(limiter.peek("user1")?.remaining(), 10);
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`take`](Self::take).
    pub fn peek<'k>(&self, key: impl Into<Key<'k>>) -> Result<Decision> {
        self.begin_peek(key).wait()
    }

    /// As [`peek`](Self::peek), without blocking.
    pub async fn peek_async<'k>(&self, key: impl Into<Key<'k>>) -> Result<Decision> {
        self.begin_peek(key).wait_async().await
    }

    /// How `key` stands under each policy, in their order. Charges nothing.
    ///
    /// ```
    /// # let limiter = ratewell::Limiter::new("10/minute")?;
    /// assert!(limiter.take("user1", 4)?.allowed());
    /// assert_eq!(limiter.usage("user1")?[0].remaining(), 6);
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Store`](crate::ErrorKind::Store) if the store could not do it, whatever `on_store_error` says.
    pub fn usage<'k>(&self, key: impl Into<Key<'k>>) -> Result<Vec<Decision>> {
        self.begin_usage(key).wait()
    }

    /// As [`usage`](Self::usage), without blocking.
    pub async fn usage_async<'k>(&self, key: impl Into<Key<'k>>) -> Result<Vec<Decision>> {
        self.begin_usage(key).wait_async().await
    }

    /// Makes `key` as new, and lifts any block.
    ///
    /// ```
    /// # let limiter = ratewell::Limiter::new("10/minute")?;
    /// assert_eq!(limiter.take("user1", 4)?.remaining(), 6);
    /// assert_eq!(limiter.reset("user1")?.remaining(), 10);
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Store`](crate::ErrorKind::Store) if the store could not do it, whatever `on_store_error` says.
    pub fn reset<'k>(&self, key: impl Into<Key<'k>>) -> Result<Decision> {
        self.begin_reset(key).wait()
    }

    /// As [`reset`](Self::reset), without blocking.
    pub async fn reset_async<'k>(&self, key: impl Into<Key<'k>>) -> Result<Decision> {
        self.begin_reset(key).wait_async().await
    }

    /// Refuses `key` for `span`, or for as long as it is blocked already.
    ///
    /// ```
    /// # let limiter = ratewell::Limiter::new("10/minute")?;
    /// let blocked = limiter.block("user1", std::time::Duration::from_secs(600))?;
    /// assert!(!blocked.allowed());
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Store`](crate::ErrorKind::Store) if the store could not do it, whatever `on_store_error` says.
    /// [`Config`](crate::ErrorKind::Config), unless `span` is from 1 ms to 5 years.
    pub fn block<'k>(&self, key: impl Into<Key<'k>>, span: Duration) -> Result<Decision> {
        self.begin_block(key, span).wait()
    }

    /// As [`block`](Self::block), without blocking.
    pub async fn block_async<'k>(&self, key: impl Into<Key<'k>>, span: Duration) -> Result<Decision> {
        self.begin_block(key, span).wait_async().await
    }

    pub(crate) fn begin_peek<'k>(&self, key: impl Into<Key<'k>>) -> Call<Decision> {
        self.begin(key.into(), Ok(()), |_| Action::Peek, |_, answer| answer.decision())
    }

    pub(crate) fn begin_usage<'k>(&self, key: impl Into<Key<'k>>) -> Call<Vec<Decision>> {
        let key = key.into();
        self.engine
            .strict()
            .run_checked(self.operations(&key, |_| Action::Peek), |_, answer| answer.decisions().collect())
    }

    pub(crate) fn begin_reset<'k>(&self, key: impl Into<Key<'k>>) -> Call<Decision> {
        self.begin_setting(&key.into(), Ok(Action::Reset))
    }

    pub(crate) fn begin_block<'k>(&self, key: impl Into<Key<'k>>, span: Duration) -> Call<Decision> {
        self.begin_setting(&key.into(), range::span("a block", span).map(Action::Block))
    }

    /// What is set by hand must not be set on the fallback alone, where it would be lost with the outage.
    fn begin_setting(&self, key: &Key<'_>, action: Result<Action>) -> Call<Decision> {
        let operations = action.and_then(|action| self.operations(key, |_| action));
        self.engine.strict().run_checked(operations, |_, answer| answer.decision())
    }
}
