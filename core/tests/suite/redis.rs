//! The Redis store on a healthy server. Faults, clusters and TLS are in the end-to-end tests.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ratewell::{
    Credentials, CredentialsProvider, ErrorKind, Gate, GateOptions, GateSource, Limiter, OnStoreError, Policy,
    RedisOptions, RedisStore, Request,
};

use crate::support::{Redis, START, clock, config_error, eventually, secs};

/// What a release wrote, every later one must read. Never change the literals.
#[test]
fn format_v1_keys_and_values() {
    let (redis, clock) = (Redis::start(), clock());
    let store = redis.host(Some(&clock));
    let named = |policy: ratewell::Result<Policy>| policy.unwrap().named("a b").unwrap();
    let stored = [
        (named(Policy::token_bucket(10, secs(60))), "a%20b:token-bucket:1m", 0.0),
        (Policy::token_bucket(10, secs(90)).unwrap().burst(20).unwrap(), ":token-bucket:90s:10:20", 0.0),
        (Policy::leaky_bucket(10, secs(3600)).unwrap(), ":leaky-bucket:1h:10", 0.0),
        (Policy::fixed_window(10, secs(60)).unwrap(), ":fixed-window:1m:10", 60e6),
        (Policy::sliding_window(10, secs(86_400)).unwrap(), ":sliding-window:1d:10", 0.0),
        (named(Policy::calendar(10, ratewell::CalendarUnit::Day, Some("UTC"))), "a%20b:fixed-window:day~UTC", 57_600e6),
    ];
    let mut connection = redis::Client::open(&*redis.url).unwrap().get_connection().unwrap();
    for (policy, counter, extra) in stored {
        let key = format!("ratewell:v1:{{%7Buser%7D}}:{counter}");
        let value = |used: f64| [vec![0], [START as f64 * 1e6, used, extra].map(f64::to_le_bytes).concat()].concat();
        redis::cmd("SET").arg(&key).arg(value(3.0)).exec(&mut connection).unwrap();
        assert!(Limiter::new(policy).unwrap().with_store(&store).take("{user}", 1).unwrap().allowed());
        assert_eq!(redis.run::<Vec<u8>>(&["GET", &key]), value(4.0), "{key}");
    }
}

#[test]
fn a_key_lives_until_it_is_as_new() {
    let redis = Redis::start();
    for (clock, spare) in [(None, 0), (Some(clock()), 60_000)] {
        let limiter = Limiter::new(Policy::token_bucket(10, secs(1000)).unwrap())
            .unwrap()
            .with_store(redis.store(clock.as_ref()));
        assert!(limiter.take("key", 2).unwrap().allowed());
        let keys: Vec<String> = redis.run(&["KEYS", "*"]);
        assert!((195_000..=200_001).contains(&(redis.run::<i64>(&["PTTL", &keys[0]]) - spare)));
        assert_eq!(limiter.refund("key", 2).unwrap().remaining(), 10);
        assert_eq!(redis.run::<i64>(&["DBSIZE"]), 0);
    }
}

#[test]
fn a_key_outlives_its_block_after_its_limit_has_fallen() {
    let redis = Redis::start();
    let limiter = |limit| {
        let policy = Policy::token_bucket(limit, secs(1000)).unwrap().named("plan").unwrap();
        Limiter::new(policy.block_for(secs(2000)).unwrap()).unwrap().with_store(redis.host(None))
    };
    let (before, after) = (limiter(100), limiter(10));
    assert!(["blocked", "locked out"].iter().all(|key| before.take(*key, 50).unwrap().allowed()));
    assert!(!after.block("blocked", secs(2000)).unwrap().allowed());
    assert!(!after.take("locked out", 1).unwrap().allowed());
    let keys: Vec<String> = redis.run(&["KEYS", "*:plan:*"]);
    let outlives = |key: &String| redis.run::<i64>(&["PTTL", key]) > 2_000_000;
    assert_eq!(keys.iter().map(outlives).collect::<Vec<_>>(), [true, true]);
}

#[test]
fn a_stack_is_one_round_trip() {
    let redis = Redis::start();
    let limiter = Limiter::new("100/second; 1000/minute; 10000/day").unwrap().with_store(redis.store(None));
    drop(limiter.peek("key").unwrap());
    let before = redis.script_calls();
    (0..10).for_each(|_| assert!(limiter.take("key", 1).unwrap().allowed()));
    assert_eq!(redis.script_calls() - before, 10);
}

