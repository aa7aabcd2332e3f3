//! Tells V8 what its small objects hold here, so that it collects them in time.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use napi::Env;
use napi_derive::napi;
use ratewell::MemoryStore;

use crate::handles::{self, Handle};

/// About what a policy, a limiter or a passage takes.
const BYTES_PER_HANDLE: usize = 1024;

thread_local! {
    /// These grow with their keys, so they are measured each time.
    static STORES: RefCell<BTreeMap<Handle, MemoryStore>> = const { RefCell::new(BTreeMap::new()) };
    static REPORTED: Cell<i64> = const { Cell::new(0) };
}

pub fn watch(handle: Handle, store: MemoryStore) {
    STORES.with_borrow_mut(|stores| stores.insert(handle, store));
}

#[napi(catch_unwind)]
pub fn release(handle: Handle) {
    STORES.with_borrow_mut(|stores| stores.remove(&handle));
    handles::release(handle);
}

/// Gives the number of stores that it had to measure.
#[napi(catch_unwind)]
pub fn report_memory(env: &Env) -> napi::Result<u32> {
    let (count, bytes) =
        STORES.with_borrow(|stores| (stores.len(), stores.values().map(MemoryStore::memory_bytes).sum::<usize>()));
    let total = (bytes + handles::count() * BYTES_PER_HANDLE) as i64;
    env.adjust_external_memory(total - REPORTED.replace(total))?;
    Ok(count as u32)
}
