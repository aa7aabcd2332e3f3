//! Which address a request came from, and whose word to take for it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ipnet::IpNet;

use super::request::Request;
use crate::base::error::{Error, Result};
use crate::policy::fields::{header_name, parse_network};

const FORWARDED_FOR: &str = "x-forwarded-for";
const REAL_IP: &str = "x-real-ip";
const MOST_HOPS: u64 = 100;

/// The peers whose forwarding headers are believed.
#[derive(Clone, Debug, Default)]
pub struct TrustedProxies(Trust);

#[derive(Clone, Debug, Default)]
enum Trust {
    #[default]
    Private,
    Networks {
        networks: Vec<IpNet>,
        unix: bool,
    },
    Hops(u64),
}

impl TrustedProxies {
    /// Only these networks and addresses. `unix` stands for a socket with no address.
    pub fn networks(entries: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        let (mut networks, mut unix) = (Vec::new(), false);
        for entry in entries {
            match entry.as_ref().trim() {
                word if word.eq_ignore_ascii_case("unix") => unix = true,
                network => networks.push(parse_network("trusted_proxies", network)?),
            }
        }
        Ok(Self(Trust::Networks { networks, unix }))
    }

    /// The nearest `hops` proxies, whatever their addresses.
    pub fn hops(hops: u64) -> Result<Self> {
        if hops > MOST_HOPS {
            return Err(Error::config(format!(
                "trusted_proxies must be a list of networks or 0 to {MOST_HOPS} hops, not {hops}"
            )));
        }
        Ok(Self(Trust::Hops(hops)))
    }

    /// Whether the proxy at `address`, `hop` steps beyond the peer, is trusted.
    fn includes(&self, address: Option<IpAddr>, hop: u64) -> bool {
        match (&self.0, address) {
            (Trust::Hops(hops), _) => hop < *hops,
            (Trust::Private, address) => address.is_none_or(is_private),
            (Trust::Networks { unix, .. }, None) => *unix,
            (Trust::Networks { networks, .. }, Some(address)) => {
                networks.iter().any(|network| network.contains(&address))
            }
        }
    }
}

fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => {
            v4.is_loopback() || v4.is_private() || v4.is_link_local() || matches!(v4.octets(), [100, 64..128, ..])
        }
        IpAddr::V6(v6) => v6.is_loopback() || v6.is_unique_local() || v6.is_unicast_link_local(),
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ClientIp {
    trusted: TrustedProxies,
    /// Read in place of the two usual headers. Lower-case.
    header: Option<String>,
    pub ipv6_prefix: u8,
}

/// A client's address, and the header that it was read from if it is not the peer's.
pub(crate) struct Client<'a> {
    pub address: Option<IpAddr>,
    pub header: Option<&'a str>,
}

impl ClientIp {
    pub(crate) fn new(trusted: Option<TrustedProxies>, header: Option<&str>, ipv6_prefix: Option<u64>) -> Result<Self> {
        let header = header.map(|name| header_name("client_ip_header", name.trim())).transpose()?;
        let ipv6_prefix = match ipv6_prefix.unwrap_or(64) {
            bits @ 1..=128 => bits as u8,
            bits => return Err(Error::config(format!("ipv6_prefix must be from 1 to 128, not {bits}"))),
        };
        Ok(Self {
            trusted: trusted.unwrap_or_default(),
            header: header.map(|name| name.to_ascii_lowercase()),
            ipv6_prefix,
        })
    }

    /// The headers that may name the client, in the order they are tried.
    pub(crate) fn header_names(&self) -> impl Iterator<Item = &str> {
        let names = match &self.header {
            Some(name) => [Some(name.as_str()), None],
            None => [Some(FORWARDED_FOR), Some(REAL_IP)],
        };
        names.into_iter().flatten()
    }

    pub(crate) fn resolve(&self, request: &Request<'_>) -> Client<'_> {
        let peer = request.peer.and_then(|peer| parse_address(peer.as_bytes()));
        let forwarded = self
            .trusted
            .includes(peer, 0)
            .then(|| self.header_names().find_map(|name| Some((self.read(request, name)?, name))));
        match forwarded.flatten() {
            Some((address, header)) => {
                if matches!(self.trusted.0, Trust::Private) {
                    warn_once_of_default_trust();
                }
                Client { address: Some(address), header: Some(header) }
            }
            None => Client { address: peer, header: None },
        }
    }

    /// Reads from the right, where the proxies wrote. What lies left of the client is the client's own.
    fn read(&self, request: &Request<'_>, header: &str) -> Option<IpAddr> {
        let entries =
            request.values(header).rev().flat_map(|line| line.rsplit(|&byte| byte == b',')).map(<[u8]>::trim_ascii);
        let mut client = None;
        for (address, hop) in entries.filter(|entry| !entry.is_empty()).map_while(parse_address).zip(1..) {
            client = Some(address);
            if !self.trusted.includes(client, hop) {
                break;
            }
        }
        client
    }
}

fn warn_once_of_default_trust() {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    if !HAS_WARNED.load(Relaxed) && !HAS_WARNED.swap(true, Relaxed) {
        tracing::warn!(
            "believing a forwarded client address because the peer is on a private network; if clients can connect \
             from such addresses themselves, they can forge it, so set trusted_proxies to your proxies"
        );
    }
}

/// An address without its port, brackets or zone. IPv6 that embeds IPv4 is that IPv4.
fn parse_address(text: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(text).ok()?.trim_ascii();
    if let Ok(address) = text.parse::<Ipv4Addr>() {
        return Some(address.into());
    }
    let host = match (text.strip_prefix('['), text.split_once(':')) {
        (Some(bracketed), _) => {
            bracketed.split_once(']').filter(|(_, rest)| rest.is_empty() || rest.starts_with(':'))?.0
        }
        (None, Some((host, port))) if !port.contains(':') => {
            return port.parse::<u16>().ok().and(host.parse::<Ipv4Addr>().ok()).map(IpAddr::V4);
        }
        (None, _) => text,
    };
    let address: Ipv6Addr = host.split('%').next()?.parse().ok()?;
    Some(match address.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, ..] => Ipv4Addr::from_bits(address.to_bits() as u32).into(),
        _ => address.to_canonical(),
    })
}

/// The address in a key as a person types it. The only network that is a key is an IPv6 client's.
pub(crate) fn parse_typed_address(text: &str, ipv6_prefix: u8) -> Option<IpAddr> {
    match text.split_once('/') {
        Some((address, bits)) => {
            parse_address(address.as_bytes()).filter(|address| address.is_ipv6() && bits.parse() == Ok(ipv6_prefix))
        }
        None => parse_address(text.as_bytes()),
    }
}
