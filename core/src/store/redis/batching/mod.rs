//! One server's queue. Transactions are `queued` for their `target`. The `sender` cuts whatever has gathered into
//! a few script calls, each a `batch`, and keeps a bounded number of them in its `pipeline`.
//!
//! Time in the queue counts against nobody. A server is down when it owes a reply and gives none for `timeout`.

pub(super) mod batch;
mod pipeline;
pub(super) mod queued;
pub(super) mod sender;
pub(super) mod target;
