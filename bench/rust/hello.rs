//! A hello route in axum, behind the limiter in `LIMITER`. It counts in `REDIS` if that is set.

use std::env::var;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use ratewell::{Gate, GateOptions, RateLimitLayer, RedisOptions, RedisStore};
use tower_governor::GovernorLayer;
use tower_governor::governor::GovernorConfigBuilder;

use crate::{LIMIT, Result};

fn gate(url: &str) -> Result<Gate> {
    let (mut options, mut redis) = (GateOptions::default(), RedisOptions::default());
    (options.on_store_error, redis.timeout) = (Some("deny".parse()?), Duration::from_secs(10));
    if !url.is_empty() {
        options.store = Some(RedisStore::with_options(url, redis)?.into());
    }
    Ok(Gate::with_options(ratewell::GateSource::Policies(ratewell::Policy::parse(&format!("{LIMIT}/hour"))?), options)?)
}

#[tokio::main(flavor = "current_thread")]
pub async fn serve() -> Result<()> {
    let app = Router::new().route("/", get(async || "hello"));
    let app = match &*var("LIMITER")? {
        "ratewell" => app.layer(RateLimitLayer::new(gate(&var("REDIS")?)?)),
        "peer" => {
            let config = GovernorConfigBuilder::default().per_second(1).burst_size(LIMIT).use_headers().finish();
            app.layer(GovernorLayer::new(config.ok_or("the limit is not valid")?))
        }
        _ => app,
    };
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", var("PORT")?.parse()?)).await?;
    Ok(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
}
