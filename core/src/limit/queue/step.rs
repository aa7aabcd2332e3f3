//! One lane's step: it does all that it can now, and says when there will be more to do.

use std::time::Duration;

use super::asking::Obstacle;
use super::forecast::is_bucket;
use super::lane::{Effect, Lane, Need, Shared};
use super::order::CallerId;
use crate::base::clock::Micros;

/// A bucket is asked no more often than this, for all the callers that are due by then. It is well within the lead.
const SHORTEST_SLEEP: Micros = 4_000;
/// Under a manual clock, how long a wait for a slot really sleeps before it moves the clock to its deadline.
const MANUAL_SLEEP: Duration = Duration::from_millis(100);

impl Lane {
    pub(super) fn step(&mut self, shared: &mut Shared) {
        let now = self.now();
        self.release(now, shared);
        self.lapse(now, shared);
        self.step_aside(shared);
        self.give_way(shared);
        let (obstacle, minds_deadlines) = loop {
            self.refuse_the_hopeless(now, shared);
            if self.order.first().is_none() {
                break (Obstacle::default(), false);
            }
            let Some(obstacle) = self.try_asking(now, shared) else { continue };
            // Nobody is refused for want of the store's first answer.
            let has_answer = |need: &Need| shared.keys[&need.key].reading.is_some();
            let minds_deadlines = obstacle.need.iter().chain(&self.needs).next().is_some_and(has_answer);
            self.waits_for = obstacle.need.or(self.waits_for);
            if !(minds_deadlines && self.refuse_the_overdue(now, shared)) {
                break (obstacle, minds_deadlines);
            }
        };
        obstacle.need.into_iter().for_each(|need| self.stand(need, shared));
        let deadline = self.deadlines.first().filter(|_| minds_deadlines).map(|(deadline, _)| *deadline);
        match self.clock() {
            None => self.set_alarm(obstacle, deadline, now, shared),
            Some(_) => self.set_skip(obstacle, deadline, now, shared),
        }
    }

    fn set_alarm(&mut self, obstacle: Obstacle, deadline: Option<Micros>, now: Micros, shared: &mut Shared) {
        let fills_up = obstacle.due.and(obstacle.need).is_some_and(|need| is_bucket(self.counter(need).quota()));
        let retry_at = obstacle.retry_at.map(|time| if fills_up { time.max(now + SHORTEST_SLEEP) } else { time });
        let next = [retry_at, deadline, self.booked.front().map(|grant| grant.goes_at)].into_iter().flatten().min();
        if let Some(next) = next.filter(|next| self.alarm_at.is_none_or(|alarm| *next < alarm)) {
            self.alarm_at = Some(next);
            shared.effects.push_back(Effect::Alarm(self.id, Some(Duration::from_micros(next.saturating_sub(now)))));
        }
    }

    /// The first caller moves a manual clock, after a moment's sleep in which those that came with it can join.
    fn set_skip(&mut self, obstacle: Obstacle, deadline: Option<Micros>, now: Micros, shared: &mut Shared) {
        self.skip_to = obstacle.due.map(|due| due.min(deadline.unwrap_or(due)));
        if let Some((first, _)) = self.order.first() {
            self.alarm_at = Some(now);
            shared.effects.push_back(Effect::Alarm(self.id, Some(MANUAL_SLEEP)));
            if self.skips_by(first) {
                self.wake(first, shared);
            }
        }
    }

    pub(super) fn skips_by(&self, caller: CallerId) -> bool {
        self.skip_to.is_some() && self.outstanding() == 0 && self.order.first().is_some_and(|(id, _)| id == caller)
    }
}
