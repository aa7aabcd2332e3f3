//! A family is a process and its workers, and theirs. It counts in one default store and one set of metrics.

use std::cell::Cell;
use std::str::FromStr;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::segment::{self, Head};
use crate::base::error::{Error, Result};
use crate::base::per_process::{PerProcess, generation};
use crate::base::text::{choose, quote};

/// What only a language's runtime knows about a process or a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// This process works for its parent.
    Worker,
    /// This process runs tests, and shares nothing with its parent.
    TestWorker,
    /// This thread runs a copy of the app, as a worker process would.
    WorkerThread,
    /// This thread runs tests, and shares nothing with other threads.
    TestThread,
}

impl FromStr for Role {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        let roles = [
            ("worker", Self::Worker),
            ("test-worker", Self::TestWorker),
            ("worker-thread", Self::WorkerThread),
            ("test-thread", Self::TestThread),
        ];
        choose("a role", word, &roles)
    }
}

// Kept as pids, so that a forked child learns its parent's role and does not take it for its own.
static DECLARED_WORKER: AtomicU32 = AtomicU32::new(0);
static DECLARED_ALONE: AtomicU32 = AtomicU32::new(0);

thread_local! {
    static THREAD_ROLE: Cell<Option<(Role, u64)>> = const { Cell::new(None) };
}

/// Says what this process or thread is, before it counts anything. Saying it again changes nothing.
pub fn declare_role(role: Role) {
    static THREADS: AtomicU64 = AtomicU64::new(1);
    match role {
        Role::Worker => {
            if DECLARED_WORKER.swap(std::process::id(), Relaxed) != std::process::id() {
                // The first count may come only after the head's predecessor has gone.
                let head = Head::find(std::process::id(), DECLARED_ALONE.load(Relaxed));
                head.filter(|_| !stands_alone()).inspect(segment::take_over);
            }
        }
        Role::TestWorker => DECLARED_ALONE.store(std::process::id(), Relaxed),
        Role::WorkerThread | Role::TestThread => {
            let member = THREAD_ROLE.get().map_or_else(|| THREADS.fetch_add(1, Relaxed), |(_, member)| member);
            THREAD_ROLE.set(Some((role, member)));
        }
    }
}

/// Whether other copies of the app count with this one. False in a family's head, though it counts with them too.
pub(crate) fn is_worker() -> bool {
    match THREAD_ROLE.get() {
        Some((role, _)) => role == Role::WorkerThread && !is_switched_off(),
        None => is_worker_process(),
    }
}

/// Which copy of the app in this process is calling: 0, unless a thread has declared a role.
pub(crate) fn thread_member() -> u64 {
    THREAD_ROLE.get().map_or(0, |(_, member)| member)
}

pub(crate) fn is_worker_process() -> bool {
    match head() {
        Some(head) => !head.is_this_process,
        None => {
            let is_declared = DECLARED_WORKER.load(Relaxed) == std::process::id();
            (is_declared || generation() > 0 || std::env::var_os("pm_id").is_some()) && !stands_alone()
        }
    }
}

/// Whether this thread has a default store and metrics of its own.
pub(crate) fn thread_stands_alone() -> bool {
    THREAD_ROLE.get().is_some_and(|(role, _)| role == Role::TestThread || is_switched_off())
}

/// Whether this process shares nothing with its parent, whatever their kinship.
pub(super) fn stands_alone() -> bool {
    is_switched_off() || DECLARED_ALONE.load(Relaxed) == std::process::id()
}

/// `None` where the system does not show its processes.
pub(super) fn head() -> Option<&'static Head> {
    // A role may be declared after the first question, so there is an answer for each set of roles.
    static HEADS: [PerProcess<Option<Head>>; 4] = [const { PerProcess::new() }; 4];
    let (worker, alone) = (DECLARED_WORKER.load(Relaxed), DECLARED_ALONE.load(Relaxed));
    let roles = usize::from(worker != 0) + 2 * usize::from(alone != 0);
    HEADS[roles].get_or_init(|| if is_switched_off() { Head::alone() } else { Head::find(worker, alone) }).as_ref()
}

fn is_switched_off() -> bool {
    static IS_OFF: PerProcess<bool> = PerProcess::new();
    *IS_OFF.get_or_init(|| {
        let value = std::env::var("RATEWELL_FAMILY").unwrap_or_default();
        let is_off = value.trim().eq_ignore_ascii_case("off");
        if !is_off && !value.is_empty() {
            tracing::error!("RATEWELL_FAMILY can only be \"off\", so {} is ignored", quote(&value));
        }
        is_off
    })
}
