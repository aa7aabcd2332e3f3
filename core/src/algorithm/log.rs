//! The sliding log: an entry for each take, which counts for one window.
//!
//! Each entry also has a running total. So the load is a subtraction, and the wait for room a search.

use std::collections::BTreeMap;

use super::action::{Action, Charge, Take, Undo};
use super::copy::Amendment;
use super::entries::{Entries, Entry, first_live, last, search};
use super::ledger::Ledger;
use super::quota::{LONGEST_LOG, Quota};
use crate::base::clock::Micros;

/// Debt stops growing here. One such entry already refuses everything for as long as it counts.
const LARGEST_ENTRY: u64 = 65_535;

pub(crate) struct SlidingLog;

#[derive(Clone, Copy)]
struct Line {
    until: Micros,
    units: u32,
    /// The units of this line and all before it. It wraps, as only differences are read.
    total: u32,
}

impl Line {
    fn total_before(self) -> u32 {
        self.total.wrapping_sub(self.units)
    }

    /// The units between `total` and the end of this line. A writer that was killed may have left that negative.
    fn since(self, total: u32) -> u64 {
        self.total.wrapping_sub(total).cast_signed().max(0) as u64
    }

    fn less(self, units: u32) -> Self {
        Self { units: self.units - units, total: self.total.wrapping_sub(units), ..self }
    }
}

impl From<Entry> for Line {
    fn from(Entry { until, value }: Entry) -> Self {
        Self { until, units: value as u32, total: (value >> 32) as u32 }
    }
}

impl From<Line> for Entry {
    fn from(Line { until, units, total }: Line) -> Self {
        Self { until, value: u64::from(total) << 32 | u64::from(units) }
    }
}

fn line(entries: &impl Entries, index: usize) -> Line {
    entries.get(index).into()
}

pub(super) fn units_of(entry: Entry) -> u64 {
    Line::from(entry).units.into()
}

fn add(entries: &mut impl Entries, units: u64, until: Micros) {
    let grown = |line: Line| {
        let added = units.min(LARGEST_ENTRY - u64::from(line.units)) as u32;
        Entry::from(Line {
            until: until.max(line.until),
            units: line.units + added,
            total: line.total.wrapping_add(added),
        })
    };
    match last(entries).map(Line::from) {
        // Times stay in order and distinct. Only debt can fill the log, and it then joins the newest line.
        Some(newest) if newest.until >= until || entries.len() as u64 >= LONGEST_LOG => {
            entries.set(entries.len() - 1, grown(newest));
        }
        newest => entries.push(grown(Line { until, units: 0, total: newest.map_or(0, |line| line.total) })),
    }
}

/// Takes up to `units` off the line at `index`, and off the totals after it. An empty line is removed.
fn reduce(entries: &mut impl Entries, index: usize, units: u64) {
    let reduced = line(entries, index);
    let units = units.min(reduced.units.into()) as u32;
    let gap = usize::from(units == reduced.units);
    entries.set(index, reduced.less(units).into());
    for later in index + 1..entries.len() {
        let line = line(entries, later);
        entries.set(later - gap, Line { total: line.total.wrapping_sub(units), ..line }.into());
    }
    entries.truncate(entries.len() - gap);
}

/// The index of the first line from `first` that has no more than `units` after it.
fn leaving(entries: &impl Entries, first: usize, units: u64) -> usize {
    let newest = line(entries, entries.len() - 1);
    search(entries, first, |entry| newest.since(Line::from(entry).total) <= units)
}

impl Ledger for SlidingLog {
    fn entries_needed(action: &Action) -> usize {
        matches!(action, Action::Take(_) | Action::Debit(_)).into()
    }

    fn load(entries: &impl Entries, first: usize) -> u64 {
        match last(entries) {
            Some(newest) if first < entries.len() => Line::from(newest).since(line(entries, first).total_before()),
            _ => 0,
        }
    }

    fn falls_to(entries: &impl Entries, first: usize, units: u64) -> Micros {
        entries.get(leaving(entries, first, units)).until
    }

    fn record(entries: &mut impl Entries, quota: &Quota, action: &Action, now: Micros) {
        match *action {
            Action::Take(Take { cost: units, .. }) | Action::Debit(units) if units > 0 => {
                add(entries, units, now + quota.window);
            }
            Action::Undo(Undo { units, charged_until, .. }) => {
                let index = first_live(entries, charged_until.saturating_sub(1));
                if index < entries.len() && entries.get(index).until == charged_until {
                    reduce(entries, index, units);
                }
            }
            // The newest units go first, as they would count for longest.
            Action::Refund(units) if entries.len() > 0 => {
                let index = leaving(entries, 0, units);
                let after = Self::load(entries, index + 1);
                entries.truncate(index + 1);
                reduce(entries, index, units.saturating_sub(after));
            }
            _ => {}
        }
    }

