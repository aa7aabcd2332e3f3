//! What the layer adds to the HTTP suite that every adapter passes.

use axum::body::Body;
use axum::routing::get;
use axum::{Extension, Router};
use ratewell::{Decision, Gate, RateLimitLayer};
use tower_service::Service;

#[tokio::test]
async fn nested_layers_charge_once_and_show_the_tightest() {
    let loose = RateLimitLayer::new(Gate::new("10/minute").unwrap());
    let tight = RateLimitLayer::new(
        Gate::from_yaml("routes: [{path: /api/x, rate_limit: {enable: true, limit: 2, window: 60}}]").unwrap(),
    );
    let handler = get(async |Extension(decision): Extension<Decision>| decision.remaining().to_string());
    let mut app =
        Router::new().nest("/api", Router::new().route("/x", handler).layer(tight.clone()).layer(tight)).layer(loose);
    let mut seen = Vec::new();
    for _ in 0..3 {
        let response = app.call(http::Request::get("/api/x").body(Body::empty()).unwrap()).await.unwrap();
        seen.push((
            response.status().as_u16(),
            response.headers()["x-ratelimit-remaining"].to_str().unwrap().to_owned(),
        ));
    }
    assert_eq!(seen, [(200, "1".to_owned()), (200, "0".to_owned()), (429, "0".to_owned())]);
}
