//! The settings that decide who a client is and which route it meets. A suggestion holds only under them.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::output::printable;

/// `cache` is left behind: it changes no count, and may hold a password.
#[derive(Default, Deserialize)]
struct Settings {
    baseuri: Option<Value>,
    ratewell: Option<Map<String, Value>>,
}

/// Lines of YAML with the settings of a config that a gate has loaded, and of `--trusted-proxies`.
pub(super) fn carried_over(config: Option<&Path>, trusted_proxies: Option<&str>) -> String {
    let text = config.and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_default();
    let Settings { baseuri, mut ratewell } =
        serde_saphyr::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
    if let Some(text) = trusted_proxies {
        let entries = || json!(text.split([',', ' ']).filter(|entry| !entry.is_empty()).collect::<Vec<_>>());
        let value = text.trim().parse::<u64>().map_or_else(|_| entries(), Value::from);
        ratewell.get_or_insert_default().insert("trusted_proxies".to_owned(), value);
    }
    // JSON is YAML.
    let fields = [("baseuri", baseuri), ("ratewell", ratewell.map(Value::Object))].into_iter();
    fields.filter_map(|(name, value)| Some(format!("{name}: {}\n", printable(&value?.to_string())))).collect()
}
