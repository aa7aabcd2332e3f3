//! Pure arithmetic: (state, quota, action, now) gives (state, outcome). No I/O and no clock.
//!
//! A store keeps a [`State`] and a queue of [entries](entries::Entry) for each key, reads neither, and
//! changes them through [`transition`]. The rest of the crate sends an [`Action`] and reads an [`Outcome`].
//!
//! An algorithm is either a [`Meter`](meter::Meter), which needs three numbers, or a
//! [`Ledger`](ledger::Ledger), which needs an entry for each take. [`registry`] lists them. Each has a
//! twin in Lua, in `store/redis/script`, and a property test holds the two together.

pub(crate) mod action;
pub(crate) mod alignment;
pub(crate) mod allowance;
pub(crate) mod bucket;
#[cfg_attr(not(feature = "redis"), allow(dead_code))]
pub(crate) mod change;
pub(crate) mod claims;
pub(crate) mod copy;
pub(crate) mod entries;
pub(crate) mod fixed;
pub(crate) mod learned;
pub(crate) mod ledger;
pub(crate) mod lesson;
pub(crate) mod log;
pub(crate) mod meter;
pub(crate) mod outcome;
pub(crate) mod pace;
pub(crate) mod period;
pub(crate) mod quota;
mod reading;
pub(crate) mod registry;
pub(crate) mod rules;
pub(crate) mod sliding;
pub(crate) mod slots;
pub(crate) mod state;
#[cfg(test)]
mod testing;
pub(crate) mod transition;
mod wide;

pub(crate) use action::{Action, Charge, Take};
pub(crate) use alignment::Alignment;
pub use alignment::CalendarUnit;
pub(crate) use outcome::Outcome;
pub(crate) use quota::Quota;
pub(crate) use registry::Algorithm;
