//! Sockets, TLS and logins, and the thread that drives them.
//!
//! Each server has one `multiplexed` connection, which the `connector` makes and the `io_thread` drives. Beside it
//! are a few `spares`: `direct` sockets on which a caller does its own I/O, through a `wire`.

pub(super) mod connector;
pub(super) mod credentials;
pub(super) mod direct;
pub(super) mod io_thread;
pub(super) mod multiplexed;
pub(super) mod patience;
pub(super) mod spares;
#[cfg(unix)]
mod spin;
mod tcp;
#[cfg(feature = "tls")]
pub(super) mod tls;
mod wire;
