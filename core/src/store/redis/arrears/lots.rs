//! Units that stop counting at known times, in bounded space.

use crate::algorithm::quota::MAX_USED;
use crate::base::clock::Micros;

const MOST_LOTS: usize = 16;

/// The one that ends soonest is first.
#[derive(Default)]
pub(super) struct Lots(Vec<Lot>);

/// Units whose true ends lie from `earliest_end` to `end`. All are kept until the latter.
struct Lot {
    earliest_end: Micros,
    end: Micros,
    units: u64,
}

impl Lots {
    pub(super) fn add(&mut self, end: Micros, units: u64, now: Micros) {
        self.0.retain(|lot| lot.end > now);
        if units > 0 {
            self.insert(Lot { earliest_end: end, end, units });
        }
    }

    pub(super) fn append(&mut self, other: Self) {
        other.0.into_iter().for_each(|lot| self.insert(lot));
    }

    fn insert(&mut self, lot: Lot) {
        self.0.reserve_exact(1);
        self.0.insert(self.0.partition_point(|other| other.end <= lot.end), lot);
        let spans = self.0.windows(2).map(|pair| pair[1].end - pair[0].earliest_end.min(pair[1].earliest_end));
        // The two neighbours that together span the least become one.
        if let Some((_, index)) = spans.zip(0..).min().filter(|&(span, _)| span == 0 || self.0.len() > MOST_LOTS) {
            let (earlier, later) = (self.0.remove(index), &mut self.0[index]);
            later.earliest_end = later.earliest_end.min(earlier.earliest_end);
            later.units = (later.units + earlier.units).min(MAX_USED);
        }
    }

    /// Takes `units` off the lots that end last. Says how many were not there.
    pub(super) fn remove(&mut self, mut units: u64, now: Micros) -> u64 {
        for lot in self.0.iter_mut().rev().take_while(|lot| lot.end > now) {
            let taken = units.min(lot.units);
            (lot.units, units) = (lot.units - taken, units - taken);
        }
        self.0.retain(|lot| lot.units > 0);
        units
    }

    pub(super) fn units_at(&self, now: Micros) -> u64 {
        self.0.iter().filter(|lot| lot.end > now).map(|lot| lot.units).sum::<u64>().min(MAX_USED)
    }

    pub(super) fn end(&self) -> Micros {
        self.0.last().map_or(0, |lot| lot.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn under_a_steady_stream_lots_stay_few_and_units_end_neither_early_nor_much_too_late() {
        let mut lots = Lots::default();
        for now in 1..=10_000 {
            lots.add(now + 1000, 1, now);
            assert!(lots.0.len() <= MOST_LOTS);
            assert!((now.min(1000)..1000 + 1000 / 7).contains(&lots.units_at(now)), "{now}");
        }
        let held = lots.units_at(10_000);
        assert_eq!((lots.remove(held - 10, 10_000), lots.remove(15, 10_000), lots.end()), (0, 5, 0));
    }
}
