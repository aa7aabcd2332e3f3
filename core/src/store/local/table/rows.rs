//! What the mirror of a remote store needs of a table beyond a take: to follow that store's answers, on its clock,
//! and to attach bytes to a key.
//!
//! An attachment is a key of its own in the same shard, whose entries hold a length and then the bytes. A new one is
//! written behind the old before that is dropped, so a writer that is killed leaves one of them whole.

use bytemuck::cast;

use super::apply::Access;
use super::cell::{Cell, Lifetime, Place, REFUSED, Span, own_number};
use super::key::Key;
use super::moment::Moment;
use super::queue::{LONGEST_QUEUE, Queue};
use super::region::Locked;
use super::room::{self, Need, Obstacle};
use super::shard::Shard;
use crate::algorithm::copy::Heard;
use crate::algorithm::entries::{Entries, Entry};
use crate::algorithm::registry::by_algorithm;
use crate::algorithm::state::State;
use crate::base::clock::{Micros, SECOND};
use crate::base::error::{Error, Result};
use crate::store::operation::{Operation, Outcomes};

const ENTRY_BYTES: usize = 16;

/// Where a key lies, whether or not it is there.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Row(Place);

/// How far a search for attachments has got.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cursor {
    shard: usize,
    index: usize,
}

/// The whole table under its locks, at one moment.
pub(crate) struct Rows<'a> {
    access: Access<'a>,
    locks: Vec<Locked<'a>>,
    steady: Micros,
    /// The time by the remote store's clock.
    pub now: Micros,
}

/// From a key's place to its attachment's, and back.
fn twin(place: Place) -> Place {
    Place { check: !place.check, ..place }
}

fn find_live(shard: &Shard<'_>, place: Place, now: Micros) -> Option<usize> {
    shard.find_key(place).filter(|&index| shard.cells[index].expiry() > now)
}

impl<'a> Access<'a> {
    pub(crate) fn row_of(self, operation: &Operation<'_>) -> Row {
        Row(self.key(operation, None).place)
    }

    /// One that is no counter's.
    pub(crate) fn spare_row(self) -> Row {
        Row(self.place(0, self.hash(0, "")))
    }

    /// Tells this table's users from those of every other, on any host. A forked child copies a private table.
    pub(crate) fn owner(self) -> u64 {
        let process = if self.table.region.segment().is_some() { 0 } else { std::process::id() };
        self.table.hash.of(u128::from(process), "owner") as u64
    }

    /// It never steps back, whatever a manual clock shows.
    pub(crate) fn uptime(self) -> Micros {
        self.table.clock.now()
    }

    pub(crate) fn has_attachment(self, Row(place): Row) -> Result<bool> {
        let shard = self.table.region.lock(place.shard)?;
        Ok(shard.find_key(twin(place)).is_some_and(|index| shard.cells[index].expiry() > self.now()))
    }

    /// As [`Rows::follow`], under one lock. False if nothing was done, as the key has an attachment or needs more locks.
    pub(crate) fn follow(self, operation: &Operation<'_>, heard: &Heard, steady: Micros) -> Result<bool> {
        let mut key = self.key(operation, Some(heard));
        key.moment = Moment::remote(steady, heard.outcome.now);
        let mut locks = [self.table.region.lock(key.place.shard)?];
        if find_live(&locks[0], twin(key.place), steady).is_some() {
            return Ok(false);
        }
        match by_algorithm!(key.quota, R => key.change_alone::<R>(&mut locks)) {
            Ok(()) => Ok(true),
            Err(Obstacle::GroupNotLocked) => Ok(false),
            Err(Obstacle::Failed(error)) => Err(error),
        }
    }

