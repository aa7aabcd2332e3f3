//! Routes, identities and responses.

use ratewell::{
    Cost, Gate, GateOptions, GateSource, KeyBy, ManualClock, Overrides, PathCase, Policy, Request, Verdict, extract_key,
};

use crate::support::{Redis, START, clock, config_error, memory, secs};

pub fn gate_on(yaml: &str, clock: &ManualClock) -> Gate {
    Gate::with_options(
        GateSource::Yaml(yaml.to_owned()),
        GateOptions { store: Some(memory(clock)), ..GateOptions::default() },
    )
    .unwrap()
}

fn gate(yaml: &str) -> Gate {
    gate_on(yaml, &clock())
}

pub fn get(path: &str) -> Request<'_> {
    Request::new("GET", path).peer("203.0.113.7")
}

fn header<'a>(verdict: &'a Verdict, name: &str) -> Option<&'a str> {
    verdict.headers().iter().find(|(found, _)| found == name).map(|(_, value)| value.as_str())
}

pub fn rule(gate: &Gate, request: &Request<'_>) -> String {
    gate.check(request).decision().map_or("none", |decision| decision.policy()).to_owned()
}

pub fn admitted(gate: &Gate, request: &Request<'_>) -> usize {
    (0..200).filter(|_| gate.check(request).allowed()).count()
}

const ROUTES: &str = r"
baseuri: /v1/
rate_limit: {enable: true, limit: 100000, window: 60}
routes:
  - {path: /api, rate_limit: {enable: true, limit: 9000}}
  - {path: /api/login/, name: login, rate_limit: {enable: true, limit: 1000}}
  - {path: /api/off, rate_limit: {enable: false, limit: 1}}
  - {path: /api/upload, name: write, methods: [post, PUT], rate_limit: {enable: true, limit: 2000}}
  - {path: /api/feed, name: read, rate_limit: {enable: true, limit: 2000, methods: GET}}
  - {path: '^/(api|orders)/\d+$', path_type: regex, name: order, rate_limit: {enable: true, limit: 3000}}
  - {path: '^/orders/.*x$', path_type: regex, name: later, rate_limit: {enable: true, limit: 4000}}
  - {path: /caf%C3%A9, name: cafe, rate_limit: {enable: true, limit: 5000}}
  - {path: /health, rate_limit: {exempt: true}}
";

#[test]
fn the_longest_prefix_wins_then_regexes_then_the_global_rule() {
    let gate = gate(ROUTES);
    let expected = [
        ("/v1/api", "/api"),
        ("/v1/api/login", "login"),
        ("/v1/api/login/2fa", "login"),
        ("/v1/api/login-help", "/api"),
        ("/v1/api/off", "/api"),
        ("/v1/api/7", "/api"),
        ("/v1/apis", "global"),
        ("/v1/orders/7", "order"),
        ("/v1/orders/7x", "later"),
        ("/v1/café", "cafe"),
        ("/v1/API", "global"),
        ("/v1x/api", "global"),
        ("/v1", "global"),
        ("", "global"),
        ("/v1/health/live", "none"),
    ];
    for (path, name) in expected {
        assert_eq!(rule(&gate, &get(path)), name, "{path}");
    }
}

#[test]
fn no_spelling_escapes_a_rule() {
    let gate = gate(ROUTES);
    let login = [
        "//v1//api///login",
        "/v1/api/%6Cogin",
        "/v1/api%2Flogin",
        "/v1/api/login\n",
        "/v1/api/./login",
        "/v1/health/../api/login",
        "/v1/health/%2e%2e/api/login",
        "/x/../v1/api/login",
        "/v1/api\\login",
        "/v1/api/login/../../health",
    ];
    for path in login {
        assert_eq!(rule(&gate, &get(path)), "login", "{path:?}");
    }
    for (path, name) in [
        ("/v1/orders/7/", "order"),
        ("/v1/orders/%37", "order"),
        ("/v1/orders/a\nx", "later"),
        ("/v1/caf%c3%a9", "cafe"),
        ("/v1/%68ealth", "global"),
    ] {
        assert_eq!(rule(&gate, &get(path)), name, "{path:?}");
    }
    for case in [PathCase::Insensitive, PathCase::Either] {
        assert_eq!(rule(&gate, &get("/V1/Api/LOGIN").path_case(case)), "login");
        assert_eq!(rule(&gate, &get("/v1/ORDERS/7").path_case(case)), "order");
    }
    assert_eq!(rule(&gate, &get(&format!("/v1/api/login{}", "/a/..".repeat(200_000)))), "login");
}

#[test]
fn two_readings_of_one_rule_charge_it_once() {
    assert_eq!(
        admitted(&gate("routes: [{path: /a, rate_limit: {enable: true, limit: 10, window: 60}}]"), &get("/a/%62/./c")),
        10
    );
}

#[test]
fn excluded_methods_get_the_next_rule_and_head_counts_as_get() {
    let gate = gate(ROUTES);
    for (method, path, name) in
        [("POST", "upload", "write"), ("GET", "upload", "/api"), ("HEAD", "feed", "read"), ("DELETE", "feed", "/api")]
    {
        assert_eq!(rule(&gate, &Request::new(method, &format!("/v1/api/{path}"))), name, "{method} {path}");
    }
}

#[test]
fn a_root_route_comes_after_regexes() {
    let gate = gate(
        "routes: [{path: /, rate_limit: &a {enable: true, limit: 9, window: 1}}, {path: x, path_type: regex, rate_limit: *a}]",
    );
    assert_eq!([rule(&gate, &get("/x")), rule(&gate, &get("/y"))], ["x", "/"]);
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
        let gate = Gate::with_options(
            GateSource::Yaml(yaml.to_owned()),
            GateOptions { store: Some(store), ..GateOptions::default() },
        )
        .unwrap();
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
        |verdict: Verdict| verdict.headers().iter().map(|(name, value)| format!("{name}: {value}")).collect::<Vec<_>>();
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
    assert!(alone.check(&get("/")).headers().is_empty());
}

