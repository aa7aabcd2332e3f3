//! Requests that have yet to log in are held to their address's limit, so that guesses cannot slip through together.
//! But those in flight may all be good, and give their places back. So one that finds no place waits to see.

use std::time::Duration;

use super::Passage;
use crate::algorithm::{Action, Take};
use crate::http::gate::charges::is_stand_in;
use crate::http::gate::rules::UNREACHED;
use crate::http::gate::verdict::Verdict;
use crate::limit::answer::Answer;
use crate::limit::engine::Engine;
use crate::limit::hold::slots::{self, Slots};
use crate::store::call::Call;
use crate::store::operation::{Operation, Operations};

const LONGEST_WAIT_MS: u32 = 5000;
const PAUSES_MS: (u32, u32) = (4, 100);

/// How long a request has waited for a place.
#[derive(Default)]
pub(super) struct Patience {
    waited_ms: u32,
    /// Failures have spent the limit, so its takes are made in earnest.
    pub is_lockout_due: bool,
    /// Before the step is taken again, if it is to be.
    pub pause: Option<Duration>,
}

impl Patience {
    /// Whether the request is to take its step again, and not to go by the `answer` to its [`tries`].
    ///
    /// Failed logins that use up a limit block its counter apart. So if that is merely full, it is of requests in flight.
    fn outlasts(&mut self, answer: &Answer<'_>) -> bool {
        let mut vetoes = answer.pairs().filter(|(take, outcome)| outcome.vetoes(&take.action));
        let is_merely_full = !answer.is_admitted()
            && vetoes.all(|(take, outcome)| {
                is_stand_in(take) && !outcome.state.blocked && take.cost() <= take.counter.quota().capacity
            });
        if !is_merely_full {
            return false;
        }
        self.is_lockout_due = answer.pairs().any(|(Operation { counter, action, .. }, outcome)| {
            *action == Action::Peek && !outcome.has_room(counter.quota(), counter.policy.cost)
        });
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
            if passage.checks().patience.outlasts(answer) {
                return Verdict::default();
            }
            let takes = takes_among(answer.operations);
            let answer = Answer { operations: &takes, outcomes: &answer.outcomes[..takes.len()], ..*answer };
            // One that goes on is counted in the metrics when its login has ended.
            if !answer.is_admitted() {
                engine.record(&answer);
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

/// The takes that [`tries`] stood for. The engine may have dropped some, or given them an override's counter.
fn takes_among<'a>(tries: &[Operation<'a>]) -> Operations<'a> {
    let in_earnest = |tried: &Operation<'a>| {
        let Action::Take(take) = tried.action else { return None };
        let take = Take { is_waiting: false, block_for: tried.counter.policy.block_for, ..take };
        Some(Operation { action: Action::Take(take), ..tried.clone() })
    };
    tries.iter().map_while(in_earnest).collect()
}
