//! Whether a server is worth asking, and what is logged of that.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;

use crate::base::error::Error;
use crate::base::lock;

const SHORTEST_PROBE_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PROBE_PAUSE: Duration = Duration::from_secs(1);
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(60);

/// While it is open, calls fail at once and only probes go out. Its owner opens and closes it under a lock.
pub(crate) struct Breaker {
    /// What messages call the server.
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
    pub(crate) fn new(name: String) -> Self {
        Self { name, outage: ArcSwapOption::empty(), last_complaint: Mutex::new(None) }
    }

    pub(crate) fn outage(&self) -> Option<Error> {
        self.outage.load().as_ref().map(|outage| outage.error.clone())
    }

    /// Opens it, or gives it a newer reason. An outage is logged once, and again if it turns out to need a person.
    pub(crate) fn open(&self, error: Error, needs_a_person: bool) -> Error {
        let before = self.outage.load_full();
        let needed_a_person = before.as_ref().is_some_and(|before| before.needs_a_person);
        let needs_a_person = needed_a_person || needs_a_person;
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
    pub(crate) fn close(&self, how: &str) -> bool {
        let was_open = self.outage.swap(None).is_some();
        if was_open {
            tracing::warn!("{} has recovered, and {how}", self.name);
        }
        was_open
    }

    /// Each probe is a new connection, so they thin out when the outage lasts, or will.
    pub(crate) fn probe_pause(&self) -> Duration {
        match &*self.outage.load() {
            Some(outage) if outage.needs_a_person => LONGEST_PROBE_PAUSE,
            Some(outage) => (outage.since.elapsed() / 50).clamp(SHORTEST_PROBE_PAUSE, LONGEST_PROBE_PAUSE),
            None => Duration::ZERO,
        }
    }

    /// Logs an error that is no outage and may recur with every call, so once a minute at most.
    pub(crate) fn complain(&self, error: &Error) {
        let mut last = lock(&self.last_complaint);
        if last.is_none_or(|last| last.elapsed() > COMPLAINT_INTERVAL) {
            *last = Some(Instant::now());
            drop(last);
            tracing::error!("{error}");
        }
    }
}
