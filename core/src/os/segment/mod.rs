//! Memory that the processes of one user share: a file in `/dev/shm`.

mod lock;
mod servers;

use std::fs::{self, File};
use std::io::{self, ErrorKind::AlreadyExists, ErrorKind::NotFound};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use bytemuck::{Pod, Zeroable};
use memmap2::MmapRaw;
use rustix::fs::{AtFlags, CWD, FallocateFlags};

pub(crate) use lock::{Held, LOCK_BYTES};
pub(crate) use servers::{name_for_server, remove_those_of_dead_servers};

use crate::base::error::{Error, Result};

const DIRECTORY: &str = "/dev/shm";
const MAGIC: [u8; 8] = *b"ratewell";
/// Covers the preamble, the table's layout, its fingerprints and the metrics' rows.
const VERSION: u32 = 1;
/// Locks are the C library's, and their bytes mean different things to different ones.
const LOCK_ABI: u32 = usize::BITS + if cfg!(target_env = "musl") { 1 } else { 0 };
const PREAMBLE_BYTES: usize = 4096;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Preamble {
    magic: [u8; 8],
    version: u32,
    lock_abi: u32,
    max_keys: u64,
    secret: [u8; 16],
}

pub(crate) struct Segment {
    file: File,
    map: MmapRaw,
    path: PathBuf,
    secret: u128,
    has_complained: AtomicBool,
}

/// Sets memory aside before it is touched. Touching a page that `/dev/shm` has no room for is a SIGBUS.
pub(crate) struct Backing<'a> {
    segment: &'a Segment,
    start: usize,
}

impl Backing<'_> {
    pub(crate) fn reserve(&self, offset: usize, len: usize) -> Result<()> {
        let offset = (PREAMBLE_BYTES + self.start + offset) as u64;
        rustix::io::retry_on_intr(|| {
            rustix::fs::fallocate(&self.segment.file, FallocateFlags::empty(), offset, len as u64)
        })
        .map_err(|error| self.segment.complain(format_args!("cannot grow, as {DIRECTORY} is full ({error})")))
    }
}

impl Segment {
    /// Opens the segment `name` of `len` bytes. If there is none, it is made and filled by `init`
    /// before it gets its name, so nobody ever sees a half-made one.
    pub(crate) fn open(
        name: &str,
        len: usize,
        max_keys: u64,
        secret: u128,
        init: impl Fn(&Self) -> Result<()>,
    ) -> Result<Self> {
        let path = path_of(name);
        let wanted =
            Preamble { magic: MAGIC, version: VERSION, lock_abi: LOCK_ABI, max_keys, secret: secret.to_le_bytes() };
        let failed = |error: io::Error| failure(&path, format_args!("cannot be opened: {error}"));
        loop {
            match open_own(&path) {
                Ok(file) => return Self::adopt(file, &path, len, &wanted),
                Err(error) if error.kind() == NotFound => {}
                Err(error) => return Err(failed(error)),
            }
            let file = File::options()
                .read(true)
                .write(true)
                .mode(0o600)
                .custom_flags(libc::O_TMPFILE)
                .open(DIRECTORY)
                .map_err(failed)?;
            file.write_all_at(bytemuck::bytes_of(&wanted), 0)
                .and_then(|()| file.set_len((PREAMBLE_BYTES + len) as u64))
                .map_err(failed)?;
            let segment = Self::adopt(file, &path, len, &wanted)?;
            // The caller reports a failure to make the segment, so it is not logged as well.
            segment.has_complained.store(true, Relaxed);
            init(&segment)?;
            segment.has_complained.store(false, Relaxed);
            let unnamed = format!("/proc/self/fd/{}", segment.file.as_raw_fd());
            match rustix::fs::linkat(CWD, unnamed, CWD, &path, AtFlags::SYMLINK_FOLLOW).map_err(io::Error::from) {
                Ok(()) => return Ok(segment),
                Err(error) if error.kind() == AlreadyExists => {}
                Err(error) => return Err(failed(error)),
            }
        }
    }

