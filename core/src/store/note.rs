//! Enough about a counter for another process to read, reset and block its keys.

use std::sync::Arc;

use super::counter::Counter;
use super::counter_id::CounterId;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CounterNote {
    pub id: String,
    pub label: String,
    pub limit: u64,
    pub capacity: u64,
    /// Empty if the policy has none.
    pub key_type: String,
    pub shadow: bool,
}

impl CounterNote {
    /// One line of JSON. It is stored, in segments and in Redis.
    pub(crate) fn write(counter: &Counter) -> String {
        let (policy, quota) = (&counter.policy, counter.usual().quota());
        let key_type = policy.key_by.as_ref().map(ToString::to_string).unwrap_or_default();
        let fields = (&*counter.id, &*counter.label, quota.limit, quota.capacity, key_type, policy.shadow);
        serde_json::to_string(&fields).unwrap_or_default()
    }

    pub(crate) fn read(text: &[u8]) -> Option<Self> {
        let (id, label, limit, capacity, key_type, shadow) = serde_json::from_slice(text).ok()?;
        Some(Self { id, label, limit, capacity, key_type, shadow })
    }

    /// A counter that reads the keys of this one, in no scope.
    pub(crate) fn counter(&self) -> Option<Arc<Counter>> {
        let id = CounterId::from(&self.id);
        let mut policy = id.parts.as_ref()?.policy(Some((self.limit, self.capacity)))?.shadow(self.shadow);
        policy.key_by = self.key_type.parse().ok();
        Some(Counter::new(policy, id, &self.label))
    }
}
