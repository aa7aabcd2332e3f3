//! What one gate charged one request, and what becomes of that once the response is known.

use std::sync::Arc;

use super::rules::UNREACHED;
use crate::limit::answer::Answer;
use crate::limit::charges::Charges;
use crate::limit::engine::Engine;
use crate::store::call::Call;
use crate::store::operation::{Operation, Operations};

#[derive(Clone)]
pub(super) struct Toll {
    pub charges: Arc<Charges>,
    is_preflight: bool,
}

/// Whether `take` is on the counter apart, for a limit that the request has yet to reach.
pub(super) fn is_stand_in(take: &Operation<'_>) -> bool {
    take.key.starts_with(UNREACHED)
}

fn awaits_status(take: &Operation<'_>) -> bool {
    take.counter.policy.success.is_some() || is_stand_in(take)
}

impl Toll {
    pub(super) fn new(engine: &Engine, answer: &Answer<'_>, is_preflight: bool) -> Self {
        Self { charges: Charges::new(engine, answer), is_preflight }
    }

    pub(super) fn needs_status_for(answer: &Answer<'_>) -> bool {
        answer.operations.iter().any(awaits_status) && answer.is_admitted()
    }

    pub(super) fn needs_status(&self) -> bool {
        self.charges.standing().any(awaits_status)
    }

    /// Refunds the policies that count only failures, if the request was a success: by the handler's word if it gave
    /// one, else by its status. A request that never reached its real limit is charged to the rule that stood in.
    pub(super) fn respond(&self, status: u16, succeeded: Option<bool>) -> Call<()> {
        let is_answered_preflight = self.is_preflight && (200..300).contains(&status);
        let is_refunded = |take: &Operation<'_>| {
            let by_status = |listed: &Vec<u16>| is_answered_preflight || listed.contains(&status);
            take.counter.policy.success.as_ref().is_some_and(|listed| succeeded.unwrap_or_else(|| by_status(listed)))
        };
        let unreached: Operations<'_> = (self.charges.standing().filter(|take| !is_refunded(take)))
            .filter_map(|take| Some(Operation::new(&take.counter, take.key.strip_prefix(UNREACHED)?, take.action)))
            .collect();
        let corrected = self.charges.correct(|take| match is_refunded(take) {
            true => Some(0),
            false => is_stand_in(take).then(|| take.cost()),
        });
        match unreached.is_empty() {
            true => corrected,
            false => corrected.followed_by(self.charges.engine.run(unreached, |_, _| ())),
        }
    }
}
