//! One store's servers in one process, and the way from a request to the one that has its keys.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use futures_util::future::{FutureExt, try_join_all};
use redis::{Cmd, Value};

use super::endpoint::Address;
use super::request::{Request, Response, Transaction};
use super::server::queued::{QueueResult, Queued, Unanswered};
use super::server::target::ServerInfo;
use super::server::upkeep::Server;
use super::split;
use super::topology::directory::{Directory, Location};
use super::topology::grouping::Grouping;
use crate::base::error::{Error, Result};
use crate::store::call::{Call, Promise};
use crate::store::operation::Outcomes;
use crate::store::transport::Transport;

const MOST_DETOURS: u8 = 8;

/// Long enough for the keys on their way to another node to arrive.
const MIGRATION_PAUSE: Duration = Duration::from_millis(5);

pub(super) struct Router {
    pub directory: Arc<Directory>,
    /// The only server or, on a cluster, the seeds.
    at_url: Arc<Server>,
    nodes: RwLock<HashMap<Address, Arc<Server>>>,
}

/// What stays with a request from one server to the next.
struct RoutedCall {
    router: Arc<Router>,
    promise: Promise<Response>,
    detours: u8,
}

impl Router {
    pub(super) fn start(directory: Directory) -> Arc<Self> {
        let directory = Arc::new(directory);
        let at_url = Server::start(ServerInfo::new(Location::Url, directory.clone()));
        Arc::new(Self { directory, at_url, nodes: RwLock::default() })
    }

    /// It fails at once if every server that it needs is down. One that is up may still refuse it.
    pub(super) fn apply(self: &Arc<Self>, transaction: Transaction) -> Call<Outcomes> {
        if let Some(outage) = transaction.keys().try_fold(None, |_, key| self.outage_of(key).map(Some)).flatten() {
            return Call::Ready(Err(outage));
        }
        self.submit(Request::Apply(transaction), 0).map(Response::into_outcomes)
    }

    /// Sends `command` to the server that has `key`.
    pub(super) fn ask(self: &Arc<Self>, key: &str, command: Cmd) -> Call<Value> {
        self.submit(Request::plain(key.to_owned(), command), 0).map(Response::into_value)
    }

    /// Why the server that has `key` is thought to be down, if it is.
    pub(super) fn outage_of(&self, key: &str) -> Option<Error> {
        self.owner_of(key).as_ref().unwrap_or(&self.at_url).target().breaker.outage()
    }

    /// Whether every server is thought to be down.
    pub(super) fn is_all_down(&self) -> bool {
        let (masters, is_down) =
            (self.directory.masters(), |server: &Server| server.target().breaker.outage().is_some());
        if masters.is_empty() {
            is_down(&self.at_url)
        } else {
            masters.iter().all(|master| is_down(&self.node(master)))
        }
    }

    /// Probes every master.
    pub(super) fn ping(self: &Arc<Self>) -> Call<()> {
        let router = self.clone();
        self.directory.run(async move {
            if router.directory.masters().is_empty() {
                router.at_url.probe().wait_async().await?;
            }
            let masters = router.directory.masters();
            try_join_all(masters.iter().map(|master| router.node(master).probe().wait_async())).await.map(drop)
        })
    }

    pub(super) fn submit(self: &Arc<Self>, request: Request, detours: u8) -> Call<Response> {
        let (promise, pending) = Promise::new();
        pending.on(RoutedCall { router: self.clone(), promise, detours }.route(request))
    }

    fn owner_of(&self, key: &str) -> Option<Arc<Server>> {
        self.directory.with_owner_of(key, |owner| self.node(owner))
    }

    fn node(&self, address: &Address) -> Arc<Server> {
        if let Some(node) = self.nodes.read().unwrap_or_else(PoisonError::into_inner).get(address) {
            return node.clone();
        }
        let start = || Server::start(ServerInfo::new(Location::Node(address.clone()), self.directory.clone()));
        let masters = self.directory.masters();
        let mut nodes = self.nodes.write().unwrap_or_else(PoisonError::into_inner);
        // A newcomer often takes another's place. One that is down stays until it has logged that.
        nodes.retain(|known, node| {
            masters.is_empty() || masters.contains(known) || node.target().breaker.outage().is_some()
        });
        nodes.entry(address.clone()).or_insert_with(start).clone()
    }
}

impl RoutedCall {
    /// Queues `request`, and gives what is to be driven for it.
    fn route(self, request: Request) -> Option<Arc<dyn Transport>> {
        let (is_new, grouping) = (self.detours == 0, self.router.directory.grouping());
        let request = match request {
            Request::Apply(whole) if !grouping.allows(whole.keys()) => return self.split(whole, grouping),
            request => request,
        };
        let (owner, at_url) = (self.router.owner_of(request.first_key()), self.router.at_url.clone());
        let mut queued = Some(self.queued(request));
        let behind_earlier = if is_new { at_url.enqueue_if_surveying(&mut queued) } else { None };
        behind_earlier.or_else(|| Some(owner.as_ref().unwrap_or(&at_url).enqueue(queued?)))
    }

    fn queued(self, request: Request) -> Queued {
        let ends_with_caller = request.transaction().is_some_and(Transaction::ends_with_caller);
        let slot = ends_with_caller.then(|| self.promise.slot());
        let mut queued = Queued::new(request, |request, ending| drive(self.follow(request, ending)));
        queued.slot = slot;
        queued
    }

    /// Ends the call, or sends it on.
    fn follow(mut self, request: Request, ending: QueueResult) -> Option<Arc<dyn Transport>> {
        self.detours += 1;
        let result = match (ending, request) {
            (Ok(response), _) => Ok(response),
            (Err(Unanswered::Failed(error)), _) => Err(error),
            _ if self.detours > MOST_DETOURS => {
                let breaker = &self.router.at_url.target().breaker;
                let error = Error::store(format!("{} keeps sending the call elsewhere", breaker.name));
                breaker.complain(&error);
                Err(error)
            }
            (Err(Unanswered::Misrouted), request) => return self.route(request),
            (Err(Unanswered::Redirected { to, is_asking }), request) => {
                let (owner, mut queued) = (self.router.node(&to), self.queued(request));
                queued.is_asking = is_asking;
                return Some(owner.enqueue(queued));
            }
            // While a slot moves, Redis serves its keys one at a time.
            (Err(Unanswered::Moving), Request::Apply(whole)) if !Grouping::ByKey.allows(whole.keys()) => {
                return self.split(whole, Grouping::ByKey);
            }
            (Err(Unanswered::Moving), request) => {
                self.router.directory.runtime.clone().spawn(async move {
                    tokio::time::sleep(MIGRATION_PAUSE).await;
                    drive(self.route(request));
                });
                return None;
            }
        };
        self.promise.keep(result);
        None
    }

    /// Once begun it runs to its end, whatever becomes of its caller, so that nothing is left half taken.
    fn split(self, whole: Transaction, grouping: Grouping) -> Option<Arc<dyn Transport>> {
        let Self { router, promise, detours } = self;
        let sender = router.clone();
        let send = move |part| sender.submit(Request::Apply(part), detours.min(1)).map(Response::into_outcomes);
        let keep = |outcomes: Result<Outcomes>| promise.keep(outcomes.map(Response::Outcomes));
        router.directory.runtime.spawn(split::in_parts(whole, grouping, send).map(keep));
        None
    }
}

/// The caller drives only the first server that a call goes to.
fn drive(transport: Option<Arc<dyn Transport>>) {
    if let Some(transport) = transport {
        transport.drive_in_background();
    }
}
