//! The stores, and the clock that tests give them.

use std::sync::Arc;
use std::time::Duration;

use ratewell::{MemoryOptions, MemoryStore, RedisOptions, RedisStore, SharedStore, bridge};

use crate::call::{Result, finish, start};
use crate::values::whole;

/// A clock that moves only when told to, for tests. It tells Unix seconds.
#[derive(uniffi::Object)]
pub struct ManualClock(ratewell::ManualClock);

#[uniffi::export]
impl ManualClock {
    #[uniffi::constructor]
    pub fn new(unix_seconds: f64) -> Result<Self> {
        Ok(Self(ratewell::ManualClock::new(bridge::seconds("unixSeconds", unix_seconds)?)?))
    }

    pub fn advance(&self, seconds: f64) -> Result<()> {
        Ok(self.0.shift(seconds)?)
    }

    pub fn now(&self) -> f64 {
        self.0.now().as_secs_f64()
    }
}

/// Where counters live.
#[derive(uniffi::Object)]
pub struct Store(pub ratewell::Store);

impl Store {
    fn of(store: impl Into<ratewell::Store>) -> Self {
        start();
        Self(store.into())
    }
}

fn memory_options(clock: Option<Arc<ManualClock>>, max_keys: Option<i64>) -> Result<MemoryOptions> {
    let mut options = MemoryOptions::default();
    options.max_keys = max_keys.map_or(Ok(options.max_keys), |max_keys| whole("maxKeys", 1, max_keys))?;
    options.clock = clock.map(|clock| clock.0.clone());
    Ok(options)
}

#[uniffi::export]
impl Store {
    #[uniffi::constructor(default(clock = None, max_keys = None))]
    pub fn memory(clock: Option<Arc<ManualClock>>, max_keys: Option<i64>) -> Result<Self> {
        Ok(Self::of(MemoryStore::with_options(memory_options(clock, max_keys)?)?))
    }

    #[uniffi::constructor(default(clock = None, max_keys = None))]
    pub fn shared(name: &str, clock: Option<Arc<ManualClock>>, max_keys: Option<i64>) -> Result<Self> {
        Ok(Self::of(SharedStore::with_options(name, memory_options(clock, max_keys)?)?))
    }

    #[uniffi::constructor(default(prefix = None, timeout = None, clock = None))]
    pub fn redis(
        url: &str,
        prefix: Option<String>,
        timeout: Option<Duration>,
        clock: Option<Arc<ManualClock>>,
    ) -> Result<Self> {
        let mut options = RedisOptions::default();
        options.prefix = prefix.unwrap_or(options.prefix);
        options.timeout = timeout.unwrap_or(options.timeout);
        options.clock = clock.map(|clock| clock.0.clone());
        Ok(Self::of(RedisStore::with_options(url, options)?))
    }

    /// Throws unless the store can count, now.
    pub fn ping(&self) -> Result<()> {
        finish(self.0.ping())
    }
}

#[uniffi::export]
pub fn remove_shared_store(name: &str) -> Result<()> {
    Ok(SharedStore::remove(name)?)
}
