//! Slots that are held until they are released: the guard, and the upkeep of leases.

pub(crate) mod guard;
pub(crate) mod slots;
pub(super) mod timer;
