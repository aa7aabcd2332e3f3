//! What a full table keeps.

use std::time::Duration;

use ratewell::{Limiter, ManualClock, MemoryOptions, MemoryStore, Policy, Store};

use crate::support::{clock, config_error, local_stores, secs};

fn limiter(rate: &str, store: &Store) -> Limiter {
    Limiter::new(rate).unwrap().with_store(store)
}

fn take_each(limiter: &Limiter, prefix: &str, keys: u32, cost: u64) -> usize {
    (0..keys).filter(|key| limiter.take(format!("{prefix}{key}"), cost).unwrap().allowed()).count()
}

#[test]
fn no_live_key_is_forgotten_up_to_the_cap() {
    for max_keys in [1, 63, 1000, 70_000] {
        for store in local_stores(max_keys.into(), &clock()) {
            let limiter = limiter("1/hour", &store);
            assert_eq!(take_each(&limiter, "key", max_keys, 1), max_keys as usize);
            assert_eq!(take_each(&limiter, "key", max_keys, 1), 0);
        }
    }
}

/// Of two shards, one must get more than its share of seven such keys. Then plain keys take all the room that is left.
#[test]
fn long_logs_and_many_slots_are_not_forgotten_while_any_part_of_the_store_has_room() {
    let clock = clock();
    for store in local_stores(32_000, &clock) {
        let logs = Limiter::new(Policy::sliding_log(10_000, secs(3600)).unwrap()).unwrap().with_store(&store);
        let slots = Policy::concurrent(9000).unwrap().lease(secs(3600)).unwrap();
        let (slots, plain) = (Limiter::new(slots).unwrap().with_store(&store), limiter("1/hour", &store));
        let hold_each = || (0..7).map(|key| slots.hold(key, 1000).unwrap()).filter(|hold| hold.allowed());
        let holds: Vec<_> = (0..9).flat_map(|_| hold_each()).collect();
        assert_eq!(take_each(&plain, "key", 490, 1), 490);
        assert_eq!((holds.len(), hold_each().count(), take_each(&plain, "key", 490, 1)), (63, 0, 0));

        // The slots run out unreleased, so their room has to be found.
        clock.advance(secs(3602));
        for _ in 0..9000 {
            clock.advance(Duration::from_millis(1));
            assert_eq!(take_each(&logs, "log", 7, 1), 7);
        }
        assert!((0..7).all(|key| logs.peek(format!("log{key}")).unwrap().remaining() == 1000));

        // Past the cap it evicts, and a small policy loses nothing by that.
        assert_eq!(take_each(&plain, "small", 100, 1), 100);
        assert_eq!((take_each(&logs, "flood", 3000, 1), take_each(&plain, "small", 100, 1)), (3000, 0));
    }
}

#[test]
fn expired_keys_go_before_live_ones() {
    let clock = clock();
    for store in local_stores(1000, &clock) {
        let (brief, lasting) = (limiter("1/second", &store), limiter("1000/hour", &store));
        for batch in 0..10 {
            take_each(&brief, &format!("brief{batch}-"), 50, 1);
            take_each(&lasting, &format!("old{batch}-"), 50, 1);
        }
        clock.advance(Duration::from_millis(1001));
        take_each(&lasting, "new", 500, 1);
        assert_eq!((0..10).map(|batch| take_each(&lasting, &format!("old{batch}-"), 50, 1000)).sum::<usize>(), 0);
    }
}

#[test]
fn the_least_used_go_first() {
    for store in local_stores(1000, &clock()) {
        let limiter = limiter("1000/hour", &store);
        take_each(&limiter, "heavy", 900, 2);
        take_each(&limiter, "light", 20_000, 1);
        assert_eq!(take_each(&limiter, "heavy", 900, 999), 0);
    }
}

#[test]
fn a_flood_frees_no_refused_or_blocked_key() {
    let evictions = ratewell::metrics().evictions;
    for store in local_stores(10_000, &clock()) {
        let limiter = limiter("1/hour", &store);
        assert_eq!(take_each(&limiter, "refused", 200, 1) + take_each(&limiter, "refused", 200, 1), 200);
        drop(limiter.block("blocked", secs(600)).unwrap());
        assert_eq!(take_each(&limiter, "flood", 500_000, 1), 500_000);
        assert_eq!(take_each(&limiter, "refused", 200, 1), 0);
        assert!(!limiter.take("blocked", 1).unwrap().allowed());
        assert_eq!([take_each(&limiter, "new", 1, 1), take_each(&limiter, "new", 1, 1)], [1, 0]);
    }
    assert!(ratewell::metrics().evictions - evictions >= 490_000);
}

