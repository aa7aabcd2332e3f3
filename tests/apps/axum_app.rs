//! The axum twin of the other apps here.

use std::collections::HashMap;
use std::convert::Infallible;
use std::env::var;
use std::net::SocketAddr;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Extension, Json, Router};
use futures_util::stream;
use ratewell::{Gate, GateOptions, GateSource, Passage, RateLimitLayer, Selection};
use serde_json::json;

type Parameters = Query<HashMap<String, String>>;

async fn answer(handler: &'static str, Query(query): Parameters, Extension(passage): Extension<Passage>) -> Response {
    if let Some(seconds) = query.get("pause") {
        tokio::time::sleep(Duration::from_secs_f64(seconds.parse().unwrap())).await;
    }
    if query.contains_key("fail") {
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    }
    if let Some(succeeded) = query.get("report") {
        passage.report(succeeded.parse().unwrap());
    }
    if query.contains_key("reset") {
        passage.reset_async().await.unwrap();
    }
    let actual = query.get("settle").map(|cost| cost.parse().unwrap());
    if let Some(count) = query.get("stream") {
        return chunks(count.parse().unwrap(), passage, actual).into_response();
    }
    settle(&passage, actual).await;
    let (remaining, degraded) = passage.decision().map(|decision| (decision.remaining(), decision.degraded())).unzip();
    let body = json!({ "handler": handler, "pid": std::process::id(), "remaining": remaining, "degraded": degraded });
    let status = query.get("status").map_or(StatusCode::OK, |status| status.parse().unwrap());
    (status, Json(body)).into_response()
}

async fn settle(passage: &Passage, actual: Option<u64>) {
    if let Some(actual) = actual {
        passage.settle_async(actual).await.unwrap();
    }
}

/// The work runs in a task of its own, as a proxy's would, so it settles even if the client leaves.
fn chunks(count: usize, passage: Passage, actual: Option<u64>) -> Body {
    let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
    tokio::spawn(async move {
        for _ in 0..count {
            if sender.send(Ok::<_, Infallible>("x")).await.is_err() {
                break;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        settle(&passage, actual).await;
    });
    Body::from_stream(stream::poll_fn(move |context| receiver.poll_recv(context)))
}

async fn administer(State(gate): State<Gate>, Path(call): Path<String>, Query(query): Parameters) -> Response {
    let (key, selection) =
        (&query["key"], Selection { policy: query.get("policy").map(String::as_str), ..Selection::default() });
    let decisions = match &*call {
        "usage" => gate.usage_async(key, &selection).await,
        "reset" => gate.reset_async(key, &selection).await.map(|_| Vec::new()),
        _ => gate.block_async(key, Duration::from_secs(600), &selection).await.map(|_| Vec::new()),
    };
    match decisions {
        Ok(all) => Json(all.iter().map(|it| json!([it.policy(), it.remaining()])).collect::<Vec<_>>()).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

#[tokio::main]
async fn main() {
    let options = GateOptions { watch: var("WATCH").is_ok(), ..GateOptions::default() };
    let gate = Gate::with_options(GateSource::File(var("CONFIG").unwrap().into()), options).unwrap();
    let letters = async || Body::from_stream(stream::iter(["a", "b", "c"].map(Ok::<_, Infallible>)));
    let app = Router::new()
        .route("/stream", get(letters))
        .route("/reload", get(async |State(gate): State<Gate>| gate.reload().map_err(|_| StatusCode::BAD_REQUEST)))
        .route("/admin/{call}", get(administer))
        .route("/login", any(|query, passage| answer("login", query, passage)))
        .fallback(|query, passage| answer("other", query, passage))
        .layer(RateLimitLayer::new(gate.clone()))
        .with_state(gate);
    let listener = tokio::net::TcpListener::bind(format!("127.0.0.1:{}", var("PORT").unwrap())).await.unwrap();
    axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await.unwrap();
}
