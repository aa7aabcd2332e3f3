//! What the layer adds to the HTTP suite that every adapter passes.

use std::convert::Infallible;
use std::net::SocketAddr;

use axum::body::{Body, Bytes};
use axum::extract::connect_info::MockConnectInfo;
use axum::routing::get;
use axum::{Extension, Router};
use http::request::Parts;
use http_body_util::BodyExt;
use ratewell::{Cost, Decision, Gate, Passage, Policy, RateLimitLayer};
use tower_service::Service;

use crate::gate::gate;
use crate::support::secs;

type Headers<'a> = &'a [(&'a str, &'a str)];

fn with_peer(app: Router) -> Router {
    app.layer(MockConnectInfo(SocketAddr::from(([203, 0, 113, 7], 50_000))))
}

fn behind(layer: RateLimitLayer) -> Router {
    Router::new().route("/", get(async || "ok")).layer(layer)
}

async fn send(app: &Router, path: &str, headers: Headers<'_>) -> http::Response<Body> {
    let request = headers.iter().fold(http::Request::get(path), |request, (name, value)| request.header(*name, *value));
    app.clone().call(request.body(Body::empty()).unwrap()).await.unwrap()
}

async fn status(app: &Router, path: &str) -> u16 {
    send(app, path, &[]).await.status().as_u16()
}

async fn admitted(app: &Router, path: &str, headers: Headers<'_>) -> usize {
    let mut count = 0;
    for _ in 0..20 {
        count += usize::from(send(app, path, headers).await.status().is_success());
    }
    count
}

fn header(request: &Parts, name: &str) -> Option<String> {
    Some(request.headers.get(name)?.to_str().unwrap().to_owned())
}

#[tokio::test]
async fn nested_layers_charge_once_and_show_the_tightest_in_either_order() {
    for (outer, inner) in [("10/minute", "2/minute"), ("2/minute", "10/minute")] {
        let outer = RateLimitLayer::new(Gate::new(outer).unwrap());
        let inner = RateLimitLayer::new(gate(&format!("routes: [{{path: /api/x, rate_limit: {inner}}}]")));
        let handler = get(async |Extension(decision): Extension<Decision>| decision.remaining().to_string());
        let api = Router::new().route("/x", handler).layer(inner.clone()).layer(inner);
        let app = with_peer(Router::new().nest("/api", api).layer(outer));
        for (status, remaining, body) in [(200, "1", "1"), (200, "0", "0"), (429, "0", "Too Many Requests")] {
            let (head, sent) = send(&app, "/api/x", &[]).await.into_parts();
            assert_eq!(
                (head.status.as_u16(), head.headers["x-ratelimit-remaining"].to_str().unwrap()),
                (status, remaining)
            );
            assert_eq!(sent.collect().await.unwrap().to_bytes(), body);
        }
    }
}

#[tokio::test]
async fn a_request_that_one_layer_refuses_is_charged_to_none() {
    let export = get(async || "ok").layer(RateLimitLayer::new(Gate::new("1/hour").unwrap()));
    let app = Router::new().route("/export", export).route("/", get(async || "ok"));
    let app = with_peer(app.layer(RateLimitLayer::new(Gate::new("5/hour").unwrap())));
    assert_eq!([admitted(&app, "/export", &[]).await, admitted(&app, "/", &[]).await], [1, 4]);
}

