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
//! Inside, each folder imports only from those before it: `base`, `os`, `algorithm`, `policy`, `metrics`,
//! `store`, `limit`, `http`, `config` and `bridge`.

mod algorithm;
mod base;
#[cfg(feature = "bridge")]
pub mod bridge;
mod config;
mod http;
mod limit;
mod metrics;
mod os;
mod policy;
mod store;

pub use self::algorithm::*;
pub use self::base::*;
pub use self::config::*;
pub use self::http::*;
pub use self::limit::*;
pub use self::metrics::*;
pub use self::policy::*;
pub use self::store::*;
