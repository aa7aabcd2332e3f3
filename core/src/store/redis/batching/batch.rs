//! Cutting what has gathered into script calls.

use std::collections::HashMap;

use super::queued::Queued;
use crate::store::redis::topology::grouping::Grouping;

/// Redis serves nobody else during a call, so calls stay short.
const KEYS_PER_CALL: usize = 128;

/// Groups that can each share a call. Transactions on one key keep their order.
pub fn cut(gathered: Vec<Queued>, grouping: Grouping) -> Vec<Vec<Queued>> {
    if gathered.len() == 1 {
        return vec![gathered];
    }
    // For each group of keys: its latest batch, what those in it have in common, and their number of keys.
    let mut latest = HashMap::new();
    let mut count = 0;
    let mut batch_of = |queued: &'_ Queued, group| {
        let kind = (!queued.is_alone).then_some((queued.transaction.manual_now, queued.is_asking));
        let (index, common, keys) = latest.entry(group).or_insert((0, None, 0));
        if kind.is_none() || kind != *common || *keys >= KEYS_PER_CALL {
            (*index, *common, *keys) = (count, kind, 0);
            count += 1;
        }
        *keys += queued.transaction.operations.len();
        *index
    };
    let indices: Vec<usize> =
        gathered.iter().map(|queued| batch_of(queued, grouping.group_of(queued.transaction.first_key()))).collect();
    let mut batches: Vec<Vec<Queued>> = std::iter::repeat_with(Vec::new).take(count).collect();
    for (queued, index) in gathered.into_iter().zip(indices) {
        batches[index].push(queued);
    }
    batches
}
