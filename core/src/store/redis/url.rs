//! Reading a store's URL. A mistyped one may have its password anywhere, so no error repeats any part of it.

use std::fmt;
use std::net::Ipv6Addr;

use percent_encoding::percent_decode_str;

use super::endpoint::{Address, Endpoint, IpFamily, Tls, Topology};
use crate::base::error::{Error, Result};

const LONGEST_URL: usize = 8192;
const HONOURED: [&str; 12] = [
    "db",
    "username",
    "password",
    "sentinel_username",
    "sentinel_password",
    "family",
    "ssl",
    "ssl_ca_certs",
    "ssl_certfile",
    "ssl_keyfile",
    "ssl_cert_reqs",
    "ssl_check_hostname",
];
/// How redis-py, ioredis and go-redis are told to pool, retry, wait, decode and introduce themselves. An app
/// gives its one URL to them and to Ratewell, and none of these says where to count or whom to trust.
const IGNORED: &str = "auto_resend_unfulfilled_commands auto_resubscribe client_name command_timeout \
    conn_max_idle_time conn_max_lifetime connect_timeout connection_name decode_responses dial_timeout \
    disable_client_info enable_auto_pipelining enable_offline_queue enable_ready_check encoding encoding_errors \
    health_check_interval keep_alive lazy_connect lib_name lib_version max_active_conns max_connections \
    max_idle_conns max_retries max_retries_per_request max_retry_backoff min_idle_conns min_retry_backoff no_delay \
    pool_fifo pool_size pool_timeout protocol read_timeout retry_on_error retry_on_timeout \
    show_friendly_error_stack socket_connect_timeout socket_keepalive socket_read_size socket_timeout timeout \
    write_timeout";

impl Endpoint {
    pub(crate) fn parse(url: &str) -> Result<Self> {
        if url.len() > LONGEST_URL {
            return Err(invalid(format_args!("is over {LONGEST_URL} bytes long")));
        }
        let (scheme, rest) = url.trim().split_once("://").ok_or_else(bad_scheme)?;
        let scheme = scheme.to_ascii_lowercase();
        let (transport, mode) = scheme.split_once('+').unwrap_or((&scheme, ""));
        let (rest, query) = split_query(rest);
        let (userinfo, location) = split_userinfo(rest);
        if location.contains('#') {
            return Err(unknown_option());
        }
        let (topology, db) = topology(transport, mode, location)?;
        let (username, password) = userinfo.split_once(':').unwrap_or((userinfo, ""));
        let mut options = vec![("username", username), ("password", password), ("db", db.trim_end_matches('/'))];
        options.extend(query.split('&').filter(|it| !it.is_empty()).map(|it| it.split_once('=').unwrap_or((it, ""))));
        // Whether there is TLS is settled before its details are read.
        options.sort_by_key(|(name, _)| !matches!(*name, "ssl" | "tls"));

        let mut endpoint = Self::new(topology);
        endpoint.tls = matches!(transport, "rediss" | "valkeys").then(Tls::default);
        for (name, value) in options {
            endpoint.set(name, decode(value)?)?;
        }
        Ok(endpoint)
    }

