//! Who a request is from: the key that it is counted under.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::fmt::Write;
use std::net::IpAddr;

use ipnet::Ipv6Net;

use super::address::is_private;
use super::client_ip::{Basis, ClientAddress, ClientIp};
use super::proxies::TrustedProxies;
use crate::base::error::Result;
use crate::base::text::push_hex_digest;
use crate::http::request::Request;
use crate::policy::definition::Policy;
use crate::policy::fields::{KeyBy, header_name};

/// The type of a key that the app supplied. It has a name of its own so that no header can claim it.
pub(crate) const APP_KEY: &str = "app";
/// The one key of a policy that counts everybody together.
pub(crate) const GLOBAL_KEY: &str = "global";
/// What a preflight's key starts with: the browser sent it, not the app, so it is counted apart.
pub(crate) const PREFLIGHT: &str = "preflight:";
/// How many bits of an IPv6 address a provider commonly gives one customer.
pub(super) const CUSTOMER_PREFIX: u8 = 56;

/// What the app's `key` callback gave, as one policy sees it.
#[derive(Clone, Copy)]
pub(crate) enum AppKey<'a> {
    None,
    /// One key for all the policies.
    ForAll(&'a str),
    /// A key for this policy by name.
    ForPolicy(&'a str),
}

impl<'a> AppKey<'a> {
    /// The key, if it replaces the policy's own. A blank key is no key.
    fn replacing(self, policy: &Policy) -> Option<&'a str> {
        let key = match self {
            Self::ForPolicy(key) => key,
            Self::ForAll(key) if yields_to_app(policy) => key,
            _ => return None,
        };
        Some(key.trim()).filter(|key| !key.is_empty())
    }
}

/// Whether a policy asks who the client is, which the app knows best, and not for something else.
pub(crate) fn yields_to_app(policy: &Policy) -> bool {
    !matches!(policy.key_by, Some(KeyBy::Ip | KeyBy::Header(_) | KeyBy::Global))
}

/// How one policy counts a request.
pub(crate) struct Identity {
    pub key: String,
    /// The key of the client's address or IPv6 /56, if the client could have chosen `key` among many.
    pub ceiling_key: Option<String>,
}

/// The sender of one request.
pub(crate) struct Client<'a, 'r> {
    client_ip: &'a ClientIp,
    request: &'a Request<'r>,
    found: OnceCell<ClientAddress<'a>>,
    /// The first of the app's keys that was asked for, and its hashed form. A stack mostly asks for no other.
    app_key: OnceCell<(&'a str, String)>,
}

impl<'a, 'r> Client<'a, 'r> {
    pub(crate) fn new(client_ip: &'a ClientIp, request: &'a Request<'r>) -> Self {
        Self { client_ip, request, found: OnceCell::new(), app_key: OnceCell::new() }
    }

    /// `None` if the client is in one of the policy's exempt networks.
    pub(crate) fn identify(&self, policy: &Policy, app_key: AppKey<'a>) -> Option<Identity> {
        if self.is_exempt(policy) {
            return None;
        }
        Some(match app_key.replacing(policy) {
            Some(key) => Identity { key: self.hashed(key).into_owned(), ceiling_key: None },
            None => self.by(policy.key_by.as_ref().unwrap_or(&KeyBy::Ip)),
        })
    }

    pub(crate) fn by(&self, key_by: &KeyBy) -> Identity {
        match (key_by, carried_key(self.request, key_by)) {
            (KeyBy::Global, _) => Identity { key: GLOBAL_KEY.to_owned(), ceiling_key: None },
            (_, None) => Identity { key: self.address_key(), ceiling_key: self.ceiling_key(self.has_many_networks()) },
            (_, Some((key, _))) => Identity { key, ceiling_key: self.ceiling_key(true) },
        }
    }

    /// The key that the app's own is counted under.
    pub(crate) fn hashed(&self, app_key: &'a str) -> Cow<'_, str> {
        let hash = || hashed_key(APP_KEY, app_key.as_bytes());
        let (first, hashed) = self.app_key.get_or_init(|| (app_key, hash()));
        if *first == app_key { hashed.into() } else { hash().into() }
    }

    pub(crate) fn carried(&self, key_by: &KeyBy) -> Option<String> {
        carried_key(self.request, key_by).map(|(key, _)| key)
    }

    /// Shows `visit` each address that the client may have, and whether that is the site's own proxy.
    #[inline]
    pub(crate) fn for_each_address(&self, mut visit: impl FnMut(IpAddr, bool)) {
        match self.found() {
            ClientAddress { address: Some(address), .. } => visit(address, self.is_whole_site()),
            ClientAddress { basis: Basis::Forged, .. } => {
                self.client_ip.claimed(self.request).into_iter().for_each(|address| visit(address, false));
            }
            _ => {}
        }
    }

    fn found(&self) -> ClientAddress<'a> {
        *self.found.get_or_init(|| self.client_ip.find(self.request))
    }

