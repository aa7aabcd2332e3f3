//! A store on this host, which answers at once.

use std::fmt;
use std::sync::Arc;

use once_cell::race::OnceBox;

use super::table::Layout;
use super::table::Table;
use crate::algorithm::Outcome;
use crate::base::clock::ManualClock;
use crate::base::error::Result;
use crate::base::per_process::PerProcess;
use crate::os::family::open_for_server;
use crate::store::backend::{Applied, Backend};
use crate::store::operation::{Operation, Outcomes};

pub(crate) struct LocalStore {
    home: Home,
    clock: Option<ManualClock>,
}

enum Home {
    /// Mapped on first use: every other store keeps one of these in reserve.
    Private {
        table: OnceBox<Table>,
        layout: Layout,
    },
    Named {
        name: String,
        table: Table,
        fallback: Arc<LocalStore>,
    },
    /// The scope keeps the limiters that share a server's table apart.
    Server {
        scope: u128,
        fallback: Arc<LocalStore>,
    },
}

impl LocalStore {
    pub(crate) fn private(layout: Layout, clock: Option<ManualClock>) -> Arc<Self> {
        Arc::new(Self { home: Home::Private { table: OnceBox::new(), layout }, clock })
    }

    pub(super) fn named(name: &str, table: Table, fallback: Arc<Self>) -> Arc<Self> {
        Arc::new(Self { clock: fallback.clock.clone(), home: Home::Named { name: name.to_owned(), table, fallback } })
    }

    pub(super) fn of_server(scope: u128) -> Arc<Self> {
        Arc::new(Self { home: Home::Server { scope, fallback: Self::private(Layout::default(), None) }, clock: None })
    }

    #[inline(always)]
    pub(crate) fn apply_one(&self, operation: &Operation<'_>) -> Result<Outcome> {
        let (table, scope) = self.table()?;
        table.apply_one(scope, operation, self.clock())
    }

    pub(crate) fn apply_all(&self, operations: &[Operation<'_>]) -> Result<Outcomes> {
        match operations {
            [operation] => Ok(smallvec::smallvec![self.apply_one(operation)?]),
            _ => self.table().and_then(|(table, scope)| table.apply(scope, operations, self.clock())),
        }
    }

    /// Where to count when shared memory fails.
    pub(crate) fn fallback(&self) -> Option<&Arc<Self>> {
        match &self.home {
            Home::Private { .. } => None,
            Home::Named { fallback, .. } | Home::Server { fallback, .. } => Some(fallback),
        }
    }

    #[inline(always)]
    pub(crate) fn clock(&self) -> Option<&ManualClock> {
        self.clock.as_ref()
    }

    #[inline(always)]
    fn table(&self) -> Result<(&Table, u128)> {
        match &self.home {
            Home::Private { table, .. } if let Some(table) = table.get() => Ok((table, 0)),
            Home::Named { table, .. } => Ok((table, 0)),
            Home::Server { scope, .. } if let Some(table) = server_table() => Ok((table, *scope)),
            _ => self.private_table(),
        }
    }

    #[inline(never)]
    fn private_table(&self) -> Result<(&Table, u128)> {
        match &self.home {
            Home::Private { table, layout } => {
                Ok((table.get_or_try_init(|| Table::private(*layout).map(Box::new))?, 0))
            }
            Home::Named { fallback, .. } | Home::Server { fallback, .. } => fallback.table(),
        }
    }
}

impl Backend for LocalStore {
    fn apply(&self, operations: &[Operation<'_>]) -> Applied {
        Applied::Done(self.apply_all(operations))
    }

    fn ping(&self) -> Applied {
        Applied::Done(self.table().map(|_| Outcomes::new()))
    }
}

impl fmt::Debug for LocalStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.home {
            Home::Private { layout, .. } => write!(f, "MemoryStore(max_keys={})", layout.max_keys),
            Home::Named { name, .. } => write!(f, "SharedStore({name:?})"),
            Home::Server { .. } => f.write_str("Store(default)"),
        }
    }
}

#[inline(always)]
fn server_table() -> Option<&'static Table> {
    static TABLE: PerProcess<Option<Table>> = PerProcess::new();
    let open = || {
        let opened = open_for_server("counters", |name| Table::shared(name, Layout::default()))?;
        opened
            .inspect_err(|error| {
                tracing::warn!("each worker counts for itself, so limits are multiplied by their number: {error}")
            })
            .ok()
    };
    TABLE.get_or_init(open).as_ref()
}
