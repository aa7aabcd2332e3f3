//! One request's way through several gates, and helping a client by hand.

use ratewell::{Cost, Gate, GateSource, IntoPolicies, KeyBy, Overrides, Passage, Policy, Request, Selection, Store};

use crate::gate::{admitted, gate_of, gate_on, get};
use crate::support::{Redis, clock, config_error, memory, secs};

pub(crate) const CLIENT: &str = "ip:203.0.113.7";

pub(crate) fn gate_in(store: &Store, policies: impl IntoPolicies) -> Gate {
    gate_of(GateSource::Policies(policies.into_policies().unwrap()), store.clone())
}

pub(crate) fn named(name: &str, limit: u64) -> Policy {
    Policy::fixed_window(limit, secs(60)).unwrap().named(name).unwrap()
}

pub(crate) fn passes(passage: &Passage, gate: &Gate, overrides: &Overrides<'_>) -> bool {
    passage.check(gate, &get("/"), overrides).unwrap().allowed()
}

/// How many of 20 requests get through all of `gates`.
fn through(gates: &[&Gate]) -> usize {
    let request = |passage: Passage| gates.iter().all(|gate| passes(&passage, gate, &Overrides::default()));
    (0..20).filter(|_| request(Passage::new())).count()
}

pub(crate) fn remaining(gate: &Gate, key: &str) -> Vec<u64> {
    gate.usage(key, &Selection::default()).unwrap().iter().map(|decision| decision.remaining()).collect()
}

#[test]
fn a_request_that_one_gate_refuses_is_charged_to_none() {
    let redis = Redis::start();
    for store in redis.all_stores(&clock()) {
        let app = gate_in(&store, "100/minute");
        let [day, minute] =
            [("a", "40/day"), ("b", "3/minute")].map(|(name, rate)| app.for_endpoint(name, rate).unwrap());
        assert_eq!(through(&[&app, &day, &minute]), 3);
        assert_eq!(remaining(&app, CLIENT), [97, 37, 0]);
    }
}

#[tokio::test]
async fn giving_back_is_part_of_an_async_check_too() {
    let redis = Redis::start();
    let app = gate_in(&redis.store(Some(&clock())), "100/minute");
    let endpoint = app.for_endpoint("a", "1/minute").unwrap();
    for allowed in [true, false, false] {
        let passage = Passage::new();
        assert!(passage.check_async(&app, &get("/"), &Overrides::default()).await.unwrap().allowed());
        assert_eq!(passage.check_async(&endpoint, &get("/"), &Overrides::default()).await.unwrap().allowed(), allowed);
    }
    assert_eq!(remaining(&app, CLIENT), [99, 0]);
}

#[test]
fn a_gate_or_a_named_policy_that_is_met_twice_charges_once_by_the_stricter() {
    let redis = Redis::start();
    for store in redis.all_stores(&clock()) {
        let twice = gate_in(&store, "5/minute");
        assert_eq!(through(&[&twice, &twice]), 5);
        let app = gate_in(&store, named("pool", 12));
        assert_eq!(through(&[&app, &app.for_endpoint("a", named("pool", 12).cost(4).unwrap()).unwrap()]), 3);
        let other = gate_in(&store, named("other", 12));
        assert_eq!(through(&[&other, &other.for_endpoint("a", named("other", 12)).unwrap()]), 12);
    }
}

#[test]
fn the_tightest_verdict_is_shown_in_either_order() {
    let store = memory(&clock());
    let (loose, tight) = (gate_in(&store, named("loose", 100)), gate_in(&store, named("tight", 5)));
    for gates in [[&loose, &tight], [&tight, &loose]] {
        let passage = Passage::new();
        assert!(gates.iter().all(|gate| passes(&passage, gate, &Overrides::default())));
        assert_eq!(passage.decision().unwrap().policy(), "tight");
        assert_eq!(passage.headers()[0].1, "5");
    }
}

