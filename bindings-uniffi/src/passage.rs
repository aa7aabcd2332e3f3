//! One request's way through its gates.

use std::sync::Arc;

use crate::call::{Result, finish};
use crate::gate::{Gate, Header, Request, Verdict};
use crate::policy::Policy;
use crate::values::{self, Cost, Decision, Key};

/// Charges each gate once, shows the tightest, and gives back what a refused or successful request owes nothing for.
/// Close it, or call `finish`, when the response has ended.
#[derive(uniffi::Object)]
pub struct Passage(ratewell::Passage);

#[uniffi::export]
impl Passage {
    #[uniffi::constructor]
    pub fn new() -> Self {
        Self(ratewell::Passage::new())
    }

    /// `key`, `plan` and `cost` are the app's own for this request.
    #[uniffi::method(default(key = None, plan = None, cost = None))]
    pub fn check(
        &self,
        gate: &Gate,
        request: &Request,
        key: Option<Key>,
        plan: Option<Vec<Arc<Policy>>>,
        cost: Option<Cost>,
    ) -> Result<Verdict> {
        let plan = gate.plan(plan)?;
        finish(self.0.check(&gate.0, &request.view(), &overrides(key, plan.as_ref(), cost)?).map(Verdict))
    }

    #[uniffi::method(default(key = None, plan = None, cost = None))]
    pub async fn check_async(
        &self,
        gate: Arc<Gate>,
        request: Request,
        key: Option<Key>,
        plan: Option<Vec<Arc<Policy>>>,
        cost: Option<Cost>,
    ) -> Result<Verdict> {
        let plan = gate.plan(plan)?;
        finish(self.0.check_async(&gate.0, &request.view(), &overrides(key, plan.as_ref(), cost)?).await.map(Verdict))
    }

    pub fn has_passed(&self, gate: &Gate) -> bool {
        self.0.has_passed(&gate.0)
    }

    pub fn decision(&self) -> Option<Decision> {
        self.0.decision().map(Decision::from)
    }

    pub fn headers(&self) -> Vec<Header> {
        self.0.headers().into_iter().map(|(name, value)| Header { name, value }).collect()
    }

    /// Says whether the request succeeded, whatever its status.
    pub fn report(&self, succeeded: bool) {
        self.0.report(succeeded);
    }

    pub fn settle(&self, actual: Cost) -> Result<()> {
        finish(self.0.settle(values::cost("actual", Some(actual))?))
    }

    /// Makes the request's keys as new.
    pub fn reset(&self) -> Result<()> {
        finish(self.0.reset())
    }

    /// Call it when the status is known. It refunds a success where only failures count.
    pub fn respond(&self, status: i32) -> Result<()> {
        finish(self.0.respond(status.try_into().unwrap_or_default()))
    }

    /// Releases the request's slots.
    pub fn finish(&self) -> Result<()> {
        finish(self.0.finish())
    }
}

fn overrides(key: Option<Key>, plan: Option<&ratewell::Plan>, cost: Option<Cost>) -> Result<ratewell::Overrides<'_>> {
    let mut overrides = ratewell::Overrides::default();
    (overrides.key, overrides.cost) = (key.map(Into::into), values::cost("cost", cost)?);
    (overrides.plan, overrides.has_plans) = (plan, plan.is_some());
    Ok(overrides)
}
