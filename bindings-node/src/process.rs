//! What belongs to the whole process: the log, the server, the metrics, the switch and the command.

use std::sync::OnceLock;

use napi_derive::napi;
use ratewell::bridge;

/// Says that this process is a worker of the server with this pid.
#[napi(catch_unwind)]
pub fn set_server(pid: u32) {
    static SERVER: OnceLock<u32> = OnceLock::new();
    SERVER.get_or_init(|| pid);
    bridge::set_server_finder(|| SERVER.get().copied());
}

/// Queues log lines, from `level` up if one is given.
#[napi(catch_unwind)]
pub fn queue_log_lines(level: Option<u8>) {
    bridge::queue_log_lines();
    if let Some(level) = level {
        bridge::set_log_level(level);
    }
}

#[napi(catch_unwind)]
pub fn take_log_lines() -> Option<String> {
    bridge::has_log_lines().then(|| serde_json::json!(bridge::take_log_lines()).to_string())
}

#[napi(catch_unwind)]
pub fn set_enabled(enabled: bool) {
    ratewell::set_enabled(enabled);
}

#[napi(catch_unwind)]
pub fn metrics_json() -> String {
    serde_json::json!(ratewell::metrics()).to_string()
}

#[napi(catch_unwind)]
pub fn metric_families_json() -> String {
    serde_json::json!(ratewell::metrics().families()).to_string()
}

#[napi(catch_unwind)]
pub fn run_command(arguments: Vec<String>) -> u8 {
    ratewell_cli::run(arguments)
}