#[tokio::test]
async fn a_foreign_value_fails_its_own_request_and_no_other() {
    let redis = Redis::start();
    let store = redis.host(None);
    let limiter = Limiter::new("5/minute").unwrap().with_store(store).on_store_error(OnStoreError::Raise);
    let key = |name: &str| format!("ratewell:v1:{{{name}}}::fixed-window:1m:5");
    redis.run::<()>(&["LPUSH", &key("list"), "precious"]);
    redis.run::<()>(&["SET", &key("short"), "junk"]);
    redis.run::<()>(&["SET", &key("sized"), "twenty-five bytes of junk"]);
    let mut takes = tokio::task::JoinSet::new();
    for name in ["a", "list", "b", "short", "c", "sized", "d"] {
        let limiter = limiter.clone();
        takes.spawn(async move { (name, limiter.take_async(name, 1).await) });
    }
    for (name, result) in takes.join_all().await {
        assert_eq!(
            result.map(|it| it.remaining()).map_err(|it| it.kind()),
            if name.len() == 1 { Ok(4) } else { Err(ErrorKind::Store) }
        );
    }
    assert_eq!(redis.run::<String>(&["LINDEX", &key("list"), "0"]), "precious");
    assert_eq!(limiter.reset("short").unwrap().remaining(), 5);
    assert_eq!(limiter.take("short", 1).unwrap().remaining(), 4);
}

#[test]
fn a_foreign_value_fails_its_whole_stack_and_is_never_overwritten() {
    let redis = Redis::start();
    let limiter = Limiter::new("5/minute; 9/hour").unwrap().with_store(redis.host(None));
    let key = "ratewell:v1:{key}::fixed-window:1h:9";
    redis.run::<()>(&["LPUSH", key, "precious"]);
    let limiter = limiter.on_store_error(OnStoreError::Raise);
    for result in [limiter.take("key", 1), limiter.refund("key", 1), limiter.peek("key")] {
        assert!(result.unwrap_err().to_string().contains("is not a counter"));
    }
    assert_eq!(redis.run::<Vec<String>>(&["KEYS", "*fixed*"]), [key]);
}

#[test]
fn a_flood_of_refusals_stays_away_from_redis() {
    let redis = Redis::start();
    let limiter = Limiter::new("1/hour").unwrap().with_store(redis.store(None));
    assert_eq!((0..50_000).filter(|_| limiter.take("key", 1).unwrap().allowed()).count(), 1);
    assert!(redis.script_calls() < 100);
}

#[test]
fn a_remembered_refusal_never_refuses_what_would_fit() {
    let (redis, clock) = (Redis::start(), clock());
    let store = || redis.host(Some(&clock));
    let plan = |limit, store: &RedisStore| {
        Limiter::new(Policy::fixed_window(limit, secs(60)).unwrap().named("plan").unwrap()).unwrap().with_store(store)
    };
    let shared = store();
    let (free, paid, elsewhere) = (plan(10, &shared), plan(11, &shared), plan(10, &store()));
    let allowed = |limiter: &Limiter, cost| limiter.take("key", cost).unwrap().allowed();

    assert_eq!(
        [allowed(&free, 8), allowed(&free, 5), allowed(&free, 2), allowed(&free, 1)],
        [true, false, true, false]
    );
    assert_eq!([allowed(&paid, 1), allowed(&paid, 1)], [true, false]);
    drop(elsewhere.refund("key", 2).unwrap());
    assert_eq!([allowed(&free, 1), allowed(&free, 1)], [true, false]);
    drop(elsewhere.reset("key").unwrap());
    assert_eq!([allowed(&free, 10), allowed(&free, 1)], [true, false]);
    clock.advance(secs(60));
    assert!(allowed(&free, 1));
}

#[test]
#[cfg(feature = "tls")]
fn urls_are_shown_without_their_secrets() {
    let urls = [
        ("redis://localhost", "redis://localhost:6379"),
        (" REDIS://app:hunter2@db.internal:7000/3 ", "redis://db.internal:7000"),
        ("redis://:hunter2@/#?x@db/", "redis://db:6379"),
        ("rediss://:hunter2@[::1]:6380?ssl_cert_reqs=none", "rediss://[::1]:6380"),
        ("unix:///run/redis.sock?db=2&password=hunter2", "unix:///run/redis.sock"),
        ("redis+cluster://:hunter2@a:7000,b", "redis+cluster://a:7000,b:6379"),
        ("redis+sentinel://a,b:5000/main/1?sentinel_password=x@hunter2", "redis+sentinel://a:26379,b:5000/main"),
        ("redis://:hun?ter2@db", "redis://db:6379"),
        ("redis://:hunter2@db?client_name=web@elsewhere", "redis://db:6379"),
        ("redis://db/0?connectionName=a@elsewhere:1&password=hunter2@x", "redis://db:6379"),
        ("unix:///run/a@b.sock?client_name=web@elsewhere", "unix:///run/a@b.sock"),
        ("redis://default:hunter2@app.internal:6379?family=6", "redis://app.internal:6379"),
        ("redis://db?protocol=3&socket_timeout=5&health_check_interval=30&connectTimeout=1", "redis://db:6379"),
        ("rediss://db?ssl_cert_reqs=CERT_OPTIONAL&ssl_check_hostname=False&retry_on_timeout=true", "rediss://db:6379"),
        ("redis://db:6380?ssl_cert_reqs=none&ssl=True", "rediss://db:6380"),
    ];
    for (url, shown) in urls {
        assert_eq!(format!("{:?}", RedisStore::new(url).unwrap()), format!("RedisStore({shown})"));
    }
}

