//! The server that a queue is for, as its callers and its sender both see it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use redis::Value;

use crate::base::error::Result;
use crate::store::operation::Outcomes;
use crate::store::redis::breaker::Breaker;
use crate::store::redis::connection::spares::Spares;
use crate::store::redis::topology::directory::{Directory, Location};
use crate::store::redis::transaction::{Codec, Transaction};

pub struct Target {
    pub location: Location,
    pub directory: Arc<Directory>,
    pub codec: Arc<Codec>,
    /// How long it may owe a reply and say nothing.
    pub timeout: Duration,
    pub breaker: Breaker,
    pub spares: Arc<Spares>,
    /// Set by each reply, so that an idle process leaves its sentinels alone.
    pub(super) was_used: AtomicBool,
}

impl Target {
    pub fn new(location: Location, directory: Arc<Directory>, codec: Arc<Codec>, timeout: Duration) -> Self {
        let breaker = Breaker::new(match &location {
            Location::Url => directory.connector.endpoint().to_string(),
            Location::Node(address) => address.to_string(),
        });
        let spares = Spares::new(directory.probe_key(&Location::Url));
        Self { location, directory, codec, timeout, breaker, spares, was_used: AtomicBool::new(false) }
    }

    /// Opens the reply to a call that was `sent` then. The result reads each transaction's share, in their order.
    pub fn receive<'a>(&'a self, value: &'a Value, sent: Instant) -> impl FnMut(&Transaction) -> Result<Outcomes> {
        self.was_used.store(true, Relaxed);
        let mut share_of = self.codec.decode(value, sent);
        move |transaction| share_of(transaction).inspect_err(|error| self.breaker.complain(error))
    }
}
