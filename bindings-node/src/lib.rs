//! The addon under `lib/`, where `scripts/types.mjs` declares these functions in `native.d.ts`.
//!
//! Crossing into Node costs more than a decision does, and objects cost most. So all are free
//! functions, the core's values go by number (`handles`), and results go through an array (`results`).
//! The commonest calls (`quick`) get their `arguments` that way too.

// napi exports nothing in a test build, and the tests are in JavaScript.
#![cfg(not(test))]

mod arguments;
mod check;
mod convert;
mod credentials;
mod gate;
mod handles;
mod inbox;
mod limiter;
mod memory;
mod passage;
mod period;
mod policy;
mod process;
mod quick;
mod results;
mod scan;
mod schedule;
mod store;
mod upstream;
mod verdict;
mod waiting;
#[cfg(unix)]
mod watch;
