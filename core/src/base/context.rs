//! A caller's deadline and cancellation.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::error::{Error, ErrorKind, Result};

/// How long a blocked thread goes without asking its host whether it was interrupted.
pub(crate) const INTERRUPT_INTERVAL: Duration = Duration::from_millis(50);

/// Ends a blocking call at a deadline, or when any thread [cancels](Context::cancel) it.
/// Clones are cancelled together.
#[derive(Clone, Debug)]
pub struct Context {
    deadline: Option<Instant>,
    cancellation: Option<Arc<Cancellation>>,
    interrupted: Option<fn() -> bool>,
}

#[derive(Debug, Default)]
struct Cancellation {
    cancelled: AtomicBool,
    sleepers: Mutex<Vec<Thread>>,
}

impl Cancellation {
    fn sleepers(&self) -> MutexGuard<'_, Vec<Thread>> {
        self.sleepers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Default for Context {
    fn default() -> Self {
        Self::new()
    }
}

impl Context {
    /// The context of a call that was given none.
    pub(crate) const UNBOUNDED: Self = Self { deadline: None, cancellation: None, interrupted: None };

    /// A context that ends only when it is cancelled.
    pub fn new() -> Self {
        Self { cancellation: Some(Arc::default()), ..Self::UNBOUNDED }
    }

    /// A context that also ends `timeout` from now.
    pub fn with_timeout(timeout: Duration) -> Self {
        Self { deadline: Instant::now().checked_add(timeout), ..Self::new() }
    }

    /// A context that also counts as cancelled once `interrupted` says so: Ctrl-C, in Python.
    pub(crate) fn interruptible(self, interrupted: fn() -> bool) -> Self {
        Self { interrupted: Some(interrupted), ..self }
    }

    /// Ends every call that waits under this context, and all later ones.
    pub fn cancel(&self) {
        if let Some(cancellation) = &self.cancellation {
            cancellation.cancelled.store(true, SeqCst);
            cancellation.sleepers().iter().for_each(Thread::unpark);
        }
    }

    /// The error with which this context has ended, if it has.
    pub fn check(&self) -> Result<()> {
        self.check_with(self.interrupted)
    }

    fn check_with(&self, interrupted: Option<fn() -> bool>) -> Result<()> {
        let cancelled = self.cancellation.as_ref().is_some_and(|it| it.cancelled.load(SeqCst));
        if cancelled || interrupted.is_some_and(|interrupted| interrupted()) {
            Err(Error::new(ErrorKind::Cancelled, "the call was cancelled"))
        } else if self.time_left().is_some_and(|left| left.is_zero()) {
            Err(Error::new(ErrorKind::DeadlineExceeded, "the call's deadline passed"))
        } else {
            Ok(())
        }
    }

    /// The time until the deadline, if there is one.
    pub fn time_left(&self) -> Option<Duration> {
        self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))
    }

    /// Whether a call must be able to end at any moment, and so cannot block in a socket read.
    pub(crate) fn is_bounded(&self) -> bool {
        self.cancellation.is_some()
    }

    /// Parks the thread until `ready` yields. Whoever makes it ready unparks the thread.
    pub(crate) fn park_until<T>(&self, mut ready: impl FnMut() -> Option<T>) -> Result<T> {
        let sleeper = thread::current();
        if let Some(cancellation) = &self.cancellation {
            cancellation.sleepers().push(sleeper.clone());
        }
        let first_look = Instant::now() + INTERRUPT_INTERVAL;
        let result = loop {
            if let Some(value) = ready() {
                break Ok(value);
            }
            let now = Instant::now();
            // Asking the host takes its lock, which a quick call should not wait for.
            if let Err(ended) = self.check_with(self.interrupted.filter(|_| now >= first_look)) {
                break Err(ended);
            }
            let next_look = self.interrupted.map(|_| now + INTERRUPT_INTERVAL);
            match [self.deadline, next_look].into_iter().flatten().min() {
                Some(wake) => thread::park_timeout(wake.saturating_duration_since(now)),
                None => thread::park(),
            }
        };
        if let Some(cancellation) = &self.cancellation {
            cancellation.sleepers().retain(|other| other.id() != sleeper.id());
        }
        result
    }
}
