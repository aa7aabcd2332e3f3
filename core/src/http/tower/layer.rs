//! The layer, and the callbacks that an app gives it.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::connect_info::MockConnectInfo;
use axum::extract::{ConnectInfo, OriginalUri};
use http::request::Parts;

use crate::base::error::{Error, Result};
use crate::http::gate::Gate;
use crate::http::gate::overrides::Overrides;
use crate::http::gate::plan::Plan;
use crate::http::gate::verdict::Verdict;
use crate::http::passage::Passage;
use crate::http::request::Request;
use crate::policy::cost::Cost;
use crate::policy::key::Key;
use crate::policy::rate::IntoPolicies;
use crate::store::call::Call;

type Callback<T> = Option<Arc<dyn Fn(&Parts) -> T + Send + Sync>>;

const NO_PEER: &str = "the request has no ConnectInfo, so all clients would share one limit. Serve the router with \
    .into_make_service_with_connect_info::<SocketAddr>(), or in tests add axum's MockConnectInfo as the last layer. \
    Behind a proxy on a Unix socket, put unix in trusted_proxies";

/// Puts a [`Gate`] in front of an axum router, or any service of `http` requests.
///
/// Serve the router with `into_make_service_with_connect_info::<SocketAddr>()`. Without that, a request whose
/// policy needs the client's address gets a 500, unless the gate trusts `unix`.
///
/// Handlers find the [`Passage`](crate::Passage) in the request's extensions, and the tightest
/// [`Decision`](crate::Decision) if a policy applied. Several layers share one passage, so a request that one
/// refuses is charged to none.
///
/// ```
/// use axum::{Extension, Router, routing::post};
/// use ratewell::{Gate, Passage, RateLimitLayer};
///
/// async fn chat(Extension(passage): Extension<Passage>) {
///     let _ = passage.settle_async(640).await;
/// }
///
/// let limit = RateLimitLayer::new(Gate::new("10000/minute")?).cost(|_| 1000);
/// let app: Router = Router::new().route("/chat", post(chat)).layer(limit);
/// # Ok::<(), ratewell::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct RateLimitLayer {
    gate: Gate,
    key: Callback<Option<Key<'static>>>,
    plan: Callback<Option<Plan>>,
    cost: Callback<Cost>,
    skip: Callback<bool>,
}

impl RateLimitLayer {
    /// A layer that checks each request with `gate`.
    pub fn new(gate: Gate) -> Self {
        Self { gate, key: None, plan: None, cost: None, skip: None }
    }

    /// A layer for one endpoint, with this one's store and settings, and the `key` and `skip` that it has so far.
    ///
    /// ```
    /// # use ratewell::{Gate, RateLimitLayer};
    /// let limit = RateLimitLayer::new(Gate::new("100/minute")?).skip(|request| request.method.is_safe());
    /// let exports = limit.for_endpoint("export", "5/hour")?;
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Gate::for_endpoint`].
    pub fn for_endpoint(&self, endpoint: &str, policies: impl IntoPolicies) -> Result<Self> {
        let own = Self::new(self.gate.for_endpoint(endpoint, policies)?);
        Ok(Self { key: self.key.clone(), skip: self.skip.clone(), ..own })
    }

    /// Counts by the app's own key, or by a key for each policy. With `None`, the policy's key type applies. To see
    /// the user, this layer must be inside the one that authenticates.
    ///
    /// ```
    /// # use ratewell::{Gate, RateLimitLayer};
    /// #[derive(Clone)]
    /// struct UserId(u64);
    ///
    /// let limit = RateLimitLayer::new(Gate::new("100/minute")?)
    ///     .key(|request| request.extensions.get::<UserId>().map(|user| user.0.to_string()));
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    pub fn key<K: Into<Key<'static>>>(mut self, key: impl Fn(&Parts) -> Option<K> + Send + Sync + 'static) -> Self {
        self.key = Some(Arc::new(move |head| key(head).map(Into::into)));
        self
    }

    /// Holds a client to its plan in place of the gate's global rule. With `None`, that rule applies.
    ///
    /// ```
    /// # use ratewell::{Gate, RateLimitLayer};
    /// #[derive(Clone)]
    /// struct Subscription;
    ///
    /// let gate = Gate::new("10/minute")?;
    /// let paid = gate.plan("1000/minute")?;
    /// let limit = RateLimitLayer::new(gate)
    ///     .plan(move |request| request.extensions.get::<Subscription>().map(|_| paid.clone()));
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    pub fn plan(mut self, plan: impl Fn(&Parts) -> Option<Plan> + Send + Sync + 'static) -> Self {
        self.plan = Some(Arc::new(plan));
        self
    }

    /// Says what a request costs: a number, or one for each named policy. A cost that is out of range, or that
    /// names no policy, gets a 500.
    ///
    /// ```
    /// # use ratewell::{Gate, RateLimitLayer};
    /// let limit = RateLimitLayer::new(Gate::new("100/minute")?).cost(|request| if request.method.is_safe() { 1 } else { 5 });
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    pub fn cost<C: Into<Cost>>(mut self, cost: impl Fn(&Parts) -> C + Send + Sync + 'static) -> Self {
        self.cost = Some(Arc::new(move |head| cost(head).into()));
        self
    }

    /// Leaves a request alone if `skip` is true of it.
    ///
    /// ```
    /// # use ratewell::{Gate, RateLimitLayer};
    /// let limit = RateLimitLayer::new(Gate::new("100/minute")?).skip(|request| request.uri.path() == "/health");
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    pub fn skip(mut self, skip: impl Fn(&Parts) -> bool + Send + Sync + 'static) -> Self {
        self.skip = Some(Arc::new(skip));
        self
    }

    /// An error is the app's mistake, and not the client's.
    pub(super) fn begin_check(&self, passage: &Passage, head: &Parts) -> Call<Verdict> {
        if passage.has_passed(&self.gate) || self.skip.as_ref().is_some_and(|skip| skip(head)) {
            return Call::Ready(Ok(Verdict::default()));
        }
        let plan = self.plan.as_ref().and_then(|plan| plan(head));
        let overrides = Overrides {
            key: self.key.as_ref().and_then(|key| key(head)),
            plan: plan.as_ref(),
            has_plans: self.plan.is_some(),
            cost: self.cost.as_ref().map(|cost| cost(head)).unwrap_or_default(),
        };
        let peer = peer_of(head);
        // Inside a nested router the URI has lost its prefix.
        let uri = head.extensions.get::<OriginalUri>().map_or(&head.uri, |original| &original.0);
        let request = Request::new(head.method.as_str(), uri.path())
            .encoded_path()
            .query(uri.query().unwrap_or_default())
            .peer(peer.as_deref());
        let request = head.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        if peer.is_none() && self.gate.needs_peer(&request, &overrides) {
            return Call::Ready(Err(Error::config(NO_PEER)));
        }
        passage.begin_check(&self.gate, &request, &overrides)
    }
}

/// As axum's own extractor finds it.
fn peer_of(head: &Parts) -> Option<String> {
    let real = head.extensions.get::<ConnectInfo<SocketAddr>>().map(|info| info.0);
    let peer = real.or_else(|| head.extensions.get::<MockConnectInfo<SocketAddr>>().map(|info| info.0));
    peer.map(|peer| peer.ip().to_string())
}

impl fmt::Debug for RateLimitLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RateLimitLayer").field(&self.gate).finish()
    }
}
