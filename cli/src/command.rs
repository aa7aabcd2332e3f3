//! The subcommands, and the exit status.

use std::ffi::OsString;

use clap::{Parser, Subcommand};

use crate::check::Check;
use crate::explain::Explain;
use crate::keys::{Block, Lookup};
use crate::output::{Format, Result, write};
use crate::replay::Replay;

/// Choose rate limits, check them, and see whom they refuse.
#[derive(Parser)]
#[command(name = "ratewell", bin_name = "ratewell", version)]
struct Arguments {
    #[command(subcommand)]
    action: Action,
    /// Print JSON in place of a table
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// Run access logs through a limit and show whom it would have refused, or suggest one
    Replay(Replay),
    /// Validate a config, and print each rule's policies and every warning
    Check(Check),
    /// Show which rule and which key a request gets, and why. Charges nothing
    Explain(Explain),
    /// Show how a key stands under each policy
    Usage(Lookup),
    /// Make a key as new, and lift any block
    Reset(Lookup),
    /// Refuse a key for a while
    Block(Block),
    /// Print the JSON Schema of the config
    Schema,
}

/// Runs the command with `arguments`, the program's name first. Returns the exit status.
pub fn run(arguments: impl IntoIterator<Item: Into<OsString> + Clone>) -> u8 {
    let Arguments { action, json } = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments,
        Err(usage) => {
            let _ = usage.print();
            return usage.use_stderr().into();
        }
    };
    let format = if json { Format::Json } else { Format::Text };
    execute(action, format).inspect_err(|error| format.complain(error)).is_err().into()
}

fn execute(action: Action, format: Format) -> Result<()> {
    match action {
        Action::Replay(replay) => format.print(&replay.run()?),
        Action::Check(check) => format.print(&check.run()?),
        Action::Explain(explain) => format.print(&explain.run()?),
        Action::Usage(lookup) => format.print(&lookup.usage()?),
        Action::Reset(lookup) => format.print(&lookup.reset()?),
        Action::Block(block) => format.print(&block.run()?),
        Action::Schema => write(&(ratewell::config_schema() + "\n")),
    }
}
