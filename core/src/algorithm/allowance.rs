//! What a provider's figures say is left of one of its limits.
//!
//! What is left is the provider's latest figure, less the units that are `flying`: those that it may not have counted
//! in that figure. Answers come in any order. A lower figure is always the later one, and a higher figure is believed
//! only if its call left after the last one was heard.

use bytemuck::{Pod, Zeroable};

use super::learned::{Learner, first_total, is_own};
use super::lesson::{Lesson, News};
use super::pace::{LONGEST_FIRST, LOOK_AGAIN};

const SECOND: f64 = 1e6;
/// What is kept in hand for others who spend the quota: this much of a bucket's refill, and this part of a window.
const REFILL_IN_HAND: f64 = 250_000.0;
const PARTS_OF_WINDOW: f64 = 100.0;
/// A call that left this long before another has reached the provider before it. A window can afford to be surer.
const OVERTAKING: [f64; 2] = [300_000.0, SECOND];
/// Two answers whose windows end less than this apart are taken to speak of one.
const SAME_END: f64 = 2.0 * SECOND;

const UNKNOWN: f64 = 0.0;
const BUCKET: f64 = 1.0;
const WINDOW: f64 = 2.0;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Allowance {
    kind: f64,
    limit: f64,
    /// How long a bucket takes to fill, or the longest that a window has been seen to last.
    span: f64,
    /// What is left, as of `at`, and when a window ends.
    level: f64,
    at: f64,
    ends: f64,
    flying: f64,
    /// The running total of units: now, when the figure was heard, and up to where the figure surely has them all.
    sent: f64,
    heard: f64,
    counted: f64,
    /// The running total at two checkpoints, of which the older is past being overtaken, and when the newer was made.
    older: f64,
    newer: f64,
    newer_at: f64,
    /// Whether the next call goes first, as a window has ended, and until when it holds the others.
    wants_first: f64,
    held_until: f64,
    padding: f64,
}

pub(crate) fn in_hand_of_window(limit: f64) -> f64 {
    (limit / PARTS_OF_WINDOW).floor()
}

impl Allowance {
    fn in_hand(&self) -> f64 {
        match self.kind {
            BUCKET => self.limit * (REFILL_IN_HAND / self.span).min(0.25),
            _ => in_hand_of_window(self.limit),
        }
    }

    /// A cost that can never fit is the provider's to judge, and is not counted.
    fn counts(&self, cost: f64) -> f64 {
        if self.kind != UNKNOWN && cost > self.limit { 0.0 } else { cost }
    }

    fn is_held(&self, now: f64) -> bool {
        self.wants_first == 0.0 && now < self.held_until
    }

    fn end_hold(&mut self) {
        (self.wants_first, self.held_until) = (0.0, 0.0);
    }

    /// Takes a figure as the latest. `is_lower` if it has only gone down since the last.
    fn believe(&mut self, kind: f64, limit: f64, span: f64, is_lower: bool, now: f64) {
        let is_same = kind == self.kind && limit == self.limit;
        // Times are rounded up, so of all that are given for one window's end the earliest is the best.
        let is_same_window = is_same && is_lower && self.held_until == 0.0 && now + span < self.ends + SAME_END;
        self.ends = if is_same_window { self.ends.min(now + span) } else { now + span };
        self.span = if is_same && kind == WINDOW { self.span.max(span) } else { span };
        (self.kind, self.limit, self.heard) = (kind, limit, self.sent);
    }
}

impl Learner for Allowance {
    fn new(now: f64) -> Self {
        let sent = first_total(now);
        Self { at: now, sent, heard: sent, counted: sent, older: sent, newer: sent, ..Self::zeroed() }
    }

    fn pass(&mut self, now: f64) {
        if self.kind == BUCKET && now > self.at {
            self.level = self.limit.min(self.level + (now - self.at) * self.limit / self.span);
        } else if self.kind == WINDOW && now >= self.ends {
            (self.level, self.flying, self.ends) = (self.limit, 0.0, now + self.span.max(LONGEST_FIRST));
            (self.heard, self.counted, self.wants_first) = (self.sent, self.sent, 1.0);
        }
        self.at = self.at.max(now);
    }

    fn wait(&self, cost: f64, now: f64) -> f64 {
        let lacking = (cost + self.in_hand()).min(self.limit) - self.level;
        match self.kind {
            _ if self.is_held(now) => (self.held_until - now).min(LOOK_AGAIN),
            _ if lacking <= 0.0 || cost > self.limit => 0.0,
            BUCKET => lacking * self.span / self.limit,
            _ => self.ends - now,
        }
    }

    fn available(&self, now: f64) -> f64 {
        match self.kind {
            _ if self.is_held(now) => 0.0,
            UNKNOWN => f64::INFINITY,
            _ => self.level - self.in_hand(),
        }
    }

    fn send(&mut self, cost: f64, now: f64) -> [f64; 2] {
        let overtaking = OVERTAKING[usize::from(self.kind != BUCKET)];
        if now >= self.newer_at + overtaking {
            self.older = if now >= self.newer_at + 2.0 * overtaking { self.sent } else { self.newer };
            (self.newer, self.newer_at) = (self.sent, now);
        }
        if self.wants_first == 1.0 && now >= self.held_until {
            self.held_until = now + LONGEST_FIRST;
        }
        let counted = self.counts(cost);
        (self.level, self.flying, self.wants_first) = (self.level - counted, self.flying + counted, 0.0);
        self.sent += cost;
        [self.sent, self.sent - self.older]
    }

    fn learn(&mut self, Lesson { mark, news }: &Lesson, now: f64) {
        let (sent, is_own) = (mark.sent as f64, is_own(mark.sent as f64, self.sent));
        if is_own && sent <= self.counted {
            return;
        }
        let cost = if is_own { self.counts(mark.cost.into()).min(self.flying) } else { 0.0 };
        let (kind, limit, remaining, span, age) = match *news {
            News::Bucket { limit, remaining, span, age_ms } => (BUCKET, limit, remaining, span, age_ms),
            News::Window { limit, remaining, span } => (WINDOW, limit, remaining, span, 0),
            News::Silence => return self.end_hold(),
            _ => {
                if *news == News::Unused {
                    (self.level, self.flying) = (self.limit.min(self.level + cost), self.flying - cost);
                }
                // The call that went first has taught nothing, so the next one goes in its place.
                if self.held_until > 0.0 {
                    self.wants_first = 1.0;
                }
                return;
            }
        };
        let (remaining, span) = (remaining as f64, span as f64);
        let limit = if limit > 0 { limit as f64 } else { self.limit.max(remaining + f64::from(mark.cost)).max(1.0) };
        let mut figure = limit.min(remaining + f64::from(age) * 1000.0 * limit / span);
        let last_figure = self.level + self.flying;
        self.flying -= cost;
        if is_own {
            self.counted = self.counted.max(sent - f64::from(mark.recent));
            self.flying = self.flying.min((self.sent - self.counted - cost).max(0.0));
        }
        if self.kind == UNKNOWN || figure <= last_figure || (is_own && sent > self.heard) {
            self.believe(kind, limit, span, figure <= last_figure, now);
        } else {
            figure = last_figure;
        }
        self.level = self.limit.min(figure - self.flying);
        self.end_hold();
    }

    fn knowledge(&self, now: f64) -> [f64; 3] {
        if self.kind == WINDOW { [self.limit, self.ends - now, 1.0] } else { [self.limit, self.span, 0.0] }
    }
}
