//! Requests whose keys cannot go in one call. Each part is atomic; what a refused request took from
//! the other parts is given back. So a race may refuse too much, but never admits too much.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use redis::cluster_routing::Slot;

use super::job::Job;
use super::request::{Entries, Request};
use crate::algorithm::{Action, Outcome};
use crate::store::operation::{Operation, Outcomes};

/// Long enough for the keys on their way to another node to arrive.
const MIGRATION_PAUSE: Duration = Duration::from_millis(5);

pub(super) async fn by_slot(job: Job) {
    let slots: Vec<_> = job.request.entries.iter().map(|entry| Slot::for_key(&*entry.key)).collect();
    let mut parts: Vec<Vec<usize>> = Vec::new();
    for (index, slot) in slots.iter().enumerate() {
        match parts.iter_mut().find(|part| slots[part[0]] == *slot) {
            Some(part) => part.push(index),
            None => parts.push(vec![index]),
        }
    }
    in_parts(job, parts).await;
}

/// For a slot that is moving, where Redis serves one key at a time.
pub(super) async fn by_key(mut job: Job) {
    match job.request.entries.len() {
        1 => {
            tokio::time::sleep(MIGRATION_PAUSE).await;
            job.is_asking = false;
            job.dispatch();
        }
        keys => in_parts(job, (0..keys).map(|index| vec![index]).collect()).await,
    }
}

async fn in_parts(job: Job, parts: Vec<Vec<usize>>) {
    let (Request { link, entries, manual_now, .. }, deadline) = (&*job.request, job.deadline);
    let send = |part: Entries| {
        Request::new(link, part, *manual_now).send_by(deadline.saturating_duration_since(Instant::now()), Job::dispatch)
    };
    let replies =
        join_all(parts.iter().map(|part| send(part.iter().map(|&index| entries[index].clone()).collect()))).await;

    let mut outcomes: Outcomes = smallvec::smallvec![Outcome::fresh(0); entries.len()];
    let (mut refunds, mut failure, mut is_vetoed) = (Vec::new(), None, false);
    for (part, reply) in parts.iter().zip(replies) {
        match reply {
            Ok(reply) => part.iter().zip(reply).for_each(|(&index, outcome)| outcomes[index] = outcome),
            Err(error) => {
                failure = Some(error);
                continue;
            }
        }
        if part.iter().any(|&index| outcomes[index].vetoes(&entries[index].action)) {
            is_vetoed = true;
        } else {
            refunds.extend(part.iter().filter_map(|&index| refund(&entries[index], &outcomes[index])));
        }
    }
    if is_vetoed || failure.is_some() {
        join_all(refunds.into_iter().map(|entry| send(smallvec::smallvec![entry]))).await;
    }
    // A refusal by a part that answered stands, whatever became of the others.
    job.finish(failure.filter(|_| !is_vetoed).map_or(Ok(outcomes), Err));
}

fn refund(entry: &Operation<'static>, outcome: &Outcome) -> Option<Operation<'static>> {
    let Action::Take(take) = entry.action else { return None };
    let action = Action::Refund { units: take.cost, charged_until: Some(outcome.charged_until(entry.counter.quota())) };
    outcome.fits.then(|| Operation { action, ..entry.clone() })
}
