//! Looks at, resets or blocks a key as a person types it.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use crate::algorithm::Action;
use crate::base::error::{Error, Result};
use crate::base::range;
use crate::base::text::quote;
use crate::http::gate::Gate;
use crate::http::typed_key::TypedKey;
use crate::limit::decision::Decision;
use crate::limit::outage::OnStoreError;
use crate::store::counter::Counter;
use crate::store::operation::Operation;

/// What an operator may do to a key.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Errand {
    /// Only looks.
    Usage,
    /// Makes it as new.
    Reset,
    /// Refuses it for this long.
    Block(Duration),
}

impl Gate {
    /// Runs `errand` on the key under each policy that could count it, or under `policy` alone.
    /// `is_hashed` says whether the key's value is a digest already, if the operator has said.
    pub fn operate(
        &self,
        typed: &str,
        is_hashed: Option<bool>,
        policy: Option<&str>,
        errand: Errand,
    ) -> Result<Vec<(String, Decision)>> {
        let rules = self.rules();
        let action = match errand {
            Errand::Usage => Action::Peek,
            Errand::Reset => Action::Reset,
            Errand::Block(span) => Action::Block(range::span("a block", span)?),
        };
        let is_wanted = |counter: &&Arc<Counter>| {
            policy.is_none_or(|name| *counter.label == *name || counter.label.starts_with(&format!("{name} (")))
        };
        let counters: Vec<_> = rules.counters().filter(is_wanted).collect();
        if let (Some(name), true) = (policy, counters.is_empty()) {
            return Err(Error::config(format!("the config has no policy named {}", quote(name))));
        }
        let mut engine = rules.engine.clone();
        engine.on_store_error = OnStoreError::Raise;
        let run = |typed: &TypedKey<'_>, action: Action| {
            let (mut results, mut seen) = (Vec::new(), HashSet::new());
            for &counter in &counters {
                if let Some(key) = typed.stored_for(&counter.policy, policy.is_some())
                    && seen.insert((counter.fingerprint(), counter.quota().limit))
                {
                    let operations = smallvec::smallvec![Operation::new(counter, &*key, action)];
                    let decision = engine.run(operations, |_, answer| answer.decision()).wait()?;
                    results.push((key, decision));
                }
            }
            if results.is_empty() { Err(typed.uncounted()) } else { Ok(results) }
        };
        let is_in_use = |typed| Ok::<_, Error>(run(typed, Action::Peek)?.iter().any(|(_, it)| it.reset_after > 0));
        let clear = TypedKey::parse(typed, rules.client_ip.ipv6_prefix)?;
        match (is_hashed, &clear.as_digest()) {
            (Some(true), None) => Err(Error::config("--hashed needs a digest: 32 hex digits")),
            (Some(true), Some(digest)) => run(digest, action),
            (Some(false), _) | (None, None) => run(&clear, action),
            (None, Some(_)) if is_in_use(&clear)? => run(&clear, action),
            (None, Some(digest)) if is_in_use(digest)? || !matches!(errand, Errand::Block(_)) => run(digest, action),
            (None, Some(_)) => Err(Error::config(
                "the key is not in use, and could be a value or its digest; say which with --clear or --hashed",
            )),
        }
    }
}
