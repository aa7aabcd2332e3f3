//! One gate's check of one request.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::Guard;

use super::Gate;
use super::charges::RequestCharges;
use super::overrides::{GlobalRule, Overrides};
use super::plan::Plan;
use super::rules::{Rules, complain_of_cost, complain_of_names};
use super::verdict::Verdict;
use crate::base::error::Result;
use crate::base::switch;
use crate::http::request::Request;
use crate::limit::hold::slots;
use crate::policy::cost::Cost;
use crate::policy::key::Key;
use crate::store::call::Call;
use crate::store::operation::Operations;

impl Gate {
    /// Decides on `request`, and charges it. Where a request may meet several gates, use a
    /// [`Passage`](crate::Passage).
    pub fn check(&self, request: &Request<'_>) -> Verdict {
        // With no overrides to be wrong, and no `Raise`, a check cannot fail.
        self.check_with(request, &Overrides::default()).unwrap_or_default()
    }

    /// As [`check`](Self::check), without blocking.
    pub async fn check_async(&self, request: &Request<'_>) -> Verdict {
        self.check_with_async(request, &Overrides::default()).await.unwrap_or_default()
    }

    /// As [`check`](Self::check), with the app's own key, plan or cost.
    ///
    /// ```
    /// use ratewell::{Gate, Overrides, Request};
    ///
    /// let gate = Gate::new("10/minute")?;
    /// let pro = gate.plan("1000/minute")?;
    /// let overrides = Overrides { key: Some("ada".into()), plan: Some(&pro), ..Default::default() };
    /// let verdict = gate.check_with(&Request::new("GET", "/"), &overrides)?;
    /// assert_eq!(verdict.decision().map(|decision| decision.remaining()), Some(999));
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config), if the cost is out of range or names no policy.
    pub fn check_with(&self, request: &Request<'_>, overrides: &Overrides<'_>) -> Result<Verdict> {
        self.begin_check(request, overrides).wait()
    }

    /// As [`check_with`](Self::check_with), without blocking.
    pub async fn check_with_async(&self, request: &Request<'_>, overrides: &Overrides<'_>) -> Result<Verdict> {
        self.begin_check(request, overrides).wait_async().await
    }

    pub(crate) fn begin_check(&self, request: &Request<'_>, overrides: &Overrides<'_>) -> Call<Verdict> {
        let rules = self.rules_for(overrides);
        let (style, is_preflight) = (rules.header_style, request.is_preflight());
        let mut takes = Operations::new();
        match rules.add_takes(request, overrides, GlobalRule::Applies, &mut takes) {
            Ok(()) if !takes.is_empty() && switch::is_enabled() => {
                let texts = rules.key_texts(overrides);
                slots::run(&rules.engine, &takes, move |engine, answer, slots| {
                    texts.note(&engine.store, answer);
                    let charges = (slots.is_some() || RequestCharges::needs_status_for(answer))
                        .then(|| RequestCharges::new(engine, answer, slots, is_preflight));
                    Verdict::new(engine, answer, style).with_charges(charges)
                })
            }
            other => Call::Ready(other.map(|()| Verdict::default())),
        }
    }

    /// The rules, having seen that a key or a cost by policy has to do with them, and that the store knows of the plan.
    #[inline]
    pub(crate) fn rules_for(&self, overrides: &Overrides<'_>) -> Guard<Arc<Rules>> {
        if !self.0.has_served.load(Relaxed) {
            self.begin_serving();
        }
        if let Some(Key::ByPolicy(keys)) = &overrides.key
            && !keys.is_empty()
            && !keys.iter().any(|(name, _)| self.knows_of(name))
        {
            complain_of_names("key", keys.iter().map(|(name, _)| name.as_str()));
        }
        if let Cost::ByPolicy(costs) = &overrides.cost
            && (overrides.has_plans || overrides.plan.is_some())
        {
            costs.iter().filter(|(name, _)| !self.knows_of(name)).for_each(|(name, _)| complain_of_cost(name));
        }
        let rules = self.current_rules();
        if let Some(plan) = overrides.plan.filter(|_| rules.engine.store.is_remote() && switch::is_enabled()) {
            self.note_served(plan);
        }
        rules
    }

    /// Whether any rule, endpoint or plan of the app has a policy of this name.
    pub(crate) fn knows_of(&self, name: &str) -> bool {
        self.lineage().any(|gate| gate.current_rules().has_policy(name) || gate.remembers(name))
    }

    /// Whether `request` cannot be decided without the address of its peer.
    #[cfg(feature = "tower")]
    pub(crate) fn needs_peer(&self, request: &Request<'_>, overrides: &Overrides<'_>) -> bool {
        switch::is_enabled() && self.current_rules().needs_peer(request, overrides)
    }

    pub(crate) fn counts_failures(&self) -> bool {
        self.current_rules().global.iter().any(|counter| counter.policy.success.is_some())
    }

    /// Logs, once, that the app's key was of a type that is no key.
    pub(crate) fn report_stray_key(&self) {
        if !self.0.has_reported_key.swap(true, Relaxed) {
            tracing::error!(
                "a key callback gave neither text nor a whole number, so the request counts as having no key"
            );
        }
    }

    /// Whether the global rule can refuse a request of this method. Only then may an endpoint's gate
    /// stand in for its parent's rule.
    pub(crate) fn enforces(&self, method: &str) -> bool {
        self.current_rules()
            .global
            .iter()
            .any(|counter| !counter.policy.shadow && counter.policy.methods.contains(method))
    }

    /// Whether `request` could miss a rule by being served as `method`.
    pub(crate) fn overlooks_method(&self, request: &Request<'_>, method: &str) -> bool {
        let minds_methods = self.header_names(false, None).iter().any(|name| name == Request::METHOD_HEADERS[0]);
        minds_methods && !request.methods().iter().any(|known| known.eq_ignore_ascii_case(method))
    }

    /// The lower-case names of the only headers that a check reads, until the
    /// [generation](Self::generation) changes.
    pub(crate) fn header_names(&self, is_options: bool, plan: Option<&Plan>) -> Vec<String> {
        self.current_rules().header_names(is_options, plan.map_or(&[], |plan| plan.stack()))
    }
}
