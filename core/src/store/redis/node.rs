//! One Redis server: its connection, its breaker, and what to do when it does not answer as asked.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use redis::Client;
use redis::aio::MultiplexedConnection;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, mpsc};

use super::direct::Pool;
use super::endpoint::Address;
use super::fault::Fault;
use super::job::Job;
use super::link::Link;
use super::request::{Purpose, Request};
use super::spin::Spin;
use super::{cluster, connect, lane, split};
use crate::base::error::{Error, Result};
use crate::store::operation::Outcomes;

const PROBE_INTERVAL: Duration = Duration::from_millis(200);
/// No request waits on a probe, so it has time for a slow handshake.
const PROBE_PATIENCE: Duration = Duration::from_secs(1);
const MOST_DETOURS: u8 = 8;

pub(super) struct Node {
    link: Weak<Link>,
    /// A cluster node's. The entry node has none, and finds its server each time that it connects.
    pub address: Option<Address>,
    name: String,
    queue: mpsc::UnboundedSender<Job>,
    connection: Mutex<Option<Connection>>,
    /// Raised to retire every connection made so far.
    generation: AtomicU64,
    /// The breaker: while this is set, requests fail with it at once and only probes go out.
    outage: ArcSwapOption<Outage>,
    pub pool: Pool,
    pub spin: Spin,
}

struct Outage {
    error: Error,
    needs_a_person: bool,
}

#[derive(Clone)]
pub(super) struct Connection {
    pub channel: MultiplexedConnection,
    pub client: Arc<Client>,
    pub generation: u64,
}

impl Node {
    pub(super) fn start(link: Weak<Link>, runtime: &Handle, address: Option<Address>, name: String) -> Arc<Self> {
        let (queue, jobs) = mpsc::unbounded_channel();
        let (connection, generation, outage, pool, spin) = Default::default();
        let node = Arc::new(Self { link, address, name, queue, connection, generation, outage, pool, spin });
        runtime.spawn(lane::run(Arc::downgrade(&node), jobs));
        node
    }

    pub(super) fn enqueue(self: &Arc<Self>, job: Job) {
        drop(self.queue.send(job));
    }

    pub(super) fn outage(&self) -> Option<Error> {
        self.outage.load().as_ref().map(|outage| outage.error.clone())
    }

    pub(super) fn generation(&self) -> u64 {
        self.generation.load(SeqCst)
    }

    /// Retires the connections of `generation`. False if they were retired already.
    pub(super) fn retire(&self, generation: u64) -> bool {
        self.generation.compare_exchange(generation, generation + 1, SeqCst, SeqCst).is_ok()
    }

    pub(super) async fn connection(&self, link: &Arc<Link>) -> Result<Connection, Fault> {
        let mut current = self.connection.lock().await;
        let generation = self.generation();
        if let Some(connection) = current.as_ref().filter(|connection| connection.generation == generation) {
            return Ok(connection.clone());
        }
        *current = None;
        let (client, channel) = match (&self.address, &link.cluster) {
            (None, Some(_)) => cluster::enter(link).await?,
            (address, _) => {
                let connector = &link.settings.connector;
                let client = match address {
                    Some(address) => connector.client_at(address)?,
                    None => connector.find_master().await?,
                };
                let channel = connect::open(&client).await?;
                (client, channel)
            }
        };
        Ok(current.insert(Connection { channel, client: Arc::new(client), generation }).clone())
    }

    /// Reconnects if the server in use is not `master`.
    pub(super) async fn move_to(&self, master: &Client) {
        let address = master.get_connection_info().addr();
        if let Some(connection) = &*self.connection.lock().await
            && connection.client.get_connection_info().addr() != address
            && self.retire(connection.generation)
        {
            tracing::warn!("Redis at {} has a new master, {address}", self.name);
        }
    }

    pub(super) async fn probe(self: &Arc<Self>, link: &Arc<Link>, patience: Duration) -> Result<Outcomes> {
        Request::probe(link, cluster::probe_key(link, self)).send_by(patience, |job| self.enqueue(job)).await
    }

