//! Making and opening a table, and what is done to it as a whole.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::hash::KeyHash;
use super::journal::Journal;
use super::layout::Layout;
use super::note_table::NoteTable;
use super::notes::{self, NotedKey};
use super::region::Region;
use super::upgrade::{self, Version1};
use crate::base::clock::{DAY, Micros, SteadyClock};
use crate::base::error::{Error, Result};
use crate::os::per_family;
use crate::os::segment::{self, Segment};
use crate::os::segment_info::SegmentInfo;
use crate::store::note::CounterNote;

pub(crate) struct Table {
    pub(super) region: Region,
    pub(super) hash: KeyHash,
    pub(super) clock: SteadyClock,
    /// How far a test has moved this process's view of the time.
    ahead: AtomicU64,
}

impl Table {
    pub(crate) fn private(layout: Layout) -> Result<Self> {
        let (hash, clock) = (KeyHash::new(random_secret()?), SteadyClock::start());
        Ok(Self { region: Region::private(layout), hash, clock, ahead: AtomicU64::new(0) })
    }

    #[inline]
    pub(crate) fn ahead(&self) -> Micros {
        self.ahead.load(Relaxed)
    }

    /// Moves its clock, by a century at most in all.
    pub(crate) fn advance(&self, by: Micros) {
        self.ahead.update(Relaxed, Relaxed, |ahead| ahead.saturating_add(by).min(36_500 * DAY));
    }

    pub(crate) fn of_family(purpose: &str) -> Result<Self> {
        let layout = Layout::default();
        Self::over(per_family::open_segment(purpose, layout.bytes(), info(layout, random_secret()?), &Region::fill)?)
    }

    /// Opens the segment `name`. One that has to be made starts with the keys of the newest that an earlier
    /// release left, under its name in version 2 or in version 1.
    pub(crate) fn named([name, name_2, name_1]: &[String; 3], layout: Layout) -> Result<Self> {
        if let Some(segment) = segment::open_existing(name)? {
            return Self::over(segment);
        }
        let make = |info: SegmentInfo, copy: &dyn Fn(&Region) -> Result<()>| {
            let fill = |new: &Segment| {
                Region::fill(new)?;
                copy(&Region::shared(new.try_clone()?)?)
            };
            Self::over(segment::open_named(name, Layout::new(info.max_keys)?.bytes(), info, &fill)?)
        };
        if let Some(old) = segment::open_existing(name_2)? {
            let (info, old) = (old.info(), Region::shared(old)?);
            return make(info, &|new| upgrade::copy_version_2(&old, new));
        }
        match segment::read_named(name_1).and_then(|file| Version1::open(file, layout)) {
            Some(old) => make(SegmentInfo { is_upgraded: true, ..info(layout, old.secret) }, &|new| old.copy_into(new)),
            None => make(info(layout, random_secret()?), &|_| Ok(())),
        }
    }

    pub(crate) fn over(segment: Segment) -> Result<Self> {
        let SegmentInfo { secret, clock_origin, is_upgraded, .. } = segment.info();
        let clock = SteadyClock { origin: clock_origin };
        let hash = if is_upgraded { KeyHash::Sip(secret) } else { KeyHash::new(secret) };
        Ok(Self { region: Region::shared(segment)?, hash, clock, ahead: AtomicU64::new(0) })
    }

    pub(crate) fn layout(&self) -> Layout {
        self.region.layout
    }

    #[inline]
    pub(crate) fn journal(&self) -> Option<Journal<'_>> {
        Journal::of(&self.region)
    }

    pub(crate) fn private_bytes(&self) -> usize {
        self.region.private_bytes()
    }

    pub(crate) fn clear(&self) -> Result<()> {
        self.ahead.store(0, Relaxed);
        self.journal().map_or(Ok(()), Journal::clear)?;
        let (keys, counters) = self.region.note_tables();
        keys.clear();
        counters.into_iter().for_each(NoteTable::clear);
        // A whole group at a time, or a key could be found without the entries that it has in other shards.
        let layout = &self.region.layout;
        for first in (0..layout.shards).filter(|&shard| layout.group_of(shard).start == shard) {
            let group = layout.group_of(first).map(|shard| self.region.lock(shard));
            group.collect::<Result<Vec<_>>>()?.iter_mut().for_each(|shard| shard.clear());
        }
        Ok(())
    }

    pub(crate) fn noted_keys(&self) -> Vec<NotedKey> {
        notes::keys(self.region.note_tables().0)
    }

    pub(crate) fn key_texts(&self, keys: &[&str]) -> Vec<Option<String>> {
        notes::key_texts(self.region.note_tables().0, keys)
    }

    pub(crate) fn counters(&self) -> Vec<(u128, CounterNote)> {
        self.region.note_tables().1.map(notes::counters).unwrap_or_default()
    }
}

fn info(layout: Layout, secret: u128) -> SegmentInfo {
    SegmentInfo { max_keys: layout.max_keys, secret, clock_origin: SteadyClock::start().origin, is_upgraded: false }
}

fn random_secret() -> Result<u128> {
    let mut secret = [0; 16];
    getrandom::fill(&mut secret).map_err(|error| Error::store(format!("the system gave no random bytes: {error}")))?;
    Ok(u128::from_le_bytes(secret))
}
