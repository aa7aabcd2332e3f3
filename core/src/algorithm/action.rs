//! What can be done to a key.

use super::lesson::{Lesson, Mark, News};
use crate::base::clock::Micros;

// With a tag of its own, and not one hidden in a field of `Take`, the compiler sees which action an inlined take is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
pub(crate) enum Action {
    Take(Take),
    Peek,
    /// Gives units back, whenever they were charged.
    Refund(u64),
    /// Gives back units of one earlier take, unless they have stopped counting. Made by a [`Charge`].
    Undo(Undo),
    /// Charges units whether or not they fit.
    Debit(u64),
    Reset,
    Block(Micros),
    /// Starts a holder's lease afresh. A store that does not know the holder adds it, room or no room.
    Renew {
        holder: Holder,
        slots: u64,
    },
    /// Frees a holder's slots, if it still has them.
    Release {
        holder: Holder,
        slots: u64,
    },
    /// Vetoes the takes that come with it, if it is another process's turn.
    Claim(Claim),
    /// What a provider's answer says of a limit that it keeps.
    Learn(Lesson),
}

impl Action {
    /// What it takes, if it is a take.
    #[inline]
    pub(crate) fn cost(&self) -> u64 {
        if let Self::Take(take) = self { take.cost } else { 0 }
    }
}

/// Tells one take of slots from every other. Below 2^53, so that Lua holds it exactly.
pub(crate) type Holder = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Take {
    pub cost: u64,
    /// A leaky bucket refuses a take whose delay would be longer.
    pub max_delay: Option<Micros>,
    /// How long a refusal blocks the key, if not zero.
    pub block_for: Micros,
    /// A refusal does not stop the takes that come with this one.
    pub shadow: bool,
    /// Only slots have one.
    pub holder: Holder,
    /// It is one try of many, so its waiter counts it in the metrics.
    pub is_waiting: bool,
    /// A bucket admits it if there will be room in this many microseconds, which its waiter then waits out.
    pub early_by: u32,
}

impl Take {
    #[inline]
    pub(crate) fn of(cost: u64) -> Self {
        Self { cost, max_delay: None, block_for: 0, shadow: false, holder: 0, is_waiting: false, early_by: 0 }
    }
}

/// A process's place among those that wait for a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Claim {
    /// Tells one process from every other. Below 2^53.
    pub owner: u64,
    pub priority: i32,
    /// What its first waiter needs.
    pub cost: u64,
    /// It may pass claims of its own priority that come to no more than this, as there is room for those too.
    pub spare: u64,
    pub intent: Intent,
}

/// What becomes of a [`Claim`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Intent {
    /// Nothing is changed.
    Look,
    /// It is kept until the takes are admitted.
    Wait,
    /// It is kept afterwards too, behind those that have yet to have that turn.
    Stay,
    /// It is taken away.
    Leave,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Undo {
    pub units: u64,
    /// The end of the span that the units were charged in.
    pub charged_until: Micros,
    /// When the last trace of them leaves the key. They had no part in a lockout that began later.
    pub felt_until: Micros,
}

/// What an admitted take did to its key, and so how to take that back or correct it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Charge {
    Units(Undo),
    Slots { holder: Holder, slots: u64 },
    Sent(Mark),
}

impl Charge {
    /// The action that gives it all back, unless it was free.
    #[cfg(any(test, feature = "redis"))]
    pub(crate) fn undo(self) -> Option<Action> {
        match self {
            Self::Units(_) | Self::Sent(_) => self.correct_to(0),
            Self::Slots { holder, slots } => (slots > 0).then_some(Action::Release { holder, slots }),
        }
    }

    /// The action that makes it a charge of `actual`, if that is a change. Slots are released, never settled.
    pub(crate) fn correct_to(self, actual: u64) -> Option<Action> {
        let undo = match self {
            Self::Units(undo) => undo,
            Self::Sent(mark) if actual == 0 => return Some(Action::Learn(Lesson { mark, news: News::Unused })),
            _ => return None,
        };
        match actual.checked_sub(undo.units) {
            Some(0) => None,
            Some(more) => Some(Action::Debit(more)),
            None => Some(Action::Undo(Undo { units: undo.units - actual, ..undo })),
        }
    }
}
