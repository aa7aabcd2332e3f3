//! A route's path is refused, or covers all that is beneath a path that it matches.
#![no_main]

use ratewell::{ConfigValue, Gate, GateOptions, GateSource, Request};

libfuzzer_sys::fuzz_target!(|texts: (&str, &str)| {
    let (pattern, path) = texts;
    let route = ConfigValue::from_iter([("path", pattern.into()), ("rate_limit", "1/s".into())]);
    let config = ConfigValue::from_iter([("routes", vec![route].into())]);
    let Ok(gate) = Gate::with_options(GateSource::Value(config), GateOptions::default()) else { return };
    let matches = |path: &str| !gate.explain(&Request::new("GET", path)).unwrap().is_empty();
    // These have other readings, which a further segment may undo.
    let is_plain = !path.contains(['%', '\n', '\\', '.']) && !path.ends_with('/') && !path.is_empty();
    if matches(path) && is_plain {
        assert!(matches(&format!("{path}/beneath")));
    }
});
