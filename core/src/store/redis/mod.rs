//! The store that many hosts share.
//!
//! It is built in tiers, and each imports only from those before it:
//!
//! | Tier | Modules | Its job |
//! |---|---|---|
//! | URL | `endpoint`, `url` | Where Redis is, and how to log in |
//! | Protocol | `script`, `fault`, `request` | What is said to Redis, and what its answers mean |
//! | Connection | `connection` | Sockets, TLS and logins |
//! | Topology | `topology` | Which server has which key: sentinels, clusters and proxies |
//! | Server | `server` | One server's queue, which is the only way to it |
//! | Routing | `split`, `router`, `keyspace` | Taking a transaction, or a scan, to the servers that have its keys |
//! | Support | `follower`, `notes` | Keeping a copy of the blocks and overrides, and what operators need to know of busy keys and plans |
//! | Store | `store`, `catalog` | The plain `Remote`, the public type with the `layers` round it, and what operators ask |

mod catalog;
mod connection;
pub(crate) mod endpoint;
mod fault;
mod follower;
mod keyspace;
mod notes;
mod request;
mod router;
mod script;
mod server;
mod split;
pub(crate) mod store;
mod topology;
mod url;

pub use connection::credentials::{Credentials, CredentialsProvider};
pub use store::{RedisOptions, RedisStore};
