//! Seeded property tests: the script and the Rust arithmetic give the very same decisions, and those of naive models.

use std::cell::Cell;
use std::collections::HashSet;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestCaseResult, TestRunner};
use ratewell::{CalendarUnit, Decision, Hold, Limiter, ManualClock, OnStoreError, Policy, Result};

use crate::support::{Redis, clock, memory, secs};

const DAY: u64 = 86_400_000_000;
const MOST_UNITS: u64 = 1_000_000_000_000;

#[track_caller]
fn check<S: Strategy>(cases: u32, strategy: S, property: impl Fn(S::Value) -> TestCaseResult) {
    let config = Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    if let Err(failure) = TestRunner::new(config).run(&strategy, property) {
        panic!("{failure}");
    }
}

/// Spread evenly over the orders of magnitude, with the top value among them.
fn sizes(least: u64, most: u64) -> impl Strategy<Value = u64> {
    let orders = 1.1 * (most as f64 / least as f64).ln();
    (0.0..orders, 0..3_u64).prop_map(move |(order, odd)| ((least as f64 * order.exp()) as u64 + odd).min(most))
}

fn policies(limit: u64, window: u64) -> impl Strategy<Value = Policy> {
    let zones = select(&["UTC", "America/New_York", "Asia/Kathmandu", "Australia/Lord_Howe"]);
    let units = select(&[CalendarUnit::Day, CalendarUnit::Week, CalendarUnit::Month]);
    let extras = (0..8_u8, 0..8_u8, 0..8_u8);
    (0..11_u8, sizes(1, (limit * 10).clamp(2, MOST_UNITS)), 1000..=window, zones, units, extras).prop_map(
        move |(kind, burst, part, zone, unit, (blocks, shadow, usual_cost))| {
            let (span, part) = (Duration::from_micros(window), Duration::from_micros(part));
            let make = || -> Result<Policy> {
                let policy = match kind {
                    0 => Policy::token_bucket(limit, span)?,
                    1 => Policy::token_bucket(limit, span)?.burst(burst)?,
                    2 => Policy::leaky_bucket(limit, span)?,
                    3 => Policy::leaky_bucket(limit, span)?.max_delay(part)?,
                    4 => Policy::fixed_window(limit, span)?,
                    5 => Policy::fixed_window(limit, span)?.align(Some(zone))?,
                    6 => Policy::calendar(limit, unit, Some(zone))?,
                    7 | 8 => Policy::sliding_window(limit, span)?,
                    _ => Policy::sliding_log(limit.min(10_000), span)?,
                };
                let policy = match blocks {
                    0..5 => policy,
                    5 => policy.block_for(part)?,
                    _ => policy.block_for(part)?.count_failures([])?,
                };
                policy.shadow(shadow == 7).cost([1, 1, 1, 1, 1, 0, 2, 3][usize::from(usual_cost)])
            };
            make().unwrap()
        },
    )
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Take(u64),
    Pause(u64),
    Settle(Index, u64),
    Release(Index),
    Refund(u64),
    Block(u64),
    Reset,
}

fn steps(limit: u64, window: u64) -> impl Strategy<Value = Vec<Step>> {
    let costs = move || prop_oneof![0..=limit, 0..=limit / 4 + 1, sizes(1, (limit + 2).min(MOST_UNITS))];
    let step = prop_oneof![
        14 => costs().prop_map(Step::Take),
        7 => prop_oneof![sizes(1, window + window / 2), 0..window / 2, Just(window)].prop_map(Step::Pause),
        5 => (any::<Index>(), prop_oneof![Just(0), costs()]).prop_map(|(which, actual)| Step::Settle(which, actual)),
        3 => any::<Index>().prop_map(Step::Release),
        2 => costs().prop_map(Step::Refund),
        1 => (1000..=window).prop_map(Step::Block),
        1 => Just(Step::Reset),
    ];
    vec(step, 0..60)
}

