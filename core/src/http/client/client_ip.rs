//! Which address a request came from.

use std::net::IpAddr;

use super::address::{is_private, parse_address};
use super::advice;
use super::forwarding::{self, CLOUDFLARE, CLOUDFRONT, FLY, FORWARDED, FORWARDED_FOR, Leftmost, REAL_IP};
use super::proxies::TrustedProxies;
use crate::base::error::{Error, Result};
use crate::http::request::{PeerSource, Request};
use crate::policy::fields::header_name;

pub(crate) const USUAL_IPV6_PREFIX: u8 = 64;
const GENERAL_HEADERS: [&str; 3] = [FORWARDED_FOR, REAL_IP, FORWARDED];
/// Each holds the client alone, so a client that differs from it shows a setting to be wrong.
const PLATFORM_HEADERS: [&str; 3] = [FLY, CLOUDFLARE, CLOUDFRONT];

/// A gate's settings for finding a client's address.
#[derive(Clone, Debug)]
pub(crate) struct ClientIp {
    trusted: TrustedProxies,
    /// Whether the user has said anything of proxies, if only that there are none.
    is_configured: bool,
    /// Read in place of the two usual headers. Lower-case.
    header: Option<String>,
    pub ipv6_prefix: u8,
}

/// A client's address. There is none for a Unix socket, or if a header was forged.
#[derive(Clone, Copy)]
pub(crate) struct ClientAddress<'a> {
    pub address: Option<IpAddr>,
    pub basis: Basis<'a>,
}

/// What a [`ClientAddress`] rests on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Basis<'a> {
    /// The peer is the client.
    Peer,
    /// A trusted proxy named the client in this header.
    Header(&'a str),
    /// A forwarding header came and was not believed, so the address may be a proxy's.
    Unbelieved,
    /// The request can be read as two clients', and the client could choose one of them.
    Forged,
}

impl ClientAddress<'_> {
    const FORGED: Self = Self { address: None, basis: Basis::Forged };

    /// This reading, if another that is as likely finds the same client.
    fn if_agreed_by(self, other: ClientAddress<'_>) -> Self {
        if self.address == other.address { self } else { Self::FORGED }
    }
}

impl ClientIp {
    pub(crate) fn new(trusted: Option<TrustedProxies>, header: Option<&str>, ipv6_prefix: Option<u64>) -> Result<Self> {
        let header = header.map(|name| header_name("client_ip_header", name.trim())).transpose()?;
        let ipv6_prefix = match ipv6_prefix.unwrap_or(USUAL_IPV6_PREFIX.into()) {
            bits @ 1..=128 => bits as u8,
            bits => return Err(Error::config(format!("ipv6_prefix must be from 1 to 128, not {bits}"))),
        };
        let trusted = trusted.or_else(|| header.is_some().then(TrustedProxies::private));
        Ok(Self {
            is_configured: trusted.is_some(),
            trusted: trusted.unwrap_or_default(),
            header: header.map(|name| name.to_ascii_lowercase()),
            ipv6_prefix,
        })
    }

