//! The parts of a policy that concern HTTP, each checked where it is given.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use http::{HeaderName, HeaderValue};
use ipnet::{IpNet, Ipv4Net};
use smol_str::SmolStr;

use crate::base::error::{Error, Result};
use crate::base::text::{choose, quote};

/// What identifies an HTTP client. A key that the request lacks falls back to the client's address.
///
/// ```
/// use ratewell::KeyBy;
///
/// assert_eq!("API-Key".parse::<KeyBy>()?, KeyBy::ApiKey);
/// assert_eq!("header:X-Tenant".parse::<KeyBy>()?, KeyBy::header("X-Tenant")?);
/// # Ok::<(), ratewell::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum KeyBy {
    /// The client's address.
    #[default]
    Ip,
    /// `Authorization: Bearer` or `Token`, then `X-User-ID`.
    User,
    /// `X-API-Key`, then `Authorization: ApiKey`, then the query's `api_key`.
    ApiKey,
    /// `X-Client-ID`, then the query's `client_id`.
    ClientId,
    /// The header of this name.
    Header(String),
    /// Nothing: everybody is counted together.
    Global,
}

impl KeyBy {
    pub(crate) const WORDS: [(&str, Self); 6] = [
        ("ip", Self::Ip),
        ("user", Self::User),
        ("apikey", Self::ApiKey),
        ("clientid", Self::ClientId),
        ("header", Self::Header(String::new())),
        ("global", Self::Global),
    ];

    /// The header of this name.
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config) if no header can have the name.
    pub fn header(name: &str) -> Result<Self> {
        Ok(Self::Header(header_name("key_header", name.trim())?.into()))
    }

    /// Reads a config's `key_type` and its `key_header`. A `header` without a name is the IP, as in the gateway.
    ///
    /// ```
    /// # use ratewell::KeyBy;
    /// assert_eq!(KeyBy::parse("header", Some("X-Tenant"))?, KeyBy::Header("X-Tenant".into()));
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config) if there is no such type, or no header can have the name.
    pub fn parse(key_type: &str, key_header: Option<&str>) -> Result<Self> {
        match (choose("key_type", key_type, &Self::WORDS)?, key_header.map(str::trim)) {
            (Self::Header(_), None | Some("")) => Ok(Self::Ip),
            (Self::Header(_), Some(name)) => Self::header(name),
            (other, _) => Ok(other),
        }
    }
}

/// Reads what [`Display`](fmt::Display) writes.
impl FromStr for KeyBy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (key_type, name) = text.split_once(':').unwrap_or((text, ""));
        match choose("key_type", key_type, &Self::WORDS)? {
            Self::Header(_) => Self::header(name),
            _ => choose("key_type", text, &Self::WORDS),
        }
    }
}

impl fmt::Display for KeyBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip => f.write_str("ip"),
            Self::User => f.write_str("user"),
            Self::ApiKey => f.write_str("apikey"),
            Self::ClientId => f.write_str("clientid"),
            Self::Header(name) => write!(f, "header:{name}"),
            Self::Global => f.write_str("global"),
        }
    }
}

pub(crate) fn header_name(field: &str, name: &str) -> Result<SmolStr> {
    match HeaderName::try_from(name) {
        Ok(_) => Ok(name.into()),
        Err(_) => Err(Error::config(format!("{field}: {} is not a valid HTTP header name", quote(name)))),
    }
}

/// What a 429 says.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Refusal {
    pub body: SmolStr,
    pub content_type: &'static str,
    pub headers: Vec<(SmolStr, SmolStr)>,
}

impl Default for Refusal {
    fn default() -> Self {
        Self { body: SmolStr::new_static("Too Many Requests"), content_type: Self::PLAIN_TEXT, headers: Vec::new() }
    }
}

impl Refusal {
    pub(crate) const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

    pub(super) fn set_message(&mut self, message: &str) {
        let is_json =
            serde_json::from_str(message).is_ok_and(|json: serde_json::Value| json.is_object() || json.is_array());
        self.content_type = if is_json { "application/json" } else { Self::PLAIN_TEXT };
        self.body = if message.is_empty() { Self::default().body } else { message.into() };
    }

    pub(super) fn add_header(&mut self, name: &str, value: &str) -> Result<()> {
        let name = header_name("headers", name)?;
        if ["content-length", "transfer-encoding"].iter().any(|framing| name.eq_ignore_ascii_case(framing)) {
            return Err(Error::config(format!("headers: {name} is the server's to set")));
        }
        // Servers disagree on how to encode anything but ASCII, and some fail the request.
        if !value.is_ascii() || HeaderValue::try_from(value).is_err() {
            return Err(Error::config(format!("headers: the value of {name} must be printable ASCII on one line")));
        }
        self.headers.push((name, value.trim().into()));
        Ok(())
    }
}

/// A set of HTTP methods, upper-case and sorted. The empty set stands for all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Methods(Vec<String>);

impl Methods {
    pub(crate) fn parse(names: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        let mut methods = Vec::new();
        for name in names {
            let name = name.as_ref().trim();
            if ["*", "all", "any"].iter().any(|word| name.eq_ignore_ascii_case(word)) {
                return Ok(Self::default());
            }
            if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-') {
                return Err(Error::config(format!("methods: {} is not an HTTP method", quote(name))));
            }
            methods.push(Self::counted_as(name).to_ascii_uppercase());
        }
        methods.sort();
        methods.dedup();
        Ok(Self(methods))
    }

    fn counted_as(method: &str) -> &str {
        if method.eq_ignore_ascii_case("HEAD") { "GET" } else { method }
    }

    /// The first that is not one of HTTP's own, and so may be a typo.
    #[cfg(feature = "config")]
    pub(crate) fn unusual(&self) -> Option<&str> {
        const USUAL: [&str; 9] = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY", "TRACE", "CONNECT"];
        self.0.iter().map(String::as_str).find(|method| !USUAL.contains(method))
    }

    #[cfg(feature = "config")]
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.is_all() || self.0.iter().any(|method| other.contains(method))
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.0.clone()
    }

    pub(crate) fn is_all(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn contains(&self, method: &str) -> bool {
        self.is_all() || self.0.iter().any(|listed| listed.eq_ignore_ascii_case(Self::counted_as(method)))
    }
}

/// A network in CIDR form, or one address.
pub(crate) fn parse_network(field: &str, text: &str) -> Result<IpNet> {
    let trimmed = text.trim();
    let network = trimmed.parse::<IpNet>().or_else(|_| trimmed.parse::<IpAddr>().map(IpNet::from));
    let network = network.map_err(|_| {
        Error::config(format!("{field}: {} is not an IP address or a network such as 10.0.0.0/8", quote(text)))
    })?;
    // Clients' mapped addresses are compared as IPv4, so mapped networks must be too.
    Ok(match (network.addr().to_canonical(), network) {
        (IpAddr::V4(address), IpNet::V6(mapped)) if mapped.prefix_len() >= 96 => {
            Ipv4Net::new_assert(address, mapped.prefix_len() - 96).into()
        }
        _ => network,
    })
}