    /// Deals with the jobs of a call that met `fault` on a connection of `generation`.
    pub(super) fn recover(self: &Arc<Self>, jobs: Vec<Job>, fault: Fault, generation: u64) {
        let Some(link) = self.link.upgrade() else { return };
        let is_batch = jobs.len() > 1;
        let is_probe = jobs.iter().all(|job| job.request.purpose == Purpose::Probe);
        let error = match fault {
            Fault::Down(why) => self.trip(&link, &why, false, generation),
            Fault::Misconfigured(why) => self.trip(&link, &why, true, generation),
            Fault::Redirected { .. } if link.cluster.is_none() => {
                // No outage: the server answers at once, and counts the keys that are its own.
                self.close_breaker();
                let error =
                    Error::store(format!("Redis at {} is a cluster, which needs a redis+cluster:// URL", self.name));
                link.complain(&error);
                error
            }
            Fault::Forbidden { before_running: true, .. } | Fault::Moving if is_batch => {
                return self.detour(jobs, |mut job| {
                    job.is_alone = true;
                    self.enqueue(job);
                });
            }
            Fault::Forbidden { why, .. } => {
                let error =
                    Error::store(format!("Redis at {} denies an ACL permission that Ratewell needs: {why}", self.name));
                // The server answers, and the app may have rights to its keys though not to the probe's.
                if is_probe && self.close_breaker() {
                    return jobs.into_iter().for_each(|job| job.finish(Err(error.clone())));
                }
                link.complain(&error);
                error
            }
            Fault::Redirected { to, for_good } => {
                if for_good {
                    cluster::refresh_soon(&link);
                }
                if is_probe {
                    self.close_breaker();
                    return jobs.into_iter().for_each(|job| job.finish(Ok(Outcomes::new())));
                }
                let owner = cluster::node_at(&link, to, self);
                return self.detour(jobs, |mut job| {
                    job.is_asking = !for_good;
                    owner.enqueue(job);
                });
            }
            Fault::Moving => return self.detour(jobs, |job| drop(link.runtime.spawn(split::by_key(job)))),
            Fault::MixedSlots => {
                link.is_by_slot.store(true, SeqCst);
                return self.detour(jobs, Job::dispatch);
            }
            Fault::ScriptUnknown => return self.detour(jobs, |job| self.enqueue(job)),
        };
        jobs.into_iter().for_each(|job| job.finish(Err(error.clone())));
    }

    /// Sends jobs that did not run on their way again, so long as they are not going in circles.
    fn detour(&self, jobs: Vec<Job>, send: impl Fn(Job)) {
        for mut job in jobs {
            job.detours += 1;
            if job.detours > MOST_DETOURS {
                job.finish(Err(Error::store(format!("Redis at {} keeps sending the call elsewhere", self.name))));
            } else {
                send(job);
            }
        }
    }

    /// Opens the breaker, unless the fault is old news from a connection that has been replaced.
    fn trip(self: &Arc<Self>, link: &Link, why: &str, needs_a_person: bool, generation: u64) -> Error {
        let error = Error::store(format!("Redis at {} is unavailable: {why}", self.name));
        if !self.retire(generation) {
            return error;
        }
        let before = self.outage.swap(Some(Arc::new(Outage { error: error.clone(), needs_a_person })));
        if needs_a_person && before.as_ref().is_none_or(|before| !before.needs_a_person) {
            tracing::error!("{error}; limits follow on_store_error until this is put right");
        } else if before.is_none() {
            tracing::warn!("{error}; limits follow on_store_error until it is back");
        }
        if before.is_none() {
            link.runtime.spawn(watch(Arc::downgrade(self)));
        }
        error
    }

    /// True if the breaker was open.
    pub(super) fn close_breaker(&self) -> bool {
        let was_open = self.outage.swap(None).is_some();
        if was_open {
            tracing::warn!("Redis at {} has recovered, and is counting again", self.name);
        }
        was_open
    }
}

/// Probes a node until it is back, or no longer part of its cluster.
async fn watch(node: Weak<Node>) {
    while let Some(node) = node.upgrade().filter(|node| node.outage().is_some())
        && let Some(link) = node.link.upgrade()
    {
        if node.address.is_some() {
            cluster::refresh_soon(&link);
        }
        let _ = node.probe(&link, link.settings.timeout.max(PROBE_PATIENCE)).await;
        if node.outage().is_none() {
            return;
        }
        drop((node, link));
        tokio::time::sleep(PROBE_INTERVAL).await;
    }
}
