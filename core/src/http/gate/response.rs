//! The headers that tell a client where it stands.

use std::str::FromStr;

use percent_encoding::{CONTROLS, utf8_percent_encode};
use smol_str::{SmolStr, format_smolstr};

use crate::base::clock::{Micros, SECOND, system_now};
use crate::base::error::{Error, Result};
use crate::base::text::choose;
use crate::limit::answer::Answer;
use crate::limit::decision::Decision;
use crate::policy::fields::Refusal;
use crate::store::counter::Counter;
use crate::store::handle::Store;

/// A response header's name and value, both ASCII.
type Header = (SmolStr, SmolStr);
pub(crate) type Headers = Vec<Header>;

/// The headers of the default style.
pub const COUNT_HEADERS: [&str; 3] = ["X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset"];

/// Which headers describe the limit. `Retry-After` is sent with all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum HeaderStyle {
    /// `X-RateLimit-Limit`, `X-RateLimit-Remaining` and `X-RateLimit-Reset`.
    #[default]
    XRateLimit,
    /// `RateLimit-Policy` and `RateLimit`, as in draft 10 of the IETF's proposal.
    Draft10,
    /// `RateLimit-Limit`, `RateLimit-Remaining`, `RateLimit-Reset` and `RateLimit-Policy`, as in its draft 6.
    Draft6,
    /// Those of [`XRateLimit`](Self::XRateLimit) and of [`Draft10`](Self::Draft10).
    Both,
    /// No header.
    None,
}

impl HeaderStyle {
    pub(crate) const WORDS: [(&str, Self); 5] = [
        ("x-ratelimit", Self::XRateLimit),
        ("draft-6", Self::Draft6),
        ("draft-10", Self::Draft10),
        ("both", Self::Both),
        ("none", Self::None),
    ];
}

impl FromStr for HeaderStyle {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        choose("header_style", word, &Self::WORDS)
    }
}

/// The values of the [`COUNT_HEADERS`] for a decision that was made at `now`.
pub(crate) fn counts(decision: &Decision, now: Micros) -> [u64; 3] {
    [decision.limit, decision.remaining, now.saturating_add(wait(decision)).div_ceil(SECOND)]
}

pub(crate) fn count_headers(counts: [u64; 3]) -> Headers {
    // A refusal has two more.
    let mut headers = Headers::with_capacity(5);
    headers.extend(COUNT_HEADERS.into_iter().zip(counts).map(|(name, count)| number(name, count)));
    headers
}

fn wait(decision: &Decision) -> Micros {
    decision.retry_after.filter(|_| !decision.allowed()).unwrap_or(decision.reset_after)
}

/// The headers of a response, refused or not, for a `decision` on the operation at `index`.
pub(crate) fn describe(
    style: HeaderStyle,
    answer: &Answer<'_>,
    (index, decision): (usize, &Decision),
    counts: [u64; 3],
) -> Headers {
    let has_counts = matches!(style, HeaderStyle::XRateLimit | HeaderStyle::Both);
    let mut headers = if has_counts { count_headers(counts) } else { Headers::new() };
    let policies = |describe: fn(&Counter) -> String| {
        let counters = answer.operations.iter().map(|operation| &operation.counter);
        let enforced = counters.filter(|it| !it.policy.shadow && (!it.is_auxiliary() || it.label == decision.policy));
        (SmolStr::new_static("RateLimit-Policy"), enforced.map(|it| describe(it)).collect::<Vec<_>>().join(",").into())
    };
    if style == HeaderStyle::Draft6 {
        headers.push(policies(|counter| format!("{}{}", counter.quota().limit, window(counter))));
        headers.push(number("RateLimit-Limit", decision.limit));
        headers.push(number("RateLimit-Remaining", decision.remaining));
        headers.push(number("RateLimit-Reset", wait(decision).div_ceil(SECOND)));
    }
    if matches!(style, HeaderStyle::Draft10 | HeaderStyle::Both) {
        headers.push(policies(|counter| {
            let unit = if counter.quota().holds_slots() { r#";qu="concurrent-requests""# } else { "" };
            format!("{};q={}{unit}{}", field_string(&counter.label), counter.quota().limit, window(counter))
        }));
        // The draft's `t` is the time until there is more quota, not until all of it is back.
        let more_after = || answer.outcomes[index].more_after(answer.operations[index].counter.quota());
        let wait = decision.retry_after.filter(|_| !decision.allowed()).unwrap_or_else(more_after);
        let state =
            format_smolstr!("{};r={};t={}", field_string(&decision.policy), decision.remaining, wait.div_ceil(SECOND));
        headers.push((SmolStr::new_static("RateLimit"), state));
    }
    headers
}

/// The drafts' parameter has whole seconds only, and a rounded window would misstate the rate.
fn window(counter: &Counter) -> String {
    let quota = counter.quota();
    let is_stated = quota.window.is_multiple_of(SECOND) && !quota.holds_slots();
    if is_stated { format!(";w={}", quota.window / SECOND) } else { String::new() }
}

/// The Unix time of an outcome of `store`. A local store's own clock does not follow a step of the system's.
pub(crate) fn unix_time(store: &Store, now: Micros) -> Micros {
    let system = store.clock().map_or_else(system_now, |_| now);
    if system.abs_diff(now) < SECOND { now } else { system }
}

/// Adds what only a refusal has. The policy's own headers win over ours of the same name.
pub(crate) fn add_refusal(headers: &mut Headers, decision: &Decision, refusal: &Refusal) {
    if let Some(wait) = decision.retry_after {
        headers.push(number("Retry-After", wait.div_ceil(SECOND).max(1)));
    }
    headers.push((SmolStr::new_static("Content-Type"), SmolStr::new_static(refusal.content_type)));
    if !refusal.headers.is_empty() {
        headers.retain(|(name, _)| !refusal.headers.iter().any(|(own, _)| own.eq_ignore_ascii_case(name)));
        headers.extend(refusal.headers.iter().cloned());
    }
}

fn number(name: &'static str, value: u64) -> Header {
    (SmolStr::new_static(name), SmolStr::new(itoa::Buffer::new().format(value)))
}

/// An RFC 9651 string, which can hold printable ASCII only.
fn field_string(text: &str) -> String {
    format!("\"{}\"", utf8_percent_encode(text, CONTROLS).to_string().replace('\\', "\\\\").replace('"', "\\\""))
}
