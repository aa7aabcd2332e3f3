//! The layer that keeps an outage from changing any decision on this server.
//!
//! While the store answers, the [mirror](Mirror) follows it. While it does not, the mirror counts, and each key that it
//! changes has a debt. Any worker carries a debt to the store: ahead of a call for its key, or else in the background.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt, join_all};
use once_cell::race::OnceBox;

use super::exit::{self, FlushAtExit};
use super::io_thread;
use super::mirror::{Mirror, Search};
use super::remote::Remote;
use crate::algorithm::Action;
use crate::base::clock::Micros;
use crate::base::error::Result;
use crate::base::lock;
use crate::base::per_process::PerProcess;
use crate::store::backend::{Backend, Reply};
use crate::store::call::Call;
use crate::store::local::store::LocalStore;
use crate::store::local::table::Row;
use crate::store::operation::{Operation, Operations, Outcomes};

#[cfg(all(test, target_os = "linux"))]
#[path = "outage_tests.rs"]
mod tests;

/// Callers' takes queue behind no more than this.
const DEBTS_IN_A_ROUND: usize = 1000;
/// The pause before the next round: in the middle of a search, while anything is owed, and else or after a failure.
const PAUSES: [Duration; 3] = [Duration::from_millis(5), Duration::from_millis(100), Duration::from_secs(1)];

pub(crate) struct Outages<R: Remote>(Arc<Inner<R>>);

struct Inner<R> {
    remote: Arc<R>,
    mirror: Mirror,
    own: PerProcess<Own>,
}

#[derive(Default)]
struct Own {
    /// The last change of each debt that is on its way. It is held while they are queued, so that no call overtakes them.
    sent: Mutex<HashMap<Row, u64>>,
    makes_rounds: OnceBox<bool>,
}

impl<R: Remote> Outages<R> {
    pub(crate) fn new(remote: Arc<R>, mirror: Arc<LocalStore>) -> Self {
        Self(Arc::new(Inner { remote, mirror: Mirror::new(mirror), own: PerProcess::new() }))
    }
}

impl<R: Remote> Backend for Outages<R> {
    fn apply(&self, operations: &[Operation<'_>], may_fall_back: bool) -> Call<Reply> {
        let Inner { remote, mirror, .. } = &*self.0;
        self.0.start_rounds();
        for operation in operations {
            if let Some(row) = mirror.owed_for(operation).filter(|_| !remote.is_down(Some(operation))) {
                // Whoever drives the call behind them drives these.
                self.0.carry(row).into_iter().for_each(Call::let_ride);
            }
        }
        let sent = mirror.now();
        match remote.apply(operations) {
            Call::Ready(answer) => Call::Ready(self.0.conclude(operations, answer, sent, may_fall_back)),
            pending => {
                let (shared, operations) = (self.0.clone(), Operation::all_owned(operations));
                pending.then(move |answer| shared.conclude(&operations, answer, sent, may_fall_back))
            }
        }
    }
}

impl<R: Remote> Inner<R> {
    fn conclude(
        &self,
        operations: &[Operation<'_>],
        answer: Result<Outcomes>,
        sent: Micros,
        may_fall_back: bool,
    ) -> Result<Reply> {
        let error = match answer {
            Ok(outcomes) => {
                // The store has counted, so a mirror that cannot fails nobody.
                let _ = self.mirror.follow(operations, &outcomes, sent);
                return Ok(outcomes.into());
            }
            Err(error) if error.is_store_failure() => error,
            Err(error) => return Err(error),
        };
        if may_fall_back {
            let outcomes = self.mirror.count(operations, error.is_in_doubt()).map_err(|_| error)?;
            return Ok(Reply { outcomes, is_degraded: true });
        }
        // Nobody holds the slots that the store may have granted.
        let release = |operation: &Operation<'_>| match operation.action {
            Action::Take(take) if operation.counter.quota().holds_slots() => {
                Some(operation.with(Action::Release { holder: take.holder, slots: take.cost }))
            }
            _ => None,
        };
        let releases: Operations<'_> = operations.iter().filter_map(release).collect();
        if error.is_in_doubt() && !releases.is_empty() {
            let _ = self.mirror.count(&releases, true);
        }
        Err(error)
    }

