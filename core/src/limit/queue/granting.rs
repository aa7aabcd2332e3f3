//! A grant's way to its caller, and back to the store if the caller does not come for it.

use super::ask::WaitEnd;
use super::forecast::is_leaky;
use super::lane::{CallerState, Effect, Grant, Lane, Shared, USUAL_LATENESS};
use super::order::{CallerId, Order};
use crate::base::clock::{Micros, SECOND};
use crate::base::error::Result;

/// How long the others wait for a caller that has stalled. It may be on an event loop that has stopped for good.
const LONGEST_STALL: Micros = SECOND;

impl Lane {
    /// Wakes the callers whose time has come.
    pub(super) fn release(&mut self, now: Micros, shared: &mut Shared) {
        while let Some(grant) = self.booked.pop_front_if(|grant| grant.goes_at <= now) {
            self.in_every_order(grant.caller, shared, Order::note_served);
            self.wake(grant.caller, shared);
            self.ready.push_back(grant);
        }
    }

    /// Takes back the grants that have not been collected, or they would all be used at once when a stall ends.
    pub(super) fn lapse(&mut self, now: Micros, shared: &mut Shared) {
        if self.counters().all(|counter| counter.quota().holds_slots()) {
            return;
        }
        // Callers that need not be spaced have not stalled as long as they keep coming.
        let last_seen = if self.counters().any(|counter| is_leaky(counter.quota())) { 0 } else { self.collected_at };
        while let Some(grant) = self.ready.pop_front_if(|grant| grant.goes_at.max(last_seen) + self.patience < now) {
            let id = self.give_back(grant, now, shared);
            self.dequeue(id, CallerState::Absent);
            self.absent.insert(id);
            self.paused_until = now + LONGEST_STALL;
        }
    }

    /// A stall has ended. Callers that are always late get more time, or they would never go.
    pub(super) fn resume(&mut self, now: Micros, shared: &mut Shared) {
        std::mem::take(&mut self.absent).into_iter().for_each(|id| self.enqueue(id));
        (self.paused_until, self.patience) = (0, self.patience.saturating_mul(2).min(60 * SECOND));
        self.recall(now, shared);
    }

    /// Puts back every caller that has not gone ahead.
    pub(super) fn recall(&mut self, now: Micros, shared: &mut Shared) {
        self.start_new_round(shared);
        while let Some(grant) = self.booked.pop_back().or_else(|| self.ready.pop_back()) {
            self.give_back(grant, now, shared);
        }
    }

    fn give_back(&mut self, grant: Grant, now: Micros, shared: &mut Shared) -> CallerId {
        let has_drained = now >= grant.goes_at + self.callers[&grant.caller].place.spacing;
        shared.effects.push_back(Effect::GiveBack { hold: grant.ending.hold, has_drained });
        self.put_back(grant.caller, shared);
        grant.caller
    }

    /// How the caller's wait has ended and how long it took, if it has.
    pub(super) fn collect(&mut self, id: CallerId, now: Micros) -> Option<(Result<WaitEnd>, Micros)> {
        let result = match self.callers[&id].stage {
            CallerState::Failed(_) => None,
            CallerState::Charged => {
                let position = self.ready.iter().position(|grant| grant.caller == id)?;
                // Those before it have been woken, and it sleeps once so as to wake after them.
                let grant = self.ready.remove(Some(position).filter(|at| *at == 0 || self.callers[&id].has_slept)?)?;
                self.collected_at = now;
                if now <= grant.goes_at + USUAL_LATENESS {
                    self.patience = USUAL_LATENESS;
                }
                Some(Ok(grant.ending))
            }
            CallerState::Queued | CallerState::Absent => return None,
        };
        let caller = self.callers.remove(&id)?;
        let failure = if let CallerState::Failed(failure) = caller.stage { Some(*failure) } else { None };
        Some((result.or(failure)?, now.saturating_sub(caller.since)))
    }

    /// Removes a caller that has not collected, as if it had never come.
    pub(super) fn cancel(&mut self, id: CallerId, now: Micros, shared: &mut Shared) {
        let Some(caller) = self.callers.get(&id) else { return };
        if matches!(caller.stage, CallerState::Charged) {
            let grant = [&mut self.ready, &mut self.booked]
                .into_iter()
                .find_map(|grants| grants.remove(grants.iter().position(|grant| grant.caller == id)?));
            match grant {
                Some(grant) => drop(self.give_back(grant, now, shared)),
                None => {
                    self.asked.retain(|asked| *asked != id);
                    self.put_back(id, shared);
                }
            }
        }
        if matches!(self.callers[&id].stage, CallerState::Queued) {
            self.dequeue(id, CallerState::Absent);
        }
        self.in_every_order(id, shared, Order::tidy);
        self.wake(id, shared);
        self.callers.remove(&id);
        if self.absent.remove(&id) && self.absent.is_empty() {
            self.paused_until = 0;
        }
    }
}