    /// Those that are not the default, as a config spells them.
    pub(crate) fn settings(&self) -> Vec<(&'static str, String)> {
        let settings = [
            ("trusted_proxies", self.is_configured.then(|| self.trusted.to_string())),
            ("client_ip_header", self.header.clone()),
            ("ipv6_prefix", (self.ipv6_prefix != USUAL_IPV6_PREFIX).then(|| self.ipv6_prefix.to_string())),
        ];
        settings.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    /// Whether a request with no peer can be told from others, by the word of a proxy on a Unix socket.
    #[cfg(feature = "tower")]
    pub(crate) fn trusts_unix(&self) -> bool {
        self.trusted.includes_unix()
    }

    /// The lower-case names of the headers that it reads.
    pub(crate) fn header_names(&self) -> impl Iterator<Item = &str> {
        GENERAL_HEADERS.into_iter().chain(self.header.as_deref()).chain(self.unnamed_platform_headers())
    }

    fn unnamed_platform_headers<'a>(&self) -> impl Iterator<Item = &'a str> {
        PLATFORM_HEADERS.into_iter().filter(|_| self.header.is_none())
    }

    pub(crate) fn find(&self, request: &Request<'_>) -> ClientAddress<'_> {
        let peer = request.peer.and_then(parse_address);
        if !self.header_names().any(|name| request.has(name)) {
            return ClientAddress { address: peer, basis: Basis::Peer };
        }
        let found = match request.peer_source {
            PeerSource::Socket => self.behind_socket(request, peer),
            PeerSource::Resolved => self.behind_resolved(request, peer),
            PeerSource::Asgi { has_port } => self.behind_asgi(request, peer, has_port),
        };
        self.advise(request, peer, found);
        found
    }

    /// Whom a request whose headers conflict may be from: the nearest that each of them names, proxies apart.
    #[cold]
    pub(crate) fn claimed(&self, request: &Request<'_>) -> Vec<IpAddr> {
        let is_client = |&(address, hop): &(IpAddr, u64)| !self.trusted.includes(Some(address), hop);
        let names = [FORWARDED_FOR, REAL_IP].into_iter().chain(self.header.as_deref());
        let nearest = names.flat_map(|name| {
            let clients =
                || forwarding::hops(request, name).flatten().zip(1..).filter(is_client).map(|(address, _)| address);
            // A private one may be a proxy that the server knows of.
            clients().next().into_iter().chain(clients().find(|address| !is_private(*address)))
        });
        let peer = request.peer.and_then(parse_address);
        nearest.chain(peer.filter(|&peer| is_client(&(peer, 0)) && !is_private(peer))).collect()
    }

    fn behind_socket(&self, request: &Request<'_>, peer: Option<IpAddr>) -> ClientAddress<'_> {
        let is_trusted = |address, hop| self.trusted.includes(Some(address), hop);
        let forwarded = match &self.header {
            _ if !self.trusted.includes(peer, 0) => None,
            Some(name) => walk(request, name, is_trusted),
            None => read_usual_headers(request, is_trusted, |real| Some(real) == peer || self.trusted.lists(real)),
        };
        forwarded.unwrap_or_else(|| {
            // Then either the server took the peer from these headers, or the proxy's client is on its own host.
            let mut nearest = self.header_names().filter_map(|name| forwarding::hops(request, name).next());
            let all_name_the_peer = peer.is_some() && nearest.all(|address| address == peer);
            ClientAddress { address: peer, basis: if all_name_the_peer { Basis::Peer } else { Basis::Unbelieved } }
        })
    }

    fn behind_resolved(&self, request: &Request<'_>, peer: Option<IpAddr>) -> ClientAddress<'_> {
        self.read_named_header(request)
            .or_else(|| self.trusted.includes(peer, 0).then(|| self.reread(request, peer))?)
            .unwrap_or(ClientAddress { address: peer, basis: Basis::Peer })
    }

    /// An ASGI server that trusts everybody makes the leftmost entry of `X-Forwarded-For` the peer, and
    /// does not show that it does. Only a missing port gives away that the peer is from the header.
    fn behind_asgi(&self, request: &Request<'_>, peer: Option<IpAddr>, has_port: bool) -> ClientAddress<'_> {
        let leftmost = forwarding::leftmost(request);
        let is_leftmost = matches!(leftmost, Leftmost::Peer | Leftmost::PeerWithPort);
        let as_forwarded = || {
            self.read_named_header(request).unwrap_or_else(|| {
                let up_to_peer = self.reread(request, peer).unwrap_or(ClientAddress::FORGED);
                // A client that writes a private hop's address leftmost must not be taken for that hop.
                match is_leftmost && up_to_peer.address == peer && peer.is_some_and(is_private) {
                    true => up_to_peer.if_agreed_by(self.reread(request, None).unwrap_or(ClientAddress::FORGED)),
                    false => up_to_peer,
                }
            })
        };
        match leftmost {
            _ if !has_port && (is_leftmost || forwarding::mentions_peer(request)) => as_forwarded(),
            // The server may have read the header, or a direct client may have made it look so.
            Leftmost::PeerWithPort | Leftmost::Blank => self.behind_socket(request, peer).if_agreed_by(as_forwarded()),
            Leftmost::Peer | Leftmost::Other => self.behind_socket(request, peer),
        }
    }

    /// `client_ip_header`, where the server has believed a proxy and hidden its address.
    fn read_named_header(&self, request: &Request<'_>) -> Option<ClientAddress<'_>> {
        let name = self.header.as_ref().filter(|_| self.trusted.includes_own_proxy())?;
        walk(request, name, |address, hop| self.trusted.includes(Some(address), hop))
    }

    /// Reads the usual headers, which the server has read before: past trusted proxies, and past private
    /// hops up to the one that the server chose. A number of hops is exact, and so goes no further.
    fn reread(&self, request: &Request<'_>, chosen: Option<IpAddr>) -> Option<ClientAddress<'static>> {
        let is_own_hop = |address| !self.trusted.counts_hops() && is_private(address);
        let mut is_before_chosen = true;
        let passes = |address, hop| {
            is_before_chosen &= Some(address) != chosen;
            self.trusted.includes(Some(address), hop) || (is_before_chosen && is_own_hop(address))
        };
        read_usual_headers(request, passes, |real| is_own_hop(real) || self.trusted.lists(real))
    }

    /// Says so if clients seem to be counted as their proxy.
    fn advise(&self, request: &Request<'_>, peer: Option<IpAddr>, found: ClientAddress<'_>) {
        if found.basis == Basis::Forged {
            return advice::report_forgery();
        }
        let names_another =
            |name| forwarding::hops(request, name).next().is_some_and(|address| address != found.address);
        let is_doubtful = (found.basis == Basis::Unbelieved && !forwarding::mentions_peer(request))
            || self.unnamed_platform_headers().any(names_another);
        let has_no_proxy = self.is_configured && self.trusted == TrustedProxies::default();
        if is_doubtful && !has_no_proxy {
            advice::report_unbelieved(request, peer, self.is_configured);
        }
    }
}

/// Follows the header `name` from the nearest hop to the first that is not to be passed.
fn walk<'a>(
    request: &Request<'_>,
    name: &'a str,
    mut passes: impl FnMut(IpAddr, u64) -> bool,
) -> Option<ClientAddress<'a>> {
    let mut last = None;
    for (entry, hop) in forwarding::hops(request, name).zip(1..) {
        let Some(address) = entry else {
            return last.map(|_| ClientAddress { address: last, basis: Basis::Unbelieved });
        };
        last = entry;
        if !passes(address, hop) {
            break;
        }
    }
    last.map(|_| ClientAddress { address: last, basis: Basis::Header(name) })
}

/// A proxy that writes only one of `X-Forwarded-For` and `X-Real-IP` lets the client's copy of the other
/// through. So they must agree, unless `X-Real-IP` names a proxy.
fn read_usual_headers(
    request: &Request<'_>,
    mut passes: impl FnMut(IpAddr, u64) -> bool,
    is_proxy: impl Fn(IpAddr) -> bool,
) -> Option<ClientAddress<'static>> {
    let real = forwarding::hops(request, REAL_IP).next();
    let mut is_in_chain = false;
    let forwarded = walk(request, FORWARDED_FOR, |address, hop| {
        is_in_chain |= real == Some(Some(address));
        passes(address, hop)
    });
    match (forwarded, real) {
        (None, real) => Some(ClientAddress { address: Some(real??), basis: Basis::Header(REAL_IP) }),
        (Some(_), Some(real)) if !is_in_chain && !real.is_some_and(is_proxy) => Some(ClientAddress::FORGED),
        (forwarded, _) => forwarded,
    }
}
