//! When a lane asks the store, and what it does with the answer.
//!
//! Takes are sent when they are due, whether or not earlier ones have been answered, so that a slow link does not lower
//! the pace. An answer is for the earliest caller that was asked for, which keeps them in order.

use super::ask::{self, TakeResult};
use super::forecast::LEAD;
use super::key::KeyReading;
use super::lane::{Ask, Caller, CallerState, Effect, Grant, Lane, Need, Shared};
use super::order::Order;
use crate::algorithm::action::{Claim, Intent};
use crate::base::clock::Micros;
use crate::base::error::Result;

/// Bounds what has to be given back when callers stall, and how long the lock is held.
const MOST_OUTSTANDING: usize = 1000;

/// Why a lane cannot ask for its first caller now.
#[derive(Clone, Copy, Default)]
pub(super) struct Obstacle {
    /// The key that it waits for, unless it waits for its own callers.
    pub need: Option<Need>,
    /// When that key will have room, and when to try again, if it does not depend on others.
    pub due: Option<Micros>,
    pub retry_at: Option<Micros>,
}

impl Lane {
    /// A manual clock is never late.
    fn lead(&self, caller: &Caller, now: Micros) -> Micros {
        if self.clock().is_some() { 0 } else { LEAD.min(caller.deadline.saturating_sub(now)) }
    }

    /// Asks for the first caller, unless something is in the way.
    pub(super) fn try_asking(&mut self, now: Micros, shared: &mut Shared) -> Option<Obstacle> {
        if now < self.paused_until || self.outstanding() >= MOST_OUTSTANDING {
            let retry_at = Some(self.paused_until.max(now + self.patience));
            return Some(Obstacle { retry_at, ..Obstacle::default() });
        }
        let first = self.first()?;
        let is_behind = |need: &&Need| !shared.keys[&need.key].order.would_lead(&first.place);
        if let Some(&need) = self.waits_for.iter().chain(&self.needs).find(is_behind) {
            return Some(Obstacle { need: Some(need), ..Obstacle::default() });
        }
        // A take could pass another lane's. Behind a guess of another cost that fails it would be given back, which is
        // a change, and so sends the same two again.
        let is_unlike = self.is_guessing && self.asked.iter().any(|id| self.callers[id].cost != first.cost);
        let harmless = if is_unlike { 0 } else { self.asks };
        // Takes that are for nobody would crowd out new ones, which would then be for nobody in their turn.
        let is_clear = self.asks == self.asks_this_round;
        let dues = self.needs.iter().map(|&need| {
            let (counter, lead) = (self.counter(need), self.lead(first, now));
            let due = shared.keys[&need.key].due(counter.quota(), counter.units(&first.cost), lead, harmless);
            (need, due.filter(|_| is_clear))
        });
        // Until its own takes are answered it may only seem to lack room, so it keeps its place where most others wait.
        let crowd = |need: &Need| if self.asks > 0 { shared.keys[&need.key].users.len() } else { 0 };
        let lacking = dues.filter(|(_, due)| due.is_none_or(|due| due > now));
        let lacking = lacking.max_by_key(|(need, due)| (crowd(need), due.unwrap_or(Micros::MAX)));
        if let Some((need, due)) = lacking {
            let look = shared.keys[&need.key].next_look(first.place.priority, due.is_some(), shared.keys.len());
            if look.is_none_or(|look| look > now) {
                return Some(Obstacle { need: Some(need), due, retry_at: due.into_iter().chain(look).min() });
            }
            self.waits_for = Some(need);
        }
        let had_room = |need: &Need| shared.keys[&need.key].reading.is_some_and(|reading| reading.was_admitted);
        self.is_guessing = self.asks == 0 && (lacking.is_some() || !self.needs.iter().all(had_room));
        self.ask(now, shared);
        None
    }

    /// A guess may land on room that was made after a more urgent caller came, so its own caller goes back.
    pub(super) fn give_way(&mut self, shared: &mut Shared) {
        if !self.is_guessing {
            return;
        }
        let at_keys = self.needs.iter().map(|need| shared.keys[&need.key].order.first_priority());
        let most_urgent = at_keys.max().flatten().max(self.order.first_priority());
        if let Some(id) = self.asked.pop_front_if(|id| Some(self.callers[id].place.priority) < most_urgent) {
            self.put_back(id, shared);
        }
    }

