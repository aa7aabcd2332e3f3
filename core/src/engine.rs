//! What limiters and gates have in common: send steps to a store, carry on if it fails, and count.

use std::borrow::Cow;
use std::str::FromStr;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::algorithm::{Action, Outcome};
use crate::clock;
use crate::metrics::{self, Event};
use crate::policy::Member;
use crate::reading::{self, Source};
use crate::store::{Op, Outcomes, Reach};
use crate::text::choose;
use crate::{Call, Error, Result, Store, switch};

/// What happens while the store is failing. Decisions made meanwhile are
/// [degraded](crate::Decision::degraded).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnStoreError {
    /// Keep counting in this process.
    #[default]
    Local,
    /// Allow everything.
    Allow,
    /// Refuse everything. A gate answers 503.
    Deny,
    /// Return the error. Not for gates.
    Raise,
}

impl OnStoreError {
    pub(crate) const WORDS: [(&str, Self); 4] =
        [("local", Self::Local), ("allow", Self::Allow), ("deny", Self::Deny), ("raise", Self::Raise)];
    /// A gate never fails a request, so it cannot raise.
    #[cfg(feature = "config")]
    pub(crate) const GATE_WORDS: &[(&str, Self)] = Self::WORDS.split_at(3).0;
}

impl FromStr for OnStoreError {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        choose("on_store_error", word, &Self::WORDS)
    }
}

/// One action on one key under one policy. It borrows until it must outlive its caller's frame.
#[derive(Clone)]
pub(crate) struct Step<'a> {
    pub member: Cow<'a, Arc<Member>>,
    pub key: Cow<'a, str>,
    pub action: Action,
}

pub(crate) type Steps<'a> = SmallVec<[Step<'a>; 2]>;

impl Step<'_> {
    pub(crate) fn into_owned(self) -> Step<'static> {
        Step {
            member: Cow::Owned(self.member.into_owned()),
            key: Cow::Owned(self.key.into_owned()),
            action: self.action,
        }
    }

    #[inline]
    fn op(&self) -> Op<'_> {
        Op { counter: &self.member.counter, key: &self.key, action: self.action }
    }
}

/// Steps and how they ended.
pub(crate) struct Answer<'a> {
    pub engine: &'a Engine,
    pub steps: &'a [Step<'a>],
    pub outcomes: &'a [Outcome],
    pub source: Source,
}

impl Answer<'_> {
    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&Step<'_>, &Outcome)> {
        self.steps.iter().zip(self.outcomes)
    }

    pub(crate) fn is_admitted(&self) -> bool {
        !self.pairs().any(|(step, outcome)| outcome.vetoes(&step.action))
    }

    pub(crate) fn decision(&self) -> crate::Decision {
        reading::tightest(self).1
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Engine {
    pub store: Store,
    pub on_store_error: OnStoreError,
}

impl Engine {
    /// Applies `steps`, all or nothing, and hands the answer to `finish`.
    #[inline]
    pub(crate) fn run<T: Send + 'static>(
        &self,
        steps: Steps<'_>,
        finish: impl FnOnce(&Answer<'_>) -> T + Send + 'static,
    ) -> Call<T> {
        if !switch::is_enabled() {
            return Call::ready(Ok(finish(&Answer {
                engine: self,
                steps: &steps,
                outcomes: &self.blank(&steps),
                source: Source::SwitchedOff,
            })));
        }
        match self.store.reach() {
            Reach::Local(local) => {
                Call::ready(self.conclude(&steps, local.and_then(|local| local.apply(&ops(&steps))), finish))
            }
            #[cfg(feature = "redis")]
            Reach::Remote(redis) => {
                // What was counted in an outage would otherwise come back in the next.
                if steps.iter().all(|step| step.action == Action::Reset) {
                    let _ = redis.fallback().local().and_then(|local| local.apply(&ops(&steps)));
                }
                let prepared = redis.prepare(&ops(&steps));
                let (engine, steps): (_, Steps<'static>) =
                    (self.clone(), steps.into_iter().map(Step::into_owned).collect());
                Call::remote(prepared, move |reply| engine.conclude(&steps, reply, finish))
            }
        }
    }

    #[inline]
    fn conclude<T>(
        &self,
        steps: &[Step<'_>],
        reply: Result<Outcomes>,
        finish: impl FnOnce(&Answer<'_>) -> T,
    ) -> Result<T> {
        let (outcomes, source) = match reply {
            Ok(outcomes) => (outcomes, Source::Store),
            Err(error) => self.carry_on(steps, error)?,
        };
        let answer = Answer { engine: self, steps, outcomes: &outcomes, source };
        let admitted = answer.is_admitted();
        answer.pairs().for_each(|(step, outcome)| count(&step.member, &step.action, outcome, admitted, source));
        Ok(finish(&answer))
    }

    #[cold]
    fn carry_on(&self, steps: &[Step<'_>], error: Error) -> Result<(Outcomes, Source)> {
        if !error.is_store_failure() {
            return Err(error);
        }
        metrics::registry().count_store_error();
        match self.on_store_error {
            OnStoreError::Raise => Err(error),
            OnStoreError::Deny => Ok((self.blank(steps), Source::DenyAll)),
            OnStoreError::Allow => Ok((self.blank(steps), Source::AllowAll)),
            OnStoreError::Local => Ok(match self.store.fallback().local().and_then(|local| local.apply(&ops(steps))) {
                Ok(outcomes) => (outcomes, Source::Fallback),
                Err(_) => (self.blank(steps), Source::AllowAll),
            }),
        }
    }

    /// Outcomes for steps that no store saw: every key is as new.
    fn blank(&self, steps: &[Step<'_>]) -> Outcomes {
        smallvec::smallvec![Outcome::fresh(clock::now(self.store.clock())); steps.len()]
    }
}

#[inline]
fn ops<'a>(steps: &'a [Step<'_>]) -> SmallVec<[Op<'a>; 2]> {
    steps.iter().map(Step::op).collect()
}

/// Counts a take in the metrics. A policy that had room for a take which another refused counts nothing.
#[inline(always)]
pub(crate) fn count(member: &Member, action: &Action, outcome: &Outcome, admitted: bool, source: Source) {
    let Action::Take(take) = action else { return };
    let event = match (outcome.fits, take.shadow) {
        (_, false) if source == Source::DenyAll => Event::Unavailable,
        (true, _) if admitted => Event::Allowed,
        (true, _) => return,
        (false, true) => Event::ShadowRefused,
        (false, false) => Event::Refused,
    };
    member.tally.count(&member.label, event);
    if source != Source::Store {
        member.tally.count(&member.label, Event::Degraded);
    }
}
