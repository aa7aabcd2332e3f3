//! The one thing that a store is ever asked to do.

use std::borrow::Cow;
use std::sync::Arc;

use smallvec::SmallVec;

use super::counter::Counter;
use crate::algorithm::{Action, Outcome};

/// One action on one key of one counter. It borrows until it must outlive its caller's frame.
#[derive(Clone)]
pub(crate) struct Operation<'a> {
    pub counter: Cow<'a, Arc<Counter>>,
    pub key: Cow<'a, str>,
    pub action: Action,
}

pub(crate) type Operations<'a> = SmallVec<[Operation<'a>; 2]>;
/// One for each operation, in their order.
pub(crate) type Outcomes = SmallVec<[Outcome; 2]>;

/// Whether nothing vetoed the takes among `operations`.
#[inline]
pub(crate) fn is_admitted(operations: &[Operation<'_>], outcomes: &[Outcome]) -> bool {
    !operations.iter().zip(outcomes).any(|(operation, outcome)| outcome.vetoes(&operation.action))
}

impl<'a> Operation<'a> {
    #[inline]
    pub(crate) fn new(counter: &'a Arc<Counter>, key: impl Into<Cow<'a, str>>, action: Action) -> Self {
        Self { counter: Cow::Borrowed(counter), key: key.into(), action }
    }

    /// What it takes, if it is a take.
    pub(crate) fn cost(&self) -> u64 {
        self.action.cost()
    }

    /// Whether, in one store, the two would count on the same state.
    pub(crate) fn has_same_key_as(&self, other: &Operation<'_>) -> bool {
        self.counter.fingerprint() == other.counter.fingerprint() && self.key == other.key
    }

    /// Whether it takes the larger share of its policy's capacity.
    pub(crate) fn is_stricter_than(&self, other: &Operation<'_>) -> bool {
        let scaled =
            |a: &Operation<'_>, b: &Operation<'_>| u128::from(a.cost()) * u128::from(b.counter.quota().capacity);
        scaled(self, other) > scaled(other, self)
    }

    /// Another action on the same key.
    #[cfg(feature = "redis")]
    pub(crate) fn with(&self, action: Action) -> Operation<'static> {
        Operation::new(&self.counter, &*self.key, action).into_owned()
    }

    pub(crate) fn all_owned(operations: &[Operation<'_>]) -> Operations<'static> {
        let mut all = Operations::new();
        operations.iter().for_each(|operation| all.push(operation.clone().into_owned()));
        all
    }

    #[inline]
    pub(crate) fn into_owned(self) -> Operation<'static> {
        Operation {
            counter: Cow::Owned(self.counter.into_owned()),
            key: Cow::Owned(self.key.into_owned()),
            action: self.action,
        }
    }
}
