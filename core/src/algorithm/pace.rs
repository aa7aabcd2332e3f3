//! The pace at which calls go while no figures say what is left, and the pause after a refusal.
//!
//! A refusal comes sooner than most answers, so a pace that grows is stopped after a few, where a crowd would all be
//! refused. Calls therefore start, and resume after a pause, at a pace that each of them raises.
//!
//! The second refusal shows the provider's rate: it had nothing left at both, so it earned what it served in between.
//! From there the pace stays a little under the one that was refused, and creeps up, ever faster, in case there is more.

use bytemuck::{Pod, Zeroable};

use super::learned::{LONGEST_HOLD, Learner, first_total, is_own};
use super::lesson::{Lesson, News};

const SECOND: f64 = 1e6;
/// How long the first call holds the others, and how often they look whether it has been answered.
pub(super) const LONGEST_FIRST: f64 = SECOND;
pub(super) const LOOK_AGAIN: f64 = 20_000.0;
/// Calls a second: at which a search starts, and above which the pace stops growing.
const FIRST_RATE: f64 = 5.0;
const TOP_RATE: f64 = 1e6;
/// A call that leaves this much after its time does not make the next one later.
const SLACK: f64 = 50_000.0;
/// After an answer that states no limit, these let twenty calls go at once, and a thousand within a second.
const OPEN_RATE: f64 = 50.0;
const OPEN_GROWTH: f64 = 4.0;
const OPEN_SLACK: f64 = 250_000.0;
/// A pace that has been found doubles in about this many seconds, or in this many calls if those take longer.
const CREEP_SECONDS: f64 = 45.0;
const CREEP_CALLS: f64 = 60.0;

/// No call has been answered.
const COLD: f64 = 0.0;
/// None has been refused.
const OPEN: f64 = 1.0;
const SEARCHING: f64 = 2.0;
const FOUND: f64 = 3.0;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Pace {
    /// Calls a second.
    rate: f64,
    next_at: f64,
    paused_until: f64,
    phase: f64,
    /// The running total of calls: now, and at the last refusal that counted, which was at `cut_at`. The calls up to
    /// there were on their way by then, so their refusals are no news.
    sent: f64,
    cut: f64,
    cut_at: f64,
    /// How many pauses in a row have ended in another refusal.
    strikes: f64,
    forward: f64,
    padding: f64,
}

impl Pace {
    fn slack(&self) -> f64 {
        if self.phase == OPEN { OPEN_SLACK } else { SLACK }
    }

    /// Before any refusal, a call that has ended makes way for the next, and figures for all.
    fn make_way(&mut self, news: News, now: f64) {
        match news {
            News::Bucket { .. } | News::Window { .. } | News::Forward(_) => {
                (self.phase, self.rate, self.next_at) = (OPEN, TOP_RATE, now - OPEN_SLACK);
            }
            News::Silence if self.phase == COLD => {
                (self.phase, self.rate, self.next_at) = (OPEN, self.rate.max(OPEN_RATE), now - OPEN_SLACK);
            }
            _ => self.next_at = self.next_at.min(now),
        }
    }

    /// The first refusal since the last pause, after `served` calls that were not refused.
    fn slow_down(&mut self, served: f64, pause: f64, is_explained: bool, now: f64) {
        let was_spaced = self.phase >= SEARCHING;
        let earned = served * SECOND / (now - self.cut_at + if was_spaced { 0.0 } else { pause }).max(SLACK);
        // A pace that the callers came nowhere near says nothing of the provider's.
        let was_kept = was_spaced && (served + 1.0) * 8.0 * SECOND >= self.rate * (now - self.paused_until);
        if is_explained || !was_kept {
            (self.rate, self.phase) = (earned.max(FIRST_RATE), SEARCHING);
        } else if served > 0.0 {
            let kept = if self.phase == SEARCHING { 0.6 } else { (served / (served + 4.0)).clamp(0.5, 0.9) };
            (self.rate, self.phase) = ((self.rate * kept).clamp(earned, 2.0 * earned), FOUND);
        }
        self.strikes = if was_spaced && served == 0.0 { (self.strikes + 1.0).min(32.0) } else { 0.0 };
        (self.cut, self.cut_at) = (self.sent, now);
    }
}

impl Learner for Pace {
    fn new(now: f64) -> Self {
        Self { rate: FIRST_RATE, sent: first_total(now), cut: first_total(now), cut_at: now, ..Self::zeroed() }
    }

    fn paused_until(&self) -> f64 {
        self.paused_until
    }

    fn wait(&self, _: f64, now: f64) -> f64 {
        if self.phase == COLD { LOOK_AGAIN.min(self.next_at - now) } else { self.next_at - now }
    }

    fn available(&self, now: f64) -> f64 {
        match now - self.next_at {
            ..0.0 => 0.0,
            late => 1.0 + late.min(self.slack()) * self.rate / SECOND,
        }
    }

    fn send(&mut self, _: f64, now: f64) -> [f64; 2] {
        self.sent += 1.0;
        self.next_at = self.next_at.max(now - self.slack()) + SECOND / self.rate;
        if self.phase == COLD {
            self.next_at = self.next_at.max(self.cut_at + LONGEST_FIRST);
        }
        let calls = CREEP_CALLS.max(CREEP_SECONDS * self.rate);
        let growth = match self.phase {
            OPEN => OPEN_GROWTH,
            FOUND => 2.0 * self.rate * (self.sent - self.cut) / (calls * calls),
            _ => 1.0,
        };
        self.rate = TOP_RATE.min(self.rate + growth);
        [self.sent, self.forward]
    }

    fn learn(&mut self, Lesson { mark, news }: &Lesson, now: f64) {
        if let News::Forward(bucket) = *news {
            self.forward = bucket.into();
        }
        let News::Refusal { pause, is_guess, is_explained } = *news else {
            if self.phase <= OPEN {
                self.make_way(*news, now);
            }
            return;
        };
        let (sent, mut pause) = (mark.sent as f64, pause as f64);
        let is_own = is_own(sent, self.sent);
        if if is_own { sent > self.cut } else { now >= self.paused_until } {
            self.slow_down(if is_own { sent - self.cut - 1.0 } else { 0.0 }, pause, is_explained, now);
            pause *= if is_guess { (1_u64 << self.strikes as u32) as f64 } else { 1.0 };
        } else if is_guess {
            return;
        }
        self.paused_until = self.paused_until.max(now + pause.min(LONGEST_HOLD as f64));
        self.next_at = self.paused_until;
    }

    fn knowledge(&self, _: f64) -> [f64; 3] {
        [if self.phase >= SEARCHING { self.rate * 3600.0 } else { 0.0 }, 3600.0 * SECOND, 0.0]
    }
}
