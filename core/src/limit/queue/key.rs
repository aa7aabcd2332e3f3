//! One key of one counter: the lanes that wait for it, and what is known of it.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::sync::Arc;

use siphasher::sip128::{Hasher128, SipHasher13};

use super::ask::has_claims;
use super::forecast::{Forecast, drain_time, is_bucket, is_leaky, lead_for};
use super::order::{LaneId, Order};
use crate::algorithm::action::{Claim, Intent};
use crate::algorithm::claims::Rivals;
use crate::algorithm::{Action, Outcome, Quota};
use crate::base::clock::{Micros, SECOND};
use crate::limit::answer::Source;
use crate::store::counter::Counter;
use crate::store::handle::Store;
use crate::store::operation::Operation;

pub(super) type KeyId = u128;

/// Asking renews the claim, so this is well within its lease.
const LONGEST_PAUSE: Micros = 250_000;
/// A process that waits for very many keys looks less often at those that no other wants, though their claims lapse.
const PAUSE_FOR_EACH_KEY: Micros = 1_000;
/// The first pause while nothing says when there will be room. Later ones are a part of the time that has passed.
const SHORTEST_PAUSE: Micros = 2_000;
const PART_OF_TIME_PASSED: u64 = 16;
/// The same for a process that has the key to itself, and so hears of each release.
const SHORTEST_PAUSE_ALONE: Micros = 50_000;

pub(super) fn digest(value: impl Hash) -> u128 {
    let mut hasher = SipHasher13::new();
    value.hash(&mut hasher);
    hasher.finish128().into()
}

pub(super) fn key_id(store: &Store, operation: &Operation<'_>) -> KeyId {
    digest((store.identity().as_ptr().cast::<()>(), operation.counter.fingerprint(), &operation.key))
}

/// An answer of the store's.
#[derive(Clone, Copy)]
pub(super) struct KeyReading {
    pub outcome: Outcome,
    pub rivals: Rivals,
    pub source: Source,
    /// The cost of the take, and whether it went ahead.
    pub asked: u64,
    pub was_admitted: bool,
    /// When the take was sent. One that is sent later by some time also arrives later by that, however slow the link.
    pub sent_at: Micros,
    pub heard_at: Micros,
    /// The key's count of changes when the take was sent.
    pub changes: u64,
}

impl KeyReading {
    fn forecast<'a>(&'a self, quota: &'a Quota) -> Forecast<'a> {
        Forecast { quota, outcome: &self.outcome, asked: self.asked }
    }
}

pub(super) struct KeyQueue {
    counter: Arc<Counter>,
    text: String,
    /// What stands for this process among the key's claims.
    owner: u64,
    /// The lanes that need it, and those of them that stand here, each by its first caller.
    pub users: BTreeSet<LaneId>,
    pub order: Order,
    /// The lane that was first when it last took a step.
    pub leader: Option<LaneId>,
    pub reading: Option<KeyReading>,
    /// How often this process has changed the key other than by asking: by now, and when it last asked.
    pub changes: u64,
    changes_when_asked: u64,
    /// The takes that are on their way, and their units.
    asks: usize,
    units_asked: u64,
    /// The soonest that a leaky bucket will be rid of them. It may have stood empty since the last reading.
    drained_at: Micros,
    /// The priority of the claim that the store has.
    claimed: Option<i32>,
    /// When the claim was last lowered or taken away.
    retreated_at: Option<Micros>,
    /// When a caller last went ahead, if one has, and when the first came.
    served_at: Option<Micros>,
    opened_at: Micros,
}

impl KeyQueue {
    pub(super) fn new(operation: &Operation<'_>, owner: u64, now: Micros) -> Self {
        Self {
            counter: Arc::clone(&operation.counter),
            text: operation.key.to_string(),
            owner,
            users: BTreeSet::new(),
            order: Order::default(),
            leader: None,
            reading: None,
            changes: 0,
            changes_when_asked: 0,
            asks: 0,
            units_asked: 0,
            drained_at: 0,
            claimed: None,
            retreated_at: None,
            served_at: None,
            opened_at: now,
        }
    }

    /// The last reading, unless this process has changed the key since.
    fn current(&self) -> Option<&KeyReading> {
        self.reading.as_ref().filter(|reading| reading.changes == self.changes)
    }

    /// The last reading counts a take that is about to be given back, so nobody may be refused by it.
    pub(super) fn outdate(&mut self) {
        self.changes += 1;
        // It is worth a take only once the store has it back.
        self.changes_when_asked += 1;
    }

