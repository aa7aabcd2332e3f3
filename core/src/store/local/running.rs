//! The tables that this user's other processes are counting in.

use super::shared;
use super::store::{FAMILY_PURPOSE, LocalStore};
use super::table::Table;
use crate::os::segment;
use crate::store::handle::Store;

/// Each that has counted something, with its server's pid and program, or its name. Opening one joins no family.
pub(crate) fn running_stores() -> Vec<(Option<u32>, String, Store)> {
    let is_table = |name: &str| shared::name_of(name).is_some() || segment::is_for(name, FAMILY_PURPOSE);
    let mut servers: Vec<_> = segment::find_running(is_table)
        .into_iter()
        .filter_map(|found| {
            let (pid, name) = match found.head {
                Some((pid, program)) => (Some(pid), program),
                None => (None, shared::name_of(&found.name)?.to_owned()),
            };
            let store = LocalStore::named(&name, Table::over(found.segment).ok()?, None);
            (!store.counters().is_empty()).then(|| (pid, name, Store::of_local(store)))
        })
        .collect();
    servers.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
    servers
}
