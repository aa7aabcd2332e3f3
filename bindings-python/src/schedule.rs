//! The base of `adapter.Schedule`.

use std::sync::atomic::Ordering::Relaxed;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use ratewell::bridge::PassageCalls;
use ratewell::{Answers, Next, Stage, Step};

use crate::call::{self, Outcome};
use crate::constants::constants;
use crate::convert::{self, Object, OrRaise};
use crate::gate::{Gate, Given};
use crate::passage::Passage;
use crate::request::Request;

/// In the order of `adapter.Stage`.
const STAGES: [Stage; 3] = [Stage::Arrival, Stage::Login, Stage::Handler];

/// What is read of an `adapter.Guard`.
#[derive(FromPyObject)]
struct Guard<'py> {
    gate: Py<Gate>,
    has_callbacks: bool,
    fixed_cost: Option<Object<'py>>,
    replaces: bool,
}

/// Whether it is skipped, has failed and has a stray key; then the key, the plan and the cost.
type Said<'py> = (bool, bool, bool, Option<Object<'py>>, Option<Object<'py>>, Option<Object<'py>>);

#[pyclass(frozen, module = "ratewell._native")]
pub struct Schedule {
    schedule: ratewell::Schedule,
    gates: Vec<Py<Gate>>,
}

fn step((guard, stage): &(Guard<'_>, usize)) -> PyResult<Step> {
    let gate = guard.gate.get();
    Ok(Step {
        gate: gate.gate.clone(),
        stage: STAGES[*stage],
        has_callbacks: guard.has_callbacks,
        has_plans: gate.has_plans.load(Relaxed),
        cost: convert::cost("cost", guard.fixed_cost.as_ref())?,
        replaces: guard.replaces,
    })
}

#[pymethods]
impl Schedule {
    #[new]
    fn new(levels: Vec<Vec<(Guard<'_>, usize)>>) -> PyResult<Self> {
        let steps = levels.iter().map(|level| level.iter().map(step).collect()).collect::<PyResult<Vec<Vec<_>>>>()?;
        let gates = levels.into_iter().flatten().map(|(guard, _)| guard.gate).collect();
        Ok(Self { schedule: ratewell::Schedule::new(steps).or_raise()?, gates })
    }

    /// Takes one step, and says what is next.
    #[pyo3(signature = (passage, request, stage, index, answers=None, /))]
    fn step(
        &self,
        py: Python<'_>,
        passage: &Passage,
        request: &Request,
        stage: usize,
        index: usize,
        answers: Option<Said<'_>>,
    ) -> PyResult<Py<PyAny>> {
        let Some(gate) = self.gates.get(index) else { return Ok(py.None()) };
        let was_asked = answers.is_some();
        let (is_skipped, has_failed, has_stray_key, key, policy, cost) = answers.unwrap_or_default();
        let given = Given { key: key.as_ref(), policy: policy.as_ref(), cost: cost.as_ref() };
        let call = gate.get().begin(py, request, &given, |request, overrides| {
            let answers = was_asked.then_some(Answers { overrides, is_skipped, has_failed, has_stray_key });
            passage.0.begin_step(&self.schedule, STAGES[stage], index, request, answers)
        })?;
        call::begin(py, call)
    }
}

/// A delay is a number, and a pause before the same step is one in a tuple.
impl Outcome for Next {
    fn into_python(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let names = &constants().names;
        match self {
            Self::Pass(delay) if delay.is_zero() => Ok(py.None()),
            Self::Pass(delay) => delay.as_secs_f64().into_py_any(py),
            Self::Again(pause) => (pause.as_secs_f64(),).into_py_any(py),
            Self::Refuse(verdict) => verdict.into_python(py),
            Self::Step => (&names.step).into_py_any(py),
            Self::Ask => (&names.ask).into_py_any(py),
            Self::AskSkip => (&names.ask_skip).into_py_any(py),
            Self::Fail => (&names.fail).into_py_any(py),
        }
    }
}
