//! The slots of one take, from when it is admitted until they are released.
//!
//! Renewals and releases name their holder, so both can be repeated. They always fall back to this server's own
//! count, which then owes them to the store.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::timer::{JobId, Timer};
use crate::algorithm::{Action, Take};
use crate::base::lock;
use crate::limit::answer::{Answer, Source};
use crate::limit::changes;
use crate::limit::engine::Engine;
use crate::store::call::Call;
use crate::store::handle::Store;
use crate::store::operation::{Operation, Operations};

/// Two renewals in a row may then go missing.
const RENEWALS_IN_A_LEASE: u32 = 3;
/// A remote store that restarts or fails over may forget its holders, and gives their slots away until they renew.
const REMOTE_INTERVAL: Duration = Duration::from_secs(1);
/// Unless renewals are slow to be answered, as they are when there are so many that takes queue behind them.
const INTERVAL_IN_ROUND_TRIPS: u32 = 10;

/// As [`Engine::run`], and `finish` also gets the slots, if any were taken. If its caller has gone, they are dropped.
#[inline]
pub(crate) fn run<'a, T: Send + 'static>(
    engine: &Engine,
    operations: impl AsRef<[Operation<'a>]>,
    finish: impl FnOnce(&Engine, &Answer<'_>, Option<Slots>) -> T + Send + 'static,
) -> Call<T> {
    engine.run(operations, |engine, answer| {
        let has_slots = answer.operations.iter().any(|it| it.counter.quota().holds_slots());
        finish(engine, answer, has_slots.then(|| Lease::start(engine, answer)).flatten().map(Slots))
    })
}

/// The slots of an admitted take. They are kept until they are released, or this is dropped.
pub(crate) struct Slots(Arc<Lease>);

impl Slots {
    /// Only the first call does anything. It never fails, and goes on in the background if its call is dropped.
    pub(crate) fn release(&self) -> Call<()> {
        let Self(lease) = self;
        // A forked child has a copy of its parent's holds, but they are not its own.
        if !std::ptr::eq(lease.timer, Timer::of_this_process()) {
            return Call::DONE;
        }
        let mut progress = lock(&lease.progress);
        if std::mem::replace(&mut progress.is_released, true) {
            return Call::DONE;
        }
        progress.next.take().into_iter().for_each(|next| lease.timer.cancel(next));
        lease.tell_store(progress)
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        self.release().forget();
    }
}

struct Lease {
    store: Store,
    timer: &'static Timer,
    takes: Operations<'static>,
    /// The shortest and the longest lease of the policies.
    terms: (Duration, Duration),
    progress: Mutex<Progress>,
}

struct Progress {
    is_released: bool,
    renewed: Instant,
    /// How long the last renewal took to be answered, or `None` while it is not.
    round_trip: Option<Duration>,
    next: Option<JobId>,
}

impl Lease {
    /// `None` if the answer grants no slot.
    #[inline]
    fn start(engine: &Engine, answer: &Answer<'_>) -> Option<Arc<Self>> {
        let granted = answer
            .pairs()
            .filter(|(take, outcome)| take.counter.quota().holds_slots() && take.cost() > 0 && outcome.fits);
        let takes: Operations<'static> = granted.map(|(take, _)| take.clone().into_owned()).collect();
        let terms = takes.iter().map(|take| Duration::from_micros(take.counter.quota().window));
        let terms = (terms.clone().min()?, terms.max()?);
        if matches!(answer.source, Source::SwitchedOff | Source::DenyAll) || !answer.is_admitted() {
            return None;
        }
        let round_trip = Some(Duration::ZERO);
        let progress = Mutex::new(Progress { is_released: false, renewed: Instant::now(), round_trip, next: None });
        let store = engine.behind(answer.source).store;
        let lease = Arc::new(Self { store, timer: Timer::of_this_process(), takes, terms, progress });
        lease.plan_renewal(&mut lock(&lease.progress));
        Some(lease)
    }

    /// Sends a renewal or the release. The lock keeps the one from overtaking the other.
    fn tell_store(self: &Arc<Self>, progress: MutexGuard<'_, Progress>) -> Call<()> {
        let (is_release, sent) = (progress.is_released, progress.renewed);
        let operation = |take: &Operation<'static>| {
            let Action::Take(Take { holder, cost: slots, .. }) = take.action else { return None };
            let action = if is_release { Action::Release { holder, slots } } else { Action::Renew { holder, slots } };
            Some(Operation { action, ..take.clone() })
        };
        let operations: Operations<'static> = self.takes.iter().filter_map(operation).collect();
        let (call, lease) = (self.store.backend().apply(&operations, true), self.clone());
        drop(progress);
        // A waiter's take queues behind the release, and so need not wait for its answer.
        operations.iter().for_each(|operation| changes::announce(&self.store, operation));
        call.then(move |reply| {
            if !is_release {
                let (mut progress, is_degraded) = (lock(&lease.progress), reply.is_ok_and(|reply| reply.is_degraded));
                progress.round_trip = Some(if is_degraded { Duration::ZERO } else { sent.elapsed() });
                // A renewal that was slow to fail may have been counted after the release.
                if is_degraded && progress.is_released {
                    lease.tell_store(progress).forget();
                }
            }
            Ok(())
        })
    }

    fn plan_renewal(self: &Arc<Self>, progress: &mut Progress) {
        // Under a manual clock, what a test sees must not depend on how long it really takes.
        let is_hurried = self.store.is_remote() && self.store.clock().is_none();
        let eased = progress.round_trip.unwrap_or_default() * INTERVAL_IN_ROUND_TRIPS;
        let longest = if is_hurried { REMOTE_INTERVAL.max(eased) } else { Duration::MAX };
        progress.renewed = Instant::now();
        let due = progress.renewed + longest.min(self.terms.0 / RENEWALS_IN_A_LEASE);
        let lease = self.clone();
        progress.next = Some(self.timer.schedule(due, move || lease.renew()));
    }

    fn renew(self: Arc<Self>) {
        let mut progress = lock(&self.progress);
        let idle = progress.renewed.elapsed();
        if progress.is_released {
            return;
        }
        // The store has dropped the slots by now, and may have given them to others.
        if idle >= self.terms.1 {
            return tracing::warn!(
                "a slot was lost, as this process did not run for {idle:.1?}, which is past its lease"
            );
        }
        self.plan_renewal(&mut progress);
        if progress.round_trip.take().is_some() {
            self.tell_store(progress).forget();
        }
    }
}
