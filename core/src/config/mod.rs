//! From YAML, or a mapping, to a gate's rules: `document` is the file's shape, `value` reads what
//! people type, and `policy`, `routes` and `settings` give it meaning.

#[cfg(feature = "config")]
mod document;
#[cfg(feature = "config")]
mod environment;
#[cfg(feature = "schema")]
mod forms;
#[cfg(feature = "config")]
mod load;
#[cfg(feature = "config")]
mod mapping;
#[cfg(feature = "config")]
mod pattern;
#[cfg(feature = "config")]
mod policy;
#[cfg(feature = "config")]
mod routes;
#[cfg(feature = "schema")]
mod schema;
#[cfg(feature = "config")]
mod scope;
#[cfg(feature = "config")]
mod settings;
mod source;
#[cfg(feature = "config")]
mod strays;
#[cfg(feature = "config")]
mod value;
#[cfg(feature = "config")]
mod watch;
#[cfg(feature = "config")]
mod words;

#[cfg(feature = "config")]
pub use mapping::ConfigValue;
#[cfg(feature = "schema")]
pub use schema::config_schema;
pub use source::GateSource;
