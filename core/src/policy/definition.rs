//! One limit, and the builders that refine it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;

use super::duration::{format_duration, per};
use super::fields::{KeyBy, Methods, Refusal, parse_network};
use crate::algorithm::{Algorithm, Alignment, CalendarUnit, Quota};
use crate::base::clock::Micros;
use crate::base::error::{Error, Result};
use crate::base::range;
use crate::base::text::quote;

const LONGEST_NAME: usize = 256;

/// One limit. Start from an algorithm and refine; each step checks what it is given.
///
/// ```
/// # use std::time::Duration;
/// # use ratewell::{KeyBy, Policy};
/// let policy = Policy::token_bucket(100, Duration::from_secs(60))?.burst(20)?.named("api")?.key_by(KeyBy::ApiKey);
/// # Ok::<(), ratewell::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Policy {
    pub(crate) quota: Quota,
    pub(crate) name: Option<String>,
    pub(crate) key_by: Option<KeyBy>,
    pub(crate) refusal: Refusal,
    pub(crate) cost: u64,
    pub(crate) methods: Methods,
    pub(crate) exempt_networks: Vec<IpNet>,
    pub(crate) max_delay: Option<Micros>,
    pub(crate) block_for: Micros,
    /// Set if only failures count: the response statuses that are refunded.
    pub(crate) success: Option<Vec<u16>>,
    pub(crate) shadow: bool,
}

impl Policy {
    pub(crate) fn new(algorithm: Algorithm, limit: u64, window: Duration) -> Result<Self> {
        let limit = range::units("limit", 1, limit)?;
        let window = range::span("window", window)?;
        Ok(Self {
            quota: Quota { algorithm, limit, capacity: limit, window, alignment: None },
            name: None,
            key_by: None,
            refusal: Refusal::default(),
            cost: 1,
            methods: Methods::default(),
            exempt_networks: Vec::new(),
            max_delay: None,
            block_for: 0,
            success: None,
            shadow: false,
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

    /// `limit` in each day, week or month of `timezone`, or of the system's zone.
    pub fn calendar(limit: u64, unit: CalendarUnit, timezone: Option<&str>) -> Result<Self> {
        Self::fixed_window(limit, Duration::from_micros(unit.usual_length()))?.aligned(Some(unit), timezone)
    }

    /// Ends a fixed window on multiples of its length in `timezone`, or in the system's zone.
    pub fn align(self, timezone: Option<&str>) -> Result<Self> {
        let unit = self.quota.alignment.as_ref().and_then(|alignment| alignment.unit);
        self.aligned(unit, timezone)
    }

    fn aligned(mut self, unit: Option<CalendarUnit>, timezone: Option<&str>) -> Result<Self> {
        if !matches!(self.quota.algorithm, Algorithm::FixedWindow | Algorithm::Period) {
            return Err(self.needs("align", Algorithm::FixedWindow));
        }
        self.quota.alignment = Some(Arc::new(Alignment::new(self.quota.window, unit, timezone)?));
        Ok(self)
    }

    /// A token bucket's capacity; 0 means the limit. Other algorithms ignore it.
    pub fn burst(mut self, burst: u64) -> Result<Self> {
        let Quota { algorithm, limit, window, .. } = self.quota;
        let capacity = if burst == 0 { limit } else { range::units("burst", 1, burst)? };
        if algorithm == Algorithm::TokenBucket {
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
        if name.trim().is_empty() || name.len() > LONGEST_NAME {
            return Err(Error::config(format!(
                "name must be 1 to {LONGEST_NAME} bytes and not blank, not {}",
                quote(name)
            )));
        }
        self.name = Some(name.to_owned());
        Ok(self)
    }

    /// What tells one HTTP client from another. Unset, it is the app's own key or else the IP.
    pub fn key_by(mut self, key_by: KeyBy) -> Self {
        self.key_by = Some(key_by);
        self
    }

    /// The body of a 429. A JSON object or array is sent as JSON.
    pub fn message(mut self, message: &str) -> Self {
        self.refusal.set_message(message);
        self
    }

    /// Adds headers to a 429.
    pub fn headers<N: AsRef<str>, V: AsRef<str>>(mut self, headers: impl IntoIterator<Item = (N, V)>) -> Result<Self> {
        for (name, value) in headers {
            self.refusal.add_header(name.as_ref(), value.as_ref())?;
        }
        Ok(self)
    }

    /// What a take costs when the caller states no cost.
    pub fn cost(mut self, cost: u64) -> Result<Self> {
        self.cost = range::units("cost", 1, cost)?;
        Ok(self)
    }

    /// Applies the policy only to these HTTP methods. HEAD counts as GET.
    pub fn methods(mut self, methods: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        self.methods = Methods::parse(methods)?;
        Ok(self)
    }

    /// Lifts the policy for HTTP clients in these networks, such as `10.0.0.0/8`.
    pub fn exempt_networks(mut self, networks: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        self.exempt_networks =
            networks.into_iter().map(|it| parse_network("exempt_networks", it.as_ref())).collect::<Result<_>>()?;
        Ok(self)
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
        Ok(self)
    }

    /// Counts only failed HTTP requests: each is charged first, and refunded if its status is in
    /// `success` or the handler says that it succeeded.
    pub fn count_failures(mut self, success: impl IntoIterator<Item = u64>) -> Result<Self> {
        let status = |code: u64| match code {
            100..=599 => Ok(code as u16),
            _ => Err(Error::config(format!("success must list HTTP statuses from 100 to 599, not {code}"))),
        };
        self.success = Some(success.into_iter().map(status).collect::<Result<_>>()?);
        Ok(self)
    }

    /// Counts and reports what the policy would refuse, and refuses nothing.
    pub fn shadow(mut self, shadow: bool) -> Self {
        self.shadow = shadow;
        self
    }

    /// `100/minute`, `10/5s` or `1000/month`.
    pub(crate) fn rate(&self) -> String {
        let unit = self.quota.alignment.as_ref().and_then(|alignment| alignment.unit);
        let span = unit.map_or_else(|| per(self.quota.window), |unit| unit.name().to_owned());
        format!("{}/{span}", self.quota.limit)
    }

    fn needs(&self, field: &str, algorithm: Algorithm) -> Error {
        Error::config(format!("{field} needs a {}, not a {}", algorithm.name(), self.quota.algorithm.name()))
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.quota.algorithm.name(), self.rate())?;
        if self.quota.capacity != self.quota.limit {
            write!(f, ", burst {}", self.quota.capacity)?;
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
        if self.shadow {
            f.write_str(", shadow")?;
        }
        Ok(())
    }
}
