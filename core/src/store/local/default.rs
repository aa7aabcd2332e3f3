//! The store of every limit that was given none: one table for a process and its workers.

use std::sync::Arc;

use once_cell::race::OnceBox;

use super::store::LocalStore;
use crate::os::family;
use crate::store::handle::Store;

pub(crate) fn store() -> Store {
    Store::of_local(local())
}

pub(crate) fn empty() {
    // Shared memory that fails has logged why.
    let _ = local().clear();
}

fn local() -> Arc<LocalStore> {
    static OF_PROCESS: OnceBox<Arc<LocalStore>> = OnceBox::new();
    thread_local!(static OF_THREAD: Arc<LocalStore> = LocalStore::of_family(0));
    if family::thread_stands_alone() {
        return OF_THREAD.with(Arc::clone);
    }
    OF_PROCESS.get_or_init(|| Box::new(LocalStore::of_family(0))).clone()
}

impl Store {
    /// The store of a limiter that was given none. Workers run the same code, so the nth limiter
    /// made at one `site` for one `subject` is the same limiter in each of them.
    pub(crate) fn default_at(site: Option<&str>, subject: &str) -> Self {
        use std::collections::HashMap;
        use std::sync::{Mutex, PoisonError};

        use super::memory::MemoryStore;
        use crate::base::text;

        static MADE: Mutex<Option<HashMap<u128, u64>>> = Mutex::new(None);
        let Some(site) = site else { return MemoryStore::new().into() };
        let origin = u128::from_le_bytes(text::digest(format!("{site}\0{subject}").as_bytes()));
        let mut made = MADE.lock().unwrap_or_else(PoisonError::into_inner);
        let count = made.get_or_insert_default().entry(origin).or_default();
        *count += 1;
        let scope = u128::from_le_bytes(text::digest(format!("{origin}\0{count}").as_bytes()));
        Self::of_local(LocalStore::of_family(scope))
    }
}
