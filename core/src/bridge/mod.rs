//! What only the language bindings need. It is not part of the crate's stable interface.
//!
//! A binding waits in its own language's way, so it starts each operation as a [`Call`].

mod calls;
#[cfg_attr(not(unix), path = "no_event_loop.rs")]
mod event_loop;
mod inbox;
mod log;
mod values;

pub use calls::*;
pub use event_loop::EventLoop;
pub use inbox::Inbox;
pub use log::*;
pub use values::*;

pub use crate::base::per_process::PerProcess;
pub use crate::base::range::{burst, priority, seconds, timeout, whole};
pub use crate::http::client::advice::{Language, set_language};
pub use crate::http::client::client_ip::forwarding_headers;
pub use crate::http::gate::plan::Term;
pub use crate::http::gate::response::COUNT_HEADERS;
pub use crate::http::gate::verdict::refusal_status;
pub use crate::limit::queue::waiter::{Wait, Waiter};
pub use crate::os::family::*;
pub use crate::policy::duration::parse_seconds;
pub use crate::policy::settings::{policy_from_json, policy_to_json};
pub use crate::store::call::{Call, Pending, Ticket};
pub use crate::upstream::call::Outgoing;
