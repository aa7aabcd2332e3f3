//! What stands between a limiter and a remote store. Each layer is a store round another, and knows nothing of Redis.
//! From the outside in:
//!
//! | Layer | Its job |
//! |---|---|
//! | `prefetch` | Serves a busy key from a batch of units |
//! | `refusals` | Turns a flood away without asking again |
//! | `outage` | Counts in this host's `mirror` while the store is failing, and carries each `debt` to it afterwards |
//! | `remote` | The plain store, which has a `breaker` for each of its servers |

pub(crate) mod breaker;
mod debt;
mod exit;
pub(crate) mod io_thread;
mod mirror;
pub(crate) mod outage;
pub(crate) mod prefetch;
pub(crate) mod refusals;
pub(crate) mod remote;
#[cfg(test)]
mod tests;
