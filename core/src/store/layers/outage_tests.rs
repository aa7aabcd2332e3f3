//! Seeded simulations of servers whose workers come and go, on a real Redis behind links that fail.

use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;

use super::Outages;
use crate::algorithm::{Action, Algorithm, Charge, Outcome};
use crate::base::clock::{DAY, ManualClock, Micros, SECOND};
use crate::base::error::{Error, Result};
use crate::base::lock;
use crate::policy::definition::Policy;
use crate::store::backend::{Backend, Reply};
use crate::store::call::Call;
use crate::store::counter::Counter;
use crate::store::layers::remote::{Delivery, Remote};
use crate::store::local::store::LocalStore;
use crate::store::local::table::Layout;
use crate::store::operation::{Operation, Outcomes, is_admitted};
use crate::store::{RedisOptions, RedisStore};

struct Redis(Child, tempfile::TempDir);

impl Redis {
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new(std::env::var("REDIS_SERVER").unwrap_or("redis-server".to_owned()));
        command.args(["--port", "0", "--save", "", "--unixsocket", "socket"]).current_dir(&folder);
        let redis = Self(command.stdout(Stdio::null()).spawn().unwrap(), folder);
        while std::os::unix::net::UnixStream::connect(redis.1.path().join("socket")).is_err() {
            std::thread::yield_now();
        }
        redis
    }

    fn plain(&self, clock: Option<&ManualClock>) -> Arc<dyn Remote> {
        let options = RedisOptions { clock: clock.cloned(), timeout: Duration::from_secs(60), ..Default::default() };
        RedisStore::with_options(&format!("unix://{}/socket", self.1.path().display()), options)
            .unwrap()
            .without_layers()
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Answered,
    RequestLost,
    ReplyLost,
    /// It is known to be down, so nothing is sent.
    Down,
}

/// One worker's way to Redis. After so many more calls it meets its fate, and a lost call ends in an outage.
struct Link {
    redis: Arc<dyn Remote>,
    ahead: Mutex<(u32, Fate)>,
}

impl Link {
    fn pass<T: Send + 'static>(&self, send: impl FnOnce() -> Call<T>) -> Call<T> {
        let mut ahead = lock(&self.ahead);
        let fate = if ahead.0 > 0 { Fate::Answered } else { ahead.1 };
        *ahead = (ahead.0.saturating_sub(1), if fate == Fate::Answered { ahead.1 } else { Fate::Down });
        let answer = matches!(fate, Fate::Answered | Fate::ReplyLost).then(|| send().wait().unwrap());
        Call::Ready(
            answer.filter(|_| fate == Fate::Answered).ok_or_else(|| Error::store("down").in_doubt(fate != Fate::Down)),
        )
    }
}

impl Remote for Link {
    fn apply(&self, operations: &[Operation<'_>]) -> Call<Outcomes> {
        self.pass(|| self.redis.apply(operations))
    }

    fn carry(&self, operation: &Operation<'_>, delivery: &Delivery<'_>) -> Call<()> {
        self.pass(|| self.redis.carry(operation, delivery))
    }

    fn is_down(&self, _: Option<&Operation<'_>>) -> bool {
        *lock(&self.ahead) == (0, Fate::Down)
    }
}

struct Worker(Outages<Link>);

impl Worker {
    fn start(redis: &Arc<dyn Remote>, mirror: &Arc<LocalStore>) -> Self {
        let link = Link { redis: redis.clone(), ahead: Mutex::new((0, Fate::Answered)) };
        let layer = Outages::new(Arc::new(link), mirror.clone());
        // The simulation makes the rounds.
        layer.0.own().makes_rounds.set(Box::new(false)).unwrap();
        Self(layer)
    }

    fn meets(&self, fate: Fate, after_calls: u32) -> &Self {
        *lock(&self.0.0.remote.ahead) = (after_calls, fate);
        self
    }

