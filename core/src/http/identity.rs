//! Who a request is from: the key that it is counted under.

use std::borrow::Cow;
use std::net::IpAddr;

use ipnet::Ipv6Net;

use super::client_ip::{ClientIp, TrustedProxies};
use super::request::Request;
use crate::base::error::Result;
use crate::base::text::hex_digest;
use crate::policy::fields::KeyBy;

/// The type of a key that the app supplied. It has a name of its own so that no header can claim it.
pub(crate) const APP_KEY: &str = "app";

/// A part of a request that may identify its client.
#[derive(Clone, Copy)]
pub(crate) enum Place<'a> {
    Header(&'a str),
    /// `Authorization`, with this scheme.
    Scheme(&'static str),
    Query(&'static str),
}

impl<'a> Place<'a> {
    /// Where `key_by` looks, in order.
    pub(crate) fn all_for(key_by: &'a KeyBy) -> impl Iterator<Item = Self> {
        let (fixed, named): (&[Self], _) = match key_by {
            KeyBy::Ip => (&[], None),
            KeyBy::User => (&[Self::Scheme("Bearer"), Self::Header("X-User-ID")], None),
            KeyBy::ApiKey => (&[Self::Header("X-API-Key"), Self::Scheme("ApiKey"), Self::Query("api_key")], None),
            KeyBy::ClientId => (&[Self::Header("X-Client-ID"), Self::Query("client_id")], None),
            KeyBy::Header(name) => (&[], Some(Self::Header(name))),
        };
        fixed.iter().copied().chain(named)
    }

    pub(crate) fn header_name(self) -> Option<&'a str> {
        match self {
            Self::Header(name) => Some(name),
            Self::Scheme(_) => Some("Authorization"),
            Self::Query(_) => None,
        }
    }

    /// The first value here that is not blank, trimmed.
    fn read<'r>(self, request: &Request<'r>) -> Option<Cow<'r, [u8]>> {
        match self {
            Self::Header(name) => request.values(name).find(|value| !value.is_empty()).map(Cow::Borrowed),
            Self::Scheme(scheme) => request.values("Authorization").find_map(|value| {
                let (found, credentials) = value.split_at(value.iter().position(u8::is_ascii_whitespace)?);
                found.eq_ignore_ascii_case(scheme.as_bytes()).then(|| Cow::Borrowed(credentials.trim_ascii()))
            }),
            Self::Query(name) => form_urlencoded::parse(request.query.strip_prefix(b"?").unwrap_or(request.query))
                .find(|(found, value)| found == name && !value.trim_ascii().is_empty())
                .map(|(_, value)| Cow::Owned(value.trim_ascii().into())),
        }
    }
}

/// The key that `request` carries for `key_by`, and where it was found.
pub(crate) fn carried_key<'a>(request: &Request<'_>, key_by: &'a KeyBy) -> Option<(String, Place<'a>)> {
    Place::all_for(key_by).find_map(|place| Some((hashed_key(key_by, &place.read(request)?), place)))
}

/// Credentials are hashed, so that a key is safe to store and to log.
pub(crate) fn hashed_key(key_type: impl std::fmt::Display, value: &[u8]) -> String {
    format!("{key_type}:{}", hex_digest(value))
}

/// One IPv6 client has a whole network to itself, so the network is the key.
pub(crate) fn ip_key(address: Option<IpAddr>, ipv6_prefix: u8) -> String {
    match address {
        None => "ip:unknown".to_owned(),
        // Spelled out, because the formatting machinery would be most of a check's time.
        Some(IpAddr::V4(v4)) => {
            v4.octets().iter().zip(["ip:", ".", ".", "."]).fold(String::with_capacity(18), |key, (&octet, before)| {
                key + before + itoa::Buffer::new().format(octet)
            })
        }
        Some(IpAddr::V6(v6)) => format!("ip:{}", Ipv6Net::new_assert(v6, ipv6_prefix).trunc()),
    }
}

/// The key that a policy keyed by `key_by` counts `request` under, such as `ip:203.0.113.7`.
pub fn extract_key(request: &Request<'_>, key_by: &KeyBy, trusted_proxies: Option<TrustedProxies>) -> Result<String> {
    let client_ip = ClientIp::new(trusted_proxies, None, None)?;
    Ok(carried_key(request, key_by)
        .map_or_else(|| ip_key(client_ip.resolve(request).address, client_ip.ipv6_prefix), |(key, _)| key))
}
