//! What Redis does for operators.

use std::sync::Arc;

use super::store::Redis;
use super::{keyspace, notes, script};
use crate::algorithm::Outcome;
use crate::base::clock::Micros;
use crate::base::error::Result;
use crate::store::call::Call;
use crate::store::catalog::{Catalog, StoredKey};
use crate::store::counter::Counter;
use crate::store::note::CounterNote;
use crate::store::operation::Operation;

impl Catalog for Redis {
    fn ping(&self) -> Call<()> {
        self.call(|it| it.router.ping())
    }

    fn scan(&self, visit: &mut dyn FnMut(Vec<StoredKey>) -> Result<()>) -> Result<()> {
        keyspace::scan(&self.connections()?.router.directory, visit)
    }

    fn move_keys(&self, from_id: &str, to_id: &str, keys: Vec<String>) -> Result<(u64, Vec<String>)> {
        keyspace::move_keys(&self.connections()?.router, from_id, to_id, keys)
    }

    fn update_plans(&self, app: u128, gate: u128, counters: &[Arc<Counter>]) -> Call<Vec<(u128, CounterNote)>> {
        let key = script::roster_key(&self.stem, &format!("{app:x}"));
        self.call(|it| it.router.ask(&key, notes::plans_command(&key, gate, counters))).map(notes::read_plans)
    }

    fn has_heard_records(&self) -> bool {
        // With no thread to ask on, there is nothing to wait for.
        self.connections().map_or(true, |it| it.follower.has_heard())
    }

    fn hear_records(&self) -> Call<()> {
        self.connections().map_or(Call::DONE, |it| it.follower.hear())
    }

    fn refresh_records(&self) -> Call<()> {
        self.call(|it| it.follower.refresh())
    }

    fn write_records(&self, lines: Vec<String>, now: Micros) -> Call<()> {
        self.call(|it| it.follower.write(lines, now))
    }

    fn leave_note(&self, operation: &Operation<'_>, outcome: &Outcome, key_text: Option<&str>) {
        self.connections().into_iter().for_each(|it| it.notes.leave(&it.router, operation, outcome, key_text));
    }

    fn read_notes(&self, keys: &[(&str, &str)]) -> Result<Vec<Option<String>>> {
        let names = keys.iter().map(|(key, counter_id)| script::note_key(&self.stem, key, counter_id));
        // All are queued before any is waited for.
        let calls: Vec<_> =
            names.map(|name| self.call(|it| it.router.ask(&name, redis::cmd("GET").arg(&name).take()))).collect();
        calls.into_iter().map(|call| Ok(redis::from_redis_value(call.wait()?).ok())).collect()
    }
}
