//! The store that many hosts share.
//!
//! It is built in layers, and each imports only from those before it:
//!
//! | Layer | Modules | Its job |
//! |---|---|---|
//! | URL | `endpoint`, `url` | Where Redis is, and how to log in |
//! | Protocol | `script`, `fault`, `transaction` | What is said to Redis, and what its answers mean |
//! | Connection | `connection` | Sockets, TLS and logins, and the thread that drives them |
//! | Topology | `topology` | Which server has which key: sentinels, clusters and proxies |
//! | Breaker | `breaker` | Whether a server is worth asking, and what is logged of that |
//! | Batching | `batching` | One server's queue, which goes out as few script calls |
//! | Server | `server` | That queue, or a socket for a blocking caller alone |
//! | Event loop | `dispatch`, `event_loop` | Such a socket for all the calls of one event loop |
//! | Cache | `refusals` | Refusals that need not be asked for again |
//! | Routing | `split`, `router`, `keyspace` | Taking a transaction, or a scan, to the servers that have its keys |
//! | Arrears | `arrears` | What was counted in an outage, until Redis has it |
//! | Prefetching | `prefetch` | A `Backend` round another, which serves busy keys from batches |
//! | Store | `round_trip`, `roster`, `store` | The plain `Backend`, and the public type |

mod arrears;
mod batching;
mod breaker;
mod connection;
mod dispatch;
pub(crate) mod endpoint;
pub(crate) mod event_loop;
mod fault;
pub(crate) mod keyspace;
mod prefetch;
mod refusals;
pub(crate) mod roster;
mod round_trip;
mod router;
mod script;
mod server;
mod split;
pub(crate) mod store;
mod topology;
mod transaction;
mod url;

pub use connection::credentials::{Credentials, CredentialsProvider};
pub use store::{RedisOptions, RedisStore};
