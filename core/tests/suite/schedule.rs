//! Which of an endpoint's limits a request meets, and how it is counted until it has logged in.

use ratewell::{Answers, Gate, Next, Overrides, Passage, Policy, Schedule, Selection, Stage, Step};

use crate::gate::{admitted, gate, get};
use crate::passage::{CLIENT, gate_in, named, passes, remaining};
use crate::support::{Redis, clock, memory, secs, unique};

fn at(stage: Stage, gate: &Gate) -> Step {
    Step { stage, ..Step::new(gate.clone()) }
}

fn asking(stage: Stage, gate: &Gate) -> Step {
    Step { has_callbacks: true, ..at(stage, gate) }
}

fn keyed(key: &str) -> Answers<'_> {
    Answers { overrides: Overrides { key: Some(key.into()), ..Overrides::default() }, ..Answers::default() }
}

/// What an adapter does. The callbacks of each step give `answers`, and the result is a status.
fn admit(passage: &Passage, schedule: &Schedule, stage: Stage, answers: &Answers<'_>) -> u16 {
    let (mut index, mut said) = (0, None);
    loop {
        match passage.step(schedule, stage, index, &get("/"), said.take()).unwrap() {
            Next::Step => index += 1,
            Next::Ask => said = Some(answers.clone()),
            Next::AskSkip => said = Some(Answers { is_skipped: answers.is_skipped, ..Answers::default() }),
            Next::Again(_) => {}
            Next::Pass(_) => return 200,
            Next::Fail => return 500,
            Next::Refuse(verdict) => return verdict.status_code(),
        }
    }
}

/// How many of 20 requests are not refused on arrival.
fn arrivals(schedule: &Schedule, answers: &Answers<'_>) -> usize {
    (0..20).filter(|_| admit(&Passage::new(), schedule, Stage::Arrival, answers) != 429).count()
}

#[test]
fn a_request_that_never_reaches_its_endpoints_limit_meets_the_apps() {
    let redis = Redis::start();
    for store in redis.all_stores(&clock()) {
        let app = gate_in(&store, "3/minute");
        let endpoint = app.for_endpoint("report", "10/minute").unwrap();
        let schedule = Schedule::new([[at(Stage::Handler, &endpoint)], [at(Stage::Arrival, &app)]]).unwrap();
        let attempt = |logs_in: bool| {
            let passage = Passage::new();
            let is_served = admit(&passage, &schedule, Stage::Arrival, &Answers::default()) == 200
                && (!logs_in || passes(&passage, &endpoint, &Overrides::default()));
            passage.respond(if logs_in { 200 } else { 401 }).unwrap();
            passage.respond(500).unwrap();
            is_served
        };
        assert_eq!((0..20).filter(|_| attempt(true)).count(), 10);
        assert_eq!(remaining(&app, CLIENT), [3, 0]);
        assert_eq!((0..20).filter(|_| attempt(false)).count(), 3);
        assert_eq!(admitted(&app, &get("/")), 0);
        assert_eq!(remaining(&app, CLIENT), [0, 0]);
        app.reset(CLIENT, &Selection::default()).unwrap();
        assert!(attempt(false));
    }
}

#[test]
fn a_gate_that_is_checked_again_after_login_counts_the_user_and_not_the_address() {
    let app = gate_in(&memory(&clock()), "3/minute");
    let schedule = Schedule::new([[asking(Stage::Login, &app)]]).unwrap();
    let attempt = |user: &str| {
        let passage = Passage::new();
        [Stage::Arrival, Stage::Login].iter().all(|&stage| admit(&passage, &schedule, stage, &keyed(user)) == 200)
    };
    assert_eq!(["a", "b"].map(|user| (0..10).filter(|_| attempt(user)).count()), [3, 3]);
    let skipped = Passage::new();
    assert_eq!(admit(&skipped, &schedule, Stage::Arrival, &Answers::default()), 200);
    assert_eq!(admit(&skipped, &schedule, Stage::Login, &Answers { is_skipped: true, ..Answers::default() }), 200);
    skipped.respond(200).unwrap();
    assert_eq!((remaining(&app, CLIENT), skipped.headers()), (vec![3], vec![]));
}

