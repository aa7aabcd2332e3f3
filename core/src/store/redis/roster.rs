//! A roster: short texts that processes leave for each other in one key, each for a while.

use std::sync::{Arc, OnceLock};

use redis::Value;

use super::round_trip::{Purpose, RoundTrip};
use super::router::Router;
use super::script;
use super::transaction::{OwnCall, Transaction};
use crate::algorithm::action::Action;
use crate::base::clock::{self, Micros, SECOND};
use crate::store::backend::Applied;
use crate::store::call::Call;

pub(crate) struct Entry {
    /// One word.
    pub group: String,
    /// Only this many of its group stay, the newest, so that they cannot crowd out other groups.
    pub room: u64,
    /// One line.
    pub text: String,
    pub lifetime: Micros,
}

/// Adds `entries` or, if there are none, gives the texts of all that the roster has.
pub(super) fn update(router: &Arc<Router>, name: &str, entries: &[Entry]) -> Call<Vec<String>> {
    let (key, now) = (script::roster_key(&router.directory.stem, name), clock::system_now() / SECOND);
    let line = |Entry { group, room, text, lifetime }: &Entry| {
        format!("{} {group} {room} {text}", now + lifetime.div_ceil(SECOND))
    };
    let lines: Vec<_> = entries.iter().map(line).collect();
    let command = redis::cmd("EVAL").arg(script::ROSTER).arg(1).arg(&key).arg(now).arg(lines).take();
    let call = Arc::new(OwnCall { command, reply: OnceLock::new() });
    let transaction = Transaction { own_call: Some(call.clone()), ..Transaction::on_own_key(key, Action::Peek) };
    Call::new(Applied::InFlight(RoundTrip::new(router, Purpose::Apply(transaction))), move |outcomes| {
        outcomes?;
        let Some(Value::BulkString(roster)) = call.reply.get() else { return Ok(Vec::new()) };
        Ok(String::from_utf8_lossy(roster)
            .lines()
            .filter_map(|line| Some(line.splitn(4, ' ').nth(3)?.to_owned()))
            .collect())
    })
}
