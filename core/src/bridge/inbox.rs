//! Answers on their way to an event loop.

use std::sync::Mutex;

use crate::base::{debug_by_name, lock};

/// Replies on their way to an event loop, which is woken once for each batch.
pub struct Inbox<T> {
    contents: Mutex<Contents<T>>,
    wake: Box<dyn Fn() + Send + Sync>,
}

struct Contents<T> {
    items: Vec<T>,
    /// The loop has been woken, or is about to take the items anyway.
    is_expected: bool,
}

debug_by_name!(Inbox<T>);

impl<T> Inbox<T> {
    /// `wake` runs on any thread, and must make the loop call [`take_after`](Self::take_after).
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self { contents: Mutex::new(Contents { items: Vec::new(), is_expected: false }), wake: Box::new(wake) }
    }

    /// Adds an item, and wakes the loop unless that is under way.
    pub fn push(&self, item: T) {
        let mut contents = lock(&self.contents);
        contents.items.push(item);
        if !std::mem::replace(&mut contents.is_expected, true) {
            drop(contents);
            (self.wake)();
        }
    }

    /// All that has arrived by the end of `work`. What that itself brings in wakes nobody.
    pub fn take_after(&self, work: impl FnOnce()) -> Vec<T> {
        lock(&self.contents).is_expected = true;
        work();
        let mut contents = lock(&self.contents);
        contents.is_expected = false;
        std::mem::take(&mut contents.items)
    }
}
