//! `ratewell counters` and `ratewell rename`: what is on Redis, and moving it to another policy.

use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

use crate::output::{Printed, Result, counted, grouped, printable, table};
use crate::target::{Redis, file_and};

#[derive(Args)]
pub(crate) struct Counters {
    /// The app's YAML config
    file: Option<PathBuf>,
    #[command(flatten)]
    redis: Redis,
}

#[derive(Args)]
pub(crate) struct Rename {
    /// FILE is the app's YAML config. FROM and TO are each a counter as `ratewell counters` lists it, a policy's
    /// name, or the rate of an unnamed limit, such as 3/hour
    #[arg(value_name = "ARGUMENTS", num_args = 2..=3, required = true)]
    words: Vec<String>,
    #[command(flatten)]
    redis: Redis,
}

#[derive(Serialize)]
pub(crate) struct Listed {
    counters: Vec<CounterRow>,
}

#[derive(Serialize)]
struct CounterRow {
    counter: String,
    keys: u64,
    /// The config's policy that uses it.
    policy: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Renamed {
    renamed: Vec<Move>,
}

#[derive(Serialize)]
struct Move {
    from: String,
    to: String,
    moved: u64,
    merged: u64,
}

impl Counters {
    pub(crate) fn run(&self) -> Result<Listed> {
        let counters = self.redis.open(self.file.as_deref())?.counters()?.into_iter();
        Ok(Listed {
            counters: counters.map(|it| CounterRow { counter: it.id, keys: it.keys, policy: it.policy }).collect(),
        })
    }
}

impl Rename {
    pub(crate) fn run(&self) -> Result<Renamed> {
        let (file, [from, to]) = file_and(&self.words);
        let row = |ratewell::Renamed { from, to, moved, merged, .. }| Move { from, to, moved, merged };
        Ok(Renamed { renamed: self.redis.open(file)?.rename(from, to)?.into_iter().map(row).collect() })
    }
}

impl Printed for Listed {
    fn text(&self) -> String {
        if self.counters.is_empty() {
            return "No counter has keys. If the app sets a prefix, give it with --prefix.\n".to_owned();
        }
        let cells = |it: &CounterRow| [it.counter.clone(), grouped(it.keys), it.policy.clone().unwrap_or_default()];
        table(["COUNTER", "KEYS", "POLICY IN THE CONFIG"], self.counters.iter().map(cells))
    }
}

impl Printed for Renamed {
    fn text(&self) -> String {
        self.renamed.iter().map(Move::text).collect()
    }
}

impl Move {
    fn text(&self) -> String {
        let Self { from, to, moved, merged } = self;
        let text = format!("Moved {} from {} to {}\n", counted(moved + merged, "key"), printable(from), printable(to));
        match merged {
            0 => text,
            _ => format!("{text}{} had usage under both, which was added up\n", counted(*merged, "key")),
        }
    }
}
