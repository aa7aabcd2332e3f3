//! One limit, and the builders that say how it counts. Those that concern HTTP are in `requests`.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;

use super::duration::{format_duration, per};
use super::fields::{KeyBy, Methods, Refusal};
use crate::algorithm::action::Holder;
use crate::algorithm::quota::LONGEST_LOG;
use crate::algorithm::{Algorithm, Alignment, CalendarUnit, Quota, Take};
use crate::base::clock::{self, Micros};
use crate::base::error::{Error, Result};
use crate::base::range;
use crate::base::text::quote;

const LONGEST_NAME: usize = 256;
const USUAL_LEASE: Duration = Duration::from_secs(30);
const USUAL_ADDRESS_CEILING: u64 = 10;

/// One limit. Start from an algorithm and refine it.
///
/// ```
/// # use std::time::Duration;
/// # use ratewell::{KeyBy, Policy};
/// let policy = Policy::token_bucket(100, Duration::from_secs(60))?.burst(20)?.named("api")?.key_by(KeyBy::ApiKey);
/// # Ok::<(), ratewell::Error>(())
/// ```
///
/// # Errors
/// Each step checks what it is given, and fails with a [`Config`](crate::ErrorKind::Config) error that names the
/// cause. A limit or a cost is from 0 to 10^12, and a span of time from 1 ms to 5 years. A limit of 0 refuses
/// everything.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Policy {
    pub(crate) quota: Quota,
    pub(crate) name: Option<String>,
    pub(crate) key_by: Option<KeyBy>,
    pub(crate) refusal: Refusal,
    pub(crate) cost: u64,
    pub(crate) methods: Methods,
    pub(crate) exempt_networks: Vec<IpNet>,
    /// How many allowances one address gets across all the keys that it can invent.
    pub(crate) address_ceiling: Option<u64>,
    pub(crate) max_delay: Option<Micros>,
    pub(crate) block_for: Micros,
    /// Set if only failures count: the response statuses that are refunded, in order.
    pub(crate) success: Option<Vec<u16>>,
    pub(crate) shadow: bool,
    pub(crate) prefetch: bool,
}

impl Policy {
    pub(crate) fn new(algorithm: Algorithm, limit: u64, window: Duration) -> Result<Self> {
        let span_name = if algorithm == Algorithm::Concurrent { "lease" } else { "window" };
        let quota = Quota::new(algorithm, range::units("limit", 0, limit)?, range::span(span_name, window)?);
        if quota.keeps_entries() && limit > LONGEST_LOG {
            let cure = if quota.holds_slots() { "" } else { "; a sliding-window can have any" };
            let name = algorithm.name();
            return Err(Error::config(format!("the limit of a {name} policy is at most 10,000, not {limit}{cure}")));
        }
        Ok(Self {
            quota,
            name: None,
            key_by: None,
            refusal: Refusal::default(),
            cost: 1,
            methods: Methods::default(),
            exempt_networks: Vec::new(),
            address_ceiling: Some(USUAL_ADDRESS_CEILING),
            max_delay: None,
            block_for: 0,
            success: None,
            shadow: false,
            prefetch: false,
        })
    }

    /// A bucket that starts full and refills continuously at `limit / window`.
    pub fn token_bucket(limit: u64, window: Duration) -> Result<Self> {
        Self::new(Algorithm::TokenBucket, limit, window)
    }

    /// A bucket that holds `limit`, drains at `limit / window`, and tells each caller its
    /// [delay](crate::Decision::delay).
    pub fn leaky_bucket(limit: u64, window: Duration) -> Result<Self> {
        Self::new(Algorithm::LeakyBucket, limit, window)
    }

    /// `limit` in a window that starts at a key's first admitted take.
    pub fn fixed_window(limit: u64, window: Duration) -> Result<Self> {
        Self::new(Algorithm::FixedWindow, limit, window)
    }

    /// `limit` in the last `window`, estimated from two weighted counters.
    pub fn sliding_window(limit: u64, window: Duration) -> Result<Self> {
        Self::new(Algorithm::SlidingWindow, limit, window)
    }

    /// Exactly `limit` in any span of one `window`. It remembers each take, so the limit is at most 10,000.
    pub fn sliding_log(limit: u64, window: Duration) -> Result<Self> {
        Self::new(Algorithm::SlidingLog, limit, window)
    }

