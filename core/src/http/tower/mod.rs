//! A gate as a tower layer: `layer` has the app's callbacks, `service` takes a request along its passage, and
//! `body` ends that with the response.

mod body;
mod layer;
mod service;

pub use body::RateLimitBody;
pub use layer::RateLimitLayer;
pub use service::RateLimitService;
