//! The store that is private to a process.

use std::fmt;
use std::sync::Arc;

use super::store::LocalStore;
use super::table::Layout;
use crate::base::clock::ManualClock;
use crate::base::error::Result;
use crate::store::handle::Store;

/// The settings of a [`MemoryStore`] or a [`SharedStore`](crate::SharedStore).
#[derive(Clone, Debug)]
pub struct MemoryOptions {
    /// How many live keys the store is sure to hold, from 1 to 10^9. Each takes under 50 bytes.
    pub max_keys: u64,
    /// The clock to judge by, in place of the system's.
    pub clock: Option<ManualClock>,
}

impl Default for MemoryOptions {
    fn default() -> Self {
        Self { max_keys: Layout::DEFAULT_MAX_KEYS, clock: None }
    }
}

/// Counters in this process's memory, which grows with the live keys up to a cap.
#[derive(Clone)]
pub struct MemoryStore(Arc<LocalStore>);

impl MemoryStore {
    /// A store for a million keys, on the system's clock.
    pub fn new() -> Self {
        Self(LocalStore::private(Layout::default(), None))
    }

    /// A store with another cap or clock.
    ///
    /// ```
    /// use ratewell::{MemoryOptions, MemoryStore};
    ///
    /// let store = MemoryStore::with_options(MemoryOptions { max_keys: 10_000, ..Default::default() })?;
    /// assert!(store.memory_bytes() < 1000);
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config) if `max_keys` is out of range.
    pub fn with_options(options: MemoryOptions) -> Result<Self> {
        Ok(Self(LocalStore::private(Layout::new(options.max_keys)?, options.clock)))
    }

    /// About how much memory it has taken: a few kilobytes for a few keys.
    pub fn memory_bytes(&self) -> usize {
        self.0.private_bytes()
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl From<MemoryStore> for Store {
    fn from(store: MemoryStore) -> Self {
        Self::of_local(store.0)
    }
}

impl From<&MemoryStore> for Store {
    fn from(store: &MemoryStore) -> Self {
        store.clone().into()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
