//! Whether a server is worth asking, and what is logged of that.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;

use super::fault::Fault;
use crate::base::error::Error;

const SHORTEST_PROBE_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PROBE_PAUSE: Duration = Duration::from_secs(1);
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(60);

/// While it is open, transactions fail at once and only probes go out. Only the I/O thread opens and closes it.
pub(super) struct Breaker {
    /// The server's, for messages.
    pub name: String,
    outage: ArcSwapOption<Outage>,
    last_complaint: Mutex<Option<Instant>>,
}

struct Outage {
    error: Error,
    since: Instant,
    needs_a_person: bool,
}

impl Breaker {
    pub(super) fn new(name: String) -> Self {
        Self { name, outage: ArcSwapOption::empty(), last_complaint: Mutex::new(None) }
    }

    pub(super) fn outage(&self) -> Option<Error> {
        self.outage.load().as_ref().map(|outage| outage.error.clone())
    }

    /// Opens it, or gives it a newer reason. An outage is logged once, and again if it turns out to need a person.
    pub(super) fn open(&self, fault: &Fault) -> Error {
        let error = fault.to_error(format_args!("Redis at {} is unavailable", self.name));
        let before = self.outage.load_full();
        let needed_a_person = before.as_ref().is_some_and(|before| before.needs_a_person);
        let needs_a_person = needed_a_person || matches!(fault, Fault::Misconfigured(_) | Fault::Forbidden { .. });
        if needs_a_person && !needed_a_person {
            tracing::error!("{error}; limits follow on_store_error until this is put right");
        } else if before.is_none() {
            tracing::warn!("{error}; limits follow on_store_error until it is back");
        }
        let since = before.map_or_else(Instant::now, |before| before.since);
        self.outage.store(Some(Arc::new(Outage { error: error.clone(), since, needs_a_person })));
        error
    }

    /// Closes it, and logs `how` the outage ended if there was one. True if so.
    pub(super) fn close(&self, how: &str) -> bool {
        let was_open = self.outage.swap(None).is_some();
        if was_open {
            tracing::warn!("Redis at {} has recovered, and {how}", self.name);
        }
        was_open
    }

    /// Each probe is a new connection, so they thin out when the outage lasts, or will.
    pub(super) fn probe_pause(&self) -> Duration {
        match &*self.outage.load() {
            Some(outage) if outage.needs_a_person => LONGEST_PROBE_PAUSE,
            Some(outage) => (outage.since.elapsed() / 50).clamp(SHORTEST_PROBE_PAUSE, LONGEST_PROBE_PAUSE),
            None => Duration::ZERO,
        }
    }

    /// The error for a fault that fails some calls, but is no outage.
    pub(super) fn failure(&self, fault: &Fault) -> Error {
        fault.to_error(format_args!("a call to Redis at {} failed", self.name))
    }

    /// Logs an error that is no outage and may recur with every call, so once a minute at most.
    pub(super) fn complain(&self, error: &Error) {
        let mut last = self.last_complaint.lock().unwrap_or_else(PoisonError::into_inner);
        if last.is_none_or(|last| last.elapsed() > COMPLAINT_INTERVAL) {
            *last = Some(Instant::now());
            drop(last);
            tracing::error!("{error}");
        }
    }
}
