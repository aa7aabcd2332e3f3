//! The default store: one table for all workers of a server, and a private one anywhere else.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use super::memory::MemoryStore;
use super::store::LocalStore;
use crate::base::text;
use crate::store::handle::Store;

impl Store {
    /// The store of a limiter that was given none. Workers run the same code, so the nth limiter
    /// made at one `site` for one `subject` is the same limiter in each of them.
    pub(crate) fn default_at(site: Option<&str>, subject: &str) -> Self {
        static MADE: Mutex<Option<HashMap<u128, u64>>> = Mutex::new(None);
        let Some(site) = site else { return MemoryStore::new().into() };
        let origin = u128::from_le_bytes(text::digest(format!("{site}\0{subject}").as_bytes()));
        let mut made = MADE.lock().unwrap_or_else(PoisonError::into_inner);
        let count = made.get_or_insert_default().entry(origin).or_default();
        *count += 1;
        let scope = u128::from_le_bytes(text::digest(format!("{origin}\0{count}").as_bytes()));
        Self::of_local(LocalStore::of_server(scope))
    }
}