/// One limiter on memory and on Redis, which must agree on all that they are asked.
struct Twins {
    clock: ManualClock,
    limiters: [Limiter; 2],
    /// The admitted takes.
    holds: Vec<[Hold; 2]>,
}

impl Twins {
    fn new(redis: &Redis, policies: &[Policy]) -> Self {
        let named = policies.iter().zip(["a", "b", "c"]).map(|(policy, name)| policy.clone().named(name).unwrap());
        let (clock, named) = (clock(), named.collect::<Vec<_>>());
        let limiters = [memory(&clock), redis.store(Some(&clock))]
            .map(|store| Limiter::new(named.clone()).unwrap().on_store_error(OnStoreError::Raise).with_store(store));
        Self { clock, limiters, holds: Vec::new() }
    }

    fn now(&self) -> u64 {
        self.clock.now().as_micros() as u64
    }

    fn agreed<T: PartialEq + std::fmt::Debug>(&self, ask: impl Fn(&Limiter) -> Result<T>) -> T {
        let [in_memory, in_redis] = self.limiters.each_ref().map(|limiter| ask(limiter).unwrap());
        assert_eq!(in_memory, in_redis);
        in_memory
    }

    /// The decision of a take. After any step, every policy's usage is compared too.
    fn perform(&mut self, step: Step) -> Option<Decision> {
        let (mut decision, count) = (None, self.holds.len());
        match step {
            Step::Take(cost) => {
                let holds = self.limiters.each_ref().map(|limiter| limiter.hold("key", cost).unwrap());
                assert_eq!(**holds[0], **holds[1]);
                decision = Some(Decision::clone(&holds[0]));
                self.holds.extend(holds[0].allowed().then_some(holds));
            }
            Step::Pause(micros) => self.clock.advance(Duration::from_micros(micros)),
            Step::Settle(..) | Step::Release(_) if count == 0 => {}
            Step::Settle(which, actual) => which.get(&self.holds).iter().for_each(|hold| hold.settle(actual).unwrap()),
            Step::Release(which) => which.get(&self.holds).iter().for_each(Hold::release),
            Step::Refund(units) => drop(self.agreed(|limiter| limiter.refund("key", units))),
            Step::Block(micros) => drop(self.agreed(|limiter| limiter.block("key", Duration::from_micros(micros)))),
            Step::Reset => drop(self.agreed(|limiter| limiter.reset("key"))),
        }
        self.agreed(|limiter| limiter.usage("key"));
        decision
    }

    fn remaining(&self) -> u64 {
        self.agreed(|limiter| limiter.peek("key")).remaining()
    }
}

#[test]
fn redis_agrees_with_memory_to_the_microsecond() {
    let redis = Redis::start();
    let limits = prop_oneof![1 => Just(0), 10 => 1..12_u64, 20 => sizes(1, MOST_UNITS)];
    let cases = (limits, sizes(1000, 1827 * DAY))
        .prop_flat_map(|(limit, window)| (vec(policies(limit, window), 1..=3), steps(limit, window)));
    let counts = [Cell::new(0), Cell::new(0)];
    check(400, cases, |(policies, steps)| {
        let mut twins = Twins::new(&redis, &policies);
        for decision in steps.into_iter().filter_map(|step| twins.perform(step)) {
            counts[usize::from(decision.allowed())].update(|count| count + 1);
        }
        Ok(())
    });
    assert!(counts.iter().all(|count| count.get() > 1000), "refused and allowed: {counts:?}");
}

#[test]
fn debt_in_a_long_block_belongs_to_the_month_in_which_it_is_run_up() {
    let redis = Redis::start();
    let mut twins = Twins::new(&redis, &[Policy::calendar(10, CalendarUnit::Month, Some("UTC")).unwrap()]);
    twins.perform(Step::Take(1));
    twins.perform(Step::Block(100 * DAY));
    twins.holds[0].iter().for_each(|hold| hold.settle(50).unwrap());
    assert_eq!(twins.agreed(|limiter| limiter.peek("key")).retry_after(), Some(secs(100 * 86_400)));
    twins.perform(Step::Pause(100 * DAY));
    assert_eq!(twins.remaining(), 10);
}

