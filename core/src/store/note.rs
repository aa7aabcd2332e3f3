//! Enough about a counter for another process to read, reset and block its keys.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::counter::Counter;
use super::counter_id::CounterId;
use crate::base::clock::Micros;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(crate) struct CounterNote {
    pub id: String,
    pub label: String,
    pub limit: u64,
    pub capacity: u64,
    /// Empty if the policy has none.
    pub key_type: String,
    pub shadow: bool,
    /// A key that is locked out cannot be read truly without it.
    #[serde(default)]
    pub lockout: Micros,
}

impl CounterNote {
    /// One line of JSON: the fields in order, and the last only if there is a lockout. It is stored, in segments and in Redis.
    pub(crate) fn write(counter: &Counter) -> String {
        let (policy, quota) = (&counter.policy, counter.usual().quota());
        let key_type = policy.key_by.as_ref().map(ToString::to_string).unwrap_or_default();
        let mut fields = json!([*counter.id, *counter.label, quota.limit, quota.capacity, key_type, policy.shadow]);
        if let Some(fields) = fields.as_array_mut().filter(|_| quota.lockout > 0) {
            fields.push(quota.lockout.into());
        }
        fields.to_string()
    }

    pub(crate) fn read(text: &[u8]) -> Option<Self> {
        serde_json::from_slice(text).ok()
    }

    /// A counter that reads the keys of this one, in no scope.
    pub(crate) fn counter(&self) -> Option<Arc<Counter>> {
        let id = CounterId::from(&self.id);
        let mut policy = id.parts.as_ref()?.policy(Some((self.limit, self.capacity)))?.shadow(self.shadow);
        (policy.key_by, policy.quota.lockout) = (self.key_type.parse().ok(), self.lockout);
        Some(Counter::new(policy, id, &self.label))
    }
}
