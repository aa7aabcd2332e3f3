//! Requests that have yet to log in are held to their address's limit, so that guesses cannot slip through together.
//! But those in flight may all be good, and give their places back. So one that finds no place waits to see.

use std::time::Duration;

use super::Passage;
use super::checks::Patience;
use crate::algorithm::{Action, Take};
use crate::base::clock::SECOND;
use crate::http::gate::charges::is_stand_in;
use crate::http::gate::rules::UNREACHED;
use crate::http::gate::verdict::Verdict;
use crate::limit::answer::Answer;
use crate::limit::engine::{Engine, count};
use crate::limit::hold::slots::{self, Slots};
use crate::store::call::Call;
use crate::store::operation::{Operation, Operations, Outcomes};

const LONGEST_WAIT_MS: u32 = 5000;
const PAUSES_MS: (u32, u32) = (4, 100);

/// Failed logins that use up a limit block its counter apart. So if that is merely full, it is of requests in flight.
fn is_merely_full(answer: &Answer<'_>) -> bool {
    let mut vetoes = answer.pairs().filter(|(take, outcome)| outcome.vetoes(&take.action));
    !answer.is_admitted()
        && vetoes.all(|(take, outcome)| {
            is_stand_in(take) && !outcome.state.blocked && take.cost() <= take.counter.quota().capacity
        })
}

impl Patience {
    /// Whether a request whose [`tries`] found no place is to take its step again.
    fn outlasts(&mut self, answer: &Answer<'_>) -> bool {
        self.is_lockout_due = answer.pairs().any(|(Operation { counter, action, .. }, outcome)| {
            *action == Action::Peek && !outcome.has_room(counter.quota(), counter.policy.cost)
        });
        // The tries take time too, if the store is far away.
        let now = answer.outcomes[0].now;
        let passed_ms = now.saturating_sub(*self.since.get_or_insert(now)) / 1000;
        self.waited_ms = self.waited_ms.max(passed_ms.min(LONGEST_WAIT_MS.into()) as u32);
        // Those who came together must not all try again together.
        let usual = (self.waited_ms / 2).clamp(PAUSES_MS.0, PAUSES_MS.1);
        let pause = match self.is_lockout_due {
            true => 0,
            false if self.waited_ms >= LONGEST_WAIT_MS => return false,
            false => usual / 2 + getrandom::u32().unwrap_or_default() % usual,
        };
        (self.waited_ms, self.pause) = (self.waited_ms + pause, Some(Duration::from_millis(pause.into())));
        true
    }
}

impl Passage {
    /// A try that is to be made again leaves no check behind, and refuses nothing.
    pub(super) fn try_for_place(
        &self,
        engine: &Engine,
        takes: &[Operation<'_>],
        note: impl FnOnce(&Engine, &Answer<'_>, Option<Slots>) -> Verdict + Send + 'static,
    ) -> Call<Verdict> {
        let passage = self.clone();
        slots::run(engine, tries(takes), move |engine, answer, slots| {
            let takes = answer.operations.iter().take_while(|it| it.action != Action::Peek).count();
            let mut outcomes = Outcomes::from_slice(&answer.outcomes[..takes]);
            if is_merely_full(answer) {
                if passage.checks().patience.outlasts(answer) {
                    return Verdict::default();
                }
                // A place may come free at any moment, as a slot may.
                outcomes.iter_mut().filter(|outcome| !outcome.fits).for_each(|outcome| outcome.block(SECOND));
            }
            let answer = Answer { operations: &answer.operations[..takes], outcomes: &outcomes, ..*answer };
            let is_admitted = answer.is_admitted();
            // A stand-in that goes on is counted in the metrics when its login has ended.
            for (take, outcome) in answer.pairs().filter(|(take, _)| !is_admitted || !is_stand_in(take)) {
                count(&take.counter, &take.counter.taking(take.cost()), outcome, is_admitted, answer.source);
            }
            note(engine, &answer, slots)
        })
    }
}

/// The same takes, as ones that the metrics do not count and that lock no address out. Under a policy with a lockout,
/// failures leave that to the next take. So a look at the address's own counter follows, which shows if it is due.
fn tries(takes: &[Operation<'_>]) -> Operations<'static> {
    let (mut tries, mut looks) = (Operation::all_owned(takes), Operations::new());
    for Operation { counter, key, action } in &mut tries {
        let Action::Take(Take { is_waiting, block_for, .. }) = action else { continue };
        *is_waiting = true;
        if let Some(own) = key.strip_prefix(UNREACHED).filter(|_| *block_for > 0) {
            *block_for = 0;
            looks.push(Operation::new(counter, own, Action::Peek).into_owned());
        }
    }
    tries.append(&mut looks);
    tries
}