#[test]
fn a_handler_settles_once_and_resets_only_its_endpoint() {
    let redis = Redis::start();
    for store in redis.all_stores(&clock()) {
        let app = gate_in(&store, named("app", 100));
        let endpoint =
            app.for_endpoint("chat", [named("tokens", 1000), named("all", 50).key_by(KeyBy::Global)]).unwrap();
        let passage = Passage::new();
        let estimate = Overrides { cost: [("tokens", 900)].into(), ..Overrides::default() };
        assert!(passes(&passage, &app, &Overrides::default()) && passes(&passage, &endpoint, &estimate));
        passage.settle([("tokens", 640), ("images", 2)]).unwrap();
        passage.settle([("tokens", 1)]).unwrap();
        assert_eq!(remaining(&app, CLIENT), [99, 360]);
        passage.reset().unwrap();
        assert_eq!([remaining(&app, CLIENT), remaining(&app, "global")], [vec![99, 1000], vec![49]]);
    }
}

#[test]
fn a_plain_number_settles_the_limit_that_was_given_the_estimate() {
    let store = memory(&clock());
    let (requests, tokens) = (gate_in(&store, named("requests", 100)), gate_in(&store, named("tokens", 1000)));
    let (passage, estimate) = (Passage::new(), Overrides { cost: 900.into(), ..Overrides::default() });
    assert!(passes(&passage, &tokens, &estimate) && passes(&passage, &requests, &Overrides::default()));
    passage.settle(640).unwrap();
    assert_eq!([remaining(&requests, CLIENT), remaining(&tokens, CLIENT)], [[99], [360]]);
}

#[test]
fn a_slot_is_held_until_the_response_ends_or_a_later_gate_refuses() {
    let redis = Redis::start();
    for store in redis.all_stores(&clock()) {
        let app = gate_in(&store, Policy::concurrent(2).unwrap());
        let closed = app.for_endpoint("closed", "0/minute").unwrap();
        let [first, second, third, fourth] = [(); 4].map(|()| Passage::new());
        let enters = |passage| passes(passage, &app, &Overrides::default());
        assert!(enters(&first) && enters(&second) && !enters(&third));
        assert!(!passes(&second, &closed, &Overrides::default()));
        first.respond(200).unwrap();
        first.reset().unwrap();
        assert!(first.holds_slots() && enters(&fourth));
        assert_eq!(remaining(&app, CLIENT)[0], 0);
        for _ in 0..2 {
            first.finish().unwrap();
            assert_eq!(remaining(&app, CLIENT)[0], 1);
        }
        let verdict = app.check(&get("/"));
        assert!(verdict.needs_settling() && !app.check(&get("/")).allowed());
        verdict.settle(200, None).unwrap();
        assert_eq!(remaining(&app, CLIENT)[0], 1);
    }
}

#[test]
fn attempts_in_flight_that_succeed_cause_no_lockout() {
    let redis = Redis::start();
    for store in redis.all_stores(&clock()) {
        let login = gate_in(&store, named("login", 5).count_failures([200]).unwrap().block_for(secs(900)).unwrap());
        let in_flight = [(); 8].map(|()| Passage::new());
        assert_eq!(in_flight.iter().filter(|passage| passes(passage, &login, &Overrides::default())).count(), 5);
        in_flight.iter().for_each(|passage| passage.respond(200).unwrap());
        assert_eq!(admitted(&login, &get("/")), 5);
        assert_eq!(login.usage(CLIENT, &Selection::default()).unwrap()[0].retry_after(), Some(secs(900)));
    }
}

#[test]
fn a_cost_may_name_a_policy_that_the_plan_lacks_but_not_one_that_nobody_has() {
    let gate = gate_in(&memory(&clock()), "5/minute");
    let cost = || Cost::from([("tokens", 900)]);
    assert!(
        config_error(gate.check_with(&get("/"), &Overrides { cost: cost(), ..Overrides::default() }))
            .contains("tokens")
    );
    assert!(passes(&Passage::new(), &gate, &Overrides { cost: cost(), has_plans: true, ..Overrides::default() }));
}

