//! The builders of a policy that concern HTTP: which requests it counts, for whom, and what a refusal says.

use std::ops::RangeInclusive;

use super::definition::Policy;
use super::fields::{KeyBy, Methods, parse_network};
use crate::algorithm::Algorithm;
use crate::algorithm::quota::LONGEST_LOG;
use crate::base::error::{Error, Result};
use crate::base::range;
use crate::base::text::quote;

const STATUSES: RangeInclusive<u16> = 100..=599;

impl Policy {
    /// What tells one HTTP client from another. Unset, it is the app's own key or else the IP.
    pub fn key_by(mut self, key_by: KeyBy) -> Self {
        self.key_by = Some(key_by);
        self
    }

    /// Where the key is read from the request, and so could be invented: how many allowances one address
    /// gets across all its keys. It is 10 unless set. `None` lifts it, for keys that are verified upstream.
    pub fn address_ceiling(mut self, allowances: Option<u64>) -> Result<Self> {
        self.address_ceiling = allowances.map(|count| range::units("address_ceiling", 1, count)).transpose()?;
        Ok(self)
    }

    /// The body of a 429. A JSON object or array is sent as JSON.
    pub fn message(mut self, message: &str) -> Self {
        self.refusal.set_message(message);
        self
    }

    /// Adds headers to a 429.
    pub fn headers<N: AsRef<str>, V: AsRef<str>>(mut self, headers: impl IntoIterator<Item = (N, V)>) -> Result<Self> {
        for (name, value) in headers {
            self.refusal.add_header(name.as_ref(), value.as_ref())?;
        }
        Ok(self)
    }

    /// Applies the policy only to these HTTP methods. HEAD counts as GET.
    pub fn methods(mut self, methods: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        self.methods = Methods::parse(methods)?;
        Ok(self)
    }

    /// Lifts the policy for HTTP clients in these networks, such as `10.0.0.0/8`.
    pub fn exempt_networks(mut self, networks: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        self.exempt_networks =
            networks.into_iter().map(|it| parse_network("exempt_networks", it.as_ref())).collect::<Result<_>>()?;
        Ok(self)
    }

    /// Counts only failed HTTP requests: each is charged first, and refunded if its status is in
    /// `success` or the handler says that it succeeded. With [`block_for`](Self::block_for), a success also
    /// lifts a lockout that it helped to cause while it was in flight.
    ///
    /// ```
    /// # use std::time::Duration;
    /// let login = ratewell::Policy::fixed_window(5, Duration::from_secs(900))?.count_failures(200..400)?;
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    pub fn count_failures(self, success: impl IntoIterator<Item = u64>) -> Result<Self> {
        self.success(success.into_iter().map(|status| status.to_string()))
    }

    /// As [`count_failures`](Self::count_failures), from text: statuses (`204`), classes (`2xx`) and
    /// ranges (`200-299`, with both ends).
    pub fn success(mut self, success: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        if self.quota.holds_slots() {
            return Err(Error::config("a concurrent policy cannot count failures, as every slot is given back"));
        }
        let mut statuses = std::collections::BTreeSet::new();
        for item in success {
            statuses.extend(parse_statuses(item.as_ref())?);
        }
        self.success = Some(statuses.into_iter().collect());
        Ok(self.with_quota_in_step())
    }

    /// The policy that holds one address to its ceiling: this one with so many times the room, and no block.
    pub(crate) fn ceiling(&self) -> Option<Self> {
        let (times, mut ceiling) = (self.address_ceiling?, self.clone());
        let quota = &mut ceiling.quota;
        if quota.algorithm == Algorithm::SlidingLog && quota.limit.saturating_mul(times) > LONGEST_LOG {
            quota.algorithm = Algorithm::SlidingWindow;
        }
        let largest = if quota.keeps_entries() { LONGEST_LOG } else { range::MAX_UNITS };
        [quota.limit, quota.capacity] =
            [quota.limit, quota.capacity].map(|units| units.saturating_mul(times).min(largest));
        Some(Self { block_for: 0, address_ceiling: None, ..ceiling }.with_quota_in_step())
    }
}

fn parse_statuses(text: &str) -> Result<RangeInclusive<u16>> {
    let lower = text.trim().to_ascii_lowercase();
    let (first, last) = lower.split_once('-').unwrap_or((&lower, &lower));
    let status = |end: &str, rest: &str| {
        let digits =
            end.trim().strip_suffix("xx").map_or_else(|| end.trim().to_owned(), |class| format!("{class}{rest}"));
        digits.parse().ok().filter(|status| STATUSES.contains(status))
    };
    match (status(first, "00"), status(last, "99")) {
        (Some(first), Some(last)) if first <= last => Ok(first..=last),
        _ => Err(Error::config(format!(
            "success must list HTTP statuses from 100 to 599, classes such as 2xx or ranges such as 200-299, not {}",
            quote(text)
        ))),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[test]
    fn success_takes_statuses_classes_and_ranges() {
        for (text, statuses) in
            [("204", 204..=204), (" 2XX", 200..=299), ("301 - 303", 301..=303), ("2xx-3xx", 200..=399)]
        {
            assert_eq!(parse_statuses(text).unwrap(), statuses);
        }
        for text in ["", "ok", "99", "600", "6xx", "xx", "20x", "20xx", "299-200", "200-", "-200", "200.5"] {
            assert!(parse_statuses(text).unwrap_err().to_string().contains("2xx"), "{text}");
        }
    }

    #[test]
    fn a_ceiling_has_more_room_and_never_blocks() {
        let policy = Policy::token_bucket(5, MINUTE).unwrap().burst(2).unwrap().block_for(MINUTE).unwrap();
        assert_eq!(policy.ceiling().unwrap().to_string(), "token-bucket 50/minute, burst 20");
        assert!(policy.address_ceiling(None).unwrap().ceiling().is_none());
        let log = Policy::sliding_log(5000, MINUTE).unwrap();
        assert_eq!(log.ceiling().unwrap().to_string(), "sliding-window 50000/minute");
    }
}
