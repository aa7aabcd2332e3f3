//! A small bounded table of notes, which any process reads and writes without a lock.
//!
//! A note's tag chooses a set of eight rows. A new note takes the row that stands lowest there, unless
//! that stands higher than it does. Writers may race or die, so each note has a checksum.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use once_cell::race::OnceBox;
use siphasher::sip::SipHasher13;

use super::cell::scale;
use crate::base::clock::Micros;

const ROWS: usize = 8;
/// A row has a tag, a standing, a checksum and a length besides its note.
const ROW_OVERHEAD: usize = 4;
pub(super) const KEY_SET_WORDS: usize = ROWS * 20;
pub(super) const COUNTER_SET_WORDS: usize = ROWS * 64;

/// The rows' tags, then their standings, then the rest of each.
pub(super) type Set<const WORDS: usize> = [AtomicU64; WORDS];
pub(super) type KeyNotes<'a> = NoteTable<'a, KEY_SET_WORDS>;
pub(super) type CounterNotes<'a> = NoteTable<'a, COUNTER_SET_WORDS>;

#[derive(Clone, Copy)]
pub(super) enum NoteTable<'a, const WORDS: usize> {
    /// Each set is made when it is first written to.
    Private(&'a [OnceBox<Set<WORDS>>]),
    Shared(&'a [Set<WORDS>]),
}

/// A note's claim to its row: its rank, then its end, to about a second. Once it has ended it has no rank.
#[derive(Clone, Copy)]
pub(super) struct Standing(u64);

impl Standing {
    const END: u64 = (1 << 48) - 1;

    #[inline]
    pub(super) fn new(rank: u16, end: Micros) -> Self {
        Self(u64::from(rank) << 48 | end >> 20)
    }

    fn at(self, now: Micros) -> u64 {
        if self.0 & Self::END < now >> 20 { self.0 & Self::END } else { self.0 }
    }
}

impl<'a, const WORDS: usize> NoteTable<'a, WORDS> {
    pub(super) const LONGEST_NOTE: usize = (WORDS / ROWS - ROW_OVERHEAD) * 8;

    /// Updates the standing of the note with this tag. Only if there is none, or the tag's lowest 16 bits have changed,
    /// is `note` asked for. One that is too long is left blank.
    #[inline]
    pub(super) fn post(self, tag: u64, standing: Standing, now: Micros, note: impl FnOnce() -> Vec<u8>) {
        let (tag, choice) = (tag | 1, (tag >> 32) as u32);
        let set = match self {
            Self::Shared(sets) => &sets[scale(choice, sets.len())],
            Self::Private(sets) => {
                sets[scale(choice, sets.len())].get_or_init(|| Box::new([const { AtomicU64::new(0) }; WORDS]))
            }
        };
        let fitting = || Some(note()).filter(|note| note.len() <= Self::LONGEST_NOTE).unwrap_or_default();
        let (tags, standings) = (&set[..ROWS], &set[ROWS..2 * ROWS]);
        if let Some(row) = tags.iter().position(|found| (found.load(Relaxed) ^ tag) >> 16 == 0) {
            // Mostly it has not changed, and then other processors keep their copy.
            if standings[row].load(Relaxed) != standing.0 {
                standings[row].store(standing.0, Relaxed);
            }
            if tags[row].load(Relaxed) != tag {
                write(set, row, tag, &fitting());
            }
        } else if let Some((lowest, row)) =
            (0..ROWS).map(|row| (Standing(standings[row].load(Relaxed)).at(now), row)).min()
            && lowest < standing.0
        {
            standings[row].store(standing.0, Relaxed);
            write(set, row, tag, &fitting());
        }
    }

    /// Every note that is whole.
    pub(super) fn notes(self) -> impl Iterator<Item = Vec<u8>> {
        self.sets().flat_map(|set| (0..ROWS).filter_map(move |row| read(set, row)))
    }

    pub(super) fn clear(self) {
        self.sets().flat_map(|set| &set[..2 * ROWS]).for_each(|word| word.store(0, Relaxed));
    }

    fn sets(self) -> impl Iterator<Item = &'a Set<WORDS>> {
        let (private, shared): (&[_], &[_]) = match self {
            Self::Private(sets) => (sets, &[]),
            Self::Shared(sets) => (&[], sets),
        };
        private.iter().filter_map(OnceBox::get).chain(shared)
    }
}

fn words_of(set: &[AtomicU64], row: usize) -> &[AtomicU64] {
    let len = set.len() / ROWS - 2;
    &set[2 * ROWS + row * len..][..len]
}

fn checksum(tag: u64, note: &[u8]) -> u64 {
    SipHasher13::new_with_keys(tag, 0).hash(note)
}

fn write(set: &[AtomicU64], row: usize, tag: u64, note: &[u8]) {
    let bytes = note.chunks(8).map(|bytes| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)));
    let values = [checksum(tag, note), note.len() as u64].into_iter().chain(bytes);
    words_of(set, row).iter().zip(values).for_each(|(word, value)| word.store(value, Relaxed));
    set[row].store(tag, Release);
}

fn read(set: &[AtomicU64], row: usize) -> Option<Vec<u8>> {
    let tag = Some(set[row].load(Acquire)).filter(|&tag| tag != 0)?;
    let words = words_of(set, row);
    let bytes = words[2..].iter().flat_map(|word| word.load(Relaxed).to_le_bytes());
    let note: Vec<_> = bytes.take(words[1].load(Relaxed) as usize).collect();
    if checksum(tag, &note) == words[0].load(Relaxed) {
        return Some(note);
    }
    // Without its tag, the note is written again when it is next posted.
    if set[row].compare_exchange(tag, 0, Relaxed, Relaxed).is_ok() {
        set[ROWS + row].store(0, Relaxed);
    }
    None
}
