//! Serves a busy key's takes from a batch of units that the store has charged already.
//!
//! The layer wraps another backend, and asks nothing new of it. A batch is a second take that rides with a caller's,
//! in shadow, so that it cannot refuse the caller. What is left of it goes back as any take is undone, and so only
//! into its own window. Since units are charged before they are served, whatever goes wrong can only admit too little.
//!
//! | Module | Its job |
//! |---|---|
//! | `batch` | Units in hand, and for how long they may be served |
//! | `entry` | One key: how busy it is, and how large a batch that calls for |
//! | `cache` | One store's entries in one process, and the return of what is not used |
//! | `call` | A call that the cache cannot answer alone |

mod batch;
mod cache;
mod call;
mod entry;

use std::sync::Arc;

use self::cache::Cache;
use crate::algorithm::action::Action;
use crate::algorithm::registry::Algorithm;
use crate::base::clock::ManualClock;
use crate::base::per_process::PerProcess;
use crate::store::backend::{Backend, Reply};
use crate::store::call::Call;
use crate::store::operation::Operation;

pub(crate) struct Prefetching {
    inner: Arc<dyn Backend>,
    /// Stores with equal ones have the same keys.
    identity: Arc<str>,
    clock: Option<ManualClock>,
    /// A forked child starts with an empty one, for its parent goes on serving the batches that it had.
    cache: PerProcess<Arc<Cache>>,
}

/// Whether a batch of its key would be wrong afterwards. A policy that does not prefetch may share the key.
fn ends_batches(operation: &Operation<'_>) -> bool {
    matches!(operation.action, Action::Reset | Action::Block(_) | Action::Refund(_))
        && operation.counter.quota().algorithm == Algorithm::FixedWindow
}

impl Prefetching {
    pub(crate) fn new(inner: impl Backend, identity: &str, clock: Option<ManualClock>) -> Self {
        Self { inner: Arc::new(inner), identity: identity.into(), clock, cache: PerProcess::new() }
    }

    #[inline]
    fn pass_on(&self, operations: &[Operation<'_>], may_fall_back: bool) -> Call<Reply> {
        if !operations.iter().any(|operation| operation.counter.policy.prefetch) {
            return self.inner.apply(operations, may_fall_back);
        }
        let new_cache = || Cache::new(self.inner.clone(), self.identity.clone(), self.clock.clone());
        call::apply(self.cache.get_or_init(new_cache), operations, may_fall_back)
    }
}

impl Backend for Prefetching {
    fn apply(&self, operations: &[Operation<'_>], may_fall_back: bool) -> Call<Reply> {
        let settings = operations.iter().filter(|operation| ends_batches(operation));
        let settings: Vec<_> = settings.map(|setting| setting.with(setting.action)).collect();
        if settings.is_empty() || !cache::start_over(&self.identity, &settings, false) {
            return self.pass_on(operations, may_fall_back);
        }
        let identity = self.identity.clone();
        // A second time, for the batches that were fetched while it was on its way.
        self.pass_on(operations, may_fall_back).then(move |outcomes| {
            cache::start_over(&identity, &settings, true);
            outcomes
        })
    }
}
