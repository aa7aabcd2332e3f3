//! The headers in which proxies pass on a client's address.
//!
//! All are read from the right, where the proxies wrote. What lies further left is the client's own
//! text, and nothing in it may change how the rest is read.

use std::net::IpAddr;

use super::address::parse_address;
use crate::http::request::Request;

pub(crate) const FORWARDED_FOR: &str = "x-forwarded-for";
pub(crate) const REAL_IP: &str = "x-real-ip";
pub(crate) const FORWARDED: &str = "forwarded";
pub(crate) const CLOUDFLARE: &str = "cf-connecting-ip";
pub(crate) const CLOUDFRONT: &str = "cloudfront-viewer-address";
pub(crate) const FLY: &str = "fly-client-ip";

/// The addresses in the header of this lower-case name, the nearest hop first. `None` is an entry
/// that names no address.
pub(crate) fn hops<'a>(request: &Request<'a>, name: &str) -> impl Iterator<Item = Option<IpAddr>> {
    let read: fn(&[u8]) -> Option<IpAddr> = match name {
        FORWARDED => forwarded_element,
        CLOUDFRONT => address_and_port,
        _ => address,
    };
    let entries = request.values(name).rev().flat_map(|line| rsplit_unquoted(line, b','));
    entries.filter(|entry| !entry.is_empty()).map(read)
}

/// What the leftmost entry of `X-Forwarded-For` is to the peer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leftmost {
    Peer,
    PeerWithPort,
    /// It names no host at all, so a server that takes this entry keeps the socket's peer.
    Blank,
    Other,
}

/// This goes by text, because a server may take an address from spellings that are none to us.
pub(crate) fn leftmost(request: &Request<'_>) -> Leftmost {
    let Some(entry) = request.values(FORWARDED_FOR).next().and_then(|line| line.split(|&byte| byte == b',').next())
    else {
        return Leftmost::Other;
    };
    let is_address = address(entry).is_some();
    let after_peer = match peer_text(request) {
        Some(peer) => after(entry, peer),
        None => request.peer.filter(|_| !is_address).map(|_| entry),
    };
    match after_peer {
        Some(rest) if rest.contains(&b':') => Leftmost::PeerWithPort,
        Some(_) => Leftmost::Peer,
        None if is_address || entry.iter().any(|&byte| byte.is_ascii_alphabetic() || byte == b'.') => Leftmost::Other,
        None => Leftmost::Blank,
    }
}

/// Whether the peer's address is anywhere in `X-Forwarded-For`.
pub(crate) fn mentions_peer(request: &Request<'_>) -> bool {
    peer_text(request).is_some_and(|peer| request.values(FORWARDED_FOR).any(|line| after(line, peer).is_some()))
}

/// The peer's address as it is spelled, without the brackets and the zone that a server may have recoded.
fn peer_text<'a>(request: &Request<'a>) -> Option<&'a [u8]> {
    const LONGEST_ADDRESS: usize = 45;
    let peer = request.peer.filter(|peer| parse_address(peer).is_some())?.trim_ascii().trim_start_matches('[');
    let spelled =
        peer.bytes().take(LONGEST_ADDRESS).take_while(|byte| byte.is_ascii_hexdigit() || b".:".contains(byte));
    Some(&peer.as_bytes()[..spelled.count()]).filter(|text| !text.is_empty())
}

fn after<'a>(text: &'a [u8], part: &[u8]) -> Option<&'a [u8]> {
    Some(&text[text.windows(part.len()).position(|window| window == part)? + part.len()..])
}

fn address(entry: &[u8]) -> Option<IpAddr> {
    parse_address(str::from_utf8(entry).ok()?)
}

/// One element of RFC 7239's header, such as `for="[2001:db8::1]:4711";proto=https`.
fn forwarded_element(element: &[u8]) -> Option<IpAddr> {
    let mut nodes = rsplit_unquoted(element, b';').filter_map(|pair| {
        let (name, value) = pair.split_at_checked("for=".len())?;
        name.eq_ignore_ascii_case(b"for=").then_some(value)
    });
    let node = nodes.next().filter(|_| nodes.next().is_none())?;
    address(node.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")).unwrap_or(node))
}

/// CloudFront always adds the port, and puts no brackets round IPv6.
fn address_and_port(entry: &[u8]) -> Option<IpAddr> {
    address(&entry[..entry.iter().rposition(|&byte| byte == b':')?])
}

/// The trimmed parts of `text`, last first. A separator between quotes is text: a proxy may quote the
/// client's own `Host` there.
fn rsplit_unquoted(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest?;
        let is_escaped = |at: usize| text[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
        let mut is_quoted = false;
        let cut = (0..text.len()).rfind(|&at| {
            is_quoted ^= text[at] == b'"' && !is_escaped(at);
            text[at] == separator && !is_quoted
        });
        rest = cut.map(|at| &text[..at]);
        Some(text[cut.map_or(0, |at| at + 1)..].trim_ascii())
    })
}
