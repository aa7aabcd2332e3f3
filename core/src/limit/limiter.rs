//! Limits on keys of the caller's choosing: making one, and the way of every operation to its store.

use std::fmt;
use std::sync::Arc;

use super::answer::Answer;
use super::engine::Engine;
use super::naming::Naming;
use super::outage::OnStoreError;
use super::place::Place;
use super::scope::{self, Kind, Scope};
use super::stack::{Draft, Stack};
use crate::algorithm::Action;
use crate::base::error::{Error, Result};
use crate::base::text::{bounded_key, quote};
use crate::policy::cost::Cost;
use crate::policy::key::Key;
use crate::policy::rate::IntoPolicies;
use crate::store::call::Call;
use crate::store::counter::Counter;
use crate::store::handle::Store;
use crate::store::local::default;
use crate::store::operation::{Operation, Operations};
use crate::store::records::record::App;

/// The settings of a [`Limiter`]. Fill in the rest with `..Default::default()`.
#[derive(Clone, Debug)]
pub struct LimiterOptions {
    /// Where to count. Without one, it counts on this host, together with the other workers of its server.
    pub store: Option<Store>,
    /// Names every policy that has no name. A name owns its counters, so a named limiter may be made for each call.
    pub name: Option<String>,
    /// What happens while the store is failing.
    pub on_store_error: OnStoreError,
    /// What tells unnamed limiters apart: by default, where the limiter is made. With none, it is unlike any other.
    pub place: Option<Place>,
}

impl Default for LimiterOptions {
    fn default() -> Self {
        Self { store: None, name: None, on_store_error: OnStoreError::default(), place: Some(Place::OF_CALL) }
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
    place: Option<Place>,
    name: Option<Arc<str>>,
    /// What [`with_store`](Self::with_store) found wrong. Every operation fails with it.
    pub(super) fault: Option<Error>,
}

impl Limiter {
    /// A limiter that counts on this host. Its unnamed policies have counters of their own.
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config), if there is no policy, a rate is malformed, or two policies would share
    /// a counter.
    #[track_caller]
    pub fn new(policies: impl IntoPolicies) -> Result<Self> {
        Self::with_options(policies, LimiterOptions::default())
    }

    /// A limiter with a store, a name or other settings.
    ///
    /// ```
    /// use ratewell::{Limiter, LimiterOptions};
    ///
    /// let sms = |rate| Limiter::with_options(rate, LimiterOptions { name: Some("sms".into()), ..Default::default() });
    /// assert_eq!(sms("3/hour")?.take("user1", 1)?.remaining(), 2);
    /// assert_eq!(sms("10/hour")?.take("user1", 1)?.remaining(), 8);
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`new`](Self::new); also if an unnamed limiter from another place has equal numbers on the same store.
    #[track_caller]
    pub fn with_options(policies: impl IntoPolicies, options: LimiterOptions) -> Result<Self> {
        let LimiterOptions { store, name, on_store_error, place } = options;
        let policies = Naming { name: name.clone(), methods: None }.apply(policies.into_policies()?)?;
        if policies.is_empty() {
            return Err(Error::config("a limiter needs at least one policy"));
        }
        let stack = Draft { policies, ..Draft::default() }.finish()?;
        let engine = Engine { store: store.unwrap_or_else(default::store), on_store_error, app: None };
        let mut limiter = Self { stack, engine, name: name.map(Arc::from), place: Place::resolved(place), fault: None };
        limiter.take_place()?;
        Ok(limiter)
    }

    /// For counters that go by their ids alone, on any store.
    pub(crate) fn of_stack(stack: Stack, store: Store) -> Self {
        Self {
            stack,
            engine: Engine { store, on_store_error: OnStoreError::default(), app: None },
            place: None,
            name: None,
            fault: None,
        }
    }

    /// Counts in `store`. If [`with_options`](Self::with_options) would refuse that, every operation returns its error.
    #[must_use]
    pub fn with_store(mut self, store: impl Into<Store>) -> Self {
        if let Some(place) = self.place.as_ref().filter(|_| self.engine.store.is_default()) {
            scope::withdraw(place, &self.stack);
        }
        self.engine.store = store.into();
        self.fault = self.take_place().err();
        self
    }

    fn take_place(&mut self) -> Result<()> {
        let scope = Scope::of_limiter(Kind::Limiter, self.place.as_ref(), &self.stack, &self.engine.store)?;
        self.stack = scope.applied_to_all(&self.stack, &self.engine.store);
        self.engine.app = Some(scope.app(self.name.as_deref(), &self.engine.store));
        Ok(())
    }

    /// Sets what happens while the store is failing.
    #[must_use]
    pub fn on_store_error(mut self, mode: OnStoreError) -> Self {
        self.engine.on_store_error = mode;
        self
    }

    /// The store that it counts in.
    pub fn store(&self) -> &Store {
        &self.engine.store
    }

    pub(crate) fn app(&self) -> App {
        self.engine.app.unwrap_or(App::EVERY)
    }

    /// Starts `action` under each policy, unless the arguments were `checked` and found wrong.
    #[inline(always)]
    pub(crate) fn begin<T: Send + 'static>(
        &self,
        key: Key<'_>,
        checked: Result<()>,
        action: impl Fn(&Counter) -> Action,
        finish: impl FnOnce(&Engine, &Answer<'_>) -> T + Send + 'static,
    ) -> Call<T> {
        // One policy needs no list.
        match (&*self.stack, &key, checked, &self.fault) {
            ([counter], Key::One(key), Ok(()), None) => {
                self.engine.run([Operation::new(counter, bounded_key(key), action(counter))], finish)
            }
            (_, _, checked, _) => self.engine.run_checked(checked.and_then(|()| self.operations(&key, action)), finish),
        }
    }

    pub(crate) fn operations<'a>(
        &'a self,
        key: &'a Key<'_>,
        action: impl Fn(&Counter) -> Action,
    ) -> Result<Operations<'a>> {
        self.check_key(key)?;
        let mut operations = Operations::new();
        for counter in &self.stack {
            let Some(key) = key.stated_for(&counter.label) else {
                let label = quote(&counter.label);
                return Err(Error::config(format!("key needs an entry for each policy, and has none for {label}")));
            };
            operations.push(Operation::new(counter, bounded_key(key), action(counter)));
        }
        Ok(operations)
    }

    fn check_key(&self, key: &Key<'_>) -> Result<()> {
        match (&self.fault, key) {
            (Some(fault), _) => Err(fault.clone()),
            (None, Key::ByPolicy(keys))
                if let Some((name, _)) = keys.iter().find(|(name, _)| !self.has_policy(name)) =>
            {
                Err(Error::config(format!("key names {}, but no policy here has that name", quote(name))))
            }
            _ => Ok(()),
        }
    }

    #[inline]
    pub(crate) fn check_cost(&self, cost: &Cost) -> Result<()> {
        cost.check("cost", |name| self.has_policy(name))
    }

    fn has_policy(&self, name: &str) -> bool {
        self.stack.iter().any(|counter| *counter.label == *name)
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let policies: Vec<_> = self.stack.iter().map(|counter| counter.policy.to_string()).collect();
        write!(f, "Limiter({})", policies.join("; "))
    }
}
