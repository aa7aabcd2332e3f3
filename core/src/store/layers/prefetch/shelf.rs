//! One store's stocks in one process, and the return of what is not used.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt, join_all};

use super::batch::Moment;
use super::stock::Stock;
use crate::algorithm::action::Action;
use crate::base::clock::{self, ManualClock};
use crate::base::lock;
use crate::base::per_process::PerProcess;
use crate::store::backend::Backend;
use crate::store::layers::exit::{self, Owing};
use crate::store::layers::io_thread;
use crate::store::operation::Operation;

/// Further keys go to the store, until some of these have been idle for half a second.
const MOST_KEYS: usize = 10_000;
const SWEEP_INTERVAL: Duration = Duration::from_millis(100);

/// Each gives units back to a key.
pub(super) type Returns = Vec<Operation<'static>>;

pub(super) struct Shelf {
    pub backend: Arc<dyn Backend>,
    identity: Arc<str>,
    clock: Option<ManualClock>,
    stocks: Mutex<Stocks>,
}

#[derive(Default)]
pub(super) struct Stocks {
    /// A stock for each of the key's counters.
    by_key: HashMap<String, Vec<Stock>>,
    is_swept: bool,
}

impl Stocks {
    #[inline]
    pub(super) fn of(&mut self, operation: &Operation<'_>) -> Option<&mut Stock> {
        self.by_key
            .get_mut(&*operation.key)?
            .iter_mut()
            .find(|stock| stock.counter.fingerprint() == operation.counter.fingerprint())
    }

    /// Shows `visit` every stock, and then forgets the idle ones.
    fn go_through(&mut self, mut visit: impl FnMut(&mut Stock) -> Option<Action>) -> Returns {
        let mut returns = Returns::new();
        self.by_key.retain(|key, stocks| {
            stocks.retain_mut(|stock| {
                returns.extend(visit(stock).map(|undo| Operation::new(&stock.counter, &**key, undo).into_owned()));
                !stock.is_idle()
            });
            !stocks.is_empty()
        });
        returns
    }
}

impl Shelf {
    pub(super) fn new(backend: Arc<dyn Backend>, identity: Arc<str>, clock: Option<ManualClock>) -> Arc<Self> {
        Arc::new(Self { backend, identity, clock, stocks: Mutex::default() })
    }

    /// The time is read under the lock, so that a thread which waited for it does not serve a batch that has expired.
    #[inline]
    pub(super) fn open(&self) -> (MutexGuard<'_, Stocks>, Moment) {
        let stocks = lock(&self.stocks);
        let (steady, manual) = (clock::uptime(), self.clock.as_ref().map(ManualClock::micros));
        (stocks, Moment { store: manual.unwrap_or(steady), own: steady + manual.unwrap_or(0) })
    }

    /// Begins a stock for the key of `take`, if there is room.
    pub(super) fn add(self: &Arc<Self>, stocks: &mut Stocks, take: &Operation<'_>, now: Moment) {
        if stocks.by_key.len() >= MOST_KEYS {
            return;
        }
        if !stocks.is_swept {
            let Ok(runtime) = io_thread::handle() else { return };
            runtime.spawn(self.clone().sweep());
            in_use().push(self.clone());
            stocks.is_swept = true;
            exit::register(Arc::downgrade(self) as _);
        }
        let mut stock = Stock::new(take.counter.clone().into_owned());
        stock.note_take(take.cost(), now);
        stocks.by_key.entry(take.key.to_string()).or_insert_with(|| Vec::with_capacity(1)).push(stock);
    }

    /// Sends each on its way, ahead of any later take.
    pub(super) fn give_back(&self, returns: Returns) {
        returns.into_iter().for_each(|undo| self.backend.apply(&[undo], true).forget());
    }

    /// Runs for as long as the shelf has stocks, also if its store has been dropped.
    async fn sweep(self: Arc<Self>) {
        let mut is_swept = true;
        while is_swept {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            let (mut stocks, now) = self.open();
            let returns = stocks.go_through(|stock| stock.sweep(now));
            if stocks.by_key.is_empty() {
                (*stocks, is_swept) = (Stocks::default(), false);
                in_use().retain(|other| !Arc::ptr_eq(other, &self));
            }
            drop(stocks);
            self.give_back(returns);
        }
    }
}

/// The shelves of this process that have stocks. No shelf may be opened while this is held.
fn in_use() -> MutexGuard<'static, Vec<Arc<Shelf>>> {
    static IN_USE: PerProcess<Mutex<Vec<Arc<Shelf>>>> = PerProcess::new();
    lock(IN_USE.get_or_init(Mutex::default))
}

/// Ends this process's batches of the keys that `settings` change, in every store of this `identity`. After a reset
/// that `is_done` nothing goes back, for its charge is gone. False if none of their shelves is in use.
pub(super) fn start_over(identity: &str, settings: &[Operation<'_>], is_done: bool) -> bool {
    let shelves: Vec<_> = in_use().iter().filter(|shelf| *shelf.identity == *identity).cloned().collect();
    for shelf in &shelves {
        let (mut stocks, _) = shelf.open();
        let returns = settings.iter().filter_map(|setting| {
            let is_reset = setting.action == Action::Reset;
            let undo = stocks.of(setting)?.start_over(is_reset).filter(|_| !(is_reset && is_done))?;
            Some(setting.with(undo))
        });
        let returns = returns.collect();
        drop(stocks);
        shelf.give_back(returns);
    }
    !shelves.is_empty()
}

impl Owing for Shelf {
    fn pay_up(self: Arc<Self>) -> BoxFuture<'static, ()> {
        let returns = self.open().0.go_through(|stock| stock.start_over(false));
        let calls: Vec<_> = returns.into_iter().map(|undo| self.backend.apply(&[undo], true).wait_async()).collect();
        join_all(calls).map(drop).boxed()
    }
}
