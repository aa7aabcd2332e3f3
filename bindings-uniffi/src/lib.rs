//! The core's types for uniffi. Numbers are signed, as the JVM's are, and checked on the way in.

mod call;
mod gate;
mod limiter;
mod passage;
mod policy;
mod store;
mod values;

uniffi::setup_scaffolding!();
