//! The segments that belong to a family, and go when it has.
//!
//! Whichever member counts first makes the segment. A head makes a file with no name, which its
//! workers reach through `/proc`, so a lone process needs no `/dev/shm` and leaves nothing behind.
//! A worker makes one in `/dev/shm`, named after the head, because it must outlive the worker.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::MemfdFlags;

use super::directory;
use super::mapping::{Fill, Segment, VERSION, cannot_be};
use super::owner::Owner;
use crate::base::error::Result;
use crate::os::lineage::Head;
use crate::os::lock::Backoff;
use crate::os::process::{self, Process};
use crate::os::segment_info::SegmentInfo;

const LONGEST_WAIT: Duration = Duration::from_millis(200);

pub(crate) fn open_for_family(
    head: &Head,
    purpose: &str,
    len: usize,
    info: SegmentInfo,
    fill: Fill<'_>,
) -> Result<Segment> {
    let founder = Owner::founder_for(head);
    let app = head.app.as_ref().map(|app| format!("{app}-")).unwrap_or_default();
    let name = format!("{founder}-{app}{purpose}-v{VERSION}");
    let _lock = LookupLock::wait_for(&head.process);
    let heads = [Some(head.process), head.predecessor().and_then(Process::with_pid)];
    if let Some((path, _)) = heads.iter().flatten().flat_map(unnamed_segments_of).find(|(_, found)| *found == name) {
        return attach_unnamed(&path);
    }
    if let Ok(Some(made_by_a_worker)) = directory::open_existing(&name) {
        return Ok(made_by_a_worker);
    }
    if !head.is_this_process {
        remove_abandoned();
        return directory::open_named(&name, len, info, fill);
    }
    let label = format!("ratewell-{name}");
    let file = rustix::fs::memfd_create(&label, MemfdFlags::CLOEXEC);
    let file = File::from(file.map_err(|error| cannot_be("opened", Path::new(&label), error))?);
    Segment::create(file, Path::new(&label), len, info, fill)
}

/// Says that `head` goes on with its predecessor's segments, if it has one, while the two can still be linked.
pub(crate) fn take_over(head: &Head) {
    Owner::founder_for(head);
}

/// Whether this is the name of some family's segment for `purpose`.
pub(crate) fn is_for(name: &str, purpose: &str) -> bool {
    Owner::of(name).is_some() && name.ends_with(&format!("-{purpose}-v{VERSION}"))
}

/// A segment that is in use, or that somebody has named.
pub(crate) struct Found {
    pub name: String,
    /// The pid and the program of its family's head.
    pub head: Option<(u32, String)>,
    pub segment: Segment,
}

/// This user's segments whose names are `wanted`, except those of families that have ended.
pub(crate) fn find_running(wanted: impl Fn(&str) -> bool) -> Vec<Found> {
    let is_own = |process: &Process| fs::metadata(process.path("fd")).is_ok_and(|it| it.uid() == directory::user_id());
    let mut unnamed: Vec<_> = process::all().filter(is_own).flat_map(|it| unnamed_segments_of(&it)).collect();
    unnamed.retain(|(_, name)| wanted(name));
    unnamed.sort_by(|a, b| a.1.cmp(&b.1));
    unnamed.dedup_by(|a, b| a.1 == b.1);
    let unnamed = unnamed.into_iter().filter_map(|(path, name)| Some((attach_unnamed(&path).ok()?, name)));
    let named = directory::names()
        .filter(|name| wanted(name) && !is_abandoned(name))
        .filter_map(|name| Some((directory::open_existing(&name).ok()??, name)));
    let head_of = |name: &str| Owner::of(name)?.living_head().map(|head| (head.pid, head.name()));
    unnamed.chain(named).map(|(segment, name)| Found { head: head_of(&name), name, segment }).collect()
}

/// A path that opens each, and its name.
fn unnamed_segments_of(process: &Process) -> impl Iterator<Item = (PathBuf, String)> + use<> {
    process.open_files().filter_map(|(path, target)| {
        let name = target.to_str()?.strip_prefix("/memfd:ratewell-")?.trim_end_matches(" (deleted)");
        Some((path, name.to_owned()))
    })
}

fn attach_unnamed(path: &Path) -> Result<Segment> {
    Segment::attach(
        File::options().read(true).write(true).open(path).map_err(|error| cannot_be("opened", path, error))?,
        path,
    )
}

fn remove_abandoned() {
    for name in directory::names().filter(|name| is_abandoned(name)) {
        let _ = directory::remove_named(&name);
    }
}

fn is_abandoned(name: &str) -> bool {
    // Another container's processes cannot be seen, but their locks can.
    let is_unused = || {
        name.ends_with(&format!("-v{VERSION}"))
            && directory::read_named(name).is_some_and(|file| file.try_lock().is_ok())
    };
    Owner::of(name).is_some_and(|owner| owner.living_head().is_none() && (owner.is_in_sight() || is_unused()))
}

/// Members look for the segment one at a time, or a head and a worker could each make one.
struct LookupLock(File);

impl LookupLock {
    fn wait_for(head: &Process) -> Option<Self> {
        let file = File::open(head.path("")).ok()?;
        let (start, mut backoff) = (Instant::now(), Backoff::default());
        while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) && start.elapsed() < LONGEST_WAIT {
            backoff.wait();
        }
        Some(Self(file))
    }
}

impl Drop for LookupLock {
    fn drop(&mut self) {
        // Closing the file would not do, if a child has been forked meanwhile.
        let _ = self.0.unlock();
    }
}
