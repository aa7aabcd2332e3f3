//! The public type, and the plain store behind it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use once_cell::race::OnceBox;

use super::connection::connector::Connector;
use super::connection::credentials::CredentialsProvider;
use super::endpoint::Endpoint;
use super::follower::Follower;
use super::notes::Notes;
use super::request::{Request, Transaction};
use super::router::Router;
use super::script;
use super::topology::directory::Directory;
use super::topology::grouping::Grouping;
use crate::algorithm::registry::Algorithm;
use crate::base::clock::ManualClock;
use crate::base::error::Result;
use crate::base::per_process::PerProcess;
use crate::base::range;
use crate::store::call::Call;
use crate::store::handle::Store;
use crate::store::layers::io_thread;
use crate::store::layers::outage::Outages;
use crate::store::layers::prefetch::Prefetching;
use crate::store::layers::refusals::Refusals;
use crate::store::layers::remote::{Delivery, Remote};
use crate::store::local::store::LocalStore;
use crate::store::operation::{Operation, Outcomes};

/// The settings of a [`RedisStore`].
///
/// ```
/// use ratewell::{RedisOptions, RedisStore};
///
/// let options = RedisOptions { prefix: "myapp:".to_owned(), ..RedisOptions::default() };
/// let store = RedisStore::with_options("redis://127.0.0.1", options)?;
/// # Ok::<(), ratewell::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct RedisOptions {
    /// What the keys of limiters and gates start with. A `PeriodLimit` has a prefix of its own.
    pub prefix: String,
    /// How long Redis may owe an answer and give none, before it is taken to be down. A process's
    /// first connection gets 2 s if that is longer.
    pub timeout: Duration,
    /// The clock to judge by, in place of Redis's. A `PeriodLimit` ignores it.
    pub clock: Option<ManualClock>,
    /// Where the login comes from, in place of the URL's password.
    pub credentials: Option<CredentialsProvider>,
}

impl Default for RedisOptions {
    fn default() -> Self {
        Self { prefix: "ratewell:".to_owned(), timeout: Duration::from_millis(250), clock: None, credentials: None }
    }
}

/// Counters in Redis. It connects on first use, and again in each forked process. Clones share their connections.
#[derive(Clone)]
pub struct RedisStore {
    plain: Arc<Redis>,
    layered: Store,
}

pub(super) struct Redis {
    connector: Arc<Connector>,
    /// What its keys start with, up to their hash tag.
    pub stem: String,
    timeout: Duration,
    /// Empty until the I/O thread has started, so that a failure to start it is not kept.
    in_this_process: PerProcess<OnceBox<Connections>>,
    clock: Option<ManualClock>,
    /// Where this host keeps its copy of the blocks and overrides.
    mirror: Arc<LocalStore>,
}

pub(super) struct Connections {
    pub router: Arc<Router>,
    pub follower: Arc<Follower>,
    pub notes: Notes,
}

impl RedisStore {
    /// A store at a `redis://`, `rediss://`, `unix://`, `redis+cluster://` or `redis+sentinel://` URL.
    ///
    /// ```
    /// let store = ratewell::RedisStore::new("redis://:password@127.0.0.1:6379/0")?;
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config) if the URL is malformed, or names a TLS file that cannot be used.
    /// A Redis that is down is no error here.
    pub fn new(url: &str) -> Result<Self> {
        Self::with_options(url, RedisOptions::default())
    }

    /// As [`new`](Self::new), with other [options](RedisOptions).
    ///
    /// # Errors
    /// As `new`, and if the timeout is out of range.
    pub fn with_options(url: &str, options: RedisOptions) -> Result<Self> {
        Self::at(Endpoint::parse(url)?, options)
    }

    pub(crate) fn at(endpoint: Endpoint, options: RedisOptions) -> Result<Self> {
        range::span("timeout", options.timeout)?;
        let stem = script::key_stem(&options.prefix);
        let identity = format!("{endpoint}/{} {stem}", endpoint.db.unwrap_or(0));
        let (mirror, clock) = (LocalStore::mirror(&identity, options.clock.clone()), options.clock);
        let plain = Arc::new(Redis {
            connector: Arc::new(Connector::new(endpoint, options.credentials)?),
            stem,
            timeout: options.timeout,
            in_this_process: PerProcess::new(),
            clock: clock.clone(),
            mirror: mirror.clone(),
        });
        let (outages, redis) = (Outages::new(plain.clone(), mirror.clone()), plain.clone());
        let is_atomic =
            move || redis.connections().is_ok_and(|it| it.router.directory.grouping() == Grouping::Together);
        let refusals = Refusals::new(outages, is_atomic, clock.clone());
        let outermost = Arc::new(Prefetching::new(refusals, &identity, clock));
        Ok(Self { layered: Store::of_remote(outermost, plain.clone(), mirror), plain })
    }

    #[cfg(test)]
    pub(crate) fn without_layers(self) -> Arc<dyn Remote> {
        self.plain
    }

    /// Checks that Redis can count: that it is reachable, takes the password, and lets the script
    /// write. On a cluster it checks every master. [`Store::ping_async`] does not block.
    ///
    /// ```no_run
    /// ratewell::RedisStore::new("redis://127.0.0.1")?.ping()?;
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Store`](crate::ErrorKind::Store), with the reason why it cannot.
    pub fn ping(&self) -> Result<()> {
        Store::from(self).ping()
    }

    /// Has every store in this process trust the authorities in a PEM file beside the system's, unless its
    /// URL has `ssl_ca_certs`. Only the first call counts, and a file that cannot be read adds none.
    ///
    /// ```
    /// ratewell::RedisStore::trust_roots_in("/etc/company/ca.pem");
    /// ```
    #[cfg(feature = "tls")]
    pub fn trust_roots_in(path: impl Into<std::path::PathBuf>) {
        let _ = super::connection::roots::EXTRA_ROOTS.set(Box::new(path.into()));
    }
}