    fn adopt(file: File, path: &Path, len: usize, wanted: &Preamble) -> Result<Self> {
        let failed = |error: io::Error| failure(path, format_args!("cannot be read: {error}"));
        let mut found = Preamble::zeroed();
        let is_ours = file.read_exact_at(bytemuck::bytes_of_mut(&mut found), 0).is_ok() && found.magic == MAGIC;
        if !is_ours {
            return Err(failure(path, "was not made by Ratewell"));
        }
        if found.version != VERSION {
            return Err(failure(
                path,
                format_args!("has layout version {}, and this release reads version {VERSION}", found.version),
            ));
        }
        if found.lock_abi != LOCK_ABI {
            return Err(failure(path, "was made by a build for another C library or word size"));
        }
        if found.max_keys != wanted.max_keys {
            return Err(Error::config(format!(
                "{} was made with max_keys={}, not {}",
                path.display(),
                found.max_keys,
                wanted.max_keys
            )));
        }
        if file.metadata().map_err(failed)?.len() != (PREAMBLE_BYTES + len) as u64 {
            return Err(failure(path, "has the wrong size"));
        }
        let map = MmapRaw::map_raw(&file).map_err(failed)?;
        Ok(Self {
            file,
            map,
            path: path.to_owned(),
            secret: u128::from_le_bytes(found.secret),
            has_complained: AtomicBool::new(false),
        })
    }

    pub(crate) fn secret(&self) -> u128 {
        self.secret
    }

    #[inline]
    pub(crate) fn base(&self) -> *mut u8 {
        self.map.as_mut_ptr().wrapping_add(PREAMBLE_BYTES)
    }

    #[inline]
    pub(crate) fn backing(&self, start: usize) -> Backing<'_> {
        Backing { segment: self, start }
    }

    /// Opens a segment that is nothing but `len` counters. It stays mapped for the life of the process.
    #[allow(unsafe_code)]
    pub(crate) fn open_words(name: &str, len: usize) -> Result<&'static [AtomicU64]> {
        let bytes = len * size_of::<AtomicU64>();
        let segment = Box::leak(Box::new(Self::open(name, bytes, 0, 0, |new| new.backing(0).reserve(0, bytes))?));
        // SAFETY: the mapping is page-aligned, reserved and never unmapped, and is only used as atomics.
        Ok(unsafe { std::slice::from_raw_parts(segment.base().cast(), len) })
    }

    /// An error of a segment in use. The first is logged, as the caller will only fall back.
    #[cold]
    fn complain(&self, problem: impl std::fmt::Display) -> Error {
        let error = failure(&self.path, problem);
        if !self.has_complained.swap(true, Relaxed) {
            tracing::error!("{error}; the keys affected follow on_store_error");
        }
        error
    }
}

pub(crate) fn remove(name: &str) -> Result<()> {
    let path = path_of(name);
    match fs::remove_file(&path) {
        Err(error) if error.kind() != NotFound => Err(failure(&path, format_args!("cannot be removed: {error}"))),
        _ => Ok(()),
    }
}

/// Anyone may create files in the directory, so one is trusted only if it is plainly this user's own.
fn open_own(path: &Path) -> io::Result<File> {
    let file = File::options()
        .read(true)
        .write(true)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(path)
        .map_err(|error| {
            if error.raw_os_error() == Some(libc::ELOOP) { io::Error::other("it is a symbolic link") } else { error }
        })?;
    let metadata = file.metadata()?;
    if metadata.uid() != user_id() {
        Err(io::Error::other("it belongs to another user"))
    } else if !metadata.is_file() || metadata.nlink() > 1 {
        Err(io::Error::other("it is not a plain file with one name"))
    } else if metadata.mode() & 0o077 != 0 {
        Err(io::Error::other("other users have access to it"))
    } else {
        Ok(file)
    }
}

fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

fn file_name(name: &str) -> String {
    format!("ratewell-{}-{name}", user_id())
}

pub(crate) fn path_of(name: &str) -> PathBuf {
    Path::new(DIRECTORY).join(file_name(name))
}

fn failure(path: &Path, problem: impl std::fmt::Display) -> Error {
    Error::store(format!("the shared memory segment {} {problem}", path.display()))
}
