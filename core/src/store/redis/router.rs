//! One store's servers in one process, and the way from a transaction to the one that has its keys.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt, try_join_all};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::batching::queued::{Queued, Setback, dropped};
use super::batching::target::Target;
use super::connection::io_thread;
use super::dispatch::dispatch;
use super::endpoint::Address;
use super::refusals::{Departure, Refusals};
use super::server::Server;
use super::split;
use super::topology::directory::{Directory, Location};
use super::topology::grouping::Grouping;
use super::transaction::Transaction;
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::store::backend::Deliver;
use crate::store::operation::Outcomes;

const MOST_DETOURS: u8 = 8;
/// Long enough for the keys on their way to another node to arrive.
const MIGRATION_PAUSE: Duration = Duration::from_millis(5);

pub(super) struct Router {
    pub runtime: Handle,
    pub directory: Arc<Directory>,
    /// The only server or, on a cluster, the seeds.
    at_url: Arc<Server>,
    nodes: RwLock<HashMap<Address, Arc<Server>>>,
    refusals: Refusals,
    /// Held by each transaction on its way that nobody need be waiting for, and so it counts them.
    owed: Arc<()>,
}

/// What stays with a transaction from one server to the next.
struct Journey {
    departure: Departure,
    withdrawn: Option<Arc<AtomicBool>>,
    _owed: Option<Arc<()>>,
    detours: u8,
    deliver: Deliver,
}

impl Router {
    pub(super) fn start(directory: Directory, timeout: Duration) -> Result<Arc<Self>> {
        let (runtime, directory) = (io_thread::handle()?, Arc::new(directory));
        let at_url = Server::start(Target::new(Location::Url, directory.clone(), Arc::default(), timeout), &runtime);
        let (nodes, refusals, owed) = Default::default();
        Ok(Arc::new(Self { runtime, directory, at_url, nodes, refusals, owed }))
    }

    /// How `transaction` ends, if that is known without asking: it was just refused, or every server that
    /// it needs is down. One that is up may still refuse it.
    pub(super) fn foresee(&self, transaction: &Transaction) -> Option<Result<Outcomes>> {
        let outage = |_, key| self.with_server_for(key, |server| server.target.breaker.outage()).map(Some);
        let unsent = |outage: Error| Err(outage.in_doubt(false));
        self.refusals.recall(transaction).map(Ok).or_else(|| transaction.keys().try_fold(None, outage)?.map(unsent))
    }

    /// Makes the call on this thread, if it can be. `None` if nothing ran.
    pub(super) fn call_here(&self, transaction: &Transaction, context: &Context) -> Option<Result<Outcomes>> {
        // A take must not overtake the release or the refund that makes room for it.
        let would_overtake = Arc::strong_count(&self.owed) > 1;
        if would_overtake || context.is_bounded() || !self.directory.grouping().allows(transaction.keys()) {
            return None;
        }
        let departure = Departure::of(transaction);
        let outcomes = self.with_server_for(transaction.first_key(), Arc::clone).call_here(transaction, context)?;
        self.refusals.learn(transaction, departure, outcomes.as_deref().unwrap_or_default());
        Some(outcomes)
    }

    /// Queues `transaction`, to be sent unless `withdrawn` is set before. `deliver` runs once either way.
    pub(super) fn submit(
        self: Arc<Self>,
        transaction: Transaction,
        withdrawn: Option<Arc<AtomicBool>>,
        deliver: Deliver,
    ) {
        let _owed = (!transaction.ends_with_caller()).then(|| self.owed.clone());
        let journey = Journey { departure: Departure::of(&transaction), withdrawn, _owed, detours: 0, deliver };
        self.route(transaction, journey);
    }

    /// Whether the server that has `key` is thought to be counting.
    pub(super) fn is_up(&self, key: &str) -> bool {
        self.with_server_for(key, |server| server.target.breaker.outage().is_none())
    }

    /// Probes every master.
    pub(super) async fn ping(&self) -> Result<()> {
        if self.directory.masters().is_empty() {
            self.at_url.probe().await?;
        }
        let masters: Vec<_> = self.directory.masters().iter().map(|address| self.node(address)).collect();
        try_join_all(masters.iter().map(|master| master.probe()).collect::<Vec<_>>()).await.map(drop)
    }

