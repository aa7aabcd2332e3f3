//! The config's JSON Schema.

use schemars::generate::SchemaSettings;

use super::document::Document;

/// The JSON Schema of a config, as JSON text. It is of draft 7, because editors know that best.
///
/// ```
/// assert!(ratewell::config_schema().contains("rate_limit"));
/// ```
#[must_use]
pub fn config_schema() -> String {
    format!("{:#}", SchemaSettings::draft07().into_generator().into_root_schema_for::<Document>().to_value())
}
