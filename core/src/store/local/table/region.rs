//! A table's memory and its locks. Holding a shard's lock is the only way to its bytes.
#![allow(unsafe_code)]

use std::sync::{Mutex, MutexGuard, PoisonError};

use memmap2::{MmapOptions, MmapRaw};

use super::layout::Layout;
use super::random_secret;
use super::shard::Shard;
use crate::base::error::{Error, Result};
use crate::os::segment::Segment;
use crate::os::segment::{Held, LOCK_BYTES};

pub(super) struct Region {
    memory: Memory,
    layout: Layout,
}

enum Memory {
    Private { map: MmapRaw, locks: Box<[PaddedLock]> },
    Shared(Segment),
}

/// Two cache lines, because processors fetch them in pairs.
#[derive(Default)]
#[repr(align(128))]
struct PaddedLock(Mutex<()>);

pub(super) struct Locked<'a> {
    region: &'a Region,
    start: usize,
    _guard: Guard<'a>,
}

#[expect(dead_code, reason = "guards act when they are dropped")]
enum Guard<'a> {
    Private(MutexGuard<'a, ()>),
    Shared(Held<'a>),
}

impl Region {
    pub(super) fn private(layout: Layout) -> Result<Self> {
        let map = MmapOptions::new().len(layout.bytes()).no_reserve_swap().map_anon();
        let map = map.map_err(|error| Error::store(format!("no memory for max_keys={}: {error}", layout.max_keys)))?;
        // With huge pages, a few keys would make the whole table resident.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::NoHugePage);
        let locks = (0..layout.shards).map(|_| PaddedLock::default()).collect();
        Ok(Self { memory: Memory::Private { map: map.into(), locks }, layout })
    }

    /// Also gives the secret that the processes share.
    pub(super) fn shared(name: &str, layout: Layout) -> Result<(Self, u128)> {
        let segment = Segment::open(name, layout.bytes(), layout.max_keys, random_secret()?, |new| {
            (0..layout.shards).try_for_each(|shard| {
                new.backing(shard * layout.stride).reserve(0, LOCK_BYTES + layout.heads_at)?;
                // SAFETY: the offset is page-aligned and reserved, and nobody else has the new segment.
                unsafe { new.init_lock(shard * layout.stride) }
            })
        })?;
        let secret = segment.secret();
        Ok((Self { memory: Memory::Shared(segment), layout }, secret))
    }

    #[inline(always)]
    pub(super) fn lock(&self, shard: usize) -> Result<Locked<'_>> {
        let start = shard * self.layout.stride;
        match &self.memory {
            Memory::Private { locks, .. } => {
                let guard = locks[shard].0.lock().unwrap_or_else(PoisonError::into_inner);
                Ok(Locked { region: self, start, _guard: Guard::Private(guard) })
            }
            Memory::Shared(segment) => {
                assert!(shard < self.layout.shards);
                // SAFETY: whoever made the segment put a lock at the start of each shard.
                let (held, holder_died) = unsafe { segment.lock(start) }?;
                let mut locked = Locked { region: self, start, _guard: Guard::Shared(held) };
                if holder_died {
                    locked.shard().recover();
                }
                Ok(locked)
            }
        }
    }
}

impl Locked<'_> {
    #[inline(always)]
    pub(super) fn shard(&mut self) -> Shard<'_> {
        let Region { memory, layout } = self.region;
        let offset = self.start + LOCK_BYTES;
        let (base, backing) = match memory {
            Memory::Private { map, .. } => (map.as_mut_ptr(), None),
            Memory::Shared(segment) => (segment.base(), Some(segment.backing(offset))),
        };
        // SAFETY: the range lies in the mapping, which outlives `self`. The lock keeps other threads
        // and processes out of it, and `&mut self` keeps this thread to one view at a time.
        let bytes = unsafe { std::slice::from_raw_parts_mut(base.add(offset), layout.stride - LOCK_BYTES) };
        Shard::view(bytes, layout, backing)
    }
}
