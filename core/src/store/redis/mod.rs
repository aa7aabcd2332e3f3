//! The store that many hosts share.
//!
//! A [`Request`] goes to the [`Link`](link::Link) of its process, which picks a node. The node's lane,
//! on one background thread, sends whatever has gathered as one script call. A blocking caller skips
//! the lane and uses a direct socket when one is free.

mod cluster;
mod connect;
mod direct;
pub(crate) mod endpoint;
mod fault;
mod job;
mod lane;
mod link;
mod node;
mod refusals;
mod request;
mod runtime;
mod script;
mod spin;
mod split;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use self::connect::Connector;
use self::endpoint::Endpoint;
use self::link::{Link, Settings};
use self::request::Request;
use super::backend::{Applied, Backend};
use super::handle::Store;
use super::local::store::LocalStore;
use super::local::table::Layout;
use super::operation::Operation;
use crate::algorithm::Algorithm;
use crate::base::clock::ManualClock;
use crate::base::error::Result;
use crate::base::per_process::PerProcess;
use crate::base::range;

/// The settings of a [`RedisStore`].
#[derive(Clone, Debug)]
pub struct RedisOptions {
    /// What the keys of limiters and gates start with. A `PeriodLimit` has a prefix of its own.
    pub prefix: String,
    /// The longest that a call waits. A process's first connection gets 2 s if that is longer.
    pub timeout: Duration,
    /// The clock to judge by, in place of Redis's. A `PeriodLimit` ignores it.
    pub clock: Option<ManualClock>,
}

impl Default for RedisOptions {
    fn default() -> Self {
        Self { prefix: "ratewell:".to_owned(), timeout: Duration::from_millis(250), clock: None }
    }
}

/// Counters in Redis. It connects on first use, and again in each forked process.
#[derive(Clone)]
pub struct RedisStore(Arc<Redis>);

struct Redis {
    settings: Arc<Settings>,
    link: PerProcess<Result<Arc<Link>>>,
    fallback: Arc<LocalStore>,
}

impl RedisStore {
    /// A store at a `redis://`, `rediss://`, `unix://`, `redis+cluster://` or `redis+sentinel://` URL.
    pub fn new(url: &str) -> Result<Self> {
        Self::with_options(url, RedisOptions::default())
    }

    /// As [`new`](Self::new), with another prefix, timeout or clock.
    pub fn with_options(url: &str, options: RedisOptions) -> Result<Self> {
        Self::at(Endpoint::parse(url)?, options)
    }

    pub(crate) fn at(endpoint: Endpoint, options: RedisOptions) -> Result<Self> {
        range::span("timeout", options.timeout)?;
        let settings = Settings {
            connector: Connector::new(endpoint)?,
            key_stem: script::key_stem(&options.prefix),
            timeout: options.timeout,
        };
        let fallback = LocalStore::private(Layout::default(), options.clock);
        Ok(Self(Arc::new(Redis { settings: Arc::new(settings), link: PerProcess::new(), fallback })))
    }

    /// Checks that Redis can count: that it is reachable, takes the password, and lets the script
    /// write. On a cluster it checks every master. [`Store::ping_async`] does not block.
    pub fn ping(&self) -> Result<()> {
        Store::from(self).ping()
    }
}

impl Backend for Redis {
    fn apply(&self, ops: &[Operation<'_>]) -> Applied {
        let key_stem = &self.settings.key_stem;
        let entries =
            ops.iter().map(|op| Operation { key: script::key_name(key_stem, op).into(), ..op.clone() }.into_owned());
        let is_period = ops.iter().any(|op| op.counter.policy.quota.algorithm == Algorithm::Period);
        let manual_now = self.fallback.clock().filter(|_| !is_period).map(ManualClock::micros);
        self.through_link(|link| {
            let request = Request::new(link, entries.collect(), manual_now);
            match link.refusals.recall(&request).map(Ok).or_else(|| link.outage_for(&request).map(Err)) {
                Some(known) => Applied::Done(known),
                None => Applied::InFlight(request),
            }
        })
    }

    fn ping(&self) -> Applied {
        self.through_link(|link| Applied::InFlight(Request::ping(link)))
    }
}

impl Redis {
    fn through_link(&self, prepare: impl FnOnce(&Arc<Link>) -> Applied) -> Applied {
        match self.link.get_or_init(|| Link::new(self.settings.clone())) {
            Ok(link) => prepare(link),
            Err(error) => Applied::Done(Err(error.clone())),
        }
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RedisStore({})", self.settings.connector.endpoint)
    }
}

impl From<RedisStore> for Store {
    fn from(store: RedisStore) -> Self {
        Self::of_remote(store.0.clone(), store.0.fallback.clone())
    }
}

impl From<&RedisStore> for Store {
    fn from(store: &RedisStore) -> Self {
        store.clone().into()
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
