//! What the command prints: a table for people, or JSON.

use std::io::Write;

use serde::Serialize;
use serde_json::json;

use ratewell::{Decision, Explanation, Gate, RuleRow};

pub(super) enum Report {
    Checked { rules: Vec<RuleRow>, store: String, warnings: Vec<String> },
    Explained(Vec<Explanation>),
    Standings(Vec<Standing>),
    Schema(String),
}

#[derive(Serialize)]
pub(super) struct Standing {
    policy: String,
    key: String,
    limit: u64,
    remaining: u64,
    allowed: bool,
    retry_after: Option<f64>,
    reset_after: f64,
}

impl Report {
    pub(super) fn of_rules(gate: &Gate) -> Self {
        let store = gate.store();
        let store = if store.is_remote() { format!("{store:?}") } else { "memory, on this host".to_owned() };
        Self::Checked { rules: gate.describe(), store, warnings: gate.warnings() }
    }

    pub(super) fn of_standings(decisions: Vec<(String, Decision)>) -> Self {
        let standing = |(key, decision): (String, Decision)| Standing {
            policy: decision.policy().to_owned(),
            key,
            limit: decision.limit(),
            remaining: decision.remaining(),
            allowed: decision.allowed(),
            retry_after: decision.retry_after().map(|wait| wait.as_secs_f64()),
            reset_after: decision.reset_after().as_secs_f64(),
        };
        Self::Standings(decisions.into_iter().map(standing).collect())
    }

    pub(super) fn json(&self) -> String {
        let value = match self {
            Self::Checked { rules, store, warnings } => json!({ "rules": rules, "store": store, "warnings": warnings }),
            Self::Explained(matches) => json!({ "matches": matches }),
            Self::Standings(policies) => json!({ "policies": policies }),
            Self::Schema(schema) => return format!("{schema}\n"),
        };
        format!("{value:#}\n")
    }

    pub(super) fn text(&self) -> String {
        match self {
            Self::Checked { rules, store, warnings } => {
                let rows = rules.iter().map(|RuleRow { rule, path, methods, policy, .. }| {
                    let methods = if methods.is_empty() { "all" } else { methods };
                    let (name, key, limit) =
                        policy.as_ref().map_or(("-", "-", "exempt"), |it| (&it.name, &it.key_type, &it.summary));
                    [rule, path.as_deref().unwrap_or("*"), methods, name, key, limit].map(str::to_owned)
                });
                let warnings: String = warnings.iter().map(|warning| format!("warning: {warning}\n")).collect();
                format!(
                    "{}\nstore: {store}\n{warnings}",
                    table(["RULE", "PATH", "METHODS", "POLICY", "KEY", "LIMIT"], rows)
                )
            }
            Self::Explained(matches) if matches.is_empty() => {
                "No rule applies: the request is not limited.\n".to_owned()
            }
            Self::Explained(matches) => matches.iter().map(explanation).collect::<Vec<_>>().join("\n"),
            Self::Standings(standings) => {
                let rows = standings.iter().map(|it| {
                    let next = match (it.allowed, it.retry_after) {
                        (true, _) => "allowed".to_owned(),
                        (false, Some(wait)) => format!("refused for {}s", wait.ceil()),
                        (false, None) => "refused".to_owned(),
                    };
                    [
                        it.policy.clone(),
                        it.key.clone(),
                        it.limit.to_string(),
                        it.remaining.to_string(),
                        format!("{}s", it.reset_after.ceil()),
                        next,
                    ]
                });
                table(["POLICY", "KEY", "LIMIT", "REMAINING", "RESETS IN", "NEXT REQUEST"], rows)
            }
            Self::Schema(_) => self.json(),
        }
    }
}

fn explanation(Explanation { rule, why_rule, policy, limit, key, why_key }: &Explanation) -> String {
    let rule = format!("rule:   {} ({})\n", printable(rule), printable(why_rule));
    match policy {
        None => format!("{rule}policy: {limit}\n"),
        Some(policy) => format!(
            "{rule}policy: {} ({limit})\nkey:    {} ({why_key})\n",
            printable(policy),
            key.as_deref().unwrap_or("none")
        ),
    }
}

fn table<const N: usize>(titles: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut writer = tabwriter::TabWriter::new(Vec::new());
    for row in [titles.map(str::to_owned)].into_iter().chain(rows) {
        let _ = writeln!(writer, "{}", row.map(|cell| printable(&cell)).join("\t"));
    }
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned()
}

fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
