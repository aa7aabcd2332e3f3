//! What the script is sent, and what it answers. Numbers are little-endian doubles, and codes are bytes.
//!
//! `KEYS` has each key once. `ARGV[1]` has the clock's code and the client's time, and then for each operation:
//! - the codes of its algorithm, action and flags, and in two bytes the number of its key, from 1;
//! - limit, capacity and window, and the action's amount, bound and `block_for`;
//! - if `DETAILED`, the lockout and the usual cost; if `ALIGNED`, three times that tell where windows end;
//! - for a claim, its priority and the code of its intent; for a lesson, the code of its news and four numbers.
//!
//! A waiter's take starts no block, and has minus the time that it is early by as its `block_for`.
//!
//! The reply has the time and whether `TIME` was refused, and then a verdict for each operation. Unless the list
//! failed, the state follows: blocked (a byte), `at`, `used`, `extra` and, for a ledger, its outlook.

use std::collections::HashMap;

use foldhash::fast::FixedState;
use redis::{Cmd, Value};

use super::codes::{
    ALIGNED, BLOCK, BUCKET, CLAIM, CLIENT_CLOCK, DEBIT, DETAILED, FITS, FOREIGN, FORWARD, LAST, LEARN, LEAVE, LOOK,
    LOST, MANUAL_CLOCK, OVER, PEEK, REFUND, REFUSAL, RELEASE, RENEW, RESET, SERVER_CLOCK, SHADOW, SILENCE, SKIPPED,
    STAY, TAKE, UNDO, UNUSED, WAIT, WINDOW,
};
use super::source::script;
use crate::algorithm::action::Intent;
use crate::algorithm::lesson::{Lesson, News};
use crate::algorithm::outcome::Outlook;
use crate::algorithm::state::State;
use crate::algorithm::{Action, Outcome};
use crate::base::clock::{self, DAY, Micros};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::text::quote;
use crate::store::operation::{Operation, Outcomes};

/// Whose time the script judges by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Time {
    Server,
    /// For servers that refuse TIME in scripts.
    Client,
    Manual(Micros),
}

/// One call of the script for all `lists`, whose keys are Redis's. Sending the source also caches it.
pub(crate) fn command<'a>(
    lists: impl Iterator<Item = &'a [Operation<'static>]> + Clone,
    time: Time,
    with_source: bool,
) -> Cmd {
    let count = lists.clone().map(<[_]>::len).sum();
    let (mut input, now) = begin_input(time, count);
    let (mut keys, mut numbers) = (Vec::new(), HashMap::with_capacity_and_hasher(count, FixedState::default()));
    for list in lists {
        for (index, operation) in list.iter().enumerate() {
            let number = numbers.entry(&*operation.key).or_insert_with(|| {
                keys.push(&*operation.key);
                keys.len() as u16
            });
            encode(&mut input, operation, *number, index + 1 == list.len(), now);
        }
    }
    call(&keys, &input, with_source)
}

/// The start of the input for so many operations, and the time in it.
pub(super) fn begin_input(time: Time, operations: usize) -> (Vec<u8>, Micros) {
    let (clock, now) = match time {
        Time::Server => (SERVER_CLOCK, clock::system_now()),
        Time::Client => (CLIENT_CLOCK, clock::system_now()),
        Time::Manual(now) => (MANUAL_CLOCK, now),
    };
    let mut input = Vec::with_capacity(16 + operations * 69);
    input.push(clock);
    write(&mut input, [now]);
    (input, now)
}

pub(super) fn call(keys: &[&str], input: &[u8], with_source: bool) -> Cmd {
    let mut command = Cmd::with_capacity(keys.len() + 4, 64 + keys.len() * 96 + input.len());
    match with_source {
        true => command.arg("EVAL").arg(script().source.as_str()),
        false => command.arg("EVALSHA").arg(script().sha1.as_str()),
    };
    command.arg(keys.len()).arg(keys).arg(input);
    command
}

