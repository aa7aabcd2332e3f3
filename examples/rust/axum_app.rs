//! `cargo run -p ratewell-examples --example axum_app`

use std::net::SocketAddr;

use axum::Router;
use axum::routing::get;
use ratewell::{Gate, RateLimitLayer};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let gate = Gate::from_file(concat!(env!("CARGO_MANIFEST_DIR"), "/../ratelimit.yaml"))?;
    let app = Router::new()
        .route("/search", get(async || "no results"))
        .route("/health", get(async || "ok"))
        .layer(RateLimitLayer::new(gate));

    let port = std::env::var("PORT").map_or(Ok(3000), |port| port.parse())?;
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await?;
    Ok(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
}
