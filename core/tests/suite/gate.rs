//! Counters, overrides and responses.

use ratewell::{Cost, Gate, GateOptions, GateSource, ManualClock, Overrides, Policy, Request, Store, Verdict};

use crate::support::{Redis, START, clock, config_error, memory, secs};

pub fn gate_of(source: GateSource, store: Store) -> Gate {
    Gate::with_options(source, GateOptions { store: Some(store), ..GateOptions::default() }).unwrap()
}

pub fn gate_on(yaml: &str, clock: &ManualClock) -> Gate {
    gate_of(GateSource::Yaml(yaml.to_owned()), memory(clock))
}

pub fn gate(yaml: &str) -> Gate {
    gate_on(yaml, &clock())
}

pub fn get(path: &str) -> Request<'_> {
    Request::new("GET", path).peer("203.0.113.7")
}

fn header<'a>(verdict: &'a Verdict, name: &str) -> Option<&'a str> {
    verdict.headers().find(|(found, _)| *found == name).map(|(_, value)| value)
}

pub fn rule(gate: &Gate, request: &Request<'_>) -> String {
    gate.check(request).decision().map_or("none", |decision| decision.policy()).to_owned()
}

pub fn admitted(gate: &Gate, request: &Request<'_>) -> usize {
    (0..200).filter(|_| gate.check(request).allowed()).count()
}

#[test]
fn routes_share_a_counter_only_by_naming_one_policy() {
    let gate = gate(
        "
rate_limit: &five {enable: true, limit: 5, window: 60}
routes:
  - {path: /a, name: same, rate_limit: *five}
  - {path: /b, name: same, rate_limit: *five}
  - {path: /c, name: global, rate_limit: *five}
  - {path: /d, rate_limit: *five}
  - {path: /d, methods: POST, rate_limit: *five}
  - {path: /e, name: /d, rate_limit: *five}
  - {path: /f, name: pool, rate_limit: *five}
  - {path: /g, rate_limit: {<<: *five, name: pool}}
  - {path: /h, rate_limit: {<<: *five, name: pool}}
",
    );
    assert_eq!(
        ["/", "/a", "/b", "/c", "/d", "/e", "/f", "/g", "/h"].map(|path| admitted(&gate, &get(path))),
        [5, 5, 5, 5, 5, 5, 5, 5, 0]
    );
    assert_eq!(admitted(&gate, &Request::new("POST", "/d").peer("203.0.113.7")), 5);
}

#[test]
fn an_ip_limit_stands_under_an_api_key_limit_on_every_store() {
    let redis = Redis::start();
    let yaml = "rate_limit: [{enable: true, key_type: apikey, limit: 3, window: 60}, {enable: true, key_type: ip, limit: 10, window: 60}]";
    for store in redis.all_stores(&clock()) {
        let gate = gate_of(GateSource::Yaml(yaml.to_owned()), store);
        assert_eq!(admitted(&gate, &get("/")), 3);
        assert_eq!(["a", "b", "c", "d"].map(|key| admitted(&gate, &get("/").header("X-API-Key", key))), [3, 3, 1, 0]);
        assert_eq!(rule(&gate, &get("/").header("X-API-Key", "e")), "global (10/minute)");
    }
}

