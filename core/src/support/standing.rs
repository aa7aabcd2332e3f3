//! How one key stands under one policy.

use std::cmp::Ordering;
use std::time::Duration;

use super::inspector::Inspector;
use super::watched::{InspectedCounter, apply};
use crate::algorithm::{Action, Outcome, Take};
use crate::base::clock::Micros;
use crate::base::error::Result;
use crate::base::text::hex_digest;
use crate::limit::enforcing::overridden;
use crate::store::counter::Counter;
use crate::store::note::CounterNote;
use crate::store::operation::Operation;
use crate::store::records::record::{PolicyName, Subject};

/// How one key stands under one policy: a row of `top`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Standing {
    policy: String,
    counter_id: String,
    key: String,
    used: u64,
    limit: Option<u64>,
    refused: bool,
    shadow: bool,
    retry_after: Option<Micros>,
    blocked_for: Option<Micros>,
    overridden_for: Option<Micros>,
    reset_after: Micros,
    is_counted: bool,
}

impl Standing {
    /// `block` is how much longer the client is blocked, whatever the counter says.
    fn new(watched: &InspectedCounter, key: &str, outcome: &Outcome, block: Option<Micros>) -> Self {
        let (policy, quota) = (&watched.counter.policy, watched.counter.quota());
        let (limit, blocked_for) = (watched.knows_limit.then_some(quota.capacity), outcome.blocked_for().max(block));
        let lacks_room = limit.is_some() && !outcome.has_room(quota, policy.cost);
        Self {
            policy: watched.counter.label.to_string(),
            counter_id: watched.counter.id.to_string(),
            key: key.to_owned(),
            used: outcome.load(quota).max(limit.filter(|_| blocked_for.is_some()).unwrap_or(0)),
            limit,
            refused: lacks_room || blocked_for.is_some(),
            shadow: policy.shadow && block.is_none(),
            retry_after: match lacks_room {
                true => outcome.retry_after(quota, &Take::of(policy.cost)).map(|wait| wait.max(block.unwrap_or(0))),
                false => blocked_for.or(Some(0)),
            },
            blocked_for,
            overridden_for: watched.counter.overridden_for(),
            reset_after: outcome.reset_after(quota).max(block.unwrap_or(0)),
            is_counted: !outcome.is_new(),
        }
    }

    /// That of a client which has no counter to look at: with an override's policy and `limit`, or else a block.
    pub(super) fn of_record(key: &str, limit: Option<&(PolicyName, u64)>, left: Micros) -> Self {
        let blocked_for = limit.is_none().then_some(left);
        Self {
            policy: limit.map_or(&*Counter::client().label, |(policy, _)| &policy.name).to_owned(),
            counter_id: String::new(),
            key: key.to_owned(),
            used: 0,
            limit: limit.map(|(_, limit)| *limit),
            refused: limit.is_none_or(|(_, limit)| *limit == 0),
            shadow: false,
            retry_after: blocked_for.or(Some(0)),
            blocked_for,
            overridden_for: limit.map(|_| left),
            reset_after: blocked_for.unwrap_or(0),
            is_counted: false,
        }
    }

    /// The policy's name, or its rate if it has none.
    pub fn policy(&self) -> &str {
        &self.policy
    }

    /// The key as it is stored. A gate's is an address or a digest, unless it has `show_keys`.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The units in use. A blocked key has used all.
    pub fn used(&self) -> u64 {
        self.used
    }

    /// The most that can be in use: a token bucket's burst, and otherwise the limit. `None` for a block that no
    /// policy goes with, and for a key under half of a limit that only the app knows.
    pub fn limit(&self) -> Option<u64> {
        self.limit
    }

    /// The whole units left, if the limit is known.
    pub fn remaining(&self) -> Option<u64> {
        self.limit.map(|limit| limit.saturating_sub(self.used))
    }

    /// Whether the policy has no room for the key's next take.
    pub fn refused(&self) -> bool {
        self.refused
    }

    /// Whether the policy only counts, and so lets through what it has no room for.
    pub fn shadow(&self) -> bool {
        self.shadow
    }

