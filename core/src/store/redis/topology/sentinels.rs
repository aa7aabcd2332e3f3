//! Asking the sentinels who the master is. One that was cut off during a failover names the old master,
//! which may well be up, so all are asked: the latest failover wins, and then the most votes.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};

use crate::store::redis::connection::connector::Connector;
use crate::store::redis::connection::conversation::Conversation;
use crate::store::redis::connection::patience::within;
use crate::store::redis::endpoint::Address;
use crate::store::redis::fault::Fault;

/// How long the others are waited for once one has answered, and once most of them agree.
const WAIT_FOR_A_MAJORITY: Duration = Duration::from_millis(500);
const WAIT_FOR_THE_REST: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Master {
    pub(super) address: Address,
    /// Raised by each failover.
    epoch: u64,
    has_majority: bool,
}

impl Master {
    /// Whether to leave `current` for it. A stale sentinel is no reason, even when it is the only one that answers.
    pub(super) fn supersedes(&self, current: &Self) -> bool {
        self.address != current.address && (self.epoch > current.epoch || self.has_majority)
    }
}

/// The URL's sentinels, with a connection to each that has answered.
pub(super) struct Sentinels<'a> {
    connector: &'a Connector,
    master_name: &'a str,
    connections: Vec<Option<Conversation>>,
}

impl<'a> Sentinels<'a> {
    pub(super) fn new(connector: &'a Connector, master_name: &'a str) -> Self {
        Self { connector, master_name, connections: connector.endpoint.addresses().iter().map(|_| None).collect() }
    }

    pub(super) async fn elect(&mut self, patience: Duration) -> Result<Master, Fault> {
        let (connector, name, listed) = (self.connector, self.master_name, self.connections.len());
        let mut answers = FuturesUnordered::new();
        for (address, kept) in connector.endpoint.addresses().iter().zip(&mut self.connections) {
            answers.push(ask(connector, address, kept, name, patience));
        }
        let (mut votes, mut fault) = (Vec::new(), Fault::timeout());
        loop {
            let answer = match leader(&votes, listed) {
                None => answers.next().await,
                Some(master) => {
                    let wait = if master.has_majority { WAIT_FOR_THE_REST } else { WAIT_FOR_A_MAJORITY };
                    within(wait, async { Ok(answers.next().await) }).await.unwrap_or(None)
                }
            };
            match answer {
                Some(Ok(vote)) => votes.push(vote),
                // A sentinel that is up and turns us away has more to tell than one that is down.
                Some(Err(_)) if matches!(fault, Fault::Misconfigured(_)) => {}
                Some(Err(latest)) => fault = latest,
                None => return leader(&votes, listed).ok_or(fault),
            }
        }
    }
}

fn leader(votes: &[(Address, u64)], listed: usize) -> Option<Master> {
    let count = |address: &Address| votes.iter().filter(|(named, _)| named == address).count();
    // Among equals the address decides, so that every process chooses the same.
    let (address, epoch) = votes.iter().max_by_key(|(address, epoch)| (*epoch, count(address), address.to_string()))?;
    Some(Master { address: address.clone(), epoch: *epoch, has_majority: count(address) * 2 > listed })
}

/// One sentinel's vote: the master's address and epoch.
async fn ask(
    connector: &Connector,
    sentinel: &Address,
    kept: &mut Option<Conversation>,
    name: &str,
    patience: Duration,
) -> Result<(Address, u64), Fault> {
    let mut connection = match kept.take().and_then(|mut kept| kept.is_open().then_some(kept)) {
        Some(connection) => connection,
        None => connector.connect_sentinel(sentinel, patience).await?,
    };
    // Until the replicas follow a failover, the list has the new epoch beside the old address. So the address is asked
    // for apart, and afterwards, when it is at least as new as the epoch.
    let masters: Vec<HashMap<String, String>> =
        connection.ask(redis::cmd("SENTINEL").arg("MASTERS").take(), patience).await?;
    let current = connection.ask(redis::cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(name).take(), patience);
    let current: Option<(String, u16)> = match current.await {
        Err(Fault::Forbidden { .. }) => None,
        answer => answer?,
    };
    *kept = Some(connection);
    let vote = |master: &HashMap<String, String>| {
        let (host, port) = current.or_else(|| Some((master.get("ip")?.clone(), master.get("port")?.parse().ok()?)))?;
        Some((Address { host, port }, master.get("config-epoch").and_then(|epoch| epoch.parse().ok()).unwrap_or(0)))
    };
    let master = masters.iter().find(|master| master.get("name").is_some_and(|known| known == name));
    master.and_then(vote).ok_or_else(|| Fault::Misconfigured("its sentinels watch no master of that name".to_owned()))
}
