//! One key's 44 bytes.

use bytemuck::{Pod, Zeroable};

use crate::algorithm::{Outcome, Quota, State};
use crate::base::clock::Micros;

pub(super) type Fingerprint = [u32; 3];

/// How much a key deserves to stay when the table is full. Below these two, a rank is the top 16
/// bits of the fraction used, as a float: it sorts as the fraction does, at any scale.
pub(super) const REFUSED: u16 = u16::MAX - 1;
const BLOCKED: u16 = u16::MAX;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(super) struct Slot {
    pub fingerprint: Fingerprint,
    /// The next slot in the hash chain, plus one. Zero ends the chain.
    pub next: u16,
    pub rank: u16,
    pub at: Micros,
    pub used: u64,
    pub extra: u64,
    /// From `at` until the key is as new, rounded up.
    pub lifetime: f32,
}

impl Slot {
    #[inline(always)]
    pub(super) fn new(fingerprint: Fingerprint, outcome: &Outcome, quota: &Quota) -> Self {
        let state = outcome.state;
        let rank = match (state.blocked, outcome.fits) {
            (true, _) => BLOCKED,
            (false, false) => REFUSED,
            (false, true) => {
                ((approximately(state.load(quota)) / approximately(quota.capacity)).min(1.0).to_bits() >> 16) as u16
            }
        };
        let lifetime = approximately(state.lifetime(quota)).next_up();
        Self { fingerprint, next: 0, rank, at: state.at, used: state.used, extra: state.extra, lifetime }
    }

    #[inline(always)]
    pub(super) fn expiry(&self) -> Micros {
        self.at.saturating_add(self.lifetime as i64 as Micros)
    }

    #[inline(always)]
    pub(super) fn state(&self, now: Micros) -> State {
        if now >= self.expiry() {
            return State::default();
        }
        State { at: self.at, used: self.used, extra: self.extra, blocked: self.rank == BLOCKED }
    }
}

/// By way of `i64`, which processors convert in one instruction.
#[inline(always)]
fn approximately(value: u64) -> f32 {
    value.min(i64::MAX as u64) as i64 as f32
}
