//! The counters that an inspector looks at: an app's own, or those that a store's contents show.

use std::sync::Arc;

use crate::algorithm::Outcome;
use crate::base::error::Result;
use crate::http::client::identity::{GLOBAL_KEY, PREFLIGHT};
use crate::http::gate::rules::UNREACHED;
use crate::store::counter::Counter;
use crate::store::counter_id::CounterId;
use crate::store::handle::Store;
use crate::store::operation::Operation;

/// How many operations go to a store at once. Redis does nothing else while it works on them.
const BATCH: usize = 100;

#[derive(Clone)]
pub(super) struct InspectedCounter {
    pub counter: Arc<Counter>,
    pub knows_limit: bool,
    /// Whether it is known to be a gate's. A limiter's keys may look like a gate's, so they are no evidence.
    pub is_gates: bool,
}

impl InspectedCounter {
    pub(super) fn own(counter: &Arc<Counter>, is_gates: bool) -> Self {
        Self { counter: counter.clone(), knows_limit: true, is_gates }
    }

    /// `None` if the id is not of this version's making.
    pub(super) fn of_id(id: &str, numbers: Option<(u64, u64)>) -> Option<Self> {
        let id = CounterId::from(id);
        let parsed = id.parts.as_ref()?;
        let numbers = parsed.numbers.or(numbers).filter(|_| !id.is_ceiling());
        let policy = parsed.policy(numbers)?;
        let label = parsed.label()?;
        Some(Self { counter: Counter::new(policy, id, &label), knows_limit: numbers.is_some(), is_gates: false })
    }

    /// The same counter with this limit and this capacity, if they are known.
    pub(super) fn with_limits(&self, limits: Option<(u64, u64)>) -> Self {
        let mut policy = self.counter.policy.clone();
        let Some(limits) = limits else { return self.clone() };
        (policy.quota.limit, policy.quota.capacity) = limits;
        Self { counter: Arc::new(self.counter.with_policy(policy)), knows_limit: true, ..*self }
    }

    pub(super) fn is_ceiling(&self) -> bool {
        self.counter.id.is_ceiling()
    }

    /// Learns which type of key a counter takes, if it is known only by its id and `key` shows one.
    pub(super) fn learn_from(&mut self, key: &str) {
        let key = unprefixed(key);
        let hashed_type = || key.rsplit_once(':').filter(|(_, digest)| digest.len() == 32).map(|(stem, _)| stem);
        if self.counter.policy.key_by.is_none()
            && let Some(key_by) = (key == GLOBAL_KEY).then_some(key).or_else(hashed_type).and_then(|it| it.parse().ok())
        {
            let Counter { policy, id, label, .. } = &*self.counter;
            self.counter = Counter::new(policy.clone().key_by(key_by), id.clone(), label);
        }
    }
}

/// The client's own key, without the prefix of a count that is kept apart.
pub(super) fn unprefixed(key: &str) -> &str {
    [UNREACHED, PREFLIGHT].iter().fold(key, |key, prefix| key.strip_prefix(prefix).unwrap_or(key))
}

/// Goes to the store itself, since an operator must hear of a failure, and not get the answer of a fallback.
pub(super) fn apply(store: &Store, operations: &[Operation<'_>]) -> Result<Vec<Outcome>> {
    let mut outcomes = Vec::with_capacity(operations.len());
    // All are queued before any is waited for.
    for call in Vec::from_iter(operations.chunks(BATCH).map(|batch| store.backend().apply(batch, false))) {
        outcomes.extend(call.wait()?.outcomes);
    }
    Ok(outcomes)
}
