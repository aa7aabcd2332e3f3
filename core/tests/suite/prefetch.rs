//! Prefetching on a real Redis. Each store object stands for a host. Forks and kills are in the end-to-end tests.

use std::time::Duration;

use ratewell::{CalendarUnit, Context, Cost, Limiter, ManualClock, Policy};

use crate::support::{Redis, clock, config_error, eventually, memory, secs};

const LIMIT: u64 = 100_000;

fn plain(limit: u64) -> Policy {
    Policy::fixed_window(limit, secs(60)).unwrap().named("all").unwrap()
}

fn prefetched(limit: u64) -> Policy {
    plain(limit).prefetch().unwrap()
}

fn calendar() -> Policy {
    Policy::calendar(LIMIT, CalendarUnit::Day, Some("UTC")).unwrap().named("all").unwrap()
}

fn host(redis: &Redis, clock: &ManualClock, policies: impl ratewell::IntoPolicies) -> Limiter {
    Limiter::new(policies).unwrap().with_store(redis.host(Some(clock)))
}

/// What Redis has charged, batches and all.
fn charged(observer: &Limiter, key: &str) -> u64 {
    let usage = observer.usage(key).unwrap();
    usage[0].limit() - usage[0].remaining()
}

/// Takes until `limiter` has a good many units in hand. Says how many takes that was.
fn make_busy(limiter: &Limiter, observer: &Limiter, key: &str) -> u64 {
    let (before, mut taken) = (charged(observer, key), 0);
    while charged(observer, key) < before + taken + 200 {
        taken += admitted(limiter, key, 100);
    }
    taken
}

fn admitted(limiter: &Limiter, key: &str, tries: u64) -> u64 {
    (0..tries).filter(|_| limiter.take(key, 1).unwrap().allowed()).count() as u64
}

#[test]
fn what_cannot_be_exact_is_an_error() {
    for algorithm in [Policy::token_bucket, Policy::leaky_bucket, Policy::sliding_window, Policy::sliding_log] {
        assert!(config_error(algorithm(5, secs(60)).unwrap().prefetch()).contains("needs a fixed-window"));
    }
    assert!(config_error(Policy::concurrent(5).unwrap().prefetch()).contains("concurrent"));
    assert!(config_error(prefetched(5).block_for(secs(1))).contains("block_for"));
    assert!(config_error(plain(5).block_for(secs(1)).unwrap().prefetch()).contains("block_for"));
}

#[test]
fn a_lone_process_decides_as_a_memory_store_does() {
    let redis = Redis::start();
    for (seed, policy) in [prefetched(20_000), calendar().prefetch().unwrap()].into_iter().enumerate() {
        let (clock, mut random) = (clock(), fastrand::Rng::with_seed(seed as u64));
        let most = policy.settings().limit / 1000;
        let pair = [host(&redis, &clock, policy.clone()), Limiter::new(policy).unwrap().with_store(memory(&clock))];
        for step in 0..6000 {
            let (kind, cost, actual) = (random.u32(..1000), random.u64(..=2 * most), random.u64(..=2 * most));
            if kind == 0 {
                clock.advance(Duration::from_millis(random.u64(..40_000)));
            }
            let [ours, model] = pair.each_ref().map(|limiter| match kind {
                1 => limiter.reset("key").unwrap(),
                2..=3 => limiter.refund("key", cost).unwrap(),
                4..=30 => limiter.peek("key").unwrap(),
                31..=200 => {
                    let reservation = limiter.reserve("key", cost).unwrap();
                    reservation.settle(actual).unwrap();
                    (*reservation).clone()
                }
                _ => limiter.take("key", cost).unwrap(),
            });
            assert_eq!(ours, model, "step {step} of kind {kind}");
        }
    }
}

#[test]
fn a_quiet_key_takes_one_unit_at_a_time() {
    let (redis, clock) = (Redis::start(), clock());
    let (limiter, observer) = (host(&redis, &clock, prefetched(LIMIT)), host(&redis, &clock, plain(LIMIT)));
    for taken in 1..=100 {
        assert_eq!((admitted(&limiter, "key", 1), charged(&observer, "key")), (1, taken));
        clock.advance(Duration::from_millis(50));
    }
}

