//! The gates that a request has met, and how a further one fits in with them.

use std::time::Duration;

use smallvec::SmallVec;

use super::schedule::Schedule;
use crate::base::clock::Micros;
use crate::http::gate::Gate;
use crate::http::gate::charges::{RequestCharges, is_stand_in};
use crate::http::gate::overrides::GlobalRule;
use crate::http::gate::verdict::Verdict;
use crate::limit::engine::Engine;
use crate::policy::cost::Cost;
use crate::store::call::Call;
use crate::store::operation::{Operation, Operations};

#[derive(Default)]
pub(super) struct Checks {
    pub all: SmallVec<[Check; 1]>,
    pub succeeded: Option<bool>,
    /// What the steps that have been taken at this stage come to.
    pub delay: Duration,
    pub has_failed: bool,
    pub patience: Patience,
}

/// How long a request has waited for a [place](super::crowd).
#[derive(Default)]
pub(super) struct Patience {
    pub waited_ms: u32,
    /// When its first try was answered, by the store's clock.
    pub since: Option<Micros>,
    /// Failures have spent the limit, so its takes are made in earnest.
    pub is_lockout_due: bool,
    /// Before the step is taken again, if it is to be.
    pub pause: Option<Duration>,
}

/// One gate's check.
pub(super) struct Check {
    pub gate: Gate,
    pub global_rule: GlobalRule,
    /// What the app said that the request costs here.
    pub cost: Cost,
    pub verdict: Verdict,
    /// `None` if no policy applied.
    pub charges: Option<RequestCharges>,
}

impl Checks {
    pub(super) fn charges(&self) -> impl Iterator<Item = &RequestCharges> {
        self.all.iter().filter_map(|check| check.charges.as_ref())
    }

    /// Acts on the charges of the checks that `rank` puts first.
    pub(super) fn on_highest<R: Ord>(
        &self,
        rank: impl Fn(&Check) -> R,
        act: impl Fn(&Check, &RequestCharges) -> Call<()>,
    ) -> Call<()> {
        let ranked = || self.all.iter().filter_map(|check| Some((Some(rank(check)), check, check.charges.as_ref()?)));
        let highest = ranked().map(|(rank, ..)| rank).max().flatten();
        ranked()
            .filter(|(rank, ..)| *rank == highest)
            .fold(Call::DONE, |earlier, (_, check, charges)| earlier.followed_by(act(check, charges)))
    }

    pub(super) fn shown(&self) -> Option<&Verdict> {
        self.all.iter().map(|check| &check.verdict).rev().max_by(|a, b| a.tightness(b))
    }

    pub(super) fn is_counted_outside(&self, schedule: &Schedule) -> bool {
        let is_outside = |gate| !schedule.steps().any(|step| step.gate.is(gate));
        self.all.iter().any(|check| check.verdict.decision().is_some() && is_outside(&check.gate))
    }

    /// Drops from `takes` what the request has been charged already, and gives back what they take the place of.
    pub(super) fn make_way_for(
        &mut self,
        gate: &Gate,
        replaces: bool,
        engine: &Engine,
        takes: &mut Operations<'_>,
    ) -> Call<()> {
        if self.all.is_empty() {
            return Call::DONE;
        }
        let replaces = replaces
            && gate.is_endpoint()
            && takes.iter().any(|take| !take.counter.policy.shadow && !take.counter.is_auxiliary());
        let app = gate.lineage().last();
        let mut given_back = self.relieve(|check| match check.global_rule {
            GlobalRule::UntilRechecked => check.gate.is(gate),
            _ => {
                replaces && !check.gate.is(gate) && check.gate.lineage().any(|other| app.is_some_and(|it| it.is(other)))
            }
        });
        for Check { gate: earlier_gate, charges, .. } in &self.all {
            let Some(charges) = charges else { continue };
            if earlier_gate.is(gate) {
                let has_met =
                    |take: &Operation<'_>| charges.takes.operations().any(|it| it.counter.id == take.counter.id);
                takes.retain(|take| !has_met(take));
            } else if charges.takes.engine.store.identity().ptr_eq(&engine.store.identity()) {
                // Two gates may name one policy. The request is charged to it once, by the stricter.
                takes.retain(|take| {
                    !charges.takes.standing().any(|it| it.has_same_key_as(take) && !take.is_stricter_than(&it))
                });
                let is_superseded = |earlier: &Operation<'_>| takes.iter().any(|take| take.has_same_key_as(earlier));
                given_back = given_back.followed_by(charges.give_back(is_superseded));
            }
        }
        given_back
    }

    /// Gives back what the chosen checks took as stand-ins, and forgets a check that took nothing else.
    pub(super) fn relieve(&mut self, is_chosen: impl Fn(&Check) -> bool) -> Call<()> {
        let mut given_back = Call::DONE;
        for check in self.all.iter_mut().filter(|check| is_chosen(check) && check.verdict.allowed()) {
            let Some(charges) = &check.charges else { continue };
            given_back = given_back.followed_by(charges.give_back(is_stand_in));
            if charges.takes.operations().all(|take| is_stand_in(&take)) {
                (check.verdict, check.charges) = (Verdict::default(), None);
            }
        }
        given_back
    }
}
