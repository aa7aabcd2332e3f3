//! The counters that an inspector looks at: an app's own, or those that a store's contents show.

use std::collections::HashMap;
use std::sync::Arc;

use super::stored_id::{CEILING, StoredId};
use crate::algorithm::Outcome;
use crate::base::error::Result;
use crate::http::identity::{APP_KEY, GLOBAL_KEY, PREFLIGHT};
use crate::http::rules::UNREACHED;
use crate::policy::fields::KeyBy;
use crate::store::call::Call;
use crate::store::counter::Counter;
use crate::store::handle::Store;
use crate::store::local::store::LocalStore;
use crate::store::operation::Operation;

/// How many operations go to a store at once. Redis does nothing else while it works on them.
const BATCH: usize = 100;

#[derive(Clone)]
pub(super) struct Watched {
    pub counter: Arc<Counter>,
    pub knows_limit: bool,
    pub keys: Keys,
}

/// How a counter's keys are made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keys {
    /// By a gate: a type, and an address or a digest.
    Typed,
    /// By the app, for a limiter.
    Plain,
    Unknown,
}

impl Watched {
    pub(super) fn own(counter: &Arc<Counter>, keys: Keys) -> Self {
        Self { counter: counter.clone(), knows_limit: true, keys }
    }

    /// `None` if the id is not of this version's making.
    pub(super) fn of_id(id: &str, numbers: Option<(u64, u64)>) -> Option<Self> {
        let parsed = StoredId::parse(id)?;
        let numbers = parsed.numbers.or(numbers).filter(|_| !parsed.is_ceiling);
        let policy = parsed.policy(numbers)?;
        let label = parsed.label()?;
        Some(Self {
            counter: Counter::new(policy, id.to_owned(), &label),
            knows_limit: numbers.is_some(),
            keys: Keys::Unknown,
        })
    }

    /// All that have been used in a table, by any process.
    pub(super) fn all_in(store: &LocalStore) -> Vec<Self> {
        let noted: HashMap<_, _> = store.noted_keys().into_iter().map(|noted| (noted.counter, noted.key)).collect();
        let watched = store.counters().into_iter().filter_map(|note| {
            let mut policy = StoredId::parse(&note.id)?.policy(Some((note.limit, note.capacity)))?.shadow(note.shadow);
            policy.key_by = key_type(&note.key_type);
            let keys = match noted.get(&note.fingerprint) {
                _ if policy.key_by.is_some() => Keys::Typed,
                Some(key) if is_typed(key) => Keys::Typed,
                Some(_) => Keys::Plain,
                None => Keys::Unknown,
            };
            let unscoped = Counter::new(policy, note.id, &note.label);
            Some(Self::own(&unscoped.in_scope(unscoped.fingerprint() ^ note.fingerprint), keys))
        });
        watched.collect()
    }

    pub(super) fn is_ceiling(&self) -> bool {
        self.counter.id.contains(CEILING)
    }

    /// Takes in what one of its keys shows of a counter that is known only by its id.
    pub(super) fn learn_from(&mut self, key: &str) {
        if !is_typed(key) {
            self.keys = Keys::Plain;
        } else if self.keys != Keys::Plain {
            self.keys = Keys::Typed;
            let stem = unprefixed(key);
            let stem = stem.rsplit_once(':').map_or(stem, |(stem, _)| stem);
            if self.counter.policy.key_by.is_none()
                && let Some(key_by) = key_type(stem).filter(|key_by| *key_by != KeyBy::Ip)
            {
                let Counter { policy, id, label, .. } = &*self.counter;
                self.counter = Counter::new(policy.clone().key_by(key_by), id.clone(), label);
            }
        }
    }
}

/// Reads a key type as keys start with it.
fn key_type(text: &str) -> Option<KeyBy> {
    let (word, header) = text.split_once(':').map_or((text, None), |(word, header)| (word, Some(header)));
    KeyBy::parse(word, header).ok()
}

/// The client's own key, without the prefix of a count that is kept apart.
pub(super) fn unprefixed(key: &str) -> &str {
    [UNREACHED, PREFLIGHT].iter().fold(key, |key, prefix| key.strip_prefix(prefix).unwrap_or(key))
}

/// Whether a gate could have made `key`.
fn is_typed(key: &str) -> bool {
    let key = unprefixed(key);
    let is_hashed = |(stem, digest): (&str, &str)| digest.len() == 32 && (stem == APP_KEY || key_type(stem).is_some());
    key == GLOBAL_KEY || key.starts_with("ip:") || key.rsplit_once(':').is_some_and(is_hashed)
}

/// Goes to the store itself, since an operator must hear of a failure, and not get the answer of a fallback.
pub(super) fn apply(store: &Store, operations: &[Operation<'_>]) -> Result<Vec<Outcome>> {
    let mut outcomes = Vec::with_capacity(operations.len());
    for batch in operations.chunks(BATCH) {
        outcomes.extend(Call::new(store.backend().apply(batch), |outcomes| outcomes).wait()?);
    }
    Ok(outcomes)
}