#[test]
fn responses_carry_the_gateways_headers() {
    let clock = clock();
    clock.shift(0.25).unwrap();
    let gate = gate_on(
        r#"rate_limit: {enable: true, limit: 10, window: 60, burst: 2, message: '{"error":1}', headers: {X-Tier: 1}}"#,
        &clock,
    );
    let pairs =
        |verdict: Verdict| verdict.headers().map(|(name, value)| format!("{name}: {value}")).collect::<Vec<_>>();
    let reset = |after: u64| format!("X-RateLimit-Reset: {}", START + after);
    assert_eq!(pairs(gate.check(&get("/"))), ["X-RateLimit-Limit: 10", "X-RateLimit-Remaining: 1", &reset(7)]);
    assert_eq!(pairs(gate.check(&get("/"))), ["X-RateLimit-Limit: 10", "X-RateLimit-Remaining: 0", &reset(13)]);
    clock.shift(0.5).unwrap();
    let refusal = gate.check(&get("/"));
    assert_eq!((refusal.status_code(), refusal.body()), (429, r#"{"error":1}"#));
    assert_eq!(
        pairs(refusal),
        [
            "X-RateLimit-Limit: 10",
            "X-RateLimit-Remaining: 0",
            &reset(7),
            "Retry-After: 6",
            "Content-Type: application/json",
            "X-Tier: 1"
        ]
    );
}

#[test]
fn an_infinite_wait_has_no_retry_after() {
    let refusal = gate("rate_limit: {enable: true, limit: 1, window: 60, cost: 2, message: '42'}").check(&get("/"));
    assert_eq!(
        (header(&refusal, "Retry-After"), header(&refusal, "X-RateLimit-Reset")),
        (None, Some(&*START.to_string()))
    );
    assert_eq!(header(&refusal, "Content-Type"), Some("text/plain; charset=utf-8"));
}

#[test]
fn header_styles() {
    let rules = "rate_limit: [{enable: y, name: 'b\"é', limit: 100, window: 60}, {enable: y, name: daily, limit: 1000, window: 1d}]";
    let verdict = |style: &str| gate(&format!("{rules}\nratewell: {{header_style: {style}}}")).check(&get("/"));
    assert_eq!(["x-ratelimit", "draft-10", "both", "none"].map(|style| verdict(style).headers().len()), [3, 2, 5, 0]);
    let draft = verdict("draft-10");
    assert_eq!(header(&draft, "RateLimit-Policy"), Some(r#""b\"%C3%A9";q=100;w=60,"daily";q=1000;w=86400"#));
    assert_eq!(header(&draft, "RateLimit"), Some(r#""b\"%C3%A9";r=99;t=1"#));
    let draft = verdict("draft-6");
    assert_eq!(draft.exposed_headers(), "RateLimit-Policy, RateLimit-Limit, RateLimit-Remaining, RateLimit-Reset");
    assert_eq!(
        draft.headers().map(|(_, value)| value).collect::<Vec<_>>(),
        ["100;w=60,1000;w=86400", "100", "99", "1"]
    );
    let slots =
        gate("rate_limit: {enable: y, name: s, algorithm: concurrent, limit: 2}\nratewell: {header_style: both}");
    assert_eq!(header(&slots.check(&get("/")), "RateLimit-Policy"), Some(r#""s";q=2;qu="concurrent-requests""#));
}

#[test]
fn a_preflight_is_counted_apart() {
    let gate = Gate::new("2/minute").unwrap();
    let options = || Request::new("OPTIONS", "/").peer("203.0.113.7").header("Origin", "https://example.com");
    assert_eq!(admitted(&gate, &options().header("Access-Control-Request-Method", "PUT")), 2);
    assert_eq!([admitted(&gate, &get("/")), admitted(&gate, &options())], [2, 0]);
}

#[test]
fn a_shadow_route_leaves_the_next_rule_in_force() {
    let gate = gate(
        "rate_limit: {enable: true, limit: 3, window: 60}\nroutes: [{path: /a, name: shadow-test, rate_limit: {enable: true, limit: 1, shadow: true}}]",
    );
    assert_eq!(admitted(&gate, &get("/a")), 3);
    let counts = ratewell::metrics().policies["shadow-test"];
    assert_eq!((counts.allowed, counts.refused, counts.shadow_refused), (1, 0, 199));
    let alone = self::gate("rate_limit: {enable: true, limit: 1, window: 60, shadow: true}");
    assert_eq!(admitted(&alone, &get("/")), 200);
    assert!(alone.check(&get("/")).headers().next().is_none());
}

#[test]
fn only_a_policy_with_max_delay_holds_requests() {
    let delays = |extra: &str| {
        let gate =
            gate(&format!("rate_limit: {{enable: true, algorithm: leaky-bucket, limit: 10, window: 10{extra}}}"));
        [(); 4].map(|()| Some(gate.check(&get("/"))).filter(Verdict::allowed).map(|verdict| verdict.delay().as_secs()))
    };
    assert_eq!(delays(", max_delay: 2s"), [Some(0), Some(1), Some(2), None]);
    assert_eq!(delays(""), [Some(0); 4]);
}

#[test]
fn failures_are_charged_first_and_successes_refunded_on_every_store() {
    let redis = Redis::start();
    let policy =
        Policy::fixed_window(2, secs(60)).unwrap().count_failures([204]).unwrap().block_for(secs(900)).unwrap();
    for store in redis.all_stores(&clock()) {
        let gate = gate_of(GateSource::Policies(vec![policy.clone()]), store);
        let attempt = |status, succeeded| {
            let verdict = gate.check(&get("/"));
            verdict.settle(status, succeeded).unwrap();
            verdict
        };
        assert!((0..5).all(|_| attempt(204, None).allowed() && attempt(302, Some(true)).allowed()));
        assert!(attempt(200, None).allowed() && attempt(204, Some(false)).allowed());
        assert_eq!(header(&attempt(204, None), "Retry-After"), Some("900"));
    }
}

#[test]
fn the_app_may_supply_the_key_the_plan_and_the_cost() {
    let gate = gate(
        "rate_limit: [{enable: true, limit: 2, window: 60}]\nroutes: [{path: /login, rate_limit: {enable: true, key_type: ip, limit: 1}}]",
    );
    let paid = gate.plan("10/minute").unwrap();
    let admitted = |path, overrides: Overrides<'_>| {
        (0..20).filter(|_| gate.check_with(&get(path), &overrides).unwrap().allowed()).count()
    };
    let user = |key: &'static str| Overrides { key: Some(key.into()), ..Overrides::default() };
    assert_eq!([admitted("/", user("a")), admitted("/", user("b"))], [2, 2]);
    assert_eq!(admitted("/", Overrides { plan: Some(&paid), cost: Cost::Each(2), ..user("c") }), 5);
    assert_eq!(
        [admitted("/login", Overrides { plan: Some(&paid), ..user("a") }), admitted("/login", user("b"))],
        [1, 0]
    );
    config_error(gate.check_with(&get("/"), &Overrides { cost: Cost::Each(u64::MAX), ..user("a") }));
}

#[test]
fn a_plan_that_is_asked_for_again_is_the_same_and_one_that_differs_at_all_is_not() {
    let gate = gate("rate_limit: 1/hour");
    let hourly = Policy::fixed_window(3, secs(3600)).unwrap();
    let check = |policy: &Policy| {
        let plan = gate.plan(policy.clone()).unwrap();
        gate.check_with(&get("/"), &Overrides { plan: Some(&plan), ..Overrides::default() }).unwrap()
    };
    assert_eq!([(); 4].map(|()| check(&hourly).allowed()), [true, true, true, false]);
    assert_eq!(check(&hourly.clone().message("Upgrade")).body(), "Upgrade");
    assert!(check(&hourly.clone().cost(0).unwrap()).allowed());
    assert_ne!(check(&hourly).body(), "Upgrade");
}

#[test]
fn endpoints_keep_their_own_counters_unless_they_name_one_policy() {
    let gate = Gate::new(Vec::new()).unwrap();
    let named = Policy::fixed_window(3, secs(60)).unwrap().named("pool").unwrap();
    assert_eq!(["a", "b"].map(|name| admitted(&gate.for_endpoint(name, "3/minute").unwrap(), &get("/"))), [3, 3]);
    assert_eq!(["a", "b"].map(|name| admitted(&gate.for_endpoint(name, named.clone()).unwrap(), &get("/"))), [3, 0]);
}

#[test]
fn a_shadow_of_the_same_name_neither_lifts_nor_uses_up_the_real_limit() {
    let gate = gate(
        "rate_limit: &base {enable: true, name: api, limit: 5, window: 1h}
routes: [{path: /search, rate_limit: {<<: *base, limit: 2, shadow: true}}]",
    );
    assert_eq!(admitted(&gate, &get("/search")), 5);
}

#[test]
fn of_two_readings_that_name_one_policy_the_stricter_is_charged() {
    let gate = gate(
        "rate_limit: &base {enable: true, name: api, limit: 100, window: 1h}
routes: [{path: /export, rate_limit: {<<: *base, cost: 50}}]",
    );
    assert_eq!(admitted(&gate, &get("/x/../export/file")), 2);
}
