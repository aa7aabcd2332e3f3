//! The `ratewell` command, which cargo, pip and npm all install.

mod report;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use ratewell::{Errand, Error, Gate, PathCase, Request, Result, config_schema, parse_duration};

use self::report::Report;

/// Check a rate-limit config, and look into the limits that it enforces.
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
    /// Validate a config, and print each rule's policies and every warning
    Check {
        /// The YAML config
        file: PathBuf,
    },
    /// Show which rule and which key a request gets, and why. Charges nothing
    Explain(Explain),
    /// Show how a key stands under each policy
    Usage(Target),
    /// Make a key as new, and lift any block
    Reset(Target),
    /// Refuse a key for a while
    Block {
        #[command(flatten)]
        target: Target,
        /// Seconds, or a duration such as 15m
        seconds: String,
    },
    /// Print the JSON Schema of the config
    Schema,
}

#[derive(Args)]
struct Explain {
    /// The YAML config
    file: PathBuf,
    /// The request's path or URL, with its query if it has one
    path: String,
    /// A request header, as "Name: value"; may be repeated
    #[arg(short = 'H', long = "header", value_name = "HEADER")]
    headers: Vec<String>,
    /// The address that the connection comes from
    #[arg(long, value_name = "IP")]
    peer: Option<std::net::IpAddr>,
    /// The request's method
    #[arg(short = 'X', long, default_value = "GET")]
    method: String,
    /// Match paths in any case, as Express does
    #[arg(long)]
    ignore_case: bool,
}

#[derive(Args)]
struct Target {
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

/// Runs the command with `arguments`, the program's name first. Returns the exit status.
pub fn run(arguments: impl IntoIterator<Item: Into<OsString> + Clone>) -> u8 {
    let Arguments { action, json } = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments,
        Err(usage) => {
            let _ = usage.print();
            return usage.use_stderr().into();
        }
    };
    // A closed pipe is the reader's choice, and no failure.
    match execute(action) {
        Ok(report) => {
            let _ = std::io::stdout().write_all(if json { report.json() } else { report.text() }.as_bytes());
            0
        }
        Err(error) => {
            let message = if json {
                serde_json::json!({ "error": error.to_string() }).to_string()
            } else {
                format!("ratewell: {error}")
            };
            let _ = writeln!(std::io::stderr(), "{message}");
            1
        }
    }
}

fn execute(action: Action) -> Result<Report> {
    match action {
        Action::Check { file } => Ok(Report::of_rules(&Gate::from_file(file)?)),
        Action::Explain(explain) => explain.run(),
        Action::Usage(target) => target.run(Errand::Usage),
        Action::Reset(target) => target.run(Errand::Reset),
        Action::Block { target, seconds } => target.run(Errand::Block(parse_duration("SECONDS", &seconds)?)),
        Action::Schema => Ok(Report::Schema(config_schema())),
    }
}

impl Explain {
    fn run(&self) -> Result<Report> {
        let url = self.path.parse::<http::Uri>().ok().filter(|url| url.scheme().is_some());
        let target = url.as_ref().and_then(http::Uri::path_and_query).map_or(&*self.path, |target| target.as_str());
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let peer = self.peer.map(|peer| peer.to_string());
        let case = if self.ignore_case { PathCase::Insensitive } else { PathCase::Sensitive };
        let mut request =
            Request::new(&self.method, path).encoded_path().query(query).peer(peer.as_deref()).path_case(case);
        for header in &self.headers {
            let (name, value) =
                header.split_once(':').ok_or_else(|| Error::config("write each header as \"Name: value\""))?;
            request = request.header(name.trim(), value);
        }
        Gate::from_file(&self.file)?.explain(&request).map(Report::Explained)
    }
}

impl Target {
    fn run(&self, errand: Errand) -> Result<Report> {
        let is_hashed = (self.clear || self.hashed).then_some(self.hashed);
        Gate::from_file(&self.file)?
            .operate(&self.key, is_hashed, self.policy.as_deref(), errand)
            .map(Report::of_standings)
    }
}
