//! What one gate charged one request, and what becomes of that once the response is known.

use super::rules::UNREACHED;
use crate::algorithm::{Action, Outcome};
use crate::http::client::identity::{GLOBAL_KEY, PREFLIGHT};
use crate::limit::answer::{self, Answer, Source};
use crate::limit::charges::Charges;
use crate::limit::engine::{Engine, count};
use crate::limit::hold::slots::Slots;
use crate::policy::cost::Cost;
use crate::store::call::Call;
use crate::store::operation::{Operation, Operations};

pub(crate) struct RequestCharges {
    pub takes: Charges,
    slots: Option<Slots>,
    source: Source,
    is_preflight: bool,
}

/// Whether `take` is on the counter apart, for a limit that the request has yet to reach.
pub(crate) fn is_stand_in(take: &Operation<'_>) -> bool {
    take.key.starts_with(UNREACHED)
}

pub(crate) fn is_slot(take: &Operation<'_>) -> bool {
    take.counter.quota().holds_slots()
}

pub(crate) fn counts_failures(take: &Operation<'_>) -> bool {
    take.counter.policy.success.is_some()
}

/// Whether its key is one client's, and is no address.
pub(crate) fn is_by_account(take: &Operation<'_>) -> bool {
    let key = take.key.trim_start_matches(UNREACHED).trim_start_matches(PREFLIGHT);
    key != GLOBAL_KEY && !key.starts_with("ip:")
}

fn awaits_status(take: &Operation<'_>) -> bool {
    counts_failures(take) || is_stand_in(take)
}

/// Closes the counter apart of each rule that is spent, for as long as it is. It would be a second allowance.
fn blocks_of_stand_ins(answer: &Answer<'_>) -> Operations<'static> {
    // A counter apart that has merely run out must still start its lockout.
    let closing = answer.pairs().filter(|(take, outcome)| !outcome.fits || take.counter.policy.block_for == 0);
    let blocks = closing.filter_map(|(take, outcome)| {
        let next = answer::decision(&take.counter, &Action::Peek, outcome, answer.source);
        let wait = next.retry_after.filter(|_| !next.allowed() && answer.source.has_counted())?;
        Some(Operation::new(&take.counter, format!("{UNREACHED}{}", take.key), Action::Block(wait)).into_owned())
    });
    blocks.collect()
}

fn run(engine: &Engine, operations: Operations<'_>) -> Call<()> {
    if operations.is_empty() { Call::DONE } else { engine.run(operations, |_, _| ()) }
}

impl RequestCharges {
    pub(crate) fn new(engine: &Engine, answer: &Answer<'_>, slots: Option<Slots>, is_preflight: bool) -> Self {
        Self { takes: Charges::new(engine, answer), slots, source: answer.source, is_preflight }
    }

    /// Undoes the `wanted` takes. Slots go back together, so they stay if any of them is not wanted.
    pub(crate) fn give_back(&self, wanted: impl Fn(&Operation<'_>) -> bool) -> Call<()> {
        let frees_slots = self.takes.operations().filter(is_slot).all(|take| wanted(&take));
        let units = self.takes.correct(|take| (wanted(take) && (frees_slots || !is_slot(take))).then_some(0));
        if frees_slots { units.followed_by(self.release()) } else { units }
    }

    /// Corrects each estimate to its policy's own cost.
    pub(crate) fn settle_unserved(&self) -> Call<()> {
        self.takes.correct(|take| {
            let own = take.counter.units(&Cost::Default);
            (own != take.cost() && !is_slot(take) && !is_stand_in(take)).then_some(own)
        })
    }

    /// Makes the `wanted` ones of the client's own keys as new.
    pub(crate) fn reset(&self, wanted: impl Fn(&Operation<'_>) -> bool) -> Call<()> {
        let is_own = |take: &Operation<'_>| {
            take.key != GLOBAL_KEY && !take.counter.is_auxiliary() && !is_slot(take) && wanted(take)
        };
        let resets = self.takes.operations().filter(is_own).map(|take| Operation { action: Action::Reset, ..take });
        // What is reset has nothing left to refund.
        self.takes
            .correct(|take| is_own(take).then(|| take.cost()))
            .followed_by(run(&self.takes.engine, resets.collect()))
    }

    pub(crate) fn holds_slots(&self) -> bool {
        self.slots.is_some()
    }

    pub(crate) fn release(&self) -> Call<()> {
        self.slots.as_ref().map_or(Call::DONE, |slots| slots.release())
    }

    pub(crate) fn needs_status_for(answer: &Answer<'_>) -> bool {
        answer.operations.iter().any(awaits_status) && answer.is_admitted()
    }

    pub(crate) fn needs_status(&self) -> bool {
        self.takes.standing().any(|take| awaits_status(&take))
    }

    /// Refunds the policies that count only failures, if the request was a success: by the handler's word if it gave
    /// one, else by its status. A request that never reached its real limit is charged to the rule that stood in.
    pub(crate) fn respond(&self, status: u16, succeeded: Option<bool>) -> Call<()> {
        let is_answered_preflight = self.is_preflight && (200..300).contains(&status);
        let is_refunded = |take: &Operation<'_>| {
            let by_status = |listed: &Vec<u16>| is_answered_preflight || listed.contains(&status);
            take.counter.policy.success.as_ref().is_some_and(|listed| succeeded.unwrap_or_else(|| by_status(listed)))
        };
        let mut unreached = Operations::new();
        for take in self.takes.standing() {
            let (counter, Some(own)) = (&take.counter, take.key.strip_prefix(UNREACHED)) else { continue };
            if !is_refunded(&take) && !is_slot(&take) {
                unreached.push(Operation::new(counter, own, counter.taking(take.cost())).into_owned());
            } else {
                // The metrics have yet to count it, as they do not count a try.
                count(counter, &counter.taking(take.cost()), &Outcome::fresh(0), true, self.source);
            }
        }
        let corrected = self.takes.correct(|take| match is_refunded(take) {
            true => Some(0),
            false => is_stand_in(take).then(|| take.cost()),
        });
        if unreached.is_empty() {
            return corrected;
        }
        let engine = self.takes.engine.clone();
        let charged = engine.run(unreached, |_, answer| blocks_of_stand_ins(answer));
        corrected.followed_by(charged.map(move |blocks| run(&engine, blocks)).flatten())
    }
}
