//! The server that a queue is for.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crate::store::layers::breaker::Breaker;
use crate::store::redis::topology::directory::{Directory, Location};

pub struct ServerInfo {
    pub location: Location,
    pub directory: Arc<Directory>,
    pub breaker: Breaker,
    /// Set by each reply, so that an idle process leaves its sentinels alone.
    pub(super) was_used: AtomicBool,
    /// That has been logged.
    pub(super) is_evicting: AtomicBool,
}

impl ServerInfo {
    pub fn new(location: Location, directory: Arc<Directory>) -> Self {
        let breaker = Breaker::new(match &location {
            Location::Url => format!("Redis at {}", directory.connector.endpoint),
            Location::Node(address) => format!("Redis at {address}"),
        });
        Self { location, directory, breaker, was_used: false.into(), is_evicting: false.into() }
    }
}