    fn ask(&mut self, now: Micros, shared: &mut Shared) {
        let Some(first) = self.first() else { return };
        let (id, priority, cost, lead) =
            (first.place.id, first.place.priority, first.cost.clone(), self.lead(first, now));
        self.dequeue(id, CallerState::Charged);
        self.in_every_order(id, shared, Order::charge);
        self.asked.push_back(id);
        self.asks += 1;
        self.asks_this_round += 1;

        let policies = self.target.limiter.stack.len();
        let (claims, changes) = (smallvec::smallvec![ask::look(priority); policies], smallvec::smallvec![0; policies]);
        let mut ask = Ask { lane: self.id, cost, lead, sent_at: now, round: self.round, claims, changes };
        for &need in &self.needs {
            let (counter, key) = (self.counter(need), shared.key(need.key));
            let waits_here = self.needs.len() == 1 || self.waits_for.is_some_and(|it| it.policy == need.policy);
            let intent = match self.order.first_priority().max(key.order.first_priority()) {
                _ if !waits_here => Intent::Look,
                Some(next) if next == priority => Intent::Stay,
                _ => Intent::Wait,
            };
            let claim = Claim { cost: counter.units(&ask.cost), intent, ..ask::look(priority) };
            ask.claims[need.policy] = key.ask(counter.quota(), claim, lead, now);
            ask.changes[need.policy] = key.changes;
        }
        shared.effects.push_back(Effect::Ask(self.target.clone(), ask));
    }

    pub(super) fn hear(&mut self, ask: &Ask, reply: Result<TakeResult>, shared: &mut Shared) {
        let now = self.now();
        self.asks -= 1;
        self.worst_latency = self.worst_latency.max(now.saturating_sub(ask.sent_at));
        for &need in &self.needs {
            let asked = self.counter(need).units(&ask.cost);
            let reading = reply.as_ref().ok().map(|reply| KeyReading {
                outcome: reply.ending.outcomes[need.policy],
                rivals: reply.rivals[need.policy],
                source: reply.ending.source,
                asked,
                was_admitted: reply.delay.is_some(),
                sent_at: ask.sent_at.min(now),
                heard_at: now,
                changes: ask.changes[need.policy],
            });
            shared.key(need.key).hear(asked, &ask.claims[need.policy], reading);
        }

        self.give_way(shared);
        let is_current = ask.round == self.round;
        self.asks_this_round -= usize::from(is_current);
        let caller = self.asked.front().copied().filter(|id| is_current && self.callers[id].cost == ask.cost);
        match (caller, reply) {
            (Some(caller), Ok(TakeResult { ending, delay: Some(delay), .. })) => {
                self.asked.pop_front();
                // Answers that a link has held up come together, and their callers must not.
                let goes_at = self.spaced_until.clamp(now + delay, now + delay + self.worst_latency);
                if ending.source.has_counted() {
                    self.spaced_until = goes_at + self.callers[&caller].place.spacing;
                }
                return self.booked.push_back(Grant { caller, goes_at, ending });
            }
            (Some(caller), Err(error)) => {
                self.asked.pop_front();
                self.put_back(caller, shared);
                return self.fail(caller, Err(error), shared);
            }
            (None, Ok(TakeResult { ending, delay: Some(_), .. })) => {
                shared.effects.push_back(Effect::GiveBack { hold: ending.hold, has_drained: false });
                self.needs.iter().for_each(|need| shared.key(need.key).outdate());
            }
            _ => {}
        }
        if is_current {
            self.do_without(ask, now, shared);
        }
    }

    /// One take has served nobody. If those behind it are alike, each now serves the caller before its own.
    fn do_without(&mut self, ask: &Ask, now: Micros, shared: &mut Shared) {
        let asked = std::mem::take(&mut self.asked);
        let (overdue, rest) = asked.into_iter().partition(|id| self.callers[id].deadline <= now);
        self.asked = rest;
        for id in overdue {
            self.put_back(id, shared);
            self.time_out(id, now, shared);
        }
        if self.asked.iter().any(|id| self.callers[id].cost != ask.cost) {
            self.start_new_round(shared);
        } else if self.asked.len() > self.asks_this_round
            && let Some(last) = self.asked.pop_back()
        {
            self.put_back(last, shared);
        }
    }

    /// Puts back all that were asked for.
    pub(super) fn start_new_round(&mut self, shared: &mut Shared) {
        (self.round, self.asks_this_round) = (self.round + 1, 0);
        std::mem::take(&mut self.asked).into_iter().for_each(|id| self.put_back(id, shared));
    }
}
