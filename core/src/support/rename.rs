//! The counters on Redis, and moving one's keys to another.

use std::collections::{BTreeMap, HashSet};

use super::inspector::Inspector;
use super::watched::{InspectedCounter, apply};
use crate::algorithm::Action;
use crate::base::error::{Error, Result};
use crate::base::text::quote;
use crate::policy::definition::Policy;
use crate::store::catalog::Catalog;
use crate::store::counter_id::{CounterId, Parts};
use crate::store::operation::Operation;

/// A counter that has keys on Redis. From [`Inspector::counters`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredCounter {
    /// Such as `login:fixed-window:15m`, or `:fixed-window:1h:3` for a policy with no name.
    pub id: String,
    /// How many keys it has. While Redis grows or shrinks its table, a few may be counted twice.
    pub keys: u64,
    /// The name of the gate's policy that uses it, if the inspector is a gate's.
    pub policy: Option<String>,
}

/// What [`Inspector::rename`] did with one counter.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Renamed {
    /// The old id.
    pub from: String,
    /// The new id.
    pub to: String,
    /// The keys that only the old counter had.
    pub moved: u64,
    /// The keys that both had. Their usage was added up, and the later block holds.
    pub merged: u64,
}

impl Inspector {
    /// Every counter that has keys under the store's prefix, in the order of their ids.
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config) if the store is not Redis.
    /// [`Store`](crate::ErrorKind::Store) if it cannot be scanned.
    pub fn counters(&self) -> Result<Vec<StoredCounter>> {
        let mut counts = BTreeMap::<String, u64>::new();
        self.catalog()?.scan(&mut |page| {
            page.into_iter().for_each(|(id, _)| *counts.entry(id).or_default() += 1);
            Ok(())
        })?;
        let policy = |id: &str| Some(self.known().iter().find(|it| *it.counter.id == *id)?.counter.label.to_string());
        Ok(counts.into_iter().map(|(id, keys)| StoredCounter { policy: policy(&id), id, keys }).collect())
    }

    /// As [`counters`](Self::counters), without blocking.
    pub async fn counters_async(&self) -> Result<Vec<StoredCounter>> {
        self.aside(Self::counters).await
    }

    /// Moves keys to another policy of the same algorithm and window, with their usage, blocks and TTLs. It is safe
    /// while the app is serving, and to run again.
    ///
    /// `from` and `to` are each a counter's id, a policy's name, or the rate of a limit with no name. A name or a
    /// list of rates may stand for several counters.
    ///
    /// ```no_run
    /// let inspector = ratewell::Inspector::of_redis(&ratewell::RedisStore::new("redis://127.0.0.1:6379")?);
    /// assert_eq!(inspector.rename("3/hour", "sms")?[0].to, "sms:fixed-window:1h");
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config), before anything has moved, if `from` has no keys, if either could mean
    /// two counters, or if their algorithms or windows differ. Otherwise as [`counters`](Self::counters).
    pub fn rename(&self, from: &str, to: &str) -> Result<Vec<Renamed>> {
        let ids = self.counters()?.into_iter().filter_map(|counter| CounterId::from(counter.id).parts);
        let (ceilings, stored): (Vec<_>, Vec<_>) = ids.map(|id| *id).partition(|id| id.ceiling.is_some());
        let plan = |from: &Parts| Ok((from.clone(), self.destination(from, to)?));
        let mut moves = sources(&stored, from)?.into_iter().map(plan).collect::<Result<Vec<_>>>()?;
        check_name_fits(&stored, to, &moves)?;
        for id in ceilings {
            let policy_move = moves.iter().find(|(from, _)| *from == Parts { ceiling: None, ..id.clone() });
            moves.extend(policy_move.map(|(_, to)| Parts { ceiling: id.ceiling, ..to.clone() }).map(|to| (id, to)));
        }
        let begun =
            |(from, to): &(Parts, Parts)| Renamed { from: from.to_string(), to: to.to_string(), moved: 0, merged: 0 };
        let mut moves: Vec<_> = moves.iter().map(begun).collect();
        let catalog = self.catalog()?;
        catalog.scan(&mut |page| {
            for Renamed { from, to, moved, merged } in &mut moves {
                // A key that came twice would be merged twice.
                let keys: HashSet<_> = page.iter().filter(|(id, _)| id == from).map(|(_, key)| key.clone()).collect();
                let (done, in_both) = catalog.move_keys(from, to, Vec::from_iter(keys))?;
                self.merge(from, to, &in_both)?;
                *moved += done;
                *merged += in_both.len() as u64;
            }
            Ok(())
        })?;
        Ok(moves)
    }

    /// As [`rename`](Self::rename), without blocking. Once it has been polled, dropping it does not stop it.
    pub async fn rename_async(&self, from: &str, to: &str) -> Result<Vec<Renamed>> {
        let (from, to) = (from.to_owned(), to.to_owned());
        self.aside(move |inspector| inspector.rename(&from, &to)).await
    }

    /// The id that `to` stands for, as the new home of the counter `from`.
    fn destination(&self, from: &Parts, to: &str) -> Result<Parts> {
        let own =
            |numbers| from.policy(numbers).map(|it| it.shadow(false)).ok_or_else(|| unreadable(&from.to_string()));
        let in_config = with_name(self.known().iter().filter_map(|it| it.counter.id.parts.as_deref()), to);
        let candidates = match (CounterId::from(to).parts, Policy::parse(to)) {
            (Some(id), _) => vec![*id],
            _ if !in_config.is_empty() => in_config.into_iter().cloned().collect(),
            (_, Ok(rates)) => {
                // A rate names no algorithm, so the counter keeps its own.
                let own = own(from.numbers)?.settings();
                let alike = |rate: Policy| {
                    let mut settings = own.clone();
                    (settings.limit, settings.window) = (rate.quota.limit, rate.settings().window);
                    Ok(Parts { marks: from.marks.clone(), ..Parts::new(None, &Policy::try_from(settings)?.quota) })
                };
                rates.into_iter().map(alike).collect::<Result<_>>()?
            }
            (_, Err(_)) => vec![Parts::new(Some(to), &own(None)?.named(to)?.quota)],
        };
        let alike: HashSet<_> = candidates.iter().filter(|id| id.shape == from.shape).collect();
        match Vec::from_iter(alike)[..] {
            [id] if id == from => Err(Error::config(format!("{} is already the counter {from}", quote(to)))),
            [id] => Ok(id.clone()),
            [] => Err(Error::config(format!(
                "{from} cannot move to {}: usage carries over only between policies of one algorithm and window",
                listed(&candidates, " or ")
            ))),
            ref several => Err(ambiguous(to, several)),
        }
    }

    /// Charges the new counter with what is left in the old one, and deletes that, in one step for each key.
    fn merge(&self, from: &str, to: &str, keys: &[String]) -> Result<()> {
        let numbers = |id: &str| {
            let known = self.known().iter().find(|it| *it.counter.id == *id).map(|it| it.counter.quota());
            known.map(|quota| (quota.limit, quota.capacity)).or_else(|| CounterId::from(id).parts?.numbers)
        };
        let counter = |id, other| {
            InspectedCounter::of_id(id, numbers(id).or(numbers(other)))
                .map(|it| it.counter)
                .ok_or_else(|| unreadable(id))
        };
        let (old, new) = (counter(from, to)?, counter(to, from)?);
        let peeks: Vec<_> = keys.iter().map(|key| Operation::new(&old, &**key, Action::Peek)).collect();
        for (key, left) in keys.iter().zip(apply(&self.store, &peeks)?) {
            // Slots are not moved by hand: their holders renew them where they took them.
            let debit = Some(left.load(old.quota())).filter(|&used| used > 0 && !old.quota().holds_slots());
            let charges = left.blocked_for().map(Action::Block).into_iter().chain(debit.map(Action::Debit));
            let operations = charges.map(|action| (&new, action)).chain([(&old, Action::Reset)]);
            let operations: Vec<_> =
                operations.map(|(counter, action)| Operation::new(counter, &**key, action)).collect();
            apply(&self.store, &operations)?;
        }
        Ok(())
    }

    fn catalog(&self) -> Result<&dyn Catalog> {
        self.store.catalog().ok_or_else(|| Error::config("only the counters on Redis can be listed or renamed"))
    }
}