    pub(crate) fn address_key(&self) -> String {
        ip_key(self.found().address, self.client_ip.ipv6_prefix)
    }

    fn has_many_networks(&self) -> bool {
        self.client_ip.ipv6_prefix > CUSTOMER_PREFIX && self.found().address.is_some_and(|address| address.is_ipv6())
    }

    fn ceiling_key(&self, has_choice: bool) -> Option<String> {
        (has_choice && !self.is_whole_site()).then(|| ceiling_key(self.found().address, self.client_ip.ipv6_prefix))
    }

    /// Where the key of `policy` comes from, for a person to read.
    pub(crate) fn describe_key(&self, policy: &Policy) -> String {
        let key_by = policy.key_by.as_ref().unwrap_or(&KeyBy::Ip);
        let address = || match self.found().basis {
            Basis::Peer => "the peer's address".to_owned(),
            Basis::Header(name) => format!("the address in {name}, from a trusted proxy"),
            Basis::Unbelieved => {
                "the peer's address, as the peer is not a trusted proxy or forwarded no address".to_owned()
            }
            Basis::Forged => "no address, as its forwarding headers disagree".to_owned(),
        };
        match (key_by, carried_key(self.request, key_by)) {
            _ if self.is_exempt(policy) => "the client is in an exempt network".to_owned(),
            (_, Some((_, KeySource::Header(name)))) => format!("the {name} header"),
            (_, Some((_, KeySource::Scheme(scheme)))) => format!("the Authorization header's {scheme} credentials"),
            (_, Some((_, KeySource::Query(name)))) => format!("{name} in the query"),
            (KeyBy::Global, None) => "one key for everybody".to_owned(),
            (KeyBy::Ip, None) => address(),
            (_, None) => format!("the request has no {key_by}, so {}", address()),
        }
    }

    fn is_exempt(&self, policy: &Policy) -> bool {
        policy.exempt_networks.iter().any(|network| {
            let ClientAddress { address, basis } = self.found();
            basis != Basis::Unbelieved && address.is_some_and(|address| network.contains(&address))
        })
    }

    /// Whether the address is that of the site's own proxy, with all of its clients behind it.
    fn is_whole_site(&self) -> bool {
        let ClientAddress { address, basis } = self.found();
        basis == Basis::Unbelieved && address.is_none_or(is_private)
    }
}

/// Whether `policy` has to know the client's address, for its key, its ceiling or its exempt networks.
#[cfg(feature = "tower")]
pub(crate) fn needs_address(policy: &Policy, app_key: AppKey<'_>) -> bool {
    let own_key_needs_it = match policy.key_by {
        None | Some(KeyBy::Ip) => true,
        Some(KeyBy::Global) => false,
        Some(_) => policy.address_ceiling.is_some(),
    };
    !policy.exempt_networks.is_empty() || (own_key_needs_it && app_key.replacing(policy).is_none())
}

/// A part of a request that may identify its client.
#[derive(Clone, Copy)]
enum KeySource<'a> {
    Header(&'a str),
    /// `Authorization`, with this scheme.
    Scheme(&'static str),
    Query(&'static str),
}

impl<'a> KeySource<'a> {
    /// Where `key_by` looks, in order.
    fn all_for(key_by: &'a KeyBy) -> impl Iterator<Item = Self> {
        let (fixed, named): (&[Self], _) = match key_by {
            KeyBy::Ip | KeyBy::Global => (&[], None),
            KeyBy::User => (&[Self::Scheme("Bearer"), Self::Scheme("Token"), Self::Header("X-User-ID")], None),
            KeyBy::ApiKey => (&[Self::Header("X-API-Key"), Self::Scheme("ApiKey"), Self::Query("api_key")], None),
            KeyBy::ClientId => (&[Self::Header("X-Client-ID"), Self::Query("client_id")], None),
            KeyBy::Header(name) => (&[], Some(Self::Header(name))),
        };
        fixed.iter().copied().chain(named)
    }

    /// The first value here that is not blank, trimmed.
    fn read<'r>(self, request: &Request<'r>) -> Option<Cow<'r, [u8]>> {
        match self {
            Self::Header(name) => request.values(name).find(|value| !value.is_empty()).map(Cow::Borrowed),
            Self::Scheme(scheme) => request.values("Authorization").find_map(|value| {
                let (found, credentials) = value.split_at(value.iter().position(u8::is_ascii_whitespace)?);
                found.eq_ignore_ascii_case(scheme.as_bytes()).then(|| Cow::Borrowed(credentials.trim_ascii()))
            }),
            Self::Query(name) => request
                .query_values(name)
                .find(|value| !value.trim_ascii().is_empty())
                .map(|value| Cow::Owned(value.trim_ascii().into())),
        }
    }
}

/// The headers that may carry a key of this type.
pub(crate) fn header_names(key_by: &KeyBy) -> impl Iterator<Item = &str> {
    KeySource::all_for(key_by).filter_map(|source| match source {
        KeySource::Header(name) => Some(name),
        KeySource::Scheme(_) => Some("Authorization"),
        KeySource::Query(_) => None,
    })
}

/// The key that `request` carries for `key_by`, and where it was found.
fn carried_key<'a>(request: &Request<'_>, key_by: &'a KeyBy) -> Option<(String, KeySource<'a>)> {
    KeySource::all_for(key_by).find_map(|source| Some((hashed_key(key_by, &source.read(request)?), source)))
}

