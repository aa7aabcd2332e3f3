//! Gates from each source of rules.

use std::fmt;
#[cfg(feature = "config")]
use std::path::{Path, PathBuf};

#[cfg(feature = "config")]
use super::load::Loader;
#[cfg(feature = "config")]
use super::mapping::ConfigValue;
#[cfg(feature = "config")]
use super::scope::Origin;
#[cfg(feature = "config")]
use super::watch::Watch;
use crate::base::error::{Error, Result};
use crate::http::gate::Gate;
use crate::http::gate::options::GateOptions;
use crate::limit::place::Place;
use crate::policy::definition::Policy;

/// Where a gate's rules come from.
#[derive(Clone)]
#[non_exhaustive]
pub enum GateSource {
    /// One stack for every request. An empty one limits nothing, which leaves plans and endpoints.
    Policies(Vec<Policy>),
    /// A YAML file, which can be [reloaded](Gate::reload).
    #[cfg(feature = "config")]
    File(PathBuf),
    /// A config as YAML text.
    #[cfg(feature = "config")]
    Yaml(String),
    /// A config as data, in the shape of the YAML.
    #[cfg(feature = "config")]
    Value(ConfigValue),
}

/// The text of a config is left out, as it may hold a password.
impl fmt::Debug for GateSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Policies(policies) => f.debug_tuple("Policies").field(policies).finish(),
            #[cfg(feature = "config")]
            Self::File(path) => f.debug_tuple("File").field(path).finish(),
            #[cfg(feature = "config")]
            Self::Yaml(_) => f.debug_tuple("Yaml").finish_non_exhaustive(),
            #[cfg(feature = "config")]
            Self::Value(value) => f.debug_tuple("Value").field(value).finish(),
        }
    }
}

impl Gate {
    /// A gate from a YAML file.
    ///
    /// ```no_run
    /// let gate = ratewell::Gate::from_file("ratelimit.yaml")?;
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config) if the file cannot be read or is not valid, with the line and the field.
    #[cfg(feature = "config")]
    #[track_caller]
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        Self::with_options(GateSource::File(path.as_ref().to_owned()), GateOptions::default())
    }

    /// A gate from YAML text.
    ///
    /// ```
    /// let gate = ratewell::Gate::from_yaml("routes: [{path: /login, rate_limit: {enable: true, limit: 5, window: 1m}}]")?;
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config) if the config is not valid, with the line and the field.
    #[cfg(feature = "config")]
    #[track_caller]
    pub fn from_yaml(text: &str) -> Result<Self> {
        Self::with_options(GateSource::Yaml(text.to_owned()), GateOptions::default())
    }

    /// A gate from any source, with settings given in code.
    ///
    /// ```
    /// use ratewell::{Gate, GateOptions, GateSource, IntoPolicies, TrustedProxies};
    ///
    /// let options = GateOptions { trusted_proxies: Some(TrustedProxies::private()), ..GateOptions::default() };
    /// let gate = Gate::with_options(GateSource::Policies("100/minute".into_policies()?), options)?;
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config) if the rules or a setting are not valid.
    #[track_caller]
    pub fn with_options(source: GateSource, mut options: GateOptions) -> Result<Self> {
        options.place = Place::resolved(options.place);
        match source {
            #[cfg(feature = "config")]
            GateSource::File(path) => {
                let watch = Watch::new(&path, options.watch, Loader::new(&options));
                Self::of_rules(watch.load()?, Some(Box::new(watch)), &options)
            }
            _ if options.watch => Err(Error::config("watch needs a gate that was made from a file")),
            #[cfg(feature = "config")]
            GateSource::Yaml(text) => {
                Self::of_rules(Loader::new(&options).load_text(&text, Origin::Text)?, None, &options)
            }
            #[cfg(feature = "config")]
            GateSource::Value(value) => Self::of_rules(Loader::new(&options).load_value(&value)?, None, &options),
            GateSource::Policies(policies) => Self::of_policies(policies, &options),
        }
    }
}
