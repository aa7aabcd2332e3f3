//! What an adapter does with a request.

use std::cmp::Ordering;
use std::fmt;
use std::iter::zip;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use smol_str::SmolStr;

use super::charges::RequestCharges;
use super::response::{self, COUNT_HEADERS, HeaderStyle, Headers};
use crate::base::clock::Micros;
use crate::base::error::Result;
use crate::limit::answer::{self, Answer};
use crate::limit::decision::{Decision, Status};
use crate::limit::engine::Engine;
use crate::policy::fields::Refusal;
use crate::store::call::Call;

/// A gate's answer: let the request through with these headers, or send this response.
#[derive(Clone, Default)]
#[must_use]
pub struct Verdict {
    /// `None` if no policy applies.
    decision: Option<Decision>,
    /// Under the policy that the decision describes.
    cost: u64,
    delay: Micros,
    /// The values of the headers, if those are just the [`COUNT_HEADERS`].
    counts: Option<[u64; 3]>,
    /// If there are `counts`, it is written only when it is asked for.
    text: OnceLock<Arc<Text>>,
    /// Kept if the response's status may change the charge, or it holds slots, and no passage sees to that.
    charges: Option<Arc<RequestCharges>>,
}

struct Text {
    headers: Headers,
    body: SmolStr,
}

impl Verdict {
    pub(crate) fn new(engine: &Engine, answer: &Answer<'_>, style: HeaderStyle) -> Self {
        if answer.pairs().all(|(take, outcome)| take.counter.is_auxiliary() && outcome.fits) {
            return Self::default();
        }
        let (index, decision) = answer::tightest(answer);
        let operation = &answer.operations[index];
        let policy = &operation.counter.policy;
        // With no count behind them the numbers would be made up, and a shadow is not the client's concern.
        let is_told = answer.source.has_counted() && !policy.shadow && !operation.counter.is_client();
        let told = is_told
            .then(|| response::counts(&decision, response::unix_time(&engine.store, answer.outcomes[index].now)));
        let counts = told.filter(|_| style == HeaderStyle::XRateLimit && decision.allowed());
        let (mut text, mut delay) = (OnceLock::new(), 0);
        if counts.is_none() {
            let mut body = SmolStr::default();
            let mut headers =
                told.map(|it| response::describe(style, answer, (index, &decision), it)).unwrap_or_default();
            if !decision.allowed() {
                let refusal = match decision.status {
                    Status::Unknown => {
                        &Refusal { body: SmolStr::new_static("Service Unavailable"), ..Refusal::default() }
                    }
                    _ => &policy.refusal,
                };
                response::add_refusal(&mut headers, &decision, refusal);
                body = refusal.body.clone();
            }
            text = Arc::new(Text { headers, body }).into();
        }
        if decision.allowed() && decision.delay > 0 {
            let smoothing =
                answer.decisions().zip(answer.operations).filter(|(_, it)| it.counter.policy.max_delay.is_some());
            delay = smoothing.map(|(decision, _)| decision.delay).max().unwrap_or(0);
        }
        log(answer);
        Self { decision: Some(decision), cost: operation.cost(), delay, counts, text, charges: None }
    }

    /// Whether the request goes on to its handler.
    pub fn allowed(&self) -> bool {
        self.decision().is_none_or(Decision::allowed)
    }

    /// 200 if allowed; else 429, or 503 if the store failed under [`OnStoreError::Deny`](crate::OnStoreError::Deny).
    pub fn status_code(&self) -> u16 {
        match self.decision().map(Decision::status) {
            Some(Status::OverQuota) => 429,
            Some(Status::Unknown) => 503,
            _ => 200,
        }
    }

    /// The status to send a refusal with, if the app has written it with `own`. It may choose any but a success, which
    /// is only its framework's default.
    pub fn status_for(&self, own: u16) -> u16 {
        refusal_status(own, self.status_code())
    }

