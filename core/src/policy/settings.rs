//! A policy as plain data: to read it, to compare it, and to make it again.

use std::time::Duration;

use super::definition::Policy;
use super::fields::{KeyBy, Refusal};
use super::rate::IntoPolicies;
use crate::algorithm::Algorithm;
use crate::base::error::{Error, Result};
use crate::base::text::choose;

/// All that a [`Policy`] was given. Change a field and convert it back for a policy that differs in that.
///
/// ```
/// # use ratewell::Policy;
/// let mut settings = Policy::parse("100/minute")?[0].settings();
/// assert_eq!((settings.algorithm.as_str(), settings.limit), ("fixed-window", 100));
/// settings.limit = 500;
/// assert_eq!(Policy::try_from(settings)?, Policy::parse("500/minute")?[0]);
/// # Ok::<(), ratewell::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "bridge", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct PolicySettings {
    /// As a config spells it, such as `token-bucket`. A calendar is a `fixed-window`.
    pub algorithm: String,
    /// The units in one window, or the slots.
    pub limit: u64,
    /// `None` for a calendar and for slots.
    pub window: Option<Duration>,
    /// `day`, `week` or `month`, for a calendar.
    pub calendar: Option<String>,
    /// For slots.
    pub lease: Option<Duration>,
    /// Whether windows end on round times, as a calendar's do.
    pub aligned: bool,
    /// The zone of those times, if not the system's.
    pub timezone: Option<String>,
    /// A token bucket's capacity, if not the limit.
    pub burst: Option<u64>,
    /// See [`Policy::named`].
    pub name: Option<String>,
    /// See [`KeyBy::parse`].
    pub key_type: Option<String>,
    /// The header of a `header` key.
    pub key_header: Option<String>,
    /// See [`Policy::address_ceiling`].
    pub address_ceiling: Option<u64>,
    /// The body of a 429, if not the usual one.
    pub message: Option<String>,
    /// See [`Policy::headers`].
    pub headers: Vec<(String, String)>,
    /// See [`Policy::cost`].
    pub cost: u64,
    /// Empty for all of them.
    pub methods: Vec<String>,
    /// See [`Policy::exempt_networks`].
    pub exempt_networks: Vec<String>,
    /// See [`Policy::max_delay`].
    pub max_delay: Option<Duration>,
    /// See [`Policy::block_for`].
    pub block_for: Option<Duration>,
    /// Set if only failures count: the statuses that are not failures.
    pub success: Option<Vec<u16>>,
    /// See [`Policy::shadow`].
    pub shadow: bool,
    /// See [`Policy::prefetch`].
    pub prefetch: bool,
}

impl Policy {
    /// A fixed window for each rate in `text`.
    ///
    /// ```
    /// assert_eq!(ratewell::Policy::parse("100/day; 5/minute")?.len(), 2);
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config) if the text is empty, malformed or out of range.
    pub fn parse(text: &str) -> Result<Vec<Self>> {
        text.into_policies()
    }

    /// All that the policy was given.
    pub fn settings(&self) -> PolicySettings {
        let (quota, calendar) = (&self.quota, self.calendar_unit());
        let span = Duration::from_micros(quota.window);
        let (key_type, key_header) = match &self.key_by {
            Some(KeyBy::Header(name)) => (Some("header".to_owned()), Some(name.clone())),
            other => (other.as_ref().map(KeyBy::to_string), None),
        };
        PolicySettings {
            algorithm: quota.algorithm.name().to_owned(),
            limit: quota.limit,
            window: (calendar.is_none() && !quota.holds_slots()).then_some(span),
            calendar: calendar.map(|unit| unit.name().to_owned()),
            lease: quota.holds_slots().then_some(span),
            aligned: quota.alignment.is_some(),
            timezone: quota.alignment.as_ref().and_then(|alignment| alignment.zone_name.clone()),
            burst: (quota.capacity != quota.limit).then_some(quota.capacity),
            name: self.name.clone(),
            key_type,
            key_header,
            address_ceiling: self.address_ceiling,
            message: (self.refusal.body != Refusal::default().body).then(|| self.refusal.body.to_string()),
            headers: self.refusal.headers.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
            cost: self.cost,
            methods: self.methods.names(),
            exempt_networks: self.exempt_networks.iter().map(ToString::to_string).collect(),
            max_delay: self.max_delay.map(Duration::from_micros),
            block_for: (self.block_for > 0).then(|| Duration::from_micros(self.block_for)),
            success: self.success.clone(),
            shadow: self.shadow,
            prefetch: self.prefetch,
        }
    }
}

