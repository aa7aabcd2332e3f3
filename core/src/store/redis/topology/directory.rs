//! What one process knows of a store's servers, and how it finds out.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use futures_util::future::{FutureExt, select_ok};
use tokio::runtime::Handle;
use tokio::sync::Notify;

use super::grouping::Grouping;
use super::sentinels::{Master, Sentinels};
use super::slots::{SLOTS, SlotMap};
use super::survey::{Finding, survey};
use crate::base::error::Result;
use crate::store::call::{Call, Promise};
use crate::store::redis::connection::connector::Connector;
use crate::store::redis::connection::conversation::Conversation;
use crate::store::redis::endpoint::{Address, Topology};
use crate::store::redis::fault::Fault;
use crate::store::redis::request::Codec;

const SENTINEL_INTERVAL: Duration = Duration::from_secs(1);
const REFRESH_PATIENCE: Duration = Duration::from_millis(500);
const REFRESH_INTERVAL: Duration = Duration::from_millis(100);
/// The connections on which slots are asked for are kept while they are wanted this often.
const REFRESH_LINGER: Duration = Duration::from_secs(3);

/// A server, by the way that it is found.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Location {
    /// Whatever the URL leads to, each time that it is followed. On a cluster it serves until the slots are known.
    Url,
    Node(Address),
}

pub struct Directory {
    pub connector: Arc<Connector>,
    /// The I/O thread's.
    pub runtime: Handle,
    /// What the store's keys start with, up to their hash tag.
    pub stem: String,
    /// How long a server may owe a reply and say nothing.
    pub timeout: Duration,
    pub codec: Codec,
    grouping: AtomicUsize,
    is_cluster: AtomicBool,
    slots: ArcSwapOption<SlotMap>,
    is_refreshing: AtomicBool,
    refresh_is_wanted: Notify,
}

impl Directory {
    pub fn new(connector: Arc<Connector>, runtime: Handle, stem: String, timeout: Duration) -> Self {
        let (codec, grouping, is_cluster, slots, is_refreshing, refresh_is_wanted) = Default::default();
        Self { connector, runtime, stem, timeout, codec, grouping, is_cluster, slots, is_refreshing, refresh_is_wanted }
    }

