//! The smallest limits that would have left nearly all clients untouched, wherever their windows began.

use std::cmp::Reverse;
use std::io;

use ratewell::{KeyBy, RulesSummary};
use serde::Serialize;
use serde_json::json;

use super::journal::Journal;
use super::log::{Micros, SECOND};
use super::peaks::Peaks;
use super::routes::{ELSEWHERE, RouteId, Routes, client_key_type};
use super::timeline::Counts;
use crate::output::{counted, printable};

/// Each window's name, its spelling in a config, and its length.
pub(super) const WINDOWS: [(&str, &str, Micros); 3] =
    [("second", "1s", SECOND), ("minute", "1m", 60 * SECOND), ("hour", "1h", 3600 * SECOND)];
/// Of routes that were found in the log, only the busiest get a suggestion.
const MOST_SEGMENTS: usize = 12;

#[derive(Serialize)]
pub(super) struct Suggestions {
    /// The whole log, and then each route.
    pub scopes: Vec<Scope>,
    /// A config that would have refused nobody.
    pub yaml: String,
    /// The whole log's, in each of the [`WINDOWS`].
    #[serde(skip)]
    pub peaks: [Peaks; 3],
}

#[derive(Serialize)]
pub(super) struct Scope {
    /// `None` for the whole log.
    route: Option<String>,
    key_type: String,
    requests: u64,
    clients: u64,
    second: Limits,
    minute: Limits,
    hour: Limits,
}

/// The smallest limits that leave each share of the clients untouched.
#[derive(Clone, Copy, Serialize)]
struct Limits {
    #[serde(rename = "99%")]
    most: u64,
    #[serde(rename = "99.9%")]
    nearly_all: u64,
    all: u64,
}

impl Suggestions {
    /// `traffic` has each route's counts, and `key_by` tells apart the clients of the whole log.
    pub(super) fn new(
        journal: &mut Journal,
        routes: &Routes,
        traffic: &[Counts],
        key_by: &KeyBy,
        rules: &RulesSummary,
    ) -> io::Result<Self> {
        let chosen = chosen_routes(routes, traffic);
        let [second, minute, hour] = WINDOWS.map(|(.., length)| Peaks::find(journal, length, &chosen));
        let peaks = [second?, minute?, hour?];
        let peaks_of = |route| peaks.each_ref().map(|peaks| &peaks[&route]);

        let requests = traffic.iter().map(|counts| counts.requests).sum();
        let mut scopes = vec![Scope::new(None, key_by, requests, peaks_of(None))];
        let mut yaml = format!("{PREAMBLE}\n{}rate_limit:{}", settings(rules), scopes[0].stack("  ", key_by));
        yaml += if chosen.is_empty() { "" } else { "\nroutes:\n" };
        for route in chosen {
            let (name, configured) = (routes.name(route), routes.configured(route));
            yaml += &format!("  - path: {}\n", quoted(configured.map_or(&name, |route| &route.path)));
            if let Some(route) = configured {
                let fields = [
                    ("name", quoted(&route.name), route.name != route.path),
                    ("path_type", "regex".to_owned(), route.is_regex),
                    ("methods", json!(route.methods).to_string(), !route.methods.is_empty()),
                ];
                yaml.extend(
                    fields.iter().filter(|field| field.2).map(|(name, value, _)| format!("    {name}: {value}\n")),
                );
                if route.policies.is_empty() {
                    yaml += "    rate_limit: { exempt: true }\n";
                    continue;
                }
            }
            let key_by = configured.map_or_else(|| key_by.clone(), |route| client_key_type(&route.policies));
            let requests = traffic[route as usize].requests;
            let scope = Scope::new(Some(printable(&name)), &key_by, requests, peaks_of(Some(route)));
            yaml += &format!("    rate_limit:{}", scope.stack("      ", &key_by));
            scopes.push(scope);
        }
        Ok(Self { scopes, yaml, peaks: peaks_of(None).map(Peaks::clone) })
    }
}

const PREAMBLE: &str = "\
# The smallest limits that would have left all clients untouched. Beside each are those that would have
# left 99% and 99.9% untouched. Keep the lines that you want, and put in the number that you choose.
";

/// A proxy's own log does not show whether the app is behind it.
const NO_PROXY: &str = "\
# If the app is behind a proxy, such as the one that wrote this log, all its clients count as one until you name it:
# ratewell: { trusted_proxies: private }
";

/// Lines of YAML with what decides who a client is and which route it meets. A suggestion holds only under those.
fn settings(RulesSummary { base_path, client_settings, .. }: &RulesSummary) -> String {
    let base = (!base_path.is_empty()).then(|| format!("baseuri: {}\n", quoted(base_path)));
    let block = if client_settings.is_empty() { NO_PROXY } else { "ratewell:\n" };
    let fields = client_settings.iter().map(|(name, value)| format!("  {name}: {}\n", quoted(value)));
    base.into_iter().chain([block.to_owned()]).chain(fields).collect()
}

/// A config's routes stay in its order, on which the meaning of regexes depends.
fn chosen_routes(routes: &Routes, traffic: &[Counts]) -> Vec<RouteId> {
    let requests = |route: &RouteId| traffic[*route as usize].requests;
    let mut chosen: Vec<_> = (ELSEWHERE + 1..traffic.len() as RouteId).filter(|route| requests(route) > 0).collect();
    if let Routes::Segments(_) = routes {
        chosen.sort_by_key(|route| Reverse(requests(route)));
        chosen.truncate(MOST_SEGMENTS);
    }
    chosen
}

impl Scope {
    fn new(route: Option<String>, key_by: &KeyBy, requests: u64, peaks: [&Peaks; 3]) -> Self {
        let [second, minute, hour] = peaks.map(|peaks| {
            let [most, nearly_all, all] = [990, 999, 1000].map(|per_thousand| peaks.limit_sparing(per_thousand));
            Limits { most, nearly_all, all }
        });
        let clients = peaks[0].clients();
        Self { route, key_type: key_by.to_string(), requests, clients, second, minute, hour }
    }

    /// What follows `rate_limit:`.
    fn stack(&self, indent: &str, key_by: &KeyBy) -> String {
        let key = match key_by {
            KeyBy::Ip => String::new(),
            KeyBy::Header(name) => format!(", key_type: header, key_header: {}", quoted(name)),
            other => format!(", key_type: {other}"),
        };
        let whole = if self.route.is_none() { "the whole log: " } else { "" };
        let mut yaml =
            format!(" # {whole}{} from {}\n", counted(self.requests, "request"), counted(self.clients, "client"));
        for ((_, window, _), limits) in WINDOWS.iter().zip([self.second, self.minute, self.hour]) {
            let Limits { most, nearly_all, all } = limits;
            yaml += &format!(
                "{indent}- {{ enable: true, algorithm: fixed-window, window: {window}, limit: {all}{key} }} \
                 # 99%: {most}, 99.9%: {nearly_all}, all: {all}\n"
            );
        }
        yaml
    }
}

/// A JSON string is a YAML string.
fn quoted(text: &str) -> String {
    json!(printable(text)).to_string()
}
