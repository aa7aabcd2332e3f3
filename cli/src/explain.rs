//! `ratewell explain`: which rule and which key a request gets, and why.

use std::net::IpAddr;
use std::path::PathBuf;

use clap::Args;
use ratewell::{Explanation, Gate, PathCase, Request};
use serde::Serialize;

use crate::output::{Printed, Result, printable};

#[derive(Args)]
pub(crate) struct Explain {
    /// The YAML config
    file: PathBuf,
    /// The request's path or URL, with its query if it has one
    path: String,
    /// A request header, as "Name: value"; may be repeated
    #[arg(short = 'H', long = "header", value_name = "HEADER")]
    headers: Vec<String>,
    /// The address that the connection comes from
    #[arg(long, value_name = "IP")]
    peer: Option<IpAddr>,
    /// The request's method
    #[arg(short = 'X', long, default_value = "GET")]
    method: String,
    /// Match paths in any case, as Express does
    #[arg(long)]
    ignore_case: bool,
}

#[derive(Serialize)]
pub(crate) struct Explained {
    matches: Vec<Match>,
}

#[derive(Serialize)]
struct Match {
    rule: String,
    why_rule: String,
    policy: Option<String>,
    limit: String,
    key: Option<String>,
    why_key: String,
}

impl Explain {
    pub(crate) fn run(&self) -> Result<Explained> {
        let url = self.path.parse::<http::Uri>().ok().filter(|url| url.scheme().is_some());
        let target = url.as_ref().and_then(http::Uri::path_and_query).map_or(&*self.path, |target| target.as_str());
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let peer = self.peer.map(|peer| peer.to_string());
        let case = if self.ignore_case { PathCase::Insensitive } else { PathCase::Sensitive };
        let mut request =
            Request::new(&self.method, path).encoded_path().query(query).peer(peer.as_deref()).path_case(case);
        for header in &self.headers {
            let (name, value) = header.split_once(':').ok_or("write each header as \"Name: value\"")?;
            request = request.header(name.trim(), value);
        }
        Ok(Explained { matches: Gate::from_file(&self.file)?.explain(&request)?.into_iter().map(Match::new).collect() })
    }
}

impl Match {
    fn new(Explanation { rule, why_rule, policy, key, why_key, .. }: Explanation) -> Self {
        let (policy, limit) = policy.map(|policy| (policy.name, policy.summary)).unzip();
        Self { rule, why_rule, policy, limit: limit.unwrap_or_else(|| "exempt".to_owned()), key, why_key }
    }

    fn text(&self) -> String {
        let Self { rule, why_rule, policy, limit, key, why_key } = self;
        let rule = format!("rule:   {} ({})\n", printable(rule), printable(why_rule));
        let key = key.as_deref().unwrap_or("none");
        match policy {
            None => format!("{rule}policy: {limit}\n"),
            Some(policy) => format!("{rule}policy: {} ({limit})\nkey:    {key} ({why_key})\n", printable(policy)),
        }
    }
}

impl Printed for Explained {
    fn text(&self) -> String {
        if self.matches.is_empty() {
            return "No rule applies: the request is not limited.\n".to_owned();
        }
        self.matches.iter().map(Match::text).collect::<Vec<_>>().join("\n")
    }
}
