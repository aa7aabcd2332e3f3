//! From an HTTP request to a verdict: request, route, identity, and the response's headers.

mod client_ip;
mod gate;
mod identity;
#[cfg(feature = "cli")]
pub(crate) mod inspect;
mod path;
mod request;
mod response;
pub(crate) mod route;
pub(crate) mod rules;
#[cfg(feature = "tower")]
mod tower;
mod verdict;
#[cfg(feature = "config")]
mod watch;

pub use client_ip::TrustedProxies;
pub use gate::{Gate, GateOptions, GateSource, Overrides, Plan};
pub use identity::extract_key;
pub use request::{PathCase, Request};
pub use response::{Header, HeaderStyle};
#[cfg(feature = "tower")]
pub use tower::{RateLimitLayer, RateLimitService};
pub use verdict::Verdict;
