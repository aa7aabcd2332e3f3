//! A store on this host, which answers at once.

use std::fmt;
use std::sync::Arc;

use once_cell::race::OnceBox;

use super::replica::{Changes, Replica};
use super::table::{Access, Layout, NotedKey, Table};
use crate::algorithm::outcome::Outcome;
use crate::base::clock::{self, ManualClock, Micros};
use crate::base::error::Result;
use crate::os::per_family::PerFamily;
use crate::os::{family, serverless};
use crate::store::backend::{Backend, Reply};
use crate::store::call::Call;
use crate::store::note::CounterNote;
use crate::store::operation::{Operation, Outcomes};
use crate::store::records::index::Index;

/// What the segment of a family's table is called.
pub(super) const FAMILY_PURPOSE: &str = "counters";

pub(crate) struct LocalStore {
    home: Home,
    /// Keeps the mirrors in a family's table apart from each other and from the default store, whose scope is 0.
    scope: u64,
    clock: Option<ManualClock>,
    replica: Replica,
}

enum Home {
    /// Made on first use: every other store keeps one of these in reserve.
    Private {
        table: OnceBox<Table>,
        layout: Layout,
    },
    Named {
        name: String,
        table: Box<Table>,
        fallback: Arc<LocalStore>,
    },
    /// The one table of this process and its workers. The fallback serves a thread that stands alone, too.
    Family {
        fallback: Arc<LocalStore>,
        stands_alone: bool,
    },
}

impl LocalStore {
    fn new(home: Home, scope: u64, clock: Option<ManualClock>) -> Arc<Self> {
        Arc::new(Self { home, scope, clock, replica: Replica::new() })
    }

    pub(crate) fn private(layout: Layout, clock: Option<ManualClock>) -> Arc<Self> {
        Self::new(Home::Private { table: OnceBox::new(), layout }, 0, clock)
    }

    pub(super) fn named(name: &str, table: Table, clock: Option<ManualClock>) -> Arc<Self> {
        let fallback = Self::private(table.layout(), clock.clone());
        Self::new(Home::Named { name: name.to_owned(), table: Box::new(table), fallback }, 0, clock)
    }

    pub(super) fn of_family(scope: u64) -> Arc<Self> {
        let fallback = Self::private(Layout::default(), None);
        Self::new(Home::Family { fallback, stands_alone: family::thread_stands_alone() }, scope, None)
    }

    /// Where a family counts while the remote store called `identity` is failing. A manual clock is one
    /// process's, and then so is the mirror.
    #[cfg(feature = "redis")]
    pub(crate) fn mirror(identity: &str, clock: Option<ManualClock>) -> Arc<Self> {
        match clock {
            Some(_) => Self::private(Layout::default(), clock),
            None => Self::of_family(crate::base::text::number_digest(identity) as u64 | 1),
        }
    }

