//! Policies, as plain values: how much is allowed, to whom, and what a refusal says.

pub(crate) mod cost;
pub(crate) mod definition;
pub(crate) mod duration;
pub(crate) mod fields;
pub(crate) mod key;
pub(crate) mod rate;
mod requests;
pub(crate) mod settings;

pub use cost::Cost;
pub use definition::Policy;
pub use duration::parse_duration;
pub use fields::KeyBy;
pub use key::Key;
pub use rate::IntoPolicies;
pub use settings::PolicySettings;
