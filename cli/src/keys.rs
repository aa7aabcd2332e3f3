//! `ratewell usage`, `reset` and `block`: one client's counters.

use std::path::Path;

use clap::Args;
use ratewell::{Inspector, Standing, parse_duration};
use serde::Serialize;

use crate::output::{Printed, Result};
use crate::standings::{Row, standings_table};
use crate::target::{Found, Target, file_and};

#[derive(Args)]
pub(crate) struct Lookup {
    /// FILE is the app's YAML config. KEY is one that top shows, or such as ip:203.0.113.7, apikey:VALUE or app:VALUE
    #[arg(value_name = "ARGUMENTS", num_args = 1..=2, required = true)]
    words: Vec<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
pub(crate) struct Block {
    /// FILE is the app's YAML config. KEY is one that top shows, or such as ip:203.0.113.7, apikey:VALUE or app:VALUE.
    /// SECONDS may be a duration such as 15m
    #[arg(value_name = "ARGUMENTS", num_args = 2..=3, required = true)]
    words: Vec<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
struct Options {
    /// Only the policy of this name
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,
    #[command(flatten)]
    target: Target,
    /// Scripts may say whether a key is a value or a digest, though both are tried.
    #[arg(long, alias = "clear", hide = true)]
    hashed: bool,
}

#[derive(Serialize)]
pub(crate) struct Standings {
    policies: Vec<Row>,
    warnings: Vec<String>,
}

impl Lookup {
    pub(crate) fn usage(&self) -> Result<Standings> {
        let (file, [key]) = file_and(&self.words);
        act(&self.options.holders(file, key)?, |inspector| inspector.usage(key, self.options.policy.as_deref()))
    }

    pub(crate) fn reset(&self) -> Result<Standings> {
        let (file, [key]) = file_and(&self.words);
        let (found, policy) = (self.options.holders(file, key)?, self.options.policy.as_deref());
        let before = act(&found, |inspector| inspector.usage(key, policy))?;
        let mut after = act(&found, |inspector| inspector.reset(key, policy))?;
        if before.policies.iter().all(|row| row.standing.reset_after().is_zero()) {
            after.warnings.push("the key was not in use under these policies, so nothing changed".to_owned());
        }
        Ok(after)
    }
}

impl Block {
    pub(crate) fn run(&self) -> Result<Standings> {
        let (file, [key, seconds]) = file_and(&self.words);
        let span = parse_duration("SECONDS", seconds)?;
        let (found, policy) = (self.options.holders(file, key)?, self.options.policy.as_deref());
        let mut blocked = act(&found, |inspector| inspector.block(key, span, policy))?;
        let gap = found.first().filter(|_| policy.is_none()).map(|it| it.gap);
        blocked
            .warnings
            .extend(gap.map(|gap| format!("the block holds under the policies listed. It does not cover {gap}")));
        Ok(blocked)
    }
}

impl Options {
    /// Of several servers, those where the key is in use. If there are none, the user must choose.
    fn holders(&self, file: Option<&Path>, key: &str) -> Result<Vec<Found>> {
        if file.is_none() && [".yaml", ".yml"].iter().any(|end| key.ends_with(end)) && Path::new(key).is_file() {
            return Err(format!("{key} is a config, so an argument is missing after it; see --help").into());
        }
        let mut found = self.target.find(file)?;
        if found.len() == 1 {
            return Ok(found);
        }
        let servers = found.iter().filter_map(|it| it.server.clone()).collect::<Vec<_>>().join(", ");
        found.retain(|it| {
            let rows = it.inspector.usage(key, self.policy.as_deref());
            rows.is_ok_and(|rows| rows.iter().any(|row| !row.reset_after().is_zero()))
        });
        match (found.is_empty(), servers.is_empty()) {
            (false, _) => Ok(found),
            (true, true) => Err(self.target.nothing_found(file).into()),
            (true, false) => Err(format!("the key is in use on none of {servers}; choose one with --server").into()),
        }
    }
}

fn act(found: &[Found], action: impl Fn(&Inspector) -> ratewell::Result<Vec<Standing>>) -> Result<Standings> {
    let mut policies = Vec::new();
    for Found { server, inspector, .. } in found {
        policies.extend(action(inspector)?.into_iter().map(|standing| Row { server: server.clone(), standing }));
    }
    Ok(Standings { policies, warnings: Vec::new() })
}

impl Printed for Standings {
    fn text(&self) -> String {
        standings_table(&self.policies)
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}
