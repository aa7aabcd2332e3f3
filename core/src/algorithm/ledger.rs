//! Algorithms that keep an entry for each take, and the blocks and lockouts that they have in common.
//!
//! The stored [`State`] has the block. Beside a remote store it also has a lump: `used` units that other
//! hosts took, of which nothing is known but that they are gone by the time `extra`.

use std::marker::PhantomData;

use super::action::{Action, Charge, Take};
use super::copy::{Amendment, Heard};
use super::entries::{Entries, Entry, first_live, last};
use super::outcome::{Outcome, Outlook};
use super::quota::Quota;
use super::rules::{Rules, load_for_more, starts_block};
use super::state::State;
use crate::base::clock::Micros;

/// An algorithm that lives in a key's entries. `first` is the index of the first that still counts.
pub(crate) trait Ledger {
    /// How soon units may come free before their time, if they can.
    const EARLY_RELEASE: Option<Micros> = None;

    /// The most entries that `action` adds.
    fn entries_needed(action: &Action) -> usize;

    /// The units in use.
    fn load(entries: &impl Entries, first: usize) -> u64;

    /// When the load falls to `units`, which is less than it is now.
    fn falls_to(entries: &impl Entries, first: usize, units: u64) -> Micros;

    /// Does what `action` asks of the entries. A take that gets here has been admitted.
    fn record(entries: &mut impl Entries, quota: &Quota, action: &Action, now: Micros);

    /// As `record`, in a copy that has recorded later actions already.
    fn record_late(entries: &mut impl Entries, quota: &Quota, action: &Action, then: Micros) {
        Self::record(entries, quota, action, then);
    }

    fn amendments(before: &[Entry], after: &[Entry], since: Micros) -> Vec<Amendment>;

    /// Brings a copy of the entries down to the `load` that the store which owns them has reported.
    fn shed(entries: &mut impl Entries, load: u64);

    /// What an admitted take did, given when the newest entry ends.
    fn charge(take: &Take, newest_until: Micros) -> Charge;
}

pub(crate) struct Listed<L>(PhantomData<L>);

/// The cost whose wait an outcome reports.
fn cost_in_question(quota: &Quota, action: &Action, fits: bool) -> u64 {
    match action {
        Action::Take(take) if !fits => take.cost,
        _ => quota.usual_cost,
    }
}

/// The stored state at `now`, without a block that has ended or the mark of a provisional one.
fn current(stored: State, quota: &Quota, now: Micros) -> State {
    let State { used, extra, .. } = stored.before_lockout(quota).unwrap_or(stored);
    let blocked = stored.blocked && now < stored.at;
    State { at: if blocked { stored.at } else { now }, used, extra, blocked }
}

fn lump(state: &State, at: Micros) -> u64 {
    if state.extra > at { state.used } else { 0 }
}

impl<L: Ledger> Listed<L> {
    fn load_at(state: &State, entries: &impl Entries, at: Micros) -> u64 {
        L::load(entries, first_live(entries, at)) + lump(state, at)
    }

    fn summary(state: State, entries: &impl Entries, quota: &Quota, cost: u64) -> (State, Outlook) {
        let (first, lump) = (first_live(entries, state.at), lump(&state, state.at));
        let listed = L::load(entries, first);
        let entries_fall_to = |units: u64| if listed > units { L::falls_to(entries, first, units) } else { state.at };
        let time_to_fall_to = |units: u64| {
            let beside_lump = units.checked_sub(lump).map_or(Micros::MAX, entries_fall_to);
            let then = if lump == 0 { beside_lump } else { beside_lump.min(entries_fall_to(units).max(state.extra)) };
            (then - state.at).min(L::EARLY_RELEASE.unwrap_or(Micros::MAX))
        };
        let outlook = Outlook {
            more: load_for_more(quota, listed + lump, state.blocked).map_or(0, time_to_fall_to),
            room: quota.room_for(cost).map_or(0, time_to_fall_to),
        };
        let end = last(entries).map_or(0, |newest| newest.until).max(if lump > 0 { state.extra } else { 0 });
        (State { used: listed + lump, extra: end.saturating_sub(state.at), ..state }, outlook)
    }

    /// The state of a copy whose original has the summary `told`.
    fn reconciled(own: State, told: State, entries: &mut impl Entries, quota: &Quota, now: Micros) -> State {
        if L::load(entries, first_live(entries, told.at)) > told.used {
            entries.drop_front(first_live(entries, now));
            L::shed(entries, told.used);
        }
        let others = told.used.saturating_sub(L::load(entries, first_live(entries, told.at)));
        let state = State { used: others, extra: if others > 0 { told.at + told.extra } else { 0 }, ..told };
        // An answer does not show that a block is provisional.
        let is_provisional = told.blocked && own.at == told.at && own.before_lockout(quota).is_some();
        if is_provisional { state.provisionally_blocked(told.at) } else { state }
    }

