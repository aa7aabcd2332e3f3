//! Policies and their builders.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use ratewell::{KeyBy, bridge};

use crate::call::Result;
use crate::values::whole;

/// One limit. Start from an algorithm and refine: each step checks its input and returns a new policy.
#[derive(PartialEq, Eq, Hash, uniffi::Object)]
#[uniffi::export(Display, Eq, Hash)]
pub struct Policy(ratewell::Policy);

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub fn policies(policies: &[Arc<Policy>]) -> Vec<ratewell::Policy> {
    policies.iter().map(|policy| policy.0.clone()).collect()
}

/// The policies of a rate string such as "10/second; 1000/day".
#[uniffi::export]
pub fn rates(text: &str) -> Result<Vec<Arc<Policy>>> {
    Ok(ratewell::Policy::parse(text)?.into_iter().map(|policy| Arc::new(Policy(policy))).collect())
}

#[uniffi::export]
impl Policy {
    #[uniffi::constructor]
    pub fn token_bucket(limit: i64, window: Duration) -> Result<Self> {
        Ok(Self(ratewell::Policy::token_bucket(whole("limit", 0, limit)?, window)?))
    }

    #[uniffi::constructor]
    pub fn leaky_bucket(limit: i64, window: Duration) -> Result<Self> {
        Ok(Self(ratewell::Policy::leaky_bucket(whole("limit", 0, limit)?, window)?))
    }

    #[uniffi::constructor]
    pub fn fixed_window(limit: i64, window: Duration) -> Result<Self> {
        Ok(Self(ratewell::Policy::fixed_window(whole("limit", 0, limit)?, window)?))
    }

    #[uniffi::constructor]
    pub fn sliding_window(limit: i64, window: Duration) -> Result<Self> {
        Ok(Self(ratewell::Policy::sliding_window(whole("limit", 0, limit)?, window)?))
    }

    #[uniffi::constructor]
    pub fn sliding_log(limit: i64, window: Duration) -> Result<Self> {
        Ok(Self(ratewell::Policy::sliding_log(whole("limit", 0, limit)?, window)?))
    }

    #[uniffi::constructor(default(lease = None))]
    pub fn concurrent(limit: i64, lease: Option<Duration>) -> Result<Self> {
        let policy = ratewell::Policy::concurrent(whole("limit", 0, limit)?)?;
        Ok(Self(lease.into_iter().try_fold(policy, ratewell::Policy::lease)?))
    }

    #[uniffi::constructor(default(timezone = None))]
    pub fn calendar(limit: i64, unit: &str, timezone: Option<String>) -> Result<Self> {
        Ok(Self(ratewell::Policy::calendar(whole("limit", 0, limit)?, unit.parse()?, timezone.as_deref())?))
    }

    #[uniffi::method(default(timezone = None))]
    pub fn align(&self, timezone: Option<String>) -> Result<Self> {
        Ok(Self(self.0.clone().align(timezone.as_deref())?))
    }

    pub fn burst(&self, burst: i64) -> Result<Self> {
        Ok(Self(self.0.clone().burst(bridge::burst(burst as f64)?)?))
    }

    pub fn named(&self, name: &str) -> Result<Self> {
        Ok(Self(self.0.clone().named(name)?))
    }

    #[uniffi::method(default(key_header = None))]
    pub fn key_by(&self, key_type: &str, key_header: Option<String>) -> Result<Self> {
        Ok(Self(self.0.clone().key_by(KeyBy::parse(key_type, key_header.as_deref())?)))
    }

    /// Null lifts the ceiling.
    pub fn address_ceiling(&self, allowances: Option<i64>) -> Result<Self> {
        let allowances = allowances.map(|count| whole("addressCeiling", 1, count)).transpose()?;
        Ok(Self(self.0.clone().address_ceiling(allowances)?))
    }

    pub fn message(&self, message: &str) -> Self {
        Self(self.0.clone().message(message))
    }

    pub fn headers(&self, headers: HashMap<String, String>) -> Result<Self> {
        Ok(Self(self.0.clone().headers(headers)?))
    }

    pub fn cost(&self, cost: i64) -> Result<Self> {
        Ok(Self(self.0.clone().cost(whole("cost", 0, cost)?)?))
    }

    pub fn methods(&self, methods: &[String]) -> Result<Self> {
        Ok(Self(self.0.clone().methods(methods)?))
    }

    pub fn exempt_networks(&self, networks: &[String]) -> Result<Self> {
        Ok(Self(self.0.clone().exempt_networks(networks)?))
    }

    pub fn max_delay(&self, longest: Duration) -> Result<Self> {
        Ok(Self(self.0.clone().max_delay(longest)?))
    }

    pub fn block_for(&self, span: Duration) -> Result<Self> {
        Ok(Self(self.0.clone().block_for(span)?))
    }

    pub fn count_failures(&self, success: &[i32]) -> Result<Self> {
        Ok(Self(self.0.clone().success(success.iter().map(i32::to_string))?))
    }

    /// As `countFailures`, from statuses, classes ("2xx") and ranges ("200-299").
    pub fn success(&self, success: &[String]) -> Result<Self> {
        Ok(Self(self.0.clone().success(success)?))
    }

    pub fn shadow(&self) -> Self {
        Self(self.0.clone().shadow(true))
    }

    /// Lets a process take a busy key's units from Redis in batches. For a fixed window or a calendar.
    pub fn prefetch(&self) -> Result<Self> {
        Ok(Self(self.0.clone().prefetch()?))
    }

    pub fn algorithm(&self) -> String {
        self.0.settings().algorithm
    }

    pub fn limit(&self) -> i64 {
        self.0.settings().limit.cast_signed()
    }

    /// Null for a calendar and for slots.
    pub fn window(&self) -> Option<Duration> {
        self.0.settings().window
    }

    pub fn name(&self) -> Option<String> {
        self.0.settings().name
    }
}
