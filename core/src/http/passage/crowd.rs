//! Requests that have yet to log in are held to their address's limit, so that guesses cannot slip through together.
//! But those in flight may all be good, and give their places back. So one that finds no place waits to see.

use std::time::Duration;

use crate::algorithm::{Action, Take};
use crate::http::gate::charges::is_stand_in;
use crate::limit::answer::Answer;
use crate::store::operation::{Operation, Operations};

const LONGEST_WAIT_MS: u32 = 5000;
const PAUSES_MS: (u32, u32) = (4, 100);

/// How long a request has waited for a place.
#[derive(Default)]
pub(super) struct Patience {
    waited_ms: u32,
    /// Before its next try, if the last one is to be made again.
    pub pause: Option<Duration>,
}

impl Patience {
    /// Whether the request is to try again, and not to go by `answer`.
    pub(super) fn outlasts(&mut self, answer: &Answer<'_>) -> bool {
        if self.waited_ms >= LONGEST_WAIT_MS || !is_crowded_out(answer) {
            return false;
        }
        // Those who came together must not all try again together.
        let usual = (self.waited_ms / 2).clamp(PAUSES_MS.0, PAUSES_MS.1);
        let pause = usual / 2 + getrandom::u32().unwrap_or_default() % usual;
        (self.waited_ms, self.pause) = (self.waited_ms + pause, Some(Duration::from_millis(pause.into())));
        true
    }
}

/// Failed logins that use up a limit block its counter apart. If that is only full, it is of requests in flight.
fn is_crowded_out(answer: &Answer<'_>) -> bool {
    let mut vetoes = answer.pairs().filter(|(take, outcome)| outcome.vetoes(&take.action));
    !answer.is_admitted()
        && vetoes.all(|(take, outcome)| {
            is_stand_in(take) && !outcome.state.blocked && take.cost() <= take.counter.quota().capacity
        })
}

/// The same takes, as tries that the metrics do not count or as ones that they do.
pub(super) fn as_tries(takes: &[Operation<'_>], is_waiting: bool) -> Operations<'static> {
    let mut takes = Operation::all_owned(takes);
    for operation in &mut takes {
        if let Action::Take(take) = operation.action {
            operation.action = Action::Take(Take { is_waiting, ..take });
        }
    }
    takes
}
