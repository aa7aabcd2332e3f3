//! What a gate needs to know of a request.

use smallvec::SmallVec;

/// How the app's router compares paths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PathCase {
    /// `/Login` is not `/login`.
    #[default]
    Sensitive,
    /// `/Login` is `/login`.
    Insensitive,
    /// It depends on which of the app's routers serves the path, so the rules of both readings apply.
    Either,
}

/// A borrowed view of an HTTP request.
///
/// ```
/// let request = ratewell::Request::new("GET", "/v1/user").header("X-API-Key", "k").peer("10.0.0.1");
/// ```
#[derive(Clone)]
pub struct Request<'a> {
    pub(crate) method: &'a str,
    pub(crate) path: &'a str,
    pub(crate) query: &'a [u8],
    pub(crate) peer: Option<&'a str>,
    pub(crate) case: PathCase,
    pub(crate) is_path_encoded: bool,
    headers: SmallVec<[(&'a [u8], &'a [u8]); 4]>,
}

impl<'a> Request<'a> {
    /// `path` is as the app's router sees it: relative to the app, and without the query.
    pub fn new(method: &'a str, path: &'a str) -> Self {
        Self {
            method,
            path,
            query: b"",
            peer: None,
            case: PathCase::default(),
            is_path_encoded: false,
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

    /// The address that the connection came from, with or without a port.
    pub fn peer(mut self, peer: impl Into<Option<&'a str>>) -> Self {
        self.peer = peer.into();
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

    /// The values of the header `name`, trimmed, in the order they came.
    pub(crate) fn values(&self, name: &str) -> impl DoubleEndedIterator<Item = &'a [u8]> {
        self.headers
            .iter()
            .filter(move |(other, _)| other.eq_ignore_ascii_case(name.as_bytes()))
            .map(|(_, value)| value.trim_ascii())
    }

    pub(crate) const PREFLIGHT_HEADERS: [&'static str; 2] = ["origin", "access-control-request-method"];

    pub(crate) fn is_preflight(&self) -> bool {
        self.method.eq_ignore_ascii_case("OPTIONS")
            && Self::PREFLIGHT_HEADERS.iter().all(|name| self.values(name).next().is_some())
    }
}

/// Headers and the query are left out, as they hold credentials.
impl std::fmt::Debug for Request<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Request({:?}, {})", self.method, crate::base::text::quote(self.path))
    }
}
