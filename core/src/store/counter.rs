//! A policy in force, and the family of keys that it counts in.

use std::sync::Arc;

use crate::algorithm::{Action, Quota, Take};
use crate::base::label::Label;
use crate::base::text;
use crate::metrics::Tally;
use crate::policy::cost::Cost;
use crate::policy::definition::Policy;

pub(crate) struct Counter {
    pub policy: Policy,
    /// What names it in Redis. Counters with equal ids share their keys there.
    pub id: String,
    /// What decisions, costs and metrics call it.
    pub label: Label,
    pub tally: Tally,
    digest: u128,
}

impl Counter {
    pub(crate) fn new(policy: Policy, id: String, label: &str) -> Arc<Self> {
        let digest = u128::from_le_bytes(text::digest(id.as_bytes()));
        Arc::new(Self { policy, id, label: Label::new(label), tally: Tally::new(), digest })
    }

    /// What names it in a local table. Counters with equal fingerprints share their keys there.
    #[inline(always)]
    pub(crate) fn fingerprint(&self) -> u128 {
        self.digest
    }

    #[inline(always)]
    pub(crate) fn quota(&self) -> &Quota {
        &self.policy.quota
    }

    /// What `cost` comes to under this policy.
    #[inline(always)]
    pub(crate) fn units(&self, cost: &Cost) -> u64 {
        cost.stated_for(&self.label).unwrap_or(self.policy.cost)
    }

    #[inline(always)]
    pub(crate) fn take(&self, cost: u64) -> Take {
        self.policy.take(cost)
    }

    #[inline]
    pub(crate) fn taking(&self, cost: u64) -> Action {
        Action::Take(self.take(cost))
    }
}