    /// Queues those of a row's changes that this process has not queued already.
    fn carry(self: &Arc<Self>, row: Row) -> Vec<Call<()>> {
        let mut sent = lock(&self.own().sent);
        let Ok(Some((key, debt))) = self.mirror.seal(row, |key| !self.remote.is_down(Some(key))) else {
            return Vec::new();
        };
        let due = debt.deliveries().filter(|delivery| Some(&delivery.number) > sent.get(&row));
        let calls: Vec<_> = due.map(|delivery| (delivery.number, self.remote.carry(&key, &delivery))).collect();
        sent.extend(calls.last().map(|&(last, _)| (row, last)));
        drop(sent);
        let conclude = |(number, call): (u64, Call<()>)| {
            let shared = self.clone();
            call.then(move |made| {
                let made = made.and_then(|()| shared.mirror.strike_out(row, number));
                let mut sent = lock(&shared.own().sent);
                if made.is_err() || sent.get(&row) == Some(&number) {
                    sent.remove(&row);
                }
                made
            })
        };
        calls.into_iter().map(conclude).collect()
    }

    #[inline]
    fn start_rounds(self: &Arc<Self>) {
        let started = &self.own().makes_rounds;
        if started.get().is_none()
            && let Ok(runtime) = io_thread::handle()
            && started.set(Box::new(true)).is_ok()
        {
            runtime.spawn(Self::make_rounds(Arc::downgrade(self)));
            exit::register(Arc::downgrade(self) as _);
        }
    }

    /// Also in a worker that never met the outage, for those that did may be gone.
    async fn make_rounds(shared: Weak<Self>) {
        let (mut search, mut pause) = (None, PAUSES[1]);
        loop {
            tokio::time::sleep(pause).await;
            let Some(round) = shared.upgrade().map(|shared| shared.next_round(&mut search)) else { return };
            pause = PAUSES[if goes_well(round).await { usize::from(search.is_none()) } else { 2 }];
        }
    }

    fn next_round(self: &Arc<Self>, search: &mut Option<Search>) -> Round {
        let Some(current) = search.take().map_or_else(|| self.mirror.search(), |it| Ok(Some(it)))? else {
            return Ok(None);
        };
        if self.remote.is_down(None) {
            return Ok(Some(Vec::new()));
        }
        let rows;
        (rows, *search) = self.mirror.go_on(current, DEBTS_IN_A_ROUND)?;
        Ok(Some(rows.into_iter().flat_map(|row| self.carry(row)).collect()))
    }

    fn own(&self) -> &Own {
        self.own.get_or_init(Own::default)
    }
}

/// The calls of one round, or `None` if nothing is owed.
type Round = Result<Option<Vec<Call<()>>>>;

/// False if nothing was owed, too.
async fn goes_well(round: Round) -> bool {
    let Ok(Some(calls)) = round else { return false };
    join_all(calls.into_iter().map(Call::wait_async)).await.iter().all(Result::is_ok)
}

impl<R: Remote> FlushAtExit for Inner<R> {
    fn flush(self: Arc<Self>) -> BoxFuture<'static, ()> {
        async move {
            let (mut search, mut has_sent) = (None, true);
            // It ends with a search that finds nothing to send, as what is left then is for a server that is down.
            while !self.remote.is_down(None) && (search.is_some() || std::mem::take(&mut has_sent)) {
                let round = self.next_round(&mut search);
                has_sent |=
                    matches!(&round, Ok(Some(calls)) if !calls.is_empty()) || !lock(&self.own().sent).is_empty();
                if !goes_well(round).await {
                    return;
                }
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        }
        .boxed()
    }
}

/// An interpreter drops its stores before the process exits.
impl<R: Remote> Drop for Outages<R> {
    fn drop(&mut self) {
        if self.0.own().makes_rounds.get() == Some(&true)
            && let Ok(runtime) = io_thread::handle()
        {
            runtime.spawn(self.0.clone().flush());
        }
    }
}
