//! A client's key as a person types it, to look at its usage, reset it or block it.

use std::net::IpAddr;

use ipnet::IpNet;

use super::address::parse_address;
use super::client_ip::USUAL_IPV6_PREFIX;
use super::identity::{
    APP_KEY, CUSTOMER_PREFIX, GLOBAL_KEY, PREFLIGHT, ceiling_key, hashed_key, ip_key, yields_to_app,
};
use crate::base::error::{Error, Result};
use crate::base::text::{is_fit_to_show, quote};
use crate::policy::definition::Policy;
use crate::policy::fields::KeyBy;
use crate::store::records::record::ANY_TYPE;

/// `ip:203.0.113.7`, `apikey:VALUE`, `header:NAME:VALUE`, `global`, or what the app's callback returns.
#[derive(Clone)]
pub(crate) struct TypedKey<'a> {
    /// [`PREFLIGHT`], or nothing.
    prefix: &'static str,
    kind: Kind<'a>,
    is_digest: bool,
    /// It was typed with no type.
    is_bare: bool,
}

#[derive(Clone)]
enum Kind<'a> {
    /// The whole key, and that of its address ceiling.
    Address(String, String),
    Network(IpNet),
    Global,
    App(&'a str),
    /// A value of whichever type a policy reads from the request.
    AnyCarried(&'a str),
    Carried(KeyBy, &'a str),
}

impl Kind<'_> {
    fn address(address: Option<IpAddr>, ipv6_prefix: u8) -> Self {
        Self::Address(ip_key(address, ipv6_prefix), ceiling_key(address, ipv6_prefix))
    }
}

impl<'a> TypedKey<'a> {
    /// Its errors repeat no value but an address, since any other may be a secret.
    pub(crate) fn parse(text: &'a str, ipv6_prefix: u8) -> Result<Self> {
        let text = text.trim();
        let (prefix, text) = text.strip_prefix(PREFLIGHT).map_or(("", text), |rest| (PREFLIGHT, rest));
        let (key_type, value) = text.split_once(':').unwrap_or_default();
        let kind = match &*key_type.to_ascii_lowercase() {
            "ip" if let Some(network) = typed_network(value.trim(), ipv6_prefix)? => Kind::Network(network),
            "ip" => typed_address(value.trim(), ipv6_prefix)?,
            APP_KEY => Kind::App(value.trim()),
            "user" | "apikey" | "clientid" => Kind::Carried(KeyBy::parse(key_type, None)?, value.trim()),
            "header" => {
                let (name, value) = value.split_once(':').unwrap_or_default();
                Kind::Carried(KeyBy::Header(name.trim().to_owned()), value.trim())
            }
            _ if text == GLOBAL_KEY => Kind::Global,
            _ if text.parse::<IpNet>().is_ok() => {
                return Err(Error::config(format!(
                    "write a network as ip:{text}; if it is the app's key, as app:{text}"
                )));
            }
            _ => Kind::App(text),
        };
        match kind {
            Kind::App("") | Kind::Carried(_, "") => Err(Error::config(format!("the key has no value; {FORMS}"))),
            _ => {
                Ok(Self { prefix, is_bare: matches!(kind, Kind::App(value) if value == text), kind, is_digest: false })
            }
        }
    }

    /// All that the key could mean, itself first. With no type, it may also be an API key or the like, or an address.
    pub(crate) fn readings(self, ipv6_prefix: u8) -> Vec<Self> {
        let mut readings = Vec::from_iter([Some(self.clone()), self.as_digest()].into_iter().flatten());
        if let (Kind::App(value), true) = (&self.kind, self.is_bare) {
            let address = parse_address(value).map(|address| Kind::address(Some(address), ipv6_prefix));
            readings
                .extend([Kind::AnyCarried(value)].into_iter().chain(address).map(|kind| Self { kind, ..self.clone() }));
        }
        readings
    }

    /// The key's other reading, if its value could be the digest that is stored and shown.
    fn as_digest(&self) -> Option<Self> {
        let (Kind::App(value) | Kind::Carried(_, value)) = self.kind else { return None };
        let is_digest = value.len() == 32 && value.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        is_digest.then(|| Self { is_digest, ..self.clone() })
    }

    /// The key that `policy` counts this client under, if it counts keys of this type. Any policy can be
    /// given a key by name, so one that `is_singled_out` takes the app's keys whatever its own type.
    pub(crate) fn stored_for(&self, policy: &Policy, is_singled_out: bool) -> Option<String> {
        let is_global = policy.key_by == Some(KeyBy::Global);
        let key = match &self.kind {
            Kind::Address(key, _) => (!is_global).then(|| key.clone()),
            Kind::Network(_) => None,
            Kind::Global => is_global.then(|| GLOBAL_KEY.to_owned()),
            Kind::App(value) => (is_singled_out || yields_to_app(policy)).then(|| self.stored(APP_KEY, value)),
            Kind::AnyCarried(value) => {
                let own = policy.key_by.as_ref().filter(|key_by| !matches!(key_by, KeyBy::Ip | KeyBy::Global))?;
                Some(self.stored(&own.to_string(), value))
            }
            // The key has the header's name as the policy spells it.
            Kind::Carried(typed, value) => {
                let own = policy.key_by.as_ref()?.to_string();
                own.eq_ignore_ascii_case(&typed.to_string()).then(|| self.stored(&own, value))
            }
        };
        key.map(|key| format!("{}{key}", self.prefix))
    }

    /// The key of an address under its ceiling, if `policy` holds it to one.
    pub(crate) fn ceiling_for(&self, policy: &Policy) -> Option<String> {
        let Kind::Address(_, ceiling) = &self.kind else { return None };
        let has_ceiling = ceiling.contains('/') || policy.key_by.as_ref().is_some_and(|key_by| *key_by != KeyBy::Ip);
        has_ceiling.then(|| format!("{}{ceiling}", self.prefix))
    }

    /// What a block or an override of it goes by. With no type it is any type, which covers its other readings.
    pub(crate) fn under_any_policy(&self) -> Option<String> {
        Some(match &self.kind {
            Kind::Address(key, ..) => key.clone(),
            Kind::Network(network) => format!("ip:{network}"),
            Kind::Global => GLOBAL_KEY.to_owned(),
            Kind::App(value) => self.stored(if self.is_bare { ANY_TYPE } else { APP_KEY }, value),
            Kind::AnyCarried(_) => return None,
            Kind::Carried(key_by, value) => self.stored(&key_by.to_string().to_ascii_lowercase(), value),
        })
    }

    pub(crate) fn is_network(&self) -> bool {
        matches!(self.kind, Kind::Network(_))
    }

    /// Whether a request has such a key only where a policy of its type reads it.
    pub(crate) fn needs_policy(&self) -> bool {
        matches!(self.kind, Kind::Global | Kind::Carried(..))
    }

    /// What the app's callback would return, if it may be that.
    pub(crate) fn app_text(&self) -> Option<&'a str> {
        if let Kind::App(value) = self.kind { Some(value) } else { None }
    }

    fn stored(&self, key_type: &str, value: &str) -> String {
        if self.is_digest { format!("{key_type}:{value}") } else { hashed_key(key_type, value.as_bytes()) }
    }

    /// The error for when no policy counts this key.
    pub(crate) fn uncounted(&self) -> Error {
        Error::config(match &self.kind {
            Kind::Carried(key_by, _) => format!(
                "no policy counts keys of that type, {}; if the app's callback returns this key, put app: before it",
                quote(&key_by.to_string())
            ),
            Kind::Network(_) => "a network is not counted: it can only be blocked, so leave the policy out".to_owned(),
            _ => format!("no policy counts keys of that type; {FORMS}"),
        })
    }
}

