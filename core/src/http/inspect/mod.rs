//! What an operator asks of limits: what they are, why a request meets them, and what they would have done.

mod describe;
mod explain;
mod keys;
mod rehearsal;

pub use describe::{PolicySummary, RouteSummary, RulesSummary};
pub use explain::Explanation;
pub use keys::Errand;
pub use rehearsal::{Played, Rehearsal, Ruling};
