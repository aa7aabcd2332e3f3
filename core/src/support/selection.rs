//! Which of a gate's counters a client may have.

use crate::base::error::{Error, Result};
use crate::base::text::quote;
use crate::http::gate::Gate;
use crate::http::gate::plan::Plan;
use crate::http::gate::served;
use crate::limit::stack::Stack;
use crate::store::call::Call;
use crate::store::catalog::ROOM_FOR_UNNAMED;
use crate::store::counter::Counter;

/// Which of a gate's policies to act on. By default it is all of them: those of its rules, of its endpoints, and of
/// the plans that it has served.
#[derive(Clone, Copy, Debug, Default)]
pub struct Selection<'a> {
    /// Only the policy of this name. Where clients have plans, a rate that is no name stands for the `plan`.
    pub policy: Option<&'a str>,
    /// The client's plan, in place of the global rule and of other plans.
    pub plan: Option<&'a Plan>,
    /// Whether clients have plans. If so, the default store or Redis is asked which of them other processes have served.
    pub has_plans: bool,
}

pub(super) struct KnownCounters {
    pub counters: Stack,
    /// Clients have plans, and none is known.
    pub lacks_plans: bool,
    /// There are more plans than are kept track of.
    pub is_partial: bool,
}

impl Gate {
    /// A callback may give its plan as a rate, and so whoever helps the client has it as one.
    pub(super) fn rate_as_plan(&self, selection: &Selection<'_>) -> Option<Plan> {
        let text = selection.policy.filter(|_| selection.has_plans && selection.plan.is_none())?;
        let is_name = self.own_counters(None).iter().any(|counter| is_called(counter, text));
        if is_name { None } else { self.plan(text).ok() }
    }

    /// It takes a round trip only on Redis, and only if the plans that were served elsewhere matter.
    pub(super) fn begin_known_counters(&self, selection: &Selection<'_>) -> Call<KnownCounters> {
        let own = self.own_counters(selection.plan);
        let has_forgotten = selection.plan.is_none() && self.has_forgotten_plans();
        // Each endpoint has a counter of its own for a policy with no name.
        let unnamed = selection.plan.map(Plan::unnamed_policies);
        if !selection.has_plans || unnamed.as_ref().is_some_and(|it| it.is_empty() || !self.has_endpoints()) {
            return Call::Ready(Ok(KnownCounters { counters: own, lacks_plans: false, is_partial: has_forgotten }));
        }
        let served_here = self.served_plans();
        self.begin_served_elsewhere().map(move |elsewhere| {
            let has_served_here = !served_here.is_empty();
            let is_full = elsewhere.iter().filter(|it| !it.is_named()).count() as u64 >= ROOM_FOR_UNNAMED;
            let mut served = served::beyond(&own, [served_here, elsewhere].concat());
            let lacks_plans = unnamed.is_none() && !has_served_here && served.is_empty();
            let is_partial = has_forgotten || (unnamed.is_none() && is_full && !served.is_empty());
            if let Some(unnamed) = unnamed {
                served.retain(|counter| unnamed.iter().any(|policy| policy.quota.has_numbers_of(counter.quota())));
            }
            KnownCounters { lacks_plans, is_partial, counters: [own, served].concat() }
        })
    }

    /// Those that this process knows, in the order of the rules.
    pub(super) fn own_counters(&self, plan: Option<&Plan>) -> Stack {
        let rules = self.rules();
        let global = plan.map_or(&rules.global, Plan::stack);
        let own = global.iter().chain(rules.routes.iter().flat_map(|route| &route.stack)).cloned();
        let served = if plan.is_none() { self.served_plans() } else { Stack::new() };
        own.chain(self.endpoint_counters()).chain(served).collect()
    }
}

impl KnownCounters {
    pub(super) fn of(&self, policy: Option<&str>) -> Result<Stack> {
        let is_selected = |counter: &Counter| policy.is_none_or(|name| is_called(counter, name));
        let counters: Stack = self.counters.iter().filter(|counter| is_selected(counter)).cloned().collect();
        match policy {
            Some(name) if counters.is_empty() => Err(Error::config(format!(
                "there is no policy named {} here; if it is in a plan, pass the plan",
                quote(name)
            ))),
            None if self.lacks_plans => Err(Error::config(
                "limits here come from a policy callback, and the app has served no plan yet; pass the client's plan \
                 as policy",
            )),
            _ => Ok(counters),
        }
    }
}

/// An unnamed stack's policies are called `rule (rate)`.
pub(super) fn is_called(counter: &Counter, name: &str) -> bool {
    counter.label.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with(" ("))
}
