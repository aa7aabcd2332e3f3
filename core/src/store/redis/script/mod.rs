//! The Lua script that decides on Redis: its parts, what is sent to it and what it answers.

mod carry;
mod codes;
mod keys;
mod protocol;
mod source;

pub(super) use carry::{carry_command, check_carried, encode_delivery};
pub(super) use keys::{counter_key, key_name, key_stem, note_key, receipt_key, records_key, roster_key};
pub(super) use protocol::{ScriptReply, Time, command};

pub(super) const RECORDS: &str = include_str!("records.lua");
pub(super) const ROSTER: &str = include_str!("roster.lua");
