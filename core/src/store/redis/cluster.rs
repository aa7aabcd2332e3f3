//! Which node of a cluster owns which slot.
//!
//! Slots and redirects are the redis crate's, but calls go on a plain connection to each master.
//! The crate's cluster connection re-sends after a lost reply, and holds every request back while
//! it refreshes its map, which one frozen node can drag out.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::future::select_ok;
use once_cell::race::OnceBox;
use redis::aio::MultiplexedConnection;
use redis::cluster_routing::Slot;
use redis::{Client, RedisResult, Value, from_redis_value};

use super::connect;
use super::endpoint::{Address, Topology};
use super::fault::Fault;
use super::link::Link;
use super::node::Node;

const SLOTS: u16 = 16_384;
const REFRESH_PATIENCE: Duration = Duration::from_millis(500);
const REFRESH_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Cluster {
    /// In order of slot.
    ranges: ArcSwap<Vec<Range<Arc<Node>>>>,
    nodes: Mutex<HashMap<Address, Arc<Node>>>,
    is_refreshing: AtomicBool,
    refreshes: AtomicUsize,
}

struct Range<T> {
    first: u16,
    last: u16,
    owner: T,
}

impl Cluster {
    pub(super) fn owner_of(&self, key: &str) -> Option<Arc<Node>> {
        // The crate keeps a slot's number to itself.
        static NUMBERS: OnceBox<HashMap<Slot, u16>> = OnceBox::new();
        let numbers = NUMBERS
            .get_or_init(|| Box::new((0..SLOTS).filter_map(|number| Some((Slot::new(number)?, number))).collect()));
        let slot = *numbers.get(&Slot::for_key(key))?;
        let ranges = self.ranges.load();
        ranges
            .get(ranges.partition_point(|range| range.last < slot))
            .filter(|range| range.first <= slot)
            .map(|range| range.owner.clone())
    }

    pub(super) fn masters(&self) -> Vec<Arc<Node>> {
        self.nodes().values().cloned().collect()
    }

    fn nodes(&self) -> MutexGuard<'_, HashMap<Address, Arc<Node>>> {
        self.nodes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn node(&self, link: &Arc<Link>, address: Address) -> Arc<Node> {
        let start = |address: &Address| {
            Node::start(Arc::downgrade(link), &link.runtime, Some(address.clone()), address.to_string())
        };
        self.nodes().entry(address).or_insert_with_key(start).clone()
    }

    fn install(&self, link: &Arc<Link>, mut ranges: Vec<Range<Address>>) {
        ranges.sort_by_key(|range| range.first);
        self.nodes().retain(|address, node| {
            let stays = ranges.iter().any(|range| range.owner == *address);
            if !stays && node.outage().is_some() {
                tracing::warn!("Redis has recovered: other nodes have taken over the slots of {address}");
            }
            stays
        });
        let ranges =
            ranges.into_iter().map(|Range { first, last, owner }| Range { first, last, owner: self.node(link, owner) });
        self.ranges.store(Arc::new(ranges.collect()));
    }
}

/// The node that a redirect from `sender` names. No host means the sender's own.
pub(super) fn node_at(link: &Arc<Link>, mut address: Address, sender: &Node) -> Arc<Node> {
    let Some(cluster) = &link.cluster else { return link.entry.clone() };
    if address.host.is_empty() {
        address.host.clone_from(&sender.address.as_ref().unwrap_or(&seeds(link)[0]).host);
    }
    cluster.node(link, address)
}

/// A key that `node` serves, for a probe to write.
pub(super) fn probe_key(link: &Link, node: &Arc<Node>) -> String {
    let key = |attempt: u16| format!("{}probe-{attempt}}}", link.settings.key_stem);
    let tries = if node.address.is_some() { SLOTS } else { 0 };
    (0..tries).map(key).find(|key| Arc::ptr_eq(&link.node_for(key), node)).unwrap_or_else(|| key(0))
}

/// Connects to whichever seed answers first, and learns the slots from it.
pub(super) async fn enter(link: &Arc<Link>) -> Result<(Client, MultiplexedConnection), Fault> {
    let attempts = seeds(link).iter().map(|seed| {
        Box::pin(async move {
            let client = link.settings.connector.client_at(seed)?;
            let mut channel = connect::open(&client).await?;
            learn_slots(link, &mut channel, seed).await?;
            RedisResult::Ok((client, channel))
        })
    });
    Ok(select_ok(attempts).await?.0)
}

/// Learns the slots again in the background, unless that is under way.
pub(super) fn refresh_soon(link: &Arc<Link>) {
    if link.cluster.as_ref().is_none_or(|cluster| cluster.is_refreshing.swap(true, SeqCst)) {
        return;
    }
    let link = link.clone();
    link.runtime.clone().spawn(async move {
        let Some(cluster) = &link.cluster else { return };
        let healthy: Vec<_> = cluster.masters().into_iter().filter(|node| node.outage().is_none()).collect();
        // Nodes take turns, so that one which is cut off or out of date is not believed for long.
        let turn = cluster.refreshes.fetch_add(1, SeqCst).checked_rem(healthy.len());
        let from_a_master = async {
            let node = &healthy[turn?];
            let mut connection = node.connection(&link).await.ok()?;
            learn_slots(&link, &mut connection.channel, node.address.as_ref()?).await.ok()
        };
        if !matches!(tokio::time::timeout(REFRESH_PATIENCE, from_a_master).await, Ok(Some(()))) {
            let _ = tokio::time::timeout(REFRESH_PATIENCE, enter(&link)).await;
        }
        tokio::time::sleep(REFRESH_INTERVAL).await;
        cluster.is_refreshing.store(false, SeqCst);
    });
}

async fn learn_slots(link: &Arc<Link>, channel: &mut MultiplexedConnection, asked: &Address) -> RedisResult<()> {
    let rows: Vec<Vec<Value>> = redis::cmd("CLUSTER").arg("SLOTS").query_async(channel).await?;
    let range = |row: Vec<Value>| {
        let (first, last, master): (u16, u16, Vec<Value>) =
            from_redis_value(Value::Array(row.into_iter().take(3).collect())).ok()?;
        let (host, port): (Option<String>, u16) =
            from_redis_value(Value::Array(master.into_iter().take(2).collect())).ok()?;
        let host = host.filter(|host| !matches!(host.as_str(), "" | "?")).unwrap_or_else(|| asked.host.clone());
        Some(Range { first, last, owner: Address { host, port } })
    };
    let ranges: Vec<_> = rows.into_iter().filter_map(range).collect();
    if let Some(cluster) = link.cluster.as_ref().filter(|_| !ranges.is_empty()) {
        cluster.install(link, ranges);
    }
    Ok(())
}

fn seeds(link: &Link) -> &[Address] {
    match &link.settings.connector.endpoint.topology {
        Topology::Cluster(seeds) => seeds,
        _ => &[],
    }
}
