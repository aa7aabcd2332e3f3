//! What an adapter does with a request.

use std::cmp::Ordering;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use smol_str::SmolStr;

use super::charges::RequestCharges;
use super::response::{self, HeaderStyle, Headers};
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
    /// `None` if no policy applies. It is passed on and copied many times, so it stays where it was made.
    ruling: Option<Arc<Ruling>>,
    /// Kept if the response's status may change the charge, or it holds slots, and no passage sees to that.
    charges: Option<RequestCharges>,
}

struct Ruling {
    decision: Decision,
    /// Under the policy that the decision describes.
    cost: u64,
    /// Written when they are first asked for, if there are `counts`.
    headers: OnceLock<Headers>,
    /// The values of the headers, if those are just the [`COUNT_HEADERS`](response::COUNT_HEADERS).
    counts: Option<[u64; 3]>,
    body: SmolStr,
    delay: Micros,
}

impl Ruling {
    fn headers(&self) -> &Headers {
        self.headers.get_or_init(|| self.counts.map(response::count_headers).unwrap_or_default())
    }

    fn is_silent(&self) -> bool {
        self.counts.is_none() && self.headers().is_empty()
    }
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
        let (headers, mut body, mut delay) = (OnceLock::new(), SmolStr::default(), 0);
        if counts.is_none() {
            let mut all = told.map(|it| response::describe(style, answer, (index, &decision), it)).unwrap_or_default();
            if !decision.allowed() {
                let refusal = match decision.status {
                    Status::Unknown => {
                        &Refusal { body: SmolStr::new_static("Service Unavailable"), ..Refusal::default() }
                    }
                    _ => &policy.refusal,
                };
                response::add_refusal(&mut all, &decision, refusal);
                body = refusal.body.clone();
            }
            headers.get_or_init(|| all);
        }
        if decision.allowed() && decision.delay > 0 {
            let smoothing =
                answer.decisions().zip(answer.operations).filter(|(_, it)| it.counter.policy.max_delay.is_some());
            delay = smoothing.map(|(decision, _)| decision.delay).max().unwrap_or(0);
        }
        log(answer);
        let ruling = Ruling { decision, cost: operation.cost(), headers, counts, body, delay };
        Self { ruling: Some(Arc::new(ruling)), charges: None }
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
        self.ruling
            .as_ref()
            .map_or(&[][..], |ruling| ruling.headers())
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// What to add to `Access-Control-Expose-Headers`, so that a script from another origin can read its headers.
    pub fn exposed_headers(&self) -> String {
        let names = self.headers().map(|(name, _)| name).filter(|name| !name.eq_ignore_ascii_case("content-type"));
        names.collect::<Vec<_>>().join(", ")
    }

    /// The refusal's body. Empty if allowed.
    pub fn body(&self) -> &str {
        self.ruling.as_ref().map_or("", |ruling| &ruling.body)
    }

    /// `None` if no policy applies.
    pub fn decision(&self) -> Option<&Decision> {
        self.ruling.as_ref().map(|ruling| &ruling.decision)
    }

    /// How long to hold the request before its handler runs, under a policy with a `max_delay`.
    pub fn delay(&self) -> Duration {
        Duration::from_micros(self.ruling.as_ref().map_or(0, |ruling| ruling.delay))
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
        Self { charges, ..self }
    }

    pub(crate) fn counts(&self) -> Option<[u64; 3]> {
        self.ruling.as_ref()?.counts
    }

    /// Of several gates' verdicts on one request, the greatest is shown. One that says nothing to the client is last.
    pub(crate) fn tightness(&self, other: &Self) -> Ordering {
        let (Some(a), Some(b)) = (&self.ruling, &other.ruling) else {
            return self.ruling.is_some().cmp(&other.ruling.is_some());
        };
        let by_silence = b.is_silent().cmp(&a.is_silent());
        by_silence.then_with(|| answer::tightness((&a.decision, a.cost), (&b.decision, b.cost)))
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
