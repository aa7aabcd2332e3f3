//! The thread that runs a process's timed jobs, for its leases and its queue, while the callers' threads are busy or asleep.
//!
//! It starts with the first job, and ends when it finds none.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Instant;

use crate::base::lock;
use crate::base::per_process::PerProcess;

/// It must not wait for the network, as all jobs share one thread.
type Job = Box<dyn FnOnce() + Send>;

/// When a job is due, and a number that tells it from others due then.
pub(crate) type JobId = (Instant, u64);

#[derive(Default)]
pub(crate) struct Timer {
    pending: Mutex<Pending>,
    alarm: Condvar,
}

#[derive(Default)]
struct Pending {
    jobs: BTreeMap<JobId, Job>,
    count: u64,
    /// The latest time at which the thread looks at the jobs again, if there is a thread.
    next_look: Option<Instant>,
}

impl Timer {
    /// A forked child has one of its own, which knows nothing of the parent's jobs.
    pub(crate) fn of_this_process() -> &'static Self {
        static TIMER: PerProcess<Timer> = PerProcess::new();
        TIMER.get_or_init(Self::default)
    }

    pub(crate) fn schedule(&'static self, due: Instant, job: impl FnOnce() + Send + 'static) -> JobId {
        let mut pending = lock(&self.pending);
        pending.count += 1;
        let id = (due, pending.count);
        pending.jobs.insert(id, Box::new(job));
        match pending.next_look {
            Some(look) if look <= due => return id,
            Some(_) => self.alarm.notify_one(),
            None => {
                if let Err(error) = std::thread::Builder::new().name("ratewell-timer".into()).spawn(|| self.work()) {
                    tracing::error!(
                        "no thread could be started, so waiters may oversleep and slots will be lost when their lease ends: {error}"
                    );
                    return id;
                }
            }
        }
        pending.next_look = Some(due);
        id
    }

    pub(crate) fn cancel(&self, id: JobId) {
        let job = lock(&self.pending).jobs.remove(&id);
        // Only now, with the lock let go of.
        drop(job);
    }

    fn work(&self) {
        let mut pending = lock(&self.pending);
        loop {
            let now = Instant::now();
            let first = pending.jobs.first_key_value().map(|(id, _)| *id);
            // With nothing to do it still waits out its time, or each short hold would start a thread.
            pending.next_look = first.map(|(due, _)| due).or(pending.next_look.filter(|look| *look > now));
            let Some(look) = pending.next_look else { return };
            match first.filter(|_| look <= now).and_then(|id| pending.jobs.remove(&id)) {
                Some(job) => {
                    drop(pending);
                    job();
                    pending = lock(&self.pending);
                }
                None => {
                    pending = self.alarm.wait_timeout(pending, look - now).unwrap_or_else(PoisonError::into_inner).0
                }
            }
        }
    }
}
