//! Waiting for a turn. The rules are here; each language sleeps in its own way.

use std::time::{Duration, Instant};

use super::answer::Answer;
use super::decision::Decision;
use super::limiter::Limiter;
use crate::algorithm::{Action, Algorithm, Take};
use crate::base::clock::{ManualClock, Micros};
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{clock, range};
use crate::policy::cost::Cost;
use crate::policy::key::Key;
use crate::store::call::Call;
use crate::store::counter::Counter;

/// What a waiting caller does next.
#[derive(Debug)]
pub struct Turn<T = Decision> {
    /// How long to sleep first.
    pub sleep: Duration,
    /// What to return then. Without it, attempt again.
    pub decision: Option<T>,
}

/// A wait's timeout, on the store's clock.
#[derive(Clone, Debug)]
pub(super) struct Patience {
    timeout: Option<Duration>,
    started: Instant,
    /// Under a manual clock: the clock, and what it showed at the start.
    manual: Option<(ManualClock, Duration)>,
}

impl Patience {
    pub(super) fn new(limiter: &Limiter, timeout: Option<Duration>) -> Self {
        let manual = limiter.store().clock().map(|clock| (clock.clone(), clock.now()));
        Self { timeout, started: Instant::now(), manual }
    }

    pub(super) fn left(&self) -> Option<Micros> {
        let waited = match &self.manual {
            Some((clock, start)) => clock.now().saturating_sub(*start),
            None => self.started.elapsed(),
        };
        self.timeout.map(|timeout| clock::micros(timeout.saturating_sub(waited)).min(range::CENTURY))
    }

    /// A manual clock is moved in place of the sleep.
    pub(super) fn turn<T>(&self, mut sleep: Duration, decision: Option<T>) -> Turn<T> {
        if let Some((clock, _)) = &self.manual {
            clock.advance(std::mem::take(&mut sleep));
        }
        Turn { sleep, decision }
    }
}

/// The take of a caller who will wait for up to `patience`. One who waits its turn has not gone over.
pub(super) fn patient_take(counter: &Counter, cost: &Cost, patience: Option<Micros>) -> Action {
    let take = counter.take(counter.units(cost));
    let max_delay = [take.max_delay, patience.filter(|_| delays(counter))].into_iter().flatten().min();
    Action::Take(Take { max_delay, block_for: 0, ..take })
}

/// A leaky bucket lets a caller leave only when all that is in it now has drained.
pub(super) fn time_to_leave(answer: &Answer<'_>) -> Micros {
    let leaky = answer.pairs().filter(|(operation, _)| delays(&operation.counter) && operation.cost() > 0);
    leaky.map(|(operation, outcome)| outcome.reset_after(operation.counter.quota())).max().unwrap_or(0)
}

fn delays(counter: &Counter) -> bool {
    counter.quota().algorithm == Algorithm::LeakyBucket && !counter.policy.shadow
}

/// One caller's wait, as a series of [attempts](Pacer::attempt).
#[derive(Clone, Debug)]
pub struct Pacer {
    limiter: Limiter,
    key: Key<'static>,
    cost: Cost,
    patience: Patience,
}

impl Pacer {
    /// Starts the wait's timeout.
    pub fn new<'k>(limiter: &Limiter, key: impl Into<Key<'k>>, cost: Cost, timeout: Option<Duration>) -> Self {
        Self { limiter: limiter.clone(), key: key.into().into_owned(), cost, patience: Patience::new(limiter, timeout) }
    }

    /// Does the whole wait on this thread.
    fn block(&self, context: &Context) -> Result<Decision> {
        loop {
            let turn = self.attempt().wait_ctx(context)??;
            context.sleep(turn.sleep)?;
            if let Some(decision) = turn.decision {
                return Ok(decision);
            }
        }
    }

    /// Tries to take. The inner error is that of a wait that cannot end in time; it charged nothing.
    pub fn attempt(&self) -> Call<Result<Turn>> {
        let (left, patience) = (self.patience.left(), self.patience.clone());
        self.limiter.begin(
            Key::from(&self.key),
            self.limiter.check_take(&self.cost),
            |counter| patient_take(counter, &self.cost, left),
            move |_, answer| next_turn(answer, &patience, left),
        )
    }
}

fn next_turn(answer: &Answer<'_>, patience: &Patience, left: Option<Micros>) -> Result<Turn> {
    let decision = answer.decision();
    if decision.allowed() {
        return Ok(patience.turn(decision.delay(), Some(decision)));
    }
    let too_long = |why: String| Err(Error::new(ErrorKind::DeadlineExceeded, why));
    let Some(retry_after) = decision.retry_after else {
        return too_long(format!(
            "the wait would never end, as the cost is more than {:?} can hold",
            decision.policy()
        ));
    };
    let needed = time_to_leave(answer).max(retry_after);
    if left.is_some_and(|left| needed > left) {
        return too_long(format!(
            "the wait for {:?} would take {:?}, which passes the timeout",
            decision.policy(),
            Duration::from_micros(needed)
        ));
    }
    Ok(patience.turn(Duration::from_micros(retry_after.min(range::CENTURY)), None))
}

impl Limiter {
    /// Sleeps until `cost` fits, takes it, and then sleeps out a leaky bucket's delay.
    ///
    /// Under a [`ManualClock`] it moves the clock in place of sleeping.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let pace = ratewell::Limiter::new(ratewell::Policy::leaky_bucket(100, Duration::from_secs(1))?)?;
    /// for _ in 0..3 {
    ///     assert!(pace.wait("api.example.com", 1, Some(Duration::from_secs(30)))?.allowed()); // 10 ms apart
    /// }
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`ErrorKind::DeadlineExceeded`] at once, with nothing charged, if the wait would pass `timeout`. Otherwise as
    /// [`take`](Self::take).
    pub fn wait<'k>(
        &self,
        key: impl Into<Key<'k>>,
        cost: impl Into<Cost>,
        timeout: Option<Duration>,
    ) -> Result<Decision> {
        Pacer::new(self, key, cost.into(), timeout).block(&Context::UNBOUNDED)
    }

    /// As [`wait`](Self::wait), until `context` is cancelled and with its deadline as the timeout.
    pub fn wait_ctx<'k>(&self, context: &Context, key: impl Into<Key<'k>>, cost: impl Into<Cost>) -> Result<Decision> {
        context.check()?;
        Pacer::new(self, key, cost.into(), context.time_left()).block(context)
    }

    /// As [`wait`](Self::wait), on tokio. Drop the future to cancel.
    #[cfg(feature = "tokio")]
    pub async fn wait_async<'k>(
        &self,
        key: impl Into<Key<'k>>,
        cost: impl Into<Cost>,
        timeout: Option<Duration>,
    ) -> Result<Decision> {
        let pacer = Pacer::new(self, key, cost.into(), timeout);
        loop {
            let turn = pacer.attempt().wait_async().await??;
            if !turn.sleep.is_zero() {
                tokio::time::sleep(turn.sleep).await;
            }
            if let Some(decision) = turn.decision {
                return Ok(decision);
            }
        }
    }
}
