//! An endpoint's limits, and a request's steps through them. `adapter/endpoint.ts` is the other end.

use napi_derive::napi;
use ratewell::bridge::{self, Call, PassageCalls};
use ratewell::{Answers, Overrides, Passage, Request, Schedule, Stage, Verdict};

use crate::arguments::Arguments;
use crate::convert::{self, Cost, OrThrow, Result};
use crate::handles::{self, Handle};
use crate::results::{Field, Outcome, Results};
use crate::verdict::write_headers_of;

#[napi]
pub enum Next {
    Step,
    Ask,
    AskSkip,
    Again,
    Pass,
    Fail,
    Refuse,
}

#[napi(object, object_to_js = false)]
pub struct Step {
    pub gate: Handle,
    pub awaits_login: bool,
    pub has_callbacks: bool,
    pub has_plans: bool,
    pub cost: Option<Cost>,
    pub replaces: bool,
}

#[napi(catch_unwind)]
pub fn open_schedule(levels: Vec<Vec<Step>>) -> Result<Handle> {
    let step = |Step { gate, awaits_login, has_callbacks, has_plans, cost, replaces }| {
        let (stage, cost) = (if awaits_login { Stage::Login } else { Stage::Arrival }, convert::cost("cost", cost)?);
        Ok(ratewell::Step { gate: handles::cloned(gate)?, stage, has_callbacks, has_plans, cost, replaces })
    };
    let levels = levels.into_iter().map(|level| level.into_iter().map(step).collect());
    Schedule::new(levels.collect::<Result<Vec<Vec<_>>>>()?).map(handles::hold).or_throw()
}

/// The status to send a refusal with, if the app has written it with `own`.
#[napi(catch_unwind)]
pub fn refusal_status(own: u16, usual: u16) -> u16 {
    bridge::refusal_status(own, usual)
}

/// What has come of a check on a passage.
pub enum Checked {
    Gate(Verdict),
    Step(ratewell::Next),
}

pub fn step(
    arguments: &mut Arguments<'_>,
    schedule: Handle,
    passage: &Passage,
    request: &Request<'_>,
    overrides: Overrides<'_>,
) -> Result<Call<Checked>> {
    let index = arguments.word() as usize;
    let answers = arguments.flag().then(|| Answers {
        overrides,
        is_skipped: arguments.flag(),
        has_failed: arguments.flag(),
        has_stray_key: arguments.flag(),
    });
    Ok(passage.begin_step(&*handles::get(schedule)?, Stage::Arrival, index, request, answers).map(Checked::Step))
}

/// The last step of a request that goes on gives the passage's headers.
impl Outcome for (Checked, Passage) {
    fn write(self, results: &mut Results) -> Result<Option<String>> {
        let (checked, passage) = self;
        results.set(Field::HasEnd, passage.needs_status() || passage.holds_slots());
        let (next, text) = match checked {
            Checked::Gate(verdict) | Checked::Step(ratewell::Next::Refuse(verdict)) => {
                (Next::Refuse, verdict.write(results)?)
            }
            Checked::Step(ratewell::Next::Pass(delay)) => {
                results.set(Field::Pause, delay.as_secs_f64());
                (Next::Pass, write_headers_of(&passage, results))
            }
            Checked::Step(ratewell::Next::Again(pause)) => {
                results.set(Field::Pause, pause.as_secs_f64());
                (Next::Again, None)
            }
            Checked::Step(ratewell::Next::Fail) => (Next::Fail, write_headers_of(&passage, results)),
            Checked::Step(ratewell::Next::Step) => (Next::Step, None),
            Checked::Step(ratewell::Next::Ask) => (Next::Ask, None),
            Checked::Step(ratewell::Next::AskSkip) => (Next::AskSkip, None),
        };
        results.set(Field::Next, next as u8);
        Ok(text)
    }
}
