//! The one background thread that does a process's Redis I/O.

use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use crate::base::error::{Error, Result};
use crate::base::per_process::PerProcess;

/// A timer that fires this late shows that this process was not running.
const STALL: Duration = Duration::from_millis(25);
/// What Redis gets to answer in, when it was this process that used up a call's time.
const GRACE: Duration = Duration::from_millis(100);

/// The runtime is Ratewell's own, so callers may use any runtime or none, and a stalled one does
/// not make Redis look slow. The thread never keeps the process alive.
pub(super) fn handle() -> Result<Handle> {
    static RUNTIME: PerProcess<Result<(Handle, oneshot::Sender<()>)>> = PerProcess::new();
    let start = || {
        let runtime =
            Builder::new_current_thread().enable_io().enable_time().thread_name("ratewell-connect").build()?;
        let (handle, (alive, dropped)) = (runtime.handle().clone(), oneshot::channel());
        std::thread::Builder::new().name("ratewell-redis".to_owned()).spawn(move || runtime.block_on(dropped))?;
        Ok((handle, alive))
    };
    let started = RUNTIME.get_or_init(|| {
        start().map_err(|error: std::io::Error| Error::store(format!("the Redis thread cannot start: {error}")))
    });
    started.as_ref().map(|(handle, _)| handle.clone()).map_err(Error::clone)
}

/// Runs `work` until `deadline`, and a little longer if this process was stalled.
pub(super) async fn until<T>(deadline: Instant, timeout: Duration, work: impl Future<Output = T>) -> Option<T> {
    let mut work = std::pin::pin!(work);
    let grace = GRACE.min(timeout);
    let deadline = deadline.max(Instant::now() + grace / 2);
    match tokio::time::timeout_at(deadline.into(), &mut work).await {
        Err(_) if deadline.elapsed() > STALL => tokio::time::timeout(grace, work).await.ok(),
        result => result.ok(),
    }
}
