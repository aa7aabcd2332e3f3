//! What only the language bindings need. It is not part of the crate's stable interface.
//!
//! A binding waits in its own language's way, so it starts each operation as a [`Call`]. The `bridge` feature adds
//! only the parts that need more of other crates.

mod calls;
#[cfg(feature = "bridge")]
#[cfg_attr(not(unix), path = "no_event_loop.rs")]
mod event_loop;
mod inbox;
mod log;
mod values;

pub use calls::*;
#[cfg(feature = "bridge")]
pub use event_loop::EventLoop;
pub use inbox::Inbox;
pub use log::*;
pub use values::*;

pub use crate::base::per_process::PerProcess;
pub use crate::base::range::{burst, seconds, whole};
pub use crate::http::client::advice::{Language, set_language};
pub use crate::http::client::identity::extracted_headers;
pub use crate::http::gate::plan::Term;
pub use crate::http::gate::response::COUNT_HEADERS;
pub use crate::http::gate::verdict::refusal_status;
pub use crate::http::passage::row::PassageRow;
pub use crate::limit::queue::waiter::{Wait, Waiter};
pub use crate::os::family::{Role, declare_role};
pub use crate::policy::duration::parse_seconds;
pub use crate::store::call::{Call, Pending, Ticket};
pub use crate::upstream::call::Outgoing;
