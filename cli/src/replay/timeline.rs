//! Requests over time, in steps that widen as the log goes on.

use std::collections::BTreeMap;

use serde::Serialize;

use super::log::{Micros, SECOND};

const MOST_STEPS: u64 = 200;
/// In seconds. Each divides the next, so that counts merge exactly. Beyond a day, steps double.
const WIDTHS: [u64; 13] = [1, 5, 10, 30, 60, 300, 600, 1800, 3600, 10_800, 21_600, 43_200, 86_400];

#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Counts {
    pub requests: u64,
    pub refused: u64,
    /// Let through, though a shadow policy would have refused.
    pub shadow_refused: u64,
}

impl Counts {
    pub(super) fn add(&mut self, other: Self) {
        self.requests += other.requests;
        self.refused += other.refused;
        self.shadow_refused += other.shadow_refused;
    }
}

pub(super) struct Timeline {
    /// In seconds.
    pub width: u64,
    /// By the Unix second at which each starts.
    steps: BTreeMap<u64, Counts>,
}

impl Timeline {
    pub(super) fn new() -> Self {
        Self { width: WIDTHS[0], steps: BTreeMap::new() }
    }

    pub(super) fn add(&mut self, time: Micros, counts: Counts) {
        let second = time / SECOND;
        if let Some(mut last) = self.steps.last_entry()
            && (*last.key()..*last.key() + self.width).contains(&second)
        {
            return last.get_mut().add(counts);
        }
        self.steps.entry(second - second % self.width).or_default().add(counts);
        while self.span().is_some_and(|(first, last)| (last - first) / self.width >= MOST_STEPS) {
            self.width = WIDTHS.into_iter().find(|&width| width > self.width).unwrap_or(self.width * 2);
            for (start, counts) in std::mem::take(&mut self.steps) {
                self.steps.entry(start - start % self.width).or_default().add(counts);
            }
        }
    }

    /// Every step's start and counts, the empty ones too.
    pub(super) fn steps(&self) -> Vec<(u64, Counts)> {
        let starts = self.span().into_iter().flat_map(|(first, last)| (first..=last).step_by(self.width as usize));
        starts.map(|start| (start, self.steps.get(&start).copied().unwrap_or_default())).collect()
    }

    fn span(&self) -> Option<(u64, u64)> {
        Some((*self.steps.first_key_value()?.0, *self.steps.last_key_value()?.0))
    }
}