    fn set(&mut self, option: &str, text: String) -> Result<()> {
        let word = text.to_ascii_lowercase();
        let switch = || match &*word {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err(invalid(format_args!("has {option} set to neither true nor false"))),
        };
        let value = Some(text).filter(|text| !text.is_empty());
        match (option, &mut self.tls) {
            ("db", _) => {
                let db = value.map(|db| db.parse()).transpose();
                self.db = db.map_err(|_| invalid("has a database that is not a number"))?;
            }
            ("username", _) => self.login.username = value,
            ("password", _) => self.login.password = value,
            ("sentinel_username", _) => self.sentinel_login.username = value,
            ("sentinel_password", _) => self.sentinel_login.password = value,
            ("family", _) => {
                self.family = match &*word {
                    "0" => IpFamily::Any,
                    "4" | "ipv4" => IpFamily::V4,
                    "6" | "ipv6" => IpFamily::V6,
                    _ => return Err(invalid("has a family that is not 0, 4 or 6")),
                }
            }
            ("ssl" | "tls", tls) => match (switch()?, &tls) {
                (true, None) if matches!(self.topology, Topology::Unix(_)) => {
                    return Err(invalid("asks for TLS on a Unix socket"));
                }
                (true, None) => *tls = Some(Tls::default()),
                (false, Some(_)) => return Err(invalid("both asks for TLS and turns it off")),
                _ => {}
            },
            ("ssl_ca_certs", Some(tls)) => tls.ca_certs = value,
            ("ssl_certfile", Some(tls)) => tls.certfile = value,
            ("ssl_keyfile", Some(tls)) => tls.keyfile = value,
            ("ssl_check_hostname", Some(tls)) => tls.ignores_host_name = !switch()?,
            ("ssl_cert_reqs", Some(tls)) => match word.trim_start_matches("cert_") {
                // A server always presents a certificate, so to a client these two are the same.
                "required" | "optional" => tls.is_unverified = false,
                "none" => tls.is_unverified = true,
                _ => return Err(invalid("has an ssl_cert_reqs that is neither required nor none")),
            },
            _ if HONOURED.contains(&option) => {
                return Err(invalid(format_args!("has {option}, which needs rediss://")));
            }
            _ if IGNORED.split(' ').any(|ignored| in_any_case(ignored).eq(in_any_case(option))) => {}
            _ => return Err(unknown_option()),
        }
        Ok(())
    }
}

/// The same for `connect_timeout` and `connectTimeout`.
fn in_any_case(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().filter(|&byte| byte != b'_').map(|byte| byte.to_ascii_lowercase())
}

/// A password is often pasted in unescaped, so it may hold a `?`, as an option may hold an `@`. A `?` is taken for
/// part of the password only if no host comes before it and no option after it. In doubt the URL is rejected,
/// because the other reading would send the password to whatever follows the `@`.
fn split_query(text: &str) -> (&str, &str) {
    let follows_a_host = |before: &str| {
        let hosts = split_userinfo(before).1.split('/').next().unwrap_or_default();
        before.starts_with('/') || Address::parse_all(hosts, 1).is_ok()
    };
    let starts_an_option = |after: &str| {
        let name = after.split_once('=').map_or("", |(name, _)| name);
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.&".contains(&byte))
    };
    let mut cuts = text.match_indices('?').map(|(at, _)| (&text[..at], &text[at + 1..]));
    cuts.find(|(before, after)| !after.contains('@') || follows_a_host(before) || starts_an_option(after))
        .unwrap_or((text, ""))
}

/// An unescaped password runs to the last `@`.
fn split_userinfo(text: &str) -> (&str, &str) {
    text.rsplit_once('@').filter(|_| !text.starts_with('/')).unwrap_or(("", text))
}

/// The servers at `location`, and what it says of the database.
fn topology<'a>(transport: &str, mode: &str, location: &'a str) -> Result<(Topology, &'a str)> {
    let (hosts, path) = location.split_once('/').unwrap_or((location, ""));
    Ok(match (transport, mode) {
        ("unix", "") | ("redis", "unix") if hosts.is_empty() && !path.is_empty() => {
            (Topology::Unix(format!("/{}", decode(path)?)), "")
        }
        ("unix", "") | ("redis", "unix") => {
            return Err(invalid("needs an absolute path, as in unix:///run/redis.sock"));
        }
        _ if !matches!(transport, "redis" | "rediss" | "valkey" | "valkeys") => return Err(bad_scheme()),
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
    })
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
        let bad_port = || invalid("has a port that is not a number from 1 to 65535, or a ? in its password: write %3F");
        let port = port.filter(|&port| port != 0).ok_or_else(bad_port)?;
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

fn bad_scheme() -> Error {
    invalid("must start with redis://, rediss://, unix://, redis+cluster:// or redis+sentinel://")
}

fn unknown_option() -> Error {
    invalid(format_args!("has an unknown option; the options are {}", HONOURED.join(", ")))
}
