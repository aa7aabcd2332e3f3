//! Where state lives. A store gives atomicity and expiry; the arithmetic is `algorithm`'s.
//!
//! Every store is a [`Backend`](backend::Backend), which applies [operations](operation::Operation).

pub(crate) mod backend;
pub(crate) mod busy;
pub(crate) mod call;
pub(crate) mod catalog;
pub(crate) mod counter;
pub(crate) mod counter_id;
pub(crate) mod handle;
pub(crate) mod in_force;
#[cfg(feature = "redis")]
pub(crate) mod layers;
pub(crate) mod local;
pub(crate) mod note;
pub(crate) mod operation;
pub(crate) mod records;
#[cfg(feature = "redis")]
pub(crate) mod redis;
pub(crate) mod transport;

#[cfg(feature = "redis")]
pub use self::redis::*;
pub use handle::Store;
pub use local::*;