    fn with_server_for<T>(&self, key: &str, work: impl FnOnce(&Arc<Server>) -> T) -> T {
        work(self.directory.with_owner_of(key, |owner| self.node(owner)).as_ref().unwrap_or(&self.at_url))
    }

    fn node(&self, address: &Address) -> Arc<Server> {
        if let Some(node) = self.nodes.read().unwrap_or_else(PoisonError::into_inner).get(address) {
            return node.clone();
        }
        let start = || {
            let Target { codec, timeout, .. } = &*self.at_url.target;
            let location = Location::Node(address.clone());
            Server::start(Target::new(location, self.directory.clone(), codec.clone(), *timeout), &self.runtime)
        };
        let masters = self.directory.masters();
        let mut nodes = self.nodes.write().unwrap_or_else(PoisonError::into_inner);
        // A newcomer often takes another's place. One that is down stays until it has logged that.
        nodes.retain(|known, node| {
            masters.is_empty() || masters.contains(known) || node.target.breaker.outage().is_some()
        });
        nodes.entry(address.clone()).or_insert_with(start).clone()
    }

    fn route(self: Arc<Self>, transaction: Transaction, journey: Journey) {
        let grouping = self.directory.grouping();
        if !grouping.allows(transaction.keys()) {
            return self.split(transaction, grouping, journey);
        }
        let server = self.with_server_for(transaction.first_key(), Arc::clone);
        self.send_to(&server, false, transaction, journey);
    }

    fn send_to(self: Arc<Self>, server: &Arc<Server>, is_asking: bool, transaction: Transaction, journey: Journey) {
        let withdrawn = journey.withdrawn.clone();
        let mut queued = Queued::new(transaction, move |transaction, result| self.follow(result, transaction, journey));
        (queued.withdrawn, queued.is_asking) = (withdrawn, is_asking);
        dispatch(server, queued);
    }

    /// Ends the journey, or takes its next step.
    fn follow(self: Arc<Self>, result: Result<Outcomes, Setback>, transaction: Transaction, mut journey: Journey) {
        journey.detours += 1;
        let outcomes = match result {
            Ok(outcomes) => Ok(outcomes),
            Err(Setback::Failed(error)) => Err(error),
            Err(_) if journey.detours > MOST_DETOURS => {
                let breaker = &self.at_url.target.breaker;
                let error = Error::store(format!("Redis at {} keeps sending the call elsewhere", breaker.name));
                breaker.complain(&error);
                Err(error)
            }
            Err(Setback::Misrouted) => return self.route(transaction, journey),
            Err(Setback::Redirected { to, is_asking }) => {
                let owner = self.node(&to);
                return self.send_to(&owner, is_asking, transaction, journey);
            }
            // While a slot moves, Redis serves its keys one at a time.
            Err(Setback::Moving) if !Grouping::ByKey.allows(transaction.keys()) => {
                return self.split(transaction, Grouping::ByKey, journey);
            }
            Err(Setback::Moving) => {
                let pause = tokio::time::sleep(MIGRATION_PAUSE);
                return drop(tokio::spawn(pause.map(|()| self.route(transaction, journey))));
            }
        };
        self.refusals.learn(&transaction, journey.departure, outcomes.as_deref().unwrap_or_default());
        (journey.deliver)(outcomes);
    }

    /// Once begun it runs to its end, whatever becomes of its caller, so that nothing is left half taken.
    fn split(self: Arc<Self>, whole: Transaction, grouping: Grouping, journey: Journey) {
        let router = self.clone();
        let send = move |part| -> BoxFuture<'static, _> {
            let (sender, answer) = oneshot::channel();
            router.clone().submit(part, None, Box::new(|outcomes| drop(sender.send(outcomes))));
            answer.map(|answer| answer.unwrap_or_else(|_| Err(dropped()))).boxed()
        };
        self.runtime.spawn(split::in_parts(whole, grouping, &self.refusals, send).map(journey.deliver));
    }
}