    /// `limit` in each day, week or month of `timezone`, or of the system's zone.
    pub fn calendar(limit: u64, unit: CalendarUnit, timezone: Option<&str>) -> Result<Self> {
        Self::fixed_window(limit, Duration::from_micros(unit.usual_length()))?.aligned(Some(unit), timezone)
    }

    /// `limit` at once, up to 10,000. Each holds a slot until it is done: see [`hold`](crate::Limiter::hold).
    pub fn concurrent(limit: u64) -> Result<Self> {
        Self::new(Algorithm::Concurrent, limit, USUAL_LEASE)
    }

    /// How long a slot outlasts a holder that has died or cannot reach the store: 30 s unless set. A holder
    /// that runs keeps its slot for as long as it likes.
    pub fn lease(mut self, lease: Duration) -> Result<Self> {
        if !self.quota.holds_slots() {
            return Err(self.needs("lease", Algorithm::Concurrent));
        }
        self.quota.window = range::span("lease", lease)?;
        Ok(self)
    }

    /// Ends a fixed window on multiples of its length in `timezone`, or in the system's zone.
    pub fn align(self, timezone: Option<&str>) -> Result<Self> {
        let unit = self.calendar_unit();
        self.aligned(unit, timezone)
    }

    fn aligned(mut self, unit: Option<CalendarUnit>, timezone: Option<&str>) -> Result<Self> {
        if !matches!(self.quota.algorithm, Algorithm::FixedWindow | Algorithm::Period) {
            return Err(self.needs("align", Algorithm::FixedWindow));
        }
        self.quota.alignment = Some(Arc::new(Alignment::new(self.quota.window, unit, timezone)?));
        Ok(self)
    }

    /// A token bucket's capacity; 0 means the limit. Other algorithms ignore it, and so does a limit of 0.
    pub fn burst(mut self, burst: u64) -> Result<Self> {
        let Quota { algorithm, limit, window, .. } = self.quota;
        let capacity = if burst == 0 { limit } else { range::units("burst", 1, burst)? };
        if algorithm == Algorithm::TokenBucket && limit > 0 {
            if u128::from(capacity) * u128::from(window) > u128::from(range::CENTURY) * u128::from(limit) {
                return Err(Error::config(format!(
                    "burst {burst} would take over 100 years to refill at {}",
                    self.rate()
                )));
            }
            self.quota.capacity = capacity;
        }
        Ok(self)
    }

    /// Names the policy. Policies of one name, algorithm and window share their counters, whatever
    /// their limits.
    pub fn named(mut self, name: &str) -> Result<Self> {
        check_name(name, LONGEST_NAME)?;
        self.name = Some(name.to_owned());
        Ok(self)
    }

    /// What a take costs when the caller states no cost.
    pub fn cost(mut self, cost: u64) -> Result<Self> {
        self.cost = range::units("cost", 0, cost)?;
        Ok(self.with_quota_in_step())
    }

    /// Makes a leaky bucket refuse a take whose delay would be longer, and makes middleware hold
    /// each request for its delay.
    pub fn max_delay(mut self, longest: Duration) -> Result<Self> {
        if self.quota.algorithm != Algorithm::LeakyBucket {
            return Err(self.needs("max_delay", Algorithm::LeakyBucket));
        }
        self.max_delay = Some(if longest.is_zero() { 0 } else { range::span("max_delay", longest)? });
        Ok(self)
    }

    /// Locks a key out for this long once it goes over.
    pub fn block_for(mut self, span: Duration) -> Result<Self> {
        self.block_for = if span.is_zero() { 0 } else { range::span("block_for", span)? };
        self.with_quota_in_step().checked_for_prefetch()
    }

    /// Counts and reports what the policy would refuse, and refuses nothing.
    pub fn shadow(mut self, shadow: bool) -> Self {
        self.shadow = shadow;
        self
    }

