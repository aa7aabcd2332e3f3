//! The axum twin of the other apps here.

use std::collections::HashMap;
use std::convert::Infallible;
use std::env::var;
use std::net::SocketAddr;

use axum::body::Body;
use axum::extract::Query;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, any, get};
use axum::{Extension, Json, Router};
use ratewell::{Decision, Gate, GateOptions, GateSource, RateLimitLayer};

fn answer(handler: &'static str) -> MethodRouter {
    any(async move |Query(query): Query<HashMap<String, String>>, decision: Option<Extension<Decision>>| {
        let (remaining, degraded) = decision.map(|decision| (decision.remaining(), decision.degraded())).unzip();
        let body = serde_json::json!({ "handler": handler, "pid": std::process::id(), "remaining": remaining, "degraded": degraded });
        (StatusCode::from_u16(query.get("status").map_or(200, |status| status.parse().unwrap())).unwrap(), Json(body))
    })
}

#[tokio::main]
async fn main() {
    let options = GateOptions { watch: var("WATCH").is_ok(), ..GateOptions::default() };
    let gate = Gate::with_options(GateSource::File(var("CONFIG").unwrap().into()), options).unwrap();
    let layer = RateLimitLayer::new(gate.clone());
    let chunks = async || Body::from_stream(futures_util::stream::iter(["a", "b", "c"].map(Ok::<_, Infallible>)));
    let app = Router::new()
        .route("/stream", get(chunks))
        .route("/reload", get(async move || gate.reload().map_err(|_| StatusCode::BAD_REQUEST)))
        .route("/login", answer("login"))
        .fallback_service(answer("other"))
        .layer(layer);
    let listener = tokio::net::TcpListener::bind(format!("127.0.0.1:{}", var("PORT").unwrap())).await.unwrap();
    axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await.unwrap();
}
