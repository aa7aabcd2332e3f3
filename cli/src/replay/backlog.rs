//! Requests that wait until nothing earlier can follow, and then leave in time order.
//!
//! Five minutes of a busy site can be millions of lines, so past a few megabytes they wait on disk.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::rc::Rc;

use super::log::{Entry, Micros};
use super::record::Record;
use crate::output::Result;

const MOST_BYTES_HELD: usize = 4 << 20;
/// A file is deleted once all in it has left, so the disk does not fill with the log either.
const LARGEST_FILE: u64 = 128 << 20;

pub(super) struct Backlog {
    /// The span of time that one batch covers.
    span: Micros,
    batches: BTreeMap<u64, Batch>,
    bytes_held: usize,
    file: Option<Rc<File>>,
    /// The time of the last request that left.
    released_until: Micros,
}

/// The records of one span, in the order that they came: first those on disk, then those held.
#[derive(Default)]
struct Batch {
    on_disk: Vec<Extent>,
    held: Vec<u8>,
    latest: Micros,
    needs_sorting: bool,
}

struct Extent {
    file: Rc<File>,
    start: u64,
    length: usize,
}

impl Backlog {
    pub(super) fn new(span: Micros) -> Self {
        Self { span, batches: BTreeMap::new(), bytes_held: 0, file: None, released_until: 0 }
    }

    /// Whether a request of this time could still leave in its turn.
    pub(super) fn has_room_at(&self, time: Micros) -> bool {
        time >= self.released_until
    }

    pub(super) fn push(&mut self, time: Micros, entry: &Entry) -> Result<()> {
        let batch = self.batches.entry(time / self.span).or_default();
        batch.needs_sorting |= time < batch.latest;
        batch.latest = batch.latest.max(time);
        let before = batch.held.len();
        Record::write(time, entry, &mut batch.held);
        self.bytes_held += batch.held.len() - before;
        if self.bytes_held > MOST_BYTES_HELD {
            self.move_to_disk().map_err(no_room)?;
        }
        Ok(())
    }

    /// Hands `visit` the batches that end by `time`. Requests of equal time keep their order.
    pub(super) fn release(&mut self, time: Micros, visit: &mut impl FnMut(&Record<'_>) -> Result<()>) -> Result<()> {
        while let Some(first) = self.batches.first_entry().filter(|first| *first.key() < time / self.span) {
            let batch = first.remove();
            self.bytes_held -= batch.held.len();
            self.released_until = batch.latest;
            batch.drain(visit)?;
        }
        Ok(())
    }

    fn move_to_disk(&mut self) -> io::Result<()> {
        let file = self.file.take().map_or_else(|| tempfile::tempfile().map(Rc::new), Ok)?;
        let mut end = (&*file).seek(SeekFrom::End(0))?;
        for batch in self.batches.values_mut().filter(|batch| !batch.held.is_empty()) {
            let bytes = std::mem::take(&mut batch.held);
            (&*file).write_all(&bytes)?;
            batch.on_disk.push(Extent { file: file.clone(), start: end, length: bytes.len() });
            end += bytes.len() as u64;
        }
        self.bytes_held = 0;
        self.file = (end < LARGEST_FILE).then_some(file);
        Ok(())
    }
}

impl Batch {
    fn drain(self, visit: &mut impl FnMut(&Record<'_>) -> Result<()>) -> Result<()> {
        let parts = self.on_disk.iter().map(Extent::read).chain([Ok(self.held)]);
        if self.needs_sorting {
            let parts = parts.collect::<io::Result<Vec<_>>>()?;
            let mut records: Vec<_> = parts.iter().flat_map(|part| Record::read_all(part)).collect();
            records.sort_by_key(|record| record.time);
            return records.iter().try_for_each(visit);
        }
        for part in parts {
            Record::read_all(&part?).try_for_each(|record| visit(&record))?;
        }
        Ok(())
    }
}

impl Extent {
    fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.length];
        (&*self.file).seek(SeekFrom::Start(self.start))?;
        (&*self.file).read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

pub(super) fn no_room(error: io::Error) -> String {
    format!("a temporary file in {} failed: {error}; set TMPDIR to a folder with room", std::env::temp_dir().display())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_waited_on_disk_leaves_in_time_order_with_ties_as_they_came() {
        let (mut backlog, mut entry) = (Backlog::new(10), Entry::keeping(&[]));
        let pushed: Vec<(Micros, usize)> = (0..10_000).map(|index| (index as u64 * 7919 % 53, index)).collect();
        for (time, index) in &pushed {
            entry.peer = format!("{index:01000}").into_bytes();
            backlog.push(*time, &entry).unwrap();
            assert!(backlog.bytes_held <= MOST_BYTES_HELD);
        }
        assert!(backlog.batches.values().all(|batch| batch.on_disk.len() == 2));

        let mut released = Vec::new();
        let mut note = |record: &Record<'_>| {
            released.push((record.time, str::from_utf8(record.fields().next().unwrap()).unwrap().parse().unwrap()));
            Ok(())
        };
        backlog.release(Micros::MAX, &mut note).unwrap();
        let mut sorted = pushed;
        sorted.sort();
        assert_eq!(released, sorted);
    }
}
