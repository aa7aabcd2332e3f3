//! What a process owes its remote stores when it exits. Else each run of a short job would use up a batch more than it
//! took, and a restart just after an outage would lose what had yet to be carried.

use std::sync::{Arc, Mutex, Weak};

use futures_util::future::BoxFuture;

use crate::base::lock;
use crate::base::per_process::PerProcess;

pub(super) trait FlushAtExit: Send + Sync {
    /// It ends soon if the store is down.
    fn flush(self: Arc<Self>) -> BoxFuture<'static, ()>;
}

fn registered() -> &'static Mutex<Vec<Weak<dyn FlushAtExit>>> {
    static REGISTERED: PerProcess<Mutex<Vec<Weak<dyn FlushAtExit>>>> = PerProcess::new();
    REGISTERED.get_or_init(Mutex::default)
}

/// Has it flushed when this process exits, if it is still there.
pub(super) fn register(store: Weak<dyn FlushAtExit>) {
    let mut all = lock(registered());
    all.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&store));
    all.push(store);
    #[cfg(unix)]
    handler::install();
}

#[cfg(unix)]
mod handler {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    use std::sync::{Weak, mpsc};
    use std::time::Duration;

    use futures_util::future::join_all;

    use super::{lock, registered};
    use crate::store::layers::io_thread;

    /// Within the time that servers and container runtimes allow for stopping.
    const LONGEST_WAIT: Duration = Duration::from_secs(5);

    #[allow(unsafe_code)]
    pub(super) fn install() {
        static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
        if !IS_INSTALLED.swap(true, Relaxed) {
            // SAFETY: the handler is a plain function, which uses only statics that are never dropped.
            unsafe { libc::atexit(flush) };
        }
    }

    extern "C" fn flush() {
        let all: Vec<_> = lock(registered()).iter().filter_map(Weak::upgrade).collect();
        let Some(Ok(runtime)) = (!all.is_empty()).then(io_thread::handle) else { return };
        let (done, is_done) = mpsc::channel::<()>();
        // Not on this thread, whose thread-locals are gone.
        runtime.spawn(async move {
            join_all(all.into_iter().map(|store| store.flush())).await;
            drop(done);
        });
        let _ = is_done.recv_timeout(LONGEST_WAIT);
    }
}
