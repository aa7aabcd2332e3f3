//! What an adapter does with a request.

use std::time::Duration;

use smol_str::SmolStr;

use super::response;
use super::response::{Header, HeaderStyle, Headers};
use crate::base::clock::{DAY, Micros};
use crate::base::error::Result;
use crate::base::range;
use crate::limit::answer;
use crate::limit::answer::Answer;
use crate::limit::decision::{Decision, Status};
use crate::limit::engine::Engine;
use crate::limit::reservation::Reservation;
use crate::policy::fields::Refusal;
use crate::store::call::Call;
use crate::store::counter::Counter;

/// A gate's answer: let the request through with these headers, or send this response.
#[derive(Debug, Default)]
#[must_use]
pub struct Verdict {
    decision: Option<Decision>,
    headers: Headers,
    body: SmolStr,
    delay: Micros,
    /// The charges of policies that count only failures.
    refundable: Option<Box<Reservation>>,
    is_preflight: bool,
}

impl Verdict {
    pub(super) fn new(engine: &Engine, answer: &Answer<'_>, style: HeaderStyle, is_preflight: bool) -> Self {
        let (index, decision) = answer::tightest(answer);
        let policy = &answer.operations[index].counter.policy;
        let mut verdict = Self { is_preflight, ..Self::default() };
        // With no count behind them the numbers would be made up, and a shadow is not the client's concern.
        if answer.source.has_counted() && !policy.shadow {
            verdict.headers = response::describe(style, answer, &decision, answer.outcomes[index].now);
        }
        if decision.allowed() {
            let smoothing = answer.pairs().filter(|(operation, _)| operation.counter.policy.max_delay.is_some());
            let delays = smoothing.map(|(operation, outcome)| {
                answer::decision(&operation.counter, &operation.action, outcome, answer.source).delay
            });
            verdict.delay = delays.max().unwrap_or(0);
            let counts_failures = |counter: &Counter| counter.policy.success.is_some();
            if answer.operations.iter().any(|operation| counts_failures(&operation.counter)) {
                verdict.refundable = Some(Box::new(Reservation::new(engine, answer, counts_failures)));
            }
        } else {
            let unavailable = Refusal { body: SmolStr::new_static("Service Unavailable"), ..Refusal::default() };
            let refusal = if decision.status == Status::Unknown { &unavailable } else { &policy.refusal };
            response::add_refusal(&mut verdict.headers, &decision, refusal);
            verdict.body = refusal.body.clone();
        }
        log(answer);
        verdict.decision = Some(decision);
        verdict
    }

    /// Whether the request goes on to its handler.
    pub fn allowed(&self) -> bool {
        self.decision.as_ref().is_none_or(Decision::allowed)
    }

    /// 200 if allowed; else 429, or 503 if the store failed under [`OnStoreError::Deny`](crate::OnStoreError::Deny).
    pub fn status_code(&self) -> u16 {
        match self.decision.as_ref().map(Decision::status) {
            Some(Status::OverQuota) => 429,
            Some(Status::Unknown) => 503,
            _ => 200,
        }
    }

    /// The headers to add to the handler's response, or all those of the refusal.
    pub fn headers(&self) -> &[Header] {
        &self.headers
    }

    /// The refusal's body. Empty if allowed.
    pub fn body(&self) -> &str {
        &self.body
    }

    /// `None` if no policy applies.
    pub fn decision(&self) -> Option<&Decision> {
        self.decision.as_ref()
    }

    /// How long to hold the request before its handler runs, under a policy with a `max_delay`.
    pub fn delay(&self) -> Duration {
        Duration::from_micros(self.delay)
    }

    /// Whether a policy counts only failures, so that [`settle`](Self::settle) has work to do.
    pub fn needs_settling(&self) -> bool {
        self.refundable.is_some()
    }

    /// Refunds the policies that count only failures, if the request was a success: by the handler's
    /// word if it gave one, else by the response's status.
    pub fn settle(&self, status: u16, succeeded: Option<bool>) -> Result<()> {
        self.begin_settle(status, succeeded).wait()
    }

    /// As [`settle`](Self::settle), without blocking.
    pub async fn settle_async(&self, status: u16, succeeded: Option<bool>) -> Result<()> {
        self.begin_settle(status, succeeded).wait_async().await
    }

    pub(crate) fn begin_settle(&self, status: u16, succeeded: Option<bool>) -> Call<()> {
        let Some(reservation) = &self.refundable else { return Call::Ready(Ok(())) };
        let by_status = |counter: &Counter| counter.policy.success.iter().flatten().any(|&listed| listed == status);
        let is_answered_preflight = self.is_preflight && (200..300).contains(&status);
        reservation.settle_with(|counter| {
            succeeded.unwrap_or_else(|| is_answered_preflight || by_status(counter)).then_some(0)
        })
    }

    /// Of several gates' verdicts on one request, the one of the highest rank is shown: a refusal, then
    /// one that has headers, then the one with less remaining, then the later reset.
    pub(crate) fn rank(&self) -> f64 {
        let Some(decision) = &self.decision else { return f64::NEG_INFINITY };
        if !decision.allowed() {
            return f64::INFINITY;
        }
        let slack = decision.remaining + if self.headers.is_empty() { 2 * range::MAX_UNITS } else { 0 };
        decision.reset_after as f64 / (decision.reset_after as f64 + DAY as f64) - slack as f64
    }
}

/// Keys are hashed or are addresses, so they are safe to log. Refusals are routine, hence the levels.
fn log(answer: &Answer<'_>) {
    for (operation, _) in answer.pairs().filter(|(_, outcome)| !outcome.fits) {
        match operation.counter.policy.shadow {
            true => tracing::info!("shadow policy {:?} would refuse {}", operation.counter.label, operation.key),
            false => tracing::debug!("policy {:?} refused {}", operation.counter.label, operation.key),
        }
    }
}
