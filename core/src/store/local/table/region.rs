//! A table's memory and its locks. Holding a shard's lock is the only way to its bytes.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut, Range};
use std::slice::from_raw_parts_mut;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize, compiler_fence};

use memmap2::{MmapMut, MmapOptions};
use once_cell::race::OnceBox;

use super::layout::{BLOCK, CACHE_LINE, LOCK_BYTES, Layout, ShardLayout};
use super::note_table::{CounterNotes, KEY_SET_WORDS, KeyNotes, NoteTable, Set};
use super::shard::Shard;
use crate::base::error::{Error, Result};
use crate::os::lock::{ForkSafeGuard, ForkSafeLock};
use crate::os::segment::{RobustGuard, Segment};

const FIRST_CAPACITY: usize = 4;
/// Beyond this a private shard has a mapping of its own, whose pages cost nothing until they are touched.
const LARGEST_ON_HEAP: usize = 256;

pub(super) struct Region {
    memory: Memory,
    pub layout: Layout,
}

enum Memory {
    Private { shards: Box<[PrivateShard]>, sets: Box<[OnceBox<Set<KEY_SET_WORDS>>]>, bytes: AtomicUsize },
    Shared(Segment),
}

/// Two cache lines, because processors fetch them in pairs.
#[repr(align(128))]
struct PrivateShard {
    lock: ForkSafeLock,
    /// One pointer, so that a fork finds the old storage or the new one, and never a mixture.
    storage: UnsafeCell<Option<Box<Storage>>>,
}

// SAFETY: the storage is only reached under the lock.
unsafe impl Sync for PrivateShard {}

struct Storage {
    layout: ShardLayout,
    bytes: Bytes,
}

enum Bytes {
    Heap(Box<[u64]>),
    /// And the offset at which the shard starts.
    Mapped(MmapMut, usize),
}

/// A shard, for as long as its lock is held.
pub(super) struct Locked<'a> {
    shard: Shard<'a>,
    pub region: &'a Region,
    index: usize,
    _guard: Guard<'a>,
}

