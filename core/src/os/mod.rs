//! What the operating system gives: memory that processes share, its locks, and who a process's workers are.

pub(crate) mod family;
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
pub(crate) mod segment;