#[test]
fn a_flood_of_keys_that_are_refused_in_turn_displaces_only_itself() {
    let clock = clock();
    for store in local_stores(1000, &clock) {
        let limiter = limiter("1/hour", &store);
        let exhaust = |key: &str| {
            clock.advance(Duration::from_micros(1));
            (0..2).filter(|_| limiter.take(key, 1).unwrap().allowed()).count()
        };
        assert_eq!(exhaust("victim"), 1);
        assert_eq!((0..20_000).map(|key| exhaust(&format!("flood{key}"))).sum::<usize>(), 20_000);
        assert_eq!(exhaust("victim"), 0);
    }
}

#[test]
fn max_keys_is_checked() {
    for max_keys in [0, 1_000_000_001] {
        assert!(config_error(MemoryStore::with_options(MemoryOptions { max_keys, clock: None })).contains("max_keys"));
    }
}

#[test]
fn a_stack_does_not_evict_its_own_counters() {
    for store in local_stores(1000, &clock()) {
        take_each(&limiter("2/hour", &store), "half used", 1000, 1);
        let stack = limiter("3/minute; 1000/day", &store);
        assert_eq!((0..100).filter(|_| stack.take("key", 1).unwrap().allowed()).count(), 3);
    }
}

#[test]
fn a_flood_on_one_policy_takes_nothing_from_another() {
    for store in local_stores(5000, &clock()) {
        let (signup, login, daily) = (limiter("3/hour", &store), limiter("5/15m", &store), limiter("1000/day", &store));
        assert!(daily.take("customer", 300).unwrap().allowed());
        take_each(&signup, "flood", 6000, 1);
        let mut guesses = 0;
        for round in 0..10 {
            take_each(&signup, &format!("flood{round}-"), 500, 1);
            guesses += take_each(&login, "account", 200, 1);
        }
        assert_eq!((guesses, daily.peek("customer").unwrap().remaining()), (1000, 700));
    }
}

#[test]
fn two_floods_end_up_with_half_each() {
    for store in local_stores(2000, &clock()) {
        let (first, second) = (limiter("2/hour", &store), limiter("1000/day", &store));
        take_each(&first, "key", 4000, 1);
        take_each(&second, "key", 4000, 1);
        let kept = (0..4000).filter(|key| first.peek(format!("key{key}")).unwrap().remaining() == 1).count();
        assert!((980..=1020).contains(&kept), "{kept}");
    }
}

#[test]
fn a_memory_store_grows_with_its_keys_from_a_few_kilobytes() {
    let store = MemoryStore::new();
    let limiter = limiter("10/hour", &store.clone().into());
    take_each(&limiter, "key", 10, 1);
    assert!((1000..10_000).contains(&store.memory_bytes()), "{}", store.memory_bytes());
    assert_eq!(take_each(&limiter, "key", 20_000, 10), 19_990);
    assert_eq!(take_each(&limiter, "key", 20_000, 10), 0);
    assert!((20_000 * 44..20_000 * 100).contains(&store.memory_bytes()), "{}", store.memory_bytes());
}

fn log(limit: u64, store: &Store) -> Limiter {
    Limiter::new(Policy::sliding_log(limit, secs(3600)).unwrap()).unwrap().with_store(store)
}

/// How many of `takes` are admitted, a millisecond apart, so that each has an entry of its own.
fn take_in_turn(limiter: &Limiter, key: &str, takes: u32, clock: &ManualClock) -> usize {
    let take = |_: &u32| {
        clock.advance(Duration::from_millis(1));
        limiter.take(key, 1).unwrap().allowed()
    };
    (0..takes).filter(take).count()
}

#[test]
fn the_longest_log_fits_in_the_room_that_the_manual_gives_it_and_hands_that_on() {
    let clock = clock();
    for store in local_stores(5002, &clock) {
        assert_eq!(take_in_turn(&log(10_000, &store), "key", 10_100, &clock), 10_000);
        clock.advance(secs(3600));
        let limiter = limiter("1/hour", &store);
        assert_eq!([take_each(&limiter, "key", 5002, 1), take_each(&limiter, "key", 5002, 1)], [5002, 0]);
    }
}

#[test]
fn logs_count_toward_their_policys_share_and_are_given_up_whole() {
    let clock = clock();
    for store in local_stores(1000, &clock) {
        let (login, log) = (limiter("1/hour", &store), log(100, &store));
        take_each(&login, "account", 300, 1);
        assert!((0..100).all(|key| take_in_turn(&log, &key.to_string(), 90, &clock) == 90));
        assert_eq!(take_each(&login, "account", 300, 1), 0);
        let left: Vec<_> = (0..100).map(|key| log.peek(key.to_string()).unwrap().remaining()).collect();
        assert!(left.iter().all(|left| [10, 100].contains(left)), "{left:?}");
        assert_eq!(left.iter().filter(|left| **left == 10).count(), 700 / 46);
    }
}
