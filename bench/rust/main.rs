//! One sample of one Rust contestant: `ratewell-bench SECONDS NAME SIZE THREADS`. It prints JSON.

use std::hint::black_box;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use ratewell::{Gate, Limiter, Policy, Request};
use serde_json::{Value, json};

const HOUR: Duration = Duration::from_hours(1);
const LIMIT: u32 = 1_000_000_000;

/// Each thread walks the inputs from a place of its own.
fn measure(seconds: f64, threads: usize, inputs: &[String], admits: impl Fn(&String) -> bool + Sync) -> Value {
    inputs.iter().for_each(|input| assert!(admits(input)));
    let walk = |thread: usize| {
        let mut chunks = inputs.chunks(1000).cycle().skip(thread * inputs.len() / 1000 / threads);
        let (start, mut count) = (Instant::now(), 0);
        while start.elapsed().as_secs_f64() < seconds
            && let Some(chunk) = chunks.next()
        {
            chunk.iter().for_each(|input| assert!(admits(black_box(input))));
            count += chunk.len();
        }
        count as f64 / start.elapsed().as_secs_f64()
    };
    let rate: f64 = std::thread::scope(|scope| {
        let walkers: Vec<_> = (0..threads).map(|thread| scope.spawn(move || walk(thread))).collect();
        walkers.into_iter().map(|walker| walker.join().unwrap()).sum()
    });
    let timed = |input| {
        let start = Instant::now();
        black_box(admits(input));
        start.elapsed().as_secs_f64()
    };
    let mut latencies: Vec<_> = inputs.iter().cycle().take(1_000_000).map(timed).collect();
    latencies.sort_by(f64::total_cmp);
    json!({ "rate": rate, "p50": latencies[500_000], "p99": latencies[990_000] })
}

fn resident_bytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let sizes = status.lines().filter_map(|line| line.strip_prefix("RssAnon:").or(line.strip_prefix("RssShmem:")));
    sizes.map(|size| size.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024).sum()
}

/// The memory that a default store has taken after each number of distinct keys.
fn memory() -> ratewell::Result<Value> {
    let (before, limiter, mut next) = (resident_bytes(), Limiter::new("10/hour")?, 0);
    let mut grow = |keys: u64| {
        (std::mem::replace(&mut next, keys)..keys)
            .for_each(|key| assert!(limiter.take(key.to_string(), 1).unwrap().allowed()));
        (keys.to_string(), json!(resident_bytes() - before))
    };
    Ok([100, 1_000_000, 2_000_000, 10_000_000].map(&mut grow).into_iter().collect())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [seconds, name, size, threads] = &*arguments else { return Err("SECONDS NAME SIZE THREADS".into()) };
    let (seconds, size, threads) = (seconds.parse()?, size.parse::<usize>()?, threads.parse()?);
    let keys: Vec<_> = (0..size).map(|number| format!("user:{number}")).collect();
    let figures = match name.as_str() {
        "memory" => memory()?,
        "governor" => {
            let quota = governor::Quota::per_second(NonZeroU32::MIN).allow_burst(NonZeroU32::new(LIMIT).unwrap());
            let limiter = governor::RateLimiter::keyed(quota);
            measure(seconds, threads, &keys, |key| limiter.check_key(key).is_ok())
        }
        "routes" => {
            let route = |number| {
                format!("- {{path: /api/r{number}, rate_limit: {{enable: true, limit: {LIMIT}, window: 1h}}}}\n")
            };
            let gate = Gate::from_yaml(&format!("routes:\n{}", (0..size).map(route).collect::<String>()))?;
            let paths: Vec<_> = (0..10_000).map(|number| format!("/api/r{}/item", number % size)).collect();
            measure(seconds, threads, &paths, |path| {
                gate.check(&Request::new("GET", path).peer("203.0.113.7")).allowed()
            })
        }
        algorithm => {
            let policy = match algorithm {
                // It refills slowly, as governor's does here, so that all the keys stay live.
                "token_bucket" => |limit, _| Policy::token_bucket(1, Duration::from_secs(1))?.burst(limit),
                "leaky_bucket" => Policy::leaky_bucket,
                "sliding_window" => Policy::sliding_window,
                _ => Policy::fixed_window,
            };
            let limiter = Limiter::new(policy(LIMIT.into(), HOUR)?)?;
            // The whole decision is kept, so that the compiler cannot leave any of it unmade.
            measure(seconds, threads, &keys, |key| black_box(limiter.take(key, 1)).is_ok_and(|it| it.allowed()))
        }
    };
    println!("{figures}");
    Ok(())
}