#[test]
fn exempt_networks_go_by_the_client_not_by_its_claims() {
    let gate = gate(
        "rate_limit: {enable: true, limit: 1, window: 60, key_type: apikey, exempt_networks: [198.51.100.0/24, '::ffff:192.0.2.1']}",
    );
    assert_eq!(["198.51.100.9", "192.0.2.1"].map(|peer| admitted(&gate, &get("/").peer(peer))), [200, 200]);
    assert_eq!(admitted(&gate, &get("/").header("X-Forwarded-For", "198.51.100.9")), 1);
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
        let gate = Gate::with_options(
            GateSource::Policies(vec![policy.clone()]),
            GateOptions { store: Some(store), ..GateOptions::default() },
        )
        .unwrap();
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
    let user = |key| Overrides { key: Some(key), ..Overrides::default() };
    assert_eq!([admitted("/", user("a")), admitted("/", user("b"))], [2, 2]);
    assert_eq!(admitted("/", Overrides { plan: Some(&paid), cost: Cost::Each(2), ..user("c") }), 5);
    assert_eq!(
        [admitted("/login", Overrides { plan: Some(&paid), ..user("a") }), admitted("/login", user("b"))],
        [1, 0]
    );
    config_error(gate.check_with(&get("/"), &Overrides { cost: Cost::Each(0), ..user("a") }));
}

#[test]
fn endpoints_keep_their_own_counters_unless_they_name_one_policy() {
    let gate = Gate::new(Vec::new()).unwrap();
    let named = Policy::fixed_window(3, secs(60)).unwrap().named("pool").unwrap();
    assert_eq!(["a", "b"].map(|name| admitted(&gate.for_endpoint(name, "3/minute").unwrap(), &get("/"))), [3, 3]);
    assert_eq!(["a", "b"].map(|name| admitted(&gate.for_endpoint(name, named.clone()).unwrap(), &get("/"))), [3, 0]);
}

#[test]
fn addresses_in_every_form() {
    let addresses = [
        ("[2001:db8::1]:443", "ip:2001:db8::/64"),
        ("[2001:db8::1]", "ip:2001:db8::/64"),
        ("fe80::1%eth0", "ip:fe80::/64"),
        ("64:ff9b::cb00:7107", "ip:203.0.113.7"),
        ("[::ffff:203.0.113.7]:80", "ip:203.0.113.7"),
        ("203.0.113.7, , 100.64.0.1,", "ip:203.0.113.7"),
        ("203.0.113.7:x", "ip:127.0.0.1"),
        ("203.0.113", "ip:127.0.0.1"),
    ];
    for (forwarded, key) in addresses {
        assert_eq!(
            extract_key(&get("/").peer("127.0.0.1").header("x-forwarded-for", forwarded), &KeyBy::Ip, None).unwrap(),
            key,
            "{forwarded}"
        );
    }
}

#[test]
fn header_bytes_need_not_be_text() {
    let key = |value: &[u8]| {
        extract_key(&get("/").header("X-API-Key", value).header("X-Forwarded-For", value), &KeyBy::ApiKey, None)
            .unwrap()
    };
    assert_ne!(key(b"\xff"), key(b"\xfe"));
    assert_eq!(key(&vec![0xff; 1 << 20]).len(), "apikey:".len() + 32);
}

#[test]
fn the_client_ip_header_and_ipv6_prefix_are_settings() {
    let gate = gate(
        "rate_limit: {enable: true, limit: 1, window: 60}\nratewell: {client_ip_header: CF-Connecting-IP, ipv6_prefix: 48, trusted_proxies: unix}",
    );
    let from = |client, forged| {
        admitted(&gate, &Request::new("GET", "/").header("cf-connecting-ip", client).header("X-Forwarded-For", forged))
    };
    assert_eq!(
        [from("2001:db8:1:1::1", "8.8.8.8"), from("2001:db8:1:2::1", "8.8.4.4"), from("2001:db8:2::1", "8.8.8.8")],
        [1, 0, 1]
    );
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

#[test]
fn a_trailing_slash_does_not_fall_through_to_a_broader_regex() {
    let gate = gate(
        r"rate_limit: {limit: 9, window: 1, enable: false}
routes:
  - {name: login, path: '^/api/login$', path_type: regex, rate_limit: {enable: true}}
  - {name: user, path: '^/api/u/\w{1,255}/[^/]+$', path_type: regex, rate_limit: {enable: true}}
  - {name: letters, path: '^/api/\p{Hangul}$', path_type: regex, rate_limit: {enable: true}}
  - {name: api, path: '^/api/', path_type: regex, rate_limit: {enable: true}}",
    );
    let rules = ["/api/login/", "/api/u/a_1/é", "/api/가", "/api/other/"].map(|path| rule(&gate, &get(path)));
    assert_eq!(rules, ["login", "user", "letters", "api"]);
}

#[test]
fn an_escape_that_a_url_cannot_do_without_is_no_other_spelling() {
    let gate = gate(
        "rate_limit: {enable: true, limit: 1, window: 1}\nroutes: [{path: /café au lait, rate_limit: {exempt: true}}]",
    );
    assert_eq!(rule(&gate, &get("/caf%C3%A9%20au%20lait").encoded_path()), "none");
    assert_eq!(rule(&gate, &get("/%63af%C3%A9%20au%20lait").encoded_path()), "global");
    assert_eq!(rule(&gate, &get("/caf%C3%A9%20au%20lait")), "global");
}
