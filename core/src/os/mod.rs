//! What the operating system gives: memory that processes share, locks, and who a process's workers are.

pub(crate) mod family;
#[cfg(target_os = "linux")]
mod lineage;
pub(crate) mod lock;
pub(crate) mod per_family;
#[cfg(target_os = "linux")]
mod process;
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
pub(crate) mod segment;
pub(crate) mod segment_info;
pub(crate) mod serverless;
