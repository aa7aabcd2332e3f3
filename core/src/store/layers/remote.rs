//! A store on the network, as the layers see it.

use crate::algorithm::change::Change;
use crate::base::clock::Micros;
use crate::store::call::Call;
use crate::store::operation::{Operation, Outcomes};

/// Calls for one key reach it in the order in which they were made.
pub(crate) trait Remote: Send + Sync + 'static {
    /// An error says whether they may have been applied all the same.
    fn apply(&self, operations: &[Operation<'_>]) -> Call<Outcomes>;

    /// Makes a change to the key of `operation`, unless it has been made already.
    fn carry(&self, operation: &Operation<'_>, delivery: &Delivery<'_>) -> Call<()>;

    /// Whether a call for the key of `operation` or, with none, for any key is known to fail.
    fn is_down(&self, operation: Option<&Operation<'_>>) -> bool;
}

/// A change on its way. For each key, the store keeps a receipt with the number of each sender's latest.
pub(crate) struct Delivery<'a> {
    pub change: &'a Change,
    pub sender: u64,
    pub number: u64,
    /// The number of a change that must have been made first, or zero.
    pub previous: u64,
    /// For how long it may be sent again.
    pub lifetime: Micros,
    /// Its times are this host's, which had yet to hear the store's.
    pub is_on_own_clock: bool,
}
