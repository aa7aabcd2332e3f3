//! A limiter's operations that wait for their turn.

use std::time::Duration;

use super::ask::{self, WaitEnd};
use super::driver::Driver;
use super::options::WaitOptions;
use super::waiter::{Wait, found_room};
use crate::algorithm::{Action, Take};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::limit::decision::Decision;
use crate::limit::hold::guard::Hold;
use crate::limit::hold::slots;
use crate::limit::limiter::Limiter;
use crate::policy::cost::Cost;
use crate::policy::key::Key;
use crate::store::counter::Counter;
use crate::store::operation::Operations;

impl Limiter {
    /// Waits in the queue until `cost` fits, and takes it, with a slot of each [concurrent](crate::Policy::concurrent)
    /// policy. The hold that it gives is always allowed.
    ///
    /// A higher priority goes first. Within a priority, groups take turns and share by cost, and within a group callers
    /// go in the order in which they came. Priority also holds among the processes that share a store. A leaky bucket
    /// spaces its callers evenly. Under a [`ManualClock`](crate::ManualClock) it moves the clock in place of sleeping.
    ///
    /// ```
    /// use std::time::Duration;
    /// use ratewell::{Limiter, Policy, WaitOptions};
    ///
    /// let tokens = Limiter::new(Policy::token_bucket(90_000, Duration::from_secs(60))?)?;
    /// let options = WaitOptions::from(Duration::from_secs(30)).priority(1).group("acme");
    /// let turn = tokens.turn("our-account", 900, options)?;
    /// turn.settle(640)?;
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`DeadlineExceeded`](crate::ErrorKind::DeadlineExceeded), with nothing charged, at the timeout, or as soon as it
    /// is clear that the wait would pass it. Otherwise as [`take`](Self::take).
    pub fn turn<'k>(
        &self,
        key: impl Into<Key<'k>>,
        cost: impl Into<Cost>,
        options: impl Into<WaitOptions>,
    ) -> Result<Hold> {
        self.begin_turn(&key.into(), &cost.into(), &options.into())?.wait(&Context::UNBOUNDED)
    }

    /// As [`turn`](Self::turn), without blocking. Drop the future to cancel.
    pub async fn turn_async<'k>(
        &self,
        key: impl Into<Key<'k>>,
        cost: impl Into<Cost>,
        options: impl Into<WaitOptions>,
    ) -> Result<Hold> {
        self.begin_turn(&key.into(), &cost.into(), &options.into())?.wait_async().await
    }

    /// As [`turn`](Self::turn), for a call that holds no slot and is not settled.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let pace = ratewell::Limiter::new(ratewell::Policy::leaky_bucket(100, Duration::from_secs(1))?)?;
    /// for _ in 0..3 {
    ///     assert!(pace.wait("api.example.com", 1, Duration::from_secs(30))?.allowed()); // 10 ms apart
    /// }
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`turn`](Self::turn).
    pub fn wait<'k>(
        &self,
        key: impl Into<Key<'k>>,
        cost: impl Into<Cost>,
        options: impl Into<WaitOptions>,
    ) -> Result<Decision> {
        self.begin_wait(&key.into(), &cost.into(), &options.into())?.wait(&Context::UNBOUNDED)
    }

    /// As [`wait`](Self::wait), until `context` is cancelled and with its deadline as the timeout.
    pub fn wait_ctx<'k>(&self, context: &Context, key: impl Into<Key<'k>>, cost: impl Into<Cost>) -> Result<Decision> {
        context.check()?;
        self.begin_wait(&key.into(), &cost.into(), &context.time_left().into())?.wait(context)
    }

    /// As [`wait`](Self::wait), without blocking. Drop the future to cancel.
    pub async fn wait_async<'k>(
        &self,
        key: impl Into<Key<'k>>,
        cost: impl Into<Cost>,
        options: impl Into<WaitOptions>,
    ) -> Result<Decision> {
        self.begin_wait(&key.into(), &cost.into(), &options.into())?.wait_async().await
    }

    /// As [`turn`](Self::turn), but where that would fail for its timeout, this gives a hold that is refused.
    ///
    /// ```
    /// # use std::time::Duration;
    /// let limiter = ratewell::Limiter::new(ratewell::Policy::concurrent(1)?)?;
    /// let first = limiter.hold("tenant", 1)?;
    /// assert!(!limiter.hold_within("tenant", 1, Duration::from_millis(10))?.allowed());
    /// std::thread::spawn(move || drop(first));
    /// assert!(limiter.hold_within("tenant", 1, Duration::from_secs(20))?.allowed());
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`take`](Self::take).
    pub fn hold_within<'k>(
        &self,
        key: impl Into<Key<'k>>,
        cost: impl Into<Cost>,
        options: impl Into<WaitOptions>,
    ) -> Result<Hold> {
        self.begin_hold_within(&key.into(), &cost.into(), &options.into())?.wait(&Context::UNBOUNDED)
    }

    /// As [`hold_within`](Self::hold_within), without blocking. Drop the future to cancel.
    pub async fn hold_within_async<'k>(
        &self,
        key: impl Into<Key<'k>>,
        cost: impl Into<Cost>,
        options: impl Into<WaitOptions>,
    ) -> Result<Hold> {
        self.begin_hold_within(&key.into(), &cost.into(), &options.into())?.wait_async().await
    }

    /// How many callers in this process wait with `key`: under any policy if it is one key, and else with all of them.
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config), if the key does not suit the policies.
    pub fn waiting<'k>(&self, key: impl Into<Key<'k>>) -> Result<usize> {
        let key = key.into();
        let enforced = self.queue_keys(&key)?.into_iter().filter(|(peek, _)| !peek.counter.policy.shadow);
        let ids: Vec<_> = enforced.map(|(_, id)| id).collect();
        Ok(Driver::of_this_process().with(|scheduler| scheduler.waiting(&ids, matches!(key, Key::ByPolicy(_)))))
    }

    #[inline]
    pub(crate) fn begin_wait(&self, key: &Key<'_>, cost: &Cost, options: &WaitOptions) -> Result<Wait<Decision>> {
        self.check_take(cost)?;
        let policies = self.stack.len();
        let go = |operations: Operations<'_>| {
            self.engine.run(operations, move |_, whole| found_room(whole, policies).map(|takes| takes.decision()))
        };
        self.join(key, cost, options, go, |ending| allowed(ending).map(|hold| Decision::clone(&hold)))
    }

    pub(crate) fn begin_turn(&self, key: &Key<'_>, cost: &Cost, options: &WaitOptions) -> Result<Wait<Hold>> {
        self.join_to_hold(key, cost, options, allowed)
    }

    /// With no time to wait it does not queue, and so is refused only by the store.
    pub(crate) fn begin_hold_within(&self, key: &Key<'_>, cost: &Cost, options: &WaitOptions) -> Result<Wait<Hold>> {
        if options.timeout == Some(Duration::ZERO) {
            let take = |counter: &Counter| Action::Take(Take { is_waiting: false, ..ask::take(counter, cost, 0) });
            return Ok(Wait::Direct(self.begin_hold_with(key, cost, take)));
        }
        self.join_to_hold(key, cost, options, |ending| Ok(ending.hold))
    }

    fn join_to_hold(
        &self,
        key: &Key<'_>,
        cost: &Cost,
        options: &WaitOptions,
        finish: fn(WaitEnd) -> Result<Hold>,
    ) -> Result<Wait<Hold>> {
        self.check_cost(cost)?;
        let (policies, estimate) = (self.stack.len(), cost.clone());
        let go = |operations: Operations<'_>| {
            slots::run(&self.engine, operations, move |engine, whole, slots| {
                found_room(whole, policies).map(|takes| Hold::new(engine, &takes, estimate, slots))
            })
        };
        self.join(key, cost, options, go, finish)
    }
}

fn allowed(ending: WaitEnd) -> Result<Hold> {
    ending.refusal.map_or(Ok(ending.hold), Err)
}
