//! Helping one client from outside the app, where a key may be a gate's or a limiter's.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::client_keys::{ClientKey, readings_of};
use super::inspector::{Extent, Inspector};
use super::named_client::NamedClient;
use super::selection::is_called;
use super::standing::Standing;
use super::watched::{InspectedCounter, unprefixed};
use crate::algorithm::Action;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::range;
use crate::base::text::{is_fit_to_show, quote};
use crate::http::client::client_ip::USUAL_IPV6_PREFIX;
use crate::http::client::typed_key::TypedKey;
use crate::http::gate::rules::GLOBAL;
use crate::limit::overriding::{Override, Overriding};
use crate::policy::fields::KeyBy;

impl Inspector {
    /// How a client stands under each policy that could count it, or under the one named `policy`.
    ///
    /// `key` is one that [`top`](Self::top) gave, one that [`Gate::usage`](crate::Gate::usage) takes, or a limiter's.
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config), if no such policy counts such a key.
    /// [`Store`](crate::ErrorKind::Store), if the store could not do it.
    pub fn usage(&self, key: &str, policy: Option<&str>) -> Result<Vec<Standing>> {
        self.report(key, policy, Action::Peek, false)
    }

    /// As [`usage`](Self::usage), without blocking.
    pub async fn usage_async(&self, key: &str, policy: Option<&str>) -> Result<Vec<Standing>> {
        self.on_client(key, policy, Self::usage).await
    }

    /// Lets a client start afresh and, with no `policy`, lifts its block. The rest is as for [`usage`](Self::usage).
    pub fn reset(&self, key: &str, policy: Option<&str>) -> Result<Vec<Standing>> {
        let was_blocked = match self.client(key) {
            Ok(client) if policy.is_none() => client.lift(&self.store, self.app).wait()?,
            _ => false,
        };
        self.report(key, policy, Action::Reset, was_blocked)
    }

    /// As [`reset`](Self::reset), without blocking.
    pub async fn reset_async(&self, key: &str, policy: Option<&str>) -> Result<Vec<Standing>> {
        self.on_client(key, policy, Self::reset).await
    }

    /// Refuses a client for `span`: under `policy`, or else everywhere, and then it may be a network. The rest is as for [`usage`](Self::usage).
    pub fn block(&self, key: &str, span: Duration, policy: Option<&str>) -> Result<Vec<Standing>> {
        let span = range::span("a block", span)?;
        if policy.is_some() {
            return match TypedKey::parse(unprefixed(key), self.ipv6_prefix_for(key)) {
                Ok(typed) if typed.is_network() => Err(typed.uncounted()),
                _ => self.report(key, policy, Action::Block(span), false),
            };
        }
        self.client_that_is_read(key)?.block(&self.store, self.app, span).wait()?;
        self.report(key, None, Action::Peek, true)
    }

    /// As [`block`](Self::block), without blocking.
    pub async fn block_async(&self, key: &str, span: Duration, policy: Option<&str>) -> Result<Vec<Standing>> {
        self.on_client(key, policy, move |inspector, key, policy| inspector.block(key, span, policy)).await
    }

    /// Gives a client another limit under one policy, or with `None` ends that. The policy need not be named if there
    /// is only one. The rest is as for [`usage`](Self::usage).
    pub fn set_override(&self, key: &str, new: Option<Override>, policy: Option<&str>) -> Result<Vec<Standing>> {
        let counters: Vec<_> = self.watched()?.into_iter().filter(|it| !it.is_ceiling()).map(|it| it.counter).collect();
        // Redis has a policy only while that has keys, and knows one that has no name only by its rate.
        let is_guess = matches!(self.extent, Extent::Stored) && self.store.is_remote();
        let are_all = !is_guess || (policy != Some(GLOBAL) && (policy.is_none() || !counters.is_empty()));
        let mut overriding = match Overriding::new(new, policy, &counters, are_all) {
            Err(_) if counters.is_empty() && policy.is_none() && is_guess => {
                return Err(Error::config("nothing is counted there just now, so say which policy to override"));
            }
            other => other?,
        };
        if is_guess && policy.is_none() && counters.iter().all(|counter| !counter.is_named()) {
            overriding = overriding.for_any_name();
        }
        self.client_that_is_read(key)?.set_override(&self.store, self.app, overriding).wait()?;
        self.report(key, None, Action::Peek, true)
    }

    /// As [`set_override`](Self::set_override), without blocking.
    pub async fn set_override_async(
        &self,
        key: &str,
        new: Option<Override>,
        policy: Option<&str>,
    ) -> Result<Vec<Standing>> {
        self.on_client(key, policy, move |inspector, key, policy| inspector.set_override(key, new, policy)).await
    }

    async fn on_client(
        &self,
        key: &str,
        policy: Option<&str>,
        act: impl FnOnce(&Self, &str, Option<&str>) -> Result<Vec<Standing>> + Send + 'static,
    ) -> Result<Vec<Standing>> {
        let (key, policy) = (key.to_owned(), policy.map(str::to_owned));
        self.aside(move |inspector| act(inspector, &key, policy.as_deref())).await
    }

    fn client(&self, key: &str) -> Result<NamedClient> {
        let client = NamedClient::parse(unprefixed(key), self.ipv6_prefix_for(key), self.show_keys)?;
        Ok(client.reaching_limiters(matches!(self.extent, Extent::Stored)))
    }

    /// A record of a key that no request is ever read for would do nothing.
    fn client_that_is_read(&self, key: &str) -> Result<NamedClient> {
        let typed = TypedKey::parse(unprefixed(key), self.ipv6_prefix_for(key))?;
        let is_read =
            |known: &[InspectedCounter]| known.iter().any(|it| typed.stored_for(&it.counter.policy, true).is_some());
        match &self.extent {
            Extent::Known(known) if typed.needs_policy() && !is_read(known) => Err(typed.uncounted()),
            _ => self.client(key),
        }
    }

    /// Without the app's settings, an IPv6 network is taken for one client.
    fn ipv6_prefix_for(&self, key: &str) -> u8 {
        let in_key =
            key.rsplit_once('/').and_then(|(_, bits)| bits.parse().ok()).filter(|bits| (32..=128).contains(bits));
        self.ipv6_prefix.or(in_key).unwrap_or(USUAL_IPV6_PREFIX)
    }

    /// Does `action` to the client's counters, and says how it then stands. If it `has_done_enough`, it need have none.
    fn report(&self, key: &str, policy: Option<&str>, action: Action, has_done_enough: bool) -> Result<Vec<Standing>> {
        let client = self.client(key).ok();
        let (shown, is_network) = client.as_ref().map(|it| (it.shown.clone(), it.is_network)).unwrap_or_default();
        let left =
            self.store.with_records(self.app, |in_force| Ok(client.and_then(|it| it.block_in(in_force)))).wait()?;
        let needs_none = policy.is_none() && (has_done_enough || left.is_some() || is_network);
        let rows = if is_network && policy.is_none() { Ok(Vec::new()) } else { self.act(key, policy, action) };
        let mut rows = match rows {
            Err(error) if needs_none && error.kind() == ErrorKind::Config => Vec::new(),
            other => other?,
        };
        // A record shows which reading was meant, as usage does.
        let has_record = |row: &&Standing| row.blocked_for().or(row.overridden_for()).is_some();
        let meant: HashSet<_> = rows.iter().filter(has_record).map(|row| row.key().to_owned()).collect();
        rows.retain(|row| meant.is_empty() || meant.contains(row.key()) || row.key() != key || row.is_in_use());
        // A policy has one row for the client and not one for each reading, unless they stand differently.
        let is_preferred = |row: &Standing| (row.key() == key) == is_fit_to_show(key);
        let kind = |row: &Standing| (row.counter_id().to_owned(), has_record(&row));
        let preferred: HashSet<_> = rows.iter().filter(|row| is_preferred(row)).map(kind).collect();
        rows.retain(|row| row.is_in_use() || is_preferred(row) || !preferred.contains(&kind(row)));
        if rows.iter().all(|row| row.blocked_for().is_none()) {
            rows.extend(left.map(|left| Standing::of_record(&shown, None, left)));
        }
        Ok(rows)
    }

    /// Acts on every reading of `key`, since a wrong one harms nobody. It reports those in use, if any is.
    fn act(&self, key: &str, policy: Option<&str>, action: Action) -> Result<Vec<Standing>> {
        let watched = self.selected(policy)?;
        let run = |reading: &KeysOfReading<'_>, action| {
            let keys = reading.iter().map(|(watched, key, _)| ((*watched).clone(), key.clone())).collect();
            self.standings(&self.with_noted_limits(keys)?, action)
        };
        let is_in_use = |reading: &KeysOfReading<'_>| Ok(run(reading, Action::Peek)?.iter().any(Standing::is_in_use));

        let mut as_typed: Vec<_> =
            watched.iter().filter(|it| !it.is_gates && !it.is_ceiling()).map(|it| (it, key.to_owned(), true)).collect();
        if may_hold_credential(key, &watched) && !is_in_use(&as_typed)? {
            as_typed.clear();
        }
        let mut readings = match self.as_gates(key, &watched, policy, action) {
            Err(error) if as_typed.is_empty() => return Err(error),
            other => other.unwrap_or_default(),
        };
        let mut seen: HashSet<_> =
            readings.iter().flatten().map(|(it, key, _)| (it.counter.fingerprint(), key.clone())).collect();
        as_typed.retain(|(it, key, _)| seen.insert((it.counter.fingerprint(), key.clone())));
        readings.push(as_typed);

        let in_use = readings.iter().map(is_in_use).collect::<Result<Vec<_>>>()?;
        let mut shown = Vec::new();
        for (index, reading) in readings.iter().enumerate() {
            let results = run(reading, action)?.into_iter().zip(reading);
            let is_likely = index == 0 || index + 1 == readings.len();
            if in_use[index] || (is_likely && !in_use.contains(&true)) {
                shown.extend(results.filter(|(it, (.., is_own))| *is_own || it.is_in_use()).map(|(it, _)| it));
            }
        }
        Ok(shown)
    }

    fn selected(&self, policy: Option<&str>) -> Result<Vec<InspectedCounter>> {
        let mut watched = self.watched()?;
        if let Some(name) = policy {
            watched.retain(|it| is_called(&it.counter, name));
        }
        match (watched.is_empty(), policy) {
            (false, _) => Ok(watched),
            (true, Some(name)) => Err(Error::config(format!("no policy named {} is counting there", quote(name)))),
            (true, None) => Err(Error::config(format!("nothing is counted in {:?}", self.store))),
        }
    }

    /// What a gate would make of `key`, in each way that it can be read.
    fn as_gates<'a>(
        &self,
        key: &str,
        watched: &'a [InspectedCounter],
        policy: Option<&str>,
        action: Action,
    ) -> Result<Vec<KeysOfReading<'a>>> {
        let ipv6_prefix = self.ipv6_prefix_for(key);
        let typed = TypedKey::parse(unprefixed(key), ipv6_prefix)?;
        let counters: Vec<_> = watched.iter().filter(|it| !it.is_ceiling()).map(|it| it.counter.clone()).collect();
        let by_fingerprint: HashMap<_, _> = watched.iter().rev().map(|it| (it.counter.fingerprint(), it)).collect();
        let reading = |keys: Vec<ClientKey>| {
            let parts = keys.into_iter().filter_map(|ClientKey { operation: it, is_own }| {
                Some((*by_fingerprint.get(&it.counter.fingerprint())?, it.key.into_owned(), is_own))
            });
            parts.collect()
        };
        Ok(readings_of(typed, ipv6_prefix, &counters, policy.is_some(), action)?.into_iter().map(reading).collect())
    }
}

/// Such a key must not be stored in the clear on the chance that a limiter has it. Limiters often have keys such as
/// `user:42`, so that is taken for a credential only beside a policy that reads one.
fn may_hold_credential(key: &str, watched: &[InspectedCounter]) -> bool {
    match &*key.split_once(':').unwrap_or_default().0.trim().to_ascii_lowercase() {
        "app" | "apikey" | "clientid" | "header" => true,
        "user" => watched.iter().any(|it| it.counter.policy.key_by == Some(KeyBy::User)),
        _ => false,
    }
}

/// The stored keys that a typed key may stand for. Each has its counter, and whether it is the client's own key and
/// not one that is counted apart.
type KeysOfReading<'a> = Vec<(&'a InspectedCounter, String, bool)>;
