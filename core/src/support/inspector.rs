//! A view of a store's counters from outside the app, and the servers on this host that have one.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use super::watched::InspectedCounter;
use crate::base::error::Result;
use crate::http::gate::Gate;
use crate::limit::stack::Stack;
use crate::store::call::{Call, Promise};
use crate::store::catalog::StoredKey;
use crate::store::handle::Store;
use crate::store::local::running;
use crate::store::records::record::App;
#[cfg(feature = "redis")]
use crate::store::redis::store::RedisStore;

/// Looks into counters, as the `ratewell` command does.
///
/// ```
/// use ratewell::{Gate, Inspector, Request};
///
/// let gate = Gate::new("1/minute")?;
/// assert!(gate.check(&Request::new("GET", "/").peer("203.0.113.7")).allowed());
/// let inspector = Inspector::of_gate(&gate);
/// let busiest = inspector.top(10)?.remove(0);
/// assert!(busiest.refused());
/// assert_eq!(inspector.reset(busiest.key(), None)?[0].remaining(), Some(1));
/// # Ok::<(), ratewell::Error>(())
/// ```
#[derive(Clone)]
pub struct Inspector {
    pub(super) store: Store,
    pub(super) extent: Extent,
    /// How many bits of an IPv6 address make one client, if that is known.
    pub(super) ipv6_prefix: Option<u8>,
    /// Whose blocks and overrides it sees and makes.
    pub(super) app: App,
    pub(super) show_keys: bool,
}

#[derive(Clone)]
pub(super) enum Extent {
    Known(Vec<InspectedCounter>),
    /// Those that the store turns out to hold.
    Stored,
}

impl Inspector {
    /// For the policies of `gate`, in its store.
    pub fn of_gate(gate: &Gate) -> Self {
        Self::of_counters(gate, &gate.own_counters(None))
    }

    pub(super) fn of_counters(gate: &Gate, counters: &Stack) -> Self {
        let ceilings = counters.iter().filter_map(|counter| counter.ceiling());
        let extent = Extent::Known(
            counters.iter().chain(ceilings).map(|counter| InspectedCounter::own(counter, true)).collect(),
        );
        let rules = gate.rules();
        let ipv6_prefix = Some(rules.client_ip.ipv6_prefix);
        Self { store: gate.store(), extent, ipv6_prefix, app: rules.app(), show_keys: rules.show_keys }
    }

    /// For whatever is counted under the prefix of `store`, by any app.
    #[cfg(feature = "redis")]
    pub fn of_redis(store: &RedisStore) -> Self {
        Self::of_store(store.into())
    }

    pub(super) fn of_store(store: Store) -> Self {
        Self { store, extent: Extent::Stored, ipv6_prefix: None, app: App::EVERY, show_keys: false }
    }

    /// An operation on Redis is many round trips, and its async form must work on any executor. So it gets a thread.
    pub(super) async fn aside<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if !self.store.is_remote() {
            return operation(self);
        }
        let (inspector, (promise, pending)) = (self.clone(), Promise::new());
        let _ = std::thread::Builder::new().spawn(move || promise.keep(operation(&inspector)));
        Call::Pending(pending).wait_async().await
    }

    pub(super) fn known(&self) -> &[InspectedCounter] {
        match &self.extent {
            Extent::Known(watched) => watched,
            Extent::Stored => &[],
        }
    }

    pub(super) fn watched(&self) -> Result<Vec<InspectedCounter>> {
        match (&self.extent, self.store.as_local()) {
            (Extent::Known(watched), _) => Ok(watched.clone()),
            (Extent::Stored, Some(_)) => {
                Ok(self.store.noted_counters().map(|it| InspectedCounter::own(&it, false)).collect())
            }
            (Extent::Stored, None) => {
                let mut found = BTreeMap::new();
                self.scan(&mut |page| {
                    for (id, key) in page {
                        let watched = found.entry(id).or_insert_with_key(|id| InspectedCounter::of_id(id, None));
                        watched.iter_mut().for_each(|watched| watched.learn_from(&key));
                    }
                    Ok(())
                })?;
                Ok(found.into_values().flatten().collect())
            }
        }
    }

    /// A local store shows none.
    pub(super) fn scan(&self, visit: &mut dyn FnMut(Vec<StoredKey>) -> Result<()>) -> Result<()> {
        self.store.catalog().map_or(Ok(()), |catalog| catalog.scan(visit))
    }
}

impl fmt::Debug for Inspector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Inspector({:?})", self.store)
    }
}

/// A process on this host that counts in its default store, with its workers; or a shared store.
///
/// ```
/// for server in ratewell::RunningServer::all() {
///     println!("{}: {:?}", server.name(), server.inspector().top(10)?);
/// }
/// # Ok::<(), ratewell::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct RunningServer {
    pid: Option<u32>,
    name: String,
    store: Store,
}

impl RunningServer {
    /// Those that this user runs and that have counted something. Only Linux shows them.
    pub fn all() -> Vec<Self> {
        running::running_stores().into_iter().map(|(pid, name, store)| Self { pid, name, store }).collect()
    }

    /// The id of the server's main process. A shared store has none.
    pub fn pid(&self) -> Option<u32> {
        self.pid
    }

    /// The server's program, or the shared store's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// For all the policies that the server has used.
    pub fn inspector(&self) -> Inspector {
        Inspector::of_store(self.store.clone())
    }

    /// For those of the server's policies that `gate` has too. `None` if it has used none of them.
    pub fn inspector_for(&self, gate: &Gate) -> Option<Inspector> {
        let like = Inspector::of_gate(gate);
        let ids: HashSet<_> = like.watched().ok()?.iter().map(|watched| watched.counter.id.clone()).collect();
        let mut watched = self.inspector().watched().ok()?;
        watched.retain(|watched| ids.contains(&watched.counter.id));
        watched.iter_mut().for_each(|watched| watched.is_gates = true);
        (!watched.is_empty()).then(|| Inspector {
            store: self.store.clone(),
            extent: Extent::Known(watched),
            app: App::EVERY,
            ..like
        })
    }
}