    /// Has `work` done on the I/O thread.
    pub fn run<T: Send + 'static>(&self, work: impl Future<Output = Result<T>> + Send + 'static) -> Call<T> {
        let (promise, pending) = Promise::new();
        self.runtime.spawn(work.map(|result| promise.keep(result)));
        Call::Pending(pending)
    }

    pub fn grouping(&self) -> Grouping {
        Grouping::ALL[self.grouping.load(Relaxed)]
    }

    /// Takes note that a call was refused for mixing keys that `grouping` allows.
    pub fn narrow(&self, grouping: Grouping) {
        self.grouping.fetch_max((grouping as usize + 1).min(Grouping::ByKey as usize), Relaxed);
    }

    pub fn is_behind_proxy(&self) -> bool {
        self.grouping() != Grouping::Together && !self.is_cluster.load(Relaxed)
    }

    /// Hands `found` the master that owns `key`, if this is a cluster and that is known.
    pub fn with_owner_of<T>(&self, key: &str, found: impl FnOnce(&Address) -> T) -> Option<T> {
        self.is_cluster.load(Relaxed).then(|| self.slots.load())?.as_ref()?.owner_of(key).map(found)
    }

    /// Empty unless this is a cluster whose slots are known.
    pub fn masters(&self) -> Vec<Address> {
        self.slots.load().as_ref().map(|slots| slots.masters()).unwrap_or_default()
    }

    /// A key that the server at `location` holds, and that no counter uses.
    pub fn probe_key(&self, location: &Location) -> String {
        let key = |attempt: u16| format!("{}probe-{attempt}}}", self.stem);
        let Location::Node(address) = location else { return key(0) };
        let is_its_own = |key: &String| self.with_owner_of(key, |owner| owner == address).unwrap_or(true);
        (0..SLOTS).map(key).find(is_its_own).unwrap_or_else(|| key(0))
    }

    /// The host that a redirect with none means: the sender's own.
    pub fn host_of<'a>(&'a self, location: &'a Location) -> &'a str {
        match location {
            Location::Node(address) => &address.host,
            Location::Url => self.connector.endpoint.addresses().first().map_or("localhost", |first| &first.host),
        }
    }

    /// Connects, and learns what there is to learn. Under Sentinel, also says who was elected.
    pub async fn connect(&self, to: &Location, patience: Duration) -> Result<(Conversation, Option<Master>), Fault> {
        let (mut connection, master) = match (to, &self.connector.endpoint.topology) {
            (Location::Node(address), _) => return Ok((self.connector.connect(address, patience).await?, None)),
            (_, Topology::Cluster(seeds)) => return Ok((self.enter_cluster(seeds, patience).await?, None)),
            (_, Topology::Single(address)) => (self.connector.connect(address, patience).await?, None),
            (_, Topology::Unix(path)) => (self.connector.connect_unix(path, patience).await?, None),
            (_, Topology::Sentinel { master, .. }) => {
                let master = Sentinels::new(&self.connector, master).elect(patience).await?;
                (self.connector.connect(&master.address, patience).await?, Some(master))
            }
        };
        match survey(&mut connection, &self.stem, patience).await? {
            Finding::Keys(grouping) => self.grouping.store(grouping as usize, Relaxed),
            Finding::Cluster => {
                self.become_cluster();
                // A user who may not ask for the slots still gets there, by a redirect for each call.
                match self.learn_slots(&mut connection, self.host_of(to), patience).await {
                    Ok(()) | Err(Fault::Forbidden { .. }) => {}
                    Err(fault) => return Err(fault),
                }
            }
        }
        Ok((connection, master))
    }

    /// Connects to whichever seed answers first, and learns the slots from it.
    async fn enter_cluster(&self, seeds: &[Address], patience: Duration) -> Result<Conversation, Fault> {
        self.become_cluster();
        let mut attempts = Vec::new();
        for seed in seeds {
            let attempt = async move {
                let mut connection = self.connector.connect(seed, patience).await?;
                self.learn_slots(&mut connection, &seed.host, patience).await.map(|()| connection)
            };
            attempts.push(attempt.boxed());
        }
        Ok(select_ok(attempts).await?.0)
    }

    fn become_cluster(&self) {
        self.is_cluster.store(true, Relaxed);
        self.narrow(Grouping::Together);
    }

    async fn learn_slots(&self, from: &mut Conversation, host: &str, patience: Duration) -> Result<(), Fault> {
        if let Some(slots) = SlotMap::ask(from, host, patience).await? {
            self.slots.store(Some(Arc::new(slots)));
        }
        Ok(())
    }

    /// Learns a cluster's slots again, in the background.
    pub fn refresh_soon(self: &Arc<Self>) {
        self.become_cluster();
        self.refresh_is_wanted.notify_one();
        if !self.is_refreshing.swap(true, SeqCst) {
            self.runtime.spawn(self.clone().refresh_while_wanted());
        }
    }

    async fn refresh_while_wanted(self: Arc<Self>) {
        let (mut kept, mut turn) = (HashMap::new(), 0);
        while tokio::time::timeout(REFRESH_LINGER, self.refresh_is_wanted.notified()).await.is_ok() {
            let nodes = [&self.masters(), self.connector.endpoint.addresses()].concat();
            // Nodes take turns, so that one which is cut off or out of date is not believed for long.
            for _ in 0..nodes.len() {
                turn += 1;
                let node = &nodes[turn % nodes.len()];
                if let Ok(connection) = self.refresh_from(node, kept.remove(node)).await {
                    kept.insert(node.clone(), connection);
                    break;
                }
            }
            tokio::time::sleep(REFRESH_INTERVAL).await;
        }
        self.is_refreshing.store(false, SeqCst);
    }

    async fn refresh_from(&self, node: &Address, kept: Option<Conversation>) -> Result<Conversation, Fault> {
        let mut connection = match kept {
            Some(connection) => connection,
            None => self.connector.connect(node, REFRESH_PATIENCE).await?,
        };
        match self.learn_slots(&mut connection, &node.host, REFRESH_PATIENCE).await {
            Ok(()) | Err(Fault::Forbidden { .. }) => Ok(connection),
            Err(fault) => Err(fault),
        }
    }

    /// Ends when the sentinels have put another master in the place of `current`, and says which. After a failover
    /// that was asked for, the old master takes writes for some seconds and then throws them away: only they know.
    pub async fn next_master(&self, current: Option<Master>, was_used: &AtomicBool) -> Address {
        let (Some(current), Topology::Sentinel { master, .. }) = (current, &self.connector.endpoint.topology) else {
            return std::future::pending().await;
        };
        let mut sentinels = Sentinels::new(&self.connector, master);
        loop {
            tokio::time::sleep(SENTINEL_INTERVAL).await;
            if was_used.swap(false, Relaxed)
                && let Ok(elected) = sentinels.elect(SENTINEL_INTERVAL).await
                && elected.supersedes(&current)
            {
                return elected.address;
            }
        }
    }
}