/// An app's key as it can be typed back, unless it may be a secret.
pub(crate) fn shown_text(key: &str) -> Option<String> {
    let is_plain = TypedKey::parse(key, USUAL_IPV6_PREFIX).is_ok_and(|typed| typed.is_bare && typed.prefix.is_empty());
    Some(if is_plain { key.to_owned() } else { format!("{APP_KEY}:{key}") }).filter(|text| is_fit_to_show(text))
}

/// `None` if `text` is no network, or is one IPv6 client's.
fn typed_network(text: &str, ipv6_prefix: u8) -> Result<Option<IpNet>> {
    let Some((written, bits)) = text.split_once('/') else { return Ok(None) };
    let (Some(address), Ok(bits)) = (parse_address(written), bits.trim().parse::<u8>()) else {
        return Ok(None);
    };
    // IPv6 may embed an IPv4 network.
    let bits = if address.is_ipv4() && written.matches(':').count() > 1 { bits.saturating_sub(96) } else { bits };
    match IpNet::new(address, bits) {
        _ if address.is_ipv6() && bits == ipv6_prefix => Ok(None),
        Ok(network) if bits >= if address.is_ipv4() { 8 } else { 32 } => Ok(Some(network.trunc())),
        _ => Err(Error::config(format!(
            "a network is from a /8 to a /32, or in IPv6 from a /32 to a /128, not {}",
            quote(text)
        ))),
    }
}

const FORMS: &str = "write a key such as ip:203.0.113.7, apikey:VALUE, header:NAME:VALUE or app:VALUE";

/// The only networks that are keys are an IPv6 client's, and that of its ceiling.
fn typed_address<'a>(text: &str, ipv6_prefix: u8) -> Result<Kind<'a>> {
    let kind = match text.split_once('/') {
        Some((address, bits)) => {
            let address = parse_address(address).filter(IpAddr::is_ipv6);
            let bits = bits.parse().ok().filter(|bits| [ipv6_prefix, ipv6_prefix.min(CUSTOMER_PREFIX)].contains(bits));
            address.zip(bits).map(|(address, bits)| Kind::address(Some(address), bits))
        }
        None if text == "unknown" => Some(Kind::address(None, ipv6_prefix)),
        None => parse_address(text).map(|address| Kind::address(Some(address), ipv6_prefix)),
    };
    kind.ok_or_else(|| Error::config(format!("{} is not one client's IP address", quote(text))))
}
