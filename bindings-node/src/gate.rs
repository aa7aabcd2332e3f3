//! Gates: making them, and looking after their clients.

use napi::Either;
use napi_derive::napi;
use ratewell::bridge::{self, GateCalls};
use ratewell::{ConfigValue, Gate, GateOptions, GateSource, Plan, Selection};

use crate::convert::{self, Keys, OrThrow, Place, Result, seconds, whole};
use crate::handles::{self, Handle};
use crate::policy::{Limit, policies};
use crate::results::begin;

#[napi(object, object_to_js = false)]
pub struct Naming {
    pub name: Option<String>,
    pub methods: Option<Vec<String>>,
}

impl From<Naming> for ratewell::Naming {
    fn from(Naming { name, methods }: Naming) -> Self {
        Self { name, methods }
    }
}

#[napi(object, object_to_js = false)]
pub struct Settings {
    pub naming: Naming,
    pub store: Option<Handle>,
    pub on_store_error: Option<String>,
    pub trusted_proxies: Option<Either<f64, Vec<String>>>,
    pub client_ip_header: Option<String>,
    pub ipv6_prefix: Option<f64>,
    pub header_style: Option<String>,
    pub show_keys: Option<bool>,
    pub place: Place,
    pub watch: Option<bool>,
    pub identified_as_limiter: Option<bool>,
}

fn open(source: GateSource, settings: Settings) -> Result<Handle> {
    let options = GateOptions {
        name: settings.naming.name,
        methods: settings.naming.methods,
        store: settings.store.map(handles::cloned).transpose()?,
        on_store_error: settings.on_store_error.as_deref().map(str::parse).transpose().or_throw()?,
        trusted_proxies: convert::trusted_proxies(settings.trusted_proxies)?,
        client_ip_header: settings.client_ip_header,
        ipv6_prefix: settings.ipv6_prefix.map(|bits| whole("ipv6Prefix", 0, bits)).transpose()?,
        header_style: settings.header_style.as_deref().map(str::parse).transpose().or_throw()?,
        show_keys: settings.show_keys,
        place: Some(settings.place.into()),
        watch: settings.watch == Some(true),
        identified_as_limiter: settings.identified_as_limiter == Some(true),
    };
    Gate::with_options(source, options).map(handles::hold).or_throw()
}

/// A value in a config: one of the three, or null.
#[napi(object, object_to_js = false)]
pub struct ConfigNode {
    pub text: Option<String>,
    pub list: Option<Vec<ConfigNode>>,
    pub map: Option<Vec<(String, ConfigNode)>>,
}

#[napi]
pub const DEEPEST_CONFIG: u32 = ConfigValue::DEEPEST as u32;
#[napi]
pub const MOST_CONFIG_VALUES: u32 = ConfigValue::MOST_VALUES as u32;
#[napi]
pub const MOST_CONFIG_BYTES: u32 = ConfigValue::MOST_BYTES as u32;

impl From<ConfigNode> for ConfigValue {
    fn from(node: ConfigNode) -> Self {
        match node {
            ConfigNode { text: Some(text), .. } => Self::Text(text),
            ConfigNode { list: Some(list), .. } => Self::List(list.into_iter().map(Self::from).collect()),
            ConfigNode { map: Some(map), .. } => {
                Self::Map(map.into_iter().map(|(name, node)| (name, node.into())).collect())
            }
            _ => Self::Null,
        }
    }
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
pub fn gate_of_config(config: ConfigNode, settings: Settings) -> Result<Handle> {
    open(GateSource::Value(config.into()), settings)
}

#[napi(catch_unwind)]
pub fn gate_for_endpoint(
    gate: Handle,
    endpoint: Either<String, Place>,
    limit: Limit,
    naming: Naming,
) -> Result<Handle> {
    let (gate, policies) = (handles::get::<Gate>(gate)?, policies(limit)?);
    let made = match endpoint {
        Either::A(name) => gate.for_endpoint_with(&name, policies, naming.into()),
        Either::B(place) => gate.for_place(policies, Some(&place.into()), naming.into()),
    };
    made.map(handles::hold).or_throw()
}

/// Fails as an endpoint's gate would.
#[napi(catch_unwind)]
pub fn check_limit(limit: Limit, naming: Naming) -> Result<()> {
    let named = ratewell::Naming::from(naming).apply(policies(limit)?).or_throw()?;
    Gate::with_options(GateSource::Policies(named), GateOptions { place: None, ..Default::default() })
        .map(drop)
        .or_throw()
}

#[napi(catch_unwind)]
pub fn check_apart(gate: Handle, other: Handle) -> Result<()> {
    handles::get::<Gate>(gate)?.check_apart_from(&*handles::get(other)?).or_throw()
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

fn plan(gate: &Gate, limit: Option<Limit>) -> Result<Option<Plan>> {
    limit.map(|limit| gate.plan(policies(limit)?).or_throw()).transpose()
}

#[napi(catch_unwind)]
pub fn header_names(gate: Handle, is_options: bool, limit: Option<Limit>) -> Result<Vec<String>> {
    let gate = handles::get::<Gate>(gate)?;
    Ok(gate.header_names(is_options, plan(&gate, limit)?.as_ref()))
}

#[napi]
pub enum Control {
    Usage,
    Reset,
    Block,
    Override,
}

/// Which policies a control is for, and the numbers of a block or an override.
#[napi(object, object_to_js = false)]
pub struct Details {
    pub policy: Option<String>,
    pub plan: Option<Limit>,
    pub has_plans: bool,
    pub limit: Option<f64>,
    pub seconds: Option<f64>,
}

#[napi(catch_unwind)]
pub fn control_gate(gate: Handle, control: Control, key: Keys, details: Details) -> Result<Option<String>> {
    let (gate, key) = (handles::get::<Gate>(gate)?, convert::key(key));
    let plan = plan(&gate, details.plan)?;
    let selection = &Selection { policy: details.policy.as_deref(), has_plans: details.has_plans, plan: plan.as_ref() };
    begin(match control {
        Control::Usage => gate.begin_usage(key, selection),
        Control::Reset => gate.begin_reset(key, selection),
        Control::Block => gate.begin_block(key, seconds("seconds", details.seconds.unwrap_or_default())?, selection),
        Control::Override => {
            gate.begin_override(key, bridge::new_limit(details.limit, details.seconds).or_throw()?, selection)
        }
    })
}
