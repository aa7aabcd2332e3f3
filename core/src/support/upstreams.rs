//! What upstreams have learned, and forgetting it.

use std::collections::BTreeSet;
use std::time::Duration;

use super::inspector::Inspector;
use super::watched::apply;
use crate::algorithm::learned::Knowledge;
use crate::algorithm::{Action, Outcome};
use crate::base::error::Result;
use crate::limit::changes;
use crate::store::counter::Counter;
use crate::store::operation::Operation;
use crate::upstream::client::Upstream;
use crate::upstream::counters::Counters;

/// What is known of one key of an [`Upstream`]: a row of `top`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct UpstreamStanding {
    /// The upstream's name.
    pub upstream: String,
    /// The key as it is stored, which has no credential.
    pub key: String,
    /// Those that the provider has stated.
    pub limits: Vec<LearnedLimit>,
    /// The calls a second that it keeps to, if the provider has refused one.
    pub pace: Option<f64>,
    /// How much longer its calls are paused, if they are.
    pub paused_for: Option<Duration>,
}

/// One of a provider's limits.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LearnedLimit {
    /// `requests`, `tokens`, `input_tokens` or `output_tokens`.
    pub unit: &'static str,
    /// The most that there can be.
    pub limit: u64,
    /// What could be sent now.
    pub remaining: u64,
    /// How long a bucket takes to fill from empty. `None` for a window.
    pub period: Option<Duration>,
    /// The time until a window ends. `None` for a bucket.
    pub reset_after: Option<Duration>,
}

impl LearnedLimit {
    fn new(unit: &'static str, counter: &Counter, outcome: &Outcome) -> Option<Self> {
        let Knowledge { limit, span, is_window } = Knowledge::of(outcome);
        let (remaining, span) = (outcome.remaining(counter.quota()), Duration::from_micros(span));
        (limit > 0).then(|| Self {
            unit,
            limit,
            remaining,
            period: (!is_window).then_some(span),
            reset_after: is_window.then_some(span),
        })
    }
}

impl Inspector {
    /// Each key of each upstream in its store, in the order of their names.
    ///
    /// # Errors
    /// [`Store`](crate::ErrorKind::Store) if the store cannot be read.
    pub fn upstreams(&self) -> Result<Vec<UpstreamStanding>> {
        self.upstream_standings(self.upstream_keys(None)?)
    }

    fn upstream_standings(&self, keys: BTreeSet<(String, String)>) -> Result<Vec<UpstreamStanding>> {
        let rows = keys.into_iter().map(|(name, key)| self.upstream_standing(name, key));
        let rows: Vec<_> = rows.filter_map(Result::transpose).collect::<Result<_>>()?;
        // Calls wait at such keys only until it is known which of the provider's buckets they are in.
        let is_passing = |row: &UpstreamStanding| {
            let is_bucket_of = |other: &UpstreamStanding| {
                other.upstream == row.upstream && other.key.strip_prefix(&row.key).is_some_and(|it| it.starts_with('/'))
            };
            row.limits.is_empty() && row.pace.is_none() && (row.key.contains("/?") || rows.iter().any(is_bucket_of))
        };
        Ok(rows.iter().filter(|row| !is_passing(row)).cloned().collect())
    }

    /// Forgets what was learned for the upstream called `word`, or for a key that [`upstreams`](Self::upstreams) shows
    /// as that, and ends any pause. It gives the upstream's name and the key of each such row.
    ///
    /// # Errors
    /// [`Store`](crate::ErrorKind::Store) if the store could not do it.
    pub fn reset_upstream(&self, word: &str) -> Result<Vec<(String, String)>> {
        let mut keys = self.upstream_keys(None)?;
        keys.retain(|(name, key)| name == word || key == word);
        let shown = self.upstream_standings(keys.clone())?;
        keys.iter().try_for_each(|(name, key)| self.forget(name, key))?;
        Ok(shown.into_iter().map(|row| (row.upstream, row.key)).collect())
    }

    fn forget(&self, upstream: &str, key: &str) -> Result<()> {
        let counters = Counters::of(upstream);
        let resets: Vec<_> = counters.all().map(|counter| Operation::new(counter, key, Action::Reset)).collect();
        apply(&self.store, &resets)?;
        resets.iter().for_each(|reset| changes::announce(&self.store, reset));
        Ok(())
    }

    /// The names and keys. Some may have expired.
    fn upstream_keys(&self, only: Option<&str>) -> Result<BTreeSet<(String, String)>> {
        let mut found = BTreeSet::new();
        if let Some(local) = self.store.as_local() {
            let listed = local.counters().into_iter().filter_map(|(_, note)| Counters::name_in(&note.id));
            let names: Vec<_> = listed
                .chain(only.map(str::to_owned))
                .map(|name| (Counters::of(&name).pace.fingerprint(), name))
                .collect();
            for noted in local.busy_keys() {
                found.extend(
                    names.iter().find(|(pace, _)| *pace == noted.counter).map(|(_, name)| (name.clone(), noted.key)),
                );
            }
        }
        self.scan(&mut |page| {
            found.extend(page.into_iter().filter_map(|(id, key)| Some((Counters::name_in(&id)?, key))));
            Ok(())
        })?;
        found.retain(|(name, _)| only.is_none_or(|only| name == only));
        Ok(found)
    }

    fn upstream_standing(&self, upstream: String, key: String) -> Result<Option<UpstreamStanding>> {
        let counters = Counters::of(&upstream);
        let peeks: Vec<_> = counters.all().map(|counter| Operation::new(counter, &*key, Action::Peek)).collect();
        let outcomes = apply(&self.store, &peeks)?;
        drop(peeks);
        let allowances = Counters::units().into_iter().zip(&counters.allowances).zip(&outcomes[1..]);
        let limits =
            allowances.filter_map(|((unit, counter), outcome)| LearnedLimit::new(unit, counter, outcome)).collect();
        let Knowledge { limit, span, .. } = Knowledge::of(&outcomes[0]);
        let pace = (limit > 0).then(|| limit as f64 / Duration::from_micros(span).as_secs_f64());
        let paused_for = outcomes[0].blocked_for().map(Duration::from_micros);
        Ok((!outcomes[0].is_new()).then_some(UpstreamStanding { upstream, key, limits, pace, paused_for }))
    }
}

impl Upstream {
    /// What is known of each of its keys. On Redis it goes through all the keys in small steps.
    ///
    /// # Errors
    /// [`Store`](crate::ErrorKind::Store) if the store cannot be read.
    pub fn standings(&self) -> Result<Vec<UpstreamStanding>> {
        let inspector = Inspector::of_store(self.store().clone());
        inspector.upstream_standings(inspector.upstream_keys(Some(self.name()))?)
    }

    /// Forgets all that was learned, and ends any pause. Usage under its own limit stays.
    ///
    /// # Errors
    /// [`Store`](crate::ErrorKind::Store) if the store could not do it.
    pub fn reset(&self) -> Result<()> {
        let inspector = Inspector::of_store(self.store().clone());
        let stored = inspector.upstream_keys(Some(self.name()))?.into_iter().map(|(_, key)| key);
        // A local store lists only some hundreds of keys.
        let keys: BTreeSet<_> = stored.chain(self.forget_keys()).collect();
        keys.iter().try_for_each(|key| inspector.forget(self.name(), key))
    }
}
