use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use ratewell::{
    Error, ErrorKind, ManualClock, MemoryOptions, MemoryStore, RedisOptions, RedisStore, Result, SharedStore, Store,
};

pub const START: u64 = 1_800_000_000;

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn clock() -> ManualClock {
    ManualClock::new(secs(START)).unwrap()
}

pub fn unique(name: &str) -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    format!("{name}-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
}

pub fn memory(clock: &ManualClock) -> Store {
    MemoryStore::with_options(MemoryOptions { clock: Some(clock.clone()), ..MemoryOptions::default() }).unwrap().into()
}

#[track_caller]
pub fn config_error<T>(result: Result<T>) -> String {
    let error: Error = result.err().expect("an error");
    assert_eq!(error.kind(), ErrorKind::Config, "{error}");
    error.to_string()
}

/// An empty store of each kind that counts on this host.
pub fn local_stores(max_keys: u64, clock: &ManualClock) -> Vec<Store> {
    let options = MemoryOptions { max_keys, clock: Some(clock.clone()) };
    let mut stores = vec![MemoryStore::with_options(options.clone()).unwrap().into()];
    if cfg!(target_os = "linux") {
        let name = unique("test");
        stores.push(SharedStore::with_options(&name, options).unwrap().into());
        SharedStore::remove(&name).unwrap();
    }
    stores
}

#[track_caller]
pub fn eventually(holds: impl Fn() -> bool) {
    let deadline = Instant::now() + secs(20);
    while !holds() {
        assert!(Instant::now() < deadline, "it never came to pass");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A real server on a loopback port of its own. `REDIS_SERVER` names another program.
pub struct Redis {
    process: Child,
    pub url: String,
    _folder: tempfile::TempDir,
}

impl Redis {
    pub fn start() -> Self {
        let program = std::env::var("REDIS_SERVER").unwrap_or_else(|_| "redis-server".to_owned());
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
        let folder = tempfile::tempdir().unwrap();
        let arguments = ["--port", &port, "--bind", "127.0.0.1", "--save", ""];
        let process = Command::new(program).args(arguments).current_dir(&folder).stdout(Stdio::null()).spawn();
        let server = Self {
            process: process.expect("redis-server; `make test` installs it"),
            url: format!("redis://127.0.0.1:{port}"),
            _folder: folder,
        };
        eventually(|| redis::Client::open(&*server.url).unwrap().get_connection().is_ok());
        server
    }

    pub fn run<T: redis::FromRedisValue>(&self, words: &[&str]) -> T {
        let mut connection = redis::Client::open(&*self.url).unwrap().get_connection().unwrap();
        redis::cmd(words[0]).arg(&words[1..]).query(&mut connection).unwrap()
    }

    pub fn script_calls(&self) -> u64 {
        let stats: String = self.run(&["INFO", "commandstats"]);
        let counts = stats
            .lines()
            .filter_map(|line| line.strip_prefix("cmdstat_eval")?.split(['=', ',']).nth(1)?.parse::<u64>().ok());
        counts.sum()
    }

    /// With a prefix of its own, and time to spare on a busy machine.
    pub fn store(&self, clock: Option<&ManualClock>) -> Store {
        let mut options = RedisOptions::default();
        (options.prefix, options.timeout, options.clock) = (unique("test"), secs(10), clock.cloned());
        RedisStore::with_options(&self.url, options).unwrap().into()
    }

    /// With the default prefix, so that each stands for a host of one app.
    pub fn host(&self, clock: Option<&ManualClock>) -> RedisStore {
        let options = RedisOptions { timeout: secs(10), clock: clock.cloned(), ..RedisOptions::default() };
        RedisStore::with_options(&self.url, options).unwrap()
    }

    /// One empty store of each kind.
    pub fn all_stores(&self, clock: &ManualClock) -> Vec<Store> {
        [local_stores(1000, clock), vec![self.store(Some(clock))]].concat()
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        // Wine can start a Linux program, but keeps no hold on it.
        if self.process.kill().is_err()
            && let Ok(mut connection) = redis::Client::open(&*self.url).unwrap().get_connection()
        {
            let _ = redis::cmd("SHUTDOWN").arg("NOSAVE").exec(&mut connection);
        }
        let _ = self.process.wait();
    }
}
