//! State that must not cross a `fork`: threads, sockets and the locks around them.

use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use once_cell::race::OnceBox;

use super::debug_by_name;

/// How many forks lie between the first process and this one. Cheaper to read than the pid.
static GENERATION: AtomicU32 = AtomicU32::new(0);

/// Changes in the child at each fork, once [`count_forks`] has been called.
#[inline]
pub(crate) fn generation() -> u32 {
    GENERATION.load(Relaxed)
}

#[cfg(unix)]
#[allow(unsafe_code)]
pub(crate) fn count_forks() {
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Relaxed);
    }
    static REGISTERED: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
    if !REGISTERED.swap(true, Relaxed) {
        // SAFETY: the handler touches one atomic, which a child may do straight after a fork.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}

#[cfg(not(unix))]
pub(crate) fn count_forks() {}

/// A value that each process makes for itself, on first use.
///
/// It takes no lock, since a lock held during a fork stays held in the child. So threads that race
/// may each make a value, and all but one are dropped.
pub struct PerProcess<T>(OnceBox<Made<T>>);

struct Made<T> {
    generation: u32,
    value: ManuallyDrop<Option<T>>,
    descendants: PerProcess<T>,
}

impl<T> Drop for Made<T> {
    fn drop(&mut self) {
        // An ancestor's value is leaked: dropping it could wait for a thread that is not here.
        if self.generation == GENERATION.load(Relaxed) {
            self.value.take();
        }
    }
}

debug_by_name!(PerProcess<T>);

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(OnceBox::new())
    }

    /// This process's value.
    #[inline]
    pub fn get_or_init(&self, make: impl Fn() -> T) -> &T {
        let own = self.0.get().filter(|made| made.generation == GENERATION.load(Relaxed));
        match own.and_then(|made| made.value.as_ref()) {
            Some(value) => value,
            None => self.find_or_make(make),
        }
    }

    /// The value of the nearest ancestor that had made one when it forked.
    pub(crate) fn inherited(&self) -> Option<&T> {
        let line = std::iter::successors(self.0.get(), |made| made.descendants.0.get());
        line.filter(|made| made.generation != generation()).last()?.value.as_ref()
    }

    #[inline(never)]
    fn find_or_make(&self, make: impl Fn() -> T) -> &T {
        let generation = GENERATION.load(Relaxed);
        let mut cell = self;
        loop {
            let made = cell.0.get_or_init(|| {
                count_forks();
                Box::new(Made { generation, value: ManuallyDrop::new(Some(make())), descendants: Self::new() })
            });
            match &*made.value {
                Some(value) if made.generation == generation => return value,
                _ => cell = &made.descendants,
            }
        }
    }
}