    /// The time until there is room: zero if there is now, `None` if there never will be.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after.map(Duration::from_micros)
    }

    /// How much longer the key is blocked, if it is.
    pub fn blocked_for(&self) -> Option<Duration> {
        self.blocked_for.map(Duration::from_micros)
    }

    /// How much longer the limit is an override's, if it is.
    pub fn overridden_for(&self) -> Option<Duration> {
        self.overridden_for.map(Duration::from_micros)
    }

    /// The time until the key is as new.
    pub fn reset_after(&self) -> Duration {
        Duration::from_micros(self.reset_after)
    }

    /// The order of `top`: the refused, then by the share of the limit that is used, then by the units.
    pub fn busiest_first(&self, other: &Self) -> Ordering {
        let share = |it: &Self| it.limit.map_or(0.0, |limit| it.used as f64 / limit.max(1) as f64);
        (other.refused.cmp(&self.refused))
            .then(share(other).total_cmp(&share(self)))
            .then(other.used.cmp(&self.used))
            .then_with(|| (&self.policy, &self.key).cmp(&(&other.policy, &other.key)))
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.is_counted
    }

    pub(super) fn counter_id(&self) -> &str {
        &self.counter_id
    }

    /// Tells apart the block and the override that it shows. A digest is one client's under any type, and so is a
    /// limiter's key that has that digest.
    pub(super) fn records_shown(&self) -> impl Iterator<Item = (String, Option<String>)> + use<> {
        let value = self.key.rsplit_once(':').map(|(_, value)| value).filter(|value| value.len() == 32);
        let client = value.map_or_else(|| hex_digest(self.key.as_bytes()), str::to_owned);
        let block = self.blocked_for.map(|_| (client.clone(), None));
        block.into_iter().chain(self.overridden_for.map(|_| (client, Some(self.policy.clone()))))
    }

    pub(super) fn call_key(&mut self, text: Option<&String>) {
        text.into_iter().for_each(|text| self.key.clone_from(text));
    }

    /// Local stores note no key below half, so no store shows one.
    pub(super) fn is_busy(&self) -> bool {
        self.is_in_use() && (self.refused || self.limit.is_some_and(|limit| self.used.saturating_mul(2) >= limit))
    }
}

impl Inspector {
    /// Does `action` to each key, and says how they then stand.
    pub(super) fn standings(&self, keys: &[(InspectedCounter, String)], action: Action) -> Result<Vec<Standing>> {
        let in_force = self.store.in_force(self.app);
        let with_override = |(watched, key): &(InspectedCounter, String)| {
            let stack = self.known().iter().map(|it| &it.counter);
            match overridden(in_force, &watched.counter, key, stack).filter(|_| !watched.is_ceiling()) {
                Some(counter) => InspectedCounter { counter, knows_limit: true, ..*watched },
                None => watched.clone(),
            }
        };
        let counters: Vec<_> = keys.iter().map(with_override).collect();
        let operations: Vec<_> =
            counters.iter().zip(keys).map(|(it, (_, key))| Operation::new(&it.counter, &**key, action)).collect();
        let standing = |((watched, (_, key)), outcome): ((_, &(InspectedCounter, String)), _)| {
            let block = in_force.block_of_key(key).max(in_force.block_of(&Subject::client(key)));
            Standing::new(watched, key, &outcome, block)
        };
        Ok(counters.iter().zip(keys).zip(apply(&self.store, &operations)?).map(standing).collect())
    }

    /// Each key with the limit that it was last counted under, if the store has noted that.
    pub(super) fn with_noted_limits(
        &self,
        mut keys: Vec<(InspectedCounter, String)>,
    ) -> Result<Vec<(InspectedCounter, String)>> {
        let Some(catalog) = self.store.catalog() else {
            let busy = self.store.as_local().map(|local| local.busy_keys()).unwrap_or_default();
            for (watched, key) in &mut keys {
                let noted = busy.iter().find(|it| it.counter == watched.counter.fingerprint() && it.key == *key);
                *watched = watched.with_limits(noted.and_then(|noted| noted.limits));
            }
            return Ok(keys);
        };
        let in_force = self.store.in_force(self.app);
        let may_have_note = |(watched, key): &&mut (InspectedCounter, String)| {
            let mut has_record = false;
            in_force.of_key(key, |_, _| has_record = true);
            has_record || self.known().is_empty() || watched.counter.is_named() || watched.is_ceiling()
        };
        let mut asked: Vec<_> = keys.iter_mut().filter(may_have_note).collect();
        let notes = catalog.read_notes(&asked.iter().map(|(it, key)| (&**key, &*it.counter.id)).collect::<Vec<_>>())?;
        for ((watched, _), note) in asked.iter_mut().zip(notes) {
            let Some(note) = note.and_then(|note| CounterNote::read(note.as_bytes())) else { continue };
            *watched = watched.with_limits(Some((note.limit, note.capacity)));
            // An id does not say what the app calls a policy that has no name.
            if self.known().is_empty()
                && let Some(counter) = note.counter()
            {
                watched.counter = counter;
            }
        }
        Ok(keys)
    }
}