    pub(crate) fn apply_all(&self, operations: &[Operation<'_>]) -> Result<Outcomes> {
        let mut outcomes = Outcomes::from_elem(Outcome::fresh(0), operations.len());
        self.apply_into(operations, &mut outcomes).map(|()| outcomes)
    }

    #[inline(always)]
    pub(crate) fn apply_into(&self, operations: &[Operation<'_>], outcomes: &mut [Outcome]) -> Result<()> {
        self.access()?.apply(operations, outcomes)
    }

    /// Where to count when shared memory fails.
    pub(crate) fn fallback(&self) -> Option<&Arc<Self>> {
        match &self.home {
            Home::Private { .. } => None,
            Home::Named { fallback, .. } | Home::Family { fallback, .. } => Some(fallback),
        }
    }

    #[inline]
    pub(crate) fn clock(&self) -> Option<&ManualClock> {
        self.clock.as_ref()
    }

    pub(crate) fn is_default(&self) -> bool {
        matches!(self.home, Home::Family { .. }) && self.scope == 0
    }

    /// Keys that were refused, blocked or past half their allowance: up to a few hundred; the fullest stay.
    pub(crate) fn busy_keys(&self) -> Vec<NotedKey> {
        self.access().map(Access::busy_keys).unwrap_or_default()
    }

    pub(crate) fn note_key_text(&self, operation: &Operation<'_>, outcome: &Outcome, text: &str) {
        self.access().into_iter().for_each(|access| access.note_key_text(operation, outcome, text));
    }

    pub(crate) fn key_texts(&self, keys: &[&str]) -> Vec<Option<String>> {
        self.table().map_or_else(|_| vec![None; keys.len()], |table| table.key_texts(keys))
    }

    /// Its blocks and overrides, if it has ever had any.
    #[inline(always)]
    pub(crate) fn records(&self) -> Option<&Index> {
        let is_behind = |table: &Table| table.journal().is_some_and(|journal| self.replica.is_behind(journal));
        if !matches!(self.home, Home::Private { .. }) && self.table().is_ok_and(is_behind) {
            self.catch_up();
        }
        self.replica.index()
    }

    #[cold]
    fn catch_up(&self) {
        if let Some(journal) = self.table().ok().and_then(Table::journal) {
            self.replica.catch_up(journal, self.scope, self.wall_time());
        }
    }

    pub(crate) fn add_records(&self, changes: &Changes) -> Result<()> {
        let add = |journal| self.replica.add(changes, journal, self.scope, self.wall_time());
        // A remote store has them safe, so if the workers cannot share a copy, each keeps its own.
        add(self.table()?.journal()).or_else(|error| if changes.bookmark.is_some() { add(None) } else { Err(error) })
    }

    pub(crate) fn count_records(&self) -> usize {
        self.replica.count(self.wall_time())
    }

    /// How far the records of a remote store have been copied.
    #[cfg(feature = "redis")]
    pub(crate) fn bookmark(&self) -> Option<Arc<String>> {
        self.records();
        self.replica.bookmark()
    }

    /// The Unix time by which records end.
    pub(crate) fn wall_time(&self) -> Micros {
        clock::now(self.clock()) + if self.is_default() { self.table().map_or(0, Table::ahead) } else { 0 }
    }

    /// The counters that processes have used of late, by fingerprint. A private store lists none.
    pub(crate) fn counters(&self) -> Vec<(u128, CounterNote)> {
        self.table().map(Table::counters).unwrap_or_default()
    }

    /// Forgets every key of its table.
    pub(super) fn clear(&self) -> Result<()> {
        self.fallback().map_or(Ok(()), |fallback| fallback.clear())?;
        self.replica.add(&Changes { is_whole: true, ..Changes::default() }, None, self.scope, 0)?;
        match &self.home {
            Home::Private { table, .. } => table.get().map_or(Ok(()), Table::clear),
            _ => self.table()?.clear(),
        }
    }

    pub(super) fn advance(&self, by: Micros) {
        self.table().iter().for_each(|table| table.advance(by));
    }

    pub(super) fn private_bytes(&self) -> usize {
        match &self.home {
            Home::Private { table, .. } => size_of::<Self>() + table.get().map_or(0, Table::private_bytes),
            _ => size_of::<Self>(),
        }
    }

    #[inline(always)]
    pub(crate) fn access(&self) -> Result<Access<'_>> {
        Ok(Access { table: self.table()?, scope: self.scope, clock: self.clock() })
    }

    #[inline(always)]
    fn table(&self) -> Result<&Table> {
        match &self.home {
            Home::Private { table, .. } => table.get().map_or_else(|| self.private_table(), Ok),
            Home::Named { table, .. } => Ok(table),
            Home::Family { stands_alone, .. } => {
                if self.is_default() {
                    serverless::warn_of_counting_alone();
                }
                (!stands_alone).then(family_table).flatten().map_or_else(|| self.private_table(), Ok)
            }
        }
    }

    #[inline(never)]
    fn private_table(&self) -> Result<&Table> {
        match &self.home {
            Home::Private { table, layout } => table.get_or_try_init(|| Table::private(*layout).map(Box::new)),
            Home::Named { fallback, .. } | Home::Family { fallback, .. } => fallback.table(),
        }
    }
}

impl Backend for LocalStore {
    fn apply(&self, operations: &[Operation<'_>], _: bool) -> Call<Reply> {
        Call::Ready(self.apply_all(operations).map(Reply::from))
    }
}

impl fmt::Debug for LocalStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.home {
            Home::Private { layout, .. } => write!(f, "MemoryStore(max_keys={})", layout.max_keys),
            Home::Named { name, .. } => write!(f, "SharedStore({name:?})"),
            Home::Family { .. } => f.write_str("Store(default)"),
        }
    }
}

#[inline]
fn family_table() -> Option<&'static Table> {
    static TABLE: PerFamily<Table> = PerFamily::new();
    TABLE.get_or_open(|| {
        let opened = Table::of_family(FAMILY_PURPOSE);
        if let Err(error) = &opened
            && family::is_worker_process()
        {
            tracing::warn!("each worker counts for itself, so limits are multiplied by their number: {error}");
        }
        opened.ok()
    })
}