    /// The state to store after `action`, if that changes anything.
    fn changed(
        outcome: &Outcome,
        stored: State,
        entries: &mut impl Entries,
        quota: &Quota,
        action: &Action,
        admitted: bool,
    ) -> Option<State> {
        let now = outcome.now;
        let state = current(stored, quota, now);
        let blocked_for = |span: Micros| State { at: state.at.max(now + span), blocked: true, ..state };
        match *action {
            Action::Take(take) if starts_block(outcome, quota, &take) && take.block_for == quota.lockout => {
                return Some(state.provisionally_blocked(now + take.block_for));
            }
            Action::Take(take) if starts_block(outcome, quota, &take) => return Some(blocked_for(take.block_for)),
            Action::Take(take) if !(outcome.fits && admitted) || take.cost == 0 => return None,
            Action::Peek => return None,
            Action::Block(span) => return Some(blocked_for(span)),
            Action::Reset => {
                entries.truncate(0);
                return Some(State { at: now, ..State::default() });
            }
            // A lockout may have to look back at the entries that it began with.
            _ if state.blocked => {}
            _ => entries.drop_front(first_live(entries, now)),
        }
        L::record(entries, quota, action, now);
        let lockout_start = stored.before_lockout(quota).map(|before| before.at).filter(|start| *start <= now);
        let is_lifted = matches!((action, lockout_start), (Action::Undo(undo), Some(start))
            if undo.felt_until > start && Self::load_at(&state, entries, start) + quota.usual_cost <= quota.capacity);
        Some(if state.blocked && !is_lifted { stored } else { State { at: now, blocked: false, ..state } })
    }
}

impl<L: Ledger> Rules for Listed<L> {
    const KEEPS_ENTRIES: bool = true;
    const IS_CARRIED: bool = true;

    fn entries_needed(quota: &Quota, action: &Action) -> usize {
        match action {
            Action::Take(take) if take.cost == 0 || quota.room_for(take.cost).is_none() => 0,
            _ => L::entries_needed(action),
        }
    }

    fn judge(stored: State, entries: &impl Entries, quota: &Quota, action: &Action, now: Micros) -> Outcome {
        let state = current(stored, quota, now);
        let fits = match action {
            Action::Take(take) => {
                !state.blocked
                    && quota.room_for(take.cost).is_some_and(|room| Self::load_at(&state, entries, now) <= room)
            }
            _ => true,
        };
        // `commit` sums the entries up, once they are as they will stay.
        Outcome { state, outlook: Outlook::default(), now, fits }
    }

    fn commit(
        outcome: &mut Outcome,
        stored: State,
        entries: &mut impl Entries,
        quota: &Quota,
        action: &Action,
        admitted: bool,
    ) -> Option<State> {
        let changed = Self::changed(outcome, stored, entries, quota, action, admitted);
        let state = current(changed.unwrap_or(stored), quota, outcome.now);
        (outcome.state, outcome.outlook) =
            Self::summary(state, entries, quota, cost_in_question(quota, action, outcome.fits));
        changed
    }

    /// Does to the copy what was done to the original, and puts the rest of its load down to other hosts.
    fn follow(
        stored: State,
        entries: &mut impl Entries,
        quota: &Quota,
        action: &Action,
        heard: &Heard,
    ) -> Option<(State, Outcome)> {
        let Outcome { state: told, now, fits, .. } = heard.outcome;
        let state = if heard.is_older_than(stored, action) {
            let charged = match *action {
                Action::Take(Take { cost, .. }) if fits && heard.admitted => cost,
                Action::Debit(units) => units,
                Action::Undo(_) | Action::Refund(_) | Action::Release { .. } => 0,
                _ => return None,
            };
            L::record_late(entries, quota, action, now);
            // The later answer had this charge in it, and put it down to other hosts.
            State { used: stored.used.saturating_sub(charged), ..stored }
        } else {
            let own = Outcome { state: current(stored, quota, now), ..heard.outcome };
            let replayed = Self::changed(&own, stored, entries, quota, action, heard.admitted).unwrap_or(stored);
            if heard.is_copy_ahead { replayed } else { Self::reconciled(replayed, told, entries, quota, now) }
        };
        let (summary, outlook) = Self::summary(current(state, quota, now), entries, quota, quota.usual_cost);
        Some((state, Outcome { state: summary, outlook, now, fits }))
    }

    fn amendments(before: &[Entry], after: &[Entry], since: Micros) -> Vec<Amendment> {
        L::amendments(before, after, since)
    }

    /// A summary holds until the next entry ends, and knows the wait for one unit only.
    fn project(outcome: &Outcome, quota: &Quota, take: &Take, now: Micros) -> Option<Outcome> {
        let Outcome { state, outlook, .. } = *outcome;
        let elapsed = now.checked_sub(outcome.now)?;
        let has_room = quota.room_for(take.cost).is_some_and(|room| state.used <= room);
        if L::EARLY_RELEASE.is_some() || !(has_room || take.cost == 1) {
            return None;
        }
        let passed = if state.blocked { 0 } else { elapsed };
        let is_current = if state.blocked { now < state.at } else { elapsed < outlook.more };
        is_current.then(|| Outcome {
            state: State { at: state.at + passed, extra: state.extra.saturating_sub(passed), ..state },
            outlook: Outlook { more: outlook.more - passed, room: if has_room { 0 } else { outlook.more - passed } },
            now,
            fits: has_room && !state.blocked,
        })
    }

    fn time_to_more(outcome: &Outcome, _: &Quota) -> Micros {
        outcome.outlook.more
    }

    fn charge(outcome: &Outcome, _: &Quota, take: &Take) -> Charge {
        L::charge(take, outcome.state.at + outcome.state.extra)
    }
}
