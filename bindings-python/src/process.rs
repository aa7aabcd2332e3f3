//! What belongs to the whole process: the log, the server, the metrics, the switch and the command.

use std::ffi::OsString;

use pyo3::prelude::*;
use ratewell::bridge;

pub fn connect_core() {
    bridge::queue_log_lines();
    // `logging` does the filtering, since its levels may change at any time.
    bridge::set_log_level(0);
    bridge::set_server_finder(|| {
        let pid = Python::try_attach(|py| py.import("ratewell._server")?.call_method0("find_server")?.extract());
        pid?.ok()?
    });
}

#[inline]
pub fn flush_log(py: Python<'_>) -> PyResult<()> {
    if bridge::has_log_lines() { write_log(py) } else { Ok(()) }
}

#[cold]
fn write_log(py: Python<'_>) -> PyResult<()> {
    static LOGGER: pyo3::sync::PyOnceLock<Py<PyAny>> = pyo3::sync::PyOnceLock::new();
    let logger = LOGGER
        .get_or_try_init(py, || py.import("logging")?.call_method1("getLogger", ("ratewell",)).map(Bound::unbind))?;
    bridge::take_log_lines().into_iter().try_for_each(|line| logger.call_method1(py, "log", line).map(drop))
}

/// Turns every limiter and gate of this process off, or on again. For an app's own tests.
#[pyfunction]
pub fn set_enabled(enabled: bool) {
    ratewell::set_enabled(enabled);
}

#[pyfunction]
pub fn metrics_json() -> String {
    serde_json::json!(ratewell::metrics()).to_string()
}

#[pyfunction]
pub fn metric_families_json() -> String {
    serde_json::json!(ratewell::metrics().families()).to_string()
}

#[pyfunction]
pub fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| ratewell_cli::run(arguments))
}
