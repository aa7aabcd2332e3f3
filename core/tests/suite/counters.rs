//! Which limits are the same limit.

use ratewell::{Gate, GateOptions, GateSource, IntoPolicies, KeyBy, Limiter, LimiterOptions, Policy, Result, Store};

use crate::gate::{admitted, get, rule};
use crate::support::{Redis, clock, config_error, memory, secs, unique};

fn left(limiter: Result<Limiter>) -> u64 {
    limiter.unwrap().take("key", 1).unwrap().remaining()
}

#[track_caller]
fn gate_in(store: Option<&Store>, policies: impl IntoPolicies, identified_as_limiter: bool) -> Result<Gate> {
    let options = GateOptions { store: store.cloned(), identified_as_limiter, ..GateOptions::default() };
    Gate::with_options(GateSource::Policies(policies.into_policies()?), options)
}

#[test]
fn a_name_owns_its_counters_with_algorithm_and_window_on_every_store() {
    let redis = Redis::start();
    for store in redis.all_stores(&clock()).into_iter().map(Some).chain([None]) {
        let options = LimiterOptions { store, name: Some(unique("api")), ..LimiterOptions::default() };
        let named = |policy: Result<Policy>| left(Limiter::with_options(policy.unwrap(), options.clone()));
        assert_eq!(named(Policy::token_bucket(10, secs(86_400))), 9);
        assert_eq!(named(Policy::token_bucket(100, secs(86_400))), 98);
        assert_eq!(named(Policy::token_bucket(10, secs(86_401))), 9);
        assert_eq!(named(Policy::fixed_window(10, secs(86_400))), 9);
    }
}

#[test]
fn with_no_store_each_unnamed_limiter_has_counters_of_its_own() {
    assert_eq!([left(Limiter::new("3/hour")), left(Limiter::new("3/hour"))], [2, 2]);
    assert_eq!([(); 2].map(|()| left(Limiter::new("3/hour"))), [2, 2]);
}

#[test]
fn on_a_given_store_equal_numbers_are_one_limiter_from_one_place_and_an_error_from_two() {
    let redis = Redis::start();
    for store in redis.all_stores(&clock()) {
        let first_line = line!() + 1;
        let make = |rate| Limiter::new(rate).map(|limiter| limiter.with_store(&store));
        assert_eq!([left(make("3/hour")), left(make("3/hour")), left(make("4/hour"))], [2, 1, 3]);

        let options = LimiterOptions { store: Some(store.clone()), ..LimiterOptions::default() };
        let message = config_error(Limiter::with_options("1/second; 3/hour", options));
        for part in [format!("counters.rs:{first_line}:"), format!("counters.rs:{}:", first_line + 4), "name".into()] {
            assert!(message.contains(&part), "{message}");
        }
        assert!(config_error(Limiter::new("3/hour").unwrap().with_store(&store).take("key", 1)).contains("name"));
    }
}

#[test]
fn limiters_that_share_their_options_are_still_from_two_places() {
    let options = LimiterOptions { store: Some(memory(&clock())), ..LimiterOptions::default() };
    Limiter::with_options("1/day", options.clone()).unwrap();
    assert!(config_error(Limiter::with_options("1/day", options)).contains("name"));
}

#[test]
fn policies_of_a_stack_never_share_a_counter() {
    let policy = Policy::fixed_window(2, secs(60)).unwrap();
    assert!(config_error(Limiter::new([policy.clone(), policy.clone()])).contains("share a counter"));
    assert_eq!(left(Limiter::new([policy.clone(), policy.key_by(KeyBy::ApiKey)])), 1);
}

#[test]
fn a_gate_with_no_store_has_one_of_its_own_even_for_names() {
    let named = Policy::fixed_window(3, secs(3600)).unwrap().named(&unique("api")).unwrap();
    assert_eq!([(); 2].map(|()| admitted(&Gate::new(named.clone()).unwrap(), &get("/"))), [3, 3]);
    assert_eq!([(); 2].map(|()| admitted(&gate_in(None, named.clone(), true).unwrap(), &get("/"))), [3, 0]);
}

#[test]
fn apps_with_equal_rates_share_a_store_but_two_limits_of_one_app_need_names() {
    let store = memory(&clock());
    let first = gate_in(Some(&store), "3/hour", false).unwrap();
    let second = gate_in(Some(&store), "3/hour", false).unwrap();
    assert_eq!([admitted(&first, &get("/")), admitted(&second, &get("/"))], [3, 0]);
    assert!(config_error(first.check_apart_from(&second)).contains("name"));
    first.check_apart_from(&gate_in(Some(&store), "4/hour", false).unwrap()).unwrap();

    gate_in(Some(&store), "5/hour", true).unwrap();
    assert!(config_error(gate_in(Some(&store), "5/hour", true)).contains("name"));
}

#[test]
fn a_limit_on_a_route_with_no_name_is_called_by_its_rate() {
    let app = Gate::new("9/hour").unwrap();
    let route = app.for_place("2/hour", None, Default::default()).unwrap();
    assert_eq!([&app, &route].map(|gate| rule(gate, &get("/"))), ["global", "2/hour"]);
}

#[test]
fn a_plain_number_settles_the_policies_that_the_estimate_named() {
    let policy = |name, limit| Policy::fixed_window(limit, secs(60)).unwrap().named(name).unwrap();
    let limiter = Limiter::new([policy("requests", 2), policy("tokens", 1000)]).unwrap().with_store(memory(&clock()));
    limiter.reserve("key", [("tokens", 900)]).unwrap().settle(640).unwrap();
    assert_eq!(limiter.usage("key").unwrap().iter().map(|it| it.remaining()).collect::<Vec<_>>(), [1, 360]);
}

#[test]
fn rates_and_keys_may_be_owned_text_or_numbers() {
    let limiter = Limiter::new(format!("{}/hour", 3)).unwrap();
    assert_eq!(limiter.take(7, 1).unwrap().remaining(), 2);
    assert_eq!(limiter.take([("3/hour", 7.to_string())], 1).unwrap().remaining(), 1);
}

#[test]
fn each_policy_may_have_its_own_key_and_a_refused_user_costs_the_tenant_nothing() {
    let redis = Redis::start();
    let policy = |name, limit| Policy::fixed_window(limit, secs(60)).unwrap().named(name).unwrap();
    for store in redis.all_stores(&clock()) {
        let limiter = Limiter::new([policy("user", 2), policy("tenant", 5)]).unwrap().with_store(&store);
        let keys = |user| [("user", user), ("tenant", "acme")];
        let admitted = |user| (0..10).filter(|_| limiter.take(keys(user), 1).unwrap().allowed()).count();
        assert_eq!(["a", "b", "c"].map(admitted), [2, 2, 1]);
        let remaining = |user| limiter.usage(keys(user)).unwrap().iter().map(|it| it.remaining()).collect::<Vec<_>>();
        assert_eq!(remaining("c"), [1, 0]);
        drop(limiter.refund(keys("c"), [("tenant", 1)]).unwrap());
        assert_eq!(remaining("c"), [1, 1]);
        assert!(config_error(limiter.take([("user", "a")], 1)).contains("\"tenant\""));
        assert!(config_error(limiter.take([("user", "a"), ("tenant", "t"), ("team", "t")], 1)).contains("\"team\""));
    }
}
