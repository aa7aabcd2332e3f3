//! One store's connections in one process, and the way from a key to its node.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use redis::Value;
use redis::cluster_routing::Slot;
use tokio::runtime::Handle;

use super::cluster::Cluster;
use super::connect::Connector;
use super::endpoint::Topology;
use super::job::Job;
use super::node::Node;
use super::refusals::Refusals;
use super::request::{Purpose, Request};
use super::script::{Reply, Time};
use super::{runtime, split};
use crate::base::clock;
use crate::base::clock::SECOND;
use crate::base::error::{Error, Result};
use crate::metrics;
use crate::metrics::Registry;
use crate::store::operation::Outcomes;

const FIRST_CONNECTION: Duration = Duration::from_secs(2);
const SENTINEL_INTERVAL: Duration = Duration::from_secs(1);
const COMPLAINT_INTERVAL: u64 = 60 * SECOND;

pub(super) struct Settings {
    pub connector: Connector,
    pub key_stem: String,
    pub timeout: Duration,
}

pub(super) struct Link {
    pub settings: Arc<Settings>,
    pub runtime: Handle,
    /// The only node or, on a cluster, the seeds, which serve until the slots' owners are known.
    pub entry: Arc<Node>,
    pub cluster: Option<Cluster>,
    pub refusals: Refusals,
    pub queued: AtomicUsize,
    /// Whether a call may hold keys of one slot only: on a cluster, and behind some proxies.
    pub is_by_slot: AtomicBool,
    /// Whether the first attempt to connect is over, for better or worse.
    pub has_tried: AtomicBool,
    was_used: AtomicBool,
    time_is_refused: AtomicBool,
    last_complaint: AtomicU64,
    metrics: Registry,
}

impl Link {
    pub(super) fn new(settings: Arc<Settings>) -> Result<Arc<Self>> {
        let runtime = runtime::handle()?;
        let endpoint = &settings.connector.endpoint;
        let is_cluster = matches!(endpoint.topology, Topology::Cluster(_));
        let link = Arc::new_cyclic(|link| Self {
            entry: Node::start(link.clone(), &runtime, None, endpoint.to_string()),
            cluster: is_cluster.then(Cluster::default),
            refusals: Refusals::default(),
            queued: AtomicUsize::new(0),
            is_by_slot: AtomicBool::new(is_cluster),
            has_tried: AtomicBool::new(false),
            was_used: AtomicBool::new(false),
            time_is_refused: AtomicBool::new(false),
            last_complaint: AtomicU64::new(0),
            metrics: metrics::registry(),
            settings: settings.clone(),
            runtime: runtime.clone(),
        });
        if matches!(endpoint.topology, Topology::Sentinel { .. }) {
            runtime.spawn(follow_sentinels(Arc::downgrade(&link)));
        }
        Ok(link)
    }

    /// How long a call that starts now may take.
    pub(super) fn patience(&self) -> Duration {
        if self.has_tried.load(Relaxed) { self.settings.timeout } else { self.settings.timeout.max(FIRST_CONNECTION) }
    }

    pub(super) fn node_for(&self, key: &str) -> Arc<Node> {
        self.cluster.as_ref().and_then(|cluster| cluster.owner_of(key)).unwrap_or_else(|| self.entry.clone())
    }

    /// Why `request` need not be tried, if every node that it needs is down. Any other may still refuse it.
    pub(super) fn outage_for(&self, request: &Request) -> Option<Error> {
        match &self.cluster {
            Some(_) => {
                request.entries.iter().try_fold(None, |_, entry| self.node_for(&entry.key).outage().map(Some)).flatten()
            }
            None => self.entry.outage(),
        }
    }

    pub(super) fn spans_slots(&self, request: &Request) -> bool {
        self.is_by_slot.load(Relaxed)
            && request.entries.windows(2).any(|pair| Slot::for_key(&*pair[0].key) != Slot::for_key(&*pair[1].key))
    }

    pub(super) fn route(self: &Arc<Self>, job: Job) {
        if job.request.purpose == Purpose::Ping {
            let link = self.clone();
            self.runtime.spawn(async move { job.finish(link.ping().await) });
        } else if self.spans_slots(&job.request) {
            self.runtime.spawn(split::by_slot(job));
        } else {
            self.node_for(&job.request.entries[0].key).enqueue(job);
        }
    }

    async fn ping(self: &Arc<Self>) -> Result<Outcomes> {
        let patience = self.patience();
        let masters = || self.cluster.as_ref().map(Cluster::masters).unwrap_or_default();
        if masters().is_empty() {
            self.entry.probe(self, patience).await?;
        }
        try_join_all(masters().iter().map(|master| master.probe(self, patience))).await?;
        Ok(Outcomes::new())
    }

    pub(super) fn time_for(&self, request: &Request) -> Time {
        match request.manual_now {
            Some(now) => Time::Manual(now),
            None if self.time_is_refused.load(Relaxed) => Time::Client,
            None => Time::Server,
        }
    }

    /// Opens the script's reply to a call that was `sent` then.
    pub(super) fn receive<'a>(&self, value: &'a Value, sent: Instant) -> Result<Reply<'a>> {
        self.metrics.time_store_call(sent.elapsed());
        self.was_used.store(true, Relaxed);
        let reply = Reply::parse(value)?;
        if reply.time_was_refused && !self.time_is_refused.swap(true, Relaxed) {
            tracing::warn!(
                "Redis at {} refuses TIME in scripts, so limits go by this host's clock",
                self.settings.connector.endpoint
            );
        }
        Ok(reply)
    }

    /// Takes `request`'s share of a reply.
    pub(super) fn conclude(&self, request: &Request, reply: &mut Result<Reply<'_>>, sent: Instant) -> Result<Outcomes> {
        let outcomes = reply.as_mut().map_err(|error| error.clone()).and_then(|reply| reply.next_for(&request.entries));
        self.refusals.learn(request, outcomes.as_deref().unwrap_or_default(), sent);
        outcomes.inspect_err(|error| self.complain(error))
    }

    /// Logs an error that is no outage and may recur with every request, so once a minute at most.
    pub(super) fn complain(&self, error: &Error) {
        let now = clock::system_now();
        if self
            .last_complaint
            .try_update(Relaxed, Relaxed, |last| (now.abs_diff(last) > COMPLAINT_INTERVAL).then_some(now))
            .is_ok()
        {
            tracing::error!("{error}");
        }
    }
}

/// After a failover that was asked for, the old master takes writes for some seconds and then
/// throws them away. Only the sentinels know.
async fn follow_sentinels(link: Weak<Link>) {
    loop {
        tokio::time::sleep(SENTINEL_INTERVAL).await;
        let Some(link) = link.upgrade() else { return };
        if link.was_used.swap(false, Relaxed)
            && let Ok(Ok(master)) = tokio::time::timeout(SENTINEL_INTERVAL, link.settings.connector.find_master()).await
        {
            link.entry.move_to(&master).await;
        }
    }
}
