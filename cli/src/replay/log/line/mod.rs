//! From one line of a log to its request.
//!
//! `wrapper` takes off what Docker or syslog put round a line. Then its fields are told by their place (`template`,
//! `columns`), by their names (`json`, and `name=value`), or by their looks (`plain`). Every reader offers the
//! addresses that it finds to `client`, which alone decides who sent the request.

mod address;
mod client;
mod columns;
mod entry;
mod fields;
mod format;
mod json;
mod ltsv;
mod names;
mod plain;
mod reader;
mod template;
mod time;
mod words;
mod wrapper;

pub(in crate::replay) use address::is_private;
pub(in crate::replay) use client::Part;
pub(in crate::replay) use entry::{Entry, FORWARDED_FOR, Stage};
pub(in crate::replay) use names::client_header;
pub(in crate::replay) use plain::names_a_method;
pub(in crate::replay) use reader::{Layout, Reader};
pub(in crate::replay) use time::{Micros, SECOND};
