//! A node's queue: whatever has gathered goes out as one script call.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::task::Poll;
use std::time::{Duration, Instant};

use redis::cluster_routing::Slot;
use redis::{Cmd, RedisResult, Value};
use tokio::sync::{Semaphore, mpsc};

use super::fault::Fault;
use super::job::Job;
use super::link::Link;
use super::node::{Connection, Node};
use super::request::Purpose;
use super::{runtime, script};

/// With two rounds in flight, Redis works on one while callers fill the next.
const ROUNDS_IN_FLIGHT: usize = 2;
/// A distant Redis gets more rounds: a request never queues behind others for longer than this.
const LONGEST_GATHERING: Duration = Duration::from_millis(2);
const JOBS_PER_ROUND: usize = 4096;
/// Redis serves nobody else during a call, so calls stay short.
const KEYS_PER_CALL: usize = 128;

pub(super) async fn run(node: Weak<Node>, mut queue: mpsc::UnboundedReceiver<Job>) {
    let rounds = Arc::new(Semaphore::new(ROUNDS_IN_FLIGHT));
    let mut jobs = Vec::new();
    while queue.recv_many(&mut jobs, JOBS_PER_ROUND).await > 0 {
        let round = Arc::new(tokio::time::timeout(LONGEST_GATHERING, rounds.clone().acquire_owned()).await);
        let room = JOBS_PER_ROUND - jobs.len();
        jobs.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(room));
        let Some(node) = node.upgrade() else {
            // The node has left its cluster.
            jobs.drain(..).for_each(Job::dispatch);
            continue;
        };
        for batch in batches(std::mem::take(&mut jobs)) {
            let (node, round) = (node.clone(), round.clone());
            tokio::spawn(async move {
                call(&node, batch).await;
                drop(round);
            });
        }
    }
}

/// Cuts jobs into groups that can share a call, keeping their order.
fn batches(jobs: Vec<Job>) -> Vec<Vec<Job>> {
    let is_by_slot = jobs[0].request.link.is_by_slot.load(Relaxed);
    if jobs.len() == 1 {
        return vec![jobs];
    }
    let mut batches: Vec<Vec<Job>> = Vec::new();
    let mut open = HashMap::new();
    for job in jobs {
        let request = &job.request;
        if job.is_alone || request.purpose == Purpose::Probe {
            batches.push(vec![job]);
            continue;
        }
        let kind = (request.manual_now, job.is_asking, is_by_slot.then(|| Slot::for_key(&*request.entries[0].key)));
        let (index, keys) = open.entry(kind).or_insert((0, KEYS_PER_CALL));
        if *keys >= KEYS_PER_CALL {
            (*index, *keys) = (batches.len(), 0);
            batches.push(Vec::new());
        }
        *keys += request.entries.len();
        batches[*index].push(job);
    }
    batches
}

async fn call(node: &Arc<Node>, mut jobs: Vec<Job>) {
    let link = jobs[0].request.link.clone();
    let is_probe = jobs[0].request.purpose == Purpose::Probe;
    if let Some(error) = node.outage().filter(|_| !is_probe) {
        return jobs.into_iter().for_each(|job| job.finish(Err(error.clone())));
    }
    let deadline = jobs.iter().map(|job| job.deadline).min().unwrap_or_else(Instant::now);
    let mut generation = node.generation();
    let result =
        runtime::until(deadline, link.settings.timeout, exchange(node, &link, &mut jobs, &mut generation)).await;
    link.has_tried.store(true, Relaxed);
    match result.unwrap_or_else(|| Err(Fault::timeout())) {
        Ok(None) => {}
        Ok(Some((value, sent))) => {
            // A Redis that is too slow for requests has not recovered.
            if is_probe && sent.elapsed() <= link.settings.timeout {
                node.close_breaker();
            }
            let mut reply = link.receive(&value, sent);
            for job in jobs {
                let outcomes = link.conclude(&job.request, &mut reply, sent);
                job.finish(outcomes);
            }
        }
        Err(fault) => node.recover(jobs, fault, generation),
    }
}

/// The script's reply and when the call was sent, or nothing if every job has been withdrawn.
async fn exchange(
    node: &Arc<Node>,
    link: &Arc<Link>,
    jobs: &mut Vec<Job>,
    generation: &mut u64,
) -> Result<Option<(Value, Instant)>, Fault> {
    let (mut with_source, mut has_reconnected) = (false, false);
    loop {
        let mut connection = node.connection(link).await?;
        *generation = connection.generation;
        node.pool.fill(node, &connection);
        // Jobs that were sent once, only to meet NOSCRIPT, did not run either.
        jobs.retain(|job| !job.is_withdrawn());
        let Some(first) = jobs.first() else { return Ok(None) };
        let command =
            script::command(jobs.iter().map(|job| &*job.request.entries), link.time_for(&first.request), with_source);
        let sent = Instant::now();
        let (reply, was_sent) = {
            let mut sending = std::pin::pin!(send(&mut connection, command, first.is_asking));
            // The connection is driven on this thread too, so it cannot have written anything yet:
            // an error now means that it had closed while idle.
            match std::future::poll_fn(|context| Poll::Ready(sending.as_mut().poll(context))).await {
                Poll::Ready(reply) => (reply, false),
                Poll::Pending => (node.spin.around(sending, || link.queued.load(Relaxed) == 1).await, true),
            }
        };
        match reply.map_err(Fault::from) {
            Err(Fault::ScriptUnknown) if !with_source => with_source = true,
            Err(Fault::Down(_)) if !was_sent && !has_reconnected => {
                node.retire(connection.generation);
                (has_reconnected, *generation) = (true, node.generation());
            }
            reply => return reply.map(|value| Some((value, sent))),
        }
    }
}

async fn send(connection: &mut Connection, command: Cmd, is_asking: bool) -> RedisResult<Value> {
    let value = if is_asking {
        let mut pipeline = redis::pipe();
        pipeline.cmd("ASKING").add_command(command);
        connection.channel.send_packed_commands(&pipeline, 0, 2).await?.pop().unwrap_or(Value::Nil)
    } else {
        connection.channel.send_packed_command(&command).await?
    };
    value.extract_error()
}