/// Credentials are hashed, so that a key is safe to store and to log.
pub(crate) fn hashed_key(key_type: impl std::fmt::Display, value: &[u8]) -> String {
    let mut key = String::with_capacity(48);
    let _ = write!(key, "{key_type}:");
    push_hex_digest(&mut key, value);
    key
}

/// One IPv6 client has a whole network to itself, so the network is the key.
pub(crate) fn ip_key(address: Option<IpAddr>, ipv6_prefix: u8) -> String {
    match address {
        None => "ip:unknown".to_owned(),
        // Spelled out, because the formatting machinery would be most of a check's time.
        Some(IpAddr::V4(v4)) => {
            let mut key = String::with_capacity(18) + "ip";
            for (octet, before) in v4.octets().into_iter().zip([':', '.', '.', '.']) {
                key.push(before);
                if octet >= 100 {
                    key.push(char::from(b'0' + octet / 100));
                }
                if octet >= 10 {
                    key.push(char::from(b'0' + octet / 10 % 10));
                }
                key.push(char::from(b'0' + octet % 10));
            }
            key
        }
        Some(IpAddr::V6(v6)) => format!("ip:{}", Ipv6Net::new_assert(v6, ipv6_prefix).trunc()),
    }
}

pub(super) fn ceiling_key(address: Option<IpAddr>, ipv6_prefix: u8) -> String {
    ip_key(address, ipv6_prefix.min(CUSTOMER_PREFIX))
}

/// The key that a policy keyed by `key_by` counts `request` under.
///
/// ```
/// use ratewell::{KeyBy, Request, extract_key};
///
/// let request = Request::new("GET", "/").peer("203.0.113.7:41000");
/// assert_eq!(extract_key(&request, &KeyBy::Ip, None)?, "ip:203.0.113.7");
/// # Ok::<(), ratewell::Error>(())
/// ```
///
/// # Errors
/// [`Config`](crate::ErrorKind::Config) if `key_by` is a header whose name is not valid.
pub fn extract_key(request: &Request<'_>, key_by: &KeyBy, trusted_proxies: Option<TrustedProxies>) -> Result<String> {
    if let KeyBy::Header(name) = key_by {
        header_name("key_header", name)?;
    }
    Ok(Client::new(&ClientIp::new(trusted_proxies, None, None)?, request).by(key_by).key)
}

/// The lower-case names of the headers that [`extract_key`] reads.
pub fn extracted_headers(key_by: &KeyBy) -> Result<Vec<String>> {
    let client_ip = ClientIp::new(None, None, None)?;
    Ok(client_ip.header_names().chain(header_names(key_by)).map(str::to_ascii_lowercase).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ipv4_key_is_the_address_as_it_is_usually_written() {
        for octet in 0..=255 {
            let address = IpAddr::from([octet, 0, 255 - octet, octet]);
            assert_eq!(ip_key(Some(address), 64), format!("ip:{address}"));
        }
    }
}
