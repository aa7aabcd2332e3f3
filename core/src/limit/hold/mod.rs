//! Slots that are held until they are released: the guard, the wait for room, and the upkeep of leases.

pub(crate) mod guard;
mod keeper;
mod lease;
pub(crate) mod slots;
pub(crate) mod waiter;
