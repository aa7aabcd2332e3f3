//! The last step to a server: its queue, unless an event loop is submitting the transaction and will see to it.

use std::cell::RefCell;
use std::sync::Arc;

use super::batching::queued::Queued;
use super::server::Server;

pub(super) type Caught = Vec<(Arc<Server>, Queued)>;

thread_local! {
    /// Is there only during [`catch`].
    static CAUGHT: RefCell<Option<Caught>> = const { RefCell::new(None) };
}

pub(super) fn dispatch(server: &Arc<Server>, queued: Queued) {
    let mut queued = Some(queued);
    // A thread that is ending may still drop a hold.
    let _ = CAUGHT.try_with(|caught| {
        if let Some(caught) = &mut *caught.borrow_mut() {
            caught.extend(queued.take().map(|queued| (server.clone(), queued)));
        }
    });
    if let Some(queued) = queued {
        server.enqueue(queued);
    }
}

/// Adds to `caught` all that `submit` dispatches on this thread, through whatever layers lie between.
pub(super) fn catch<T>(caught: &mut Caught, submit: impl FnOnce() -> T) -> T {
    struct Catching<'a>(&'a mut Caught);
    impl Drop for Catching<'_> {
        fn drop(&mut self) {
            *self.0 = CAUGHT.take().unwrap_or_default();
        }
    }
    CAUGHT.set(Some(std::mem::take(caught)));
    let _catching = Catching(caught);
    submit()
}
