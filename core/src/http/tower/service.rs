//! A request's way through one layer.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};

use http::header::{ACCESS_CONTROL_EXPOSE_HEADERS, ORIGIN};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode};
use tower_layer::Layer;
use tower_service::Service;

use super::body::{FinishOnDrop, RateLimitBody};
use super::layer::RateLimitLayer;
use crate::base::error::Error;
use crate::http::gate::verdict::Verdict;
use crate::http::passage::Passage;

/// The service that [`RateLimitLayer`] makes.
#[derive(Clone, Debug)]
pub struct RateLimitService<S> {
    shared: Arc<Shared>,
    inner: S,
}

/// axum clones a service for each request.
#[derive(Debug)]
struct Shared {
    layer: RateLimitLayer,
    has_logged_error: AtomicBool,
}

impl<S> Layer<S> for RateLimitLayer {
    type Service = RateLimitService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        RateLimitService { shared: Arc::new(Shared { layer: self.clone(), has_logged_error: false.into() }), inner }
    }
}

impl<S, In, Out> Service<Request<In>> for RateLimitService<S>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send, Error: Send> + Clone + Send + 'static,
    In: Send + 'static,
    Out: From<String> + Send,
{
    type Response = Response<RateLimitBody<Out>>;
    type Error = S::Error;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, S::Error>> + Send>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        // The service that was polled ready is the one to call.
        let spare = self.inner.clone();
        let (mut inner, shared) = (std::mem::replace(&mut self.inner, spare), self.shared.clone());
        Box::pin(async move {
            let (mut head, body) = request.into_parts();
            // The outermost layer starts the passage. It alone sees the response as the client will, so it ends it.
            let is_outermost = head.extensions.get::<Passage>().is_none();
            let passage = head.extensions.get_or_insert_default::<Passage>().clone();
            let ending = is_outermost.then(|| FinishOnDrop(passage.clone()));
            let mut response = match shared.layer.begin_check(&passage, &head).wait_async().await {
                Ok(verdict) if verdict.allowed() => {
                    if let Some(decision) = passage.decision() {
                        head.extensions.insert(decision);
                    }
                    if !verdict.delay().is_zero() {
                        tokio::time::sleep(verdict.delay()).await;
                    }
                    inner.call(Request::from_parts(head, body)).await?
                }
                Ok(refusal) => refuse(&refusal, head.headers.contains_key(ORIGIN)),
                Err(error) => shared.fail(&error),
            };
            if is_outermost {
                // A refund that fails leaves the request counted, which is no reason to fail it.
                let _ = passage.respond_async(response.status().as_u16()).await;
                passage.for_each_header(&mut |name, value| add_unless_set(response.headers_mut(), name, value));
            }
            Ok(response.map(|body| RateLimitBody::new(body, ending)))
        })
    }
}

impl Shared {
    fn fail<B: From<String>>(&self, error: &Error) -> Response<B> {
        if !self.has_logged_error.swap(true, Relaxed) {
            tracing::error!("answering 500: {error}");
        }
        response(StatusCode::INTERNAL_SERVER_ERROR, "Internal Server Error")
    }
}

fn refuse<B: From<String>>(verdict: &Verdict, has_origin: bool) -> Response<B> {
    let status = StatusCode::from_u16(verdict.status_code()).unwrap_or(StatusCode::TOO_MANY_REQUESTS);
    let mut refusal = response(status, verdict.body());
    verdict.headers().for_each(|(name, value)| add_unless_set(refusal.headers_mut(), name, value));
    if has_origin {
        add_unless_set(refusal.headers_mut(), ACCESS_CONTROL_EXPOSE_HEADERS.as_str(), &verdict.exposed_headers());
    }
    refusal
}

fn response<B: From<String>>(status: StatusCode, body: &str) -> Response<B> {
    let mut response = Response::new(body.to_owned().into());
    *response.status_mut() = status;
    response
}

fn add_unless_set(headers: &mut HeaderMap, name: &str, value: &str) {
    if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
        headers.entry(name).or_insert(value);
    }
}
