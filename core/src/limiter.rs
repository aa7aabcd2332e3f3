//! Limits on keys of the caller's choosing.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use crate::algorithm::Action;
use crate::engine::{self, Answer, Engine, Step, Steps};
use crate::policy::{Draft, Member, Owner, Stack};
use crate::reading::{self, Source};
use crate::store::{Op, Reach};
use crate::text::{LONGEST_PLAIN_KEY, bounded_key};
use crate::{Call, Context, Cost, Decision, IntoPolicies, OnStoreError, Reservation, Result, Store, range, switch};

/// Something to do to a key, for [`Limiter::run`].
#[derive(Clone, Debug)]
pub enum Command {
    /// See [`Limiter::take`].
    Take(Cost),
    /// See [`Limiter::peek`].
    Peek,
    /// See [`Limiter::refund`].
    Refund(Cost),
    /// See [`Limiter::reset`].
    Reset,
    /// See [`Limiter::block`].
    Block(Duration),
}

impl Command {
    /// Checks the command against the policies that it is for.
    pub(crate) fn check(&self, is_policy: impl Fn(&str) -> bool) -> Result<()> {
        match self {
            Self::Take(cost) | Self::Refund(cost) => cost.check("cost", 1, is_policy),
            Self::Block(span) => range::span("a block", *span).map(drop),
            Self::Peek | Self::Reset => Ok(()),
        }
    }

    pub(crate) fn action_for(&self, member: &Member) -> Action {
        match self {
            Self::Take(cost) => member.taking(cost.units_for(member)),
            Self::Peek => Action::Peek,
            Self::Refund(cost) => Action::Refund { units: cost.units_for(member), charged_until: None },
            Self::Reset => Action::Reset,
            Self::Block(span) => Action::Block(crate::clock::micros(*span)),
        }
    }
}

/// One policy, or a stack of them that admits a take only if all do. Clones share their counters.
///
/// ```
/// let limiter = ratewell::Limiter::new("2/second; 1000/day")?;
/// assert_eq!(limiter.take("user1", 1)?.remaining(), 1);
/// # Ok::<(), ratewell::Error>(())
/// ```
#[derive(Clone)]
pub struct Limiter {
    pub(crate) stack: Stack,
    pub(crate) engine: Engine,
}

impl Limiter {
    /// A limiter with a memory store of its own.
    pub fn new(policies: impl IntoPolicies) -> Result<Self> {
        Self::made_at(None, policies.into_policies()?, None)
    }

    /// A limiter whose default store is shared with its twins in the server's other workers.
    #[doc(hidden)]
    pub fn made_at(site: Option<&str>, policies: Vec<crate::Policy>, store: Option<Store>) -> Result<Self> {
        if policies.is_empty() {
            return Err(crate::Error::config("a limiter needs at least one policy"));
        }
        let stack = Draft { owner: Owner::Anyone { label: None }, policies }.finish()?;
        let store = store.unwrap_or_else(|| Store::default_at(site, &crate::policy::signature(&stack)));
        Ok(Self { stack, engine: Engine { store, on_store_error: OnStoreError::default() } })
    }

    /// Counts in `store`.
    pub fn with_store(mut self, store: impl Into<Store>) -> Self {
        self.engine.store = store.into();
        self
    }

    /// Sets what happens while the store is failing.
    pub fn on_store_error(mut self, mode: OnStoreError) -> Self {
        self.engine.on_store_error = mode;
        self
    }

    /// The store that it counts in.
    pub fn store(&self) -> &Store {
        &self.engine.store
    }

    /// Takes `cost` from `key` if it fits. A refused take charges nothing.
    #[inline]
    pub fn take(&self, key: &str, cost: impl Into<Cost>) -> Result<Decision> {
        let cost = cost.into();
        match self.take_here(key, &cost) {
            Some(decision) => Ok(decision),
            None => self.begin_any_take(key, &cost).wait(),
        }
    }

    /// As [`take`](Self::take), but fails when `context` ends.
    pub fn take_ctx(&self, context: &Context, key: &str, cost: impl Into<Cost>) -> Result<Decision> {
        context.check()?;
        self.begin_take(key, &cost.into()).wait_ctx(context)
    }

    /// As [`take`](Self::take), without blocking. Dropping the future withdraws a take not yet sent.
    pub async fn take_async(&self, key: &str, cost: impl Into<Cost>) -> Result<Decision> {
        match self.begin_take(key, &cost.into()) {
            Call::Ready(result) => result,
            #[cfg(feature = "redis")]
            pending => pending.await,
        }
    }

