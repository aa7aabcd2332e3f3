//! The words that hold the counts, and each policy's row among them.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
#[cfg(feature = "redis")]
use std::time::Duration;

use crate::base::clock::{Micros, SECOND};
use crate::base::label::Label;
use crate::base::per_process::PerProcess;
use crate::base::stripe::{self, STRIPES};
use crate::base::text;
use crate::os::family;
use crate::os::per_family::{self, PerFamily};
use crate::os::segment::Segment;

/// The words are the totals, then a row for each policy name. Row 0 takes the names that find no room.
const ROWS: usize = 512;
const TOTALS: usize = 32;
pub(super) const EVICTIONS: usize = 0;
pub(super) const STORE_ERRORS: usize = 1;
pub(super) const HAS_WORKERS: usize = 2;
pub(super) const STORE_LATENCY: Histogram =
    Histogram { sum: 3, bounds: &[100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000] };
pub(super) const WAITS: Histogram = Histogram {
    sum: 16,
    bounds: &[
        1_000,
        10_000,
        25_000,
        50_000,
        100_000,
        250_000,
        500_000,
        SECOND,
        2_500_000,
        5 * SECOND,
        10 * SECOND,
        30 * SECOND,
        60 * SECOND,
        300 * SECOND,
    ],
};

/// The word that has the sum is followed by a count for each bound, and one for the rest.
pub(super) struct Histogram {
    pub sum: usize,
    pub bounds: &'static [Micros],
}

/// A row is its label's hash, length and bytes, then a cache line of counts for each stripe.
const LABEL_WORDS: usize = 16;
const LABEL_BYTES: usize = (LABEL_WORDS - 2) * 8;
const STRIPE_WORDS: usize = 8;
const ROW_WORDS: usize = LABEL_WORDS + STRIPES * STRIPE_WORDS;
/// After the rows, each total and each row's counts have a word that says how much of them has been claimed.
const CLAIMS: usize = TOTALS + ROWS * ROW_WORDS;
const WORDS: usize = CLAIMS + TOTALS + ROWS * STRIPE_WORDS;

/// What is counted for each policy. The numbers are places in a stripe.
#[derive(Clone, Copy)]
pub(crate) enum Event {
    Allowed = 0,
    Refused = 1,
    ShadowRefused = 2,
    Unavailable = 3,
    Degraded = 4,
    UpstreamRefused = 5,
}

#[derive(Clone, Copy)]
pub(crate) struct Counts {
    words: &'static [AtomicU64],
}

/// The family's registry, or one of its own for a thread or a process that cannot share.
pub(crate) fn registry() -> Counts {
    static OF_PROCESS: PerProcess<Counts> = PerProcess::new();
    thread_local!(static OF_THREAD: Counts = Counts::private());
    if family::thread_stands_alone() {
        return OF_THREAD.with(|registry| *registry);
    }
    *OF_PROCESS.get_or_init(|| Counts::of_family().unwrap_or_else(Counts::private))
}

impl Counts {
    fn private() -> Self {
        Self { words: Vec::leak((0..WORDS).map(|_| AtomicU64::new(0)).collect()) }
    }

    #[allow(unsafe_code)]
    fn of_family() -> Option<Self> {
        static SEGMENT: PerFamily<Segment> = PerFamily::new();
        let len = WORDS * size_of::<AtomicU64>();
        let open = || per_family::open_segment("metrics", len, Default::default(), &|new| new.reserve(0, len)).ok();
        let segment = SEGMENT.get_or_open(open)?;
        segment.expect_len(len).ok()?;
        // SAFETY: its maker reserved the whole segment, and it holds nothing but these words.
        let words = unsafe { segment.words(0, WORDS) };
        words[HAS_WORKERS].fetch_or(family::is_worker_process().into(), Relaxed);
        Some(Self { words })
    }

    pub(super) fn total(self, word: usize) -> u64 {
        self.words[word].load(Relaxed)
    }

    pub(crate) fn count_eviction(self) {
        self.words[EVICTIONS].fetch_add(1, Relaxed);
    }

    pub(crate) fn count_store_error(self) {
        self.words[STORE_ERRORS].fetch_add(1, Relaxed);
    }

    #[cfg(feature = "redis")]
    pub(crate) fn time_store_call(self, latency: Duration) {
        self.record(&STORE_LATENCY, crate::base::clock::micros(latency));
    }

    #[inline]
    pub(crate) fn time_wait(self, length: Micros) {
        self.record(&WAITS, length);
    }

    #[inline]
    fn record(self, histogram: &Histogram, time: Micros) {
        if time > 0 {
            self.words[histogram.sum].fetch_add(time, Relaxed);
        }
        self.words[histogram.sum + 1 + histogram.bounds.partition_point(|&bound| bound < time)].fetch_add(1, Relaxed);
    }

    pub(super) fn rows(self) -> impl Iterator<Item = Row> {
        self.words[TOTALS..CLAIMS].as_chunks().0.iter().map(Row)
    }

    /// The part of a `count` that no process has claimed before. It is the `word` of a `row`, or else of the totals.
    pub(super) fn claim(self, row: Option<usize>, word: usize, count: u64) -> u64 {
        let claimed = &self.words[CLAIMS + row.map_or(0, |row| TOTALS + row * STRIPE_WORDS) + word];
        if count == 0 { 0 } else { count.saturating_sub(claimed.fetch_max(count, Relaxed)) }
    }

    /// Finds or claims a row without a lock, so that a worker's death holds nobody up.
    fn row_for(self, label: &str) -> Row {
        let label = &label[..label.floor_char_boundary(LABEL_BYTES)];
        let hash = u128::from_le_bytes(text::digest(label.as_bytes())) as u64 | 1;
        let claimed = self.rows().skip(1).find(|Row(row)| match row[0].load(Relaxed) {
            0 => row[0].compare_exchange(0, hash, Relaxed, Relaxed).map_or_else(|taken| taken == hash, |_| true),
            taken => taken == hash,
        });
        let Some(Row(row)) = claimed else { return Row(&self.words[TOTALS..].as_chunks().0[0]) };
        for (word, bytes) in row[2..].iter().zip(label.as_bytes().chunks(8)) {
            word.store(bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)), Relaxed);
        }
        row[1].store(label.len() as u64, Release);
        Row(row)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Row(&'static [AtomicU64; ROW_WORDS]);

impl Row {
    pub(super) fn label(self) -> Option<String> {
        let len = self.0[1].load(Acquire) as usize;
        let bytes: Vec<u8> =
            self.0[2..LABEL_WORDS].iter().flat_map(|word| word.load(Relaxed).to_le_bytes()).take(len).collect();
        (len > 0).then(|| String::from_utf8_lossy(&bytes).into_owned())
    }

    #[inline]
    fn cell(self, stripe: usize, event: Event) -> &'static AtomicU64 {
        &self.0[LABEL_WORDS + stripe * STRIPE_WORDS + event as usize]
    }

    pub(super) fn total(self, event: Event) -> u64 {
        (0..STRIPES).map(|stripe| self.cell(stripe, event).load(Relaxed)).sum()
    }
}

/// One policy's way to its row, found when it first counts.
pub(crate) struct Tally(PerProcess<Row>);

impl Tally {
    pub(crate) fn new() -> Self {
        Self(PerProcess::new())
    }

    #[inline]
    pub(crate) fn count(&self, label: &Label, event: Event) {
        self.0.get_or_init(|| registry().row_for(label)).cell(stripe::own(), event).fetch_add(1, Relaxed);
    }
}
