//! What an operator asks of limits: what they are, why a request meets them, what they would have done, and
//! whom they are refusing.

mod client;
mod client_keys;
mod describe;
mod explain;
mod inspector;
mod named_client;
mod outside;
mod rehearsal;
mod rename;
pub(crate) mod selection;
pub(crate) mod standing;
mod top;
mod upstreams;
mod watched;

pub use describe::{PolicySummary, RouteSummary, RulesSummary};
pub use explain::Explanation;
pub use inspector::{Inspector, RunningServer};
pub use rehearsal::{Played, Rehearsal, Ruling};
pub use rename::{Renamed, StoredCounter};
pub use selection::Selection;
pub use standing::Standing;
pub use upstreams::{LearnedLimit, UpstreamStanding};
