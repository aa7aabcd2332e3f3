//! The calls on one connection that await their replies.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use redis::Value;

use super::queued::Queued;
use super::target::ServerInfo;
use crate::store::redis::connection::patience::Patience;
use crate::store::redis::connection::wire::Wire;
use crate::store::redis::fault::Fault;
use crate::store::redis::topology::grouping::Grouping;

/// Further requests wait in this process, where they can still be withdrawn.
const MOST_IN_FLIGHT: usize = 4096;

/// Redis serves nobody else during a call, so calls stay short.
const KEYS_PER_CALL: usize = 128;

/// A driver that has heard nothing for this long may have stalled.
const OVERDUE: Duration = Duration::from_millis(10);

/// One command, for a batch of requests.
pub(super) struct ScriptCall {
    pub batch: Vec<Queued>,
    pub sent: Instant,
    pub grouping: Grouping,
    pub brought_source: bool,
    /// The reply to `ASKING` comes before its own.
    is_introduced: bool,
}

pub(super) struct Pipeline {
    pub wire: Wire,
    calls: VecDeque<ScriptCall>,
    /// The number of requests in them.
    pub in_flight: usize,
    /// The next call brings the script. The first does, or a later one might run while it is being turned away.
    pub needs_source: bool,
    /// Nothing more is sent on it, as its server is no longer the master.
    pub is_retired: bool,
    /// Whether several requests went out together last time.
    pub was_crowded: bool,
    /// Runs while a reply is owed, from the last one that came.
    pub silence: Patience,
}

impl Pipeline {
    pub(super) fn new(wire: Wire, target: &ServerInfo, now: Instant) -> Self {
        let silence = Patience::new(target.directory.timeout, now);
        Self {
            wire,
            calls: VecDeque::new(),
            in_flight: 0,
            needs_source: true,
            is_retired: false,
            was_crowded: false,
            silence,
        }
    }

    pub(super) fn room(&self) -> usize {
        if self.is_retired { 0 } else { MOST_IN_FLIGHT - self.in_flight }
    }

    pub(super) fn is_overdue(&self, now: Instant) -> bool {
        self.in_flight > 0 && self.silence.spent_by(now) >= OVERDUE
    }

    /// Puts `requests` on the wire, as few calls.
    pub(super) fn push(&mut self, mut requests: Vec<Queued>, grouping: Grouping, target: &ServerInfo, now: Instant) {
        if self.calls.is_empty() {
            self.silence = Patience::new(target.directory.timeout, now);
        }
        self.in_flight += requests.len();
        self.was_crowded = requests.len() > 1;
        if grouping != Grouping::Together {
            // The sort is stable, so requests for one key keep their order.
            requests
                .sort_by(|a, b| grouping.group_of(a.request.first_key()).cmp(grouping.group_of(b.request.first_key())));
        }
        let mut requests = requests.into_iter();
        while let len @ 1.. = batch_len(requests.as_slice(), grouping) {
            let batch: Vec<_> = requests.by_ref().take(len).collect();
            let (brought_source, is_introduced) = (self.needs_source, batch[0].is_asking);
            self.needs_source &= batch[0].request.transaction().is_none();
            if is_introduced {
                self.wire.queue(&redis::cmd("ASKING"));
            }
            self.wire.queue(&target.directory.codec.encode(batch.iter().map(|queued| &queued.request), brought_source));
            self.calls.push_back(ScriptCall { batch, sent: now, grouping, brought_source, is_introduced });
        }
    }

    /// The next call whose reply has come whole.
    pub(super) fn pop(&mut self, target: &ServerInfo, now: Instant) -> Result<Option<(ScriptCall, Value)>, Fault> {
        while let Some(reply) = self.wire.next_reply()? {
            let call = self.calls.front_mut().ok_or_else(|| Fault::down("it answered what was not asked"))?;
            if !std::mem::take(&mut call.is_introduced) {
                self.in_flight -= call.batch.len();
                self.silence = Patience::new(target.directory.timeout, now);
                return Ok(self.calls.pop_front().map(|call| (call, reply)));
            }
        }
        Ok(None)
    }

    /// The requests that will never be answered.
    pub(super) fn abandon(self) -> Vec<Queued> {
        self.calls.into_iter().flat_map(|call| call.batch).collect()
    }
}

/// How many of the first `requests` can share a call.
fn batch_len(requests: &[Queued], grouping: Grouping) -> usize {
    let Some(first) = requests.first() else { return 0 };
    let kind = |it: &Queued| Some((it.request.transaction().filter(|_| !it.is_alone)?.manual_now, it.is_asking));
    let mut keys = 0;
    let joins = |next: &&Queued| {
        let has_room = keys < KEYS_PER_CALL;
        keys += next.request.transaction().map_or(0, |transaction| transaction.operations.len());
        has_room
            && kind(next).is_some()
            && kind(next) == kind(first)
            && grouping.allows([first, next].into_iter().map(|it| it.request.first_key()))
    };
    requests.iter().take_while(joins).count().max(1)
}