#[test]
fn a_sliding_log_is_a_list_of_the_last_windows_takes() {
    const WINDOW: u64 = 60_000_000;
    let redis = Redis::start();
    check(100, (1..30_u64).prop_flat_map(|limit| (Just(limit), steps(limit, WINDOW))), |(limit, steps)| {
        let mut twins = Twins::new(&redis, &[Policy::sliding_log(limit, Duration::from_micros(WINDOW)).unwrap()]);
        // When each charge ends and its units; and for each unsettled take, which charge it is.
        let (mut charges, mut takes) = (Vec::<(u64, u64)>::new(), Vec::new());
        let used_at =
            |charges: &[(u64, u64)], at: u64| charges.iter().filter(|it| it.0 > at).map(|it| it.1).sum::<u64>();
        for step in steps.into_iter().filter(|step| matches!(step, Step::Take(_) | Step::Pause(_) | Step::Settle(..))) {
            let (decision, now) = (twins.perform(step), twins.now());
            match (step, decision) {
                (Step::Take(cost), Some(decision)) => {
                    let moments = std::iter::once(now).chain(charges.iter().map(|it| it.0).filter(|end| *end > now));
                    let fits_at = moments.filter(|at| cost == 0 || used_at(&charges, *at) + cost <= limit).min();
                    prop_assert_eq!(decision.retry_after(), fits_at.map(|at| Duration::from_micros(at - now)));
                    prop_assert_eq!(decision.allowed(), fits_at == Some(now));
                    if decision.allowed() {
                        takes.push(Some(charges.len()));
                        charges.push((now + WINDOW, cost));
                    }
                }
                (Step::Settle(which, actual), _) if !takes.is_empty() => {
                    if let Some(index) = which.get_mut(&mut takes).take() {
                        let more = actual.saturating_sub(charges[index].1);
                        charges[index].1 = actual - more;
                        charges.push((now + WINDOW, more));
                    }
                }
                _ => {}
            }
            prop_assert_eq!(twins.remaining(), limit.saturating_sub(used_at(&charges, now)));
        }
        Ok(())
    });
}

#[test]
fn slots_are_a_list_of_the_holders_whose_leases_run() {
    const LEASE: u64 = DAY;
    let redis = Redis::start();
    let cases = (0..12_u64).prop_flat_map(|limit| (Just(limit), steps(limit, LEASE)));
    check(100, cases, |(limit, steps)| {
        let policy = Policy::concurrent(limit).unwrap().lease(Duration::from_micros(LEASE)).unwrap();
        let mut twins = Twins::new(&redis, &[policy]);
        let (mut holders, mut blocked_until) = (Vec::<(u64, u64)>::new(), 0);
        for step in steps {
            let (decision, now) = (twins.perform(step), twins.now());
            let held = |holders: &[(u64, u64)]| holders.iter().filter(|it| it.0 > now).map(|it| it.1).sum::<u64>();
            match (step, decision) {
                (Step::Take(slots), Some(decision)) => {
                    let fits = limit > 0 && now >= blocked_until && held(&holders) + slots <= limit;
                    prop_assert_eq!(decision.allowed(), fits);
                    holders.extend(fits.then_some((now + LEASE, slots)));
                }
                (Step::Release(which), _) if !holders.is_empty() => which.get_mut(&mut holders).1 = 0,
                (Step::Block(span), _) => blocked_until = blocked_until.max(now + span),
                (Step::Reset, _) => {
                    holders.iter_mut().for_each(|holder| holder.1 = 0);
                    blocked_until = 0;
                }
                _ => {}
            }
            prop_assert_eq!(twins.remaining(), if now < blocked_until { 0 } else { limit - held(&holders) });
        }
        Ok(())
    });
}