    /// The headers to add to the handler's response, or all those of the refusal. They are ASCII.
    pub fn headers(&self) -> impl ExactSizeIterator<Item = (&str, &str)> + Clone {
        if let Some(counts) = self.counts {
            self.text.get_or_init(|| Arc::new(Text { headers: response::count_headers(counts), body: "".into() }));
        }
        self.written_headers().iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    fn written_headers(&self) -> &[(SmolStr, SmolStr)] {
        self.text.get().map_or(&[], |text| &text.headers)
    }

    /// Shows `visit` the headers that describe the limit, and so suit a response with any body.
    pub(crate) fn for_each_limit_header(&self, mut visit: impl FnMut(&str, &str)) {
        match self.counts {
            Some(counts) => zip(COUNT_HEADERS, counts).for_each(|(name, n)| visit(name, itoa::Buffer::new().format(n))),
            None => (self.headers().filter(|(name, _)| !name.eq_ignore_ascii_case("content-type")))
                .for_each(|(name, value)| visit(name, value)),
        }
    }

    /// What to add to `Access-Control-Expose-Headers`, so that a script from another origin can read its headers.
    pub fn exposed_headers(&self) -> String {
        let mut names = Vec::new();
        self.for_each_limit_header(|name, _| names.push(name.to_owned()));
        names.join(", ")
    }

    /// The refusal's body. Empty if allowed.
    pub fn body(&self) -> &str {
        self.text.get().map_or("", |text| &text.body)
    }

    /// `None` if no policy applies.
    pub fn decision(&self) -> Option<&Decision> {
        self.decision.as_ref()
    }

    /// How long to hold the request before its handler runs, under a policy with a `max_delay`.
    pub fn delay(&self) -> Duration {
        Duration::from_micros(self.delay)
    }

    /// Whether a policy counts only failures or holds a slot, so that [`settle`](Self::settle) has work to do.
    pub fn needs_settling(&self) -> bool {
        self.charges.is_some()
    }

    /// Refunds the policies that count only failures, if the request was a success: by the handler's
    /// word if it gave one, else by the response's status. It also releases any slots, as dropping the verdict does.
    ///
    /// # Errors
    /// A failure of the store is none, as a gate carries on without it.
    pub fn settle(&self, status: u16, succeeded: Option<bool>) -> Result<()> {
        self.begin_settle(status, succeeded).wait()
    }

    /// As [`settle`](Self::settle), without blocking.
    pub async fn settle_async(&self, status: u16, succeeded: Option<bool>) -> Result<()> {
        self.begin_settle(status, succeeded).wait_async().await
    }

    pub(crate) fn begin_settle(&self, status: u16, succeeded: Option<bool>) -> Call<()> {
        self.charges
            .as_ref()
            .map_or(Call::DONE, |charges| charges.respond(status, succeeded).followed_by(charges.release()))
    }

    pub(crate) fn with_charges(self, charges: Option<RequestCharges>) -> Self {
        Self { charges: charges.map(Arc::new), ..self }
    }

    pub(crate) fn counts(&self) -> Option<[u64; 3]> {
        self.counts
    }

    /// Of several gates' verdicts on one request, the greatest is shown. One that says nothing to the client is last.
    pub(crate) fn tightness(&self, other: &Self) -> Ordering {
        let (Some(a), Some(b)) = (&self.decision, &other.decision) else {
            return self.decision.is_some().cmp(&other.decision.is_some());
        };
        let is_silent = |it: &Self| it.counts.is_none() && it.written_headers().is_empty();
        is_silent(other).cmp(&is_silent(self)).then_with(|| answer::tightness((a, self.cost), (b, other.cost)))
    }
}

/// As [`Verdict::status_for`], for a binding that has only the verdict's numbers.
pub fn refusal_status(own: u16, usual: u16) -> u16 {
    if own < 300 { usual } else { own }
}

impl fmt::Debug for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verdict")
            .field("decision", &self.decision())
            .field("headers", &self.headers().collect::<Vec<_>>())
            .finish_non_exhaustive()
    }
}

/// Keys are hashed or are addresses, so they are safe to log. Refusals are routine, hence the levels.
fn log(answer: &Answer<'_>) {
    static HAS_MET_CEILING: AtomicBool = AtomicBool::new(false);
    for (operation, _) in answer.pairs().filter(|(_, outcome)| !outcome.fits) {
        match operation.counter.policy.shadow {
            false if operation.counter.is_ceiling() && !HAS_MET_CEILING.swap(true, Relaxed) => tracing::warn!(
                "{:?} refused {}, which has used up the allowances of too many keys or networks. If those are real clients behind one \
                 address, raise the policy's address_ceiling; if keys are verified upstream, set it to false",
                operation.counter.label,
                operation.key
            ),
            true => tracing::info!("shadow policy {:?} would refuse {}", operation.counter.label, operation.key),
            false => tracing::debug!("policy {:?} refused {}", operation.counter.label, operation.key),
        }
    }
}
