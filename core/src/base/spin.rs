//! A Redis on this host answers sooner than a thread can go to sleep and be woken. So a thread that has
//! nothing to do but wait for a reply first looks for it for a moment, unless that has lately been in vain.

use std::time::{Duration, Instant};

const LONGEST_SPIN: Duration = Duration::from_micros(80);
/// A distant Redis, or one that needs this core, costs one spin in this many calls.
const LONGEST_REST: u32 = 4096;

#[derive(Clone, Copy, Default)]
pub(crate) struct Spin {
    /// When to give up the one that is under way.
    end: Option<Instant>,
    /// The calls to let pass before the next try, and how many the last miss asked for.
    rest: u32,
    last_rest: u32,
}

impl Spin {
    /// A reply is owed.
    pub(crate) fn begin(&mut self, now: Instant) {
        self.end = self.end.or((self.rest == 0).then(|| now + LONGEST_SPIN));
        self.rest = self.rest.saturating_sub(1);
    }

    /// Whether to look for it once more.
    pub(crate) fn goes_on(&mut self, now: Instant) -> bool {
        if self.end.take_if(|end| now >= *end).is_some() {
            self.last_rest = (self.last_rest * 4 + 1).min(LONGEST_REST);
            self.rest = self.last_rest;
        }
        self.end.is_some()
    }

    /// It has come. True if that was in time.
    pub(crate) fn finish(&mut self, now: Instant) -> bool {
        let has_paid = self.goes_on(now);
        (self.end, self.last_rest) = (None, self.last_rest >> u32::from(has_paid));
        has_paid
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spinning_stops_while_it_is_in_vain_and_resumes_when_it_pays() {
        let (mut spin, now) = (Spin::default(), Instant::now());
        let mut tries = |round_trip| {
            let spins = |_: &u32| {
                spin.begin(now);
                let has_begun = spin.goes_on(now);
                spin.finish(now + round_trip);
                has_begun
            };
            (0..10_000).filter(spins).count()
        };
        assert!(tries(LONGEST_SPIN * 2) < 10);
        assert!(tries(LONGEST_SPIN / 2) > 5000);
    }
}
