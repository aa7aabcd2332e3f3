//! Slots on the real clock: their leases, and what becomes of them when calls or Redis go wrong.

use std::future::poll_fn;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::task::Poll;
use std::thread;
use std::time::Duration;

use ratewell::{Cost, Hold, Limiter, MemoryStore, Policy, RedisOptions, RedisStore, Store};

use crate::support::{Redis, config_error, eventually, secs, unique};

fn slots(limit: u64, lease: Duration, store: impl Into<Store>) -> Limiter {
    let policy = Policy::concurrent(limit).unwrap().lease(lease).unwrap().named("slots").unwrap();
    Limiter::new(policy).unwrap().with_store(store)
}

/// Holds until it is refused.
fn fill(limiter: &Limiter) -> Vec<Hold> {
    (0..20).map(|_| limiter.hold("key", 1).unwrap()).take_while(|hold| hold.allowed()).collect()
}

fn held_in(redis: &Redis) -> u64 {
    redis.run::<Vec<String>>(&["KEYS", "*concurrent*"]).iter().map(|key| redis.run::<u64>(&["ZCARD", key])).sum()
}

/// A way to Redis that can be cut, or made to lose the answers.
struct Wire {
    store: Store,
    is_cut: Arc<AtomicBool>,
    is_mute: Arc<AtomicBool>,
}

impl Wire {
    fn to(redis: &Redis, timeout: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut options = RedisOptions::default();
        (options.prefix, options.timeout) = (unique("test"), timeout);
        let store = RedisStore::with_options(&format!("redis://{}", listener.local_addr().unwrap()), options).unwrap();
        let wire = Self { store: store.into(), is_cut: Arc::default(), is_mute: Arc::default() };
        let (server, is_cut, is_mute) = (redis.url.replace("redis://", ""), wire.is_cut.clone(), wire.is_mute.clone());
        thread::spawn(move || -> io::Result<()> {
            loop {
                let ends = [listener.accept()?.0, TcpStream::connect(&server)?];
                for is_answer in [false, true] {
                    let (from, to) = (usize::from(is_answer), usize::from(!is_answer));
                    let (mut from, mut to) = (ends[from].try_clone()?, ends[to].try_clone()?);
                    let (is_cut, is_mute, mut bytes) = (is_cut.clone(), is_mute.clone(), [0; 4096]);
                    thread::spawn(move || {
                        while let (Ok(len @ 1..), false) = (from.read(&mut bytes), is_cut.load(SeqCst)) {
                            if !(is_answer && is_mute.load(SeqCst)) {
                                let _ = to.write_all(&bytes[..len]);
                            }
                        }
                        to.shutdown(Shutdown::Both)
                    });
                }
            }
        });
        // The first call sends the script, and takes a second round trip.
        eventually(|| wire.store.ping().is_ok());
        wire
    }
}

#[test]
fn only_hold_takes_slots() {
    let limiter = slots(1, secs(30), MemoryStore::new());
    let errors = [limiter.take("key", 1), limiter.wait("key", 1, None)].map(config_error);
    assert!(errors.iter().chain([&config_error(limiter.reserve("key", 1))]).all(|error| error.contains("hold")));
    assert!(config_error(Policy::concurrent(10_001)).contains("10,000"));
    assert!(config_error(Policy::fixed_window(1, secs(1)).unwrap().lease(secs(1))).contains("concurrent"));
    assert!(config_error(Policy::concurrent(1).unwrap().count_failures([200])).contains("failures"));
}

#[test]
fn a_holder_whose_thread_is_busy_keeps_its_slot_past_the_lease() {
    let redis = Redis::start();
    let limiters = [MemoryStore::new().into(), redis.store(None)].map(|store| slots(1, secs(2), store));
    let holds = limiters.each_ref().map(fill);
    thread::sleep(secs(3));
    assert!(limiters.iter().all(|limiter| limiter.peek("key").unwrap().remaining() == 0));
    drop(holds);
    assert!(limiters.iter().all(|limiter| fill(limiter).len() == 1));
}

