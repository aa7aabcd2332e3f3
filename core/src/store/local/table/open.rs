//! Making and opening a table, and what is done to it as a whole.

use std::cell::Cell;

use super::board::Board;
use super::hash::KeyHash;
use super::layout::Layout;
use super::notes::{self, NotedKey};
use super::region::Region;
use super::upgrade::OldSegment;
use crate::base::clock::SteadyClock;
use crate::base::error::{Error, Result};
use crate::os::per_family;
use crate::os::segment::{self, Plan, Segment};
use crate::store::note::CounterNote;

pub(crate) struct Table {
    pub(super) region: Region,
    pub(super) hash: KeyHash,
    pub(super) clock: SteadyClock,
}

impl Table {
    pub(crate) fn private(layout: Layout) -> Result<Self> {
        Ok(Self { region: Region::private(layout), hash: KeyHash::new(random_secret()?), clock: SteadyClock::start() })
    }

    pub(crate) fn of_family(purpose: &str) -> Result<Self> {
        let layout = Layout::default();
        let fill = |new: &Segment| Region::fill(new, layout);
        Self::over(per_family::open_segment(purpose, &plan(layout, random_secret()?, &fill))?)
    }

    /// Opens the segment `name`. One that has to be made starts with the keys of `old_name`, if that is in version 1.
    pub(crate) fn named(name: &str, old_name: &str, layout: Layout) -> Result<Self> {
        let old = segment::read_named(old_name).and_then(|file| OldSegment::open(file, layout));
        let secret = old.as_ref().map_or_else(random_secret, |old| Ok(old.secret))?;
        let is_new = Cell::new(false);
        let fill = |new: &Segment| Region::fill(new, layout).map(|()| is_new.set(true));
        let segment = segment::open_named(name, &Plan { is_upgraded: old.is_some(), ..plan(layout, secret, &fill) })?;
        let old = old.filter(|old| is_new.get() && old.secret == segment.secret());
        let table = Self::over(segment)?;
        if let Some(old) = old {
            old.copy_into(&table.region, table.clock.now())?;
        }
        Ok(table)
    }

    pub(crate) fn over(segment: Segment) -> Result<Self> {
        let (secret, clock) = (segment.secret(), SteadyClock { origin: segment.clock_origin() });
        let hash = if segment.is_upgraded() { KeyHash::Sip(secret) } else { KeyHash::new(secret) };
        Ok(Self { region: Region::shared(segment)?, hash, clock })
    }

    pub(crate) fn layout(&self) -> Layout {
        self.region.layout
    }

    pub(crate) fn private_bytes(&self) -> usize {
        self.region.private_bytes()
    }

    pub(crate) fn clear(&self) -> Result<()> {
        let (keys, counters) = self.region.boards();
        keys.clear();
        counters.into_iter().for_each(Board::clear);
        (0..self.region.layout.shards).try_for_each(|shard| self.region.lock(shard).map(|mut it| it.shard().clear()))
    }

    pub(crate) fn noted_keys(&self) -> Vec<NotedKey> {
        notes::keys(self.region.boards().0)
    }

    pub(crate) fn counters(&self) -> Vec<(u128, CounterNote)> {
        self.region.boards().1.map(notes::counters).unwrap_or_default()
    }
}

fn plan(layout: Layout, secret: u128, fill: &dyn Fn(&Segment) -> Result<()>) -> Plan<'_> {
    let clock_origin = SteadyClock::start().origin;
    Plan { len: layout.bytes(), max_keys: layout.max_keys, secret, clock_origin, is_upgraded: false, fill }
}

fn random_secret() -> Result<u128> {
    let mut secret = [0; 16];
    getrandom::fill(&mut secret).map_err(|error| Error::store(format!("the system gave no random bytes: {error}")))?;
    Ok(u128::from_le_bytes(secret))
}
