//! go-zero's `PeriodLimit`.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use crate::algorithm::Algorithm;
use crate::engine::{Engine, Step};
use crate::policy::Member;
use crate::text::bounded_key;
use crate::{Call, Command, Context, Cost, Decision, OnStoreError, Policy, Result, Status, Store, range};

/// At most `quota` takes of a key in each period, which starts at the key's first take.
///
/// On Redis it keeps go-zero's own counter at `key_prefix + key`, so Go services share the quota.
/// A store failure is an error, never a status.
///
/// ```
/// # use std::time::Duration;
/// use ratewell::{MemoryStore, PeriodLimit, Status};
///
/// let sms = PeriodLimit::new(Duration::from_secs(86_400), 1, MemoryStore::new(), "sms_limit")?;
/// assert_eq!(sms.take("user1")?, Status::HitQuota);
/// assert_eq!(sms.take("user1")?, Status::OverQuota);
/// # Ok::<(), ratewell::Error>(())
/// ```
#[derive(Clone)]
pub struct PeriodLimit {
    member: std::sync::Arc<Member>,
    key_prefix: String,
    engine: Engine,
}

impl PeriodLimit {
    /// go-zero's `NewPeriodLimit`.
    pub fn new(period: Duration, quota: u64, store: impl Into<Store>, key_prefix: &str) -> Result<Self> {
        range::span("period", period)?;
        let policy = Policy::new(Algorithm::Period, range::units("quota", 1, quota)?, period)?;
        let engine = Engine { store: store.into(), on_store_error: OnStoreError::Raise };
        Ok(Self::of(policy, key_prefix.to_owned(), engine))
    }

    /// Ends periods on multiples of the period in `timezone`, or in the system's zone.
    pub fn align(self, timezone: Option<&str>) -> Result<Self> {
        Ok(Self::of(self.member.policy.clone().align(timezone)?, self.key_prefix, self.engine))
    }

    fn of(policy: Policy, key_prefix: String, engine: Engine) -> Self {
        let label = if key_prefix.is_empty() { policy.rate() } else { key_prefix.clone() };
        // One counter for all, as on Redis, where nothing but the key tells two of these apart.
        Self { member: Member::new(policy, Algorithm::Period.name().to_owned(), &label), key_prefix, engine }
    }

    /// The store that it counts in.
    pub fn store(&self) -> &Store {
        &self.engine.store
    }

    /// Counts one take of `key`, whether or not it is over the quota.
    pub fn take(&self, key: &str) -> Result<Status> {
        self.begin_take(key).wait()
    }

    /// As [`take`](Self::take), but fails when `context` ends.
    pub fn take_ctx(&self, context: &Context, key: &str) -> Result<Status> {
        context.check()?;
        self.begin_take(key).wait_ctx(context)
    }

    /// As [`take`](Self::take), without blocking.
    pub async fn take_async(&self, key: &str) -> Result<Status> {
        self.begin_take(key).await
    }

    /// How `key` stands now. Counts nothing.
    pub fn peek(&self, key: &str) -> Result<Decision> {
        self.begin_peek(key).wait()
    }

    /// Makes `key` as new.
    pub fn reset(&self, key: &str) -> Result<Decision> {
        self.begin_reset(key).wait()
    }

    /// [`take`](Self::take) as a [`Call`].
    pub fn begin_take(&self, key: &str) -> Call<Status> {
        self.run(key, &Command::Take(Cost::Default)).map(|decision| decision.status())
    }

    /// [`peek`](Self::peek) as a [`Call`].
    pub fn begin_peek(&self, key: &str) -> Call<Decision> {
        self.run(key, &Command::Peek)
    }

    /// [`reset`](Self::reset) as a [`Call`].
    pub fn begin_reset(&self, key: &str) -> Call<Decision> {
        self.run(key, &Command::Reset)
    }

    fn run(&self, key: &str, command: &Command) -> Call<Decision> {
        let key = smol_str::format_smolstr!("{}{}", self.key_prefix, bounded_key(key));
        let step = Step {
            member: Cow::Borrowed(&self.member),
            key: Cow::Borrowed(&key),
            action: command.action_for(&self.member),
        };
        self.engine.run(smallvec::smallvec![step], |answer| answer.decision())
    }
}

impl fmt::Debug for PeriodLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PeriodLimit({}, key_prefix={:?})", self.member.policy.rate(), self.key_prefix)
    }
}
