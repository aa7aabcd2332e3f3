//! What an operator asks of a gate's rules: why a request is limited as it is, and how a key stands.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use serde::Serialize;

use super::client_ip::parse_typed_address;
use super::identity::{self, APP_KEY, Place};
use super::route::Pattern;
use super::rules::{GLOBAL, PREFLIGHT, Rules};
use super::{Overrides, Request};
use crate::engine::{Engine, Step};
use crate::policy::Member;
use crate::text::quote;
use crate::{Command, Decision, Error, KeyBy, OnStoreError, Result};

/// One policy that a request meets, or one route that exempts it.
#[derive(Serialize)]
pub(crate) struct Explanation {
    pub rule: String,
    pub why_rule: String,
    pub policy: Option<String>,
    pub limit: String,
    pub key: Option<String>,
    pub why_key: String,
}

impl Rules {
    pub(crate) fn explain(&self, request: &Request<'_>) -> Result<Vec<Explanation>> {
        let mut exempt = Vec::new();
        let matches = self.matches(request, &self.global, |route| exempt.push(route));
        let steps = self.steps(request, &Overrides::default())?;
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
        let limited = matches.into_iter().map(|(route, member)| {
            let key = steps
                .iter()
                .find(|step| step.member.counter.digest == member.counter.digest)
                .map(|step| step.key.to_string());
            let why_key = if key.is_some() {
                self.why_key(request, member)
            } else {
                "the client is in an exempt network".to_owned()
            };
            Explanation {
                policy: Some(member.label.to_string()),
                limit: member.policy.to_string(),
                key,
                why_key,
                ..about(route)
            }
        });
        Ok(exempt.into_iter().map(|route| about(Some(route))).chain(limited).collect())
    }

    fn why_key(&self, request: &Request<'_>, member: &Member) -> String {
        let key_by = member.policy.key_by.clone().unwrap_or_default();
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
        command: &Command,
    ) -> Result<Vec<(String, Decision)>> {
        if !self.engine.store.is_remote() {
            return Err(Error::store(
                "the config has no Redis under `cache`, so its counters are inside the app and cannot be reached from here",
            ));
        }
        command.check(|_| false)?;
        let is_wanted = |member: &&Arc<Member>| {
            policy.is_none_or(|name| *member.label == *name || member.label.starts_with(&format!("{name} (")))
        };
        let members: Vec<_> = self.members().filter(is_wanted).collect();
        if let (Some(name), true) = (policy, members.is_empty()) {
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
        let results = self.run_on(&members, typed, is_hashed, command)?;
        if results.is_empty() {
            return Err(Error::config(
                "no policy counts keys of that type; write a key such as ip:203.0.113.7, apikey:VALUE or header:NAME:VALUE",
            ));
        }
        Ok(results)
    }

    /// Many real API keys are 32 hex digits, as a digest is. Whichever reading is in use is meant.
    fn guess_if_hashed(&self, typed: &str, command: &Command) -> Result<bool> {
        let members: Vec<_> = self.members().collect();
        for is_hashed in [false, true] {
            if self
                .run_on(&members, typed, is_hashed, &Command::Peek)?
                .iter()
                .any(|(_, decision)| decision.reset_after > 0)
            {
                return Ok(is_hashed);
            }
        }
        match command {
            Command::Block(_) => Err(Error::config(
                "the key is not in use, and could be a value or its digest; say which with --clear or --hashed",
            )),
            _ => Ok(false),
        }
    }

    fn run_on(
        &self,
        members: &[&Arc<Member>],
        typed: &str,
        is_hashed: bool,
        command: &Command,
    ) -> Result<Vec<(String, Decision)>> {
        let engine = Engine { on_store_error: OnStoreError::Raise, ..self.engine.clone() };
        let (prefix, typed) = typed.strip_prefix(PREFLIGHT).map_or(("", typed), |rest| (PREFLIGHT, rest));
        let (mut results, mut seen) = (Vec::new(), HashSet::new());
        for &member in members {
            let Some(key) = self.stored_key(typed, is_hashed, member)?.map(|key| format!("{prefix}{key}")) else {
                continue;
            };
            if seen.insert((member.counter.digest, member.policy.quota.limit)) {
                let step = Step {
                    member: Cow::Borrowed(member),
                    key: Cow::Borrowed(&key),
                    action: command.action_for(member),
                };
                let decision = engine.run(smallvec::smallvec![step], |answer| answer.decision()).wait()?;
                results.push((key, decision));
            }
        }
        Ok(results)
    }

    /// The key that `member` counts `typed` under, if it counts keys of that type.
    fn stored_key(&self, typed: &str, is_hashed: bool, member: &Member) -> Result<Option<String>> {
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
        let key_by = member.policy.key_by.as_ref();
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
