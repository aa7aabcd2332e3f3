//! Carries what this process counted without Redis over to it, so that an outage gives nobody a fresh allowance.
//!
//! Each worker carries only what it counted itself, so the sum over all servers is right.

pub(super) mod book;
mod debt;
mod lots;