#[test]
fn threads_that_wait_for_slots_never_have_more_than_the_cap() {
    let redis = Redis::start();
    for store in [MemoryStore::new().into(), redis.store(None)] {
        let (limiter, inside, most) = (slots(3, secs(30), store), AtomicU64::new(0), AtomicU64::new(0));
        let work = || {
            for _ in 0..15 {
                let hold = limiter.hold_within("key", 1, secs(60)).unwrap();
                assert!(hold.allowed());
                most.fetch_max(inside.fetch_add(1, SeqCst) + 1, SeqCst);
                thread::sleep(Duration::from_millis(2));
                inside.fetch_sub(1, SeqCst);
            }
        };
        thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(work))));
        assert!((2..=3).contains(&most.load(SeqCst)), "{most:?}");
        assert_eq!(limiter.peek("key").unwrap().remaining(), 3);
    }
}

#[tokio::test]
async fn a_hold_that_is_cancelled_after_redis_granted_it_is_released() {
    let redis = Redis::start();
    let limiter = slots(1, secs(3600), redis.store(None));
    {
        let mut holding = pin!(limiter.hold_async("key", 1));
        if poll_fn(|context| Poll::Ready(holding.as_mut().poll(context))).await.is_pending() {
            eventually(|| held_in(&redis) == 1);
        }
    }
    eventually(|| held_in(&redis) == 0);
}

#[test]
fn a_slot_whose_grant_was_never_heard_of_is_released() {
    let redis = Redis::start();
    let wire = Wire::to(&redis, secs(1));
    let limiter = slots(1, secs(3600), &wire.store).on_store_error(ratewell::OnStoreError::Deny);
    eventually(|| !limiter.peek("key").unwrap().degraded());
    redis.run::<()>(&["CONFIG", "RESETSTAT"]);
    wire.is_mute.store(true, SeqCst);
    assert!(!limiter.hold("key", 1).unwrap().allowed());
    wire.is_mute.store(false, SeqCst);
    eventually(|| redis.run::<String>(&["INFO", "commandstats"]).contains("cmdstat_zadd") && held_in(&redis) == 0);
}

#[test]
fn the_cap_holds_through_an_outage() {
    let redis = Redis::start();
    let wire = Wire::to(&redis, secs(10));
    let limiter = slots(3, secs(3600), &wire.store);
    let before = [(); 2].map(|()| limiter.hold("key", 1).unwrap());
    assert_eq!(held_in(&redis), 2);

    wire.is_cut.store(true, SeqCst);
    let mut during = fill(&limiter);
    assert!(during.len() == 1 && during[0].degraded());
    before.iter().for_each(Hold::release);
    during.extend(fill(&limiter));
    assert_eq!(during.len(), 3);
    during.pop();
    let last = limiter.hold("key", 1).unwrap();

    // Redis hears of the two releases that it missed, and of the three holders.
    wire.is_cut.store(false, SeqCst);
    eventually(|| {
        let hold = limiter.hold("key", 1).unwrap();
        assert!(!hold.allowed());
        !hold.degraded() && held_in(&redis) == 3
    });
    drop(during);
    eventually(|| held_in(&redis) == 1);
    last.release();
    eventually(|| held_in(&redis) == 0);
}

#[test]
fn a_redis_that_has_forgotten_the_holders_is_told_again() {
    let redis = Redis::start();
    let limiter = Limiter::new(Policy::concurrent(2).unwrap()).unwrap().with_store(redis.store(None));
    let holds = fill(&limiter);
    redis.run::<()>(&["FLUSHALL"]);
    eventually(|| limiter.usage("key").unwrap()[0].remaining() == 0);
    assert_eq!((holds.len(), limiter.hold("key", Cost::Default).unwrap().allowed()), (2, false));
}
