//! The server whose worker this process is.

use std::sync::OnceLock;

use super::segment;
use crate::base::error::Result;

static SERVER_FINDER: OnceLock<fn() -> Option<u32>> = OnceLock::new();

/// Tells the core how to find the pid of the server whose worker this process is, if it is one.
/// Each process asks once or twice, on the thread of its first decision.
pub fn set_server_finder(finder: fn() -> Option<u32>) {
    let _ = SERVER_FINDER.set(finder);
}

/// Opens a segment of this process's server with `open`. `None` if there is no server to share under.
pub(crate) fn open_for_server<T>(purpose: &str, open: impl FnOnce(&str) -> Result<T>) -> Option<Result<T>> {
    let pid = SERVER_FINDER.get().and_then(|finder| finder())?;
    Some(segment::name_for_server(pid, purpose).and_then(|name| {
        segment::remove_those_of_dead_servers();
        open(&name)
    }))
}