    fn record_late(entries: &mut impl Entries, quota: &Quota, action: &Action, then: Micros) {
        let until = then + quota.window;
        let (place, len) = (first_live(entries, until - 1), entries.len());
        let (Action::Take(Take { cost: units, .. }) | Action::Debit(units), true) = (*action, place < len) else {
            return Self::record(entries, quota, action, then);
        };
        if entries.get(place).until > until && units > 0 {
            entries.push(entries.get(len - 1));
            (place + 1..len).rev().for_each(|index| entries.set(index, entries.get(index - 1)));
            entries.set(place, Line { until, units: 0, total: line(entries, place).total_before() }.into());
        }
        let added = units.min(LARGEST_ENTRY - units_of(entries.get(place))) as u32;
        for index in place..entries.len() {
            let Line { until, units, total } = line(entries, index);
            let units = if index == place { units + added } else { units };
            entries.set(index, Line { until, units, total: total.wrapping_add(added) }.into());
        }
    }

    fn amendments(before: &[Entry], after: &[Entry], since: Micros) -> Vec<Amendment> {
        let mut lines = BTreeMap::<Micros, [u64; 2]>::new();
        for (side, entries) in [before, after].into_iter().enumerate() {
            for entry in entries.iter().filter(|entry| entry.until > since) {
                lines.entry(entry.until).or_default()[side] = units_of(*entry);
            }
        }
        let changed = lines.into_iter().filter(|(_, [had, has])| had != has);
        changed
            .map(|(until, [had, units])| Amendment::Line { until, added: units as i64 - had as i64, units })
            .collect()
    }

    fn shed(entries: &mut impl Entries, load: u64) {
        if Self::load(entries, 0) > load {
            entries.drop_front(leaving(entries, 0, load) + 1);
        }
    }

    fn charge(take: &Take, newest_until: Micros) -> Charge {
        Charge::Units(Undo { units: take.cost, charged_until: newest_until, felt_until: newest_until })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::registry::Algorithm;
    use super::super::testing::{Key, check, quotas, steps};
    use super::*;

    #[test]
    fn it_admits_exactly_what_fits_in_the_last_window() {
        check((quotas(Algorithm::SlidingLog), steps()), |(quota, steps)| {
            let (mut key, mut takes) = (Key::new(&quota), Vec::<(Micros, u64)>::new());
            for step in steps {
                let (elapsed, cost) = step.scaled_to(&quota);
                key.now += elapsed;
                takes.retain(|(at, _)| at + quota.window > key.now);
                let used: u64 = takes.iter().map(|(_, cost)| cost).sum();
                let fits = used + cost <= quota.limit;
                let outcome = key.take(cost);
                prop_assert_eq!(outcome.fits, fits);
                if fits && cost > 0 {
                    takes.push((key.now, cost));
                    prop_assert!(key.entries.len() <= takes.len());
                }
                prop_assert_eq!(outcome.load(&quota), used + if fits { cost } else { 0 });
            }
            Ok(())
        });
    }

    #[test]
    fn a_take_reads_no_more_entries_of_a_long_log_than_of_a_short_one() {
        let reads = [100, LONGEST_LOG].map(|limit| {
            let mut key = Key::new(&Quota::new(Algorithm::SlidingLog, limit, limit * 10));
            for _ in 0..limit * 2 {
                key.now += 10;
                assert!(key.take(1).fits);
            }
            key.entries.reads.set(0);
            key.now += 10;
            assert_eq!([key.take(1).fits, key.take(1).fits], [true, false]);
            key.entries.reads.get()
        });
        assert_eq!(reads[0], reads[1]);
    }

    #[test]
    fn neither_debt_nor_undone_takes_make_it_grow_without_end() {
        let quota = Quota::new(Algorithm::SlidingLog, 5, 1_000_000);
        let mut key = Key::new(&quota);
        for _ in 0..100 {
            key.now += 1;
            let undo = key.take(1).charge(&quota, &Take::of(1)).undo().unwrap();
            key.apply(undo);
        }
        assert_eq!(key.entries.len(), 0);
        for _ in 0..LONGEST_LOG + 100 {
            key.now += 1;
            key.apply(Action::Debit(u64::MAX));
        }
        assert_eq!((key.entries.len() as u64, key.take(1).fits), (LONGEST_LOG, false));
    }
}