#[test]
fn usage_reset_and_block_cover_routes_endpoints_and_plans() {
    let gate = gate_on(
        "rate_limit: {enable: true, limit: 10, window: 60}\nroutes: [{path: /a, rate_limit: {enable: true, limit: 20}}]",
        &clock(),
    );
    let (endpoint, plan) = (gate.for_endpoint("export", "30/minute").unwrap(), gate.plan(named("pro", 40)).unwrap());
    let ada = Overrides { key: Some("ada".into()), ..Overrides::default() };
    let on_plan = Overrides { plan: Some(&plan), ..ada.clone() };
    let allowed = || {
        [(&gate, "/", &ada), (&gate, "/a", &ada), (&endpoint, "/", &ada), (&gate, "/", &on_plan)]
            .map(|(gate, path, overrides)| gate.check_with(&get(path), overrides).unwrap().allowed())
    };
    assert_eq!((allowed(), remaining(&gate, "ada")), ([true; 4], vec![9, 19, 29, 39]));
    gate.block("app:ada", secs(600), &Selection::default()).unwrap();
    assert_eq!(allowed(), [false; 4]);
    gate.reset("ada", &Selection { policy: Some("export"), ..Selection::default() }).unwrap();
    assert_eq!(allowed(), [false; 4]);
    gate.reset("ada", &Selection::default()).unwrap();
    assert_eq!(allowed(), [true; 4]);
    assert!(
        config_error(gate.usage("ada", &Selection { policy: Some("nope"), ..Selection::default() })).contains("nope")
    );
    assert!(config_error(gate.usage("apikey:secret", &Selection::default())).contains("no policy counts"));
}

#[test]
fn a_client_is_not_judged_by_the_first_of_the_plans_that_share_a_name() {
    let gate = gate_in(&memory(&clock()), Vec::new());
    let [_, pro] = [2, 10].map(|limit| gate.plan(named("user", limit)).unwrap());
    assert!((0..6).all(|_| passes(&Passage::new(), &gate, &Overrides { plan: Some(&pro), ..Overrides::default() })));
    let shown = || gate.top(9).unwrap().iter().map(|row| (row.used(), row.limit())).collect::<Vec<_>>();
    assert_eq!((shown(), remaining(&gate, CLIENT)), (vec![(6, Some(10))], vec![0, 4]));
    (11..1000).for_each(|limit| drop(gate.plan(named("user", limit)).unwrap()));
    let under_each = remaining(&gate, CLIENT);
    assert_eq!((under_each.len(), under_each.last()), (16, Some(&993)));
}

#[test]
fn a_process_that_has_served_no_plan_asks_for_it_and_does_not_report_success() {
    let store = memory(&clock());
    let (serving, fresh) = (gate_in(&store, "9/hour"), gate_in(&store, "9/hour"));
    let plan = serving.plan("1/minute").unwrap();
    let is_allowed = || passes(&Passage::new(), &serving, &Overrides { plan: Some(&plan), ..Overrides::default() });
    assert_eq!([is_allowed(), is_allowed()], [true, false]);
    let selection = Selection { has_plans: true, ..Selection::default() };
    assert!(config_error(fresh.reset(CLIENT, &selection)).contains("plan"));
    fresh.reset(CLIENT, &Selection { plan: Some(&fresh.plan("1/minute").unwrap()), ..selection }).unwrap();
    assert!(is_allowed());
}

#[test]
fn a_block_reaches_a_plan_that_the_blocking_process_has_not_served() {
    let redis = Redis::start();
    for store in redis.all_stores(&clock()) {
        let (serving, admin) = (gate_in(&store, "1/hour"), gate_in(&store, "1/hour"));
        assert_eq!(admitted(&serving, &get("/")), 1);
        for (plan, policy) in [(serving.plan("50/minute"), Some("50")), (serving.plan(Vec::new()), None)] {
            let plan = plan.unwrap();
            let check =
                || serving.check_with(&get("/"), &Overrides { plan: Some(&plan), ..Overrides::default() }).unwrap();
            assert_eq!((check().allowed(), check().headers().next().map(|(_, limit)| limit)), (true, policy));
            admin.block(CLIENT, secs(600), &Selection::default()).unwrap();
            assert_eq!(check().decision().unwrap().retry_after(), Some(secs(600)));
            serving.reset(CLIENT, &Selection::default()).unwrap();
            assert!(check().allowed());
        }
    }
}

