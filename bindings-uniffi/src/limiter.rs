//! `Limiter` and `PeriodLimit`.

use std::sync::Arc;
use std::time::Duration;

use ratewell::bridge;

use crate::call::{Context, Result, finish};
use crate::policy::{Policy, policies};
use crate::store::Store;
use crate::values::{self, Cost, Decision, Status, whole};

/// One policy, or a stack of them that admits a take only if all do.
#[derive(uniffi::Object)]
pub struct Limiter(ratewell::Limiter);

#[uniffi::export]
impl Limiter {
    #[uniffi::constructor(default(store = None, on_store_error = "local"))]
    pub fn new(limit: &[Arc<Policy>], store: Option<Arc<Store>>, on_store_error: &str) -> Result<Self> {
        let limiter = ratewell::Limiter::with_options(
            policies(limit),
            ratewell::LimiterOptions { store: store.map(|store| store.0.clone()), place: None, ..Default::default() },
        )?;
        Ok(Self(limiter.on_store_error(on_store_error.parse()?)))
    }

    #[uniffi::method(default(cost = None))]
    pub fn take(&self, key: &str, cost: Option<Cost>) -> Result<Decision> {
        finish(self.0.take(key, values::cost("cost", 1, cost)?))
    }

    #[uniffi::method(default(cost = None))]
    pub fn take_ctx(&self, context: &Context, key: &str, cost: Option<Cost>) -> Result<Decision> {
        finish(self.0.take_ctx(&context.0, key, values::cost("cost", 1, cost)?))
    }

    #[uniffi::method(default(cost = None))]
    pub async fn take_async(&self, key: String, cost: Option<Cost>) -> Result<Decision> {
        finish(self.0.take_async(&key, values::cost("cost", 1, cost)?).await)
    }

    pub fn peek(&self, key: &str) -> Result<Decision> {
        finish(self.0.peek(key))
    }

    #[uniffi::method(default(cost = None))]
    pub fn refund(&self, key: &str, cost: Option<Cost>) -> Result<Decision> {
        finish(self.0.refund(key, values::cost("cost", 1, cost)?))
    }

    pub fn reset(&self, key: &str) -> Result<Decision> {
        finish(self.0.reset(key))
    }

    pub fn block(&self, key: &str, span: Duration) -> Result<Decision> {
        finish(self.0.block(key, span))
    }

    #[uniffi::method(default(cost = None))]
    pub fn reserve(&self, key: &str, cost: Option<Cost>) -> Result<Reservation> {
        finish(self.0.reserve(key, values::cost("cost", 1, cost)?).map(Reservation))
    }

    #[uniffi::method(default(cost = None, timeout = None))]
    pub fn wait(&self, key: &str, cost: Option<Cost>, timeout: Option<Duration>) -> Result<Decision> {
        finish(self.0.wait(key, values::cost("cost", 1, cost)?, timeout))
    }
}

/// A take whose charge can be corrected, once.
#[derive(uniffi::Object)]
pub struct Reservation(ratewell::Reservation);

#[uniffi::export]
impl Reservation {
    pub fn decision(&self) -> Decision {
        ratewell::Decision::clone(&self.0).into()
    }

    pub fn settle(&self, actual: Cost) -> Result<()> {
        finish(self.0.settle(values::cost("actual", 0, Some(actual))?))
    }
}

/// go-zero's: at most `quota` takes of a key in each period.
#[derive(uniffi::Object)]
pub struct PeriodLimit(ratewell::PeriodLimit);

#[uniffi::export]
impl PeriodLimit {
    #[uniffi::constructor(default(align = false, timezone = None))]
    pub fn new(
        period: Duration,
        quota: i64,
        store: &Store,
        key_prefix: &str,
        align: bool,
        timezone: Option<String>,
    ) -> Result<Self> {
        let limit = ratewell::PeriodLimit::new(period, whole("quota", 1, quota)?, &store.0, key_prefix)?;
        Ok(Self(bridge::aligned(limit, align, timezone.as_deref())?))
    }

    pub fn take(&self, key: &str) -> Result<Status> {
        finish(self.0.take(key))
    }

    pub fn take_ctx(&self, context: &Context, key: &str) -> Result<Status> {
        finish(self.0.take_ctx(&context.0, key))
    }

    pub async fn take_async(&self, key: String) -> Result<Status> {
        finish(self.0.take_async(&key).await)
    }

    pub fn peek(&self, key: &str) -> Result<Decision> {
        finish(self.0.peek(key))
    }

    pub fn reset(&self, key: &str) -> Result<Decision> {
        finish(self.0.reset(key))
    }
}
