//! What a remote store keeps and does for operators, beside counting.

use std::fmt::Debug;
use std::sync::Arc;

use super::call::Call;
use super::counter::Counter;
use super::note::CounterNote;
use super::operation::Operation;
use crate::algorithm::Outcome;
use crate::base::clock::Micros;
use crate::base::error::Result;

/// How many limits of one name, and how many counters with no name, an app's list of plans has room for.
const ROOM_FOR_NAME: u64 = 16;
pub(crate) const ROOM_FOR_UNNAMED: u64 = 128;

/// A counter's id, and one of its keys as an `Operation` takes it.
pub(crate) type StoredKey = (String, String);

/// It goes past the layers: an operator must hear of a failure.
pub(crate) trait Catalog: Debug + Send + Sync {
    /// Finds out whether the store can count, now.
    fn ping(&self) -> Call<()>;

    /// Shows `visit` all the keys that are counted, a few at a time. A key may come twice.
    fn scan(&self, visit: &mut dyn FnMut(Vec<StoredKey>) -> Result<()>) -> Result<()>;

    /// Moves each of `keys` from one counter to another, with its usage, its block and its end. Gives how many have
    /// moved, and those that both counters have. Of these, the value that lasts longer is now the new counter's, so the
    /// other's usage can be charged to it without being forgotten early.
    fn move_keys(&self, from_id: &str, to_id: &str, keys: Vec<String>) -> Result<(u64, Vec<String>)>;

    /// Adds the `counters` that a `gate` has served to its app's list of plans or, if there are none, gives the list.
    fn update_plans(&self, app: u128, gate: u128, counters: &[Arc<Counter>]) -> Call<Vec<(u128, CounterNote)>>;

    /// Whether this process has lately asked for the blocks and overrides, with or without success.
    fn has_heard_records(&self) -> bool;

    /// Ends when it has. It then keeps asking, until the process is idle. It fails only if it is withdrawn.
    fn hear_records(&self) -> Call<()>;

    /// Brings this host's copy of them up to date.
    fn refresh_records(&self) -> Call<()>;

    /// Stores the lines of some records, in this host's copy too.
    fn write_records(&self, lines: Vec<String>, now: Micros) -> Call<()>;

    /// Notes the limit that a key was counted under or, if that is given, the key's own text. Nobody waits for it, and
    /// it is not sent again while it stays the same.
    fn leave_note(&self, operation: &Operation<'_>, outcome: &Outcome, key_text: Option<&str>);

    /// The note on each key and counter id, if there is one. With an empty id, that is the key's text.
    fn read_notes(&self, keys: &[(&str, &str)]) -> Result<Vec<Option<String>>>;
}

/// How many like `counter` stay in a list of plans, the newest, so that they cannot crowd out others.
pub(crate) fn room_among_plans(counter: &Counter) -> u64 {
    if counter.is_named() { ROOM_FOR_NAME } else { ROOM_FOR_UNNAMED }
}