/// The stored counters that `from` stands for.
fn sources<'a>(stored: &'a [Parts], from: &str) -> Result<Vec<&'a Parts>> {
    let mut found = with_name(stored.iter(), from);
    if found.is_empty() {
        for rate in Policy::parse(from).unwrap_or_default() {
            found.extend(with_rate(stored, &rate)?);
        }
        found.extend(CounterId::from(from).parts.and_then(|typed| stored.iter().find(|id| **id == *typed)));
    }
    let shapes: HashSet<_> = found.iter().map(|id| &id.shape).collect();
    match found.len() {
        0 => Err(Error::config(format!(
            "{} has no keys to move; `ratewell counters` lists the counters that have",
            quote(from)
        ))),
        count if shapes.len() < count => Err(ambiguous(from, &found)),
        _ => Ok(found),
    }
}

/// The unnamed counter of this rate, outside any endpoint: the fixed window that a rate means, or else the only one.
fn with_rate<'a>(stored: &'a [Parts], rate: &Policy) -> Result<Option<&'a Parts>> {
    let policy = |id: &Parts| id.policy(Some(id.numbers?)).filter(|_| id.marks.is_empty());
    let found: Vec<_> = stored.iter().filter(|id| policy(id).is_some_and(|it| it.rate() == rate.rate())).collect();
    let exact = found.iter().find(|id| policy(id).is_some_and(|it| it.quota == rate.quota));
    match (exact, &found[..]) {
        (Some(id), _) | (None, [id]) => Ok(Some(*id)),
        (None, []) => Ok(None),
        (None, several) => Err(ambiguous(&rate.rate(), several)),
    }
}

/// A name that is in use only with another algorithm or window would never read what moved to it.
fn check_name_fits(stored: &[Parts], name: &str, moves: &[(Parts, Parts)]) -> Result<()> {
    let in_use = with_name(stored.iter(), name);
    if in_use.is_empty() || in_use.iter().any(|id| moves.iter().any(|(_, to)| to.shape == id.shape)) {
        return Ok(());
    }
    Err(Error::config(format!(
        "{} is in use as {}, and usage carries over only between policies of one algorithm and window. If the name \
         has this policy too, give its id, {}",
        quote(name),
        listed(&in_use, " and "),
        moves[0].1
    )))
}

fn with_name<'a>(ids: impl Iterator<Item = &'a Parts>, name: &str) -> Vec<&'a Parts> {
    ids.filter(|id| id.name.as_deref() == Some(name) && id.ceiling.is_none()).collect()
}

fn listed(ids: &[impl ToString], separator: &str) -> String {
    let mut ids: Vec<_> = ids.iter().map(ToString::to_string).collect();
    ids.sort_unstable();
    ids.join(separator)
}

fn ambiguous(text: &str, ids: &[&Parts]) -> Error {
    Error::config(format!("{} could be {}; give one of those", quote(text), listed(ids, " or ")))
}

fn unreadable(id: &str) -> Error {
    Error::config(format!("{} is not the id of a policy's counter", quote(id)))
}