#[test]
fn an_address_or_an_api_key_is_found_without_its_type() {
    let gate = gate_in(&memory(&clock()), named("keys", 5).key_by(KeyBy::ApiKey));
    for (typed, request) in [("sk1", get("/").header("X-API-Key", "sk1")), ("203.0.113.7", get("/"))] {
        assert!(gate.check(&request).allowed());
        assert_eq!(remaining(&gate, typed), [4]);
        gate.block(format!("app:{typed}"), secs(600), &Selection::default()).unwrap();
        assert!(gate.check(&request).allowed());
        gate.block(typed, secs(600), &Selection::default()).unwrap();
        assert!(!gate.check(&request).allowed());
    }
}

#[test]
fn a_client_is_reset_under_thousands_of_routes() {
    let redis = Redis::start();
    let routes: String = (0..1000).map(|n| format!("\n  - {{path: /{n}, rate_limit: 1/minute}}")).collect();
    let gate = gate_of(GateSource::Yaml(format!("routes:{routes}")), redis.store(None));
    assert_eq!(admitted(&gate, &get("/999")), 1);
    assert_eq!(gate.reset(CLIENT, &Selection::default()).unwrap().len(), 1000);
    assert_eq!(admitted(&gate, &get("/999")), 1);
}

#[test]
fn one_address_gets_ten_allowances_across_the_keys_that_it_invents() {
    let redis = Redis::start();
    let policy = named("keys", 3).key_by(KeyBy::ApiKey).block_for(secs(900)).unwrap();
    for store in redis.all_stores(&clock()) {
        let gate = gate_in(&store, policy.clone());
        let check = |peer, key: &str| gate.check(&Request::new("GET", "/").peer(peer).header("X-API-Key", key));
        let verdicts: Vec<_> = (0..200).map(|key| check("203.0.113.7", &key.to_string())).collect();
        assert_eq!(verdicts.iter().filter(|verdict| verdict.allowed()).count(), 30);
        assert_eq!([29, 30].map(|n| verdicts[n].decision().unwrap().policy()), ["keys", "keys (address ceiling)"]);
        assert!(check("203.0.113.8", "199").allowed());
        assert_eq!(remaining(&gate, CLIENT), [3, 0]);
        gate.reset(CLIENT, &Selection::default()).unwrap();
        assert!(check("203.0.113.7", "another").allowed());
        gate.block(CLIENT, secs(60), &Selection::default()).unwrap();
        assert!(!check("203.0.113.7", "a third").allowed());
    }
    let lifted = gate_in(&memory(&clock()), policy.address_ceiling(None).unwrap());
    assert!((0..200).all(|key: u32| lifted.check(&get("/").header("X-API-Key", &key.to_string())).allowed()));
}

#[test]
fn the_drafts_t_is_the_time_until_more_quota() {
    let yaml = "rate_limit: {enable: true, limit: 1000, window: 1d, cost: 1000}\nratewell: {header_style: draft-10}";
    let verdict = gate_on(yaml, &clock()).check(&get("/"));
    assert_eq!(verdict.headers().last(), Some(("RateLimit", "\"global\";r=0;t=87")));
}

#[test]
fn keys_by_policy_reset_those_policies_and_none_if_one_is_wrong() {
    let redis = Redis::start();
    for store in redis.all_stores(&clock()) {
        let gate = gate_in(&store, [named("user", 2), named("tenant", 9)]);
        let keys = [("user", "7"), ("tenant", "7")];
        let overrides = Overrides { key: Some(keys.into()), ..Overrides::default() };
        assert!(passes(&Passage::new(), &gate, &overrides));

        let (all, only_user) = (Selection::default(), Selection { policy: Some("user"), ..Selection::default() });
        assert!(config_error(gate.reset([("user", "7"), ("tennant", "7")], &all)).contains("tennant"));
        assert!(config_error(gate.reset([("tenant", "7")], &only_user)).contains("no key for \"user\""));
        assert_eq!(remaining(&gate, "7"), [1, 8]);
        gate.reset(keys, &only_user).unwrap();
        assert_eq!(remaining(&gate, "7"), [2, 8]);
    }
}
