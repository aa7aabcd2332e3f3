//! The time by which a key is judged.
//!
//! Cells hold the steady clock's time, so that setting the system's clock neither refills nor stalls
//! anything. Only the end of an aligned window is a time on the wall, and follows it. The mirror of a remote store
//! holds that store's times, and only its cells' expiry is by the steady clock.

use super::cell::{Cell, Lifetime};
use crate::algorithm::quota::Quota;
use crate::algorithm::state::State;
use crate::base::clock::{Micros, SECOND};

/// The bits of an aligned key's `extra` that hold the time left in its window.
const TIME_LEFT: u64 = u64::MAX >> 1;

#[derive(Clone, Copy, Default)]
pub(super) struct Moment {
    pub steady: Micros,
    /// For an aligned window, unless the clock is a manual one.
    pub wall: Option<Micros>,
    pub remote: Option<Micros>,
}

impl Moment {
    #[cfg(feature = "redis")]
    pub(super) fn remote(steady: Micros, now: Micros) -> Self {
        Self { steady, wall: None, remote: Some(now) }
    }

    /// What the algorithm is told.
    #[inline]
    pub(super) fn now(self) -> Micros {
        self.wall.or(self.remote).unwrap_or(self.steady)
    }

    #[inline(always)]
    pub(super) fn read(self, cell: &Cell, quota: &Quota) -> State {
        match self.wall {
            Some(wall) => self.onto_wall(cell.state(), wall, quota),
            None if self.steady >= cell.expiry() => State::default(),
            None => cell.state(),
        }
    }

    /// Turns a cell that was made at [`now`](Self::now) into the one to store. In a stored cell,
    /// `at + extra` is still the window's end on the wall, and wraps round if the clocks are far apart.
    #[inline]
    pub(super) fn stamp(self, mut cell: Cell) -> Cell {
        if let Some(wall) = self.wall {
            let lead = wall.wrapping_sub(self.steady);
            cell.at = cell.at.wrapping_sub(lead);
            if cell.extra & TIME_LEFT != 0 {
                cell.extra = cell.extra & !TIME_LEFT | cell.extra.wrapping_add(lead) & TIME_LEFT;
            }
        } else if let Some(remote) = self.remote {
            cell.lifetime = Lifetime::at_least((cell.lifetime.micros() + self.steady).saturating_sub(remote));
        }
        cell
    }

    #[inline]
    fn onto_wall(self, stored: State, wall: Micros, quota: &Quota) -> State {
        let at = (stored.at + wall).saturating_sub(self.steady);
        if stored.extra & TIME_LEFT == 0 {
            return State { at, ..stored };
        }
        let mut end = stored.at.wrapping_add(stored.extra) & TIME_LEFT;
        // After a step back, what was used stays used until the end of the window in which it now seems to lie.
        // The two clocks are not read at one instant, and the margin keeps that from looking like a step.
        if let Some(alignment) = &quota.alignment
            && stored.extra <= TIME_LEFT
            && end > at + SECOND + quota.window
        {
            end = end.min(alignment.end_after(at + SECOND));
        }
        let left = end.saturating_sub(at);
        State { at, used: if left == 0 { 0 } else { stored.used }, extra: stored.extra & !TIME_LEFT | left, ..stored }
    }
}
