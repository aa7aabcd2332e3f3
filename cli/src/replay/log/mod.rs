//! From access logs to requests. Each line shows its own format, so nobody has to name it.

mod balancer;
mod common;
mod entry;
mod file;
mod json;
mod line;
mod merge;
mod time;

pub(super) use entry::{Entry, FORWARDED_FOR};
pub(super) use file::SkippedLine;
pub(super) use merge::{Reading, read_in_order};
pub(super) use time::{Micros, SECOND};
