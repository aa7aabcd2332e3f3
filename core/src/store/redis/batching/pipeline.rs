//! An open connection, and the calls on it that await their replies.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use futures_util::future::{BoxFuture, FutureExt, select};
use futures_util::stream::{FuturesOrdered, StreamExt};
use redis::Value;

use super::batch;
use super::queued::Queued;
use super::target::Target;
use crate::store::redis::connection::connector::Connection;
use crate::store::redis::connection::io_thread::Task;
use crate::store::redis::connection::multiplexed::{MOST_CALLS, Multiplexed};
use crate::store::redis::connection::patience::Patience;
use crate::store::redis::fault::Fault;
use crate::store::redis::topology::grouping::Grouping;

/// With two rounds in flight, Redis works on one while callers fill the next.
const ROUNDS_IN_FLIGHT: u64 = 2;
/// A distant Redis gets more rounds: while there is room, nothing is held back for longer than this.
const LONGEST_GATHERING: Duration = Duration::from_millis(2);

pub(super) struct Call {
    pub batch: Vec<Queued>,
    pub sent: Instant,
    pub grouping: Grouping,
    /// How many calls had brought the script's source when this one was sent.
    pub sources_before: u64,
    round: u64,
}

pub(super) struct Pipeline {
    connection: Multiplexed,
    /// Keeps the login fresh, and ends when the connection is to be replaced.
    upkeep: Task,
    calls: VecDeque<Call>,
    replies: FuturesOrdered<BoxFuture<'static, Result<Value, Fault>>>,
    in_flight: usize,
    rounds: u64,
    pub sources: u64,
    /// Runs while a reply is owed, from the last one that came.
    pub silence: Patience,
}

impl Pipeline {
    pub(super) async fn open(target: Arc<Target>, patience: Duration) -> Result<Self, Fault> {
        let (Connection { multiplexed, recipe }, master) = target.directory.connect(&target.location, patience).await?;
        target.spares.follow(Some(recipe.clone()));
        let (channel, now) = (multiplexed.channel.clone(), Instant::now());
        let silence = Patience::new(target.timeout, now);
        let upkeep = async move {
            let Target { directory, spares, breaker, was_used, .. } = &*target;
            let logins = directory.connector.keep_logged_in(channel, recipe, spares).then(|()| std::future::pending());
            let address =
                select(directory.next_master(master, was_used).boxed(), logins.boxed()).await.factor_first().0;
            spares.follow(None);
            tracing::warn!("Redis at {} has a new master, {address}", breaker.name);
        };
        let (calls, replies, in_flight, rounds, sources) = Default::default();
        let upkeep = Task(tokio::spawn(upkeep));
        Ok(Self { connection: multiplexed, upkeep, calls, replies, in_flight, rounds, sources, silence })
    }

    /// The number of transactions that await a reply.
    pub(super) fn in_flight(&self) -> usize {
        self.in_flight
    }

    /// Whether nothing more should be sent on it: the server has closed it, or is no longer the master.
    pub(super) fn is_spent(&self) -> bool {
        self.connection.is_closed() || self.upkeep.0.is_finished()
    }

    /// How many more transactions it takes. The rest wait in this process, where they can still be withdrawn.
    pub(super) fn room(&self) -> usize {
        if self.is_spent() { 0 } else { MOST_CALLS - self.in_flight }
    }

    /// The time before which no further round should be sent, unless a reply comes.
    pub(super) fn gathers_until(&self) -> Option<Instant> {
        let (oldest, newest) = (self.calls.front()?, self.calls.back()?);
        (newest.round - oldest.round + 1 >= ROUNDS_IN_FLIGHT).then(|| newest.sent + LONGEST_GATHERING)
    }

    pub(super) fn send_round(&mut self, gathered: Vec<Queued>, grouping: Grouping, target: &Target) {
        let sent = Instant::now();
        if self.calls.is_empty() {
            self.silence = Patience::new(target.timeout, sent);
        }
        self.rounds += 1;
        self.in_flight += gathered.len();
        for batch in batch::cut(gathered, grouping) {
            let with_source = batch.iter().any(|queued| queued.brings_source);
            let command = target.codec.encode(batch.iter().map(|queued| &queued.transaction), with_source);
            // Tokio would make a task that sends much take turns, and later calls could then overtake.
            let reply = tokio::task::unconstrained(self.connection.channel.clone().send(command, batch[0].is_asking));
            self.replies.push_back(reply.boxed());
            self.calls.push_back(Call { batch, sent, grouping, sources_before: self.sources, round: self.rounds });
        }
    }

    pub(super) fn poll_reply(
        &mut self,
        context: &mut Context<'_>,
        target: &Target,
    ) -> Poll<(Call, Result<Value, Fault>)> {
        let Some((reply, call)) =
            ready!(self.replies.poll_next_unpin(context)).and_then(|reply| Some((reply, self.calls.pop_front()?)))
        else {
            return Poll::Pending;
        };
        self.in_flight -= call.batch.len();
        self.silence = Patience::new(target.timeout, Instant::now());
        Poll::Ready((call, reply))
    }

    /// Closes the connection, and gives up the transactions that will never be answered.
    pub(super) fn abandon(self) -> impl Iterator<Item = Queued> {
        self.calls.into_iter().flat_map(|call| call.batch)
    }
}
