//! A rate limiter that is right by default and stays up when Redis is down.
//!
//! ```
//! let limiter = ratewell::Limiter::new("2/minute")?;
//! assert!(limiter.take("user1", 1)?.allowed());
//! assert!(limiter.take("user1", 1)?.allowed());
//! assert!(!limiter.take("user1", 1)?.allowed());
//! # Ok::<(), ratewell::Error>(())
//! ```
//!
//! - [`Limiter`] holds keys of your choosing to a [`Policy`], or to a stack of them.
//! - [`Gate`] does that for HTTP requests, with routes and keys from code or from YAML.
//! - [`PeriodLimit`] is go-zero's, and shares its counters in Redis.
//! - They count in a [`MemoryStore`], a [`SharedStore`] or a `RedisStore`.
//!
//! Inside, a request flows one way: `http` (route, identity), `engine`, `store`, `algorithm`, and back
//! through `reading` to a [`Decision`] and a [`Verdict`].

mod algorithm;
mod call;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod clock;
#[cfg(feature = "config")]
mod config;
mod context;
mod cost;
mod decision;
mod engine;
mod error;
#[doc(hidden)]
pub mod host;
mod http;
mod label;
mod limiter;
mod metrics;
mod pacing;
mod period;
mod policy;
mod process;
mod range;
mod reading;
mod reservation;
mod store;
mod switch;
mod text;

pub use algorithm::CalendarUnit;
pub use call::Call;
pub use clock::ManualClock;
pub use context::Context;
pub use cost::Cost;
pub use decision::{Decision, Status};
pub use engine::OnStoreError;
pub use error::{Error, ErrorKind, Result};
pub use http::{
    Gate, GateOptions, GateSource, Header, HeaderStyle, Overrides, PathCase, Plan, Request, TrustedProxies, Verdict,
    extract_key,
};
#[cfg(feature = "tower")]
pub use http::{RateLimitLayer, RateLimitService};
pub use limiter::{Command, Limiter};
pub use metrics::{LatencyHistogram, MetricFamily, MetricSample, Metrics, PolicyCounts, metrics};
pub use period::PeriodLimit;
pub use policy::{IntoPolicies, KeyBy, Policy};
pub use reservation::Reservation;
pub use store::{MemoryOptions, MemoryStore, SharedStore, Store};
#[cfg(feature = "redis")]
pub use store::{RedisOptions, RedisStore};
pub use switch::set_enabled;
