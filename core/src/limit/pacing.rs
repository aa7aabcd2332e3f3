//! Waiting for a turn. The rules are here; each language sleeps in its own way.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::answer::Answer;
use super::charges::Charges;
use super::decision::Decision;
use super::engine::Engine;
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

/// Timers are often this late, and a caller who is no later keeps its turn however fast the pace.
const USUAL_LATENESS: Duration = Duration::from_millis(50);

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

/// A turn in a leaky bucket, which its caller is sleeping towards.
struct Booking {
    decision: Decision,
    charges: Arc<Charges>,
    /// After this the next caller's turn has come, and the two would leave together.
    lapses: Instant,
}

impl Booking {
    fn new(engine: &Engine, answer: &Answer<'_>, decision: Decision) -> Self {
        let leaky = answer.operations.iter().filter(|take| delays(&take.counter));
        let spans =
            leaky.map(|take| (take.counter.quota().window / take.counter.quota().rate()).saturating_mul(take.cost()));
        let length = Duration::from_micros(spans.max().unwrap_or(0).min(range::CENTURY)).max(USUAL_LATENESS);
        Self { lapses: Instant::now() + decision.delay() + length, decision, charges: Charges::new(engine, answer) }
    }

    /// The caller goes ahead, unless it has overslept or `now` shows that its key has been blocked. Then it starts
    /// again, and the policies that do not count time get their units back.
    fn redeem(self, now: &Answer<'_>) -> Call<Result<Turn>> {
        let is_blocked = now.pairs().any(|(peek, outcome)| outcome.state.blocked && !peek.counter.policy.shadow);
        let turn = |decision| Ok(Ok(Turn { sleep: Duration::ZERO, decision }));
        if !is_blocked && Instant::now() < self.lapses {
            return Call::Ready(turn(Some(self.decision)));
        }
        self.charges.correct(|take| (!delays(&take.counter)).then_some(0)).then(move |_| turn(None))
    }
}

/// One caller's wait, as a series of [attempts](Pacer::attempt).
#[derive(Clone)]
pub struct Pacer {
    limiter: Limiter,
    key: Key<'static>,
    cost: Cost,
    patience: Patience,
    booking: Arc<Mutex<Option<Booking>>>,
}

impl std::fmt::Debug for Pacer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Pacer").field(&self.limiter).finish_non_exhaustive()
    }
}

impl Pacer {
    /// Starts the wait's timeout.
    pub fn new<'k>(limiter: &Limiter, key: impl Into<Key<'k>>, cost: Cost, timeout: Option<Duration>) -> Self {
        let (key, patience) = (key.into().into_owned(), Patience::new(limiter, timeout));
        Self { limiter: limiter.clone(), key, cost, patience, booking: Arc::default() }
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
        let booked = self.booking.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(booking) = booked {
            let key = Key::from(&self.key);
            return self.limiter.begin(key, Ok(()), |_| Action::Peek, |_, now| booking.redeem(now)).flatten();
        }
        let (left, patience, booking) = (self.patience.left(), self.patience.clone(), self.booking.clone());
        self.limiter.begin(
            Key::from(&self.key),
            self.limiter.check_take(&self.cost),
            |counter| patient_take(counter, &self.cost, left),
            move |engine, answer| {
                let mut turn = next_turn(answer, &patience, left)?;
                if let Some(decision) = turn.decision.take_if(|_| !turn.sleep.is_zero()) {
                    *booking.lock().unwrap_or_else(PoisonError::into_inner) =
                        Some(Booking::new(engine, answer, decision));
                }
                Ok(turn)
            },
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{MemoryStore, Policy};

    /// A limiter with a pace and a daily quota of 100, and a caller who has been given the turn after `ahead` others.
    fn booked(per_second: u64, ahead: u64) -> (Limiter, Pacer) {
        let second = Duration::from_secs(1);
        let policies = [Policy::leaky_bucket(per_second, second), Policy::fixed_window(100, 86_400 * second)];
        let limiter = Limiter::new(policies.map(Result::unwrap)).unwrap().with_store(MemoryStore::new());
        assert!(limiter.take("api", ahead).unwrap().allowed());
        let pacer = Pacer::new(&limiter, "api", Cost::Default, None);
        let turn = attempt(&pacer);
        assert!(turn.decision.is_none() && !turn.sleep.is_zero());
        (limiter, pacer)
    }

    fn attempt(pacer: &Pacer) -> Turn {
        pacer.attempt().wait().unwrap().unwrap()
    }

    fn left_today(limiter: &Limiter) -> u64 {
        limiter.usage("api").unwrap()[1].remaining()
    }

    #[test]
    fn a_caller_who_is_in_time_goes_ahead_and_is_charged_once() {
        let (limiter, pacer) = booked(10, 9);
        assert!(attempt(&pacer).decision.is_some_and(|decision| decision.allowed()));
        assert_eq!(left_today(&limiter), 90);
    }

    #[test]
    fn a_block_holds_back_a_caller_who_has_its_turn() {
        let (limiter, pacer) = booked(10, 9);
        assert!(!limiter.block("api", Duration::from_secs(60)).unwrap().allowed());
        let [given_up, next] = [(); 2].map(|()| attempt(&pacer));
        assert!(given_up.decision.is_none() && next.decision.is_none() && next.sleep > Duration::from_secs(50));
    }

    #[test]
    fn a_caller_who_oversleeps_queues_again_and_is_charged_once() {
        let (limiter, pacer) = booked(10, 8);
        pacer.booking.lock().unwrap().as_mut().unwrap().lapses = Instant::now();
        assert!(attempt(&pacer).decision.is_none());
        assert_eq!(left_today(&limiter), 92);
        assert!(!attempt(&pacer).sleep.is_zero());
        assert_eq!(left_today(&limiter), 91);
    }
}
