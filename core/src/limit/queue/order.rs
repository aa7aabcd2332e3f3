//! Who is next: the highest priority, in it the group that has had the least, and in that the earliest caller.
//!
//! This is start-time fair queuing. Each group has a tag, which grows by the weight of what it is served. A group that
//! is new starts at the priority's clock, which shows what each group has had on average.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::base::clock::Micros;

/// Numbers callers in the order in which they came.
pub(super) type CallerId = u64;
pub(super) type LaneId = u128;
/// What a call uses up, in a unit that is the same for all policies.
pub(super) type Weight = i128;

/// Bounds the work for a newcomer. One that would be late only for the further groups is refused at its timeout.
const MOST_GROUPS_COUNTED: usize = 1000;

/// All that decides a caller's place, and that of those behind it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Position {
    pub id: CallerId,
    pub priority: i32,
    pub group: u64,
    pub weight: Weight,
    /// How long after this caller a leaky bucket lets the next one go.
    pub spacing: Micros,
}

#[derive(Default)]
pub(super) struct Order {
    levels: BTreeMap<Reverse<i32>, Level>,
}

/// One priority.
#[derive(Default)]
struct Level {
    clock: Weight,
    groups: BTreeMap<u64, Group>,
    /// The groups that have callers, by their tag and their first caller.
    waiting: BTreeSet<(Weight, CallerId, u64)>,
    /// The others, which are remembered until the clock reaches their tag.
    idle: BTreeSet<(Weight, u64)>,
    spacing: u128,
}

struct Group {
    tag: Weight,
    callers: BTreeMap<CallerId, LaneId>,
    weight: Weight,
    spacing: u128,
}

impl Order {
    pub(super) fn insert(&mut self, place: &Position, lane: LaneId) {
        self.change(place, |group| {
            group.callers.insert(place.id, lane);
            group.weight += place.weight;
            group.spacing += u128::from(place.spacing);
        });
    }

    pub(super) fn remove(&mut self, place: &Position) {
        self.change(place, |group| {
            group.callers.remove(&place.id);
            group.weight -= place.weight;
            group.spacing -= u128::from(place.spacing);
        });
    }

    /// Counts a call against its group.
    pub(super) fn charge(&mut self, place: &Position) {
        self.change(place, |group| group.tag += place.weight);
    }

    pub(super) fn refund(&mut self, place: &Position) {
        self.change(place, |group| group.tag -= place.weight);
    }

    /// A call that was charged has gone ahead.
    pub(super) fn note_served(&mut self, place: &Position) {
        let Some(level) = self.levels.get_mut(&Reverse(place.priority)) else { return };
        if let Some(group) = level.groups.get(&place.group) {
            let sharers = level.waiting.len() + usize::from(group.callers.is_empty());
            level.clock = (level.clock + place.weight / sharers as Weight).max(group.tag - place.weight);
        }
        self.tidy(place);
    }

    /// Forgets what no longer bears on anybody, once a caller has left for good.
    pub(super) fn tidy(&mut self, place: &Position) {
        let Some(level) = self.levels.get_mut(&Reverse(place.priority)) else { return };
        while let Some(&(_, name)) = level.idle.first().filter(|(tag, _)| *tag <= level.clock) {
            level.idle.pop_first();
            level.groups.remove(&name);
        }
        if level.waiting.is_empty() {
            self.levels.remove(&Reverse(place.priority));
        }
    }

    pub(super) fn first(&self) -> Option<(CallerId, LaneId)> {
        let (_, level, &(_, id, group)) = self.front()?;
        Some((id, level.groups[&group].callers[&id]))
    }

    pub(super) fn first_priority(&self) -> Option<i32> {
        self.front().map(|(priority, ..)| priority)
    }

    /// Whether `place` is first, or would be.
    pub(super) fn would_lead(&self, place: &Position) -> bool {
        self.front().is_none_or(|(priority, level, &(tag, id, _))| {
            let own_tag = level.groups.get(&place.group).map_or(level.clock, |group| group.tag);
            (Reverse(place.priority), own_tag, place.id) <= (Reverse(priority), tag, id)
        })
    }

    /// Whether a leaky bucket needs more than `time` for those who would go before a newcomer.
    pub(super) fn spacing_before_exceeds(&self, place: &Position, time: Micros) -> bool {
        let more_urgent = self.levels.range(..Reverse(place.priority)).map(|(_, level)| level.spacing);
        let Some(time) = u128::from(time).checked_sub(more_urgent.sum()) else { return true };
        let Some(level) = self.levels.get(&Reverse(place.priority)).filter(|level| level.spacing > time) else {
            return false;
        };
        let start = level.groups.get(&place.group).map_or(level.clock, |own| own.tag + own.weight);
        let before = level.waiting.iter().take(MOST_GROUPS_COUNTED).take_while(|(tag, ..)| *tag <= start).map(
            |(tag, _, name)| {
                let (group, had) = (&level.groups[name], start - tag);
                let count = group.callers.len() as u128;
                let calls = (had / (group.weight / count as Weight) + 1) as u128;
                group.spacing / count * calls.min(count)
            },
        );
        before.sum::<u128>() > time
    }

    fn front(&self) -> Option<(i32, &Level, &(Weight, CallerId, u64))> {
        self.levels.iter().find_map(|(priority, level)| Some((priority.0, level, level.waiting.first()?)))
    }

    fn change(&mut self, place: &Position, change: impl FnOnce(&mut Group)) {
        let level = self.levels.entry(Reverse(place.priority)).or_default();
        let new = || Group { tag: level.clock, callers: BTreeMap::new(), weight: 0, spacing: 0 };
        let group = level.groups.entry(place.group).or_insert_with(new);
        match group.callers.first_key_value() {
            Some((&id, _)) => level.waiting.remove(&(group.tag, id, place.group)),
            None => level.idle.remove(&(group.tag, place.group)),
        };
        level.spacing -= group.spacing;
        change(group);
        level.spacing += group.spacing;
        match group.callers.first_key_value() {
            Some((&id, _)) => level.waiting.insert((group.tag, id, place.group)),
            None => level.idle.insert((group.tag, place.group)),
        };
    }
}
