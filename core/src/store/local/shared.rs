//! The store that processes on one host open by name.

use std::fmt;
use std::sync::Arc;

use super::memory::MemoryOptions;
use super::store::LocalStore;
use super::table::Layout;
use super::table::Table;
use crate::base::error::{Error, Result};
use crate::base::text::quote;
use crate::os::segment;
use crate::store::handle::Store;

const LONGEST_NAME: usize = 128;

/// Counters in shared memory, for every process of one user on one Linux host. They outlive the
/// processes, until the host restarts or the store is [removed](SharedStore::remove).
#[derive(Clone)]
pub struct SharedStore(Arc<LocalStore>);

impl SharedStore {
    /// Opens the store of this name, and creates it if it is the first to ask.
    pub fn open(name: &str) -> Result<Self> {
        Self::with_options(name, MemoryOptions::default())
    }

    /// As [`open`](Self::open). Every process must ask for the same `max_keys`.
    pub fn with_options(name: &str, options: MemoryOptions) -> Result<Self> {
        let layout = Layout::new(options.max_keys)?;
        let table = Table::shared(&segment_name(name)?, layout)?;
        Ok(Self(LocalStore::named(name, table, LocalStore::private(layout, options.clock))))
    }

    /// Deletes the store of this name, if there is one. Processes that have it open keep the old one.
    pub fn remove(name: &str) -> Result<()> {
        segment::remove(&segment_name(name)?)
    }
}

fn segment_name(name: &str) -> Result<String> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte);
    if name.is_empty() || name.len() > LONGEST_NAME || !name.bytes().all(is_plain) {
        return Err(Error::config(format!(
            "a shared store's name is 1 to {LONGEST_NAME} letters, digits, dots, colons, dashes or underscores, not {}",
            quote(name)
        )));
    }
    Ok(format!("store-{name}"))
}

impl From<SharedStore> for Store {
    fn from(store: SharedStore) -> Self {
        Self::of_local(store.0)
    }
}

impl From<&SharedStore> for Store {
    fn from(store: &SharedStore) -> Self {
        store.clone().into()
    }
}

impl fmt::Debug for SharedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
