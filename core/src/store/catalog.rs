//! What a remote store keeps and does for operators, beside counting.
#![cfg_attr(not(feature = "redis"), allow(dead_code))]

use super::call::Call;
use crate::base::clock::Micros;
use crate::base::error::Result;

/// It goes past the layers: an operator must hear of a failure.
pub(crate) trait Catalog: Send + Sync {
    /// Shows `visit` all the keys that are counted, a few at a time. A key may come twice.
    fn scan(&self, visit: &mut dyn FnMut(Vec<StoredKey>) -> Result<()>) -> Result<()>;

    /// Moves each of `keys` from one counter to another, with its usage, its block and its end.
    fn move_keys(&self, from_id: &str, to_id: &str, keys: &[String]) -> Result<Vec<Moved>>;

    /// Adds `entries` to the roster of this name or, if there are none, gives all its texts.
    fn update_roster(&self, name: &str, entries: &[RosterEntry]) -> Call<Vec<String>>;

    /// Whether this process has lately asked for the blocks and overrides, with or without success.
    fn has_heard_records(&self) -> bool;

    /// Ends when it has. It then keeps asking, until the process is idle. It fails only if it is withdrawn.
    fn hear_records(&self) -> Call<()>;

    /// Brings this host's copy of them up to date.
    fn refresh_records(&self) -> Call<()>;

    /// Stores the lines of some records, in this host's copy too.
    fn write_records(&self, lines: Vec<String>, now: Micros) -> Call<()>;

    /// Nobody waits for it, and it is not sent again while it stays the same.
    fn leave_note(&self, note: &Note<'_>);

    /// The note on each key and counter id, if there is one.
    fn read_notes(&self, keys: &[(&str, &str)]) -> Result<Vec<Option<String>>>;
}

/// A short text about one key of one counter or, with an empty id, of all.
pub(crate) struct Note<'a> {
    pub key: &'a str,
    pub counter_id: &'a str,
    /// Changes when the text does.
    pub edition: u64,
    /// That of the key's policy.
    pub window: Micros,
    pub lifetime: Micros,
    pub text: &'a dyn Fn() -> String,
}

/// A key that the store holds for a counter.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct StoredKey {
    /// As an `Operation` takes it.
    pub key: String,
    pub counter_id: String,
}

/// What became of a key that was to move to another counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Moved {
    /// With its value and its end.
    Done,
    /// It had expired, or moved before.
    Gone,
    /// Both counters have the key. The value that lasts longer is now the new counter's, so the other's
    /// usage can be charged to it without being forgotten early.
    TargetExists,
}

/// A short text that processes leave for each other, for a while.
pub(crate) struct RosterEntry {
    /// One word.
    pub group: String,
    /// Only this many of its group stay, the newest, so that they cannot crowd out other groups.
    pub room: u64,
    /// One line.
    pub text: String,
    pub lifetime: Micros,
}
