//! What a gate needs to know of a request.

use std::borrow::Cow;
use std::fmt;

use smallvec::SmallVec;

use crate::base::text::quote;

/// How the app's router compares paths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PathCase {
    /// `/Login` is not `/login`.
    #[default]
    Sensitive,
    /// `/Login` is `/login`.
    Insensitive,
    /// It depends on which of the app's routers serves the path, so the rules of both readings apply.
    Either,
}

/// Where a request's [peer](Request::peer) comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PeerSource {
    /// The connection.
    #[default]
    Socket,
    /// A forwarding header, which the framework believed because the app named its proxies. Never use it
    /// for a framework that trusts everybody: give that one's socket.
    Resolved,
    /// An ASGI scope's `client`. The server may have taken it from `X-Forwarded-For` on anybody's word, and
    /// does not say, so the gate works that out and reads the header again.
    Asgi {
        /// Whether the client's port is other than 0.
        has_port: bool,
    },
}

/// A borrowed view of an HTTP request.
///
/// ```
/// use ratewell::{Gate, Request};
///
/// let request = Request::new("GET", "/v1/user").query("page=2").header("X-API-Key", "k").peer("203.0.113.7");
/// assert!(Gate::new("1/minute")?.check(&request).allowed());
/// # Ok::<(), ratewell::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Request<'a> {
    pub(crate) method: &'a str,
    pub(super) path: &'a str,
    pub(super) peer: Option<&'a str>,
    pub(super) peer_source: PeerSource,
    pub(super) case: PathCase,
    pub(super) is_path_encoded: bool,
    pub(super) path_aliases: Vec<&'a str>,
    method_aliases: Vec<&'a str>,
    query: &'a [u8],
    headers: SmallVec<[(&'a [u8], &'a [u8]); 4]>,
}

