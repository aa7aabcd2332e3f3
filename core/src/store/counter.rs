//! A policy in force, and the family of keys that it counts in.

use std::sync::Arc;
use std::time::Duration;

use once_cell::race::OnceBox;

use super::counter_id::CounterId;
use crate::algorithm::{Action, Algorithm, Quota, Take};
use crate::base::clock::Micros;
use crate::base::label::{Label, label_of};
use crate::base::text;
use crate::metrics::Tally;
use crate::policy::cost::Cost;
use crate::policy::definition::Policy;

/// How long a process that has died or frozen keeps its place. The others take a moment more to notice.
const CLAIM_LEASE: Duration = Duration::from_millis(700);

pub(crate) struct Counter {
    pub policy: Policy,
    pub id: CounterId,
    /// What decisions, costs and metrics call it.
    pub label: Label,
    pub tally: Tally,
    digest: u128,
    scope: u128,
    role: Role,
    ceiling: OnceBox<Option<Arc<Counter>>>,
    /// The counter that it stands in for, if a key has an override, and how much longer that lasts.
    usual: Option<(Arc<Counter>, Micros)>,
    claims: OnceBox<Arc<Counter>>,
}

enum Role {
    Policy,
    /// An address ceiling, for the policy of this label.
    Ceiling(Label),
    /// It counts nothing. An operation on it asks whether its key, which may be an address, is blocked.
    Client,
    /// One of several that are known together by another's label.
    Part,
}

impl Counter {
    pub(crate) fn new(policy: Policy, id: impl Into<CounterId>, label: &str) -> Arc<Self> {
        let id = id.into();
        Arc::new(Self::unscoped(policy, text::number_digest(&id), id, label_of(label)))
    }

    /// One that the metrics hear of only when it refuses.
    pub(crate) fn part(policy: Policy, id: String, label: &str) -> Arc<Self> {
        let own = Self::unscoped(policy, text::number_digest(&id), id.into(), label_of(label));
        Arc::new(Self { role: Role::Part, ..own })
    }

    fn unscoped(policy: Policy, digest: u128, id: CounterId, label: Label) -> Self {
        Self {
            policy,
            id,
            label,
            tally: Tally::new(),
            digest,
            scope: 0,
            role: Role::Policy,
            ceiling: OnceBox::new(),
            usual: None,
            claims: OnceBox::new(),
        }
    }

    /// The same counter, kept apart in a local table from those of other scopes.
    pub(crate) fn in_scope(self: &Arc<Self>, scope: u128) -> Arc<Self> {
        if scope == self.scope {
            return self.clone();
        }
        Arc::new(Self { scope, ..self.with_policy(self.policy.clone()) })
    }

    pub(crate) fn scope(&self) -> u128 {
        self.scope
    }

    /// What one address is held to across all the keys that it could invent, unless the policy lifts that.
    pub(crate) fn ceiling(&self) -> Option<&Arc<Self>> {
        let make = || {
            let policy = Policy { max_delay: None, ..self.policy.ceiling()? };
            let id = self.id.with_ceiling(policy.quota.algorithm);
            let label = label_of(&format!("{} (address ceiling)", self.label));
            let own = Self::unscoped(policy, text::number_digest(&id), id, label);
            Some(Arc::new(Self { scope: self.scope, role: Role::Ceiling(self.label.clone()), ..own }))
        };
        self.ceiling.get_or_init(|| Box::new(make())).as_ref()
    }

    #[inline]
    pub(crate) fn is_ceiling(&self) -> bool {
        matches!(self.role, Role::Ceiling(_))
    }

    /// Whether it is the address ceiling that goes with `counter`.
    pub(crate) fn is_ceiling_of(&self, counter: &Self) -> bool {
        matches!(&self.role, Role::Ceiling(label) if *label == counter.label)
    }

    /// What a blocked client is refused under, where no policy applies.
    pub(crate) fn client() -> &'static Arc<Self> {
        static CLIENT: OnceBox<Arc<Counter>> = OnceBox::new();
        CLIENT.get_or_init(|| {
            let policy = Policy::new(Algorithm::FixedWindow, 1, Duration::from_secs(1)).expect("these are in range");
            Box::new(Arc::new(Self { role: Role::Client, ..Self::unscoped(policy, 0, "".into(), label_of("blocked")) }))
        })
    }

    #[inline]
    pub(crate) fn is_client(&self) -> bool {
        matches!(self.role, Role::Client)
    }

    /// The same keys under `policy`.
    pub(crate) fn with_policy(&self, policy: Policy) -> Self {
        Self { scope: self.scope, ..Self::unscoped(policy, self.digest, self.id.clone(), self.label.clone()) }
    }

    /// The same keys with another limit, for so much longer.
    pub(crate) fn overridden(self: &Arc<Self>, limit: u64, left: Micros) -> Arc<Self> {
        let usual = self.usual.as_ref().map_or(self, |(usual, _)| usual);
        Arc::new(Self { usual: Some((usual.clone(), left)), ..usual.with_policy(usual.policy.scaled_to(limit)) })
    }

    #[inline]
    pub(crate) fn overridden_for(&self) -> Option<Micros> {
        self.usual.as_ref().map(|(_, left)| *left)
    }

    /// As it is without an override.
    #[inline]
    pub(crate) fn usual(&self) -> &Self {
        self.usual.as_ref().map_or(self, |(usual, _)| usual)
    }

    /// The [claims](crate::algorithm::claims) of the processes that wait for its keys.
    #[inline]
    pub(crate) fn claims(&self) -> &Arc<Self> {
        self.claims.get_or_init(|| {
            let policy = Policy::new(Algorithm::Claims, 1, CLAIM_LEASE).expect("these numbers are in range");
            // No counter's id starts like this, so nothing that lists counters meets it.
            let id = CounterId::from(format!("claims@{}", self.id));
            let own = Self::unscoped(policy, text::number_digest(&id), id, self.label.clone());
            Box::new(Arc::new(Self { scope: self.scope, ..own }))
        })
    }

    /// Whether clients and metrics hear of it only when it refuses.
    #[inline]
    pub(crate) fn is_auxiliary(&self) -> bool {
        !matches!(self.role, Role::Policy)
    }

    /// The units that `cost` states for this policy. A ceiling costs what its policy does.
    #[inline(always)]
    pub(crate) fn stated(&self, cost: &Cost) -> Option<u64> {
        match &self.role {
            Role::Policy | Role::Part => cost.stated_for(&self.label),
            Role::Ceiling(label) => cost.stated_for(label),
            Role::Client => None,
        }
    }

    /// Whether it goes by a name, its policy's or its route's, and not by its numbers.
    pub(crate) fn is_named(&self) -> bool {
        self.id.is_named()
    }

    /// What names it in a local table. Counters with equal fingerprints share their keys there.
    #[inline]
    pub(crate) fn fingerprint(&self) -> u128 {
        self.digest ^ self.scope
    }

    #[inline]
    pub(crate) fn quota(&self) -> &Quota {
        &self.policy.quota
    }

    /// What `cost` comes to under this policy.
    #[inline]
    pub(crate) fn units(&self, cost: &Cost) -> u64 {
        self.stated(cost).unwrap_or(self.policy.cost)
    }

    #[inline]
    pub(crate) fn take(&self, cost: u64) -> Take {
        self.policy.take(cost)
    }

    #[inline]
    pub(crate) fn taking(&self, cost: u64) -> Action {
        Action::Take(self.take(cost))
    }
}
