//! The tables that this user's other processes are counting in.

use std::sync::Arc;

use super::shared;
use super::store::{FAMILY_PURPOSE, LocalStore};
use super::table::Table;
use crate::os::segment;
use crate::store::handle::Store;

/// A server's default store, or a shared store.
pub(crate) struct RunningServer {
    /// That of the server's main process. A shared store has none.
    pub pid: Option<u32>,
    /// The server's program, without its arguments, or the shared store's name.
    pub name: String,
    pub store: Arc<LocalStore>,
}

impl RunningServer {
    pub(crate) fn to_store(&self) -> Store {
        Store::of_local(self.store.clone())
    }
}

/// Opens each without joining its family.
pub(crate) fn running_servers() -> Vec<RunningServer> {
    let is_table = |name: &str| shared::name_of(name).is_some() || segment::is_for(name, FAMILY_PURPOSE);
    let mut servers: Vec<_> = segment::find_running(is_table)
        .into_iter()
        .filter_map(|found| {
            let (pid, name) = match found.head {
                Some((pid, program)) => (Some(pid), program),
                None => (None, shared::name_of(&found.name)?.to_owned()),
            };
            let store = LocalStore::named(&name, Table::over(found.segment).ok()?, None);
            Some(RunningServer { pid, name, store })
        })
        .collect();
    servers.sort_by(|a, b| (a.pid, &a.name).cmp(&(b.pid, &b.name)));
    servers
}