enum Guard<'a> {
    Private { _held: ForkSafeGuard<'a> },
    Shared { _held: RobustGuard<'a> },
}

impl Region {
    pub(super) fn private(layout: Layout) -> Self {
        let shards = (0..layout.shards).map(|_| PrivateShard { lock: ForkSafeLock::new(), storage: None.into() });
        let sets = (0..layout.key_sets).map(|_| OnceBox::new()).collect();
        let bytes = AtomicUsize::new(layout.shards * size_of::<PrivateShard>());
        Self { memory: Memory::Private { shards: shards.collect(), sets, bytes }, layout }
    }

    /// Sets up a segment that is being made.
    pub(super) fn fill(new: &Segment) -> Result<()> {
        let layout = Layout::new(new.info().max_keys)?;
        new.reserve(layout.notes_at(), layout.bytes() - layout.notes_at())?;
        (0..layout.shards).try_for_each(|shard| {
            new.reserve(shard * layout.stride, LOCK_BYTES + layout.shard.heads_at)?;
            // SAFETY: the offset starts a cache line that is reserved, and nobody else has the new segment.
            unsafe { new.init_lock(shard * layout.stride) }
        })
    }

    /// Over a segment that [`fill`](Self::fill) has set up.
    pub(super) fn shared(segment: Segment) -> Result<Self> {
        let layout = Layout::new(segment.info().max_keys)?;
        segment.expect_len(layout.bytes())?;
        Ok(Self { memory: Memory::Shared(segment), layout })
    }

    #[inline]
    pub(super) fn segment(&self) -> Option<&Segment> {
        if let Memory::Shared(segment) = &self.memory { Some(segment) } else { None }
    }

    /// What this process alone pays for it.
    pub(super) fn private_bytes(&self) -> usize {
        match &self.memory {
            Memory::Private { bytes, sets, .. } => {
                bytes.load(Relaxed) + sets.iter().filter_map(OnceBox::get).count() * size_of::<Set<KEY_SET_WORDS>>()
            }
            Memory::Shared(_) => 0,
        }
    }

    /// The notes on keys, and those on counters, which only other processes need.
    #[inline]
    pub(super) fn note_tables(&self) -> (KeyNotes<'_>, Option<CounterNotes<'_>>) {
        match &self.memory {
            Memory::Private { sets, .. } => (NoteTable::Private(sets), None),
            Memory::Shared(_) => {
                let (keys, counters) = self.note_words().split_at(self.layout.key_sets * KEY_SET_WORDS);
                (NoteTable::Shared(keys.as_chunks().0), Some(NoteTable::Shared(counters.as_chunks().0)))
            }
        }
    }

    /// The words of a segment's tables of notes.
    pub(super) fn note_words(&self) -> &[AtomicU64] {
        let Memory::Shared(segment) = &self.memory else { return &[] };
        // SAFETY: `fill` reserved these words, and they are used only as atomics.
        unsafe { segment.words(self.layout.notes_at(), self.layout.note_words()) }
    }

    #[inline(always)]
    pub(super) fn lock(&self, index: usize) -> Result<Locked<'_>> {
        let (base, layout, guard, was_abandoned) = match &self.memory {
            Memory::Private { shards, .. } => {
                let (guard, was_abandoned) = shards[index].lock.lock();
                // SAFETY: this thread holds the lock.
                let storage = match unsafe { &mut *shards[index].storage.get() } {
                    Some(storage) => storage,
                    none => self.install(none, Storage::new(index, FIRST_CAPACITY.min(self.layout.shard.capacity))?),
                };
                (storage.base(), &storage.layout, Guard::Private { _held: guard }, was_abandoned)
            }
            Memory::Shared(segment) => {
                assert!(index < self.layout.shards);
                let start = index * self.layout.stride;
                // SAFETY: `fill` put a lock at the start of each shard.
                let (guard, was_abandoned) = unsafe { segment.lock(start) }?;
                let base = segment.base().wrapping_add(start + LOCK_BYTES);
                (base, &self.layout.shard, Guard::Shared { _held: guard }, was_abandoned)
            }
        };
        if was_abandoned {
            // SAFETY: the lock keeps other threads and processes out.
            recover(unsafe { view(base, layout) });
        }
        // SAFETY: as above, and the view is kept with the guard.
        Ok(Locked { shard: unsafe { view(base, layout) }, region: self, index, _guard: guard })
    }

    #[cold]
    fn install<'a>(&self, place: &'a mut Option<Box<Storage>>, new: Box<Storage>) -> &'a mut Box<Storage> {
        if let Memory::Private { bytes, .. } = &self.memory {
            bytes.fetch_add(new.layout.bytes() - place.as_ref().map_or(0, |old| old.layout.bytes()), Relaxed);
        }
        compiler_fence(SeqCst);
        let old = place.replace(new);
        compiler_fence(SeqCst);
        drop(old);
        place.as_mut().expect("it has just been put there")
    }
}

#[cold]
fn recover(mut shard: Shard<'_>) {
    shard.rebuild();
    shard.free_strays();
}

impl Storage {
    #[cold]
    fn new(shard: usize, capacity: usize) -> Result<Box<Self>> {
        let layout = ShardLayout::new(capacity);
        if capacity <= LARGEST_ON_HEAP {
            return Ok(Box::new(Self { layout, bytes: Bytes::Heap(vec![0; layout.bytes().div_ceil(8)].into()) }));
        }
        // At the start of their pages, all the headers would compete for one set of the processor's cache.
        let offset = shard * 5 % 64 * CACHE_LINE;
        let map = MmapOptions::new().len(offset + layout.bytes()).map_anon();
        let map = map.map_err(|error| Error::store(format!("a memory store cannot grow: {error}")).caused_by(error))?;
        // With huge pages, a few keys would make all of it resident.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::NoHugePage);
        Ok(Box::new(Self { layout, bytes: Bytes::Mapped(map, offset) }))
    }

