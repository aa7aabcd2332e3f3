//! An upstream: making one, and what all its calls have in common.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use super::counters::Counters;
use super::keys::Keys;
use crate::base::clock::{self, Micros, SECOND};
use crate::base::error::{Error, Result};
use crate::base::lock;
use crate::base::per_process::PerProcess;
use crate::base::registry::Registry;
use crate::base::text::{number_digest, quote};
use crate::limit::limiter::Limiter;
use crate::limit::stack::{Draft, Stack};
use crate::policy::definition::{Policy, check_name};
use crate::store::handle::Store;
use crate::store::local::default;

const LONGEST_NAME: usize = 64;
/// Many calls meet one condition together, and one line is enough.
const QUIET_AFTER_WARNING: Micros = 60 * SECOND;

static KEYS: Registry<PerProcess<Mutex<Keys>>> = Registry::new();

/// The settings of an [`Upstream`]. Fill in the rest with `..Default::default()`.
#[derive(Clone, Debug)]
pub struct UpstreamOptions {
    /// Limits of your own, which apply as well. One that is named `tokens` costs a call's tokens.
    pub limit: Vec<Policy>,
    /// Whether `limit` is for each key, and not for all calls together.
    pub limits_each_key: bool,
    /// Where to keep what is learned. Without one, it is shared by the workers of this server.
    pub store: Option<Store>,
    /// How often a refused call may be sent again: 2 unless set. See [`Turn::should_retry`](crate::Turn::should_retry).
    pub retries: u32,
    /// The longest that a call waits for its turns, unless its own options say.
    pub timeout: Option<Duration>,
}

impl Default for UpstreamOptions {
    fn default() -> Self {
        Self { limit: Vec::new(), limits_each_key: false, store: None, retries: 2, timeout: None }
    }
}

/// Somebody else's API. It learns the provider's limits from its answers, and paces calls to them.
///
/// What it learns is in the store under its name, so all upstreams of that name share it, in any language.
///
/// ```
/// let api = ratewell::Upstream::new("github")?;
/// let turn = api.turn("api.github.com", 1, None)?;
/// // Send the request, and show the turn its response.
/// turn.observe(200, [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "600")]);
///
/// let next = api.turn("api.github.com", 1, std::time::Duration::from_secs(30));
/// assert_eq!(next.unwrap_err().kind(), ratewell::ErrorKind::DeadlineExceeded);
/// # Ok::<(), ratewell::Error>(())
/// ```
#[derive(Clone)]
pub struct Upstream(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub counters: Counters,
    /// The app's own limit.
    pub given: Stack,
    /// For calls that cost no tokens, and for those that do. Both start with the pace, and then the allowances.
    pub limiters: [Limiter; 2],
    pub options: UpstreamOptions,
    /// Upstreams of one name have them in common, so one may be made for each call.
    keys: Arc<PerProcess<Mutex<Keys>>>,
    quiet_until: [AtomicU64; 2],
}

#[derive(Clone, Copy)]
pub(super) enum Warning {
    LongPause,
    ManyKeys,
}

impl Upstream {
    /// One that needs no settings.
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config), if the name is blank or over 64 bytes.
    pub fn new(name: &str) -> Result<Self> {
        Self::with_options(name, UpstreamOptions::default())
    }

    /// One with a store, a limit of your own or other settings.
    ///
    /// # Errors
    /// As [`new`](Self::new); also if two of the policies would share a counter, or one has the upstream's name.
    pub fn with_options(name: &str, options: UpstreamOptions) -> Result<Self> {
        check_name(name, LONGEST_NAME)?;
        let counters = Counters::of(name);
        let given =
            Draft { endpoint: Some(&format!("{name} limit")), policies: options.limit.clone(), ..Draft::default() }
                .finish()?;
        if let Some(twin) = given.iter().find(|given| counters.all().any(|own| own.label == given.label)) {
            return Err(Error::config(format!(
                "the policy {} needs another name than its upstream's",
                quote(&twin.label)
            )));
        }
        let store = options.store.clone().unwrap_or_else(default::store);
        let limiter = |own| Limiter::of_stack(counters.all().take(own).chain(&given).cloned().collect(), store.clone());
        let (limiters, quiet_until) = ([limiter(2), limiter(5)], Default::default());
        let digest = number_digest(name);
        let keys = KEYS.get(digest).unwrap_or_else(|| KEYS.get_or_insert(digest, Arc::default(), |_| true));
        Ok(Self(Arc::new(Shared { counters, given, limiters, options, keys, quiet_until })))
    }

    /// What it goes by in the store and the metrics.
    pub fn name(&self) -> &str {
        &self.0.counters.pace.label
    }

    /// The store that keeps what it learns.
    pub fn store(&self) -> &Store {
        self.0.limiters[0].store()
    }

    /// Forgets what this process alone has learned, and gives the keys that it has made.
    pub(crate) fn forget_keys(&self) -> Vec<String> {
        std::mem::take(&mut *self.keys()).into_all()
    }

    pub(super) fn keys(&self) -> MutexGuard<'_, Keys> {
        lock(self.0.keys.get_or_init(Mutex::default))
    }

    /// The Unix time.
    pub(super) fn now(&self) -> Micros {
        clock::now(self.store().clock())
    }

    pub(super) fn warn(&self, warning: Warning, message: fmt::Arguments<'_>) {
        let (now, quiet_until) = (self.now(), &self.0.quiet_until[warning as usize]);
        if quiet_until.try_update(Relaxed, Relaxed, |until| (now >= until).then_some(now + QUIET_AFTER_WARNING)).is_ok()
        {
            tracing::warn!("upstream {}: {message}", quote(self.name()));
        }
    }
}

impl fmt::Debug for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Upstream({:?})", self.name())
    }
}
