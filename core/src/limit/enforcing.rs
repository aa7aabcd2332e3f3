//! What blocks and overrides make of operations on their way to a store.

use std::borrow::Cow;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::algorithm::{Action, Algorithm, Outcome};
use crate::base::clock::Micros;
use crate::store::counter::Counter;
use crate::store::in_force::InForce;
use crate::store::operation::{Operation, Operations};
use crate::store::records::record::{App, PolicyName, Record, Subject};

/// How much longer the key of each operation is blocked.
pub(super) struct Blocks(SmallVec<[Option<Micros>; 2]>);

impl Blocks {
    pub(super) fn mark(&self, outcomes: &mut [Outcome]) {
        for (outcome, left) in outcomes.iter_mut().zip(&self.0) {
            if let Some(left) = left.filter(|left| outcome.now + left > outcome.state.at) {
                outcome.block(left);
            }
            outcome.fits &= left.is_none();
        }
    }
}

/// False for nearly all operations, which need not then be looked at more closely.
#[inline(never)]
pub(super) fn may_be_concerned(in_force: InForce<'_>, operations: &[Operation<'_>]) -> bool {
    operations.iter().any(|operation| operation.counter.is_client() || in_force.may_have(&operation.key))
}

/// Gives overridden keys their limits, and finds the blocks. An operation on the [client](Counter::client) only asks
/// whether that is blocked, and so is taken out.
#[cold]
pub(super) fn enforce(in_force: InForce<'_>, operations: &mut Operations<'_>) -> Option<Blocks> {
    let can_refuse = |it: &Operation<'_>| {
        matches!(it.action, Action::Take(_) | Action::Peek) && !it.counter.is_auxiliary() && !it.counter.policy.shadow
    };
    let asked = operations.iter().filter(|it| it.counter.is_client());
    let of_client = asked.filter_map(|it| in_force.block_of(&Subject::client(&it.key))).max();
    // Where no policy could refuse the request, the client's own counter does.
    let mut stays = of_client.is_some() && !operations.iter().any(can_refuse);
    operations.retain(|it| !it.counter.is_client() || std::mem::take(&mut stays));

    for index in (0..operations.len()).rev() {
        let Operation { counter, key, .. } = &operations[index];
        let stack = operations.iter().filter(|other| other.key == *key).map(|other| &*other.counter);
        let Some(overridden) = overridden(in_force, counter, key, stack) else { continue };
        let is_its_ceiling =
            |next: &Operation<'_>| matches!(next.action, Action::Take(_)) && next.counter.is_ceiling_of(counter);
        if operations.get(index + 1).is_some_and(is_its_ceiling) {
            operations.remove(index + 1);
        }
        operations[index].counter = Cow::Owned(overridden);
    }

    let block = |it: &Operation<'_>| match can_refuse(it) || it.counter.is_client() {
        true => of_client.max(in_force.block_of_key(&it.key)),
        false => None,
    };
    Some(Blocks(operations.iter().map(block).collect())).filter(|blocks| blocks.0.iter().any(Option::is_some))
}

/// `counter` with the limit that `key` has been given, if it has. `stack` is what applies together with it.
pub(crate) fn overridden<'a>(
    in_force: InForce<'_>,
    counter: &Arc<Counter>,
    key: &str,
    stack: impl Iterator<Item = &'a Arc<Counter>> + Clone,
) -> Option<Arc<Counter>> {
    let mut found: Option<(Arc<Record>, Micros)> = None;
    in_force.of_key(key, |record, left| {
        // An app's own is the later, or the one for every app would have ended it.
        let is_first = found.as_ref().is_none_or(|(other, _)| other.app == App::EVERY);
        if is_first && record.policy().is_some_and(|policy| is_meant(policy, counter, stack.clone())) {
            found = Some((record.clone(), left));
        }
    });
    let (record, left) = found?;
    Some(counter.overridden(record.limit.as_ref()?.1, left))
}

/// If a plan has several policies by a name that had only one, it is the one with the longest window.
fn is_meant<'a>(policy: &PolicyName, counter: &Counter, stack: impl Iterator<Item = &'a Arc<Counter>>) -> bool {
    let window = counter.quota().window;
    let is_longer = |other: &Arc<Counter>| other.quota().window > window && is_named_by(policy, other);
    is_named_by(policy, counter) && (policy.window != 0 || !{ stack }.any(is_longer))
}

pub(crate) fn is_named_by(policy: &PolicyName, counter: &Counter) -> bool {
    let usual = counter.usual();
    let has_name = || policy.name == name_of(usual) || (!usual.is_named() && policy.name == usual.policy.rate());
    !counter.is_auxiliary()
        && counter.quota().algorithm != Algorithm::Claims
        && [0, counter.quota().window].contains(&policy.window)
        && (policy.name.is_empty() || has_name())
}

/// Its label, without the rate that tells the unnamed policies of a stack apart.
pub(super) fn name_of(counter: &Counter) -> &str {
    let rate = |rate: &str| rate.ends_with(')') && rate.contains(|it: char| it.is_ascii_digit());
    match counter.label.rsplit_once(" (") {
        Some((name, rest)) if counter.policy.name.is_none() && rate(rest) => name,
        _ => &counter.label,
    }
}
