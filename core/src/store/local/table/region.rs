//! A table's memory and its locks. Holding a shard's lock is the only way to its bytes.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::slice::from_raw_parts_mut;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicUsize, compiler_fence};

use memmap2::{MmapMut, MmapOptions};
use once_cell::race::OnceBox;

use super::board::{Board, CounterBoard, KEY_SET_WORDS, KeyBoard, Set};
use super::layout::{BLOCK, CACHE_LINE, LOCK_BYTES, Layout, ShardLayout};
use super::queue;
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

pub(super) struct Locked<'a> {
    region: &'a Region,
    index: usize,
    /// The shard's header, aligned to 8 and followed by the rest of `layout`.
    base: *mut u8,
    /// The region's or, for a private shard, that of its storage.
    layout: *const ShardLayout,
    _guard: Guard<'a>,
}

#[expect(dead_code, reason = "guards act when they are dropped")]
enum Guard<'a> {
    Private(ForkSafeGuard<'a>),
    Shared(RobustGuard<'a>),
}

impl Region {
    pub(super) fn private(layout: Layout) -> Self {
        let shards = (0..layout.shards).map(|_| PrivateShard { lock: ForkSafeLock::new(), storage: None.into() });
        let sets = (0..layout.key_sets).map(|_| OnceBox::new()).collect();
        let bytes = AtomicUsize::new(layout.shards * size_of::<PrivateShard>());
        Self { memory: Memory::Private { shards: shards.collect(), sets, bytes }, layout }
    }

    /// Sets up a segment that is being made.
    pub(super) fn fill(new: &Segment, layout: Layout) -> Result<()> {
        new.reserve(layout.boards_at(), layout.bytes() - layout.boards_at())?;
        (0..layout.shards).try_for_each(|shard| {
            new.reserve(shard * layout.stride, LOCK_BYTES + layout.shard.heads_at)?;
            // SAFETY: the offset starts a cache line that is reserved, and nobody else has the new segment.
            unsafe { new.init_lock(shard * layout.stride) }
        })
    }

    /// Over a segment that [`fill`](Self::fill) has set up.
    pub(super) fn shared(segment: Segment) -> Result<Self> {
        let layout = Layout::new(segment.max_keys())?;
        segment.expect_len(layout.bytes())?;
        Ok(Self { memory: Memory::Shared(segment), layout })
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

    /// The board of keys, and that of counters, which only other processes need.
    #[inline]
    pub(super) fn boards(&self) -> (KeyBoard<'_>, Option<CounterBoard<'_>>) {
        match &self.memory {
            Memory::Private { sets, .. } => (Board::Private(sets), None),
            Memory::Shared(segment) => {
                // SAFETY: `fill` reserved these words, and only boards use them.
                let words = unsafe { segment.words(self.layout.boards_at(), self.layout.board_words()) };
                let (keys, counters) = words.split_at(self.layout.key_sets * KEY_SET_WORDS);
                (Board::Shared(keys.as_chunks().0), Some(Board::Shared(counters.as_chunks().0)))
            }
        }
    }

    #[inline(always)]
    pub(super) fn lock(&self, index: usize) -> Result<Locked<'_>> {
        let (mut locked, was_abandoned) = match &self.memory {
            Memory::Private { shards, .. } => {
                let (guard, was_abandoned) = shards[index].lock.lock();
                // SAFETY: this thread holds the lock.
                let storage = match unsafe { &mut *shards[index].storage.get() } {
                    Some(storage) => storage,
                    none => self.install(none, Storage::new(index, FIRST_CAPACITY.min(self.layout.shard.capacity))?),
                };
                let (base, layout) = (storage.base(), &raw const storage.layout);
                (Locked { region: self, index, base, layout, _guard: Guard::Private(guard) }, was_abandoned)
            }
            Memory::Shared(segment) => {
                assert!(index < self.layout.shards);
                let start = index * self.layout.stride;
                // SAFETY: `fill` put a lock at the start of each shard.
                let (guard, was_abandoned) = unsafe { segment.lock(start) }?;
                let (base, layout) = (segment.base().wrapping_add(start + LOCK_BYTES), &raw const self.layout.shard);
                (Locked { region: self, index, base, layout, _guard: Guard::Shared(guard) }, was_abandoned)
            }
        };
        if was_abandoned {
            recover(locked.shard());
        }
        Ok(locked)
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
    queue::free_strays(&mut shard);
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

impl Locked<'_> {
    #[inline(always)]
    pub(super) fn shard(&mut self) -> Shard<'_> {
        // SAFETY: the lock keeps other threads and processes out, and `&mut self` keeps this thread to one view.
        unsafe { view(self.base, self.layout()) }
    }

    #[inline(always)]
    fn layout(&self) -> &ShardLayout {
        // SAFETY: a storage is replaced only under this lock, by a method that points `layout` at the new one.
        unsafe { &*self.layout }
    }

    #[inline(always)]
    pub(super) fn is_at_full_size(&mut self) -> bool {
        self.shard().len() == self.region.layout.shard.capacity
    }

    /// Adds a free cell to a shard that is not at its full size. If there is no memory for it, no key is changed.
    #[inline]
    pub(super) fn extend(&mut self) -> Result<()> {
        let len = self.shard().len();
        if len == self.layout().capacity {
            self.move_to_larger_storage()?;
        }
        if len.is_multiple_of(BLOCK) {
            let start = self.layout().cell_at(len);
            self.reserve(start, self.layout().cell_at(len + BLOCK).min(self.layout().bytes()) - start)?;
        }
        if let Some(chains) = self.shard().chains_wanted() {
            self.reserve(self.layout().heads_at, chains * size_of::<u16>())?;
            self.shard().relink(chains);
        }
        self.shard().extend();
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
        let len = self.layout().capacity;
        let factor = if len < LARGEST_ON_HEAP { 2 } else { 4 };
        let mut storage = Storage::new(self.index, (len * factor).min(self.region.layout.shard.capacity))?;
        // SAFETY: the storage was made for this layout, and nobody else has it yet.
        let (mut new, old) = (unsafe { view(storage.base(), &storage.layout) }, self.shard());
        *new.header = *old.header;
        new.cells[..len].copy_from_slice(old.cells);
        new.rebuild();
        // SAFETY: this thread holds the lock, and has no view of the old storage any more.
        let storage = self.region.install(unsafe { &mut *shards[self.index].storage.get() }, storage);
        (self.base, self.layout) = (storage.base(), &raw const storage.layout);
        Ok(())
    }
}
