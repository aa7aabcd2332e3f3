//! A segment: a mapped file that starts by saying what it is.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use bytemuck::{Pod, Zeroable};
use memmap2::MmapRaw;
use rustix::fs::FallocateFlags;
use rustix::process::{Resource, getrlimit};

use crate::base::clock::Micros;
use crate::base::error::{Error, Result};
use crate::os::segment_info::SegmentInfo;

pub(super) const DIRECTORY: &str = "/dev/shm";
const MAGIC: [u8; 8] = *b"ratewell";
/// Covers the preamble, the locks, the table's layout, its fingerprints and the metrics' rows.
/// It is part of each segment's name, so that releases which differ in it can run side by side.
pub(super) const VERSION: u32 = 3;
/// The oldest that can be mapped, to be upgraded.
const OLDEST_VERSION: u32 = 2;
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
    clock_origin: Micros,
    is_upgraded: u64,
}

/// Prepares a new segment, before any other process can find it.
pub(crate) type Fill<'a> = &'a dyn Fn(&Segment) -> Result<()>;

pub(crate) struct Segment {
    file: File,
    /// The file's device and inode.
    file_id: (u64, u64),
    map: MmapRaw,
    /// What messages call it.
    path: PathBuf,
    preamble: Preamble,
    has_complained: AtomicBool,
}

