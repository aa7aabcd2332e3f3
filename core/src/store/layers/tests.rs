//! Remembered refusals and prefetching, over a store in memory that loses requests and replies.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;

use super::prefetch::Prefetching;
use super::refusals::Refusals;
use crate::algorithm::Action;
use crate::base::clock::ManualClock;
use crate::base::error::Error;
use crate::base::lock;
use crate::policy::definition::Policy;
use crate::store::backend::{Backend, Reply};
use crate::store::call::Call;
use crate::store::counter::Counter;
use crate::store::local::store::LocalStore;
use crate::store::local::table::Layout;
use crate::store::operation::Operation;

const MINUTE: Duration = Duration::from_secs(60);

/// It loses one call in ten, half of them after applying it. It counts the calls too.
#[derive(Clone)]
struct Faulty(Arc<LocalStore>, Arc<Mutex<(Rng, u64)>>);

impl Faulty {
    fn new(clock: &ManualClock, seed: u64) -> Self {
        Self(LocalStore::private(Layout::default(), Some(clock.clone())), Arc::new((Rng::with_seed(seed), 0).into()))
    }
}

impl Backend for Faulty {
    fn apply(&self, operations: &[Operation<'_>], _: bool) -> Call<Reply> {
        let (rng, calls) = &mut *lock(&self.1);
        *calls += 1;
        Call::Ready(match rng.u8(..20) {
            0 => Err(Error::store("the request was lost")),
            1 => self.0.apply_all(operations).and(Err(Error::store("the reply was lost").in_doubt(true))),
            _ => self.0.apply_all(operations).map(Reply::from),
        })
    }
}

#[test]
fn a_remembered_refusal_is_what_the_store_would_say() {
    let algorithms = [Policy::token_bucket, Policy::fixed_window, Policy::sliding_window];
    for (seed, algorithm) in (0..12).zip(algorithms.into_iter().cycle()) {
        let (clock, mut rng) = (ManualClock::new(MINUTE).unwrap(), Rng::with_seed(seed + 100));
        let (store, model) = (Faulty::new(&clock, seed), LocalStore::private(Layout::default(), Some(clock.clone())));
        let layer = Refusals::new(store.clone(), || true, Some(clock.clone()));
        let counter = Counter::new(algorithm(10, MINUTE).unwrap(), "refused", "refused");
        for step in 0..1000 {
            clock.advance(Duration::from_millis(rng.u64(..500)));
            let action = if rng.u8(..100) == 0 { Action::Refund(3) } else { counter.taking(rng.u64(1..4)) };
            let operation = [Operation::new(&counter, "key", action)];
            match layer.apply(&operation, false).wait() {
                Ok(reply) => assert_eq!(reply.outcomes, model.apply_all(&operation).unwrap(), "{seed}, step {step}"),
                Err(error) if error.is_in_doubt() => drop(model.apply_all(&operation)),
                Err(_) => {}
            }
        }
        assert!(lock(&store.1).1 < 500, "most refusals never reach the store");
    }
}

#[test]
fn hosts_that_prefetch_never_admit_too_much_whatever_is_lost() {
    const LIMIT: u64 = 3000;
    for seed in 0..4 {
        let clock = ManualClock::new(MINUTE).unwrap();
        let store = Faulty::new(&clock, seed);
        let hosts = [(); 3].map(|()| Prefetching::new(store.clone(), "faulty", Some(clock.clone())));
        let counter = Counter::new(Policy::fixed_window(LIMIT, MINUTE).unwrap().prefetch().unwrap(), "all", "all");
        let take = [Operation::new(&counter, "key", counter.taking(1))];
        let admitted = |tries: u64| {
            let replies = hosts.iter().cycle().take(tries as usize).map(|host| host.apply(&take, false).wait());
            replies.flatten().filter(|reply| reply.outcomes[0].fits).count() as u64
        };
        let early = admitted(LIMIT / 2);
        assert!(lock(&store.1).1 < early, "many takes are served from batches");
        let total = early + admitted(LIMIT);
        assert!((LIMIT / 2..=LIMIT).contains(&total), "seed {seed}: {total}");
    }
}
