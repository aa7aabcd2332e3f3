//! Taking a request through a schedule: whose callbacks to ask, and what comes of their answers.

use std::time::Duration;

use super::Passage;
use super::checks::Checks;
use super::schedule::{Schedule, Stage, Turn};
use crate::base::error::{Error, Result};
use crate::http::gate::overrides::{GlobalRule, Overrides};
use crate::http::gate::verdict::Verdict;
use crate::http::request::Request;
use crate::policy::cost::Cost;
use crate::store::call::Call;

/// What a step's callbacks said of a request. Fill in the rest with `..Default::default()`.
#[derive(Clone, Debug, Default)]
pub struct Answers<'a> {
    /// The key, the plan and the cost.
    pub overrides: Overrides<'a>,
    /// `skip` was true.
    pub is_skipped: bool,
    /// A callback failed, or its answer made no sense. The others' answers may still be given.
    pub has_failed: bool,
    /// The key was left out, being a value that a client can send in place of text, such as a list.
    pub has_stray_key: bool,
}

/// What an adapter does after a [step](Passage::step).
#[derive(Clone, Debug)]
#[must_use]
pub enum Next {
    /// Take the next step.
    Step,
    /// Ask this step's callbacks, `skip` first, and take it again with their answers.
    Ask,
    /// The same with `skip` alone. The others need a login that has yet to come.
    AskSkip,
    /// Wait this long, and take this step again with no answers. Others from its address have yet to log in.
    Again(Duration),
    /// Hold the request for this long, and let it go on.
    Pass(Duration),
    /// Raise the error of the callback that failed. The request has been counted.
    Fail,
    /// Send this step's refusal.
    Refuse(Verdict),
}

impl Passage {
    /// Takes the step at `index`, for a request that has reached `stage`. Start at 0, with no answers.
    ///
    /// ```
    /// use ratewell::{Gate, Next, Passage, Request, Schedule, Stage, Step};
    ///
    /// let app = Gate::new("1/minute")?;
    /// let export = Schedule::new([[Step::new(app.for_endpoint("export", "5/hour")?)], [Step::new(app)]])?;
    /// let (passage, request) = (Passage::new(), Request::new("POST", "/export").peer("203.0.113.7"));
    /// assert!(matches!(passage.step(&export, Stage::Arrival, 0, &request, None)?, Next::Step));
    /// assert!(matches!(passage.step(&export, Stage::Arrival, 1, &request, None)?, Next::Pass(_)));
    /// assert_eq!(passage.decision().map(|decision| decision.remaining()), Some(4));
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config), if there is no such step, or the answers make no sense. Nothing has then
    /// been charged, so take the step again as one that [has failed](Answers::has_failed).
    pub fn step(
        &self,
        schedule: &Schedule,
        stage: Stage,
        index: usize,
        request: &Request<'_>,
        answers: Option<Answers<'_>>,
    ) -> Result<Next> {
        self.begin_step(schedule, stage, index, request, answers).wait()
    }

    /// As [`step`](Self::step), without blocking.
    pub async fn step_async(
        &self,
        schedule: &Schedule,
        stage: Stage,
        index: usize,
        request: &Request<'_>,
        answers: Option<Answers<'_>>,
    ) -> Result<Next> {
        self.begin_step(schedule, stage, index, request, answers).wait_async().await
    }

    pub(crate) fn begin_step(
        &self,
        schedule: &Schedule,
        stage: Stage,
        index: usize,
        request: &Request<'_>,
        answers: Option<Answers<'_>>,
    ) -> Call<Next> {
        let Some(step) = schedule.steps().nth(index) else {
            return Call::Ready(Err(Error::config(format!("the schedule has no step {index}"))));
        };
        let is_last = index + 1 == schedule.steps().len();
        // No handler runs for a preflight, so it meets now all the limits of the request that it announces.
        let announced = request.announced_method();
        let (stage, method) = (announced.is_none().then_some(stage), announced.unwrap_or(request.method));
        let global_rule = match schedule.turn(index, stage, method) {
            Turn::Provisional => GlobalRule::UntilRechecked,
            Turn::Due => schedule.global_rule(index, stage, method, |gate| self.has_passed(gate)),
            Turn::NotNow => return Call::Ready(Ok(self.checks().go_on(is_last))),
        };
        if self.has_passed(&step.gate) || (global_rule == GlobalRule::Lifted && step.gate.is_endpoint()) {
            return Call::Ready(Ok(self.checks().go_on(is_last)));
        }
        let is_provisional = global_rule == GlobalRule::UntilRechecked;
        if step.has_callbacks && answers.is_none() {
            return Call::Ready(Ok(if is_provisional { Next::AskSkip } else { Next::Ask }));
        }

        let Answers { mut overrides, is_skipped, has_failed, has_stray_key } = answers.unwrap_or_default();
        let passage = self.clone();
        if is_skipped {
            let given_back = self.checks().relieve(|check| check.gate.is(&step.gate));
            return given_back.map(move |()| passage.checks().go_on(is_last));
        }
        if has_stray_key {
            step.gate.report_stray_key();
        }
        // A preflight has neither body nor credentials, and a provisional step is asked again after the login.
        if has_failed && announced.is_none() && !is_provisional {
            self.checks().has_failed = true;
            // A client can make a callback fail, so some limit must count it. One will do.
            if schedule.is_backed(index, method) || self.checks().is_counted_outside(schedule) {
                return Call::Ready(Ok(self.checks().go_on(is_last)));
            }
        }
        overrides.has_plans |= step.has_plans;
        if overrides.cost == Cost::Default && !is_provisional {
            overrides.cost = step.cost.clone();
        }
        self.begin_check_as(&step.gate, request, &overrides, global_rule, step.replaces).map(move |verdict| {
            if !verdict.allowed() {
                return Next::Refuse(verdict);
            }
            let mut checks = passage.checks();
            checks.delay = checks.delay.max(verdict.delay());
            checks.patience.pause.take().map_or_else(|| checks.go_on(is_last), Next::Again)
        })
    }

    /// Gives back what stands in for the limits after the login, as the request has tried none. It may arrive again.
    pub(crate) fn begin_withdraw(&self) -> Call<()> {
        let mut checks = self.checks();
        let given_back = checks.relieve(|_| true);
        checks.all.retain(|check| check.charges.is_some());
        given_back
    }
}

impl Checks {
    fn go_on(&mut self, is_last: bool) -> Next {
        if !is_last {
            return Next::Step;
        }
        let delay = std::mem::take(&mut self.delay);
        if std::mem::take(&mut self.has_failed) { Next::Fail } else { Next::Pass(delay) }
    }
}
