//! What an operator asks of a gate's rules: why a request is limited as it is, and how a key stands.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Serialize;

use super::client_ip::parse_typed_address;
use super::gate::Gate;
use super::identity;
use super::identity::{APP_KEY, Place};
use super::request::Request;
use super::route::Pattern;
use super::rules::{GLOBAL, Overrides, PREFLIGHT, Rules};
use crate::algorithm::Action;
use crate::base::error::{Error, Result};
use crate::base::range;
use crate::base::text::quote;
use crate::limit::decision::Decision;
use crate::limit::engine::Engine;
use crate::limit::outage::OnStoreError;
use crate::policy::fields::KeyBy;
use crate::store::counter::Counter;
use crate::store::operation::Operation;

/// One policy that a request meets, or one route that exempts it.
#[derive(Debug, Serialize)]
#[allow(missing_docs)]
pub struct Explanation {
    pub rule: String,
    pub why_rule: String,
    pub policy: Option<String>,
    pub limit: String,
    pub key: Option<String>,
    pub why_key: String,
}

#[derive(Debug, Serialize)]
#[allow(missing_docs)]
pub struct RuleRow {
    pub rule: String,
    pub path: Option<String>,
    pub path_type: Option<&'static str>,
    pub methods: String,
    /// `None` for an exempt route.
    pub policy: Option<PolicyRow>,
}

#[derive(Debug, Serialize)]
#[allow(missing_docs)]
pub struct PolicyRow {
    pub name: String,
    pub algorithm: &'static str,
    pub limit: u64,
    pub window: f64,
    pub capacity: u64,
    pub key_type: String,
    pub shadow: bool,
    pub summary: String,
}

/// What an operator may do to a key.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Errand {
    Usage,
    Reset,
    Block(std::time::Duration),
}

impl Gate {
    /// A row for each policy of each rule, and for each exempt route.
    pub fn describe(&self) -> Vec<RuleRow> {
        let rules = self.rules();
        let row = |rule: &str, pattern: Option<&Pattern>, methods: String, counter: Option<&Counter>| RuleRow {
            rule: rule.to_owned(),
            path: pattern.map(|pattern| pattern.as_str().to_owned()),
            path_type: pattern.map(|pattern| if matches!(pattern, Pattern::Regex(_)) { "regex" } else { "prefix" }),
            methods: counter.map_or(methods, |counter| counter.policy.methods.to_string()),
            policy: counter.map(|Counter { policy, label, .. }| PolicyRow {
                name: label.to_string(),
                algorithm: policy.quota.algorithm.name(),
                limit: policy.quota.limit,
                window: policy.quota.window as f64 / 1e6,
                capacity: policy.quota.capacity,
                key_type: policy.key_by.clone().unwrap_or_default().to_string(),
                shadow: policy.shadow,
                summary: policy.to_string(),
            }),
        };
        let mut rows: Vec<_> =
            rules.global.iter().map(|counter| row(GLOBAL, None, String::new(), Some(counter))).collect();
        for route in &rules.routes {
            let counters =
                route.stack.iter().map(|counter| Some(&**counter)).chain(route.stack.is_empty().then_some(None));
            rows.extend(
                counters.map(|counter| row(&route.name, Some(&route.pattern), route.methods.to_string(), counter)),
            );
        }
        rows
    }

    /// Which rules and keys `request` gets, and why. Charges nothing.
    pub fn explain(&self, request: &Request<'_>) -> Result<Vec<Explanation>> {
        self.rules().explain(request)
    }

    /// Runs `errand` on a key as a person types it.
    pub fn operate(
        &self,
        typed: &str,
        is_hashed: Option<bool>,
        policy: Option<&str>,
        errand: Errand,
    ) -> Result<Vec<(String, Decision)>> {
        let action = match errand {
            Errand::Usage => Action::Peek,
            Errand::Reset => Action::Reset,
            Errand::Block(span) => Action::Block(range::span("a block", span)?),
        };
        self.rules().operate(typed, is_hashed, policy, &action)
    }
}

impl Rules {
    pub(crate) fn explain(&self, request: &Request<'_>) -> Result<Vec<Explanation>> {
        let mut exempt = Vec::new();
        let matches = self.matches(request, &self.global, |route| exempt.push(route));
        let operations = self.operations(request, &Overrides::default())?;
        let about = |route: Option<usize>| {
            let (rule, why_rule) = match route.map(|index| &self.routes[index]) {
                None => (GLOBAL, "no route decides on this path and method".to_owned()),
                Some(route) => (
                    route.name.as_str(),
                    match &route.pattern {
                        Pattern::Prefix(_) => format!("the path is under the prefix {}", route.pattern.as_str()),
                        Pattern::Regex(regex) => format!("the path matches the regex {regex}"),
                    },
                ),
            };
            Explanation {
                rule: rule.to_owned(),
                why_rule,
                policy: None,
                limit: "exempt".to_owned(),
                key: None,
                why_key: String::new(),
            }
        };
        exempt.dedup();
        let limited = matches.into_iter().map(|(route, counter)| {
            let key = operations
                .iter()
                .find(|operation| operation.counter.fingerprint() == counter.fingerprint())
                .map(|operation| operation.key.to_string());
            let why_key = if key.is_some() {
                self.why_key(request, counter)
            } else {
                "the client is in an exempt network".to_owned()
            };
            Explanation {
                policy: Some(counter.label.to_string()),
                limit: counter.policy.to_string(),
                key,
                why_key,
                ..about(route)
            }
        });
        Ok(exempt.into_iter().map(|route| about(Some(route))).chain(limited).collect())
    }

