//! Calls that an event loop sends and hears answered by itself, without waking the I/O thread.
//!
//! For each server, the `lines` of a loop have a `line`, which has a spare socket on `loan`. It only saves time, as a
//! spare does for a blocking caller: connecting, redirects and outages are left to the server's queue.
#![cfg_attr(not(feature = "bridge"), allow(dead_code))]

mod line;
pub(crate) mod lines;
mod loan;
