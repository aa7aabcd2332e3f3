//! Gates, and the requests that they check.

use napi::Either;
use napi_derive::napi;
use ratewell::bridge::{GateCalls, VerdictCalls};
use ratewell::{Gate, GateOptions, GateSource, KeyBy, Overrides, Plan, Request, Verdict};

use crate::convert::{self, Cost, OrThrow, Result, whole};
use crate::handles::{self, Handle};
use crate::policy::{Limit, policies};
use crate::results::begin;

#[napi(object, object_to_js = false)]
pub struct Settings {
    pub store: Option<Handle>,
    pub on_store_error: Option<String>,
    pub trusted_proxies: Option<Either<f64, Vec<String>>>,
    pub client_ip_header: Option<String>,
    pub ipv6_prefix: Option<f64>,
    pub header_style: Option<String>,
    pub watch: bool,
    pub site: Option<String>,
}

fn open(source: GateSource, settings: Settings) -> Result<Handle> {
    let options = GateOptions {
        store: settings.store.map(handles::cloned).transpose()?,
        on_store_error: settings.on_store_error.as_deref().map(str::parse).transpose().or_throw()?,
        trusted_proxies: convert::trusted_proxies(settings.trusted_proxies)?,
        client_ip_header: settings.client_ip_header,
        ipv6_prefix: settings.ipv6_prefix.map(|bits| whole("ipv6Prefix", 0, bits)).transpose()?,
        header_style: settings.header_style.as_deref().map(str::parse).transpose().or_throw()?,
        watch: settings.watch,
        place: settings.site.map(|site| ratewell::Place::new(site, 0, 0)),
        ..GateOptions::default()
    };
    Gate::with_options(source, options).map(handles::hold).or_throw()
}

#[napi(catch_unwind)]
pub fn gate_of_limit(limit: Limit, settings: Settings) -> Result<Handle> {
    open(GateSource::Policies(policies(limit)?), settings)
}

#[napi(catch_unwind)]
pub fn gate_of_file(path: String, settings: Settings) -> Result<Handle> {
    open(GateSource::File(path.into()), settings)
}

#[napi(catch_unwind)]
pub fn gate_of_yaml(text: String, settings: Settings) -> Result<Handle> {
    open(GateSource::Yaml(text), settings)
}

#[napi(catch_unwind)]
pub fn gate_of_config(json: String, settings: Settings) -> Result<Handle> {
    open(GateSource::Mapping(json), settings)
}

#[napi(catch_unwind)]
pub fn endpoint_gate(gate: Handle, endpoint: String, limit: Limit) -> Result<Handle> {
    handles::get::<Gate>(gate)?.for_endpoint(&endpoint, policies(limit)?).map(handles::hold).or_throw()
}

#[napi(catch_unwind)]
pub fn gate_store(gate: Handle) -> Result<Handle> {
    Ok(handles::hold(handles::get::<Gate>(gate)?.store()))
}

#[napi(catch_unwind)]
pub fn warnings(gate: Handle) -> Result<Vec<String>> {
    Ok(handles::get::<Gate>(gate)?.warnings())
}

#[napi(catch_unwind)]
pub fn reload(gate: Handle) -> Result<()> {
    handles::get::<Gate>(gate)?.reload().or_throw()
}

#[napi(catch_unwind)]
pub fn generation(gate: Handle) -> Result<u32> {
    Ok(handles::get::<Gate>(gate)?.generation())
}

#[napi(catch_unwind)]
pub fn enforces(gate: Handle, method: String) -> Result<bool> {
    Ok(handles::get::<Gate>(gate)?.enforces(&method))
}

fn plan(gate: &Gate, limit: Option<Limit>) -> Result<Option<Plan>> {
    limit.map(|limit| gate.plan(policies(limit)?).or_throw()).transpose()
}

#[napi(catch_unwind)]
pub fn header_names(gate: Handle, is_options: bool, limit: Option<Limit>) -> Result<Vec<String>> {
    let gate = handles::get::<Gate>(gate)?;
    Ok(gate.header_names(is_options, plan(&gate, limit)?.as_ref()))
}

#[napi(object, object_to_js = false)]
pub struct Given {
    pub key: Option<String>,
    pub policy: Option<Limit>,
    pub cost: Option<Cost>,
}

/// Each name, then its value. Node keeps each byte of a header in a character of its own.
fn header_bytes(flat: Option<Vec<String>>) -> Vec<Vec<u8>> {
    let bytes = |text: String| match text.is_ascii() {
        true => text.into_bytes(),
        false => {
            text.chars().map(u8::try_from).collect::<std::result::Result<_, _>>().unwrap_or_else(|_| text.into_bytes())
        }
    };
    flat.into_iter().flatten().map(bytes).collect()
}

fn with_headers<'a>(request: Request<'a>, flat: &'a [Vec<u8>]) -> Request<'a> {
    flat.as_chunks().0.iter().fold(request, |request, [name, value]| request.header(name, value))
}

#[napi]
pub enum PathCase {
    Sensitive,
    Insensitive,
    Either,
}

#[napi(catch_unwind)]
#[allow(clippy::too_many_arguments, reason = "an object costs far more to read")]
pub fn check(
    gate: Handle,
    method: String,
    path: String,
    query: Option<String>,
    peer: Option<String>,
    headers: Option<Vec<String>>,
    path_case: PathCase,
    given: Option<Given>,
) -> Result<Option<String>> {
    let gate = handles::get::<Gate>(gate)?;
    let Given { key, policy, cost } = given.unwrap_or(Given { key: None, policy: None, cost: None });
    let plan = plan(&gate, policy)?;
    let overrides = Overrides {
        key: key.as_ref().map(Into::into),
        plan: plan.as_ref(),
        cost: convert::cost("cost", 1, cost)?,
        ..Overrides::default()
    };
    let case = match path_case {
        PathCase::Sensitive => ratewell::PathCase::Sensitive,
        PathCase::Insensitive => ratewell::PathCase::Insensitive,
        PathCase::Either => ratewell::PathCase::Either,
    };
    let request =
        Request::new(&method, &path).encoded_path().query(query.as_deref().unwrap_or_default()).peer(peer.as_deref());
    begin(gate.begin_check(&with_headers(request.path_case(case), &header_bytes(headers)), &overrides))
}

#[napi(catch_unwind)]
pub fn settle_verdict(verdict: Handle, status: u16, succeeded: Option<bool>) -> Result<Option<String>> {
    begin(handles::get::<Verdict>(verdict)?.begin_settle(status, succeeded))
}

#[napi(catch_unwind)]
pub fn extract_key(
    query: Option<String>,
    peer: Option<String>,
    headers: Option<Vec<String>>,
    key_type: String,
    key_header: Option<String>,
    trusted_proxies: Option<Either<f64, Vec<String>>>,
) -> Result<String> {
    let request = Request::new("GET", "/").query(query.as_deref().unwrap_or_default()).peer(peer.as_deref());
    let key_by = KeyBy::parse(&key_type, key_header.as_deref()).or_throw()?;
    let trusted = convert::trusted_proxies(trusted_proxies)?;
    ratewell::extract_key(&with_headers(request, &header_bytes(headers)), &key_by, trusted).or_throw()
}
