//! Looks at, resets or blocks one client from outside the app, where a key may be a gate's or a limiter's.

use std::collections::HashMap;
use std::time::Duration;

use super::inspector::Inspector;
use super::standing::{Standing, standings};
use super::watched::{Keys, Watched, unprefixed};
use crate::algorithm::Action;
use crate::base::error::{Error, Result};
use crate::base::range;
use crate::base::text::quote;
use crate::http::admin::{Errand, Selection, named, readings_of};
use crate::http::typed_key::TypedKey;

const GATES_KEY_TYPES: [&str; 6] = ["ip", "app", "user", "apikey", "clientid", "header"];
const USUAL_IPV6_PREFIX: u8 = 64;

impl Inspector {
    /// How a client stands under each policy that could count it, or under the one named `policy`.
    ///
    /// `key` is one that [`top`](Self::top) gave, one that [`Gate::usage`](crate::Gate::usage) takes, or a limiter's.
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config), if no such policy counts such a key.
    /// [`Store`](crate::ErrorKind::Store), if the store could not do it.
    pub fn usage(&self, key: &str, policy: Option<&str>) -> Result<Vec<Standing>> {
        self.act(key, policy, Action::Peek)
    }

    /// Lets a client start afresh, and lifts any block. The rest is as for [`usage`](Self::usage).
    pub fn reset(&self, key: &str, policy: Option<&str>) -> Result<Vec<Standing>> {
        self.act(key, policy, Action::Reset)
    }

    /// Refuses a client for `span`. The rest is as for [`usage`](Self::usage).
    pub fn block(&self, key: &str, span: Duration, policy: Option<&str>) -> Result<Vec<Standing>> {
        self.act(key, policy, Action::Block(range::span("a block", span)?))
    }

    /// Acts on the readings of `key` that are in use or, if none is, on all that it could mean.
    fn act(&self, key: &str, policy: Option<&str>, action: Action) -> Result<Vec<Standing>> {
        let watched = self.selected(policy)?;
        let as_gates = self.as_gates(key, &watched, policy, action);
        let plain: Vec<_> =
            watched.iter().filter(|it| it.keys != Keys::Typed).map(|it| (it, key.to_owned(), true)).collect();
        let mut readings = match as_gates {
            Err(error) if plain.is_empty() => return Err(error),
            other => other.unwrap_or_default(),
        };
        // Such a key may hold a credential, which must not be stored in the clear on the chance that a limiter has it.
        let is_for_gates = !readings.is_empty()
            && key.split_once(':').is_some_and(|(kind, _)| GATES_KEY_TYPES.contains(&&*kind.to_ascii_lowercase()));
        let could_mean = readings.len() + usize::from(!is_for_gates);
        readings.push(plain);

        let run = |reading: &Reading<'_>, action| {
            let keys: Vec<_> = reading.iter().map(|(watched, key, _)| (*watched, key.clone())).collect();
            standings(&self.store, &keys, action)
        };
        let mut meant = Vec::new();
        for reading in &readings {
            if run(reading, Action::Peek)?.iter().any(Standing::is_in_use) {
                meant.push(reading);
            }
        }
        if meant.is_empty() {
            meant.extend(&readings[..could_mean]);
        }
        let mut shown = Vec::new();
        for reading in meant {
            let results = run(reading, action)?.into_iter().zip(reading);
            shown.extend(
                results.filter(|(it, (.., is_own))| *is_own || it.refused() || it.is_in_use()).map(|(it, _)| it),
            );
        }
        Ok(shown)
    }

    fn selected(&self, policy: Option<&str>) -> Result<Vec<Watched>> {
        let mut watched = self.watched()?;
        if let Some(name) = policy {
            watched.retain(|it| named(vec![it.counter.clone()], name).is_ok());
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
        watched: &'a [Watched],
        policy: Option<&str>,
        action: Action,
    ) -> Result<Vec<Reading<'a>>> {
        let in_key =
            || key.rsplit_once('/').and_then(|(_, bits)| bits.parse().ok()).filter(|bits| (1..=128).contains(bits));
        let ipv6_prefix = self.ipv6_prefix.or_else(in_key).unwrap_or(USUAL_IPV6_PREFIX);
        let typed = TypedKey::parse(unprefixed(key), ipv6_prefix)?;
        let gates = || watched.iter().filter(|it| it.keys != Keys::Plain);
        let counters: Vec<_> = gates().filter(|it| !it.is_ceiling()).map(|it| it.counter.clone()).collect();
        let by_fingerprint: HashMap<_, _> = gates().rev().map(|it| (it.counter.fingerprint(), it)).collect();
        let reading = |errands: Vec<Errand>| {
            let parts = errands.into_iter().filter_map(|(it, is_own)| {
                Some((*by_fingerprint.get(&it.counter.fingerprint())?, it.key.into_owned(), is_own))
            });
            parts.collect()
        };
        let selection = Selection { policy, ..Selection::default() };
        Ok(readings_of(typed, ipv6_prefix, &counters, &selection, action)?.into_iter().map(reading).collect())
    }
}

/// The stored keys that a typed key may stand for. Each has its counter, and whether it is the client's own key and
/// not one that is counted apart.
type Reading<'a> = Vec<(&'a Watched, String, bool)>;