#[test]
fn a_nearer_limit_replaces_the_apps_only_if_it_counts_the_request() {
    let skipped = Answers { is_skipped: true, ..Answers::default() };
    let failed = Answers { has_failed: true, ..Answers::default() };
    let cases = [
        (named("own", 5), true, Answers::default(), 5),
        (named("own", 5), false, Answers::default(), 3),
        (named("own", 5).shadow(true), true, Answers::default(), 3),
        (named("own", 5).methods(["POST"]).unwrap(), true, Answers::default(), 3),
        (named("own", 1), true, skipped, 3),
        (named("own", 1), true, failed, 3),
    ];
    for (policy, replaces, answers, expected) in cases {
        let app = gate_in(&memory(&clock()), "3/minute");
        let own = Step { replaces, ..asking(Stage::Arrival, &app.for_endpoint("a", policy).unwrap()) };
        assert_eq!(arrivals(&Schedule::new([[own], [Step::new(app)]]).unwrap(), &answers), expected);
    }
}

#[test]
fn a_request_whose_callback_fails_is_counted_and_then_fails() {
    let schedule = Schedule::new([[asking(Stage::Arrival, &gate_in(&memory(&clock()), "2/minute"))]]).unwrap();
    let failed = Answers { has_failed: true, ..Answers::default() };
    assert_eq!([(); 3].map(|()| admit(&Passage::new(), &schedule, Stage::Arrival, &failed)), [500, 500, 429]);
}

#[test]
fn failed_logins_meet_an_endpoints_limit_only_if_it_counts_failures_or_the_app_has_none() {
    let failures = named("own", 2).count_failures([200]).unwrap();
    for (app, own, expected) in [
        (vec![named("app", 5)], named("own", 2), 5),
        (vec![named("app", 5)], failures, 2),
        (vec![], named("own", 2), 2),
    ] {
        let app = gate_in(&memory(&clock()), app);
        let own = asking(Stage::Login, &app.for_endpoint("a", own).unwrap());
        assert_eq!(arrivals(&Schedule::new([[own], [asking(Stage::Login, &app)]]).unwrap(), &keyed("a")), expected);
    }
}

#[test]
fn a_request_waits_for_the_logins_in_flight_from_its_address_and_is_refused_only_if_they_fail() {
    let redis = Redis::start();
    let algorithms =
        [Policy::fixed_window, Policy::sliding_window, Policy::sliding_log, Policy::token_bucket, Policy::leaky_bucket];
    for store in redis.all_stores(&clock()) {
        for (algorithm, lockout) in algorithms.iter().flat_map(|it| [(it, None), (it, Some(secs(900)))]) {
            let policy = algorithm(2, secs(60)).unwrap().named(&unique("app")).unwrap();
            let policy = lockout.map_or(policy.clone(), |span| policy.block_for(span).unwrap());
            let schedule = Schedule::new([[asking(Stage::Login, &gate_in(&store, policy.clone()))]]).unwrap();
            let step = |passage: &Passage| {
                passage.step(&schedule, Stage::Arrival, 0, &get("/"), Some(Answers::default())).unwrap()
            };
            let arrive = |passage: &Passage| match step(passage) {
                Next::Again(pause) if pause.is_zero() => step(passage),
                next => next,
            };
            let [ada, bob, eve, late] = [(); 4].map(|()| Passage::new());
            assert!(matches!([&ada, &bob, &eve].map(arrive), [Next::Pass(_), Next::Pass(_), Next::Again(_)]));
            assert_eq!(admit(&ada, &schedule, Stage::Login, &keyed("ada")), 200);
            assert!(matches!([&eve, &late].map(arrive), [Next::Pass(_), Next::Again(_)]), "{policy}");
            bob.respond(401).unwrap();
            assert!(matches!(arrive(&late), Next::Again(_)), "{policy}");
            eve.respond(401).unwrap();
            assert!(matches!(arrive(&late), Next::Refuse(_)), "{policy}");
            let wait = late.decision().unwrap().retry_after();
            assert!(if lockout.is_some() { wait == lockout } else { wait <= Some(secs(120)) }, "{policy}: {wait:?}");
        }
    }
}

#[test]
fn a_request_waits_five_seconds_for_logins_that_do_not_end_and_each_counts_once_in_the_metrics() {
    let app = gate_in(&memory(&clock()), named("crowded", 1).block_for(secs(900)).unwrap());
    let schedule = Schedule::new([[at(Stage::Login, &app)]]).unwrap();
    let (first, second) = (Passage::new(), Passage::new());
    assert_eq!(admit(&first, &schedule, Stage::Arrival, &Answers::default()), 200);
    let pauses = std::iter::from_fn(|| match second.step(&schedule, Stage::Arrival, 0, &get("/"), None).unwrap() {
        Next::Again(pause) => Some(pause),
        _ => None,
    });
    assert_eq!(pauses.sum::<std::time::Duration>().as_secs(), 5);
    let refusal = second.decision().unwrap();
    assert_eq!((refusal.allowed(), refusal.retry_after()), (false, Some(secs(1))));
    assert_eq!(admit(&first, &schedule, Stage::Login, &Answers::default()), 200);
    let counts = &ratewell::metrics().policies["crowded"];
    assert_eq!((counts.allowed, counts.refused), (1, 1));
    // Nothing has failed, so the address is not locked out.
    assert_eq!(admit(&Passage::new(), &schedule, Stage::Arrival, &Answers::default()), 200);
}

