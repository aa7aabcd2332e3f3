//! Memory that the processes of one user share.

mod directory;
mod families;
mod mapping;
mod owner;
mod robust_lock;

pub(crate) use directory::{open_existing, open_named, read_named, remove_named};
pub(crate) use families::{find_running, is_for, open_for_family, take_over};
pub(crate) use mapping::{Fill, Segment};
pub(crate) use robust_lock::RobustGuard;

pub(super) use super::lineage::Head;
