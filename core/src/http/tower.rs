//! A gate as a tower layer.

use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};

use axum::extract::{ConnectInfo, OriginalUri};
use http::{HeaderName, HeaderValue, Response, StatusCode};
use tower_layer::Layer;
use tower_service::Service;

use super::gate::Gate;
use super::overrides::Overrides;
use super::request::Request;
use super::verdict::Verdict;
use crate::limit::decision::Decision;
use crate::store::call::Call;

/// Puts a [`Gate`] in front of an axum router, or any service of `http` requests.
///
/// Serve the router with `into_make_service_with_connect_info::<SocketAddr>()`, so that clients have
/// addresses. Handlers find the [`Decision`] in the request's extensions.
#[derive(Clone, Debug)]
pub struct RateLimitLayer(Gate);

impl RateLimitLayer {
    /// A layer that checks each request with `gate`.
    pub fn new(gate: Gate) -> Self {
        Self(gate)
    }
}

impl<S> Layer<S> for RateLimitLayer {
    type Service = RateLimitService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        RateLimitService { gate: self.0.clone(), inner }
    }
}

/// The service that [`RateLimitLayer`] makes.
#[derive(Clone, Debug)]
pub struct RateLimitService<S> {
    gate: Gate,
    inner: S,
}

/// The gates that have charged a request.
#[derive(Clone, Default)]
struct Passed(Vec<Gate>);

impl<S, In, Out> Service<http::Request<In>> for RateLimitService<S>
where
    S: Service<http::Request<In>, Response = Response<Out>, Future: Send> + Clone + Send + 'static,
    In: Send + 'static,
    Out: From<String> + Send,
    S::Error: Send,
{
    type Response = Response<Out>;
    type Error = S::Error;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, S::Error>> + Send>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, mut request: http::Request<In>) -> Self::Future {
        // The service that was polled ready is the one to call.
        let spare = self.inner.clone();
        let mut inner = std::mem::replace(&mut self.inner, spare);
        let Passed(passed) = request.extensions_mut().get_or_insert_default();
        let is_first_pass = !passed.iter().any(|gate| gate.is(&self.gate));
        passed.push(self.gate.clone());
        let check = is_first_pass.then(|| begin_check(&self.gate, &request));
        Box::pin(async move {
            let verdict = match check {
                Some(check) => check.wait_async().await.unwrap_or_default(),
                None => Verdict::default(),
            };
            let mut response = if verdict.allowed() {
                if let Some(decision) = verdict.decision() {
                    request.extensions_mut().insert::<Decision>(decision.clone());
                }
                if !verdict.delay().is_zero() {
                    tokio::time::sleep(verdict.delay()).await;
                }
                let response = inner.call(request).await?;
                if verdict.needs_settling() {
                    let _ = verdict.settle_async(response.status().as_u16(), None).await;
                }
                response
            } else {
                let mut refusal = Response::new(Out::from(verdict.body().to_owned()));
                *refusal.status_mut() =
                    StatusCode::from_u16(verdict.status_code()).unwrap_or(StatusCode::TOO_MANY_REQUESTS);
                refusal
            };
            show(verdict, &mut response);
            Ok(response)
        })
    }
}

fn begin_check<B>(gate: &Gate, request: &http::Request<B>) -> Call<Verdict> {
    let extensions = request.extensions();
    // Inside a nested router the URI has lost its prefix.
    let uri = extensions.get::<OriginalUri>().map_or(request.uri(), |original| &original.0);
    let peer = extensions.get::<ConnectInfo<SocketAddr>>().map(|info| info.0.to_string());
    if peer.is_none() {
        static WARNING: std::sync::Once = std::sync::Once::new();
        WARNING.call_once(|| {
            tracing::warn!("requests have no peer address; over TCP, serve with into_make_service_with_connect_info");
        });
    }
    let view = Request::new(request.method().as_str(), uri.path())
        .encoded_path()
        .query(uri.query().unwrap_or_default())
        .peer(peer.as_deref());
    gate.begin_check(
        &request.headers().iter().fold(view, |view, (name, value)| view.header(name, value)),
        &Overrides::default(),
    )
}

/// The rank of the verdict whose headers a response has.
#[derive(Clone)]
struct Shown(f64);

/// Sets the verdict's headers, unless a gate further in has set tighter ones.
fn show<B>(verdict: Verdict, response: &mut Response<B>) {
    let shown = response.extensions().get::<Shown>();
    if shown.is_some_and(|shown| verdict.rank() <= shown.0) {
        return;
    }
    for (name, value) in verdict.headers() {
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
            response.headers_mut().insert(name, value);
        }
    }
    response.extensions_mut().insert(Shown(verdict.rank()));
}
