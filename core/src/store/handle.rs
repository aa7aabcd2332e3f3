//! The type that stands for any store.

use std::fmt;
use std::sync::{Arc, Weak};

use super::backend::Backend;
use super::call::Call;
use super::catalog::Catalog;
use super::local::store::LocalStore;
use crate::base::clock::ManualClock;
use crate::base::error::Result;

/// Any store. Converts from a [`MemoryStore`](crate::MemoryStore), a [`SharedStore`](crate::SharedStore) or a
/// `RedisStore`, or from a reference to one. Clones share their state.
#[derive(Clone)]
pub struct Store {
    /// The store itself, or the mirror of a remote one.
    local: Arc<LocalStore>,
    remote: Option<Arc<dyn Backend>>,
    catalog: Option<Arc<dyn Catalog>>,
}

impl Store {
    pub(crate) fn of_local(local: Arc<LocalStore>) -> Self {
        Self { local, remote: None, catalog: None }
    }

    #[cfg(feature = "redis")]
    pub(crate) fn of_remote(remote: Arc<dyn Backend>, catalog: Arc<dyn Catalog>, mirror: Arc<LocalStore>) -> Self {
        Self { local: mirror, remote: Some(remote), catalog: Some(catalog) }
    }

    /// Checks that the store can count, now. An app may call it at start-up.
    ///
    /// ```
    /// ratewell::Store::from(ratewell::MemoryStore::new()).ping()?;
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Store`](crate::ErrorKind::Store), with the reason why it cannot.
    pub fn ping(&self) -> Result<()> {
        self.begin_ping().wait()
    }

    /// As [`ping`](Self::ping), without blocking.
    pub async fn ping_async(&self) -> Result<()> {
        self.begin_ping().wait_async().await
    }

    pub(crate) fn begin_ping(&self) -> Call<()> {
        self.catalog().map_or_else(|| Call::Ready(self.local.access().map(drop)), Catalog::ping)
    }

    /// Whether calls wait on the network.
    #[inline]
    pub fn is_remote(&self) -> bool {
        self.remote.is_some()
    }

    pub(crate) fn is_default(&self) -> bool {
        self.as_local().is_some_and(LocalStore::is_default)
    }

    /// Clones of a store have one address, which no other store can get while this is kept.
    pub(crate) fn identity(&self) -> Weak<dyn Backend> {
        Arc::downgrade(&self.remote.clone().unwrap_or_else(|| self.local.clone()))
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        self.remote.as_deref().unwrap_or(&*self.local)
    }

    /// The store itself, or this host's copy of a remote one.
    #[inline]
    pub(super) fn on_this_host(&self) -> &LocalStore {
        &self.local
    }

    /// Only a remote store has one.
    #[inline]
    pub(crate) fn catalog(&self) -> Option<&dyn Catalog> {
        self.catalog.as_deref()
    }

    /// The store by its own type if it is on this host, so that a take can be inlined.
    #[inline]
    pub(crate) fn as_local(&self) -> Option<&LocalStore> {
        self.remote.is_none().then_some(&self.local)
    }

    /// Where to count when a store in shared memory fails. A remote store sees to that itself.
    pub(crate) fn fallback(&self) -> Option<&Arc<LocalStore>> {
        self.as_local()?.fallback()
    }

    pub(crate) fn clock(&self) -> Option<&ManualClock> {
        self.local.clock()
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.catalog() {
            Some(remote) => remote.fmt(f),
            None => self.local.fmt(f),
        }
    }
}

impl From<&Store> for Store {
    fn from(store: &Store) -> Self {
        store.clone()
    }
}
