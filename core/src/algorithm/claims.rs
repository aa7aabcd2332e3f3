//! Claims: which processes wait for a key, and whose turn it is.
//!
//! They are kept beside the key that they are for. A waiter's take comes with a [`Claim`], which vetoes it while
//! another process ranks first. Claims rank by priority, then by how many turns they have had, then by their place in
//! the list. One that is not made again within the quota's window is gone.

use super::action::{Action, Charge, Claim, Intent, Take};
use super::entries::{Entries, Entry};
use super::outcome::{Outcome, Outlook};
use super::quota::{MAX_USED, Quota};
use super::rules::Rules;
use super::state::State;
use crate::base::clock::Micros;

const ENTRIES_IN_A_CLAIM: usize = 3;

pub(crate) struct Claims;

/// The other processes that wait for a key, as one claim sees them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Rivals {
    pub count: u64,
    /// How many have a higher priority. Those are never passed.
    pub more_urgent: u64,
    /// The units that are theirs before it is this claim's turn.
    pub units_ahead: u64,
}

impl Rivals {
    pub(crate) fn of(outcome: &Outcome) -> Self {
        Self { count: outcome.outlook.room, more_urgent: outcome.outlook.more, units_ahead: outcome.state.used }
    }

    /// Whether a take may go now, if there is room for `spare` more units beside it.
    pub(crate) fn allow(self, spare: u64) -> bool {
        self.more_urgent == 0 && self.units_ahead <= spare
    }
}

#[derive(Clone, Copy)]
struct Kept {
    until: Micros,
    owner: u64,
    turns: u64,
    cost: u64,
    priority: i32,
}

fn read(entries: &impl Entries, now: Micros) -> Vec<Kept> {
    let kept = (0..entries.len() / ENTRIES_IN_A_CLAIM).map(|number| {
        let [first, second, third] = [0, 1, 2].map(|part| entries.get(number * ENTRIES_IN_A_CLAIM + part));
        let (turns, cost, priority) = (second.until, second.value, third.value as i32);
        Kept { until: first.until, owner: first.value, turns, cost, priority }
    });
    kept.filter(|kept| kept.until > now).collect()
}

fn write(entries: &mut impl Entries, list: &[Kept]) {
    entries.truncate(0);
    for kept in list {
        for (until, value) in [(kept.until, kept.owner), (kept.turns, kept.cost), (0, kept.priority as u64)] {
            entries.push(Entry { until, value });
        }
    }
}

/// The claim's index in the list, and its turns. A new one comes after all others of its priority.
fn place(list: &[Kept], claim: &Claim) -> (usize, u64) {
    let peers = || list.iter().enumerate().filter(|(_, kept)| kept.priority == claim.priority);
    match peers().find(|(_, kept)| kept.owner == claim.owner) {
        Some((index, own)) => (index, own.turns),
        None => (list.len(), peers().map(|(_, kept)| kept.turns).max().unwrap_or(0)),
    }
}

fn rivals(list: &[Kept], claim: &Claim) -> Rivals {
    let ((own_index, own_turns), mut rivals) = (place(list, claim), Rivals::default());
    for (index, other) in list.iter().enumerate().filter(|(_, other)| other.owner != claim.owner) {
        let turns_owed = match other.priority == claim.priority {
            // One that catches up goes to the end of the list, so its place counts only if it is level already.
            true if other.turns == own_turns => u64::from(index < own_index),
            true => own_turns.saturating_sub(other.turns),
            false => u64::from(other.priority > claim.priority),
        };
        rivals.count += 1;
        rivals.more_urgent += u64::from(other.priority > claim.priority);
        rivals.units_ahead = rivals.units_ahead.saturating_add(other.cost.saturating_mul(turns_owed)).min(MAX_USED);
    }
    rivals
}

fn change(list: &mut Vec<Kept>, claim: &Claim, admitted: bool, until: Micros) {
    let (index, turns) = place(list, claim);
    let own = Kept { until, owner: claim.owner, turns, cost: claim.cost, priority: claim.priority };
    let keeps_place = !admitted && claim.intent != Intent::Leave;
    if keeps_place && index < list.len() {
        list[index] = own;
        return;
    }
    list.retain(|kept| kept.owner != claim.owner);
    if keeps_place || claim.intent == Intent::Stay {
        list.push(Kept { turns: turns + u64::from(admitted), ..own });
    }
}

impl Rules for Claims {
    const KEEPS_ENTRIES: bool = true;

    fn entries_needed(_: &Quota, action: &Action) -> usize {
        match action {
            Action::Claim(Claim { intent: Intent::Wait | Intent::Stay, .. }) => ENTRIES_IN_A_CLAIM,
            _ => 0,
        }
    }

    fn judge(_: State, entries: &impl Entries, _: &Quota, action: &Action, now: Micros) -> Outcome {
        let fits = match action {
            Action::Claim(claim) if claim.intent != Intent::Leave && entries.len() > 0 => {
                rivals(&read(entries, now), claim).allow(claim.spare)
            }
            _ => true,
        };
        Outcome { fits, ..Outcome::fresh(now) }
    }

    fn commit(
        outcome: &mut Outcome,
        _: State,
        entries: &mut impl Entries,
        quota: &Quota,
        action: &Action,
        admitted: bool,
    ) -> Option<State> {
        let Action::Claim(claim) = action else { return None };
        let (mut list, changes) = (read(entries, outcome.now), claim.intent != Intent::Look);
        if changes {
            change(&mut list, claim, admitted, outcome.now + quota.window);
            write(entries, &list);
        }
        let rivals = rivals(&list, claim);
        outcome.state.used = rivals.units_ahead;
        outcome.state.extra = if list.is_empty() { 0 } else { quota.window };
        outcome.outlook = Outlook { more: rivals.more_urgent, room: rivals.count };
        changes.then_some(State { at: outcome.now, ..State::default() })
    }

    fn load(_: &Outcome, _: &Quota) -> u64 {
        0
    }

    fn time_to_room(_: &Outcome, _: &Quota, _: u64) -> Micros {
        0
    }

    fn charge(_: &Outcome, _: &Quota, take: &Take) -> Charge {
        Charge::Slots { holder: take.holder, slots: 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_units_ahead_of_a_claim_are_those_that_go_before_it() {
        let claims = [1, 2, 3].map(|owner| Claim { owner, priority: 0, cost: owner, spare: 0, intent: Intent::Stay });
        let (mut list, mut foreseen) = (Vec::new(), [0, 1, 3]);
        claims.iter().for_each(|claim| change(&mut list, claim, false, 1));
        for next in (0..3).cycle().take(9) {
            assert_eq!(claims.map(|claim| rivals(&list, &claim).units_ahead), foreseen);
            change(&mut list, &claims[next], true, 1);
            foreseen[next] = 6;
            foreseen = foreseen.map(|units| units - claims[next].cost);
        }
    }
}
