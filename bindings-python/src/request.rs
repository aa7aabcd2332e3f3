//! A request in any of its three forms: our own, a WSGI environ or an ASGI scope.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use ratewell::KeyBy;

use crate::bytes::Bytes;
use crate::convert::{self, Object, OrRaise};
use crate::parts::{self, Parts, WantedHeaders};

/// An environ or a scope is read only at a check, when it is known which few of its headers matter.
enum Source {
    Parts(Box<Parts>),
    Environ { environ: Py<PyDict>, scope: Option<Py<PyDict>> },
    Scope(Py<PyDict>),
}

/// What a gate needs to know of an HTTP request.
#[pyclass(frozen, module = "ratewell")]
pub struct Request {
    source: Source,
    /// The framework's own readings, where it has them.
    path: Option<Bytes>,
    method: Option<Bytes>,
    path_aliases: Vec<Bytes>,
}

impl Request {
    fn of(source: Source) -> Self {
        Self { source, path: None, method: None, path_aliases: Vec::new() }
    }

    /// `wanted` gives the headers to read, by whether the method is OPTIONS.
    pub fn with_view<'w, T>(
        &self,
        py: Python<'_>,
        wanted: impl FnOnce(bool) -> &'w WantedHeaders,
        read: impl FnOnce(&ratewell::Request<'_>) -> T,
    ) -> PyResult<T> {
        let wanted = |method: &Bytes| wanted(method.as_ref().eq_ignore_ascii_case(b"OPTIONS"));
        let taken;
        let parts = match &self.source {
            Source::Parts(parts) => parts,
            Source::Environ { environ, scope } => {
                let method = parts::method_of_environ(environ.bind(py))?;
                let wanted = wanted(&method);
                taken =
                    Parts::of_environ(environ.bind(py), scope.as_ref().map(|scope| scope.bind(py)), method, wanted)?;
                &taken
            }
            Source::Scope(scope) => {
                let method = parts::method_of_scope(scope.bind(py))?;
                let wanted = wanted(&method);
                taken = Parts::of_scope(scope.bind(py), method, wanted)?;
                &taken
            }
        };
        let (method, path) = (parts.method.text(), self.path.as_ref().unwrap_or(&parts.path).text());
        let (peer, other_method) = (parts.peer.as_ref().map(Bytes::text), self.method.as_ref().map(Bytes::text));
        let aliases: Vec<_> = self.path_aliases.iter().map(Bytes::text).collect();
        let query = parts.query.as_ref().map_or(&[][..], Bytes::as_ref);
        let mut view =
            ratewell::Request::new(&method, &path).query(query).peer(peer.as_deref()).peer_source(parts.peer_source);
        if let Some(other) = other_method.as_deref().filter(|other| **other != *method) {
            view = view.method_alias(other);
        }
        for alias in &aliases {
            view = view.path_alias(alias);
        }
        for (name, value) in &parts.headers {
            view = view.header(name, value);
        }
        Ok(read(&view))
    }

    fn is_options(&self, py: Python<'_>) -> PyResult<bool> {
        let is_options = |method: &Bytes| method.as_ref().eq_ignore_ascii_case(b"OPTIONS");
        Ok(match &self.source {
            Source::Parts(parts) => is_options(&parts.method),
            Source::Environ { environ, .. } => is_options(&parts::method_of_environ(environ.bind(py))?),
            Source::Scope(scope) => is_options(&parts::method_of_scope(scope.bind(py))?),
        })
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
        Ok(Self::of(Source::Parts(Box::new(Parts {
            method: Bytes::of("method", method)?,
            path: Bytes::of("path", path)?,
            query: query.map(|query| Bytes::of("query", query)).transpose()?,
            peer: peer.map(|peer| Bytes::of("peer", peer)).transpose()?,
            headers: headers.into_iter().map(header).collect::<PyResult<_>>()?,
            ..Parts::default()
        }))))
    }

    /// The request of a WSGI environ. `path` and `method` are the framework's own readings, if it has them.
    /// `path_aliases` are other paths of the same handler, and `scope` is the ASGI scope behind the environ.
    #[staticmethod]
    #[pyo3(signature = (environ, path=None, path_aliases=None, method=None, scope=None))]
    fn from_environ(
        environ: Py<PyDict>,
        path: Option<Object<'_>>,
        path_aliases: Option<Vec<Object<'_>>>,
        method: Option<Object<'_>>,
        scope: Option<Py<PyDict>>,
    ) -> PyResult<Self> {
        let path_aliases = path_aliases.into_iter().flatten().map(|alias| Bytes::of("a path's alias", alias));
        Ok(Self {
            source: Source::Environ { environ, scope },
            path: path.map(|path| Bytes::of("path", path)).transpose()?,
            method: method.map(|method| Bytes::of("method", method)).transpose()?,
            path_aliases: path_aliases.collect::<PyResult<_>>()?,
        })
    }

    /// The request, or the WebSocket handshake, of an ASGI scope.
    #[staticmethod]
    pub fn from_scope(scope: Py<PyDict>) -> Self {
        Self::of(Source::Scope(scope))
    }

    /// The method that the request asks leave for, if it is a CORS preflight.
    #[getter]
    fn announced_method(&self, py: Python<'_>) -> PyResult<Option<String>> {
        if !self.is_options(py)? {
            return Ok(None);
        }
        let wanted = WantedHeaders::new(py, &["origin", "access-control-request-method"]);
        self.with_view(py, |_| &wanted, |request| request.announced_method().map(str::to_owned))
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let none = WantedHeaders::default();
        self.with_view(py, |_| &none, |request| format!("{request:?}"))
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
    let wanted = WantedHeaders::new(py, &ratewell::bridge::extracted_headers(&key_by).or_raise()?);
    let key = request.with_view(py, |_| &wanted, |request| ratewell::extract_key(request, &key_by, trusted))?;
    crate::process::flush_log(py)?;
    key.or_raise()
}