#[test]
#[cfg(feature = "tls")]
fn bad_urls_name_the_cause_and_repeat_nothing() {
    let urls = [
        ("hunter2", "must start with"),
        ("http://:hunter2@db", "must start with"),
        ("redis://:hunter2", "port"),
        ("redis://hunter2@db", "no password"),
        ("redis://:hunter2@", "host"),
        ("redis://:hunter2@db:65536", "port"),
        ("redis://db/hunter2", "database"),
        ("redis://a,b", "several hosts"),
        ("redis://db?hunter2=1", "unknown option"),
        ("redis://db?ssl_ca_certs=hunter2", "rediss://"),
        ("rediss://db?ssl_ca_certs=/hunter2", "cannot be read"),
        ("redis+cluster://a/1", "database 0"),
        ("redis+sentinel://:hunter2@a", "master"),
        ("unix://hunter2", "absolute path"),
        ("redis://db?socket_timeuot=5", "unknown option"),
        ("rediss://db?ssl_check_hostnme=false", "unknown option"),
        ("redis://:hunter2@db?clent_name=web@elsewhere", "unknown option"),
        ("redis://:hunter2@db?web@elsewhere", "unknown option"),
        ("redis://:hunter2@db:99999?client_name=web@elsewhere", "port"),
        ("redis://:hunter2?a=b@db", "%3F"),
        ("redis://db?family=hunter2", "0, 4 or 6"),
        ("rediss://db?ssl=false", "turns it off"),
        ("rediss://db?ssl_check_hostname=hunter2", "neither true nor false"),
        ("rediss://db?ssl_ca_certs=/dev/null", "no PEM certificate"),
    ];
    for (url, cause) in urls {
        let message = config_error(RedisStore::new(url));
        assert!(message.contains(cause) && !message.contains("hunter2"), "{url}: {message}");
    }
}

#[test]
fn on_the_real_clock_a_window_keeps_its_ttl_and_a_block_extends_it() {
    let redis = Redis::start();
    let limiter = Limiter::new("5/hour").unwrap().with_store(redis.store(None));
    let ttl = || redis.run::<u64>(&["TTL", &redis.run::<String>(&["RANDOMKEY"])]);
    assert_eq!([1, 1].map(|cost| limiter.take("key", cost).unwrap().remaining()), [4, 3]);
    assert!((3500..=3600).contains(&ttl()));
    assert!(!limiter.block("key", secs(60)).unwrap().allowed());
    assert!((3500..=3600).contains(&ttl()));
    assert!(!limiter.block("key", secs(7200)).unwrap().allowed());
    assert!((7100..=7200).contains(&ttl()));
}

#[test]
fn on_the_real_clock_a_ttl_is_set_anew_only_when_the_keys_end_moves() {
    let redis = Redis::start();
    let can_keep = redis.run::<bool>(&["EVAL", "return redis.setresp ~= nil", "0"]);
    let year = secs(365 * 86_400);
    for (algorithm, stays) in
        [(Policy::fixed_window as fn(_, _) -> _, true), (Policy::sliding_window, true), (Policy::token_bucket, false)]
    {
        redis.run::<()>(&["FLUSHALL"]);
        let limiter = Limiter::new(algorithm(5, year).unwrap()).unwrap().with_store(redis.store(None));
        assert!(limiter.take("key", 1).unwrap().allowed());
        let key: String = redis.run(&["RANDOMKEY"]);
        redis.run::<()>(&["EXPIRE", &key, "1000"]);
        assert_eq!(limiter.take("key", 1).unwrap().remaining(), 3);
        assert_eq!(redis.run::<u64>(&["TTL", &key]) <= 1000, stays && can_keep);
    }
}

#[test]
fn an_idle_process_sends_nothing_and_its_next_check_knows_of_a_block() {
    let (redis, clock) = (Redis::start(), clock());
    // Under a manual clock, stores share no copy of the blocks.
    let [here, there] = [(); 2].map(|()| {
        let options = GateOptions { store: Some(redis.host(Some(&clock)).into()), ..GateOptions::default() };
        Gate::with_options(GateSource::Policies(Policy::parse("5/hour").unwrap()), options).unwrap()
    });
    let request = Request::new("GET", "/").peer("203.0.113.7");
    assert!(there.check(&request).allowed());
    let is_idle = |client: &str| client.contains("cmd=pttl") && client.contains("idle=2");
    eventually(|| redis.run::<String>(&["CLIENT", "LIST"]).lines().any(is_idle));
    here.block("ip:203.0.113.7", secs(60), &Default::default()).unwrap();
    assert!(!there.check(&request).allowed());
}

