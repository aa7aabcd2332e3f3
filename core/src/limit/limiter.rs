//! Limits on keys of the caller's choosing.

use std::fmt;
use std::time::Duration;

use super::answer::{Answer, Source};
use super::counter_id::{Draft, Owner, Stack, signature};
use super::decision::Decision;
use super::engine::Engine;
use super::outage::OnStoreError;
use super::reservation::Reservation;
use super::{answer, engine};
use crate::algorithm::Action;
use crate::base::clock::micros;
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::text::{LONGEST_PLAIN_KEY, bounded_key};
use crate::base::{range, switch};
use crate::policy::cost::Cost;
use crate::policy::definition::Policy;
use crate::policy::rate::IntoPolicies;
use crate::store::call::Call;
use crate::store::counter::Counter;
use crate::store::handle::Store;
use crate::store::operation::{Operation, Operations};

/// One policy, or a stack of them that admits a take only if all do. Clones share their counters.
///
/// ```
/// let limiter = ratewell::Limiter::new("2/second; 1000/day")?;
/// assert_eq!(limiter.take("user1", 1)?.remaining(), 1);
/// # Ok::<(), ratewell::Error>(())
/// ```
#[derive(Clone)]
pub struct Limiter {
    pub(crate) stack: Stack,
    pub(crate) engine: Engine,
}

impl Limiter {
    /// A limiter with a memory store of its own.
    pub fn new(policies: impl IntoPolicies) -> Result<Self> {
        Self::made_at(None, policies.into_policies()?, None)
    }

    /// A limiter whose default store is shared with its twins in the server's other workers.
    pub(crate) fn made_at(site: Option<&str>, policies: Vec<Policy>, store: Option<Store>) -> Result<Self> {
        if policies.is_empty() {
            return Err(Error::config("a limiter needs at least one policy"));
        }
        let stack = Draft { owner: Owner::Anyone { label: None }, policies }.finish()?;
        let store = store.unwrap_or_else(|| Store::default_at(site, &signature(&stack)));
        Ok(Self { stack, engine: Engine { store, on_store_error: OnStoreError::default() } })
    }

    /// Counts in `store`.
    pub fn with_store(mut self, store: impl Into<Store>) -> Self {
        self.engine.store = store.into();
        self
    }

    /// Sets what happens while the store is failing.
    pub fn on_store_error(mut self, mode: OnStoreError) -> Self {
        self.engine.on_store_error = mode;
        self
    }

    /// The store that it counts in.
    pub fn store(&self) -> &Store {
        &self.engine.store
    }

    /// Takes `cost` from `key` if it fits. A refused take charges nothing.
    #[inline]
    pub fn take(&self, key: &str, cost: impl Into<Cost>) -> Result<Decision> {
        let cost = cost.into();
        match self.take_here(key, &cost) {
            Some(decision) => Ok(decision),
            None => self.begin_any_take(key, &cost).wait(),
        }
    }

    /// As [`take`](Self::take), but fails when `context` ends.
    pub fn take_ctx(&self, context: &Context, key: &str, cost: impl Into<Cost>) -> Result<Decision> {
        context.check()?;
        self.begin_take(key, &cost.into()).wait_ctx(context)
    }

    /// As [`take`](Self::take), without blocking. Dropping the future withdraws a take not yet sent.
    pub async fn take_async(&self, key: &str, cost: impl Into<Cost>) -> Result<Decision> {
        self.begin_take(key, &cost.into()).wait_async().await
    }