    fn why_key(&self, request: &Request<'_>, counter: &Counter) -> String {
        let key_by = counter.policy.key_by.clone().unwrap_or_default();
        if let Some((_, place)) = identity::carried_key(request, &key_by) {
            return match place {
                Place::Header(name) => format!("the {name} header"),
                Place::Scheme(scheme) => format!("the Authorization header's {scheme} credentials"),
                Place::Query(name) => format!("{name} in the query"),
            };
        }
        let is_forwarded = self.client_ip.header_names().any(|name| request.values(name).next().is_some());
        let address = match self.client_ip.resolve(request).header {
            Some(header) => format!("the address in {header}, from a trusted proxy"),
            None if is_forwarded => {
                "the peer's address, as the peer is not a trusted proxy or forwarded no address".to_owned()
            }
            None => "the peer's address".to_owned(),
        };
        if key_by == KeyBy::Ip { address } else { format!("the request has no {key_by}, so {address}") }
    }

    /// Runs `command` on the typed key under each policy that could count it, or under `policy` alone.
    /// `is_hashed` says whether the key's value is a digest already, if the operator has said.
    pub(crate) fn operate(
        &self,
        typed: &str,
        is_hashed: Option<bool>,
        policy: Option<&str>,
        command: &Action,
    ) -> Result<Vec<(String, Decision)>> {
        if !self.engine.store.is_remote() {
            return Err(Error::store(
                "the config has no Redis under `cache`, so its counters are inside the app and cannot be reached from here",
            ));
        }
        let is_wanted = |counter: &&Arc<Counter>| {
            policy.is_none_or(|name| *counter.label == *name || counter.label.starts_with(&format!("{name} (")))
        };
        let counters: Vec<_> = self.counters().filter(is_wanted).collect();
        if let (Some(name), true) = (policy, counters.is_empty()) {
            return Err(Error::config(format!("the config has no policy named {}", quote(name))));
        }
        let value = typed.rsplit(':').next().unwrap_or_default().trim();
        if value.is_empty() && !typed.ends_with("::") {
            return Err(Error::config("the key has no value after its type"));
        }
        let is_hashed = match is_hashed {
            Some(true) if !is_digest(value) => return Err(Error::config("--hashed needs a digest: 32 hex digits")),
            None if is_digest(value) => self.guess_if_hashed(typed, command)?,
            stated => stated.unwrap_or(false),
        };
        let results = self.run_on(&counters, typed, is_hashed, command)?;
        if results.is_empty() {
            return Err(Error::config(
                "no policy counts keys of that type; write a key such as ip:203.0.113.7, apikey:VALUE or header:NAME:VALUE",
            ));
        }
        Ok(results)
    }

    /// Many real API keys are 32 hex digits, as a digest is. Whichever reading is in use is meant.
    fn guess_if_hashed(&self, typed: &str, command: &Action) -> Result<bool> {
        let counters: Vec<_> = self.counters().collect();
        for is_hashed in [false, true] {
            if self
                .run_on(&counters, typed, is_hashed, &Action::Peek)?
                .iter()
                .any(|(_, decision)| decision.reset_after > 0)
            {
                return Ok(is_hashed);
            }
        }
        match command {
            Action::Block(_) => Err(Error::config(
                "the key is not in use, and could be a value or its digest; say which with --clear or --hashed",
            )),
            _ => Ok(false),
        }
    }

    fn run_on(
        &self,
        counters: &[&Arc<Counter>],
        typed: &str,
        is_hashed: bool,
        command: &Action,
    ) -> Result<Vec<(String, Decision)>> {
        let engine = Engine { on_store_error: OnStoreError::Raise, ..self.engine.clone() };
        let (prefix, typed) = typed.strip_prefix(PREFLIGHT).map_or(("", typed), |rest| (PREFLIGHT, rest));
        let (mut results, mut seen) = (Vec::new(), HashSet::new());
        for &counter in counters {
            let Some(key) = self.stored_key(typed, is_hashed, counter)?.map(|key| format!("{prefix}{key}")) else {
                continue;
            };
            if seen.insert((counter.fingerprint(), counter.policy.quota.limit)) {
                let operation = Operation::new(counter, &*key, *command);
                let decision = engine.run(smallvec::smallvec![operation], |_, answer| answer.decision()).wait()?;
                results.push((key, decision));
            }
        }
        Ok(results)
    }

    /// The key that `counter` counts `typed` under, if it counts keys of that type.
    fn stored_key(&self, typed: &str, is_hashed: bool, counter: &Counter) -> Result<Option<String>> {
        let value_after = |key_type: &str| {
            let (head, value) = typed.split_at_checked(key_type.len())?;
            value.strip_prefix(':').filter(|_| head.eq_ignore_ascii_case(key_type)).map(str::trim)
        };
        if let Some(address) = value_after("ip") {
            let parsed = parse_typed_address(address, self.client_ip.ipv6_prefix);
            if parsed.is_none() && address != "unknown" {
                return Err(Error::config(format!("{} is not one client's IP address", quote(address))));
            }
            return Ok(Some(identity::ip_key(parsed, self.client_ip.ipv6_prefix)));
        }
        let key_by = counter.policy.key_by.as_ref();
        let mut key_types =
            key_by.map(KeyBy::to_string).into_iter().chain([APP_KEY.to_owned()]).filter(|_| key_by != Some(&KeyBy::Ip));
        Ok(key_types.find_map(|key_type| {
            let value = value_after(&key_type)?;
            Some(if is_hashed {
                format!("{key_type}:{value}")
            } else {
                identity::hashed_key(&key_type, value.as_bytes())
            })
        }))
    }
}

fn is_digest(value: &str) -> bool {
    value.len() == 32 && value.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
