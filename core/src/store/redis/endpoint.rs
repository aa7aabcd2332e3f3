//! Store URLs. A mistyped one may have its password anywhere, so no error repeats any part of it.

use std::fmt;
use std::net::Ipv6Addr;

use percent_encoding::percent_decode_str;

use crate::base::error::{Error, Result};

const LONGEST_URL: usize = 8192;
const OPTIONS: [&str; 9] = [
    "db",
    "username",
    "password",
    "sentinel_username",
    "sentinel_password",
    "ssl_ca_certs",
    "ssl_certfile",
    "ssl_keyfile",
    "ssl_cert_reqs",
];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub host: String,
    pub port: u16,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Topology {
    Single(Address),
    Unix(String),
    Cluster(Vec<Address>),
    Sentinel { sentinels: Vec<Address>, master: String },
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Login {
    pub username: Option<String>,
    pub password: Option<String>,
}

/// Paths of PEM files, under the names that redis-py gives them.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Tls {
    pub ca_certs: Option<String>,
    pub certfile: Option<String>,
    pub keyfile: Option<String>,
    pub is_unverified: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Endpoint {
    pub topology: Topology,
    pub login: Login,
    pub sentinel_login: Login,
    pub db: Option<u32>,
    pub tls: Option<Tls>,
}

impl Endpoint {
    pub(crate) fn new(topology: Topology) -> Self {
        Self { topology, login: Login::default(), sentinel_login: Login::default(), db: None, tls: None }
    }

    pub(crate) fn parse(url: &str) -> Result<Self> {
        if url.len() > LONGEST_URL {
            return Err(invalid(format_args!("is over {LONGEST_URL} bytes long")));
        }
        let bad_scheme =
            || invalid("must start with redis://, rediss://, unix://, redis+cluster:// or redis+sentinel://");
        let (scheme, rest) = url.trim().split_once("://").ok_or_else(bad_scheme)?;
        let scheme = scheme.to_ascii_lowercase();
        let (transport, mode) = scheme.split_once('+').unwrap_or((&scheme, ""));
        // A password is often pasted in unescaped, so it runs to the last @ before the options.
        let (rest, query) = split_query(rest);
        let (userinfo, rest) =
            if rest.starts_with('/') { ("", rest) } else { rest.rsplit_once('@').unwrap_or(("", rest)) };
        if rest.contains(['?', '#']) {
            return Err(unknown_option());
        }
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        let is_tls = matches!(transport, "rediss" | "valkeys");

        let (topology, db) = match (transport, mode) {
            ("unix", "") | ("redis", "unix") if hosts.is_empty() && !path.is_empty() => {
                (Topology::Unix(format!("/{}", decode(path)?)), "")
            }
            ("unix", "") | ("redis", "unix") => {
                return Err(invalid("needs an absolute path, as in unix:///run/redis.sock"));
            }
            _ if !is_tls && !matches!(transport, "redis" | "valkey") => return Err(bad_scheme()),
            (_, "") if hosts.contains(',') => {
                return Err(invalid("has several hosts, which needs redis+cluster:// or redis+sentinel://"));
            }
            (_, "") => (Topology::Single(Address::parse(hosts, 6379)?), path),
            (_, "cluster") => (Topology::Cluster(Address::parse_all(hosts, 6379)?), path),
            (_, "sentinel") => {
                let (master, db) = path.split_once('/').unwrap_or((path, ""));
                if master.is_empty() {
                    return Err(invalid("needs the master's name, as in redis+sentinel://host:26379/mymaster"));
                }
                (Topology::Sentinel { sentinels: Address::parse_all(hosts, 26379)?, master: decode(master)? }, db)
            }
            _ => return Err(bad_scheme()),
        };
        let (username, password) = userinfo.split_once(':').unwrap_or((userinfo, ""));
        let mut endpoint = Self { tls: is_tls.then(Tls::default), ..Self::new(topology) };
        let options =
            query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        for (name, value) in [("username", username), ("password", password), ("db", db.trim_end_matches('/'))]
            .into_iter()
            .chain(options)
        {
            endpoint.set(name, decode(value)?)?;
        }
        Ok(endpoint)
    }

    fn set(&mut self, option: &str, value: String) -> Result<()> {
        let value = Some(value).filter(|value| !value.is_empty());
        match (option, &mut self.tls) {
            ("db", _) => {
                self.db = value
                    .map(|db| db.parse())
                    .transpose()
                    .map_err(|_| invalid("has a database that is not a number"))?
            }
            ("username", _) => self.login.username = value,
            ("password", _) => self.login.password = value,
            ("sentinel_username", _) => self.sentinel_login.username = value,
            ("sentinel_password", _) => self.sentinel_login.password = value,
            ("ssl_ca_certs", Some(tls)) => tls.ca_certs = value,
            ("ssl_certfile", Some(tls)) => tls.certfile = value,
            ("ssl_keyfile", Some(tls)) => tls.keyfile = value,
            ("ssl_cert_reqs", Some(tls)) => {
                match value.unwrap_or_default().to_ascii_lowercase().trim_start_matches("cert_") {
                    "required" => tls.is_unverified = false,
                    "none" => tls.is_unverified = true,
                    _ => return Err(invalid("has an ssl_cert_reqs that is neither required nor none")),
                }
            }
            _ if OPTIONS.contains(&option) => return Err(invalid(format_args!("has {option}, which needs rediss://"))),
            _ => return Err(unknown_option()),
        }
        Ok(())
    }
}

fn split_query(text: &str) -> (&str, &str) {
    let starts_query = |at: &usize| {
        OPTIONS.iter().any(|option| text[at + 1..].strip_prefix(option).is_some_and(|rest| rest.starts_with('=')))
    };
    let start = text.match_indices('?').map(|(at, _)| at).find(starts_query);
    start.map_or((text, ""), |at| (&text[..at], &text[at + 1..]))
}

impl Address {
    /// `host`, `host:port`, `[::1]:port` or a bare IPv6 address.
    pub(crate) fn parse(text: &str, default_port: u16) -> Result<Self> {
        let text = text.trim();
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') && text.parse::<Ipv6Addr>().is_err() => {
                (host, port.parse().ok())
            }
            _ => (text, Some(default_port)),
        };
        let port =
            port.filter(|&port| port != 0).ok_or_else(|| invalid("has a port that is not a number from 1 to 65535"))?;
        let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        let is_name =
            !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
        if !is_name && host.parse::<Ipv6Addr>().is_err() {
            return Err(invalid("has no valid host"));
        }
        Ok(Self { host: host.to_owned(), port })
    }

    fn parse_all(text: &str, default_port: u16) -> Result<Vec<Self>> {
        text.split(',').map(|address| Self::parse(address, default_port)).collect()
    }
}

fn decode(text: &str) -> Result<String> {
    Ok(percent_decode_str(text).decode_utf8().map_err(|_| invalid("has a % escape that is not UTF-8"))?.into_owned())
}

fn invalid(problem: impl fmt::Display) -> Error {
    Error::config(format!("the Redis URL {problem}"))
}

fn unknown_option() -> Error {
    invalid(format_args!("has an unknown option; the options are {}", OPTIONS.join(", ")))
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

/// The URL without its logins and options.
impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls.is_some() { "rediss" } else { "redis" };
        let list = |addresses: &[Address]| addresses.iter().map(Address::to_string).collect::<Vec<_>>().join(",");
        match &self.topology {
            Topology::Single(address) => write!(f, "{scheme}://{address}"),
            Topology::Unix(path) => write!(f, "unix://{}", path.escape_debug()),
            Topology::Cluster(seeds) => write!(f, "{scheme}+cluster://{}", list(seeds)),
            Topology::Sentinel { sentinels, master } => {
                write!(f, "{scheme}+sentinel://{}/{}", list(sentinels), master.escape_debug())
            }
        }
    }
}
