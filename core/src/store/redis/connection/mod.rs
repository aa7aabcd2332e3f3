//! From an address to a connection that is logged in.
//!
//! The `connector` makes one, and asks its first questions as a `conversation`. The `wire` turns commands to bytes and
//! bytes to replies, and the `socket` moves those without blocking.

mod aside;
pub(super) mod connector;
pub(super) mod conversation;
pub(super) mod credentials;
pub(super) mod patience;
#[cfg(feature = "tls")]
pub(super) mod roots;
pub(super) mod socket;
mod tcp;
#[cfg(feature = "tls")]
mod tls;
pub(super) mod wire;
