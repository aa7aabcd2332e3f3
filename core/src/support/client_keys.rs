//! The keys under which a gate's counters hold one client, and acting on them all.

use std::collections::HashSet;
use std::sync::Arc;

use crate::algorithm::Action;
use crate::base::error::Result;
use crate::http::client::identity::PREFLIGHT;
use crate::http::client::typed_key::TypedKey;
use crate::http::gate::charges::is_stand_in;
use crate::http::gate::rules::UNREACHED;
use crate::limit::decision::Decision;
use crate::limit::engine::Engine;
use crate::store::call::Call;
use crate::store::counter::Counter;
use crate::store::operation::Operation;

/// A config may have thousands of routes, and one call of the store must stay short.
const OPERATIONS_IN_CALL: usize = 256;

pub(super) struct ClientKey {
    pub operation: Operation<'static>,
    /// If not, it is counted apart, and is shown only while it refuses.
    pub is_own: bool,
}

/// The keys for each reading of `typed` that some policy counts.
pub(super) fn readings_of(
    typed: TypedKey<'_>,
    ipv6_prefix: u8,
    counters: &[Arc<Counter>],
    is_singled_out: bool,
    action: Action,
) -> Result<Vec<Vec<ClientKey>>> {
    let uncounted = typed.uncounted();
    let readings = typed.readings(ipv6_prefix).into_iter().map(|it| keys_of(&it, counters, is_singled_out, action));
    let counted: Vec<_> = readings.filter(|keys| !keys.is_empty()).collect();
    if counted.is_empty() { Err(uncounted) } else { Ok(counted) }
}

/// Besides a client's own key, there are those of its preflights and of its requests that stopped short of a limit.
/// An address also has its ceilings.
fn keys_of(typed: &TypedKey<'_>, counters: &[Arc<Counter>], is_singled_out: bool, action: Action) -> Vec<ClientKey> {
    let (mut keys, mut seen) = (Vec::new(), HashSet::new());
    let mut add = |counter, key, is_own| {
        keys.push(ClientKey {
            operation: Operation::<'_>::new(counter, std::borrow::Cow::Owned(key), action).into_owned(),
            is_own,
        });
    };
    for counter in counters {
        let Some(key) = typed.stored_for(&counter.policy, is_singled_out) else { continue };
        if !seen.insert((counter.fingerprint(), counter.quota().limit, counter.quota().capacity, key.clone())) {
            continue;
        }
        let is_block = matches!(action, Action::Block(_));
        for prefix in ["", UNREACHED, PREFLIGHT].into_iter().take(if is_block { 1 } else { 3 }) {
            add(counter, format!("{prefix}{key}"), prefix.is_empty());
        }
        // An IPv6 client shares its ceiling with the other networks of its /56, which a block is not meant for.
        let is_meant = |shared: &String| !is_block || *shared == key;
        if let Some((ceiling, key)) = counter.ceiling().zip(typed.ceiling_for(&counter.policy).filter(is_meant)) {
            add(ceiling, key, false);
        }
    }
    keys
}

/// Acting on a wrong reading harms nobody, so all are acted on, and the first that is in use is reported.
pub(super) fn run_each(engine: &Engine, readings: Vec<Vec<ClientKey>>) -> Call<Vec<Decision>> {
    let calls = readings.into_iter().map(|keys| run_in_turns(engine.strict(), keys, Vec::new()));
    let is_telling = |decisions: &[Decision]| (is_in_use(decisions), decisions.iter().any(|it| it.overridden_for > 0));
    in_sequence(
        calls,
        move |first, second| {
            if first.is_empty() || is_telling(&second) > is_telling(&first) { second } else { first }
        },
    )
}

pub(super) fn is_in_use(decisions: &[Decision]) -> bool {
    decisions.iter().any(|decision| decision.reset_after > 0)
}

pub(super) fn in_sequence(
    calls: impl Iterator<Item = Call<Vec<Decision>>>,
    join: impl Fn(Vec<Decision>, Vec<Decision>) -> Vec<Decision> + Copy + Send + 'static,
) -> Call<Vec<Decision>> {
    calls.fold(Call::Ready(Ok(Vec::new())), |earlier, next| {
        earlier.map(move |earlier| next.map(move |next| join(earlier, next))).flatten()
    })
}

fn run_in_turns(engine: Engine, mut keys: Vec<ClientKey>, mut decisions: Vec<Decision>) -> Call<Vec<Decision>> {
    let rest = keys.split_off(keys.len().min(OPERATIONS_IN_CALL));
    let (operations, are_own): (Vec<_>, Vec<_>) = keys.into_iter().map(|it| (it.operation, it.is_own)).unzip();
    let turn = engine.run(operations, move |engine, answer| {
        // A block of the client shows in its own keys already.
        let is_blocked = |key: &str| engine.app.and_then(|app| engine.store.in_force(app).block_of_key(key)).is_some();
        for ((decision, operation), is_own) in answer.decisions().zip(answer.operations).zip(are_own) {
            // So does a limit that is spent, which closes its counter apart.
            let is_closed = is_stand_in(operation) && decisions.last().is_some_and(|own| !own.allowed());
            if is_own || !(decision.allowed() || is_closed || is_blocked(&operation.key)) {
                decisions.push(decision);
            }
        }
        decisions
    });
    if rest.is_empty() { turn } else { turn.map(move |decisions| run_in_turns(engine, rest, decisions)).flatten() }
}
