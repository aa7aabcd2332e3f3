//! Seeded property tests: the script and the Rust arithmetic give the very same decisions.

use std::time::Duration;

use fastrand::Rng;
use ratewell::{CalendarUnit, Limiter, OnStoreError, Policy, Result};

use crate::support::{Redis, clock, memory};

const DAY: u64 = 86_400_000_000;

/// Spread evenly over the orders of magnitude, with the top value among them.
fn any_size(rng: &mut Rng, least: u64, most: u64) -> u64 {
    let exponent = rng.f64() * 1.1 * (most as f64 / least as f64).ln();
    ((least as f64 * exponent.exp()) as u64 + rng.u64(..3)).clamp(least, most)
}

fn any_policy(rng: &mut Rng, name: &str, limit: u64, window: u64) -> Result<Policy> {
    let span = Duration::from_micros(window);
    let zone = rng.choice(["UTC", "America/New_York", "Asia/Kathmandu", "Australia/Lord_Howe"]);
    let mut policy = match rng.u8(..8) {
        0 => Policy::token_bucket(limit, span)?,
        1 => Policy::token_bucket(limit, span)?.burst(any_size(rng, 1, (limit * 10).min(1_000_000_000_000)))?,
        2 => Policy::leaky_bucket(limit, span)?,
        3 => Policy::leaky_bucket(limit, span)?.max_delay(Duration::from_micros(rng.u64(1000..=window)))?,
        4 => Policy::fixed_window(limit, span)?,
        5 if rng.bool() => Policy::calendar(
            limit,
            rng.choice([CalendarUnit::Day, CalendarUnit::Week, CalendarUnit::Month]).unwrap(),
            zone,
        )?,
        5 => Policy::fixed_window(limit, span)?.align(zone)?,
        _ => Policy::sliding_window(limit, span)?,
    };
    if rng.u8(..5) == 0 {
        policy = policy.block_for(Duration::from_micros(rng.u64(1000..=window)))?;
    }
    policy.shadow(rng.u8(..8) == 0).named(name)
}

#[test]
fn redis_agrees_with_memory_to_the_microsecond() {
    let redis = Redis::start();
    let (mut allowed, mut refused) = (0, 0);
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let clock = clock();
        let (limit, window) = (any_size(rng, 1, 1_000_000_000_000), any_size(rng, 1000, 1827 * DAY));
        let policies: Vec<_> = ["a", "b", "c"][..rng.usize(1..=3)]
            .iter()
            .map(|name| any_policy(rng, name, limit, window).unwrap())
            .collect();
        let limiter = Limiter::new(policies).unwrap().on_store_error(OnStoreError::Raise);
        let pair = [limiter.clone().with_store(memory(&clock)), limiter.with_store(redis.store(Some(&clock)))];
        let mut reservations = Vec::new();
        for step in 0..50 {
            if rng.bool() {
                clock.advance(Duration::from_micros(any_size(rng, 1, window + window / 2)));
            }
            let cost =
                if rng.bool() { rng.u64(1..=limit) } else { any_size(rng, 1, (limit + 1).min(1_000_000_000_000)) };
            let command: Box<dyn Fn(&Limiter) -> _> = match rng.u8(..20) {
                0 => Box::new(|limiter| limiter.reset("key")),
                1 => {
                    let span = Duration::from_micros(rng.u64(1000..=window));
                    Box::new(move |limiter| limiter.block("key", span))
                }
                2 | 3 => Box::new(|limiter| limiter.refund("key", cost)),
                4..=6 => {
                    reservations.push(pair.each_ref().map(|limiter| limiter.reserve("key", cost).unwrap()));
                    Box::new(|limiter| limiter.peek("key"))
                }
                // A debt during a block would open an aligned window at a time that the script can only estimate.
                7..=9 if !reservations.is_empty() => {
                    let actual = if format!("{:?}", pair[0]).contains("aligned") { 0 } else { rng.u64(..=cost) };
                    reservations
                        .swap_remove(rng.usize(..reservations.len()))
                        .iter()
                        .for_each(|it| it.settle(actual).unwrap());
                    Box::new(|limiter| limiter.peek("key"))
                }
                _ => Box::new(|limiter| limiter.take("key", cost)),
            };
            // A refusal that the Redis store remembers knows only of the policies that refused.
            pair.iter().for_each(|limiter| drop(limiter.peek("key")));
            let [in_memory, in_redis] = pair.each_ref().map(|limiter| command(limiter).unwrap());
            assert_eq!(in_memory, in_redis, "seed {seed}, step {step}, {:?}", pair[0]);
            *(if in_memory.allowed() { &mut allowed } else { &mut refused }) += 1;
        }
    }
    assert!(allowed > 4000 && refused > 4000, "{allowed} allowed, {refused} refused");
}

#[test]
fn retry_after_is_the_first_moment_that_the_cost_fits() {
    for seed in 0..2000 {
        let rng = &mut Rng::with_seed(seed);
        let clock = clock();
        let (limit, window) = (any_size(rng, 1, 1_000_000_000_000), any_size(rng, 1000, 365 * DAY));
        let policy = any_policy(rng, "a", limit, window).unwrap().shadow(false).block_for(Duration::ZERO).unwrap();
        let limiter = Limiter::new(policy).unwrap().with_store(memory(&clock));
        for _ in 0..6 {
            clock.advance(Duration::from_micros(rng.u64(..window / 3)));
            let cost = rng.u64(1..=limit);
            let Some(wait) = limiter.take("key", cost).unwrap().retry_after().filter(|wait| !wait.is_zero()) else {
                continue;
            };
            clock.advance(wait - Duration::from_micros(1));
            assert!(!limiter.take("key", cost).unwrap().allowed(), "seed {seed}: too late");
            clock.advance(Duration::from_micros(1));
            assert!(limiter.take("key", cost).unwrap().allowed(), "seed {seed}: too early");
        }
    }
}
