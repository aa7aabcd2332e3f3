//! The bounded hash table behind every local store.
//!
//! It is cut into shards that each have a lock, and takes memory only as keys arrive. A shard is a
//! run of equal cells: one for each key, and more for the entries of a log or of slots. Keys are kept
//! as keyed fingerprints, so clients cannot pick colliding ones.

mod apply;
mod cell;
mod eviction;
mod hash;
pub(crate) mod journal;
mod key;
mod layout;
mod moment;
mod note_table;
mod notes;
mod open;
mod queue;
mod region;
mod room;
#[cfg(feature = "redis")]
mod rows;
mod shard;
#[cfg(test)]
mod tests;
mod upgrade;

pub(crate) use apply::Access;
pub(crate) use layout::Layout;
pub(crate) use notes::NotedKey;
pub(crate) use open::Table;
#[cfg(feature = "redis")]
pub(crate) use rows::{Cursor, Row, Rows};
