//! One Rust contestant: `ratewell-bench NAME SIZE THREADS`. It takes turns as `Program` in turns.py describes.
//!
//! `ratewell-bench memory` prints how a default store grows, and `ratewell-bench hello` is a web server.

mod hello;

use std::error::Error;
use std::hint::black_box;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use ratewell::{Gate, Limiter, MemoryStore, Policy, Request};
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const HOUR: Duration = Duration::from_hours(1);
const LIMIT: u32 = 1_000_000_000;
/// The clock is read once in this many takes.
const STRIDE: usize = 1000;

/// Each thread has a core, and walks the inputs from a place of its own, starting `done` takes in.
fn turn(
    span: Duration,
    threads: usize,
    done: usize,
    inputs: &[String],
    admits: &(impl Fn(&String) -> bool + Sync),
) -> usize {
    let (start, cores) = (Instant::now(), core_affinity::get_core_ids().unwrap());
    let walk = |thread: usize| {
        // Left to the scheduler, new threads may share a core for much of a turn, and never contend.
        assert!(core_affinity::set_for_current(cores[thread]));
        let first = (done + thread * inputs.len()) / threads % inputs.len() / STRIDE;
        let chunks = inputs.chunks(STRIDE).cycle().skip(first).take_while(|_| start.elapsed() < span);
        chunks.flatten().inspect(|input| assert!(admits(black_box(input)))).fold(0, |count, _| count + 1)
    };
    std::thread::scope(|scope| {
        let walkers: Vec<_> = (0..threads).map(|thread| scope.spawn(move || walk(thread))).collect();
        walkers.into_iter().map(|walker| walker.join().unwrap()).sum()
    })
}

fn latencies(inputs: &[String], admits: impl Fn(&String) -> bool) -> Value {
    let timed = |input| {
        let start = Instant::now();
        black_box(admits(input));
        start.elapsed().as_secs_f64()
    };
    let mut latencies: Vec<_> = inputs.iter().cycle().take(1_000_000).map(timed).collect();
    latencies.sort_by(f64::total_cmp);
    json!({ "p50": latencies[500_000], "p99": latencies[990_000] })
}

fn compete(threads: usize, inputs: &[String], admits: impl Fn(&String) -> bool + Sync) -> Result<()> {
    inputs.iter().for_each(|input| assert!(admits(input)));
    let mut done = 0;
    for line in std::io::stdin().lines() {
        let answer = match line?.as_str() {
            "latencies" => latencies(inputs, &admits),
            seconds => {
                let start = Instant::now();
                let count = turn(Duration::from_secs_f64(seconds.parse()?), threads, done, inputs, &admits);
                done += count;
                json!({ "count": count, "seconds": start.elapsed().as_secs_f64() })
            }
        };
        println!("{answer}");
    }
    Ok(())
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

fn policy(algorithm: &str) -> Result<Policy> {
    let limit = LIMIT.into();
    Ok(match algorithm {
        // It refills slowly, as governor's does here, so that all the keys stay live.
        "token_bucket" => Policy::token_bucket(1, Duration::from_secs(1))?.burst(limit)?,
        "leaky_bucket" => Policy::leaky_bucket(limit, HOUR)?,
        "sliding_window" => Policy::sliding_window(limit, HOUR)?,
        "fixed_window" => Policy::fixed_window(limit, HOUR)?,
        _ => return Err(format!("no contestant is named {algorithm}").into()),
    })
}

fn enter(name: &str, size: usize, threads: usize) -> Result<()> {
    let keys: Vec<_> = (0..size).map(|number| format!("user:{number}")).collect();
    match name {
        "governor" => {
            let quota = governor::Quota::per_second(NonZeroU32::MIN).allow_burst(NonZeroU32::new(LIMIT).unwrap());
            let limiter = governor::RateLimiter::keyed(quota);
            compete(threads, &keys, |key| limiter.check_key(key).is_ok())
        }
        "routes" => {
            let route = |number| {
                format!("- {{path: /api/r{number}, rate_limit: {{enable: true, limit: {LIMIT}, window: 1h}}}}\n")
            };
            let gate = Gate::from_yaml(&format!("routes:\n{}", (0..size).map(route).collect::<String>()))?;
            let paths: Vec<_> = (0..10_000).map(|number| format!("/api/r{}/item", number % size)).collect();
            compete(threads, &paths, |path| gate.check(&Request::new("GET", path).peer("203.0.113.7")).allowed())
        }
        _ => {
            let limiter = match name.strip_suffix(", default store") {
                Some(algorithm) => Limiter::new(policy(algorithm)?)?,
                None => Limiter::new(policy(name)?)?.with_store(MemoryStore::new()),
            };
            // The whole decision is kept, so that the compiler cannot leave any of it unmade.
            compete(threads, &keys, |key| black_box(&limiter.take(key, 1)).as_ref().is_ok_and(|it| it.allowed()))
        }
    }
}

fn main() -> Result<()> {
    match &*std::env::args().skip(1).collect::<Vec<_>>() {
        [name, size, threads] => enter(name, size.parse()?, threads.parse()?)?,
        [name] if name == "memory" => println!("{}", memory()?),
        [name] if name == "hello" => hello::serve()?,
        _ => return Err("the arguments are NAME SIZE THREADS, memory, or hello".into()),
    }
    Ok(())
}
