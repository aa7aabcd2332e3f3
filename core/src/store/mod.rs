//! Where state lives. A store gives atomicity and expiry; the arithmetic is `algorithm`'s.

mod memory;
#[cfg(feature = "redis")]
pub(crate) mod redis;
mod shared;
pub(crate) mod table;
pub(crate) mod workers;

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

#[cfg(feature = "redis")]
pub use self::redis::{RedisOptions, RedisStore};
pub use memory::{MemoryOptions, MemoryStore};
pub use shared::SharedStore;

use crate::algorithm::{Action, Outcome, Quota};
use crate::clock::ManualClock;
use crate::{Call, Result, text};

/// The family of keys that one policy counts in.
#[derive(Clone, Debug)]
pub(crate) struct Counter {
    pub id: String,
    pub digest: u128,
    pub quota: Quota,
}

impl Counter {
    pub(crate) fn new(id: String, quota: Quota) -> Self {
        Self { digest: u128::from_le_bytes(text::digest(id.as_bytes())), id, quota }
    }
}

/// One action on one key. A store applies a list of them, all or nothing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Op<'a> {
    pub counter: &'a Counter,
    pub key: &'a str,
    pub action: Action,
}

pub(crate) type Outcomes = SmallVec<[Outcome; 2]>;

/// Any store. Converts from a [`MemoryStore`], a [`SharedStore`] or a `RedisStore`, or from a
/// reference to one. Clones share their state.
#[derive(Clone)]
pub struct Store(pub(crate) Kind);

#[derive(Clone)]
pub(crate) enum Kind {
    Memory(MemoryStore),
    Shared(SharedStore),
    Workers(Arc<workers::WorkerStore>),
    #[cfg(feature = "redis")]
    Redis(RedisStore),
}

/// A store on this host, which answers at once.
#[derive(Clone, Copy)]
pub(crate) struct Local<'a> {
    table: &'a table::Table,
    /// Keeps the limiters that share a server's table apart.
    scope: u128,
    clock: Option<&'a ManualClock>,
}

impl Local<'_> {
    #[inline(always)]
    pub(crate) fn apply_one(self, op: &Op<'_>) -> Result<Outcome> {
        self.table.apply_one(self.scope, op, self.clock)
    }

    pub(crate) fn apply(self, ops: &[Op<'_>]) -> Result<Outcomes> {
        match ops {
            [op] => Ok(smallvec::smallvec![self.apply_one(op)?]),
            _ => self.table.apply(self.scope, ops, self.clock),
        }
    }
}

/// How a store is reached.
pub(crate) enum Reach<'a> {
    Local(Result<Local<'a>>),
    #[cfg(feature = "redis")]
    Remote(&'a RedisStore),
}

impl Store {
    /// Checks that the store can count, now. An app may call it at start-up.
    pub fn ping(&self) -> Call<()> {
        match self.reach() {
            Reach::Local(local) => Call::ready(local.map(drop)),
            #[cfg(feature = "redis")]
            Reach::Remote(redis) => Call::remote(redis.prepare_ping(), |reply| reply.map(drop)),
        }
    }

    /// Whether calls wait on the network.
    pub fn is_remote(&self) -> bool {
        !matches!(self.0, Kind::Memory(_) | Kind::Shared(_) | Kind::Workers(_))
    }

    #[inline(always)]
    pub(crate) fn reach(&self) -> Reach<'_> {
        match &self.0 {
            Kind::Memory(store) => Reach::Local(store.local()),
            Kind::Shared(store) => Reach::Local(Ok(store.local())),
            Kind::Workers(store) => Reach::Local(store.local()),
            #[cfg(feature = "redis")]
            Kind::Redis(store) => Reach::Remote(store),
        }
    }

    /// Where this process counts while the store is failing.
    pub(crate) fn fallback(&self) -> &MemoryStore {
        match &self.0 {
            Kind::Memory(store) => store,
            Kind::Shared(store) => store.fallback(),
            Kind::Workers(store) => &store.private,
            #[cfg(feature = "redis")]
            Kind::Redis(store) => store.fallback(),
        }
    }

    pub(crate) fn clock(&self) -> Option<&ManualClock> {
        self.fallback().clock()
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Memory(store) => store.fmt(f),
            Kind::Shared(store) => store.fmt(f),
            Kind::Workers(_) => f.write_str("Store(default)"),
            #[cfg(feature = "redis")]
            Kind::Redis(store) => store.fmt(f),
        }
    }
}

macro_rules! store_from {
    ($type:ty, $kind:path) => {
        impl From<$type> for Store {
            fn from(store: $type) -> Self {
                Self($kind(store))
            }
        }

        impl From<&$type> for Store {
            fn from(store: &$type) -> Self {
                store.clone().into()
            }
        }
    };
}

store_from!(MemoryStore, Kind::Memory);
store_from!(SharedStore, Kind::Shared);
#[cfg(feature = "redis")]
store_from!(RedisStore, Kind::Redis);

impl From<&Store> for Store {
    fn from(store: &Store) -> Self {
        store.clone()
    }
}
