//! The protocol of `decide.lua`, and the names of the keys that it works on.

use std::sync::LazyLock;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use redis::{Cmd, Value};

use crate::algorithm::{Action, Algorithm, Outcome, State};
use crate::base::clock;
use crate::base::clock::{DAY, Micros};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::text::quote;
use crate::store::operation::{Operation, Outcomes};

const SOURCE: &str = include_str!("decide.lua");
static SHA1: LazyLock<String> = LazyLock::new(|| redis::Script::new(SOURCE).get_hash().to_owned());

/// Covers the key's form and the stored value's.
const FORMAT_VERSION: &str = "v1";
/// Braces would let a client or a prefix choose the cluster slot.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'{').add(b'}');

const HEADER_BYTES: usize = 9;
const OUTCOME_BYTES: usize = 26;

/// What every key of a store starts with, up to the brace that opens its hash tag.
pub(super) fn key_stem(prefix: &str) -> String {
    format!("{}{FORMAT_VERSION}:{{", prefix.replace('{', "%7B").replace('}', "%7D"))
}

/// `<prefix>v1:{<key>}:<counter>`. The tag keeps one key's stacked counters in one slot.
pub(super) fn key_name(stem: &str, op: &Operation<'_>) -> String {
    if op.counter.policy.quota.algorithm == Algorithm::Period {
        return op.key.to_string();
    }
    let mut name = String::with_capacity(stem.len() + op.key.len() + op.counter.id.len() + 3);
    name.push_str(stem);
    name.extend(utf8_percent_encode(&op.key, ESCAPED));
    // An empty tag is no tag.
    name.push_str(if op.key.is_empty() { "%}:" } else { "}:" });
    name.push_str(&op.counter.id);
    name
}

/// Whose time the script judges by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Time {
    Server,
    /// For servers that refuse TIME in scripts.
    Client,
    Manual(Micros),
}

/// One call of the script for all `requests`. Sending the source also caches it.
pub(super) fn command<'a>(
    requests: impl Iterator<Item = &'a [Operation<'static>]> + Clone,
    time: Time,
    with_source: bool,
) -> Cmd {
    let (clock, now) = match time {
        Time::Server => (0, clock::system_now()),
        Time::Client => (1, clock::system_now()),
        Time::Manual(now) => (2, now),
    };
    let keys = requests.clone().flatten().map(|entry| &*entry.key);
    let count = keys.clone().count();
    let mut command = Cmd::with_capacity(count + 4, 64 + count * 128);
    match with_source {
        true => command.arg("EVAL").arg(SOURCE),
        false => command.arg("EVALSHA").arg(SHA1.as_str()),
    };
    command.arg(count);
    for key in keys {
        command.arg(key);
    }
    let mut input = Vec::with_capacity(HEADER_BYTES + count * 51);
    input.push(clock);
    input.extend((now as f64).to_le_bytes());
    for request in requests {
        for (index, entry) in request.iter().enumerate() {
            encode(&mut input, entry, index + 1 == request.len(), now);
        }
    }
    command.arg(input.as_slice());
    command
}

fn encode(input: &mut Vec<u8>, Operation { counter, action, .. }: &Operation<'_>, is_last: bool, now: Micros) {
    let quota = counter.quota();
    let (code, amount, bound, block_for, shadow) = match *action {
        Action::Take(take) => (1, take.cost, take.max_delay, take.block_for, take.shadow),
        Action::Peek => (2, 0, None, 0, false),
        Action::Refund { units, charged_until } => (3, units, charged_until, 0, false),
        Action::Debit(units) => (4, units, None, 0, false),
        Action::Reset => (5, 0, None, 0, false),
        Action::Block(span) => (6, span, None, 0, false),
    };
    let flags = u8::from(quota.alignment.is_some()) << 2 | u8::from(shadow) << 1 | u8::from(is_last);
    input.extend([quota.algorithm as u8, code, flags]);
    let bound = bound.map_or(-1.0, |bound| bound as f64);
    for number in
        [quota.limit as f64, quota.capacity as f64, quota.window as f64, amount as f64, bound, block_for as f64]
    {
        input.extend(number.to_le_bytes());
    }
    if let Some(alignment) = &quota.alignment {
        // Starts a little back, in case the server's clock is behind this one.
        let from = now.saturating_sub((quota.window / 4).min(DAY));
        let first = alignment.end_after(from);
        for edge in [from, first, alignment.end_after(first)] {
            input.extend((edge as f64).to_le_bytes());
        }
    }
}

/// A reply of the script, read one request at a time.
pub(super) struct Reply<'a> {
    now: Micros,
    pub time_was_refused: bool,
    records: &'a [[u8; OUTCOME_BYTES]],
}

impl<'a> Reply<'a> {
    pub(super) fn parse(value: &'a Value) -> Result<Self> {
        let Value::BulkString(bytes) = value else { return Err(unknown_code()) };
        let (header, rest) = bytes.split_at_checked(HEADER_BYTES).ok_or_else(unknown_code)?;
        Ok(Self { now: number_at(header, 0), time_was_refused: header[8] == 1, records: rest.as_chunks().0 })
    }

    pub(super) fn next_for(&mut self, request: &[Operation<'_>]) -> Result<Outcomes> {
        let records = self.records.split_off(..request.len()).ok_or_else(unknown_code)?;
        let outcome = |(record, entry): (&[u8; OUTCOME_BYTES], &Operation<'_>)| {
            let state = State {
                blocked: record[1] == 1,
                at: number_at(record, 2),
                used: number_at(record, 10),
                extra: number_at(record, 18),
            };
            match record[0] {
                verdict @ (0 | 1) if state.at >= self.now => Ok(Outcome { state, now: self.now, fits: verdict == 1 }),
                2 => Err(Error::store(format!(
                    "the Redis key {} holds a value that is not a counter",
                    quote(&entry.key)
                ))),
                _ => Err(unknown_code()),
            }
        };
        records.iter().zip(request).map(outcome).collect()
    }
}

fn number_at(bytes: &[u8], offset: usize) -> u64 {
    (f64::from_le_bytes(std::array::from_fn(|index| bytes[offset + index])) as u64).min(1 << 53)
}

fn unknown_code() -> Error {
    Error::new(ErrorKind::UnknownCode, "unknown status code: Redis's reply is not the script's")
}
