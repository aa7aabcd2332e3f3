//! The one interface that stores meet.

use super::call::Call;
use super::operation::{Operation, Outcomes};

pub(crate) trait Backend: Send + Sync + 'static {
    /// Applies `operations` as one: no take is charged unless all of them fit. If it `may_fall_back`, a store that is
    /// failing has them counted on this host, and hears of that later.
    fn apply(&self, operations: &[Operation<'_>], may_fall_back: bool) -> Call<Reply>;
}

pub(crate) struct Reply {
    pub outcomes: Outcomes,
    /// Whether they were counted on this host, as the store failed.
    pub is_degraded: bool,
}

impl From<Outcomes> for Reply {
    #[inline]
    fn from(outcomes: Outcomes) -> Self {
        Self { outcomes, is_degraded: false }
    }
}