    /// Up to `most` rows that have an attachment in this scope, and where to go on, unless there are no more.
    pub(crate) fn attached_from(self, mut cursor: Cursor, most: usize) -> Result<(Vec<Row>, Option<Cursor>)> {
        let (mut rows, now) = (Vec::new(), self.now());
        while cursor.shard < self.table.region.layout.shards {
            let shard = self.table.region.lock(cursor.shard)?;
            for (index, cell) in shard.cells[..shard.len()].iter().enumerate().skip(cursor.index) {
                if { cell.extra } == !self.scope && cell.is_key() && Span::of(cell).len > 0 && cell.expiry() > now {
                    if rows.len() == most {
                        return Ok((rows, Some(Cursor { index, ..cursor })));
                    }
                    let Cell { name, hash, check, policy, .. } = *cell;
                    rows.push(Row(twin(Place { shard: cursor.shard, name, hash, check, policy })));
                }
            }
            cursor = Cursor { shard: cursor.shard + 1, index: 0 };
        }
        Ok((rows, None))
    }

    pub(crate) fn lock_all(self) -> Result<Rows<'a>> {
        let region = &self.table.region;
        let mut locks = Vec::with_capacity(region.layout.shards);
        for shard in 0..region.layout.shards {
            locks.push(region.lock(shard)?);
        }
        let steady = self.now();
        Ok(Rows { access: self, locks, steady, now: steady })
    }
}

