//! Limits on keys: which counter a policy gets, what happens in an outage, and the answers that callers see.

pub(crate) mod answer;
pub(crate) mod changes;
pub(crate) mod charges;
pub(crate) mod decision;
pub(crate) mod enforcing;
pub(crate) mod engine;
pub(crate) mod hold;
pub(crate) mod limiter;
pub(crate) mod naming;
pub(crate) mod outage;
pub(crate) mod overriding;
pub(crate) mod period;
pub(crate) mod place;
pub(crate) mod queue;
pub(crate) mod reservation;
pub(crate) mod scope;
pub(crate) mod stack;
mod standing;
mod taking;

pub use decision::{Decision, Status};
pub use hold::guard::Hold;
pub use limiter::{Limiter, LimiterOptions};
pub use naming::Naming;
pub use outage::OnStoreError;
pub use overriding::Override;
pub use period::PeriodLimit;
pub use place::Place;
pub use queue::options::WaitOptions;
pub use reservation::Reservation;
pub use scope::{advance_all, reset_all};