#[test]
fn a_failed_login_counts_once_in_the_metrics_of_any_policy() {
    let slots = Policy::concurrent(5).unwrap().named("awaited-slots").unwrap();
    let failures = named("awaited-failures", 5).count_failures([200]).unwrap();
    for policy in [slots, failures, named("awaited-units", 5)] {
        let schedule = Schedule::new([[at(Stage::Login, &gate_in(&memory(&clock()), policy))]]).unwrap();
        for (logs_in, status) in [(true, 200), (false, 401), (false, 200)] {
            let passage = Passage::new();
            assert_eq!(admit(&passage, &schedule, Stage::Arrival, &Answers::default()), 200);
            assert!(!logs_in || admit(&passage, &schedule, Stage::Login, &Answers::default()) == 200);
            passage.respond(status).unwrap();
            passage.respond(status).unwrap();
        }
    }
    let policies = ratewell::metrics().policies;
    assert_eq!(["slots", "failures", "units"].map(|it| policies[&format!("awaited-{it}")].allowed), [3; 3]);
}

#[cfg(unix)]
#[test]
fn a_login_that_is_refunded_during_an_outage_counts_as_degraded() {
    let folder = env!("CARGO_TARGET_TMPDIR");
    let store = ratewell::RedisStore::new(&format!("unix://{folder}/absent.sock")).unwrap().into();
    let app = gate_in(&store, named("awaited-outage", 5).count_failures([200]).unwrap());
    let (schedule, passage) = (Schedule::new([[at(Stage::Login, &app)]]).unwrap(), Passage::new());
    assert_eq!(admit(&passage, &schedule, Stage::Arrival, &Answers::default()), 200);
    passage.respond(200).unwrap();
    let counts = &ratewell::metrics().policies["awaited-outage"];
    assert_eq!((counts.allowed, counts.degraded), (1, 1));
}

#[test]
fn a_route_is_counted_in_the_metrics_while_the_global_rule_stands_in() {
    let app = gate(
        "rate_limit: {enable: true, limit: 9, window: 60}
routes: [{path: /, name: awaited-route, rate_limit: {enable: true, limit: 5, shadow: true}}]",
    );
    let endpoint = app.for_endpoint("report", "10/minute").unwrap();
    let schedule = Schedule::new([[at(Stage::Handler, &endpoint)], [at(Stage::Arrival, &app)]]).unwrap();
    assert_eq!(admit(&Passage::new(), &schedule, Stage::Arrival, &Answers::default()), 200);
    assert_eq!(ratewell::metrics().policies["awaited-route"].allowed, 1);
}

#[test]
fn failed_logins_close_an_address_until_a_request_of_the_usual_cost_fits_its_log() {
    let (redis, clock) = (Redis::start(), clock());
    for store in redis.all_stores(&clock) {
        let policy = Policy::sliding_log(6, secs(60)).unwrap().cost(3).unwrap().named(&unique("app")).unwrap();
        let app = gate_in(&store, policy);
        let schedule = Schedule::new([[at(Stage::Login, &app)]]).unwrap();
        for _ in 0..3 {
            assert!(passes(&Passage::new(), &app, &Overrides { cost: 1.into(), ..Overrides::default() }));
            clock.advance(secs(10));
        }
        let [failed, next] = [(); 2].map(|()| Passage::new());
        assert_eq!(admit(&failed, &schedule, Stage::Arrival, &Answers::default()), 200);
        failed.respond(401).unwrap();
        assert_eq!(admit(&next, &schedule, Stage::Arrival, &Answers::default()), 429);
        assert_eq!(next.decision().unwrap().retry_after(), Some(secs(50)));
    }
}

#[test]
fn the_time_that_tries_take_counts_towards_the_five_seconds() {
    let clock = clock();
    let schedule = Schedule::new([[at(Stage::Login, &gate_in(&memory(&clock), "1/hour"))]]).unwrap();
    let (first, second) = (Passage::new(), Passage::new());
    assert_eq!(admit(&first, &schedule, Stage::Arrival, &Answers::default()), 200);
    let mut tries = 0;
    while let Next::Again(_) = second.step(&schedule, Stage::Arrival, 0, &get("/"), None).unwrap() {
        clock.advance(secs(1));
        tries += 1;
    }
    assert_eq!(tries, 5);
}
