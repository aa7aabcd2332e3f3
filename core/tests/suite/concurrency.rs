//! Every store is atomic.

use ratewell::{Limiter, OnStoreError, Policy};

use crate::support::{Redis, clock, secs};

/// How many of `threads` times `each` attempts succeed.
fn race(threads: usize, each: usize, attempt: impl Fn(usize) -> bool + Sync) -> usize {
    std::thread::scope(|scope| {
        let attempt = &attempt;
        let racers: Vec<_> =
            (0..threads).map(|thread| scope.spawn(move || (0..each).filter(|_| attempt(thread)).count())).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).sum()
    })
}

#[test]
fn each_algorithm_admits_exactly_its_limit() {
    let redis = Redis::start();
    for store in redis.all_stores(&clock()) {
        for policy in [Policy::token_bucket, Policy::leaky_bucket, Policy::fixed_window, Policy::sliding_window] {
            let limiter = Limiter::new(policy(500, secs(60)).unwrap())
                .unwrap()
                .with_store(&store)
                .on_store_error(OnStoreError::Raise);
            assert_eq!(race(16, 50, |_| limiter.take("key", 1).unwrap().allowed()), 500, "{limiter:?} on {store:?}");
        }
    }
}

#[test]
fn stacks_in_either_order_neither_deadlock_nor_charge_for_refusals() {
    let redis = Redis::start();
    let tight = Policy::fixed_window(100, secs(60)).unwrap();
    let loose = Policy::token_bucket(1000, secs(60)).unwrap();
    for store in redis.all_stores(&clock()) {
        let stacks = [[tight.clone(), loose.clone()], [loose.clone(), tight.clone()]]
            .map(|stack| Limiter::new(stack).unwrap().with_store(&store));
        assert_eq!(race(8, 50, |thread| stacks[thread % 2].take("key", 1).unwrap().allowed()), 100);
        assert_eq!(stacks[0].usage("key").unwrap()[1].remaining(), 900);
    }
}

#[test]
fn settlements_add_up_and_each_happens_once() {
    let redis = Redis::start();
    for store in redis.all_stores(&clock()) {
        let limiter = Limiter::new("10000/minute").unwrap().with_store(&store);
        let reservations: Vec<_> = (0..50).map(|_| limiter.reserve("key", 100).unwrap()).collect();
        race(8, 1, |_| reservations.iter().all(|reservation| reservation.settle(7).is_ok()));
        assert_eq!(limiter.peek("key").unwrap().remaining(), 10_000 - 50 * 7);
    }
}

#[test]
fn nothing_is_admitted_once_a_block_has_returned() {
    let redis = Redis::start();
    for store in redis.all_stores(&clock()) {
        let limiter = Limiter::new("1000000/minute").unwrap().with_store(&store);
        let after_block = |thread| {
            if thread > 0 {
                assert!(!limiter.block("key", secs(5)).unwrap().allowed());
            }
            // Thread 0 only takes, so that its writes race with the blocks.
            limiter.take("key", 1).unwrap().allowed() && thread > 0
        };
        assert_eq!(race(8, 20, after_block), 0);
        assert_eq!(limiter.peek("key").unwrap().retry_after(), Some(secs(5)));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn tasks_admit_exactly_the_limit_and_waiters_all_get_their_turn() {
    let redis = Redis::start();
    for store in redis.all_stores(&clock()) {
        let limiter = Limiter::new("300/minute").unwrap().with_store(&store);
        let (mut takes, mut waits) = (tokio::task::JoinSet::new(), tokio::task::JoinSet::new());
        for limiter in std::iter::repeat_n(limiter.clone(), 1000) {
            takes.spawn(async move { limiter.take_async("key", 1).await.unwrap().allowed() });
        }
        assert_eq!(takes.join_all().await.iter().filter(|&&allowed| allowed).count(), 300);
        for limiter in std::iter::repeat_n(limiter, 20) {
            waits.spawn(async move { limiter.wait_async("key", 100, None).await.unwrap().allowed() });
        }
        assert_eq!(waits.join_all().await, [true; 20]);
    }
}
