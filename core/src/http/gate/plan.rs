//! A customer's plan, and the plans that a gate has made ready.

use std::borrow::Cow;
use std::fmt;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::base::error::Result;
use crate::base::registry::Registry;
use crate::limit::stack::Stack;
use crate::policy::definition::Policy;
use crate::policy::rate::IntoPolicies;

/// Policies that stand in for a gate's global rule on one request: a customer's plan. Made by
/// [`Gate::plan`](crate::Gate::plan), and cheap to clone.
#[derive(Clone)]
pub struct Plan(Arc<Compiled>);

struct Compiled {
    terms: Vec<Term<'static>>,
    /// Of the gate's rules. A reload may change the store, and so the counters.
    generation: u32,
    stack: Stack,
    own_header_names: Vec<String>,
    /// When a remote store was last told that it is being served.
    posted: AtomicU64,
}

/// One item of a plan, as the app wrote it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[expect(clippy::large_enum_variant, reason = "a few live on the stack for one lookup")]
pub enum Term<'a> {
    /// A rate string.
    Rate(Cow<'a, str>),
    /// A policy.
    Policy(Cow<'a, Policy>),
}

impl Plan {
    #[inline]
    pub(crate) fn stack(&self) -> &Stack {
        &self.0.stack
    }

    pub(crate) fn posted(&self) -> &AtomicU64 {
        &self.0.posted
    }

    /// As the app wrote them, before its gate gave them any name.
    pub(crate) fn unnamed_policies(&self) -> Vec<Policy> {
        self.0.terms.iter().flat_map(Term::policies).flatten().filter(|policy| policy.name.is_none()).collect()
    }

    /// The lower-case names of the headers that it reads and its gate's rules do not. Mostly there are none.
    pub(crate) fn own_header_names(&self) -> &[String] {
        &self.0.own_header_names
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.stack().iter().map(|counter| counter.policy.to_string())).finish()
    }
}

impl Term<'_> {
    fn policies(&self) -> Result<Vec<Policy>> {
        match self {
            Self::Rate(rate) => rate.as_ref().into_policies(),
            Self::Policy(policy) => policy.as_ref().clone().into_policies(),
        }
    }

    fn owned(&self) -> Term<'static> {
        match self {
            Self::Rate(rate) => Term::Rate(Cow::Owned(rate.to_string())),
            Self::Policy(policy) => Term::Policy(Cow::Owned(policy.as_ref().clone())),
        }
    }
}

/// An app names a plan on every request, so each is compiled once. Past the registry's bound, it is compiled each time.
pub(crate) struct Plans(Registry<Compiled>);

impl Plans {
    pub(crate) const fn new() -> Self {
        Self(Registry::new())
    }

    /// `compile` gives the plan's counters, and its [own header names](Plan::own_header_names).
    #[inline]
    pub(crate) fn get_or_compile(
        &self,
        terms: &[Term<'_>],
        generation: u32,
        compile: impl FnOnce(Vec<Policy>) -> Result<(Stack, Vec<String>)>,
    ) -> Result<Plan> {
        let key = foldhash::quality::FixedState::default().hash_one(terms).into();
        if let Some(known) = self.0.get(key).filter(|known| known.generation == generation && known.terms == terms) {
            return Ok(Plan(known));
        }
        let (stack, own_header_names) =
            compile(terms.iter().map(Term::policies).collect::<Result<Vec<_>>>()?.concat())?;
        let (terms, posted) = (terms.iter().map(Term::owned).collect(), AtomicU64::new(0));
        let compiled = Arc::new(Compiled { terms, generation, stack, own_header_names, posted });
        self.0.get_or_insert(key, compiled.clone(), |known| known.generation >= generation);
        Ok(Plan(compiled))
    }
}