#[tokio::test]
async fn callbacks_give_the_key_the_plan_and_the_cost_or_skip() {
    let gate = Gate::new("2/hour").unwrap();
    let paid = gate.plan("10/hour").unwrap();
    let layer = RateLimitLayer::new(gate)
        .key(|request| header(request, "user"))
        .plan(move |request| header(request, "paid").map(|_| paid.clone()))
        .cost(|request| header(request, "cost").map_or(Cost::default(), |cost| Cost::Each(cost.parse().unwrap())))
        .skip(|request| header(request, "staff").is_some());
    let app = with_peer(behind(layer));
    let cases: [(Headers<'_>, _); 6] = [
        (&[], 2),
        (&[("user", "ann")], 2),
        (&[("user", "ann")], 0),
        (&[("user", "ann"), ("staff", "yes")], 20),
        (&[("user", "bob"), ("paid", "yes")], 10),
        (&[("user", "cat"), ("paid", "yes"), ("cost", "3")], 3),
    ];
    for (headers, expected) in cases {
        assert_eq!(admitted(&app, "/", headers).await, expected, "{headers:?}");
    }
    assert_eq!(send(&app, "/", &[("cost", "9999999999999999")]).await.status(), 500);
}

#[tokio::test]
async fn an_endpoints_layer_inherits_the_key_and_skip() {
    let layer = RateLimitLayer::new(Gate::new("100/hour").unwrap())
        .key(|request| header(request, "user"))
        .skip(|request| header(request, "staff").is_some());
    let app = with_peer(behind(layer.for_endpoint("export", "1/hour").unwrap()).layer(layer));
    for (header, expected) in [(("user", "ann"), 1), (("user", "bob"), 1), (("staff", "yes"), 20)] {
        assert_eq!(admitted(&app, "/", &[header]).await, expected, "{header:?}");
    }
}

#[tokio::test]
async fn a_handler_reports_and_settles_through_the_passage() {
    let login = get(async |Extension(passage): Extension<Passage>| passage.report(true));
    let failures = Policy::fixed_window(2, secs(3600)).unwrap().count_failures([]).unwrap();
    let chat = get(async |Extension(passage): Extension<Passage>| passage.settle_async(4).await.unwrap());
    let app = Router::new()
        .route("/login", login.layer(RateLimitLayer::new(Gate::new(failures).unwrap())))
        .route("/chat", chat.layer(RateLimitLayer::new(Gate::new("12/hour").unwrap())));
    let app = with_peer(app);
    assert_eq!([admitted(&app, "/login", &[]).await, admitted(&app, "/chat", &[]).await], [20, 3]);
}

#[tokio::test]
async fn a_missing_connect_info_is_the_apps_error_if_a_policy_needs_the_address() {
    let keyed = |fields: &str| format!("rate_limit: {{enable: true, limit: 1, window: 60, {fields}}}");
    let cases = [
        (keyed("key_type: ip"), 500),
        (keyed("key_type: apikey"), 500),
        (keyed("key_type: global, exempt_networks: 10.0.0.0/8"), 500),
        (keyed("key_type: ip") + "\nratewell: {trusted_proxies: 10.0.0.0/8}", 500),
        (keyed("key_type: ip") + "\nratewell: {trusted_proxies: unix}", 200),
        (keyed("key_type: apikey, address_ceiling: false"), 200),
        (keyed("key_type: global"), 200),
    ];
    for (yaml, expected) in cases {
        let app = behind(RateLimitLayer::new(gate(&yaml)));
        let response = send(&app, "/", &[("X-Forwarded-For", "203.0.113.7"), ("X-API-Key", "k")]).await;
        assert_eq!(response.status(), expected, "{yaml}");
    }
    let by_user = behind(RateLimitLayer::new(Gate::new("1/hour").unwrap()).key(|request| header(request, "user")));
    assert_eq!(admitted(&by_user, "/", &[("user", "ann")]).await, 1);
    assert_eq!(status(&by_user, "/").await, 500);
}

#[tokio::test]
async fn a_slot_is_held_until_the_body_ends_or_the_client_leaves() {
    // A clone of the passage that outlives the response, as a spawned task's would, keeps no slot.
    let (keep, _kept) = std::sync::mpsc::channel();
    let stream = get(async move |Extension(passage): Extension<Passage>| {
        keep.send(passage).unwrap();
        Body::from_stream(futures_util::stream::iter(["a", "b"].map(Ok::<_, Infallible>)))
    });
    let app = Router::new().route("/", stream).route("/stuck", get(std::future::pending::<Bytes>));
    let app = with_peer(app.layer(RateLimitLayer::new(Gate::new(Policy::concurrent(1).unwrap()).unwrap())));

    let mut body = send(&app, "/", &[]).await.into_body();
    body.frame().await.unwrap().unwrap();
    assert_eq!(status(&app, "/").await, 429);
    while body.frame().await.is_some() {}
    let abandoned = send(&app, "/", &[]).await;
    assert_eq!((abandoned.status().as_u16(), status(&app, "/").await), (200, 429));
    drop(abandoned);

    let mut cancelled = Box::pin(status(&app, "/stuck"));
    assert_eq!(futures_util::FutureExt::now_or_never(&mut cancelled), None);
    assert_eq!(status(&app, "/").await, 429);
    drop(cancelled);
    assert_eq!(status(&app, "/").await, 200);
}
