//! Which rule a request gets, however it is spelled.

use ratewell::{PathCase, Request};

use crate::gate::{admitted, gate, get, rule};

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

#[test]
fn another_path_of_the_handler_brings_its_routes_and_not_the_global_rule() {
    let gate = gate(
        "rate_limit: {enable: true, limit: 1, window: 60}
routes:
  - {path: /signin, rate_limit: {enable: true, limit: 3}}
  - {path: /fr/signin, rate_limit: {enable: true, limit: 2}}
  - {path: /health, rate_limit: {exempt: true}}",
    );
    let admitted = |path, alias| admitted(&gate, &get(path).path_alias(alias));
    assert_eq!([admitted("/fr/signin", "/signin"), admitted("/de/signin", "/signin")], [2, 1]);
    assert_eq!(admitted("/health.json", "/health"), 200);
    assert_eq!([admitted("/de/health/../x", "/health/../x"), admitted("/de/other", "/other")], [1, 0]);
}

const BY_METHOD: &str = "
rate_limit: {enable: true, limit: 100, window: 60}
routes:
  - {path: /items, name: delete, methods: DELETE, rate_limit: {enable: true, limit: 5}}
  - {path: /items, methods: GET, rate_limit: {exempt: true}}
";

#[test]
fn a_method_override_adds_its_rule_and_lifts_none() {
    let post = || Request::new("POST", "/items/7").peer("203.0.113.7");
    let overridden = [
        post().header("X-HTTP-Method-Override", "delete"),
        post().header("X-HTTP-Method", "DELETE, PUT, PATCH"),
        post().header("X-Method-Override", "PUT").header("X-Method-Override", "DELETE"),
        post().query("a=1&_method=DELETE"),
        post().query("%5Fmethod=%44ELETE"),
        post().method_alias("DELETE"),
    ];
    for (index, request) in overridden.iter().enumerate() {
        assert_eq!(admitted(&gate(BY_METHOD), request), 5, "{index}");
    }
    assert_eq!(admitted(&gate(BY_METHOD), &post().header("X-HTTP-Method-Override", "GET")), 100);
}

#[test]
fn a_preflight_gets_the_rule_of_the_method_that_it_announces() {
    let gate = gate(BY_METHOD);
    let options = || Request::new("OPTIONS", "/items").peer("203.0.113.7").header("Origin", "https://example.com");
    let announcing = |method| admitted(&gate, &options().header("Access-Control-Request-Method", method));
    assert_eq!(["DELETE", "GET", "PUT"].map(announcing), [5, 200, 100]);
    assert_eq!(admitted(&gate, &Request::new("DELETE", "/items").peer("203.0.113.7")), 5);
}