impl Redis {
    pub(super) fn connections(&self) -> Result<&Connections> {
        self.in_this_process.get_or_init(OnceBox::new).get_or_try_init(|| {
            let directory =
                Directory::new(self.connector.clone(), io_thread::handle()?, self.stem.clone(), self.timeout);
            let router = Router::start(directory);
            let follower = Follower::new(router.clone(), self.mirror.clone());
            Ok(Box::new(Connections { router, follower, notes: Notes::default() }))
        })
    }

    /// The call that `make` makes, unless there is no thread to make it on.
    pub(super) fn call<T>(&self, make: impl FnOnce(&Connections) -> Call<T>) -> Call<T> {
        Call::Ready(self.connections().map(make)).flatten()
    }

    fn transaction(&self, operations: &[Operation<'_>]) -> Transaction {
        let named = |operation: &Operation<'_>| {
            Operation::new(&operation.counter, script::key_name(&self.stem, operation), operation.action).into_owned()
        };
        let is_period = |operation: &Operation<'_>| operation.counter.quota().algorithm == Algorithm::Period;
        let manual_now = self.clock.as_ref().filter(|_| !operations.iter().any(is_period)).map(ManualClock::micros);
        Transaction { operations: operations.iter().map(named).collect(), manual_now }
    }
}

impl Remote for Redis {
    fn apply(&self, operations: &[Operation<'_>]) -> Call<Outcomes> {
        // A proxy would not know where to send a script that has no keys.
        if operations.is_empty() {
            return Call::Ready(Ok(Outcomes::new()));
        }
        self.call(|it| it.router.apply(self.transaction(operations)))
    }

    fn carry(&self, operation: &Operation<'_>, delivery: &Delivery<'_>) -> Call<()> {
        let key = script::key_name(&self.stem, operation);
        let receipt = script::receipt_key(&self.stem, &key, Grouping::ByTag.group_of(&key), delivery.sender);
        // Only a period limit's key, which is go-zero's, can have braces that no receipt can share a slot with.
        if !Grouping::ByTag.allows([&*key, &*receipt].into_iter()) {
            return Call::DONE;
        }
        let time = self.clock.as_ref().map_or(script::Time::Server, |clock| script::Time::Manual(clock.micros()));
        let peek = Operation::new(&operation.counter, &*key, operation.action).into_owned();
        let delivery = script::encode_delivery(delivery);
        let make = Box::new(move |with_source| script::carry_command(&peek, &receipt, &delivery, time, with_source));
        let sent = self.call(|it| it.router.submit(Request::Command { key, make }, 0));
        sent.then(|reply| script::check_carried(&reply?.into_value()))
    }

    fn is_down(&self, operation: Option<&Operation<'_>>) -> bool {
        let Ok(Connections { router, .. }) = self.connections() else { return true };
        operation
            .map_or_else(|| router.is_all_down(), |it| router.outage_of(&script::key_name(&self.stem, it)).is_some())
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RedisStore({})", self.connector.endpoint)
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plain.fmt(f)
    }
}

impl From<RedisStore> for Store {
    fn from(store: RedisStore) -> Self {
        store.layered
    }
}

impl From<&RedisStore> for Store {
    fn from(store: &RedisStore) -> Self {
        store.clone().into()
    }
}
