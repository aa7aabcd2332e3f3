//! Limits on keys: which counter a policy gets, what happens in an outage, and the answers that callers see.

pub(crate) mod answer;
pub(crate) mod counter_id;
pub(crate) mod decision;
pub(crate) mod engine;
pub(crate) mod limiter;
pub(crate) mod outage;
pub(crate) mod pacing;
pub(crate) mod period;
pub(crate) mod reservation;

pub use decision::{Decision, Status};
pub use limiter::Limiter;
pub use outage::OnStoreError;
pub use period::PeriodLimit;
pub use reservation::Reservation;
