//! What operators need to know and a counter's value has no room for: notes on busy keys, and each app's list of plans.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use once_cell::race::OnceBox;
use redis::{Cmd, Value};

use super::router::Router;
use super::script;
use crate::algorithm::Outcome;
use crate::base::clock::{self, DAY, Micros, SECOND};
use crate::base::text::hex_digest;
use crate::store::catalog::room_among_plans;
use crate::store::counter::Counter;
use crate::store::note::CounterNote;
use crate::store::operation::Operation;

/// How often a process writes a note again, as Redis may have lost it or another process changed it.
const REPEAT: Micros = 60 * SECOND;
const REMEMBERED: usize = 1 << 16;

/// What this process has written of late. One that is crowded out is only written again.
#[derive(Default)]
pub(super) struct Notes(OnceBox<Vec<AtomicU32>>);

impl Notes {
    pub(super) fn leave(&self, router: &Arc<Router>, operation: &Operation<'_>, outcome: &Outcome, text: Option<&str>) {
        let (Operation { counter, key, .. }, quota) = (operation, operation.counter.quota());
        let (counter_id, edition) = match text {
            Some(_) => ("", (quota.window, 0)),
            None => (&*counter.id, (counter.usual().quota().limit, counter.usual().quota().capacity)),
        };
        let (hasher, now) = (foldhash::quality::FixedState::default(), clock::system_now());
        let about = hasher.hash_one((key, counter_id));
        // Keys begin their minutes at different times, and a short-lived note is renewed before it ends.
        let repeat = quota.window.clamp(SECOND, REPEAT);
        let mark = hasher.hash_one((about, edition, (now + about % repeat) / repeat)) as u32 | 1;
        let written = self.0.get_or_init(|| Box::new((0..REMEMBERED).map(|_| AtomicU32::new(0)).collect()));
        let last = &written[(about >> 32) as usize % REMEMBERED];
        if last.load(Relaxed) == mark {
            return;
        }
        let name = script::note_key(&router.directory.stem, key, counter_id);
        if router.outage_of(&name).is_none() {
            last.store(mark, Relaxed);
            // A bucket may fill up before the note is next written.
            let to_fill = quota.window.saturating_mul(quota.capacity.div_ceil(quota.rate()));
            let lifetime = outcome.reset_after(quota).max(to_fill).max(counter.policy.block_for);
            let ttl = (lifetime.saturating_add(2 * repeat) / 1000).min(1 << 42);
            let text = text.map_or_else(|| CounterNote::write(counter), str::to_owned);
            router.ask(&name, redis::cmd("SET").arg(&name).arg(text).arg("PX").arg(ttl).take()).forget();
        }
    }
}

/// The call of `roster.lua` on `key`. Another app may have the same list, so each line says which gate has served it.
pub(super) fn plans_command(key: &str, gate: u128, counters: &[Arc<Counter>]) -> Cmd {
    let now = clock::system_now() / SECOND;
    let line = |counter: &Arc<Counter>| {
        let Counter { id, policy, .. } = &**counter;
        let key_type = policy.key_by.as_ref().map(ToString::to_string).unwrap_or_default();
        let group = if counter.is_named() { hex_digest(format!("{id} {key_type}").as_bytes()) } else { "-".to_owned() };
        // It outlasts the usage that it is posted with: a sliding window is felt for two, and hosts' clocks may differ.
        let end = now + (policy.quota.window * 2 + policy.block_for + DAY).div_ceil(SECOND);
        format!("{end} {group} {} {gate:x} {}", room_among_plans(counter), CounterNote::write(counter))
    };
    redis::cmd("EVAL")
        .arg(script::ROSTER)
        .arg(1)
        .arg(key)
        .arg(now)
        .arg(Vec::from_iter(counters.iter().map(line)))
        .take()
}

pub(super) fn read_plans(reply: Value) -> Vec<(u128, CounterNote)> {
    let plan = |line: &str| {
        let mut fields = line.splitn(5, ' ').skip(3);
        Some((u128::from_str_radix(fields.next()?, 16).ok()?, CounterNote::read(fields.next()?.as_bytes())?))
    };
    redis::from_redis_value::<String>(reply).unwrap_or_default().lines().filter_map(plan).collect()
}