#[test]
fn an_outage_is_transient_and_a_wrong_password_is_not() {
    let not_listening = tokio::net::TcpSocket::new_v4().unwrap();
    not_listening.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("redis://{}", not_listening.local_addr().unwrap());
    let error = RedisStore::new(&url).unwrap().ping().unwrap_err();
    assert_eq!((error.io_error_kind(), error.is_transient()), (Some(std::io::ErrorKind::ConnectionRefused), true));

    let redis = Redis::start();
    redis.run::<()>(&["CONFIG", "SET", "requirepass", "secret"]);
    assert!(!redis.store(None).ping().unwrap_err().is_transient());
}

#[test]
fn open_connections_log_in_again_with_the_latest_credentials() {
    let redis = Redis::start();
    let add_user = |name: &str| redis.run::<()>(&["ACL", "SETUSER", name, "on", ">token", "~*", "+@all"]);
    let clients_of = |name: &str| redis.run::<String>(&["CLIENT", "LIST"]).matches(&format!("user={name}")).count();
    let (user, calls) = (Arc::new(Mutex::new("first")), Arc::new(AtomicUsize::new(0)));
    let (user_now, counted) = (user.clone(), calls.clone());
    let provider = CredentialsProvider::new(move || {
        counted.fetch_add(1, SeqCst);
        assert_ne!(std::thread::current().name(), Some("ratewell-redis"));
        Ok(Credentials::new(Some(user_now.lock().unwrap().to_string()), "token".to_owned()))
    });
    let credentials = Some(provider.asked_every(secs(1)));
    let options = RedisOptions { timeout: secs(10), credentials, ..RedisOptions::default() };
    let store = RedisStore::with_options(&redis.url, options).unwrap();
    let limiter = Limiter::new("1000000/hour").unwrap().with_store(store).on_store_error(OnStoreError::Raise);
    let (started, mut takes) = (Instant::now(), 0);
    let mut take_until = |is_done: &dyn Fn() -> bool| {
        while !is_done() {
            assert!(limiter.take("key", 1).unwrap().allowed() && started.elapsed() < secs(30));
            takes += 1;
            std::thread::sleep(Duration::from_millis(10));
        }
    };

    add_user("first");
    take_until(&|| clients_of("first") == 1);
    add_user("second");
    *user.lock().unwrap() = "second";
    take_until(&|| clients_of("first") == 0 && clients_of("second") == 1);
    assert_eq!(limiter.peek("key").unwrap().remaining(), 1_000_000 - takes);
    assert!(calls.load(SeqCst) as u64 <= 2 + started.elapsed().as_secs());
}

/// Python cannot show this: its threads hold the GIL inside most of these locks, and so does a fork.
#[cfg(unix)]
#[allow(unsafe_code)]
#[test]
fn a_child_forked_while_other_threads_hold_locks_can_take() {
    let redis = Redis::start();
    let on_redis = |rate| Limiter::new(rate).unwrap().with_store(redis.store(None)).on_store_error(OnStoreError::Raise);
    let in_memory = Limiter::new("1000000000/hour").unwrap().with_store(ratewell::MemoryStore::new());
    let (counting, refusing) = (on_redis("1000000000/hour"), on_redis("1/hour"));
    assert!(refusing.take("key", 1).unwrap().allowed());
    let cases = [(&in_memory, true), (&counting, true), (&refusing, false)];
    let works = |&(limiter, allowed): &(&Limiter, bool)| limiter.take("key", 1).is_ok_and(|it| it.allowed() == allowed);

    // SAFETY: the child runs only the code under test, which is meant to work after a fork, and leaves by `_exit`.
    let status_of_a_child = || unsafe {
        let (child, mut status) = (libc::fork(), -1);
        if child == 0 {
            libc::alarm(30);
            libc::_exit(i32::from(!cases.iter().all(works)));
        }
        assert!(child > 0);
        libc::waitpid(child, &mut status, 0);
        status
    };
    let is_over = AtomicBool::new(false);
    let failure = std::thread::scope(|scope| {
        for case in &cases {
            scope.spawn(|| std::iter::repeat_with(|| works(case)).find(|_| is_over.load(SeqCst)));
        }
        let failure = (0..20).map(|_| status_of_a_child()).find(|&status| status != 0);
        is_over.store(true, SeqCst);
        failure
    });
    assert_eq!(failure, None);
}