impl Rows<'_> {
    pub(crate) fn apply(&mut self, operations: &[Operation<'_>]) -> Result<Outcomes> {
        self.change(operations, None, self.now)
    }

    /// Makes a key follow the remote store's answer.
    pub(crate) fn follow(&mut self, operation: &Operation<'_>, heard: &Heard) -> Result<()> {
        self.change(std::slice::from_ref(operation), Some(heard), heard.outcome.now).map(drop)
    }

    fn change(&mut self, operations: &[Operation<'_>], heard: Option<&Heard>, now: Micros) -> Result<Outcomes> {
        let mut keys: Vec<_> = operations.iter().map(|operation| self.access.key(operation, heard)).collect();
        keys.iter_mut().for_each(|key| (key.lock, key.moment) = (key.place.shard, Moment::remote(self.steady, now)));
        Key::change_all(&mut keys, &mut self.locks).map_err(Obstacle::with_groups_locked)?;
        Ok(keys.iter().map(|key| key.outcome).collect())
    }

    /// As it is stored. `None` if the key has expired, or was evicted.
    pub(crate) fn state(&self, Row(place): Row) -> Option<State> {
        let cell = self.locks[place.shard].cells[self.find(place)?];
        Some(State { used: if cell.has_span() { own_number(cell.used) } else { cell.used }, ..cell.state() })
    }

    pub(crate) fn entries(&mut self, Row(place): Row) -> Vec<Entry> {
        let index = self.find(place);
        let queue = Queue::of(&mut self.locks, place.shard, index);
        (0..queue.len()).map(|index| queue.get(index)).collect()
    }

    /// Takes `units` off the `used` of a key that keeps entries.
    pub(crate) fn lower(&mut self, Row(place): Row, units: u64) {
        if let Some(index) = self.find(place) {
            let cell = self.locks[place.shard].cells[index];
            self.locks[place.shard].update(index, Cell { used: cell.used - own_number(cell.used).min(units), ..cell });
        }
    }

    pub(crate) fn attachment(&mut self, Row(place): Row) -> Option<Vec<u8>> {
        let entries = self.entries(Row(twin(place)));
        let (length, rest) = entries.split_first()?;
        let mut bytes: Vec<u8> =
            rest.iter().flat_map(|it| cast::<_, [u8; ENTRY_BYTES]>([it.until, it.value])).collect();
        bytes.truncate(length.until as usize);
        (bytes.len() as u64 == length.until).then_some(bytes)
    }

    /// What [`attach`](Self::attach) was last told. It spares reading a long attachment.
    pub(crate) fn is_flagged(&self, Row(place): Row) -> bool {
        self.find(twin(place)).is_some_and(|index| own_number(self.locks[place.shard].cells[index].used) == 1)
    }

    /// A new attachment lasts for a second, unless it is [kept](Self::keep).
    pub(crate) fn attach(&mut self, Row(place): Row, bytes: &[u8], is_flagged: bool) -> Result<()> {
        let count_for = |length: usize| 1 + length.div_ceil(ENTRY_BYTES);
        if count_for(bytes.len()) > LONGEST_QUEUE / 2 {
            return Err(Error::store("a key has changed too much to be carried to the store"));
        }
        let blank = Cell { rank: REFUSED, extra: !self.access.scope, ..Cell::blank(twin(place), self.steady + SECOND) };
        let index = self.make_room(twin(place), blank, count_for(bytes.len()))?;
        self.set_flag(place.shard, index, false);
        let mut queue = Queue::of(&mut self.locks, place.shard, Some(index));
        let old = if queue.len() == 0 { 0 } else { count_for(queue.get(0).until as usize).min(queue.len()) };
        queue.truncate(old);
        queue.push(Entry { until: bytes.len() as u64, value: 0 });
        for chunk in bytes.chunks(ENTRY_BYTES) {
            let mut padded = [0; ENTRY_BYTES];
            padded[..chunk.len()].copy_from_slice(chunk);
            let [until, value] = cast(padded);
            queue.push(Entry { until, value });
        }
        queue.drop_front(old);
        self.set_flag(place.shard, index, is_flagged);
        Ok(())
    }

    pub(crate) fn detach(&mut self, Row(place): Row) {
        self.remove(twin(place));
    }

    /// Keeps a key and its attachment for at least `span`, and among the last to be evicted. So while the attachment
    /// lasts, a key that is gone was evicted.
    pub(crate) fn keep(&mut self, Row(place): Row, span: Micros) -> Result<()> {
        let Some(attached) = self.find(twin(place)) else { return Ok(()) };
        let cell = self.locks[place.shard].cells[attached];
        let until = self.steady.saturating_add(span).max(cell.at);
        self.locks[place.shard].update(attached, Cell { at: until, ..cell });
        let index = self.make_room(place, Cell::blank(place, self.now), 0)?;
        let cell = self.locks[place.shard].cells[index];
        let lifetime = Lifetime::at_least(until.max(cell.expiry()).saturating_sub(cell.at));
        self.locks[place.shard].update(index, Cell { lifetime, rank: cell.rank.max(REFUSED), ..cell });
        Ok(())
    }

    /// How much longer the key or its attachment is kept, whichever is longer.
    pub(crate) fn time_left(&self, Row(place): Row) -> Micros {
        let expiry = |place: Place| Some(self.locks[place.shard].cells[self.find(place)?].expiry());
        expiry(twin(place)).max(expiry(place)).map_or(0, |expiry| expiry - self.steady)
    }

    fn find(&self, place: Place) -> Option<usize> {
        find_live(&self.locks[place.shard], place, self.steady)
    }

    fn remove(&mut self, place: Place) {
        if let Some(index) = self.locks[place.shard].find_key(place) {
            Queue::of(&mut self.locks, place.shard, Some(index)).remove_with_key();
        }
    }

    /// The index of the live cell at `place`, which is `blank` if there was none, with room for so many more entries.
    fn make_room(&mut self, place: Place, blank: Cell, entries: usize) -> Result<usize> {
        let index = self.find(place);
        if index.is_none() {
            self.remove(place);
        }
        let cells = Queue::cells_for(entries) + usize::from(index.is_none());
        let need = Need { lock: place.shard, index, cells, policy: place.policy, is_copy: false };
        room::make(&mut self.locks, &[need], self.steady).map_err(Obstacle::with_groups_locked)?;
        Ok(index.unwrap_or_else(|| self.locks[place.shard].add(blank)))
    }

    fn set_flag(&mut self, shard: usize, index: usize, flag: bool) {
        let cell = self.locks[shard].cells[index];
        self.locks[shard].update(index, Cell { used: cell.used & !1 | u64::from(flag), ..cell });
    }
}
