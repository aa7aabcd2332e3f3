//! What every other folder stands on: errors, time, deadlines, and the checks of users' numbers and text.

pub(crate) mod clock;
pub(crate) mod context;
pub(crate) mod error;
pub(crate) mod label;
pub(crate) mod per_process;
pub(crate) mod range;
pub(crate) mod registry;
#[cfg(any(feature = "redis", all(unix, feature = "bridge")))]
pub(crate) mod spin;
pub(crate) mod stripe;
pub(crate) mod switch;
pub(crate) mod text;
mod uptime;

pub use clock::ManualClock;
pub use context::Context;
pub use error::{Error, ErrorKind, Result};
pub use switch::set_enabled;

/// No lock here guards anything that a panic leaves half changed.
pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Implements `Debug` as the name alone, for types that have nothing to show.
macro_rules! debug_by_name {
    ($($name:ident $(<$parameter:ident>)?),+) => {$(
        impl$(<$parameter>)? std::fmt::Debug for $name$(<$parameter>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(stringify!($name))
            }
        }
    )+};
}

pub(crate) use debug_by_name;
