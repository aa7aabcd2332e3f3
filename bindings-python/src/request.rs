//! A request in any of its three forms: our own, a WSGI environ or an ASGI scope.

use std::borrow::Cow;
use std::sync::Arc;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::{PyBytes, PyDict, PyString};
use ratewell::KeyBy;
use smallvec::SmallVec;

use crate::convert::{self, Object, OrRaise};

/// Bytes that belong to a Python object where they can.
enum Bytes {
    Text(PyBackedStr),
    Binary(PyBackedBytes),
    Own(Vec<u8>),
}

impl Bytes {
    fn of(name: &str, value: Object<'_>) -> PyResult<Self> {
        if let Ok(bytes) = value.cast::<PyBytes>() {
            return Ok(Self::Binary(bytes.clone().into()));
        }
        value.extract().map(Self::Text).or_else(|_| Ok(Self::Own(convert::text(name, &value)?.into_owned().into())))
    }

    /// WSGI keeps each byte in a character of its own.
    fn of_wsgi(value: Object<'_>) -> PyResult<Self> {
        let bytes = Self::of("a header", value)?;
        if bytes.as_ref().is_ascii() {
            return Ok(bytes);
        }
        let narrowed = bytes.text().chars().map(u8::try_from).collect::<Result<_, _>>();
        Ok(narrowed.map_or(bytes, Self::Own))
    }

    fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) => Cow::Borrowed(text),
            bytes => String::from_utf8_lossy(bytes.as_ref()),
        }
    }
}

impl Default for Bytes {
    fn default() -> Self {
        Self::Own(Vec::new())
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Binary(bytes) => bytes,
            Self::Own(bytes) => bytes,
        }
    }
}

/// The headers that a gate's rules read, each with its key in a WSGI environ.
pub struct WantedHeaders(Vec<(Py<PyBytes>, Py<PyString>)>);

impl WantedHeaders {
    pub fn new(py: Python<'_>, names: &[String]) -> Self {
        let keys = |name: &String| {
            let wsgi_key = format!("HTTP_{}", name.to_ascii_uppercase().replace('-', "_"));
            (PyBytes::new(py, name.as_bytes()).unbind(), PyString::intern(py, &wsgi_key).unbind())
        };
        Self(names.iter().map(keys).collect())
    }
}

/// What a gate needs to know of an HTTP request.
#[pyclass(frozen, module = "ratewell")]
pub struct Request {
    method: Bytes,
    path: Bytes,
    query: Option<Bytes>,
    peer: Option<Bytes>,
    headers: SmallVec<[(Bytes, Bytes); 2]>,
}

