//! Which rule a request gets, however it is spelled.

use ratewell::{Gate, PathCase, Request};

use crate::gate::{admitted, gate, get, rule};
use crate::support::config_error;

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

fn only_route(path: &str) -> ratewell::Result<Gate> {
    Gate::from_yaml(&format!("routes: [{{path: '{path}', rate_limit: 1000/s}}]"))
}

#[test]
fn patterns_match_as_they_read() {
    // Spellings of one pattern, the paths that it covers, and some that it does not.
    let patterns: [(&[&str], &[&str], &[&str]); 12] = [
        (
            &["/users/{id}", "/users/:id", "/users/<id>", "/users/<string:id>", "/users/[id]", "users/{user-id}/"],
            &["/users/7", "/users/me/", "/users/7/posts", "//users//é", "/%75sers/7"],
            &["/users", "/users/", "/users7", "/x/users/7"],
        ),
        (
            &["/users/<int:id>", "/users/{id:int}"],
            &["/users/7", "/users/%37/", "/users/٣"],
            &["/users/me", "/users/7x"],
        ),
        (&["/k/<uuid:id>"], &["/k/0b9f2c1e-7a44-4c1d-9d0e-5f6a7b8c9d0e"], &["/k/7"]),
        (&["/{tenant}/login", "/*/login"], &["/acme/login", "/acme/login/2fa"], &["/login", "/a/b/login", "/a/logins"]),
        (
            &[
                "/files/*",
                "/files/*rest",
                "/files/{*rest}",
                "/files/<path:p>",
                "/files/{p:path}",
                "/files/{p...}",
                "/files/[...p]",
            ],
            &["/files/", "/files/a", "/files/a/b.txt", "/files/a\nb"],
            &["/files", "/filesystem/a"],
        ),
        (&["/files/**", "/files/:path*"], &["/files", "/files/a/b"], &["/filesystem"]),
        (&["/a/**/raw"], &["/a/raw", "/a/b/c/raw"], &["/a/b/draw"]),
        (&["/img/*.png", "/img/{name}.png", "/img/:name.png"], &["/img/a.b.png"], &["/img/axpng", "/img/a.pngx"]),
        (&["/v{n}/café"], &["/v2/caf%C3%A9"], &["/v/café"]),
        (&["/v1/things:batch"], &["/v1/things:batch"], &["/v1/things", "/v1/thingsx"]),
        (&["/v1/{name}:cancel"], &["/v1/a:cancel"], &["/v1/a:start"]),
        (&["/a/%2A"], &["/a/*"], &["/a/b"]),
    ];
    for (spellings, covered, others) in patterns {
        for spelling in spellings {
            let gate = only_route(spelling).unwrap();
            let is_covered = |path: &&str| rule(&gate, &get(path).encoded_path()) != "none";
            assert_eq!(covered.iter().find(|path| !is_covered(path)), None, "{spelling}");
            assert_eq!(others.iter().find(|path| is_covered(path)), None, "{spelling}");
            assert_eq!(gate.warnings(), [""; 0]);
        }
    }
    let shouted = get("/USERS/7/Posts").path_case(PathCase::Insensitive);
    assert_eq!(rule(&only_route("/Users/:id/posts").unwrap(), &shouted), "/Users/:id/posts");
}

#[test]
fn the_longest_pattern_wins_then_the_most_exact_in_any_order() {
    let mut paths = ["/*", "/users", "/users/*", "/users/{name}", "/users/<int:id>", "/users/me", "/{any}/{id}/posts"];
    for _ in 0..2 {
        let routes: String = paths.iter().map(|path| format!("\n  - {{path: '{path}', rate_limit: 9/s}}")).collect();
        let gate = gate(&format!("routes:{routes}\n  - {{path: x$, path_type: regex, rate_limit: 9/s}}"));
        assert_eq!(
            ["/y", "/x", "/users", "/users/", "/users/x", "/users/7", "/users/me", "/users/me/posts"]
                .map(|path| rule(&gate, &get(path))),
            ["/", "x$", "/users", "/users/*", "/users/{name}", "/users/<int:id>", "/users/me", "/{any}/{id}/posts"]
        );
        paths.reverse();
    }
}

#[test]
fn a_pattern_is_one_limit_whatever_its_parameters() {
    let gate = gate("routes: [{path: '/users/{id}', rate_limit: 3/minute}]");
    assert_eq!(["/users/1", "/users/2"].map(|path| admitted(&gate, &get(path))), [3, 0]);
}

#[test]
fn a_path_that_would_not_match_as_it_reads_is_refused() {
    let paths = [
        "^/api",
        "/api$",
        "/api/.*",
        "/a/(b|c)",
        r"/u/:id(\d+)",
        "/u/:id([0-9]+)",
        "/u/[0-9]+",
        "/u/{id:[0-9]+}",
        "/u/:id?",
        "/search?q=1",
        "/u/{id",
        "/u/{}",
        "/<any(a,b):x>",
        "/<even:x>",
        "/${PREFIX}/a",
    ];
    for path in paths {
        assert!(config_error(only_route(path)).contains("path_type: regex"), "{path}");
    }
}
