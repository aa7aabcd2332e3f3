//! Slots: an entry for each one held, with its holder and the end of its lease.
//!
//! There is no counter to get wrong. A release names its holder, so it can be repeated or come late,
//! and a holder that is never heard from again drops out when its lease ends.

use std::collections::BTreeMap;
use std::ops::Range;

use super::action::{Action, Charge, Holder, Take};
use super::copy::Amendment;
use super::entries::{Entries, Entry};
use super::ledger::Ledger;
use super::quota::Quota;
use crate::base::clock::{Micros, SECOND};

pub(crate) struct Concurrent;

/// Where a holder's entries are. Renewals come for the oldest and most releases for the newest, so both ends are tried.
fn find(entries: &impl Entries, holder: Holder) -> Option<Range<usize>> {
    let (len, is_theirs) = (entries.len(), |index: &usize| entries.get(*index).value == holder);
    let found = (0..len.div_ceil(2)).flat_map(|index| [index, len - 1 - index]).find(is_theirs)?;
    Some(found - (0..found).rev().take_while(is_theirs).count()..found + (found..len).take_while(is_theirs).count())
}

/// Closes the gap from the nearer end. A writer that is killed midway leaves a slot twice, and loses none.
fn remove(entries: &mut impl Entries, gap: Range<usize>) {
    let len = entries.len();
    if gap.start < len - gap.end {
        (0..gap.start).rev().for_each(|index| entries.set(index + gap.len(), entries.get(index)));
        entries.drop_front(gap.len());
    } else {
        (gap.end..len).for_each(|index| entries.set(index - gap.len(), entries.get(index)));
        entries.truncate(len - gap.len());
    }
}

/// At the end, unless holders with a longer lease are there.
fn insert(entries: &mut impl Entries, entry: Entry, slots: u64) {
    for _ in 0..slots {
        let len = entries.len();
        let place = len - (0..len).rev().take_while(|&index| entries.get(index).until > entry.until).count();
        entries.push(if place < len { entries.get(len - 1) } else { entry });
        (place + 1..len).rev().for_each(|index| entries.set(index, entries.get(index - 1)));
        entries.set(place, entry);
    }
}

impl Ledger for Concurrent {
    /// Nobody knows when a holder will finish. A second is the least that `Retry-After` can say.
    const EARLY_RELEASE: Option<Micros> = Some(SECOND);

    fn entries_needed(action: &Action) -> usize {
        match *action {
            Action::Take(Take { cost: slots, .. }) | Action::Renew { slots, .. } => slots as usize,
            _ => 0,
        }
    }

    fn load(entries: &impl Entries, first: usize) -> u64 {
        (entries.len() - first) as u64
    }

    fn falls_to(entries: &impl Entries, _: usize, units: u64) -> Micros {
        entries.get(entries.len() - 1 - units as usize).until
    }

    fn record(entries: &mut impl Entries, quota: &Quota, action: &Action, now: Micros) {
        let until = now + quota.window;
        match *action {
            Action::Take(take) => insert(entries, Entry { until, value: take.holder }, take.cost),
            Action::Renew { holder, slots } => match find(entries, holder) {
                Some(old) if entries.get(old.start).until >= until => {}
                old => {
                    insert(entries, Entry { until, value: holder }, slots);
                    old.into_iter().for_each(|old| remove(entries, old));
                }
            },
            Action::Release { holder, .. } => find(entries, holder).into_iter().for_each(|held| remove(entries, held)),
            _ => {}
        }
    }

    fn amendments(before: &[Entry], after: &[Entry], _: Micros) -> Vec<Amendment> {
        let mut holders = BTreeMap::<Holder, [(Micros, u64); 2]>::new();
        for (side, entries) in [before, after].into_iter().enumerate() {
            for entry in entries {
                let (until, slots) = &mut holders.entry(entry.value).or_default()[side];
                (*until, *slots) = (entry.until, *slots + 1);
            }
        }
        let changed = holders.into_iter().filter(|(_, [had, has])| had != has);
        let amendment = |(holder, [(_, had), (until, has)]): (Holder, [(Micros, u64); 2])| Amendment::Slots {
            until,
            holder,
            slots: if has > 0 { has } else { had },
        };
        changed.map(amendment).collect()
    }

    /// The copy's holders are on this host, and say themselves when they are done.
    fn shed(_: &mut impl Entries, _: u64) {}

    fn charge(take: &Take, _: Micros) -> Charge {
        Charge::Slots { holder: take.holder, slots: take.cost }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::super::registry::Algorithm;
    use super::super::testing::{Key, check};
    use super::*;

    #[test]
    fn the_load_is_the_slots_of_the_holders_whose_leases_run() {
        let steps = vec((0..400_u64, 0..3_u8, 0..8_u64, 1..=2_u64), 0..60);
        check((1..8_u64, steps), |(limit, steps)| {
            let mut key = Key::new(&Quota::new(Algorithm::Concurrent, limit, 0));
            let (mut leases, mut holders) = (HashMap::<Holder, Micros>::new(), 0);
            let slots_of = |holder: Holder| holder % 2 + 1;
            for (elapsed, deed, age, lease) in steps {
                (key.now, key.quota.window) = (key.now + elapsed, lease * 1000);
                leases.retain(|_, until| *until > key.now);
                let load = |leases: &HashMap<_, _>| leases.keys().copied().map(slots_of).sum::<u64>();
                holders += u64::from(deed == 0);
                let holder = if deed == 0 { holders } else { holders.saturating_sub(age) };
                let (slots, until) = (slots_of(holder), key.now + key.quota.window);
                let (action, fits) = match deed {
                    0 => (Action::Take(Take { holder, ..Take::of(slots) }), load(&leases) + slots <= limit),
                    1 => (Action::Renew { holder, slots }, true),
                    _ => (Action::Release { holder, slots }, true),
                };
                if deed == 2 {
                    leases.remove(&holder);
                } else if fits {
                    leases.entry(holder).and_modify(|old| *old = until.max(*old)).or_insert(until);
                }
                let outcome = key.apply(action);
                prop_assert_eq!((outcome.fits, outcome.load(&key.quota)), (fits, load(&leases)));
            }
            Ok(())
        });
    }
}