impl Request {
    /// `path` stands in for the environ's, if the framework has a reading of its own.
    pub fn of_environ(
        environ: &Bound<'_, PyDict>,
        path: Option<Object<'_>>,
        wanted: impl FnOnce(&[u8]) -> Arc<WantedHeaders>,
    ) -> PyResult<Self> {
        let py = environ.py();
        let field = |key: &Bound<'_, PyString>| {
            environ.get_item(key)?.filter(|value| !value.is_none()).map(Bytes::of_wsgi).transpose()
        };
        let required = |key| PyResult::Ok(field(key)?.unwrap_or_default());
        let method = required(intern!(py, "REQUEST_METHOD"))?;
        let mut headers = SmallVec::new();
        for (name, key) in &wanted(method.as_ref()).0 {
            headers.extend(field(key.bind(py))?.map(|value| (Bytes::Binary(name.bind(py).clone().into()), value)));
        }
        Ok(Self {
            method,
            path: path.map_or_else(|| required(intern!(py, "PATH_INFO")), |path| Bytes::of("path", path))?,
            query: field(intern!(py, "QUERY_STRING"))?,
            peer: field(intern!(py, "REMOTE_ADDR"))?,
            headers,
        })
    }

    pub fn of_scope(scope: &Bound<'_, PyDict>, wanted: impl FnOnce(&[u8]) -> Arc<WantedHeaders>) -> PyResult<Self> {
        let py = scope.py();
        let item = |key| PyResult::Ok(scope.get_item(key)?.filter(|value| !value.is_none()));
        let field = |key| item(key)?.map(|value| Bytes::of("a field of the scope", value)).transpose();
        let method = field(intern!(py, "method"))?.unwrap_or_default();
        let wanted = wanted(method.as_ref());
        let mut headers = SmallVec::new();
        for header in item(intern!(py, "headers"))?.map(|all| all.try_iter()).transpose()?.into_iter().flatten() {
            let header = header?;
            let name = Bytes::of("a header's name", header.get_item(0)?)?;
            if wanted.0.iter().any(|(wanted, _)| wanted.as_bytes(py).eq_ignore_ascii_case(name.as_ref())) {
                headers.push((name, Bytes::of("a header", header.get_item(1)?)?));
            }
        }
        let mut path = field(intern!(py, "path"))?.unwrap_or_default();
        if let Some(root) = field(intern!(py, "root_path"))?.filter(|root| !root.as_ref().is_empty())
            && let Some(rest @ ([] | [b'/', ..])) = path.as_ref().strip_prefix(root.as_ref())
        {
            path = Bytes::Own(rest.into());
        }
        let peer = item(intern!(py, "client"))?.map(|client| client.get_item(0)).transpose()?;
        let peer = peer.filter(|host| !host.is_none()).map(|host| Bytes::of("client", host)).transpose()?;
        Ok(Self { method, path, query: field(intern!(py, "query_string"))?, peer, headers })
    }

    pub fn with_view<T>(&self, read: impl FnOnce(&ratewell::Request<'_>) -> T) -> T {
        let (method, path, peer) = (self.method.text(), self.path.text(), self.peer.as_ref().map(Bytes::text));
        let query = self.query.as_ref().map_or(&[][..], Bytes::as_ref);
        let view = ratewell::Request::new(&method, &path).query(query).peer(peer.as_deref());
        read(&self.headers.iter().fold(view, |view, (name, value)| view.header(name, value)))
    }
}

#[pymethods]
impl Request {
    #[new]
    #[pyo3(signature = (method, path, query=None, headers=None, peer=None))]
    fn new(
        method: Object<'_>,
        path: Object<'_>,
        query: Option<Object<'_>>,
        headers: Option<&Object<'_>>,
        peer: Option<Object<'_>>,
    ) -> PyResult<Self> {
        let headers = headers.map(|headers| convert::pairs("headers", headers)).transpose()?.unwrap_or_default();
        let header = |(name, value)| Ok((Bytes::of("a header's name", name)?, Bytes::of("a header", value)?));
        Ok(Self {
            method: Bytes::of("method", method)?,
            path: Bytes::of("path", path)?,
            query: query.map(|query| Bytes::of("query", query)).transpose()?,
            peer: peer.map(|peer| Bytes::of("peer", peer)).transpose()?,
            headers: headers.into_iter().map(header).collect::<PyResult<_>>()?,
        })
    }

    fn __repr__(&self) -> String {
        self.with_view(|request| format!("{request:?}"))
    }
}

/// The key that a policy of this key type counts `request` under, such as "ip:203.0.113.7".
#[pyfunction]
#[pyo3(signature = (request, key_type, key_header=None, trusted_proxies=None))]
pub fn extract_key(
    py: Python<'_>,
    request: &Request,
    key_type: &str,
    key_header: Option<&str>,
    trusted_proxies: Option<&Object<'_>>,
) -> PyResult<String> {
    let (key_by, trusted) =
        (KeyBy::parse(key_type, key_header).or_raise()?, convert::trusted_proxies(trusted_proxies)?);
    let key = request.with_view(|request| ratewell::extract_key(request, &key_by, trusted));
    crate::process::flush_log(py)?;
    key.or_raise()
}
