//! `Limiter`, what it hands out, and `PeriodLimit`.

use std::sync::Arc;
use std::time::Duration;

use ratewell::bridge;

use crate::call::{Context, Result, finish, start};
use crate::policy::{Policy, policies};
use crate::store::Store;
use crate::values::{self, Cost, Decision, Key, Place, Status, whole};

/// One policy, or a stack of them that admits a take only if all do.
#[derive(uniffi::Object)]
pub struct Limiter(ratewell::Limiter);

#[uniffi::export]
impl Limiter {
    #[uniffi::constructor(default(store = None, on_store_error = "local", name = None, place = ""))]
    pub fn new(
        limit: &[Arc<Policy>],
        store: Option<Arc<Store>>,
        on_store_error: &str,
        name: Option<String>,
        place: Place,
    ) -> Result<Self> {
        start();
        let mut options = ratewell::LimiterOptions::default();
        (options.store, options.on_store_error) = (store.map(|store| store.0.clone()), on_store_error.parse()?);
        (options.name, options.place) = (name, place.parse());
        finish(ratewell::Limiter::with_options(policies(limit), options).map(Self))
    }

    #[uniffi::method(default(cost = None))]
    pub fn take(&self, key: Key, cost: Option<Cost>) -> Result<Decision> {
        finish(self.0.take(key, values::cost("cost", cost)?))
    }

    #[uniffi::method(default(cost = None))]
    pub fn take_ctx(&self, context: &Context, key: Key, cost: Option<Cost>) -> Result<Decision> {
        finish(self.0.take_ctx(&context.0, key, values::cost("cost", cost)?))
    }

    #[uniffi::method(default(cost = None))]
    pub async fn take_async(&self, key: Key, cost: Option<Cost>) -> Result<Decision> {
        finish(self.0.take_async(key, values::cost("cost", cost)?).await)
    }

    pub fn peek(&self, key: Key) -> Result<Decision> {
        finish(self.0.peek(key))
    }

    /// Each policy's decision, in order.
    pub fn usage(&self, key: Key) -> Result<Vec<Decision>> {
        values::decisions(self.0.usage(key))
    }

    #[uniffi::method(default(cost = None))]
    pub fn refund(&self, key: Key, cost: Option<Cost>) -> Result<Decision> {
        finish(self.0.refund(key, values::cost("cost", cost)?))
    }

    pub fn reset(&self, key: Key) -> Result<Decision> {
        finish(self.0.reset(key))
    }

    /// Gives `key` another limit for that long, or with null ends that. Name the policy if there are several.
    #[uniffi::method(default(span = None, policy = None))]
    pub fn set_override(
        &self,
        key: &str,
        limit: Option<i64>,
        span: Option<Duration>,
        policy: Option<String>,
    ) -> Result<Vec<Decision>> {
        values::decisions(self.0.set_override(key, values::new_limit(limit, span)?, policy.as_deref()))
    }

    pub fn block(&self, key: Key, span: Duration) -> Result<Decision> {
        finish(self.0.block(key, span))
    }

    #[uniffi::method(default(cost = None))]
    pub fn reserve(&self, key: Key, cost: Option<Cost>) -> Result<Reservation> {
        finish(self.0.reserve(key, values::cost("cost", cost)?).map(Reservation))
    }

    /// How many callers in this process wait with `key`.
    pub fn waiting(&self, key: Key) -> Result<i64> {
        finish(self.0.waiting(key).map(|count| count as i64))
    }
}

/// Exports a way to enter the queue, blocking and suspending. `$patience` is its timeout where the caller gives none.
macro_rules! waits {
    (#[doc = $doc:tt] $name:ident, $name_async:ident = $core:ident, $core_async:ident, $patience:expr => $result:ty) => {
        #[uniffi::export]
        impl Limiter {
            #[doc = $doc]
            #[uniffi::method(default(cost = None, timeout = None, priority = 0, group = None))]
            pub fn $name(
                &self,
                key: Key,
                cost: Option<Cost>,
                timeout: Option<Duration>,
                priority: i32,
                group: Option<String>,
            ) -> Result<$result> {
                let options = wait_options(timeout.or($patience), priority, group);
                finish(self.0.$core(key, values::cost("cost", cost)?, options))
            }

            #[uniffi::method(default(cost = None, timeout = None, priority = 0, group = None))]
            pub async fn $name_async(
                &self,
                key: Key,
                cost: Option<Cost>,
                timeout: Option<Duration>,
                priority: i32,
                group: Option<String>,
            ) -> Result<$result> {
                let options = wait_options(timeout.or($patience), priority, group);
                finish(self.0.$core_async(key, values::cost("cost", cost)?, options).await)
            }
        }
    };
}

waits! {
    /// Waits in the queue until the cost fits, reserves it, and holds any slots. It throws at its `timeout`.
    turn, turn_async = turn, turn_async, None => Hold
}

waits! {
    /// As `turn`, for a call that holds no slot and is not settled.
    wait, wait_async = wait, wait_async, None => Decision
}

waits! {
    /// With a `timeout` it waits as `turn` does, and is refused if no room comes.
    hold, hold_async = hold_within, hold_within_async, Some(Duration::ZERO) => Hold
}

fn wait_options(timeout: Option<Duration>, priority: i32, group: Option<String>) -> ratewell::WaitOptions {
    let options = ratewell::WaitOptions::from(timeout).priority(priority);
    group.map_or(options, |group| options.group(&group))
}

/// For tests: empties the default stores, and forgets which limiters were made.
#[uniffi::export]
pub fn reset_all() {
    ratewell::reset_all();
}

/// For tests: moves the clock of the default stores forward, until `reset_all`.
#[uniffi::export]
pub fn advance_all(by: Duration) {
    ratewell::advance_all(by);
}

/// A reservation that keeps its slots until it is released, closed or collected.
#[derive(uniffi::Object)]
pub struct Hold(ratewell::Hold);

impl From<ratewell::Hold> for Hold {
    fn from(hold: ratewell::Hold) -> Self {
        Self(hold)
    }
}

#[uniffi::export]
impl Hold {
    pub fn decision(&self) -> Decision {
        ratewell::Decision::clone(&self.0).into()
    }

    pub fn settle(&self, actual: Cost) -> Result<()> {
        finish(self.0.settle(values::cost("actual", Some(actual))?))
    }

    pub fn release(&self) {
        self.0.release();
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
        finish(self.0.settle(values::cost("actual", Some(actual))?))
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
