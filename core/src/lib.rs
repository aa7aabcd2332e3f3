//! A rate limiter that is right by default and stays up when Redis is down.
//!
//! # A first limit
//!
//! A [`Limiter`] holds keys of your choosing to a rate. A refusal is a [`Decision`], never an error, and it
//! charges nothing.
//!
//! ```
//! let limiter = ratewell::Limiter::new("2/minute")?;
//! assert!(limiter.take("user1", 1)?.allowed());
//! assert!(limiter.take("user1", 1)?.allowed());
//!
//! let third = limiter.take("user1", 1)?;
//! assert!(!third.allowed());
//! println!("try again in {:?}", third.retry_after());
//! # Ok::<(), ratewell::Error>(())
//! ```
//!
//! Make a limiter once and clone it, or [name](LimiterOptions::name) it: an unnamed one that is made for each call
//! starts afresh each time. Ratewell reports such slips, and outages, through `tracing`, so install a subscriber.
//!
//! Each operation blocks, and has a twin that does not: `take` and `take_async`, `settle` and `settle_async`. The
//! twins run on any executor.
//!
//! # Several limits at once
//!
//! A rate is a fixed window. A [`Policy`] gives the other algorithms. A stack of policies admits a take only if all
//! of them do, and each can have its own [`Key`] and [`Cost`]. Where the cost is known only afterwards, reserve an
//! estimate and settle it.
//!
//! ```
//! use std::time::Duration;
//! use ratewell::{CalendarUnit, Limiter, Policy};
//!
//! let limiter = Limiter::new([
//!     Policy::token_bucket(60, Duration::from_secs(60))?.named("requests")?,
//!     Policy::calendar(1_000_000, CalendarUnit::Month, Some("UTC"))?.named("tokens")?,
//! ])?;
//! let keys = [("requests", "ada"), ("tokens", "acme")];
//! let reservation = limiter.reserve(keys, [("tokens", 900)])?;
//! if reservation.allowed() {
//!     reservation.settle([("tokens", 640)])?;
//! }
//! assert_eq!(limiter.usage(keys)?[1].remaining(), 999_360);
//! # Ok::<(), ratewell::Error>(())
//! ```
//!
//! [`Limiter::turn`] waits in a fair queue until a take fits, and [`Limiter::hold`] caps what is in flight.
//!
//! # Somebody else's limit
//!
//! An [`Upstream`] learns a provider's limits from its answers, and paces your calls to them.
//!
//! # Across hosts
//!
//! With no store, a limiter counts on this host. Give it a `RedisStore` to count with other hosts and with the Python
//! and Node packages, and a name, which owns its counters there. While Redis is down it goes on counting from what it
//! last learned; [`OnStoreError`] has the other choices.
//!
//! ```no_run
//! # #[cfg(feature = "redis")] {
//! use ratewell::{Limiter, LimiterOptions, RedisStore};
//!
//! let store = RedisStore::new("redis://127.0.0.1:6379")?;
//! let options = LimiterOptions { store: Some(store.into()), name: Some("sms".into()), ..Default::default() };
//! let sms = Limiter::with_options("3/hour", options)?;
//! # }
//! # Ok::<(), ratewell::Error>(())
//! ```
//!
//! # HTTP
//!
//! A [`Gate`] finds a request's rule and key, from code or from YAML, and makes the 429. For axum and other tower
//! services, put it in a `RateLimitLayer`. For any other framework, take each request through a [`Passage`].
//!
//! ```
//! use ratewell::{Gate, Request};
//!
//! let gate = Gate::new("1/minute")?;
//! let request = Request::new("GET", "/").peer("203.0.113.7");
//! assert_eq!([gate.check(&request).status_code(), gate.check(&request).status_code()], [200, 429]);
//! # Ok::<(), ratewell::Error>(())
//! ```
//!
//! No forwarding header is believed unless [`GateOptions::trusted_proxies`] says so.
//!
//! # In your tests
//!
//! A store with a [`ManualClock`] moves only when told to. [`reset_all`] empties the default store,
//! [`advance_all`] moves its clock, and [`set_enabled`] turns every limit off.
//!
//! # Features
//!
//! | Feature | Adds | Default |
//! |---|---|---|
//! | `config` | Gates from YAML | yes |
//! | `redis`, `tls` | `RedisStore`, and `rediss://` URLs | yes |
//! | `tower` | `RateLimitLayer` | no |
//! | `schema` | The config's JSON Schema | no |
//! | `bridge` | What the language bindings need. It is not a stable interface | no |
#![warn(missing_debug_implementations)]

mod algorithm;
mod base;
#[cfg_attr(not(feature = "bridge"), doc(hidden))]
pub mod bridge;
mod config;
mod http;
mod limit;
mod metrics;
mod os;
mod policy;
mod store;
mod support;
mod upstream;

pub use self::algorithm::*;
pub use self::base::*;
pub use self::config::*;
pub use self::http::*;
pub use self::limit::*;
pub use self::metrics::*;
pub use self::policy::*;
pub use self::store::*;
pub use self::support::*;
pub use self::upstream::*;
