//! Giving up on callers: when their time has run out, or as soon as it is clear that it will.

use std::time::Duration;

use super::ask;
use super::forecast::is_leaky;
use super::lane::{Caller, CallerState, Lane, Need, Shared};
use super::order::CallerId;
use crate::algorithm::{Action, Outcome};
use crate::base::clock::Micros;
use crate::base::error::{Error, ErrorKind};
use crate::limit::answer::Source;
use crate::store::operation::Outcomes;

impl Lane {
    /// Queues a new caller, unless a leaky bucket cannot let those before it go in time.
    pub(super) fn admit(&mut self, caller: Caller, now: Micros, shared: &mut Shared) {
        let (id, too_slow) = (caller.place.id, self.too_slow_for(&caller, now, shared));
        self.callers.insert(id, Box::new(caller));
        self.enqueue(id);
        match too_slow {
            Some(need) => self.refuse(id, need, "would pass the timeout, with the callers that are ahead", now, shared),
            None => self.newcomers.push(id),
        }
    }

    fn too_slow_for(&self, caller: &Caller, now: Micros, shared: &Shared) -> Option<Need> {
        let need = *self.needs.iter().find(|need| is_leaky(self.counter(**need).quota()))?;
        let key = &shared.keys[&need.key];
        let free_at = match key.reading {
            Some(_) => key.soonest(self.counter(need).quota(), 1)?.max(now),
            None => now + self.asked.iter().map(|id| self.callers[id].place.spacing).sum::<Micros>(),
        };
        let is_late = |time: Micros| self.order.spacing_before_exceeds(&caller.place, time);
        let has_deadline = caller.deadline < Micros::MAX && caller.place.spacing > 0;
        (has_deadline && caller.deadline.checked_sub(free_at).is_none_or(is_late)).then_some(need)
    }

    /// Refuses those that could not go in time even if they were first.
    pub(super) fn refuse_the_hopeless(&mut self, now: Micros, shared: &mut Shared) {
        if self.needs.iter().any(|need| shared.keys[&need.key].reading.is_some()) || self.needs.is_empty() {
            for id in std::mem::take(&mut self.newcomers) {
                self.refuse_if_hopeless(id, now, shared);
            }
        }
        while self.deadlines.first().copied().is_some_and(|(_, id)| self.refuse_if_hopeless(id, now, shared)) {}
        while self.order.first().is_some_and(|(id, _)| self.refuse_if_hopeless(id, now, shared)) {}
    }

    fn refuse_if_hopeless(&mut self, id: CallerId, now: Micros, shared: &mut Shared) -> bool {
        let Some(caller) = self.callers.get(&id).filter(|it| matches!(it.stage, CallerState::Queued)) else {
            return false;
        };
        let times = self.needs.iter().map(|&need| {
            let counter = self.counter(need);
            (need, shared.keys[&need.key].soonest(counter.quota(), counter.units(&caller.cost)))
        });
        let (need, why) = match times.max_by_key(|(_, time)| time.unwrap_or(Micros::MAX)) {
            Some((need, None)) => (need, "would never end, as the cost is more than that can hold".to_owned()),
            Some((need, Some(time))) if time > caller.deadline => {
                let span = Duration::from_micros(time.saturating_sub(caller.since));
                (need, format!("would take {span:?}, which passes the timeout"))
            }
            _ => return false,
        };
        self.refuse(id, need, &why, now, shared);
        true
    }

    /// Refuses those whose time has run out, and says whether there were any.
    pub(super) fn refuse_the_overdue(&mut self, now: Micros, shared: &mut Shared) -> bool {
        let overdue: Vec<_> = self.deadlines.range(..=(now, CallerId::MAX)).map(|(_, id)| *id).collect();
        overdue.iter().for_each(|&id| self.time_out(id, now, shared));
        !overdue.is_empty()
    }

    pub(super) fn time_out(&mut self, id: CallerId, now: Micros, shared: &mut Shared) {
        let lacks_room = |need: &&Need| shared.keys[&need.key].reading.is_some_and(|reading| !reading.outcome.fits);
        if let Some(&need) = self.waits_for.iter().chain(self.needs.iter().find(lacks_room)).chain(&self.needs).next() {
            self.refuse(id, need, "has passed the timeout", now, shared);
        }
    }

    /// The caller's decision shows the keys as they were last seen, with no room at that of `culprit`.
    fn refuse(&mut self, id: CallerId, culprit: Need, why: &str, now: Micros, shared: &mut Shared) {
        let (cost, mut source) = (&self.callers[&id].cost, Source::Store);
        let mut outcomes: Outcomes = smallvec::smallvec![Outcome::fresh(now); self.target.limiter.stack.len()];
        for &need in &self.needs {
            let (counter, outcome) = (self.counter(need), &mut outcomes[need.policy]);
            if let Some(reading) = shared.keys[&need.key].reading {
                let (take, later) =
                    (ask::take(counter, cost, 0), reading.outcome.now + now.saturating_sub(reading.heard_at));
                *outcome =
                    reading.outcome.replay(counter.quota(), &Action::Take(take), later).unwrap_or(reading.outcome);
                outcome.outlook.room = outcome.outlook.room.max(outcome.outlook.more);
                source = reading.source;
            }
            outcome.fits = need.policy != culprit.policy;
        }
        let why = format!("the wait for {:?} {why}", self.counter(culprit).label);
        let ending = self.target.refuse(cost, outcomes, source, Error::new(ErrorKind::DeadlineExceeded, why));
        self.fail(id, ending, shared);
    }
}
