//! The switch that turns limiting off, for an app's own tests.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static ENABLED: AtomicBool = AtomicBool::new(true);

/// Turns every limiter and gate of this process off, or on again. While they are off, everything is
/// allowed and no store is touched.
pub fn set_enabled(enabled: bool) {
    ENABLED.store(enabled, Relaxed);
}

#[inline]
pub(crate) fn is_enabled() -> bool {
    ENABLED.load(Relaxed)
}