    /// How `key` stands now, and whether a take would fit. Charges nothing.
    ///
    /// ```
    /// # let limiter = ratewell::Limiter::new("10/minute")?;
    /// assert_eq!(limiter.peek("user1")?.remaining(), 10);
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`take`](Self::take).
    pub fn peek(&self, key: &str) -> Result<Decision> {
        self.begin_peek(key).wait()
    }

    /// As [`peek`](Self::peek), without blocking.
    pub async fn peek_async(&self, key: &str) -> Result<Decision> {
        self.begin_peek(key).wait_async().await
    }

    /// Gives `cost` back to `key`, up to its capacity.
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
    pub fn refund(&self, key: &str, cost: impl Into<Cost>) -> Result<Decision> {
        self.begin_refund(key, &cost.into()).wait()
    }

    /// As [`refund`](Self::refund), without blocking.
    pub async fn refund_async(&self, key: &str, cost: impl Into<Cost>) -> Result<Decision> {
        self.begin_refund(key, &cost.into()).wait_async().await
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
    /// As [`take`](Self::take).
    pub fn reset(&self, key: &str) -> Result<Decision> {
        self.begin_reset(key).wait()
    }

    /// As [`reset`](Self::reset), without blocking.
    pub async fn reset_async(&self, key: &str) -> Result<Decision> {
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
    /// As [`take`](Self::take).
    pub fn block(&self, key: &str, span: Duration) -> Result<Decision> {
        self.begin_block(key, span).wait()
    }

    /// As [`block`](Self::block), without blocking.
    pub async fn block_async(&self, key: &str, span: Duration) -> Result<Decision> {
        self.begin_block(key, span).wait_async().await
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
    pub fn reserve(&self, key: &str, cost: impl Into<Cost>) -> Result<Reservation> {
        self.begin_reserve(key, &cost.into()).wait()
    }

    /// As [`reserve`](Self::reserve), without blocking.
    pub async fn reserve_async(&self, key: &str, cost: impl Into<Cost>) -> Result<Reservation> {
        self.begin_reserve(key, &cost.into()).wait_async().await
    }

    pub(crate) fn begin_peek(&self, key: &str) -> Call<Decision> {
        self.begin(key, Ok(()), |_| Action::Peek, |_, answer| answer.decision())
    }

    pub(crate) fn begin_refund(&self, key: &str, cost: &Cost) -> Call<Decision> {
        let refund = |counter: &Counter| Action::Refund { units: counter.units(cost), charged_until: None };
        self.begin(key, self.check(cost), refund, |_, answer| answer.decision())
    }

    pub(crate) fn begin_reset(&self, key: &str) -> Call<Decision> {
        self.begin(key, Ok(()), |_| Action::Reset, |_, answer| answer.decision())
    }

    pub(crate) fn begin_block(&self, key: &str, span: Duration) -> Call<Decision> {
        let checked = range::span("a block", span).map(drop);
        self.begin(key, checked, |_| Action::Block(micros(span)), |_, answer| answer.decision())
    }

    pub(crate) fn begin_reserve(&self, key: &str, cost: &Cost) -> Call<Reservation> {
        let take = |counter: &Counter| counter.taking(counter.units(cost));
        self.begin(key, self.check(cost), take, |engine, answer| Reservation::new(engine, answer, |_| true))
    }

    /// One policy in local memory goes the shortest way.
    #[inline(always)]
    pub(crate) fn begin_take(&self, key: &str, cost: &Cost) -> Call<Decision> {
        match self.take_here(key, cost) {
            Some(decision) => Call::Ready(Ok(decision)),
            None => self.begin_any_take(key, cost),
        }
    }

    /// `None` if the take is not that simple, or failed; nothing has been charged then. All that this
    /// calls is inlined, since passing its small structs through memory took as long as the rest.
    #[inline(always)]
    fn take_here(&self, key: &str, cost: &Cost) -> Option<Decision> {
        let ([counter], Some(local)) = (&*self.stack, self.engine.store.as_local()) else { return None };
        let units = match *cost {
            Cost::Default => counter.policy.cost,
            Cost::Each(units @ 1..=range::MAX_UNITS) => units,
            _ => return None,
        };
        if key.len() > LONGEST_PLAIN_KEY || !switch::is_enabled() {
            return None;
        }
        let action = counter.taking(units);
        let outcome = local.apply_one(&Operation::new(counter, key, action)).ok()?;
        engine::count(counter, &action, &outcome, true, Source::Store);
        Some(answer::decision(counter, &action, &outcome, Source::Store))
    }

    #[inline(never)]
    fn begin_any_take(&self, key: &str, cost: &Cost) -> Call<Decision> {
        self.begin(key, self.check(cost), |counter| counter.taking(counter.units(cost)), |_, answer| answer.decision())
    }

    #[inline(never)]
    pub(crate) fn begin<T: Send + 'static>(
        &self,
        key: &str,
        checked: Result<()>,
        action: impl Fn(&Counter) -> Action,
        finish: impl FnOnce(&Engine, &Answer<'_>) -> T + Send + 'static,
    ) -> Call<T> {
        match checked {
            Ok(()) => self.engine.run(self.operations(&bounded_key(key), action), finish),
            Err(error) => Call::Ready(Err(error)),
        }
    }

    fn operations<'a>(&'a self, key: &'a str, action: impl Fn(&Counter) -> Action) -> Operations<'a> {
        self.stack.iter().map(|counter| Operation::new(counter, key, action(counter))).collect()
    }

    #[inline]
    pub(crate) fn check(&self, cost: &Cost) -> Result<()> {
        cost.check("cost", 1, |name| self.has_policy(name))
    }

    fn has_policy(&self, name: &str) -> bool {
        self.stack.iter().any(|counter| *counter.label == *name)
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let policies: Vec<_> = self.stack.iter().map(|counter| counter.policy.to_string()).collect();
        write!(f, "Limiter({})", policies.join("; "))
    }
}
