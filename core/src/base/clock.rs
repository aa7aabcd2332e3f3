//! Time, as whole microseconds since the Unix epoch.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use super::error::{Error, Result};
use super::uptime;

/// An instant or a span. Redis tells time in this unit, and Lua's floats hold it exactly.
pub(crate) type Micros = u64;

pub(crate) const SECOND: Micros = 1_000_000;
pub(crate) const DAY: Micros = 86_400 * SECOND;
/// The start of the year 2200. The longest window or block from there still ends below 2^53.
const LAST_INSTANT: Micros = 7_258_118_400 * SECOND;

pub(crate) fn micros(duration: Duration) -> Micros {
    duration.as_micros().try_into().unwrap_or(Micros::MAX)
}

pub(crate) fn system_now() -> Micros {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    since_epoch.as_secs() * SECOND + Micros::from(since_epoch.subsec_micros())
}

/// The time since the host started, which is quicker to read than an `Instant`.
#[inline]
pub(crate) fn uptime() -> Micros {
    uptime::nanos() / 1000
}

/// A clock that agreed with the system's when it was started, and never steps.
#[derive(Clone, Copy)]
pub(crate) struct SteadyClock {
    /// What it would have shown when the host started. Processes that share this agree on the time.
    pub origin: Micros,
}

impl SteadyClock {
    pub(crate) fn start() -> Self {
        Self { origin: system_now().saturating_sub(uptime()) }
    }

    #[inline]
    pub(crate) fn now(self) -> Micros {
        self.origin + uptime()
    }
}

/// The time by `clock`, or by the system if there is none.
#[inline]
pub(crate) fn now(clock: Option<&ManualClock>) -> Micros {
    clock.map_or_else(system_now, ManualClock::micros)
}

/// A clock that moves only when told to, for tests. Clones show the same time.
#[derive(Clone, Debug)]
pub struct ManualClock(Arc<AtomicU64>);

impl ManualClock {
    /// A clock that stands at the given Unix time, before the year 2200.
    pub fn new(since_epoch: Duration) -> Result<Self> {
        let clock = Self(Arc::default());
        clock.shift(since_epoch.as_secs_f64())?;
        Ok(clock)
    }

    /// The clock's Unix time.
    pub fn now(&self) -> Duration {
        Duration::from_micros(self.micros())
    }

    /// Moves the clock forward, to the year 2200 at most.
    pub fn advance(&self, by: Duration) {
        self.0.update(SeqCst, SeqCst, |now| now.saturating_add(micros(by)).min(LAST_INSTANT));
    }

    /// Moves the clock by `seconds`, forward or back.
    pub fn shift(&self, seconds: f64) -> Result<()> {
        let step = (seconds * SECOND as f64).round() as i64;
        let moved =
            |now: Micros| now.checked_add_signed(step).filter(|&then| seconds.is_finite() && then <= LAST_INSTANT);
        self.0.try_update(SeqCst, SeqCst, moved).map(drop).map_err(|_| {
            Error::config(format!("a clock shows Unix seconds from 1970 to 2200; {seconds:?} takes it outside"))
        })
    }

    pub(crate) fn micros(&self) -> Micros {
        self.0.load(SeqCst)
    }
}
