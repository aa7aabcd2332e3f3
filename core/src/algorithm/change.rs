//! What the store that owns a key must be told, once a copy of the key has gone on without it.

use serde::{Deserialize, Serialize};

use super::action::{Action, Take};
use super::copy::Amendment;
use super::entries::{Entry, NoEntries};
use super::outcome::Outcome;
use super::quota::{MAX_USED, MOST_SLOTS_AT_ONCE, Quota};
use super::registry::by_algorithm;
use super::rules::Rules;
use super::state::State;
use super::transition::judge;
use crate::base::clock::Micros;

/// The owner does nothing else while it makes one change.
const AMENDMENTS_IN_A_CHANGE: usize = 500;

impl Quota {
    /// Whether what a copy counts by itself is of use to the owner later.
    pub(crate) fn is_carried(&self) -> bool {
        by_algorithm!(self, R => R::IS_CARRIED)
    }
}

/// A key as it was when its copy began to count by itself.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Baseline {
    state: State,
    entries: Vec<Entry>,
    reset_at: Micros,
    doubts: Doubts,
}

/// What the copy did that the owner may have done too, as it was asked and never answered.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Doubts {
    pub charged: u64,
    pub refunded: u64,
    /// A block began or ended, or the key was reset. Usage then cannot be compared, so the copy's stands.
    pub blocked: bool,
}

/// What takes the owner's key from a baseline to where the copy is, and keeps what other copies have added.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Change {
    /// Both are as of one moment, or as of the end of their block. Of a ledger's, only the block counts.
    pub from: State,
    pub to: State,
    /// The state from which the block in `to` began, if that is provisional.
    pub lockout: Option<State>,
    /// What the owner counted before this is void. Zero if there was no reset.
    pub reset_at: Micros,
    pub doubts: Doubts,
    /// The end and the units of the newest line in a log's baseline. Charges in doubt come after it.
    pub newest_known: (Micros, u64),
    pub amendments: Vec<Amendment>,
}

impl Baseline {
    pub(crate) fn new(state: State, entries: Vec<Entry>) -> Self {
        Self { state, entries, ..Self::default() }
    }

    pub(crate) fn note_reset(&mut self, quota: &Quota, now: Micros) {
        self.reset_at = now;
        // The owner drops a log's lines by their times. Slots go by their holders.
        if !quota.holds_slots() {
            self.entries.clear();
        }
    }

    /// The owner may have applied `action` too. Here it took the key from `before` to `outcome`.
    pub(crate) fn note_doubt(&mut self, action: &Action, before: State, outcome: &Outcome, admitted: bool) {
        let was_blocked = before.blocked && before.at > outcome.now;
        let Doubts { charged, refunded, blocked } = &mut self.doubts;
        *blocked |= was_blocked != outcome.state.blocked || *action == Action::Reset;
        match *action {
            Action::Take(Take { holder: holder @ 1.., cost: slots, .. })
            | Action::Renew { holder, slots }
            | Action::Release { holder, slots } => {
                self.entries.extend((0..slots.min(MOST_SLOTS_AT_ONCE)).map(|_| Entry { until: 0, value: holder }));
            }
            Action::Take(take) if outcome.fits && admitted => *charged = (*charged + take.cost).min(MAX_USED),
            Action::Debit(units) => *charged = (*charged + units).min(MAX_USED),
            Action::Refund(units) => *refunded = (*refunded + units).min(MAX_USED),
            Action::Undo(undo) => *refunded = (*refunded + undo.units).min(MAX_USED),
            _ => {}
        }
    }

    /// The changes, in order, that lead to a key with this `state` and these `entries`. None if that is no different.
    pub(crate) fn changes_to(self, state: State, entries: &[Entry], quota: &Quota, now: Micros) -> Vec<Change> {
        let [(from, lockout_before), (to, lockout)] = [self.state, state].map(|stored| {
            let seen = judge(stored, &NoEntries, quota, &Action::Peek, now).state;
            let bare = |state: State| if quota.keeps_entries() { State { used: 0, extra: 0, ..state } } else { state };
            (bare(seen), stored.before_lockout(quota).filter(|_| seen.blocked).map(bare))
        });
        // A lockout may have to look back at the entries that it began with.
        let since = lockout.map_or(now, |began| began.at);
        let amendments = by_algorithm!(quota, R => R::amendments(&self.entries, entries, since));
        let newest_known = self.entries.last().map_or((0, 0), |newest| (newest.until, super::log::units_of(*newest)));
        let Self { reset_at, doubts, .. } = self;
        if (from, lockout_before, reset_at, doubts) == (to, lockout, 0, Doubts::default()) && amendments.is_empty() {
            return Vec::new();
        }
        let mut parts = amendments.chunks(AMENDMENTS_IN_A_CHANGE).map(<[_]>::to_vec);
        let first =
            Change { from, to, lockout, reset_at, doubts, newest_known, amendments: parts.next().unwrap_or_default() };
        let rest = parts.map(|amendments| Change { from: to, to, lockout, amendments, ..Change::default() });
        std::iter::once(first).chain(rest).collect()
    }
}
