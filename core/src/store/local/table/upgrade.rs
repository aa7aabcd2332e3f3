//! Reads the segments of earlier releases, so that a shared store keeps its counts through an upgrade.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::{Pod, Zeroable};

use super::cell::{BLOCKED, Cell, Lifetime, Place, REFUSED};
use super::layout::Layout;
use super::region::Region;
use crate::base::clock::{Micros, system_now};
use crate::base::error::Result;

/// Version 2 has today's cells, but its processes would not find entries that have moved to another shard.
/// They may still be running, so each shard is read under its lock.
pub(super) fn copy_version_2(old: &Region, new: &Region) -> Result<()> {
    for shard in 0..new.layout.shards {
        let (old, mut new) = (old.lock(shard)?, new.lock(shard)?);
        (0..old.len()).try_for_each(|_| new.grow())?;
        new.cells[..old.len()].copy_from_slice(&old.cells[..old.len()]);
        new.rebuild();
    }
    old.note_words().iter().zip(new.note_words()).for_each(|(old, new)| new.store(old.load(Relaxed), Relaxed));
    Ok(())
}

const PAGE: usize = 4096;
/// Within a shard: where its length lies, and where its lock and header end.
const LEN_AT: usize = 112;
const HEADER_END: usize = 128;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct OldPreamble {
    magic: [u8; 8],
    version: u32,
    lock_abi: u32,
    max_keys: u64,
    secret: [u8; 16],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
struct OldCell {
    fingerprint: [u32; 3],
    next: u16,
    rank: u16,
    at: Micros,
    used: u64,
    extra: u64,
    lifetime: f32,
}

/// It has the same hash, shards and capacity as the new segment, so each key keeps its place.
pub(super) struct Version1 {
    file: File,
    pub secret: u128,
}

impl Version1 {
    pub(super) fn open(file: File, layout: Layout) -> Option<Self> {
        let OldPreamble { magic, version, max_keys, secret, .. } = read(&file, 0, 1)?[0];
        let is_match = (&magic, version, max_keys) == (b"ratewell", 1, layout.max_keys);
        is_match.then_some(Self { file, secret: u128::from_le_bytes(secret) })
    }

    pub(super) fn copy_into(&self, region: &Region) -> Result<()> {
        let Layout { shards, shard: layout, .. } = region.layout;
        let cells_at = (HEADER_END + layout.blocks * 10 + layout.capacity * 2).next_multiple_of(8);
        let stride = (cells_at + layout.capacity * size_of::<OldCell>()).next_multiple_of(PAGE);
        for shard in 0..shards {
            let start = PAGE + shard * stride;
            let len = read::<u32>(&self.file, start + LEN_AT, 1).map_or(0, |len| len[0] as usize).min(layout.capacity);
            let mut locked = region.lock(shard)?;
            for old in read::<OldCell>(&self.file, start + cells_at, len).unwrap_or_default() {
                let cell = old.upgraded(shard);
                if cell.expiry() > system_now() {
                    locked.grow()?;
                    locked.add(cell);
                }
            }
        }
        Ok(())
    }
}

impl OldCell {
    /// Its policy is not known until the key is next written.
    fn upgraded(self, shard: usize) -> Cell {
        let Self { fingerprint: [name, hash, check], at, used, extra, lifetime, .. } = self;
        let place = Place { shard, name, hash, check: check as u16, policy: 0 };
        let rank = if self.rank == u16::MAX { BLOCKED } else { self.rank.min(REFUSED) };
        let lifetime = Lifetime::at_least(lifetime as Micros);
        Cell { rank, lifetime, used, extra, ..Cell::blank(place, at) }
    }
}

fn read<T: Pod>(mut file: &File, offset: usize, count: usize) -> Option<Vec<T>> {
    let mut items = vec![T::zeroed(); count];
    file.seek(SeekFrom::Start(offset as u64)).ok()?;
    file.read_exact(bytemuck::cast_slice_mut(&mut items)).ok().map(|()| items)
}