#[test]
fn a_busy_key_seldom_asks_and_gives_the_rest_back_unprompted() {
    let (redis, clock) = (Redis::start(), clock());
    let (limiter, observer) = (host(&redis, &clock, prefetched(10 * LIMIT)), host(&redis, &clock, plain(10 * LIMIT)));
    assert_eq!(admitted(&limiter, "key", 20_000), 20_000);
    assert!(redis.script_calls() < 200, "{}", redis.script_calls());
    let taken = 20_000 + make_busy(&limiter, &observer, "other");
    drop(limiter);
    eventually(|| charged(&observer, "key") == 20_000);
    eventually(|| charged(&observer, "other") == taken - 20_000);
}

#[test]
fn hosts_admit_nearly_all_of_each_window_and_never_more() {
    let (redis, clock) = (Redis::start(), clock());
    let hosts: Vec<_> = (0..8).map(|_| host(&redis, &clock, prefetched(10_000))).collect();
    for tries in [2000, 300, 2000] {
        let total: u64 = (0..tries).flat_map(|_| &hosts).map(|host| admitted(host, "key", 1)).sum();
        let most = (8 * tries).min(10_000);
        assert!((most * 99 / 100..=most).contains(&total), "{total}");
        clock.advance(secs(60));
    }
}

#[test]
fn a_batch_ends_with_its_window_and_frees_nothing_in_the_next() {
    let redis = Redis::start();
    for policy in [plain(LIMIT), calendar()] {
        let clock = clock();
        let (limiter, observer) =
            (host(&redis, &clock, policy.clone().prefetch().unwrap()), host(&redis, &clock, policy));
        clock.advance(observer.take("key", 1).unwrap().reset_after() - Duration::from_millis(500));
        make_busy(&limiter, &observer, "key");
        clock.advance(Duration::from_millis(500));
        assert!(observer.take("key", LIMIT).unwrap().allowed());
        assert_eq!((admitted(&limiter, "key", 10), charged(&observer, "key")), (0, LIMIT));
    }
}

#[test]
fn a_block_or_a_reset_in_this_process_shows_at_once_through_any_store() {
    let redis = Redis::start();
    for policy in [plain(LIMIT), calendar()] {
        let clock = clock();
        let (limiter, other) = (host(&redis, &clock, policy.clone().prefetch().unwrap()), host(&redis, &clock, policy));
        for (key, setter) in [("own", &limiter), ("other's", &other)] {
            make_busy(&limiter, &other, key);
            assert!(!setter.block(key, secs(5)).unwrap().allowed());
            assert_eq!(admitted(&limiter, key, 10), 0);
            drop(setter.reset(key).unwrap());
            make_busy(&limiter, &other, key);
            drop(setter.reset(key).unwrap());
            assert_eq!((limiter.take(key, 1).unwrap().remaining(), charged(&other, key)), (LIMIT - 1, 1));
        }
    }
}

#[test]
fn a_reset_in_an_unrelated_store_costs_this_one_nothing() {
    let (redis, clock) = (Redis::start(), clock());
    let unrelated = Limiter::new(plain(2000)).unwrap().with_store(redis.store(Some(&clock)));
    let limiter = host(&redis, &clock, prefetched(2000));
    let mut taken = 0;
    for _ in 0..50 {
        taken += admitted(&limiter, "key", 50);
        drop(unrelated.reset("key").unwrap());
    }
    assert_eq!(taken, 2000);
}

#[test]
fn after_a_reset_from_elsewhere_only_the_batch_in_hand_comes_on_top() {
    let redis = Redis::start();
    for (policy, is_aligned) in [(plain(LIMIT), false), (calendar(), true)] {
        let clock = clock();
        let (limiter, observer) =
            (host(&redis, &clock, policy.clone().prefetch().unwrap()), host(&redis, &clock, policy));
        make_busy(&limiter, &observer, "key");
        let before = charged(&observer, "key");
        redis.run::<()>(&["FLUSHALL"]);
        clock.advance(Duration::from_millis(1));
        assert!(observer.take("key", LIMIT).unwrap().allowed());
        clock.advance(secs(1));
        // An aligned window ends when the old one did, and so takes the old batch back.
        let most = if is_aligned { before.min(LIMIT / 32) } else { 0 };
        assert!(admitted(&limiter, "key", most + 100) <= most);
    }
}

