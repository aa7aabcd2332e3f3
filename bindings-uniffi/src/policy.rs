//! Policies and their builders.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ratewell::{IntoPolicies, KeyBy, bridge};

use crate::call::Result;
use crate::values::whole;

/// One limit. Start from an algorithm and refine: each step checks its input and returns a new policy.
#[derive(uniffi::Object)]
pub struct Policy(ratewell::Policy);

pub fn policies(policies: &[Arc<Policy>]) -> Vec<ratewell::Policy> {
    policies.iter().map(|policy| policy.0.clone()).collect()
}

/// The policies of a rate string such as "10/second; 1000/day".
#[uniffi::export]
pub fn rates(text: &str) -> Result<Vec<Arc<Policy>>> {
    Ok(text.into_policies()?.into_iter().map(|policy| Arc::new(Policy(policy))).collect())
}

#[uniffi::export]
impl Policy {
    #[uniffi::constructor]
    pub fn token_bucket(limit: i64, window: Duration) -> Result<Self> {
        Ok(Self(ratewell::Policy::token_bucket(whole("limit", 1, limit)?, window)?))
    }

    #[uniffi::constructor]
    pub fn leaky_bucket(limit: i64, window: Duration) -> Result<Self> {
        Ok(Self(ratewell::Policy::leaky_bucket(whole("limit", 1, limit)?, window)?))
    }

    #[uniffi::constructor]
    pub fn fixed_window(limit: i64, window: Duration) -> Result<Self> {
        Ok(Self(ratewell::Policy::fixed_window(whole("limit", 1, limit)?, window)?))
    }

    #[uniffi::constructor]
    pub fn sliding_window(limit: i64, window: Duration) -> Result<Self> {
        Ok(Self(ratewell::Policy::sliding_window(whole("limit", 1, limit)?, window)?))
    }

    #[uniffi::constructor(default(timezone = None))]
    pub fn calendar(limit: i64, unit: &str, timezone: Option<String>) -> Result<Self> {
        Ok(Self(ratewell::Policy::calendar(whole("limit", 1, limit)?, unit.parse()?, timezone.as_deref())?))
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

    pub fn message(&self, message: &str) -> Self {
        Self(self.0.clone().message(message))
    }

    pub fn headers(&self, headers: HashMap<String, String>) -> Result<Self> {
        Ok(Self(self.0.clone().headers(headers)?))
    }

    pub fn cost(&self, cost: i64) -> Result<Self> {
        Ok(Self(self.0.clone().cost(whole("cost", 1, cost)?)?))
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
        let statuses = success.iter().map(|&status| whole("success", 0, status.into())).collect::<Result<Vec<_>>>()?;
        Ok(Self(self.0.clone().count_failures(statuses)?))
    }

    pub fn shadow(&self) -> Self {
        Self(self.0.clone().shadow(true))
    }
}
