//! The one background thread that does a process's I/O with remote stores.

use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{io, thread};

use tokio::runtime::{Builder, Handle};
use tokio::task::JoinHandle;

use crate::base::error::{Error, Result};
use crate::base::lock;
use crate::base::per_process::PerProcess;

/// A process that is out of threads or descriptors is not asked for more on every call.
const RESTART_PAUSE: Duration = Duration::from_millis(200);

type Attempt = (Result<Handle>, Instant);

/// The runtime is Ratewell's own, so callers may use any runtime or none, and a stalled one does
/// not make Redis look slow. The thread never keeps the process alive.
pub fn handle() -> Result<Handle> {
    static LAST_START: PerProcess<Mutex<Option<Attempt>>> = PerProcess::new();
    let mut last = lock(LAST_START.get_or_init(Mutex::default));
    if let Some((handle, _)) = last.as_ref().filter(|(handle, at)| handle.is_ok() || at.elapsed() < RESTART_PAUSE) {
        return handle.clone();
    }
    let handle =
        start().map_err(|error| Error::store(format!("the Redis thread cannot start: {error}")).caused_by(error));
    let has_failed = last.replace((handle.clone(), Instant::now())).is_some();
    drop(last);
    match &handle {
        Err(error) if !has_failed => tracing::error!("{error}; limits follow on_store_error until it can"),
        Ok(_) if has_failed => tracing::warn!("the Redis thread has started"),
        _ => {}
    }
    handle
}

fn start() -> io::Result<Handle> {
    let (report, started) = mpsc::channel();
    // The runtime is built over there, because one that is dropped inside the caller's own would panic.
    thread::Builder::new().name("ratewell-redis".to_owned()).spawn(move || {
        match Builder::new_current_thread().enable_io().enable_time().build() {
            Ok(runtime) => {
                let _ = report.send(Ok(runtime.handle().clone()));
                runtime.block_on(std::future::pending())
            }
            Err(error) => drop(report.send(Err(error))),
        }
    })?;
    started.recv().map_err(io::Error::other)?
}

/// A task on the I/O thread that ends when this is dropped.
pub struct Task(pub JoinHandle<()>);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
