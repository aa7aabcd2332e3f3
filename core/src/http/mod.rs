//! From an HTTP request to a verdict: request, route, identity, and the response's headers.

pub(crate) mod client_ip;
pub(crate) mod gate;
mod identity;
mod inspect;
pub(crate) mod options;
pub(crate) mod path;
pub(crate) mod request;
pub(crate) mod response;
pub(crate) mod route;
pub(crate) mod rules;
#[cfg(feature = "tower")]
mod tower;
pub(crate) mod verdict;

pub use client_ip::TrustedProxies;
pub use gate::Gate;
pub use identity::extract_key;
pub use inspect::*;
pub use options::GateOptions;
pub use request::{PathCase, Request};
pub use response::{Header, HeaderStyle};
pub use rules::{Overrides, Plan};
#[cfg(feature = "tower")]
pub use tower::{RateLimitLayer, RateLimitService};
pub use verdict::Verdict;