    fn apply(&self, operations: &[Operation<'_>]) -> Result<Reply> {
        // Only support blocks a key, and that fails in an outage.
        self.0.apply(operations, !matches!(operations[0].action, Action::Block(_))).wait()
    }

    /// False if nothing is owed.
    fn make_round(&self) -> bool {
        self.0.0.next_round(&mut None).unwrap().map(|calls| calls.into_iter().for_each(Call::forget)).is_some()
    }
}

fn clock() -> ManualClock {
    ManualClock::new(Duration::from_secs(1_800_000_000)).unwrap()
}

fn memory(clock: &ManualClock) -> Arc<LocalStore> {
    LocalStore::private(Layout::default(), Some(clock.clone()))
}

fn policy(algorithm: Algorithm, limit: u64, window: Micros, id: &str) -> Policy {
    let policy = match algorithm {
        Algorithm::Concurrent => Policy::concurrent(limit).and_then(|it| it.lease(Duration::from_micros(window))),
        _ => Policy::new(algorithm, limit, Duration::from_micros(window)),
    };
    policy.and_then(|it| it.named(id)).unwrap()
}

const RATES: [Algorithm; 5] = [
    Algorithm::TokenBucket,
    Algorithm::LeakyBucket,
    Algorithm::FixedWindow,
    Algorithm::SlidingWindow,
    Algorithm::SlidingLog,
];

/// A policy of any kind, at times with a block or a lockout.
fn any_counter(algorithm: Algorithm, rng: &mut Rng, id: String) -> Arc<Counter> {
    let mut policy = policy(algorithm, rng.u64(3..12), 10 * SECOND, "any");
    if algorithm == Algorithm::FixedWindow && rng.bool() {
        policy = policy.align(Some("UTC")).unwrap();
    }
    let block = Duration::from_secs(rng.u64(1..15));
    let policy = match rng.u8(..3) {
        _ if algorithm == Algorithm::Concurrent => Ok(policy),
        0 => policy.block_for(block),
        1 => policy.block_for(block).and_then(|it| it.count_failures([])),
        _ => Ok(policy),
    };
    Counter::new(policy.unwrap(), id, "any")
}

/// An action on a key, which may correct one of the `charges` that it has had.
fn any_action(counter: &Counter, charges: &mut Vec<Charge>, rng: &mut Rng) -> Action {
    let is_rate = !counter.quota().holds_slots();
    match rng.u8(..20) {
        0 => Action::Reset,
        1 => Action::Block(rng.u64(1..3 * SECOND)),
        2 => Action::Peek,
        3 if is_rate => Action::Refund(rng.u64(1..4)),
        4..11 if !charges.is_empty() => match charges.remove(rng.usize(charges.len().saturating_sub(4)..charges.len()))
        {
            Charge::Slots { holder, slots } if rng.u8(..3) == 0 => {
                charges.push(Charge::Slots { holder, slots });
                Action::Renew { holder, slots }
            }
            charge => charge.correct_to(rng.u64(..5)).or(charge.undo()).unwrap(),
        },
        _ => counter.taking(rng.u64(1..4)),
    }
}

fn note_charges(operations: &[Operation<'_>], outcomes: &[Outcome], mut note: impl FnMut(usize, Charge)) {
    for (index, (operation, outcome)) in operations.iter().zip(outcomes).enumerate() {
        if let (Action::Take(take), true) = (operation.action, is_admitted(operations, outcomes)) {
            note(index, outcome.charge(operation.counter.quota(), &take));
        }
    }
}

#[test]
fn one_server_decides_as_a_store_in_memory_does() {
    let (redis, clock) = (Redis::start(), clock());
    let (plain, mirror, model) = (redis.plain(Some(&clock)), memory(&clock), memory(&clock));
    let algorithms = [&RATES[..], &[Algorithm::Concurrent]].concat();
    let (mut degraded, mut answered) = (0, 0);
    let seeds = std::env::var("RATEWELL_SEEDS").map_or(120, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let mut rng = Rng::with_seed(seed);
        let kinds = [algorithms[seed as usize % algorithms.len()], algorithms[rng.usize(..algorithms.len())]];
        let counters = [0, 1].map(|number| any_counter(kinds[number], &mut rng, format!("{seed}-{number}")));
        let mut workers = [(); 3].map(|()| Worker::start(&plain, &mirror));
        let (mut charges, mut story) = ([Vec::new(), Vec::new()], Vec::new());
        for _ in 0..100 {
            clock.advance(Duration::from_micros([0, rng.u64(..SECOND / 2), rng.u64(..2 * SECOND)][rng.usize(..3)]));
            let number = rng.usize(..workers.len());
            let action = any_action(&counters[0], &mut charges[0], &mut rng);
            let event = rng.u8(..20);
            match event {
                // One whose reply is lost may or may not have been made, as its caller is told.
                _ if matches!(action, Action::Block(_)) => _ = workers[number].meets(Fate::Answered, 0),
                0 => workers.iter().for_each(|worker| _ = worker.meets(Fate::Down, 0)),
                1 | 2 => workers.iter().for_each(|worker| _ = worker.meets(Fate::Answered, 0)),
                3 | 4 => _ = workers[number].meets(Fate::ReplyLost, rng.u32(..2)),
                5 => _ = workers[number].meets(Fate::RequestLost, rng.u32(..2)),
                6 => workers[number] = Worker::start(&plain, &mirror),
                7 => _ = workers[number].make_round(),
                _ => {}
            }
            let mut operations = vec![Operation::new(&counters[0], "key", action)];
            if matches!(action, Action::Take(_)) && rng.u8(..4) == 0 {
                operations.push(Operation::new(&counters[1], "other", counters[1].taking(1)));
            }
            let link = *lock(&workers[number].0.0.remote.ahead);
            let (reply, expected) =
                (workers[number].apply(&operations).unwrap(), model.apply_all(&operations).unwrap());
            story.push(format!("{} {link:?} {action:?} -> {:?}", clock.micros(), expected[0].state));
            assert_eq!(reply.outcomes, expected, "seed {seed}, {:?}\n{}", counters[0].quota(), story.join("\n"));
            *(if reply.is_degraded { &mut degraded } else { &mut answered }) += 1;
            note_charges(&operations, &expected, |index, charge| charges[index].push(charge));
        }
        while workers[0].meets(Fate::Answered, 0).make_round() {}
        let peeks =
            [Operation::new(&counters[0], "key", Action::Peek), Operation::new(&counters[1], "other", Action::Peek)];
        assert_eq!(plain.apply(&peeks).wait().unwrap(), model.apply_all(&peeks).unwrap(), "seed {seed}, at the end");
    }
    assert!(degraded * 4 > answered && answered * 4 > degraded, "{degraded} degraded, {answered} answered");
}

#[test]
fn the_counts_of_servers_add_up_once() {
    let (redis, clock) = (Redis::start(), clock());
    let (plain, model) = (redis.plain(Some(&clock)), memory(&clock));
    let mirrors = [(); 3].map(|()| memory(&clock));
    for (seed, algorithm) in
        (0..42).zip([&RATES[..], &[Algorithm::Concurrent, Algorithm::Period]].concat().into_iter().cycle())
    {
        let mut rng = Rng::with_seed(seed);
        let window = if algorithm == Algorithm::Concurrent { DAY } else { 365 * DAY };
        let (counter, key) = (Counter::new(policy(algorithm, 1000, window, "sum"), "sum", "sum"), seed.to_string());
        let mut servers =
            [0, 1, 2].map(|number| (Worker::start(&plain, &mirrors[number]), Vec::<(Charge, Charge)>::new()));
        // Which of a key's units are its own calls in doubt, a server can tell only while nobody gives any back.
        let is_settled = seed % 2 == 0 && algorithm != Algorithm::Period;
        for step in 0..80 {
            clock.advance(Duration::from_micros(rng.u64(1..1000)));
            let number = if step < 3 { step } else { rng.usize(..3) };
            let (worker, charges) = &mut servers[number];
            match if step < 3 { u8::MAX } else { rng.u8(..10) } {
                0 | 1 => _ = worker.meets(Fate::Down, 0),
                2 => *worker = Worker::start(&plain, &mirrors[number]),
                3 => {
                    worker.meets([Fate::ReplyLost, Fate::RequestLost][rng.usize(..2)], rng.u32(..2)).make_round();
                    worker.meets(Fate::Down, 0);
                }
                4 if !is_settled => _ = worker.meets(Fate::ReplyLost, rng.u32(..2)),
                _ => {}
            }
            let take = counter.taking(if algorithm == Algorithm::Period { 1 } else { rng.u64(1..5) });
            let undone = charges.pop_if(|_| is_settled && step > 10 && rng.u8(..3) == 0);
            let [own, modelled] =
                undone.map_or([take; 2], |(own, modelled)| [own, modelled].map(|it| it.undo().unwrap()));
            let outcome = worker.apply(&[Operation::new(&counter, &*key, own)]).unwrap().outcomes[0];
            let expected = model.apply_all(&[Operation::new(&counter, &*key, modelled)]).unwrap()[0];
            if let (Action::Take(take), true) = (own, step >= 3) {
                charges.push((outcome.charge(counter.quota(), &take), expected.charge(counter.quota(), &take)));
            }
        }
        servers.iter().for_each(|(worker, _)| while worker.meets(Fate::Answered, 0).make_round() {});
        let peek = [Operation::new(&counter, &*key, Action::Peek)];
        let [stored, expected] =
            [plain.apply(&peek).wait(), model.apply_all(&peek)].map(|it| it.unwrap()[0].load(counter.quota()));
        assert_eq!(stored, expected, "seed {seed}, {algorithm:?}");
    }
}

#[test]
fn long_logs_of_two_servers_are_merged_line_by_line() {
    let (redis, clock) = (Redis::start(), clock());
    let (plain, model) = (redis.plain(Some(&clock)), memory(&clock));
    let counter = Counter::new(policy(Algorithm::SlidingLog, 10_000, 60 * SECOND, "log"), "log", "log");
    let servers = [(); 2].map(|()| Worker::start(&plain, &memory(&clock)));
    let [take, peek] = [counter.taking(1), Action::Peek].map(|action| [Operation::new(&counter, "key", action)]);
    for number in 0..3000 {
        clock.advance(Duration::from_millis(10));
        servers[usize::from(number % 3 == 0)].meets(Fate::Down, 0).apply(&take).unwrap();
        model.apply_all(&take).unwrap();
    }
    for server in &servers {
        server.meets(Fate::ReplyLost, 1).make_round();
        while server.meets(Fate::Answered, 0).make_round() {}
    }
    for _ in 0..10 {
        assert_eq!(plain.apply(&peek).wait().unwrap(), model.apply_all(&peek).unwrap());
        clock.advance(Duration::from_millis(6789));
    }
}

#[test]
fn no_lockout_starts_that_no_server_saw_and_a_reset_spares_what_came_after_it() {
    let (redis, clock) = (Redis::start(), clock());
    let plain = redis.plain(Some(&clock));
    for (algorithm, first) in RATES.into_iter().flat_map(|algorithm| [(algorithm, 0), (algorithm, 1)]) {
        let policy = policy(algorithm, 5, 365 * DAY, "login").block_for(Duration::from_secs(600)).unwrap();
        let counter = Counter::new(policy, format!("{algorithm:?}{first}"), "login");
        let servers = [(); 2].map(|()| Worker::start(&plain, &memory(&clock)));
        let apply = |server: usize, fate, key, action| {
            clock.advance(Duration::from_millis(1));
            servers[server].meets(fate, 0).apply(&[Operation::new(&counter, key, action)]).unwrap().outcomes[0]
        };
        apply(0, Fate::Answered, "reset", counter.taking(3));
        apply(0, Fate::Down, "reset", Action::Reset);
        apply(1, Fate::Down, "reset", counter.taking(2));
        (0..2).for_each(|server| _ = apply(server, Fate::Down, "over", counter.taking(4)));
        for server in [first, 1 - first] {
            while servers[server].meets(Fate::Answered, 0).make_round() {}
        }
        let [reset, over] = ["reset", "over"].map(|key| apply(0, Fate::Answered, key, Action::Peek));
        assert_eq!(
            (reset.load(counter.quota()), over.load(counter.quota()), over.state.blocked),
            (2, 8, false),
            "{algorithm:?}"
        );
    }
}

#[test]
fn answers_may_be_written_down_in_any_order() {
    let clock = clock();
    for algorithm in [&RATES[..], &[Algorithm::Concurrent]].concat() {
        let policy = policy(algorithm, 5, 60 * SECOND, "late").block_for(Duration::from_secs(30)).unwrap();
        let (counter, remote) = (Counter::new(policy, "late", "late"), memory(&clock));
        let mut answers = [(); 6].map(|()| {
            clock.advance(Duration::from_millis(10));
            let take = [Operation::new(&counter, "key", counter.taking(1))];
            (remote.apply_all(&take).unwrap(), take)
        });
        for (seed, count) in (0..20).zip([4, 6].into_iter().cycle()) {
            answers.sort_by_key(|(outcomes, _)| outcomes[0].now);
            let [newest, ..] = answers[count - 1].0[..] else { unreachable!() };
            Rng::with_seed(seed).shuffle(&mut answers[..count]);
            let mirror = super::Mirror::new(memory(&clock));
            answers[..count].iter().for_each(|(outcomes, take)| mirror.follow(take, outcomes, 0).unwrap());
            let copy = mirror.count(&[Operation::new(&counter, "key", Action::Peek)], false).unwrap()[0];
            let stands =
                |it: Outcome| (it.state.blocked, it.load(counter.quota()), it.now + it.reset_after(counter.quota()));
            assert_eq!(stands(copy), stands(newest), "{algorithm:?}, seed {seed}");
        }
    }
}

#[test]
fn a_mirror_goes_by_the_stores_clock_whatever_that_shows() {
    for (year, algorithm) in [1, 150].into_iter().flat_map(|year| RATES.map(|algorithm| (year, algorithm))) {
        let remote = memory(&ManualClock::new(Duration::from_micros(year * 365 * DAY + DAY)).unwrap());
        let counter = Counter::new(policy(algorithm, 5, 365 * DAY, "far"), "far", "far");
        let table = LocalStore::private(Layout::default(), None);
        let (mirror, take) = (super::Mirror::new(table.clone()), [Operation::new(&counter, "key", counter.taking(2))]);
        let outcomes = [(); 2].map(|()| remote.apply_all(&take).unwrap());
        outcomes.iter().for_each(|outcomes| mirror.follow(&take, outcomes, mirror.now()).unwrap());

        let mut undo = Action::Peek;
        note_charges(&take, &outcomes[1], |_, charge| undo = charge.correct_to(1).unwrap());
        let newcomer = super::Mirror::new(table);
        let after = newcomer.count(&[Operation::new(&counter, "key", undo)], false).unwrap()[0];
        assert_eq!(after.remaining(counter.quota()), 2, "{algorithm:?} in year {year}");
    }
}

#[test]
fn a_window_that_opens_before_redis_was_ever_heard_keeps_its_end() {
    let redis = Redis::start();
    let (plain, hourly) = (redis.plain(None), policy(Algorithm::FixedWindow, 5, 3600 * SECOND, "first"));
    let (counter, worker) =
        (Counter::new(hourly, "first", "first"), Worker::start(&plain, &LocalStore::private(Layout::default(), None)));
    let take = [Operation::new(&counter, "key", counter.taking(2))];
    let before = worker.meets(Fate::Down, 0).apply(&take).unwrap().outcomes[0];
    let after = worker.meets(Fate::Answered, 0).apply(&take).unwrap().outcomes[0];
    assert_eq!(
        (after.state.used, after.now + after.reset_after(counter.quota())),
        (4, before.now + before.reset_after(counter.quota()))
    );
}
