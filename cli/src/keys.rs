//! `ratewell usage`, `reset` and `block`: one client's counters.

use std::path::PathBuf;

use clap::Args;
use ratewell::{Decision, Errand, Gate, parse_duration};
use serde::Serialize;

use crate::output::{Printed, Result, table, whole_seconds};

#[derive(Args)]
pub(crate) struct Lookup {
    /// The YAML config, whose `cache` names the Redis
    file: PathBuf,
    /// Such as ip:203.0.113.7, apikey:VALUE or header:NAME:VALUE; in the clear, or as a log shows it
    key: String,
    /// Only the policy of this name
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,
    /// The key's value is in the clear, though it looks like a digest
    #[arg(long, conflicts_with = "hashed")]
    clear: bool,
    /// The key's value is the digest that a log shows
    #[arg(long)]
    hashed: bool,
}

#[derive(Args)]
pub(crate) struct Block {
    #[command(flatten)]
    lookup: Lookup,
    /// Seconds, or a duration such as 15m
    seconds: String,
}

#[derive(Serialize)]
pub(crate) struct Standings {
    policies: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    policy: String,
    key: String,
    limit: u64,
    remaining: u64,
    allowed: bool,
    retry_after: Option<f64>,
    reset_after: f64,
}

impl Lookup {
    pub(crate) fn usage(&self) -> Result<Standings> {
        self.run(Errand::Usage)
    }

    pub(crate) fn reset(&self) -> Result<Standings> {
        self.run(Errand::Reset)
    }

    fn run(&self, errand: Errand) -> Result<Standings> {
        let gate = Gate::from_file(&self.file)?;
        if !gate.store().is_remote() {
            return Err("the config has no Redis under `cache`, so its counters cannot be reached from here".into());
        }
        let row = |(key, decision): (String, Decision)| Row {
            policy: decision.policy().to_owned(),
            key,
            limit: decision.limit(),
            remaining: decision.remaining(),
            allowed: decision.allowed(),
            retry_after: decision.retry_after().map(|wait| wait.as_secs_f64()),
            reset_after: decision.reset_after().as_secs_f64(),
        };
        let is_hashed = (self.clear || self.hashed).then_some(self.hashed);
        let decisions = gate.operate(&self.key, is_hashed, self.policy.as_deref(), errand)?;
        Ok(Standings { policies: decisions.into_iter().map(row).collect() })
    }
}

impl Block {
    pub(crate) fn run(&self) -> Result<Standings> {
        self.lookup.run(Errand::Block(parse_duration("SECONDS", &self.seconds)?))
    }
}

impl Printed for Standings {
    fn text(&self) -> String {
        let seconds = |span| whole_seconds(std::time::Duration::from_secs_f64(span));
        let rows = self.policies.iter().map(|it| {
            let next = match (it.allowed, it.retry_after) {
                (true, _) => "allowed".to_owned(),
                (false, Some(wait)) => format!("refused for {}", seconds(wait)),
                (false, None) => "refused".to_owned(),
            };
            let (limit, remaining) = (it.limit.to_string(), it.remaining.to_string());
            [it.policy.clone(), it.key.clone(), limit, remaining, seconds(it.reset_after), next]
        });
        table(["POLICY", "KEY", "LIMIT", "REMAINING", "RESETS IN", "NEXT REQUEST"], rows)
    }
}