    /// Lets a process take a busy key's units from Redis in batches, and serve them from memory. It never admits
    /// more than the limit. On other stores it changes nothing.
    ///
    /// ```
    /// # use std::time::Duration;
    /// let everybody = ratewell::Policy::fixed_window(1_000_000, Duration::from_secs(60))?.prefetch()?;
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config), unless it is a fixed window or a calendar, without
    /// [`block_for`](Self::block_for).
    pub fn prefetch(self) -> Result<Self> {
        Self { prefetch: true, ..self }.checked_for_prefetch()
    }

    fn checked_for_prefetch(self) -> Result<Self> {
        if self.prefetch && self.quota.algorithm != Algorithm::FixedWindow {
            let needs = self.needs("prefetch", Algorithm::FixedWindow);
            return Err(Error::config(format!(
                "{needs}, which makes room again while a batch is held, and so would admit too much"
            )));
        }
        if self.prefetch && self.block_for > 0 {
            return Err(Error::config(
                "prefetch cannot go with block_for: a key could be locked out while another process holds its units",
            ));
        }
        Ok(self)
    }

    /// The same policy with another limit, and its burst in proportion.
    pub(crate) fn scaled_to(&self, limit: u64) -> Self {
        let Quota { limit: old_limit, capacity, .. } = self.quota;
        let limit = if self.quota.keeps_entries() { limit.min(LONGEST_LOG) } else { limit };
        let scaled = (u128::from(capacity) * u128::from(limit)).checked_div(old_limit.into()).unwrap_or(limit.into());
        // A take of the usual cost that fitted before must not become impossible.
        let least = self.cost.max(1).min(capacity).min(limit);
        let capacity = (scaled.min(range::MAX_UNITS.into()) as u64).max(least);
        Self { quota: Quota { limit, capacity, ..self.quota.clone() }, ..self.clone() }
    }

    /// Passes on to the arithmetic what it needs to know of the other fields.
    pub(super) fn with_quota_in_step(mut self) -> Self {
        self.quota.usual_cost = self.cost;
        self.quota.lockout = if self.success.is_some() { self.block_for } else { 0 };
        self
    }

    #[inline]
    pub(crate) fn take(&self, cost: u64) -> Take {
        let holder = if self.quota.holds_slots() { new_holder() } else { 0 };
        Take { max_delay: self.max_delay, block_for: self.block_for, shadow: self.shadow, holder, ..Take::of(cost) }
    }

    pub(super) fn calendar_unit(&self) -> Option<CalendarUnit> {
        self.quota.alignment.as_ref().and_then(|alignment| alignment.unit)
    }

    /// `100/minute`, `10/5s`, `1000/month` or `4 at once`.
    pub(crate) fn rate(&self) -> String {
        let limit = self.quota.limit;
        match self.calendar_unit() {
            Some(unit) => format!("{limit}/{}", unit.name()),
            None if self.quota.holds_slots() => format!("{limit} at once"),
            None => format!("{limit}/{}", per(self.quota.window)),
        }
    }

    fn needs(&self, field: &str, algorithm: Algorithm) -> Error {
        let [wanted, given] = [algorithm, self.quota.algorithm].map(|algorithm| match algorithm {
            Algorithm::Concurrent => "concurrent policy",
            other => other.name(),
        });
        Error::config(format!("{field} needs a {wanted}, not a {given}"))
    }
}

pub(crate) fn check_name(name: &str, longest: usize) -> Result<()> {
    if name.trim().is_empty() || name.len() > longest {
        return Err(Error::config(format!("name must be 1 to {longest} bytes and not blank, not {}", quote(name))));
    }
    Ok(())
}

/// Drawn from the system each time, as a generator's state would be copied by a fork or a snapshot.
#[inline(never)]
fn new_holder() -> Holder {
    getrandom::u64().map_or_else(|_| clock::system_now(), |random| random >> 11)
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.quota.algorithm.name(), self.rate())?;
        if self.quota.capacity != self.quota.limit {
            write!(f, ", burst {}", self.quota.capacity)?;
        }
        if self.quota.holds_slots() {
            write!(f, ", lease {}", format_duration(self.quota.window))?;
        }
        if let Some(alignment) = &self.quota.alignment {
            write!(f, ", aligned to {}", alignment.zone_name.as_deref().unwrap_or("local time"))?;
        }
        if self.cost != 1 {
            write!(f, ", cost {}", self.cost)?;
        }
        if let Some(longest) = self.max_delay {
            write!(f, ", delays up to {}", format_duration(longest))?;
        }
        if self.block_for > 0 {
            write!(f, ", blocks for {}", format_duration(self.block_for))?;
        }
        if self.success.is_some() {
            f.write_str(", failures only")?;
        }
        for network in &self.exempt_networks {
            write!(f, ", except {network}")?;
        }
        if self.prefetch {
            f.write_str(", prefetched")?;
        }
        if self.shadow {
            f.write_str(", shadow")?;
        }
        Ok(())
    }
}
