//! How a key stands after an action. `reading` works out what that means to a caller.

use super::action::{Action, Take};
use super::state::State;
use crate::base::clock::Micros;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Outcome {
    /// The key as of `now`, or as of the end of its block. A ledger's is a summary: `used` is its load,
    /// and `extra` the time until that is gone.
    pub state: State,
    pub outlook: Outlook,
    pub now: Micros,
    /// Whether a take fitted under this quota. It was charged if all takes that came with it did.
    pub fits: bool,
}

/// The two waits that cannot be worked out from a ledger's summary. Both start at the state's `at`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Outlook {
    /// Until one more unit is available.
    pub more: Micros,
    /// Until a refused take fits or, after anything else, one of the usual cost.
    pub room: Micros,
}

impl Outcome {
    /// Stands in for the outcome of a key that no store was asked about.
    pub(crate) fn fresh(now: Micros) -> Self {
        Self { state: State { at: now, ..State::default() }, outlook: Outlook::default(), now, fits: true }
    }

    /// Shows the key as blocked for `span`, with nothing in use afterwards.
    pub(crate) fn block(&mut self, span: Micros) {
        self.state = State { blocked: true, at: self.now + span, ..State::default() };
        self.outlook = Outlook::default();
    }

    /// Whether this outcome stops every take that came with it.
    #[inline]
    pub(crate) fn vetoes(&self, action: &Action) -> bool {
        !self.fits && matches!(action, Action::Take(Take { shadow: false, .. }) | Action::Claim(_))
    }

    /// Whether the key is as if it had never been used.
    #[inline]
    pub(crate) fn is_new(&self) -> bool {
        self.state.is_new()
    }

    /// How much longer the key is blocked, if it is.
    pub(crate) fn blocked_for(&self) -> Option<Micros> {
        self.state.blocked.then(|| self.head_start())
    }

    /// How far the state is ahead of the clock: it is blocked, or the clock has stepped back.
    #[inline]
    pub(super) fn head_start(&self) -> Micros {
        self.state.at - self.now
    }

    /// The same outcome on a clock that shows `now` at its moment.
    #[cfg(feature = "redis")]
    pub(crate) fn moved_to(&self, now: Micros) -> Self {
        Self { state: State { at: now + self.head_start(), ..self.state }, now, ..*self }
    }
}
