//! An upstream's rules on every store, and its script held to its Rust.

use std::time::Duration;

use ratewell::{Cost, ErrorKind, Inspector, IntoPolicies, ManualClock, Policy, Store, Turn, Upstream, UpstreamOptions};

use crate::support::{Redis, clock, config_error, memory, secs, unique};

const NONE: [(&str, &str); 0] = [];

fn on(store: &Store) -> Upstream {
    Upstream::with_options("api", UpstreamOptions { store: Some(store.clone()), ..Default::default() }).unwrap()
}

fn on_each_store(test: impl Fn(Upstream, &ManualClock)) {
    let (redis, clock) = (Redis::start(), clock());
    redis.all_stores(&clock).iter().for_each(|store| test(on(store), &clock));
}

fn now_or_never(api: &Upstream, cost: impl Into<Cost>) -> Option<Turn> {
    api.turn("key", cost, Duration::ZERO)
        .inspect_err(|error| assert_eq!(error.kind(), ErrorKind::DeadlineExceeded))
        .ok()
}

fn all_that_go(api: &Upstream) -> Vec<Turn> {
    std::iter::from_fn(|| now_or_never(api, Cost::Default)).take(200).collect()
}

/// The next turn, and the seconds that it took to come.
fn next(api: &Upstream, clock: &ManualClock, cost: impl Into<Cost>) -> (Turn, f64) {
    let start = clock.now();
    (api.turn("key", cost, None).unwrap(), (clock.now() - start).as_secs_f64())
}