#[test]
fn successes_in_flight_lift_their_lockout_on_both_stores() {
    let redis = Redis::start();
    for algorithm in [Policy::token_bucket, Policy::fixed_window, Policy::sliding_window, Policy::sliding_log] {
        let login = algorithm(5, secs(3600)).unwrap().count_failures([]).unwrap().block_for(secs(7200)).unwrap();
        for successes in [0, 1, 5] {
            let mut twins = Twins::new(&redis, std::slice::from_ref(&login));
            for step in [Step::Take(1), Step::Pause(1000)].repeat(8) {
                twins.perform(step);
            }
            assert!(twins.agreed(|limiter| limiter.peek("key")).retry_after() > Some(secs(7199)));
            twins.holds[..successes].iter().flatten().for_each(|hold| hold.settle(0).unwrap());
            assert_eq!(twins.remaining(), successes as u64, "{login}");
            assert_eq!(twins.perform(Step::Take(1)).unwrap().allowed(), successes > 0, "{login}");
        }
    }
}

#[test]
fn a_long_log_is_corrected_from_the_nearer_end_and_expires() {
    let redis = Redis::start();
    let mut twins = Twins::new(&redis, &[Policy::sliding_log(2500, secs(60)).unwrap()]);
    for number in 0..2500 {
        twins.clock.advance(Duration::from_micros(1));
        match number {
            0 | 1100 | 1300 | 2490 => assert!(twins.perform(Step::Take(1)).unwrap().allowed()),
            _ => assert!(twins.agreed(|limiter| limiter.take("key", 1)).allowed()),
        }
    }
    let key = redis.run::<Vec<String>>(&["KEYS", "*sliding-log*"]).remove(0);
    let lines = || redis.run::<HashSet<Vec<u8>>>(&["LRANGE", &key, "0", "-1"]);
    let rewritten = [0, 1, 2, 3].map(|which| {
        let before = lines();
        twins.holds[which].iter().for_each(|hold| hold.settle(0).unwrap());
        lines().difference(&before).count()
    });
    assert_eq!((rewritten, lines().len()), ([0, 1099, 1199, 9], 2496));
    for (cost, last_to_end) in [(1004, 1000), (1204, 1201), (2404, 2402)] {
        let refusal = twins.perform(Step::Take(cost)).unwrap();
        let wait = secs(60) - Duration::from_micros(2499 - last_to_end);
        assert_eq!((refusal.remaining(), refusal.retry_after()), (4, Some(wait)));
    }
    assert!(redis.run::<i64>(&["PTTL", &key]) > 0);
}

#[test]
fn a_key_of_another_kind_fails_its_stack_and_charges_nothing() {
    let redis = Redis::start();
    for policy in [Policy::sliding_log(5, secs(60)), Policy::concurrent(5), Policy::token_bucket(5, secs(60))] {
        let twins = Twins::new(&redis, &[Policy::fixed_window(5, secs(60)).unwrap(), policy.unwrap()]);
        let limiter = &twins.limiters[1];
        redis.run::<()>(&["FLUSHALL"]);
        let _hold = limiter.hold("key", 1).unwrap();
        let key = redis.run::<Vec<String>>(&["KEYS", "*}:b:*"]).remove(0);
        for write in [&["HSET", &key, "some", "thing"][..], &["RPUSH", &key, "something"], &["SET", &key, "something"]]
        {
            redis.run::<()>(&["FLUSHALL"]);
            redis.run::<()>(write);
            let error = limiter.hold("key", 1).unwrap_err();
            assert!(error.to_string().contains("is not a counter"), "{write:?}: {error}");
            assert_eq!(redis.run::<u64>(&["DBSIZE"]), 1);
        }
    }
}

#[test]
fn a_redis_that_is_too_old_says_so() {
    let redis = Redis::start();
    // Up to version 6, this makes it run scripts as version 4 does. Later ones cannot.
    if redis.run::<Vec<String>>(&["CONFIG", "GET", "lua-replicate-commands"]).is_empty() {
        return redis.store(None).ping().unwrap();
    }
    redis.run::<()>(&["CONFIG", "SET", "lua-replicate-commands", "no"]);
    assert!(redis.store(None).ping().unwrap_err().to_string().contains("needs Redis 5 or later"));
}
