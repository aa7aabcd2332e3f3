//! No config panics, as YAML or with its variables. A store connects only when it is used, and none is.
#![no_main]

use ratewell::{ConfigValue, Gate, GateOptions, GateSource};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = Gate::from_yaml(text);
    let _ = Gate::from_yaml(&format!("rate_limit: {text}"));
    let cache = ConfigValue::from_iter([("host", "127.0.0.1".into()), ("password", text.into())]);
    let config = ConfigValue::from_iter([("cache", cache), ("rate_limit", "1/s".into())]);
    let gate = Gate::with_options(GateSource::Value(config), GateOptions::default());
    assert!(gate.is_ok() || text.contains("${"));
});