fn window(remaining: u64, reset: u64) -> [(&'static str, String); 3] {
    [("ratelimit-limit", 50), ("ratelimit-remaining", remaining), ("ratelimit-reset", reset)]
        .map(|(name, it)| (name, it.to_string()))
}

/// The seconds until `count` more calls have left, none of which is answered.
fn time_for(count: usize, api: &Upstream, clock: &ManualClock) -> f64 {
    let turns: Vec<_> = (0..count).map(|_| next(api, clock, Cost::Default)).collect();
    (turns.iter().map(|(_, waited)| waited).sum::<f64>() * 10.0).round() / 10.0
}

#[test]
fn one_call_holds_the_others_for_a_second_at_most_and_they_follow_at_a_pace_that_grows() {
    on_each_store(|api, clock| {
        let failing = all_that_go(&api);
        assert_eq!(failing.len(), 1);
        failing[0].observe(500, NONE);
        let unanswered = all_that_go(&api);
        let (second, waited) = next(&api, clock, Cost::Default);
        assert_eq!((unanswered.len(), waited, time_for(10, &api, clock)), (1, 1.0, 0.9));
        assert_eq!(api.standings().unwrap()[0].pace, None);

        second.observe(200, window(50, 30));
        assert_eq!(all_that_go(&api).len(), 50 - 12);
    });
}

#[test]
fn with_no_limit_stated_only_the_first_crowd_is_spread() {
    on_each_store(|api, clock| {
        all_that_go(&api)[0].observe(200, NONE);
        let at_once = all_that_go(&api);
        assert_eq!((at_once.len(), time_for(20, &api, clock)), (21, 0.1));
        drop(at_once);
        (0..200).for_each(|_| assert!(!now_or_never(&api, Cost::Default).unwrap().observe(200, NONE)));
        clock.advance(secs(1));
        assert_eq!(all_that_go(&api).len(), 200);
    });
}

#[test]
fn what_remains_is_the_figure_less_what_was_sent_after_it() {
    on_each_store(|api, clock| {
        all_that_go(&api)[0].observe(200, window(40, 30));
        let [early, late, _flying] = [(); 3].map(|()| now_or_never(&api, Cost::Default).unwrap());
        late.observe(200, window(6, 30));
        early.observe(200, window(39, 30));
        assert_eq!(all_that_go(&api).len(), 5);

        // One call finds out what the next window has.
        let (first, waited) = next(&api, clock, Cost::Default);
        assert_eq!((waited, all_that_go(&api).len()), (30.0, 0));
        first.observe(200, window(20, 60));
        assert_eq!(all_that_go(&api).len(), 20);
    });
}

#[test]
fn a_bucket_refills_with_a_little_in_hand_and_a_cost_that_never_fits_is_sent() {
    on_each_store(|api, clock| {
        let figures = [
            ("x-ratelimit-limit-tokens", "60000"),
            ("x-ratelimit-remaining-tokens", "0"),
            ("x-ratelimit-reset-tokens", "1m0s"),
        ];
        next(&api, clock, 10).0.observe(200, figures);
        assert_eq!([2000, 500, 60_001].map(|tokens| (next(&api, clock, tokens).1 * 100.0).round()), [225.0, 50.0, 0.0]);
        let too_large = next(&api, clock, 60_001).0;
        assert!(too_large.observe(429, figures) && !too_large.should_retry());
        assert_eq!(api.standings().unwrap()[0].paused_for, None);
    });
}

#[test]
fn a_refusal_pauses_all_and_they_resume_at_a_pace() {
    on_each_store(|api, clock| {
        assert!(all_that_go(&api)[0].observe(429, [("Retry-After", "7")]));
        assert_eq!(api.standings().unwrap()[0].paused_for, Some(secs(7)));
        assert!(api.turn("another key", 1, Duration::ZERO).is_ok());
        let waits = [(); 3].map(|()| {
            let (turn, waited) = next(&api, clock, Cost::Default);
            turn.observe(200, NONE);
            (waited * 100.0).round()
        });
        assert_eq!(waits, [700.0, 20.0, 17.0]);
    });
}

#[test]
fn a_pause_with_no_time_grows_to_an_hour() {
    on_each_store(|api, clock| {
        let waits = [(); 15].map(|()| {
            let (turn, waited) = next(&api, clock, Cost::Default);
            turn.observe(429, NONE);
            waited as u64
        });
        assert_eq!((&waits[..5], &waits[12..]), (&[0, 1, 2, 4, 8][..], &[2048, 3600, 3600][..]));
    });
}

#[test]
fn retries_run_out_and_share_one_timeout() {
    let (clock, name) = (clock(), unique("retried"));
    let options = UpstreamOptions { store: Some(memory(&clock)), timeout: Some(secs(10)), ..Default::default() };
    let api = Upstream::with_options(&name, options).unwrap();
    let refused = |turn: Turn, pause| turn.observe(429, [("retry-after", pause)]).then_some(turn).unwrap();
    let second = refused(refused(api.turn("a", 1, None).unwrap(), "1").retry().unwrap(), "1");
    assert!(second.should_retry() && !refused(second.retry().unwrap(), "1").should_retry());

    let second = refused(refused(api.turn("b", 1, None).unwrap(), "6").retry().unwrap(), "6");
    assert_eq!(second.retry().unwrap_err().kind(), ErrorKind::DeadlineExceeded);
    let metrics = ratewell::metrics();
    assert_eq!(
        (metrics.upstream_refusals[&name], metrics.policies[&name].allowed, metrics.policies[&name].refused),
        (5, 5, 1)
    );
}

#[test]
fn a_limit_of_its_own_applies_as_well() {
    let served = |limit: Vec<Policy>, limits_each_key| {
        let options = UpstreamOptions { limit, limits_each_key, store: Some(memory(&clock())), ..Default::default() };
        let api = Upstream::with_options("own", options).unwrap();
        let turns = ["a", "b"].repeat(5).into_iter().filter_map(|key| api.turn(key, 400, Duration::ZERO).ok());
        turns.inspect(|turn| assert!(!turn.observe(200, NONE))).collect::<Vec<_>>().len()
    };
    let three = || "3/hour".into_policies().unwrap();
    let tokens = Policy::token_bucket(1000, secs(60)).unwrap().named("tokens").unwrap();
    let slots = Policy::concurrent(4).unwrap();
    assert_eq!(
        [served(three(), false), served(three(), true), served(vec![tokens], false), served(vec![slots], false)],
        [3, 6, 2, 4]
    );
    assert!(config_error(Upstream::new("x").unwrap().turn("key", [("tokns", 1)], None)).contains("none of requests"));
    assert!(config_error(Upstream::new(" ")).contains("not blank"));
}

#[test]
fn a_cost_above_its_own_limit_waits_for_all_of_that_and_is_sent() {
    let (clock, tokens) = (clock(), Policy::token_bucket(1000, secs(60)).unwrap().named("tokens").unwrap());
    let options = UpstreamOptions { limit: vec![tokens], store: Some(memory(&clock)), ..Default::default() };
    let api = Upstream::with_options("own", options).unwrap();
    assert_eq!([5000, 500, 5000].map(|tokens| next(&api, &clock, tokens).1.round()), [0.0, 30.0, 60.0]);
}

#[test]
fn an_answer_from_before_a_reset_is_not_taken_for_a_later_calls() {
    on_each_store(|api, clock| {
        let old = all_that_go(&api);
        api.reset().unwrap();
        clock.advance(secs(1));
        all_that_go(&api)[0].observe(200, window(3, 30));
        old[0].observe(200, window(49, 30));
        assert_eq!(all_that_go(&api).len(), 3);
    });
}

#[test]
fn redis_agrees_with_memory() {
    let (redis, mut counts) = (Redis::start(), [0; 2]);
    for seed in 0..12 {
        let (clock, mut random) = (clock(), fastrand::Rng::with_seed(seed));
        let (apis, mut flying) = ([memory(&clock), redis.store(Some(&clock))].map(|store| on(&store)), Vec::new());
        let limit = [5, 300, 100_000][seed as usize % 3];
        for _ in 0..120 {
            match random.u8(..10) {
                0..4 => {
                    let cost = [("requests", random.u64(1..3)), ("tokens", random.u64(1..limit / 3 + 9))];
                    let turns = apis.each_ref().map(|api| now_or_never(api, cost));
                    assert_eq!(turns[0].is_some(), turns[1].is_some(), "seed {seed}");
                    counts[usize::from(turns[0].is_some())] += 1;
                    flying.extend(turns[0].is_some().then_some(turns));
                }
                4..8 if !flying.is_empty() => {
                    let mut headers = Vec::new();
                    for name in ["x-ratelimit-{}", "x-ratelimit-{}-tokens"] {
                        let values =
                            [("remaining", random.u64(0..=limit)), ("reset", random.u64(0..4)), ("limit", limit)];
                        let stated = values.into_iter().take([0, 1, 2, 3, 3, 3][random.usize(..6)]);
                        headers.extend(stated.map(|(word, value)| (name.replace("{}", word), value.to_string())));
                    }
                    headers
                        .extend(random.bool().then(|| ("retry-after-ms".to_owned(), random.u64(0..500).to_string())));
                    let status = [200, 200, 200, 429, 500][random.usize(..5)];
                    for turn in flying.swap_remove(random.usize(..flying.len())).iter().flatten() {
                        turn.observe(status, headers.clone());
                    }
                }
                _ => clock.advance(Duration::from_micros(random.u64(0..900_000))),
            }
            assert_eq!(apis[0].standings().unwrap(), apis[1].standings().unwrap(), "seed {seed}");
        }
        drop(flying);
        apis[1].reset().unwrap();
    }
    assert!(counts.iter().all(|count| *count > 100), "refused and allowed: {counts:?}");
}

#[test]
fn format_v1_keys_and_values() {
    let (redis, clock) = (Redis::start(), clock());
    let api = on(&redis.store(Some(&clock)));
    all_that_go(&api)[0].observe(200, window(40, 30));
    api.store().ping().unwrap();
    let stored = |part: &str| {
        let key = redis.run::<Vec<String>>(&["KEYS", &format!("*v1:{{key}}:upstream@api:{part}")]).remove(0);
        redis
            .run::<Vec<u8>>(&["GET", &key])
            .as_chunks()
            .0
            .iter()
            .map(|bytes| f64::from_le_bytes(*bytes))
            .collect::<Vec<_>>()
    };
    let now = clock.now().as_micros() as f64;
    let first = (1.0 + now % 4093.0) * 2_f64.powi(40);
    assert_eq!(stored("pace"), [1e6, now - 250e3, 0.0, 1.0, first + 1.0, first, now, 0.0, 0.0]);
    let figures = [2.0, 50.0, 30e6, 40.0, now, now + 30e6, 0.0];
    assert_eq!(
        stored("requests"),
        [&figures[..], &[first + 1.0, first + 1.0, first, first, first, now, 0.0, 0.0]].concat()
    );
}

#[test]
fn a_key_is_not_hidden_by_a_longer_one_of_another_upstream() {
    let redis = Redis::start();
    let store = redis.host(Some(&clock()));
    for (name, key) in [("mail", "acme"), ("search", "acme/eu")] {
        let options = UpstreamOptions { store: Some((&store).into()), ..Default::default() };
        Upstream::with_options(name, options).unwrap().turn(key, Cost::Default, None).unwrap().observe(200, NONE);
    }
    let rows = Inspector::of_redis(&store).upstreams().unwrap();
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row.key)), ["acme", "acme/eu"]);
}
