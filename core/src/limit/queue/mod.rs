//! The queue in which `wait`, `turn` and a `hold` with a timeout stand.
//!
//! Callers with the same limiter and keys share a [lane](lane), in a fair [order](order). A lane whose first caller
//! cannot go stands at the one [key](key) that it waits for, so that it holds up nobody who needs only its others.
//! The store is [asked](ask) when its last answer [forecasts](forecast) room, and otherwise a few times a second,
//! which also keeps up the process's claim against other processes.
//!
//! The [scheduler](scheduler) decides all that with no I/O. The [driver](driver) does what it says, on the callers'
//! threads and the timer's. So a [waiter](waiter) only sleeps until it is woken.

mod ask;
mod asking;
mod deadlines;
mod driver;
mod forecast;
mod granting;
mod key;
mod lane;
#[cfg(test)]
mod link_tests;
#[cfg(test)]
mod model_tests;
pub(crate) mod options;
mod order;
mod scheduler;
mod step;
pub(crate) mod waiter;
mod waiting;