    /// How `key` stands now, and whether a take would fit. Charges nothing.
    pub fn peek(&self, key: &str) -> Result<Decision> {
        self.run(key, &Command::Peek).wait()
    }

    /// Gives `cost` back to `key`, up to its capacity.
    pub fn refund(&self, key: &str, cost: impl Into<Cost>) -> Result<Decision> {
        self.run(key, &Command::Refund(cost.into())).wait()
    }

    /// Makes `key` as new, and lifts any block.
    pub fn reset(&self, key: &str) -> Result<Decision> {
        self.run(key, &Command::Reset).wait()
    }

    /// Refuses `key` for `span`, or for as long as it is blocked already.
    pub fn block(&self, key: &str, span: Duration) -> Result<Decision> {
        self.run(key, &Command::Block(span)).wait()
    }

    /// Any command as a [`Call`], to await or to wait for under a [`Context`].
    pub fn run(&self, key: &str, command: &Command) -> Call<Decision> {
        self.begin(
            key,
            command.check(|name| self.has_policy(name)),
            |member| command.action_for(member),
            |answer| answer.decision(),
        )
    }

    /// Takes an estimate, to [settle](Reservation::settle) when the real cost is known.
    pub fn reserve(&self, key: &str, cost: impl Into<Cost>) -> Call<Reservation> {
        let cost = cost.into();
        self.begin(
            key,
            self.check(&cost),
            |member| member.taking(cost.units_for(member)),
            |answer| Reservation::new(answer, |_| true),
        )
    }

    /// [`take`](Self::take) as a [`Call`]. One policy in local memory goes the shortest way.
    #[doc(hidden)]
    #[inline(always)]
    pub fn begin_take(&self, key: &str, cost: &Cost) -> Call<Decision> {
        match self.take_here(key, cost) {
            Some(decision) => Call::ready(Ok(decision)),
            None => self.begin_any_take(key, cost),
        }
    }

    /// `None` if the take is not that simple, or failed; nothing has been charged then. All that this
    /// calls is inlined, since passing its small structs through memory took as long as the rest.
    #[inline(always)]
    fn take_here(&self, key: &str, cost: &Cost) -> Option<Decision> {
        let ([member], Reach::Local(Ok(local))) = (&*self.stack, self.engine.store.reach()) else { return None };
        let units = match *cost {
            Cost::Default => member.policy.cost,
            Cost::Each(units @ 1..=range::MAX_UNITS) => units,
            _ => return None,
        };
        if key.len() > LONGEST_PLAIN_KEY || !switch::is_enabled() {
            return None;
        }
        let action = member.taking(units);
        let outcome = local.apply_one(&Op { counter: &member.counter, key, action }).ok()?;
        engine::count(member, &action, &outcome, true, Source::Store);
        Some(reading::decision(member, &action, &outcome, Source::Store))
    }

    #[inline(never)]
    fn begin_any_take(&self, key: &str, cost: &Cost) -> Call<Decision> {
        self.begin(key, self.check(cost), |member| member.taking(cost.units_for(member)), |answer| answer.decision())
    }

    #[inline(never)]
    pub(crate) fn begin<T: Send + 'static>(
        &self,
        key: &str,
        checked: Result<()>,
        action: impl Fn(&Member) -> Action,
        finish: impl FnOnce(&Answer<'_>) -> T + Send + 'static,
    ) -> Call<T> {
        match checked {
            Ok(()) => self.engine.run(self.steps(&bounded_key(key), action), finish),
            Err(error) => Call::ready(Err(error)),
        }
    }

    fn steps<'a>(&'a self, key: &'a str, action: impl Fn(&Member) -> Action) -> Steps<'a> {
        self.stack
            .iter()
            .map(|member| Step { member: Cow::Borrowed(member), key: Cow::Borrowed(key), action: action(member) })
            .collect()
    }

    #[inline]
    pub(crate) fn check(&self, cost: &Cost) -> Result<()> {
        cost.check("cost", 1, |name| self.has_policy(name))
    }

    fn has_policy(&self, name: &str) -> bool {
        self.stack.iter().any(|member| *member.label == *name)
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let policies: Vec<_> = self.stack.iter().map(|member| member.policy.to_string()).collect();
        write!(f, "Limiter({})", policies.join("; "))
    }
}
