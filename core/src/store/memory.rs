//! The store that is private to a process.

use std::fmt;
use std::sync::Arc;

use once_cell::race::OnceBox;

use super::Local;
use super::table::{Layout, Table};
use crate::{ManualClock, Result};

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
pub struct MemoryStore(Arc<Memory>);

struct Memory {
    /// Mapped on first use: every other store keeps one of these in reserve.
    table: OnceBox<Table>,
    layout: Layout,
    clock: Option<ManualClock>,
}

impl MemoryStore {
    /// A store for a million keys, on the system's clock.
    pub fn new() -> Self {
        Self::with_layout(Layout::default(), None)
    }

    /// A store with another cap or clock.
    pub fn with_options(options: MemoryOptions) -> Result<Self> {
        Ok(Self::with_layout(Layout::new(options.max_keys)?, options.clock))
    }

    pub(crate) fn with_layout(layout: Layout, clock: Option<ManualClock>) -> Self {
        Self(Arc::new(Memory { table: OnceBox::new(), layout, clock }))
    }

    #[inline(always)]
    pub(crate) fn local(&self) -> Result<Local<'_>> {
        let table = self.0.table.get().map_or_else(|| self.map_table(), Ok)?;
        Ok(Local { table, scope: 0, clock: self.clock() })
    }

    #[cold]
    fn map_table(&self) -> Result<&Table> {
        self.0.table.get_or_try_init(|| Table::private(self.0.layout).map(Box::new))
    }

    #[inline(always)]
    pub(crate) fn clock(&self) -> Option<&ManualClock> {
        self.0.clock.as_ref()
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MemoryStore(max_keys={})", self.0.layout.max_keys)
    }
}