impl<'a> Request<'a> {
    /// The headers that make an `OPTIONS` request a CORS preflight.
    pub(crate) const PREFLIGHT_HEADERS: [&'static str; 2] = ["origin", "access-control-request-method"];
    /// The headers with which clients ask to be served as another method.
    pub(crate) const METHOD_HEADERS: [&'static str; 3] =
        ["x-http-method-override", "x-http-method", "x-method-override"];

    /// `path` is as the app's router sees it: relative to the app, and without the query.
    pub fn new(method: &'a str, path: &'a str) -> Self {
        Self {
            method,
            path,
            peer: None,
            peer_source: PeerSource::default(),
            case: PathCase::default(),
            is_path_encoded: false,
            path_aliases: Vec::new(),
            method_aliases: Vec::new(),
            query: b"",
            headers: SmallVec::new(),
        }
    }

    /// The query string, still encoded.
    pub fn query(mut self, query: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.query = query.as_ref();
        self
    }

    /// Adds one header line.
    pub fn header(mut self, name: &'a (impl AsRef<[u8]> + ?Sized), value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.headers.push((name.as_ref(), value.as_ref()));
        self
    }

    /// The address that the request came from, with or without a port. A request with no peer, or with one
    /// that is no IP address, is from a Unix socket.
    pub fn peer(mut self, peer: impl Into<Option<&'a str>>) -> Self {
        self.peer = peer.into();
        self
    }

    /// Says where the peer comes from, if it may not be the connection's own.
    ///
    /// ```
    /// use ratewell::{KeyBy, PeerSource, Request, extract_key};
    ///
    /// // A server that trusts everybody has taken the entry that the client wrote.
    /// let request = Request::new("GET", "/").header("X-Forwarded-For", "192.0.2.1, 203.0.113.7").peer("192.0.2.1");
    /// let request = request.peer_source(PeerSource::Asgi { has_port: false });
    /// assert_eq!(extract_key(&request, &KeyBy::Ip, None)?, "ip:203.0.113.7");
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    pub fn peer_source(mut self, source: PeerSource) -> Self {
        self.peer_source = source;
        self
    }

    /// How the app's router compares paths.
    pub fn path_case(mut self, case: PathCase) -> Self {
        self.case = case;
        self
    }

    /// Says that the router sees the path with its percent escapes, as those of axum and Express do.
    pub fn encoded_path(mut self) -> Self {
        self.is_path_encoded = true;
        self
    }

    /// Adds another path of the handler that serves this request, such as the path without a language
    /// prefix or a format suffix. The routes of each path apply, and the global rule if none has a route.
    ///
    /// ```
    /// let request = ratewell::Request::new("POST", "/de/signin").path_alias("/signin");
    /// ```
    pub fn path_alias(mut self, path: &'a str) -> Self {
        self.path_aliases.push(path);
        self
    }

    /// Adds a method that the app may serve this request as, such as a form's `_method`. The rules of both
    /// apply. The gate finds those in `X-HTTP-Method-Override`, its like and the query by itself.
    ///
    /// ```
    /// let request = ratewell::Request::new("POST", "/items/7").method_alias("DELETE");
    /// ```
    pub fn method_alias(mut self, method: &'a str) -> Self {
        self.method_aliases.push(method);
        self
    }

    /// If this is a CORS preflight, the method of the request that it announces.
    ///
    /// ```
    /// let request = ratewell::Request::new("OPTIONS", "/").header("Origin", "https://example.com");
    /// assert_eq!(request.announced_method(), None);
    /// assert_eq!(request.header("Access-Control-Request-Method", "PUT").announced_method(), Some("PUT"));
    /// ```
    #[must_use]
    pub fn announced_method(&self) -> Option<&'a str> {
        let [origin, method] = Self::PREFLIGHT_HEADERS;
        if !self.method.eq_ignore_ascii_case("OPTIONS") || !self.has(origin) {
            return None;
        }
        self.values(method).find_map(as_method)
    }

    pub(crate) fn is_preflight(&self) -> bool {
        self.announced_method().is_some()
    }

    /// The methods whose rules apply. Whether the app honours an override is not known, so one can only add rules.
    pub(crate) fn methods(&self) -> SmallVec<[Cow<'a, str>; 2]> {
        if let Some(announced) = self.announced_method() {
            return smallvec::smallvec![announced.into()];
        }
        let mut methods: SmallVec<[Cow<'a, str>; 2]> = smallvec::smallvec![self.method.into()];
        if self.headers.is_empty() && self.query.is_empty() && self.method_aliases.is_empty() {
            return methods;
        }
        let mut add = |method: Cow<'a, str>| {
            if !methods.iter().any(|known| known.eq_ignore_ascii_case(&method)) {
                methods.push(method);
            }
        };
        self.method_aliases.iter().for_each(|&alias| add(alias.into()));
        // Of several values, middleware takes the first or the last. All of them would be work without bound.
        for name in Self::METHOD_HEADERS {
            let values = self.values(name).flat_map(|line| line.split(|&byte| byte == b',')).filter_map(as_method);
            first_and_last(values).for_each(|method| add(method.into()));
        }
        first_and_last(self.query_values("_method").filter(|value| as_method(value.as_bytes()).is_some()))
            .for_each(|method| add(method.trim_ascii().to_owned().into()));
        methods
    }

    /// The values of the header `name`, trimmed, in the order they came.
    pub(super) fn values(&self, name: &str) -> impl DoubleEndedIterator<Item = &'a [u8]> {
        self.headers
            .iter()
            .filter(move |(other, _)| other.eq_ignore_ascii_case(name.as_bytes()))
            .map(|(_, value)| value.trim_ascii())
    }

    /// Whether the header `name` is there and not blank.
    pub(super) fn has(&self, name: &str) -> bool {
        self.values(name).any(|value| !value.is_empty())
    }

    /// The decoded values of `name` in the query.
    pub(super) fn query_values(&self, name: &str) -> impl Iterator<Item = Cow<'a, str>> {
        let query = self.query.strip_prefix(b"?").unwrap_or(self.query);
        // Decoding allocates, so only the pairs whose names could spell `name` are decoded.
        let may_be_named = move |pair: &&[u8]| {
            pair.starts_with(name.as_bytes()) || pair.iter().take_while(|&&byte| byte != b'=').any(|&byte| byte == b'%')
        };
        let pairs = query.split(|&byte| byte == b'&').filter(may_be_named).flat_map(form_urlencoded::parse);
        pairs.filter(move |(found, _)| found == name).map(|(_, value)| value)
    }
}

fn as_method(text: &[u8]) -> Option<&str> {
    let text = text.trim_ascii();
    let is_method = !text.is_empty() && text.iter().all(|&byte| byte.is_ascii_alphabetic() || byte == b'-');
    str::from_utf8(text).ok().filter(|_| is_method)
}

fn first_and_last<T>(mut items: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    items.next().into_iter().chain(items.last())
}

/// Headers and the query are left out, as they hold credentials.
impl fmt::Debug for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Request({:?}, {})", self.method, quote(self.path))
    }
}
