//! Waiting for a hold. The rules are here; each language sleeps in its own way.
//!
//! Nothing tells a waiter that a slot has come free, perhaps on another host, so it looks. It peeks, since a take
//! would count as a refusal each time.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::guard::Hold;
use crate::algorithm::Action;
use crate::base::clock::Micros;
use crate::base::error::Result;
use crate::limit::answer::Answer;
use crate::limit::limiter::Limiter;
use crate::limit::pacing::{Patience, Turn, patient_take, time_to_leave};
use crate::policy::cost::Cost;
use crate::policy::key::Key;
use crate::store::call::Call;

/// The mean time between looks at a store on this host, and at a remote one.
const LOOK_INTERVALS: [Micros; 2] = [5_000, 25_000];

/// One caller's wait for a hold, as a series of [attempts](Waiter::attempt).
#[derive(Clone, Debug)]
pub struct Waiter {
    limiter: Limiter,
    key: Key<'static>,
    cost: Cost,
    patience: Patience,
    /// Whether no slot was free when it last looked.
    is_full: Arc<AtomicBool>,
}

impl Waiter {
    /// Starts the wait's timeout.
    pub fn new<'a>(limiter: &Limiter, key: impl Into<Key<'a>>, cost: Cost, timeout: Duration) -> Self {
        let patience = Patience::new(limiter, Some(timeout));
        Self { limiter: limiter.clone(), key: key.into().into_owned(), cost, patience, is_full: Arc::default() }
    }

    /// Tries to hold. The last turn has the hold, which is a refused one if no room can come in time.
    pub fn attempt(&self) -> Call<Turn<Hold>> {
        let (left, waiter) = (self.patience.left().unwrap_or(Micros::MAX), self.clone());
        if self.is_full.load(Relaxed) && left > 0 {
            return self.limiter.begin(
                self.key.clone(),
                Ok(()),
                |_| Action::Peek,
                move |_, answer| {
                    let is_full = answer.pairs().any(|(peek, outcome)| {
                        let (quota, slots) = (peek.counter.quota(), peek.counter.units(&waiter.cost));
                        quota.holds_slots() && !peek.counter.policy.shadow && !outcome.has_room(quota, slots)
                    });
                    waiter.look_again(is_full, 0, left)
                },
            );
        }
        let take = |counter: &_| patient_take(counter, &self.cost, Some(left));
        self.limiter.begin_hold_with(&self.key, &self.cost, take, move |hold, answer| {
            if hold.allowed() {
                return waiter.patience.turn(hold.delay(), Some(hold));
            }
            match least_wait(answer).filter(|least| left > 0 && time_to_leave(answer).max(*least) <= left) {
                Some(least) => waiter.look_again(least == 0, least, left),
                None => waiter.patience.turn(Duration::ZERO, Some(hold)),
            }
        })
    }

    fn look_again(&self, is_full: bool, least: Micros, left: Micros) -> Turn<Hold> {
        self.is_full.store(is_full, Relaxed);
        // Spread out, so that waiters who came together do not keep colliding.
        let mean = LOOK_INTERVALS[usize::from(self.limiter.store().is_remote())];
        let pause = if is_full { mean / 2 + RandomState::new().hash_one(()) % mean } else { least };
        self.patience.turn(Duration::from_micros(pause.min(left)), None)
    }
}

/// The time before which a refused take cannot fit, if it ever does. A slot may come free at any moment.
fn least_wait(answer: &Answer<'_>) -> Option<Micros> {
    if !answer.source.has_counted() {
        return answer.decision().retry_after;
    }
    answer.pairs().try_fold(0, |least, (operation, outcome)| match operation.action {
        Action::Take(take) if outcome.vetoes(&operation.action) => {
            let quota = operation.counter.quota();
            let wait = outcome.retry_after(quota, &take)?;
            Some(least.max(if quota.holds_slots() { outcome.blocked_for().unwrap_or(0) } else { wait }))
        }
        _ => Some(least),
    })
}

impl Limiter {
    /// As [`hold`](Self::hold), but waits up to `timeout` for room, and then sleeps out a leaky bucket's delay.
    /// Waiters are not served in order. The hold is a refused one if the time runs out, or at once if it would.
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
    pub fn hold_within<'a>(&self, key: impl Into<Key<'a>>, cost: impl Into<Cost>, timeout: Duration) -> Result<Hold> {
        let waiter = Waiter::new(self, key, cost.into(), timeout);
        loop {
            let turn = waiter.attempt().wait()?;
            std::thread::sleep(turn.sleep);
            if let Some(hold) = turn.decision {
                return Ok(hold);
            }
        }
    }

    /// As [`hold_within`](Self::hold_within), on tokio. Drop the future to cancel.
    #[cfg(feature = "tokio")]
    pub async fn hold_within_async<'a>(
        &self,
        key: impl Into<Key<'a>>,
        cost: impl Into<Cost>,
        timeout: Duration,
    ) -> Result<Hold> {
        let waiter = Waiter::new(self, key, cost.into(), timeout);
        loop {
            let turn = waiter.attempt().wait_async().await?;
            if !turn.sleep.is_zero() {
                tokio::time::sleep(turn.sleep).await;
            }
            if let Some(hold) = turn.decision {
                return Ok(hold);
            }
        }
    }
}
