//! Where a Redis is, and how to log in to it.

use std::fmt;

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

/// The URL's `ssl_` options, under the names that redis-py gives them.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Tls {
    pub ca_certs: Option<String>,
    pub certfile: Option<String>,
    pub keyfile: Option<String>,
    pub is_unverified: bool,
    pub ignores_host_name: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum IpFamily {
    #[default]
    Any,
    V4,
    V6,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Endpoint {
    pub topology: Topology,
    pub login: Login,
    pub sentinel_login: Login,
    pub db: Option<u32>,
    pub tls: Option<Tls>,
    pub family: IpFamily,
}

impl Endpoint {
    pub(crate) fn new(topology: Topology) -> Self {
        let (login, sentinel_login, db, tls, family) = Default::default();
        Self { topology, login, sentinel_login, db, tls, family }
    }

    /// Those that the user wrote, as against those that a cluster or a sentinel announces.
    pub(super) fn addresses(&self) -> &[Address] {
        match &self.topology {
            Topology::Single(address) => std::slice::from_ref(address),
            Topology::Unix(_) => &[],
            Topology::Cluster(addresses) | Topology::Sentinel { sentinels: addresses, .. } => addresses,
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host.escape_debug(), self.port),
            false => write!(f, "{}:{}", self.host.escape_debug(), self.port),
        }
    }
}

/// The URL without its logins and options.
impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls.is_some() { "rediss" } else { "redis" };
        let hosts = self.addresses().iter().map(Address::to_string).collect::<Vec<_>>().join(",");
        match &self.topology {
            Topology::Single(_) => write!(f, "{scheme}://{hosts}"),
            Topology::Unix(path) => write!(f, "unix://{}", path.escape_debug()),
            Topology::Cluster(_) => write!(f, "{scheme}+cluster://{hosts}"),
            Topology::Sentinel { master, .. } => write!(f, "{scheme}+sentinel://{hosts}/{}", master.escape_debug()),
        }
    }
}