    /// When a take of `cost` should be sent so as to fit, if that can be told. It may follow `harmless` takes.
    ///
    /// A change is worth one take, unless others are on their way. The last reading still serves for the rest, or
    /// callers that settle or release would wait for each other's round trips.
    pub(super) fn due(&self, quota: &Quota, cost: u64, lead: Micros, harmless: usize) -> Option<Micros> {
        let Some(reading) = &self.reading else { return (self.asks == 0).then_some(0) };
        // A bucket's takes are timed, and one out of turn would be refused and spoil those behind it.
        let harmless = if is_bucket(quota) { 0 } else { harmless };
        if self.changes != self.changes_when_asked && self.asks == harmless {
            return Some(0);
        }
        if reading.source == Source::DenyAll {
            return Some(reading.sent_at + SECOND);
        }
        let (forecast, before) = (reading.forecast(quota), self.units_asked + reading.rivals.units_ahead);
        if self.asks > 0 && !forecast.is_exact(before + cost) {
            return None;
        }
        let wait = forecast.wait(before, cost)?.saturating_sub(lead_for(quota, cost, lead));
        let due = match wait.max(reading.outcome.blocked_for().unwrap_or(0)) {
            // There is room, but it is another process's, which has yet to come for it.
            0 if !reading.rivals.allow(forecast.spare(self.units_asked, cost, lead)) => None,
            0 if !reading.outcome.fits && cost >= reading.asked => None,
            0 => Some(0),
            // A take that comes a moment too soon costs a whole round trip more.
            wait => Some(reading.sent_at.saturating_add(wait + (reading.heard_at - reading.sent_at) / 32)),
        }?;
        Some(if is_leaky(quota) && self.asks > 0 { due.max(self.drained_at.saturating_sub(lead)) } else { due })
    }

    /// When to ask although nothing is [due](Self::due): to leave a claim, and to see what has happened elsewhere.
    pub(super) fn next_look(&self, priority: i32, has_due_time: bool, keys: usize) -> Option<Micros> {
        let reading = self.reading.as_ref().filter(|_| self.asks == 0)?;
        // Lanes that trade places at two keys would otherwise make and drop their claims without end.
        let is_steady = self.retreated_at.is_none_or(|time| time + SHORTEST_PAUSE_ALONE <= reading.heard_at);
        if self.claimed != Some(priority) && (is_steady || self.claimed.is_some_and(|claimed| claimed < priority)) {
            return Some(0);
        }
        let shortest = match reading.rivals {
            _ if has_due_time => LONGEST_PAUSE,
            Rivals { count: 0, .. } if self.served_at.is_some() => SHORTEST_PAUSE_ALONE,
            Rivals { units_ahead, .. } => SHORTEST_PAUSE * (1 + units_ahead.min(1)),
        };
        let passed = reading.heard_at.saturating_sub(self.served_at.unwrap_or(self.opened_at));
        let pause = (passed / PART_OF_TIME_PASSED).clamp(shortest, LONGEST_PAUSE);
        let is_quiet = reading.rivals.count == 0 && (has_due_time || self.served_at.is_some());
        Some(reading.heard_at + if is_quiet { pause.max(PAUSE_FOR_EACH_KEY * keys as u64) } else { pause })
    }

    /// The soonest that a caller could go if it were first: 0 if now, or if that is not known, and `None` if never.
    pub(super) fn soonest(&self, quota: &Quota, cost: u64) -> Option<Micros> {
        let Some(reading) = self.current() else { return Some(0) };
        quota.room_for(cost)?;
        let wait = match reading.source {
            Source::DenyAll => Some(SECOND),
            _ => reading.forecast(quota).wait(0, cost).or(reading.outcome.blocked_for()),
        };
        Some(wait.filter(|wait| *wait > 0).map_or(0, |wait| reading.sent_at.saturating_add(wait)))
    }

    /// Notes that a take is on its way, and gives the claim to send with it.
    pub(super) fn ask(&mut self, quota: &Quota, claim: Claim, lead: Micros, now: Micros) -> Claim {
        let spare = self.reading.as_ref().map_or(0, |it| it.forecast(quota).spare(self.units_asked, claim.cost, lead));
        self.changes_when_asked = self.changes;
        self.drained_at = if self.asks > 0 { self.drained_at.max(now) } else { now } + drain_time(quota, claim.cost);
        self.asks += 1;
        self.units_asked += claim.cost;
        // While there is room for all, no process need hold up another.
        let intent = if claim.intent == Intent::Stay && self.claimed.is_none() { Intent::Wait } else { claim.intent };
        Claim { owner: self.owner, cost: claim.cost.max(1), spare, intent, ..claim }
    }

    /// Notes what came of a take of `cost`. There is no reading if the store failed.
    pub(super) fn hear(&mut self, cost: u64, claim: &Claim, reading: Option<KeyReading>) {
        self.asks -= 1;
        self.units_asked -= cost;
        let Some(reading) = reading else { return };
        self.reading = Some(reading);
        self.served_at = reading.was_admitted.then_some(reading.heard_at).or(self.served_at);
        match claim.intent {
            Intent::Look => {}
            Intent::Wait if reading.was_admitted => self.claimed = None,
            _ if self.claimed > Some(claim.priority) => {
                (self.claimed, self.retreated_at) = (Some(claim.priority), Some(reading.heard_at));
            }
            _ => self.claimed = Some(claim.priority),
        }
    }

    pub(super) fn is_blocked(&self) -> bool {
        self.reading.is_some_and(|reading| reading.outcome.state.blocked)
    }

    /// What takes the claim away, if there is one and nobody is left for it to stand for.
    pub(super) fn withdrawal(&mut self) -> Option<Operation<'static>> {
        let priority = self.claimed.take_if(|_| self.asks == 0 && self.order.first().is_none())?;
        self.retreated_at = self.reading.map(|reading| reading.heard_at);
        let leave = Action::Claim(Claim { owner: self.owner, priority, cost: 0, spare: 0, intent: Intent::Leave });
        has_claims(&self.counter).then(|| Operation::new(self.counter.claims(), &*self.text, leave).into_owned())
    }
}