#[test]
fn a_lower_limit_of_the_same_name_is_not_served_from_a_higher_ones_batch() {
    let (redis, clock) = (Redis::start(), clock());
    let (high, observer) = (host(&redis, &clock, prefetched(LIMIT)), host(&redis, &clock, plain(LIMIT)));
    let taken = make_busy(&high, &observer, "key");
    let low = Limiter::new(prefetched(taken + 5)).unwrap().with_store(high.store());
    assert_eq!(admitted(&low, "key", 50), 5);
}

#[test]
fn a_stack_is_all_or_nothing() {
    let (redis, clock) = (Redis::start(), clock());
    let user = Policy::token_bucket(100, secs(3600)).unwrap().named("user").unwrap();
    let limiter = host(&redis, &clock, [prefetched(5000), user.clone()]);
    let take = |user: u64| limiter.take([("all", "key"), ("user", &user.to_string())], Cost::Default).unwrap();
    for user in 0..20 {
        assert_eq!((0..150).filter(|_| take(user).allowed()).count(), 100);
    }
    let everybody = Limiter::new(prefetched(5000)).unwrap().with_store(limiter.store());
    assert_eq!(admitted(&everybody, "key", 4000), 3000);
    assert_eq!((take(99).allowed(), take(99).policy()), (false, "all"));
    assert_eq!(charged(&host(&redis, &clock, user), "99"), 0);
}

#[test]
fn a_shadow_refuses_nothing_and_reports_from_the_limit_on() {
    let (redis, clock) = (Redis::start(), clock());
    let limiter = host(&redis, &clock, prefetched(2000).shadow(true));
    for number in 1..=2050 {
        let decision = limiter.take("key", 1).unwrap();
        assert_eq!((decision.allowed(), decision.shadowed()), (true, number > 2000));
    }
}

#[tokio::test]
async fn callers_at_once_fetch_one_batch_and_get_the_whole_limit() {
    let (redis, clock) = (Redis::start(), clock());
    let (limiter, observer) = (host(&redis, &clock, prefetched(LIMIT)), host(&redis, &clock, plain(LIMIT)));
    let at_once = async |count: usize, cost: u64| {
        let takes = futures_util::future::join_all((0..count).map(|_| limiter.take_async("key", cost)));
        takes.await.into_iter().filter(|decision| decision.as_ref().unwrap().allowed()).count()
    };
    assert_eq!(at_once(1, 1).await + at_once(64, 1).await, 65);
    assert!(charged(&observer, "key") <= 3 * 65);
    let mut large = at_once(1500, 100).await;
    assert!(large >= 990, "{large}");
    // The last take's units may have been partly in a batch and partly in Redis.
    for _ in 0..10 {
        large += at_once(1, 100).await;
    }
    assert_eq!(large, 999);
}

#[test]
fn a_batch_whose_caller_has_gone_is_not_lost() {
    let (redis, clock) = (Redis::start(), clock());
    let (limiter, observer) = (host(&redis, &clock, prefetched(LIMIT)), host(&redis, &clock, plain(LIMIT)));
    let taken = admitted(&limiter, "key", 1000);
    redis.run::<()>(&["CLIENT", "PAUSE", "300"]);
    // More than it has in hand, so it asks, and for a batch too.
    let late = limiter.take_ctx(&Context::with_timeout(Duration::from_millis(50)), "key", 1100);
    // It is charged unless it was withdrawn in time.
    eventually(|| [taken + 1100, if late.is_ok() { 0 } else { taken }].contains(&charged(&observer, "key")));
}

#[test]
fn what_cannot_go_back_in_an_outage_does_so_afterwards() {
    let (redis, clock) = (Redis::start(), clock());
    let (limiter, observer) = (host(&redis, &clock, prefetched(LIMIT)), host(&redis, &clock, plain(LIMIT)));
    let taken = make_busy(&limiter, &observer, "key");
    redis.run::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    assert!(limiter.take("other", 1).unwrap().degraded());
    clock.advance(secs(1));
    assert_eq!(admitted(&limiter, "key", 10), 10);
    redis.run::<()>(&["CONFIG", "SET", "maxmemory", "0"]);
    eventually(|| charged(&observer, "key") == taken + 10);
}

#[test]
fn an_outage_goes_on_from_all_that_was_fetched() {
    let (redis, clock) = (Redis::start(), clock());
    let limiter = host(&redis, &clock, prefetched(20_000));
    let taken = make_busy(&limiter, &host(&redis, &clock, plain(20_000)), "key");
    drop(redis);
    assert!((19_000..=20_000).contains(&(taken + admitted(&limiter, "key", 21_000))));
}