impl TryFrom<PolicySettings> for Policy {
    type Error = Error;

    fn try_from(settings: PolicySettings) -> Result<Self> {
        /// Applies a builder to a setting that is there.
        fn with<T>(policy: Policy, setting: Option<T>, build: impl Fn(Policy, T) -> Result<Policy>) -> Result<Policy> {
            setting.into_iter().try_fold(policy, build)
        }
        let public = Algorithm::ALL
            .iter()
            .filter(|algorithm| !matches!(algorithm, Algorithm::Period | Algorithm::Claims) && !algorithm.is_learned());
        let words: Vec<_> = public.map(|algorithm| (algorithm.name(), *algorithm)).collect();
        let (algorithm, timezone) = (choose("algorithm", &settings.algorithm, &words)?, settings.timezone.as_deref());
        let key_by = settings.key_type.map(|word| KeyBy::parse(&word, settings.key_header.as_deref())).transpose()?;

        let mut policy = match (algorithm, settings.calendar) {
            (Algorithm::FixedWindow, Some(unit)) => Self::calendar(settings.limit, unit.parse()?, timezone)?,
            (Algorithm::Concurrent, _) => Self::concurrent(settings.limit)?,
            _ => Self::new(algorithm, settings.limit, settings.window.unwrap_or_default())?,
        };
        policy = with(policy, settings.lease, Self::lease)?;
        policy = with(policy, settings.aligned.then_some(timezone), Self::align)?;
        policy = with(policy, settings.burst, Self::burst)?;
        policy = with(policy, settings.name.as_deref(), Self::named)?;
        policy = with(policy, settings.max_delay, Self::max_delay)?;
        policy = with(policy, settings.block_for, Self::block_for)?;
        policy = with(policy, settings.prefetch.then_some(()), |policy, ()| policy.prefetch())?;
        policy = with(policy, settings.success, |policy, success| {
            policy.count_failures(success.into_iter().map(u64::from))
        })?;
        Self { key_by, ..policy }
            .message(&settings.message.unwrap_or_default())
            .shadow(settings.shadow)
            .address_ceiling(settings.address_ceiling)?
            .headers(settings.headers)?
            .cost(settings.cost)?
            .methods(settings.methods)?
            .exempt_networks(settings.exempt_networks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::algorithm::CalendarUnit;

    #[test]
    fn a_policy_is_made_again_from_its_settings_and_equals_no_other() -> Result<()> {
        let minute = Duration::from_secs(60);
        let plain = || Policy::fixed_window(5, minute);
        let policies = [
            plain()?,
            Policy::fixed_window(0, minute)?,
            Policy::token_bucket(5, minute)?.burst(9)?,
            Policy::leaky_bucket(5, minute)?.max_delay(Duration::ZERO)?,
            Policy::sliding_log(5, minute)?,
            Policy::concurrent(5)?,
            Policy::concurrent(5)?.lease(minute)?,
            Policy::calendar(5, CalendarUnit::Month, Some("Asia/Seoul"))?,
            Policy::calendar(5, CalendarUnit::Month, None)?,
            plain()?.align(None)?,
            plain()?.align(Some("UTC"))?,
            plain()?.named("api")?,
            plain()?.key_by(KeyBy::Ip),
            plain()?.key_by(KeyBy::Header("X-Tenant".to_owned())),
            plain()?.address_ceiling(None)?,
            plain()?.message("{}"),
            plain()?.headers([("X-Why", "quota")])?,
            plain()?.cost(0)?,
            plain()?.methods(["post", "PUT"])?,
            plain()?.exempt_networks(["10.0.0.0/8"])?,
            plain()?.block_for(minute)?,
            plain()?.count_failures([])?,
            plain()?.success(["2xx"])?.block_for(minute)?,
            plain()?.shadow(true),
            plain()?.prefetch()?,
        ];
        for policy in &policies {
            let copy = Policy::try_from(policy.settings())?;
            assert_eq!(policies.iter().filter(|other| **other == copy).collect::<Vec<_>>(), [policy]);
        }
        Ok(())
    }
}
