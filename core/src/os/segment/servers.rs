//! The segments that belong to a server, and go when it has.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::{DIRECTORY, VERSION, file_name};
use crate::base::error::{Error, Result};

/// A pid means something only in its namespace, and only with its start time, as pids are reused.
pub(crate) fn name_for_server(pid: u32, purpose: &str) -> Result<String> {
    let (namespace, started) = namespace()
        .zip(start_time(pid))
        .ok_or_else(|| Error::store(format!("/proc does not show the server, pid {pid}")))?;
    Ok(format!("server-{namespace}-{pid}-{started}-{purpose}-v{VERSION}"))
}

pub(crate) fn remove_those_of_dead_servers() {
    let (Some(namespace), Ok(entries)) = (namespace(), fs::read_dir(DIRECTORY)) else { return };
    let prefix = file_name(&format!("server-{namespace}-"));
    for entry in entries.flatten() {
        let name = entry.file_name();
        let Some(rest) = name.to_str().and_then(|name| name.strip_prefix(&prefix)) else { continue };
        let mut numbers = rest.split('-').map_while(|part| part.parse::<u64>().ok());
        if let (Some(pid), Some(started)) = (numbers.next(), numbers.next())
            && start_time(pid as u32) != Some(started)
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}

fn namespace() -> Option<u64> {
    fs::metadata("/proc/self/ns/pid").ok().map(|metadata| metadata.ino())
}

/// Field 22 of `stat`. The second field is the command in brackets, which may hold anything.
fn start_time(pid: u32) -> Option<u64> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(19)?.parse().ok()
}
