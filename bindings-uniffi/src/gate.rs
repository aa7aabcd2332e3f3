//! Gates, requests and verdicts.

use std::sync::Arc;
use std::time::Duration;

use ratewell::{GateOptions, GateSource, KeyBy, bridge};

use crate::call::{Result, finish};
use crate::policy::{Policy, policies};
use crate::store::Store;
use crate::values::{Decision, whole};

#[derive(uniffi::Record)]
pub struct Header {
    name: String,
    value: String,
}

/// What a gate needs to know of an HTTP request. The path is decoded, and relative to the app.
#[derive(uniffi::Record)]
pub struct Request {
    method: String,
    path: String,
    #[uniffi(default = "")]
    query: String,
    #[uniffi(default = [])]
    headers: Vec<Header>,
    #[uniffi(default = None)]
    peer: Option<String>,
}

impl Request {
    fn view(&self) -> ratewell::Request<'_> {
        let view = ratewell::Request::new(&self.method, &self.path).query(&self.query).peer(self.peer.as_deref());
        self.headers.iter().fold(view, |view, Header { name, value }| view.header(name, value))
    }
}

/// The peers whose forwarding headers are believed.
#[derive(uniffi::Enum)]
pub enum TrustedProxies {
    Networks { networks: Vec<String> },
    Hops { hops: i64 },
}

fn trusted(proxies: Option<TrustedProxies>) -> Result<Option<ratewell::TrustedProxies>> {
    Ok(match proxies {
        None => None,
        Some(TrustedProxies::Networks { networks }) => Some(ratewell::TrustedProxies::networks(networks)?),
        Some(TrustedProxies::Hops { hops }) => Some(ratewell::TrustedProxies::hops(whole("trustedProxies", 0, hops)?)?),
    })
}

/// The key that a policy of this key type counts `request` under, such as `ip:203.0.113.7`.
#[uniffi::export(default(key_header = None, trusted_proxies = None))]
pub fn extract_key(
    request: &Request,
    key_type: &str,
    key_header: Option<String>,
    trusted_proxies: Option<TrustedProxies>,
) -> Result<String> {
    bridge::queue_log_lines();
    let key_by = KeyBy::parse(key_type, key_header.as_deref())?;
    finish(ratewell::extract_key(&request.view(), &key_by, trusted(trusted_proxies)?))
}

/// Decides on HTTP requests.
#[derive(uniffi::Object)]
pub struct Gate(ratewell::Gate);

impl Gate {
    fn open(source: GateSource, store: Option<Arc<Store>>, options: GateOptions) -> Result<Self> {
        bridge::queue_log_lines();
        let options = GateOptions { store: store.map(|store| store.0.clone()), ..options };
        finish(ratewell::Gate::with_options(source, options).map(Self))
    }
}

#[uniffi::export]
impl Gate {
    #[uniffi::constructor(default(store = None, trusted_proxies = None))]
    pub fn new(
        limit: &[Arc<Policy>],
        store: Option<Arc<Store>>,
        trusted_proxies: Option<TrustedProxies>,
    ) -> Result<Self> {
        let options = GateOptions { trusted_proxies: trusted(trusted_proxies)?, ..GateOptions::default() };
        Self::open(GateSource::Policies(policies(limit)), store, options)
    }

    #[uniffi::constructor(default(store = None, watch = false))]
    pub fn from_file(path: String, store: Option<Arc<Store>>, watch: bool) -> Result<Self> {
        Self::open(GateSource::File(path.into()), store, GateOptions { watch, ..GateOptions::default() })
    }

    #[uniffi::constructor(default(store = None))]
    pub fn from_yaml(text: String, store: Option<Arc<Store>>) -> Result<Self> {
        Self::open(GateSource::Yaml(text), store, GateOptions::default())
    }

    pub fn warnings(&self) -> Vec<String> {
        self.0.warnings()
    }

    pub fn reload(&self) -> Result<()> {
        finish(self.0.reload())
    }

    pub fn check(&self, request: &Request) -> Result<Verdict> {
        finish(Ok(Verdict(self.0.check(&request.view()))))
    }

    pub async fn check_async(&self, request: Request) -> Result<Verdict> {
        finish(Ok(Verdict(self.0.check_async(&request.view()).await)))
    }
}

/// A gate's answer: let the request through with these headers, or send this response.
#[derive(uniffi::Object)]
pub struct Verdict(ratewell::Verdict);

#[uniffi::export]
impl Verdict {
    pub fn allowed(&self) -> bool {
        self.0.allowed()
    }

    pub fn status_code(&self) -> i32 {
        self.0.status_code().into()
    }

    pub fn headers(&self) -> Vec<Header> {
        self.0.headers().map(|(name, value)| Header { name: name.to_string(), value: value.to_string() }).collect()
    }

    pub fn body(&self) -> String {
        self.0.body().to_owned()
    }

    pub fn decision(&self) -> Option<Decision> {
        self.0.decision().cloned().map(Decision::from)
    }

    /// How long to hold the request before its handler runs.
    pub fn delay(&self) -> Duration {
        self.0.delay()
    }

    /// Refunds the policies that count only failures, if the request was a success.
    #[uniffi::method(default(succeeded = None))]
    pub fn settle(&self, status: i32, succeeded: Option<bool>) -> Result<()> {
        finish(self.0.settle(status.try_into().unwrap_or_default(), succeeded))
    }
}
