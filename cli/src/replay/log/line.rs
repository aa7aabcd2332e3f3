//! Which format a line is in.

use super::entry::Entry;
use super::{balancer, common, json};

/// Fills `entry` with what `line` says. `scratch` is room to work in.
pub(super) fn read(line: &[u8], entry: &mut Entry, scratch: &mut Vec<u8>) {
    entry.clear();
    match line {
        [b'{', ..] => json::read(line, entry, scratch),
        _ if balancer::wrote(line) => balancer::read(line, entry),
        _ => common::read(line, entry),
    }
}
