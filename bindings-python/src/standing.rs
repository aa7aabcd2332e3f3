//! The rows of `top`.

use pyo3::prelude::*;

use crate::convert::{self, Object, OrRaise};
use crate::process::flush_log;

/// How one key stands under one policy.
#[pyclass(frozen, get_all, module = "ratewell")]
pub struct Standing {
    /// The policy's name, or its rate if it has none.
    policy: String,
    /// The key as it is stored, which `usage`, `reset` and `block` take. A gate's is never a credential.
    key: String,
    /// The units in use.
    used: u64,
    /// The policy's limit.
    limit: u64,
    /// Whole units left.
    remaining: u64,
    /// Whether there is no room for the key's next take.
    refused: bool,
    /// Whether the policy only counts, and so lets through what it has no room for.
    shadow: bool,
    /// Seconds until the key's block ends, if it has one.
    blocked_for: Option<f64>,
    /// Seconds until the key is as new.
    reset_after: f64,
}

#[pymethods]
impl Standing {
    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        convert::repr(this, &["policy", "key", "used", "limit", "remaining", "refused", "blocked_for"])
    }
}

/// Runs `scan` without the GIL, as on Redis it is many round trips.
pub fn top(
    py: Python<'_>,
    count: &Object<'_>,
    scan: impl FnOnce(usize) -> ratewell::Result<Vec<ratewell::Standing>> + Send,
) -> PyResult<Vec<Standing>> {
    let count = usize::try_from(convert::whole("count", 0, count)?).unwrap_or(usize::MAX);
    let rows = py.detach(|| scan(count));
    flush_log(py)?;
    // Only the command meets policies whose limit is not known.
    let convert = |row: &ratewell::Standing| Standing {
        policy: row.policy().to_owned(),
        key: row.key().to_owned(),
        used: row.used(),
        limit: row.limit().unwrap_or_default(),
        remaining: row.remaining().unwrap_or_default(),
        refused: row.refused(),
        shadow: row.shadow(),
        blocked_for: row.blocked_for().map(|span| span.as_secs_f64()),
        reset_after: row.reset_after().as_secs_f64(),
    };
    Ok(rows.or_raise()?.iter().map(convert).collect())
}
