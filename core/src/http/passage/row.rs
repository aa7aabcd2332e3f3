//! Many passages in one allocation.

use std::sync::{Arc, Mutex};

use super::Passage;
use super::checks::Checks;
use crate::base::debug_by_name;

/// Passages that are made, and dropped, together. It is for a binding whose garbage collector keeps each long after its
/// request. By then it has left the processor's cache, and to free them one by one takes longer than the checks did.
pub struct PassageRow(Arc<[Mutex<Checks>]>);

impl PassageRow {
    /// So many passages, which have met no gate yet.
    pub fn new(len: usize) -> Self {
        Self((0..len).map(|_| Mutex::default()).collect())
    }

    /// `index` must be less than the row's length.
    pub fn get(&self, index: usize) -> Passage {
        Passage { row: self.0.clone(), index }
    }
}

debug_by_name!(PassageRow);
