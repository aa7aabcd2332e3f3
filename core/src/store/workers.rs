//! The default store: one table for all workers of a server, and a private one anywhere else.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::table::{Layout, Table, segment};
use super::{Kind, Local, MemoryStore, Store};
use crate::process::PerProcess;
use crate::{Result, text};

static SERVER_FINDER: OnceLock<fn() -> Option<u32>> = OnceLock::new();

/// Tells the core how to find the pid of the server whose worker this process is, if it is one.
/// Each process asks once or twice, on the thread of its first decision.
pub fn set_server_finder(finder: fn() -> Option<u32>) {
    let _ = SERVER_FINDER.set(finder);
}

/// Opens a segment of this process's server with `open`. `None` if there is no server to share under.
pub(crate) fn open_for_server<T>(purpose: &str, open: impl FnOnce(&str) -> Result<T>) -> Option<Result<T>> {
    let pid = SERVER_FINDER.get().and_then(|finder| finder())?;
    Some(segment::name_for_server(pid, purpose).and_then(|name| {
        segment::remove_those_of_dead_servers();
        open(&name)
    }))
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

pub(crate) struct WorkerStore {
    scope: u128,
    pub private: MemoryStore,
}

impl WorkerStore {
    #[inline(always)]
    pub(crate) fn local(&self) -> Result<Local<'_>> {
        match server_table() {
            Some(table) => Ok(Local { table, scope: self.scope, clock: None }),
            None => self.private.local(),
        }
    }
}

impl Store {
    /// The store of a limiter that was given none. Workers run the same code, so the nth limiter
    /// made at one `site` for one `subject` is the same limiter in each of them.
    #[doc(hidden)]
    pub fn default_at(site: Option<&str>, subject: &str) -> Self {
        static MADE: Mutex<Option<HashMap<u128, u64>>> = Mutex::new(None);
        let Some(site) = site else { return MemoryStore::new().into() };
        let origin = u128::from_le_bytes(text::digest(format!("{site}\0{subject}").as_bytes()));
        let mut made = MADE.lock().unwrap_or_else(PoisonError::into_inner);
        let count = made.get_or_insert_default().entry(origin).or_default();
        *count += 1;
        let scope = u128::from_le_bytes(text::digest(format!("{origin}\0{count}").as_bytes()));
        Self(Kind::Workers(Arc::new(WorkerStore { scope, private: MemoryStore::new() })))
    }
}
