//! Gates from each source of rules.

#[cfg(feature = "config")]
use std::path::{Path, PathBuf};

#[cfg(feature = "config")]
use super::load::Loader;
#[cfg(feature = "config")]
use super::scope::Origin;
#[cfg(feature = "config")]
use super::watch::Watch;
use crate::base::error::{Error, Result};
use crate::http::gate::Gate;
use crate::http::options::GateOptions;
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
    /// A config that was a mapping in the caller's language, as JSON text.
    #[cfg(feature = "config")]
    Mapping(String),
}

impl Gate {
    /// A gate from a YAML file.
    #[cfg(feature = "config")]
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        Self::with_options(GateSource::File(path.as_ref().to_owned()), GateOptions::default())
    }

    /// A gate from YAML text.
    #[cfg(feature = "config")]
    pub fn from_yaml(text: &str) -> Result<Self> {
        Self::with_options(GateSource::Yaml(text.to_owned()), GateOptions::default())
    }

    /// A gate from any source, with settings given in code.
    pub fn with_options(source: GateSource, options: GateOptions) -> Result<Self> {
        match source {
            #[cfg(feature = "config")]
            GateSource::File(path) => {
                let watch = Watch::new(&path, options.watch, Loader::new(options));
                Ok(Self::of_rules(watch.load()?, Some(Box::new(watch))))
            }
            _ if options.watch => Err(Error::config("watch needs a gate that was made from a file")),
            #[cfg(feature = "config")]
            GateSource::Yaml(text) => Ok(Self::of_rules(Loader::new(options).load(&text, Origin::Text)?, None)),
            #[cfg(feature = "config")]
            GateSource::Mapping(json) => Ok(Self::of_rules(Loader::new(options).load_mapping(&json)?, None)),
            GateSource::Policies(policies) => Self::of_policies(policies, &options),
        }
    }
}
