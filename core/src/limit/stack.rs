//! Policies that apply together, and the counter that each one owns.

use std::collections::HashMap;
use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::base::text::quote;
use crate::policy::definition::Policy;
use crate::policy::fields::KeyBy;
use crate::store::counter::Counter;
use crate::store::counter_id::Parts;

const LARGEST_STACK: usize = 32;

pub(crate) type Stack = Vec<Arc<Counter>>;

/// A stack whose counters have yet to be told apart from those of the stacks around it. Unless they have an endpoint
/// or a rule, unnamed policies with equal numbers share.
#[derive(Default)]
pub(crate) struct Draft<'a> {
    pub policies: Vec<Policy>,
    /// What to call its unnamed policies, if not by their rate, their endpoint or their rule.
    pub label: Option<&'a str>,
    /// The endpoint in code whose own they are. Their numbers still tell them apart.
    pub endpoint: Option<&'a str>,
    /// The name and the path of their rule in a config. They go by its name, so their limits may change.
    pub rule: Option<(&'a str, &'a str)>,
}

impl Draft<'_> {
    pub(crate) fn finish(self) -> Result<Stack> {
        Ok(Self::finish_all(vec![self])?.remove(0))
    }

    /// Gives each policy its counter. An id grows only where it would clash, and then for every
    /// party alike, so that the order of a config does not matter.
    pub(crate) fn finish_all(drafts: Vec<Self>) -> Result<Vec<Stack>> {
        let mut candidates = Vec::new();
        for (stack, draft) in drafts.iter().enumerate() {
            if draft.policies.len() > LARGEST_STACK {
                return Err(Error::config(format!(
                    "a stack has at most {LARGEST_STACK} policies, not {}",
                    draft.policies.len()
                )));
            }
            candidates.extend(draft.policies.iter().map(|policy| Candidate {
                id: draft.base_id(policy),
                stack,
                draft,
                policy,
            }));
        }
        for distinction in [Candidate::shadow, Candidate::place, Candidate::methods, Candidate::key_type] {
            for group in clashes(&candidates) {
                let marks: Vec<_> = group.iter().map(|&index| distinction(&candidates[index])).collect();
                if marks.iter().any(|mark| *mark != marks[0]) {
                    for (index, mark) in group.into_iter().zip(marks).filter(|(_, mark)| !mark.is_empty()) {
                        candidates[index].id.mark(&mark);
                    }
                }
            }
        }
        if let Some(group) = clashes(&candidates).first() {
            let candidate = &candidates[group[0]];
            return Err(Error::config(format!(
                "two policies of {} would share a counter, as both are a {} with the same window and key type; give each a name",
                quote(&candidate.draft.label(candidate.policy, false)),
                candidate.policy.quota.algorithm.name(),
            )));
        }
        let mut stacks = vec![Stack::new(); drafts.len()];
        for Candidate { id, stack, draft, policy } in candidates {
            let label = draft.label(policy, draft.policies.len() > 1);
            stacks[stack].push(Counter::new(policy.clone(), id, &label));
        }
        Ok(stacks)
    }

    fn base_id(&self, policy: &Policy) -> Parts {
        let mut id = Parts::new(policy.name.as_deref().or(self.rule.unzip().0), &policy.quota);
        if let (Some(endpoint), None) = (self.endpoint, &id.name) {
            id.mark(endpoint);
        }
        id
    }

    fn label(&self, policy: &Policy, is_stacked: bool) -> String {
        match (&policy.name, self.label.or(self.endpoint).or(self.rule.unzip().0)) {
            (Some(name), _) => name.clone(),
            (None, None) => policy.rate(),
            (None, Some(owner)) if is_stacked => format!("{owner} ({})", policy.rate()),
            (None, Some(owner)) => owner.to_owned(),
        }
    }
}

/// A policy, and the id that it would have so far.
struct Candidate<'a> {
    id: Parts,
    stack: usize,
    draft: &'a Draft<'a>,
    policy: &'a Policy,
}

impl Candidate<'_> {
    fn shadow(&self) -> String {
        if self.policy.shadow { "shadow".to_owned() } else { String::new() }
    }

    fn place(&self) -> String {
        self.draft.rule.filter(|_| self.policy.name.is_none()).map_or("", |(_, path)| path).to_owned()
    }

    fn methods(&self) -> String {
        self.policy.methods.names().join(",")
    }

    fn key_type(&self) -> String {
        self.policy.key_by.as_ref().filter(|key_by| **key_by != KeyBy::Ip).map(KeyBy::to_string).unwrap_or_default()
    }
}

/// The groups of candidates that share an id by accident. Stacks that name one policy share on purpose,
/// unless one is a shadow, which must not use up the other.
fn clashes(candidates: &[Candidate<'_>]) -> Vec<Vec<usize>> {
    let mut groups = HashMap::<_, Vec<usize>>::new();
    for (index, candidate) in candidates.iter().enumerate() {
        groups.entry(&candidate.id).or_default().push(index);
    }
    let accidental = |group: &Vec<usize>| {
        group.windows(2).any(|pair| {
            let (a, b) = (&candidates[pair[0]], &candidates[pair[1]]);
            a.stack == b.stack
                || a.policy.name.is_none()
                || b.policy.name.is_none()
                || a.policy.shadow != b.policy.shadow
        })
    };
    let mut found: Vec<_> = groups.into_values().filter(accidental).collect();
    found.sort();
    found
}