    #[inline(always)]
    fn base(&mut self) -> *mut u8 {
        match &mut self.bytes {
            Bytes::Heap(words) => words.as_mut_ptr().cast(),
            Bytes::Mapped(map, offset) => map.as_mut_ptr().wrapping_add(*offset),
        }
    }
}

/// # Safety
/// `base` is aligned to 8, and starts `layout.bytes()` that nobody else uses during `'a`.
#[inline(always)]
unsafe fn view<'a>(base: *mut u8, layout: &ShardLayout) -> Shard<'a> {
    // SAFETY: the parts of a layout are aligned and do not overlap, and any bytes are valid for their types.
    unsafe {
        Shard {
            header: &mut *base.cast(),
            expiries: from_raw_parts_mut(base.add(ShardLayout::EXPIRIES_AT).cast(), layout.blocks),
            ranks: from_raw_parts_mut(base.add(layout.ranks_at).cast(), layout.blocks),
            heads: from_raw_parts_mut(base.add(layout.heads_at).cast(), layout.capacity),
            cells: from_raw_parts_mut(base.add(layout.cells_at).cast(), layout.capacity),
        }
    }
}

/// Which of `locks`, which are in order, make up the group of the shard under `lock`. `None` unless all are held.
pub(super) fn group_among(locks: &[Locked<'_>], lock: usize) -> Option<Range<usize>> {
    let group = locks[lock].region.layout.group_of(locks[lock].index);
    let [start, end] = [group.start, group.end].map(|shard| locks.partition_point(|held| held.index < shard));
    (end - start == group.len()).then_some(start..end)
}

impl<'a> Deref for Locked<'a> {
    type Target = Shard<'a>;

    fn deref(&self) -> &Shard<'a> {
        &self.shard
    }
}

impl<'a> DerefMut for Locked<'a> {
    fn deref_mut(&mut self) -> &mut Shard<'a> {
        &mut self.shard
    }
}

impl Locked<'_> {
    pub(super) fn is_at_full_size(&self) -> bool {
        self.len() == self.region.layout.shard.capacity
    }

    /// Adds a free cell to a shard that is not at its full size. If there is no memory for it, no key is changed.
    pub(super) fn grow(&mut self) -> Result<()> {
        let (len, layout) = (self.len(), &self.region.layout.shard);
        if len == self.cells.len() {
            self.move_to_larger_storage()?;
        }
        if len.is_multiple_of(BLOCK) {
            let start = layout.cell_at(len);
            self.reserve(start, layout.cell_at(len + BLOCK).min(layout.bytes()) - start)?;
        }
        if let Some(chains) = self.chains_wanted() {
            self.reserve(layout.heads_at, chains * size_of::<u16>())?;
            self.relink(chains);
        }
        self.extend();
        Ok(())
    }

    fn reserve(&self, offset: usize, len: usize) -> Result<()> {
        match &self.region.memory {
            Memory::Private { .. } => Ok(()),
            Memory::Shared(segment) => {
                segment.reserve(self.index * self.region.layout.stride + LOCK_BYTES + offset, len)
            }
        }
    }

    #[cold]
    fn move_to_larger_storage(&mut self) -> Result<()> {
        let Memory::Private { shards, .. } = &self.region.memory else { return Ok(()) };
        let len = self.cells.len();
        let factor = if len < LARGEST_ON_HEAP { 2 } else { 4 };
        let mut storage = Storage::new(self.index, (len * factor).min(self.region.layout.shard.capacity))?;
        // SAFETY: the storage was made for this layout, and nobody else has it yet.
        let mut new = unsafe { view(storage.base(), &storage.layout) };
        *new.header = *self.header;
        new.cells[..len].copy_from_slice(self.cells);
        new.rebuild();
        self.shard = new;
        // SAFETY: this thread holds the lock, and has no view of the old storage any more.
        self.region.install(unsafe { &mut *shards[self.index].storage.get() }, storage);
        Ok(())
    }
}