pub(super) fn encode(
    input: &mut Vec<u8>,
    Operation { counter, action, .. }: &Operation<'_>,
    key_number: u16,
    is_last: bool,
    now: Micros,
) {
    let quota = counter.quota();
    let (code, amount, bound, block_for) = match *action {
        Action::Take(take) if quota.holds_slots() => (TAKE, take.cost, Some(take.holder), take.block_for),
        Action::Take(take) => (TAKE, take.cost, take.max_delay, take.block_for),
        Action::Peek => (PEEK, 0, None, 0),
        Action::Refund(units) => (REFUND, units, None, 0),
        Action::Undo(undo) => (UNDO, undo.units, Some(undo.charged_until), undo.felt_until),
        Action::Debit(units) => (DEBIT, units, None, 0),
        Action::Reset => (RESET, 0, None, 0),
        Action::Block(span) => (BLOCK, span, None, 0),
        Action::Renew { holder, slots } => (RENEW, slots, Some(holder), 0),
        Action::Release { holder, slots } => (RELEASE, slots, Some(holder), 0),
        Action::Claim(claim) => (CLAIM, claim.cost, Some(claim.owner), claim.spare),
        Action::Learn(Lesson { mark, .. }) => (LEARN, mark.cost.into(), Some(mark.sent), mark.recent.into()),
    };
    let is_detailed = quota.lockout > 0 || (quota.usual_cost != 1 && quota.keeps_entries());
    let is_shadow = matches!(action, Action::Take(take) if take.shadow);
    let flags = [(is_detailed, DETAILED), (quota.alignment.is_some(), ALIGNED), (is_shadow, SHADOW), (is_last, LAST)];
    input.extend([quota.algorithm as u8, code, flags.iter().map(|&(is_set, flag)| u8::from(is_set) * flag).sum()]);
    input.extend(key_number.to_le_bytes());
    write(input, [quota.rate(), quota.capacity, quota.window, amount]);
    input.extend(bound.map_or(-1.0, |bound| bound as f64).to_le_bytes());
    let early_by = if let Action::Take(take) = action { take.early_by } else { 0 };
    input.extend((block_for as f64 - f64::from(early_by)).to_le_bytes());
    if is_detailed {
        write(input, [quota.lockout, quota.usual_cost]);
    }
    if let Some(alignment) = &quota.alignment {
        // Starts a little back, in case the server's clock is behind this one.
        let from = now.saturating_sub((quota.window / 4).min(DAY));
        let first = alignment.end_after(from);
        write(input, [from, first, alignment.end_after(first)]);
    }
    if let Action::Claim(claim) = action {
        input.extend(f64::from(claim.priority).to_le_bytes());
        input.push(match claim.intent {
            Intent::Look => LOOK,
            Intent::Wait => WAIT,
            Intent::Stay => STAY,
            Intent::Leave => LEAVE,
        });
    }
    if let Action::Learn(Lesson { news, .. }) = *action {
        let (code, numbers) = match news {
            News::Unused => (UNUSED, [0; 4]),
            News::Lost => (LOST, [0; 4]),
            News::Silence => (SILENCE, [0; 4]),
            News::Bucket { limit, remaining, span, age_ms } => (BUCKET, [limit, remaining, span, age_ms.into()]),
            News::Window { limit, remaining, span } => (WINDOW, [limit, remaining, span, 0]),
            News::Forward(bucket) => (FORWARD, [0, 0, 0, bucket.into()]),
            News::Refusal { pause, is_guess, is_explained } => {
                (REFUSAL, [is_guess.into(), is_explained.into(), pause, 0])
            }
        };
        input.push(code);
        write(input, numbers);
    }
}

pub(super) fn write<const N: usize>(input: &mut Vec<u8>, numbers: [u64; N]) {
    input.extend(numbers.map(|number| (number as f64).to_le_bytes()).as_flattened());
}

/// A reply of the script, read one list at a time.
pub(crate) struct ScriptReply<'a> {
    now: Micros,
    pub time_was_refused: bool,
    rest: &'a [u8],
}

impl<'a> ScriptReply<'a> {
    pub(crate) fn parse(value: &'a Value) -> Result<Self> {
        let Value::BulkString(bytes) = value else { return Err(unknown_code()) };
        let mut reply = Self { now: 0, time_was_refused: false, rest: bytes };
        (reply.now, reply.time_was_refused) = (reply.number()?, reply.byte()? == 1);
        Ok(reply)
    }

    pub(crate) fn next_for(&mut self, list: &[Operation<'_>]) -> Result<Outcomes> {
        let (mut outcomes, mut foreign_key) = (Outcomes::new(), None);
        for operation in list {
            match self.byte()? {
                verdict @ (OVER | FITS) => outcomes.push(self.outcome(operation, verdict == FITS)?),
                FOREIGN => foreign_key = Some(&operation.key),
                SKIPPED => {}
                _ => return Err(unknown_code()),
            }
        }
        match foreign_key {
            Some(key) => {
                Err(Error::store(format!("the Redis key {} holds a value that is not a counter", quote(key))).lasting())
            }
            None if outcomes.len() == list.len() => Ok(outcomes),
            None => Err(unknown_code()),
        }
    }

    fn outcome(&mut self, operation: &Operation<'_>, fits: bool) -> Result<Outcome> {
        let state =
            State { blocked: self.byte()? == 1, at: self.number()?, used: self.number()?, extra: self.number()? };
        let outlook = match operation.counter.quota().keeps_entries() {
            true => Outlook { more: self.number()?, room: self.number()? },
            false => Outlook::default(),
        };
        (state.at >= self.now).then_some(Outcome { state, outlook, now: self.now, fits }).ok_or_else(unknown_code)
    }

    fn byte(&mut self) -> Result<u8> {
        self.rest.split_off_first().copied().ok_or_else(unknown_code)
    }

    fn number(&mut self) -> Result<u64> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or_else(unknown_code)?;
        self.rest = rest;
        Ok((f64::from_le_bytes(*bytes) as u64).min(1 << 53))
    }
}

fn unknown_code() -> Error {
    Error::new(ErrorKind::UnknownCode, "unknown status code: Redis's reply is not the script's")
}
