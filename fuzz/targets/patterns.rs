//! A route's path is refused, or covers all that is beneath a path that it matches. A parameter takes any segment.
//!
//! An input is a route's path, a space, and a request's path.
#![no_main]

use std::sync::LazyLock;

use ratewell::{ConfigValue, Gate, GateOptions, GateSource, Request};

static USERS: LazyLock<Gate> = LazyLock::new(|| gate("/users/{id}/posts").unwrap());

fn gate(pattern: &str) -> ratewell::Result<Gate> {
    let route = ConfigValue::from_iter([("path", pattern.into()), ("rate_limit", "1/s".into())]);
    let config = ConfigValue::from_iter([("routes", vec![route].into())]);
    Gate::with_options(GateSource::Value(config), GateOptions::default())
}

fn matches(gate: &Gate, path: &str) -> bool {
    !gate.explain(&Request::new("GET", path)).unwrap().is_empty()
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Some((pattern, path)) = text.split_once(' ') else { return };
    if !path.is_empty() && !path.contains('/') {
        assert!(matches(&USERS, &format!("/users/{path}/posts")));
    }
    let Ok(gate) = gate(pattern) else { return };
    // These have other readings, which a further segment may undo.
    let is_plain = !path.contains(['%', '\n', '\\', '.']) && !path.ends_with('/') && !path.is_empty();
    if matches(&gate, path) && is_plain {
        assert!(matches(&gate, &format!("{path}/beneath")));
    }
});