impl Segment {
    /// Makes a segment of an empty file.
    pub(super) fn create(file: File, path: &Path, len: usize, info: SegmentInfo, fill: Fill<'_>) -> Result<Self> {
        let SegmentInfo { max_keys, secret, clock_origin, is_upgraded } = info;
        let file_len = (PREAMBLE_BYTES + len) as u64;
        // Going over that limit is a signal, and not an error.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < file_len) {
            return Err(failure(path, "is larger than this process's limit on file sizes"));
        }
        let (secret, is_upgraded) = (secret.to_le_bytes(), is_upgraded.into());
        let preamble = Preamble {
            magic: MAGIC,
            version: VERSION,
            lock_abi: LOCK_ABI,
            max_keys,
            secret,
            clock_origin,
            is_upgraded,
        };
        file.write_all_at(bytemuck::bytes_of(&preamble), 0)
            .and_then(|()| file.set_len(file_len))
            .map_err(|error| cannot_be("made", path, error))?;
        let segment = Self::attach(file, path)?;
        // The caller reports a failure to make the segment, so it is not logged as well.
        segment.has_complained.store(true, Relaxed);
        fill(&segment)?;
        segment.has_complained.store(false, Relaxed);
        Ok(segment)
    }

    /// Maps a segment that exists. Its user must then [check its length](Self::expect_len).
    pub(super) fn attach(file: File, path: &Path) -> Result<Self> {
        let mut preamble = Preamble::zeroed();
        if file.read_exact_at(bytemuck::bytes_of_mut(&mut preamble), 0).is_err() || preamble.magic != MAGIC {
            return Err(failure(path, "was not made by Ratewell"));
        }
        if !(OLDEST_VERSION..=VERSION).contains(&preamble.version) {
            let found = preamble.version;
            return Err(failure(path, format_args!("has layout version {found}, and this release reads {VERSION}")));
        }
        if preamble.lock_abi != LOCK_ABI {
            return Err(failure(path, "was made by a build for another C library or word size"));
        }
        // The lock says that the segment is in use, even to a process that cannot see this one.
        let _ = file.try_lock_shared();
        let map = MmapRaw::map_raw(&file).map_err(|error| cannot_be("mapped", path, error))?;
        let metadata = file.metadata().map_err(|error| cannot_be("opened", path, error))?;
        let file_id = (metadata.dev(), metadata.ino());
        Ok(Self { file, file_id, map, path: path.to_owned(), preamble, has_complained: AtomicBool::new(false) })
    }

    pub(crate) fn try_clone(&self) -> Result<Self> {
        Self::attach(self.file.try_clone().map_err(|error| cannot_be("opened", &self.path, error))?, &self.path)
    }

    /// The file may go on [beyond](Self::write_beyond) that.
    pub(crate) fn expect_len(&self, len: usize) -> Result<()> {
        if self.map.len() >= PREAMBLE_BYTES + len { Ok(()) } else { Err(failure(&self.path, "has the wrong size")) }
    }

    pub(crate) fn info(&self) -> SegmentInfo {
        let Preamble { max_keys, secret, clock_origin, is_upgraded, .. } = self.preamble;
        SegmentInfo { max_keys, secret: u128::from_le_bytes(secret), clock_origin, is_upgraded: is_upgraded != 0 }
    }

    #[inline]
    pub(crate) fn base(&self) -> *mut u8 {
        self.map.as_mut_ptr().wrapping_add(PREAMBLE_BYTES)
    }

    /// Sets memory aside before it is touched. Touching a page that `/dev/shm` has no room for is a SIGBUS.
    pub(crate) fn reserve(&self, offset: usize, len: usize) -> Result<()> {
        // A file that has no name is not held to the size of `/dev/shm`.
        if !self.path.starts_with(DIRECTORY) {
            return Ok(());
        }
        self.check_file()?;
        let (offset, len) = ((PREAMBLE_BYTES + offset) as u64, len as u64);
        rustix::io::retry_on_intr(|| rustix::fs::fallocate(&self.file, FallocateFlags::empty(), offset, len))
            .map_err(|error| self.complain(format_args!("cannot grow, as {DIRECTORY} is full ({error})")))
    }

    /// Writes past what is used through the mapping. A lack of room is then an error like any other.
    pub(crate) fn write_beyond(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.check_file()?;
        let offset = (PREAMBLE_BYTES + offset) as u64;
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < offset + bytes.len() as u64) {
            return Err(failure(&self.path, "would pass this process's limit on file sizes"));
        }
        self.file.write_all_at(bytes, offset).map_err(|error| cannot_be("written to", &self.path, error))
    }

    pub(crate) fn read_beyond(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        self.check_file()?;
        let read = self.file.read_exact_at(bytes, (PREAMBLE_BYTES + offset) as u64);
        read.map_err(|error| self.complain(format_args!("cannot be read: {error}")))
    }

    /// A program that turns itself into a daemon closes every descriptor, and this one may now be its log's.
    fn check_file(&self) -> Result<()> {
        match self.file.metadata().is_ok_and(|metadata| (metadata.dev(), metadata.ino()) == self.file_id) {
            true => Ok(()),
            false => Err(self.complain("cannot grow, as the program has closed its file")),
        }
    }

    /// Two words that start as zero, for saying what lies beyond.
    #[allow(unsafe_code)]
    #[inline]
    pub(crate) fn spare_words(&self) -> &[AtomicU64; 2] {
        // SAFETY: they end the preamble's page, which has been written to and so has its memory. Nothing else uses
        // them, and a segment is read only once its length has been checked.
        unsafe { &*self.base().sub(size_of::<[AtomicU64; 2]>()).cast() }
    }

    /// # Safety
    /// The range is reserved, and every process uses it only as atomics.
    #[allow(unsafe_code)]
    #[inline]
    pub(crate) unsafe fn words(&self, offset: usize, len: usize) -> &[AtomicU64] {
        assert!(offset.is_multiple_of(8) && PREAMBLE_BYTES + offset + len * 8 <= self.map.len());
        // SAFETY: the range is aligned and lies in the mapping, and the caller vouches for its use.
        unsafe { std::slice::from_raw_parts(self.base().add(offset).cast(), len) }
    }

    /// An error of a segment in use. The first is logged, as the caller will only fall back.
    #[cold]
    pub(super) fn complain(&self, problem: impl std::fmt::Display) -> Error {
        let error = failure(&self.path, problem);
        if !self.has_complained.swap(true, Relaxed) {
            tracing::error!("{error}; the keys affected follow on_store_error");
        }
        error
    }
}

pub(super) fn failure(path: &Path, problem: impl std::fmt::Display) -> Error {
    Error::store(format!("the shared memory segment {} {problem}", path.display()))
}

/// The system would not let the segment be `done`.
pub(super) fn cannot_be(done: &str, path: &Path, error: impl Into<io::Error>) -> Error {
    let error = error.into();
    failure(path, format_args!("cannot be {done}: {error}")).caused_by(error)
}
