//! Ties handles to V8's garbage collector, and tells it what they hold, so that it collects them in time.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use napi::Env;
use napi::bindgen_prelude::External;
use napi_derive::napi;
use ratewell::MemoryStore;

use crate::arguments;
use crate::handles::{self, Handle};

/// About what a policy, a limiter or a passage takes.
const BYTES_PER_HANDLE: usize = 1024;
/// Memory is reported after this many new handles, and less often if there are many stores to measure.
const HANDLES_PER_REPORT: usize = 256;

thread_local! {
    /// These grow with their keys, so they are measured each time.
    static STORES: RefCell<BTreeMap<Handle, MemoryStore>> = const { RefCell::new(BTreeMap::new()) };
    /// A row of passages has one handle for them all.
    static PASSAGES: Cell<usize> = const { Cell::new(0) };
    static UNREPORTED: Cell<usize> = const { Cell::new(0) };
    static REPORTED_BYTES: Cell<i64> = const { Cell::new(0) };
}

pub fn watch(handle: Handle, store: MemoryStore) {
    STORES.with_borrow_mut(|stores| stores.insert(handle, store));
    UNREPORTED.set(UNREPORTED.get() + HANDLES_PER_REPORT);
}

/// So many passages are reported, for as long as it lives.
pub struct Counted(usize);

impl Counted {
    pub fn new(passages: usize) -> Self {
        PASSAGES.set(PASSAGES.get() + passages);
        UNREPORTED.set(UNREPORTED.get() + passages);
        Self(passages)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        PASSAGES.set(PASSAGES.get() - self.0);
    }
}

#[napi(catch_unwind)]
pub fn release(handle: Handle) {
    STORES.with_borrow_mut(|stores| stores.remove(&handle));
    handles::release(handle);
}

pub struct Owner(Vec<Handle>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.drain(..).for_each(release);
    }
}

/// A value that releases the handles in the arguments' array when it is collected. A young collection will do, while a
/// `FinalizationRegistry` would keep all that is registered until a full one.
#[napi(catch_unwind, ts_return_type = "object")]
pub fn owner(env: &Env) -> napi::Result<External<Owner>> {
    let handles: Vec<_> = arguments::read(|mut arguments| (0..arguments.word()).map(|_| arguments.word()).collect());
    UNREPORTED.set(UNREPORTED.get() + handles.len());
    if UNREPORTED.get() >= HANDLES_PER_REPORT * (STORES.with_borrow(BTreeMap::len) / 8).max(1) {
        UNREPORTED.set(0);
        let in_stores: usize = STORES.with_borrow(|stores| stores.values().map(MemoryStore::memory_bytes).sum());
        let total = (in_stores + (handles::count() + PASSAGES.get()) * BYTES_PER_HANDLE) as i64;
        env.adjust_external_memory(total - REPORTED_BYTES.replace(total))?;
    }
    Ok(External::new(Owner(handles)))
}
