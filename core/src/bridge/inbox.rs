//! Answers on their way to an event loop.

use std::sync::Mutex;

use super::log::lock;

/// Replies on their way from the Redis thread to an event loop, which is woken once for each batch.
pub struct Inbox<T> {
    items: Mutex<Vec<T>>,
    wake: Box<dyn Fn() + Send + Sync>,
}

impl<T> std::fmt::Debug for Inbox<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Inbox")
    }
}

impl<T> Inbox<T> {
    /// `wake` runs on any thread, and must make the loop call [`take`](Self::take).
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self { items: Mutex::default(), wake: Box::new(wake) }
    }

    /// Adds an item, and wakes the loop unless that is under way.
    pub fn push(&self, item: T) {
        let mut items = lock(&self.items);
        items.push(item);
        if items.len() == 1 {
            drop(items);
            (self.wake)();
        }
    }

    /// All that has arrived.
    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut lock(&self.items))
    }
}
