//! Keeps this host's copy of the blocks and overrides in step with Redis, for as long as the process has use for it.

use std::pin::pin;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use redis::{Cmd, FromRedisValue};
use tokio::sync::Notify;

use super::router::Router;
use super::script;
use crate::base::clock::{self, Micros, SECOND};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::lock;
use crate::store::call::{Call, Promise};
use crate::store::local::replica::Changes;
use crate::store::local::store::LocalStore;
use crate::store::records::index::Index;
use crate::store::records::record::Record;

/// Two looks fit in a second, so one may be lost.
const PAUSE: Duration = Duration::from_millis(400);
/// A process that has not looked for so long was frozen, as serverless hosts do between requests.
const LONGEST_PAUSE: Micros = 2 * SECOND;
/// After so many looks that nobody needed it stops, as some hosts bill each command. The next caller waits for one.
const MOST_IDLE_LOOKS: u32 = 12;
const NEVER: Micros = 0;
const MOST_WAITING: usize = 5000;
/// Redis drops the set by its own clock, so a record that is this near its end is not missed.
const NEARLY_ENDED: Micros = 5 * SECOND;

pub(super) struct Follower {
    router: Arc<Router>,
    copy: Arc<LocalStore>,
    key: String,
    state: Mutex<Waiting>,
    /// The host's uptime at the end of the last look. It is written under the lock.
    heard_at: AtomicU64,
    was_asked: AtomicBool,
    bell: Arc<Notify>,
}

#[derive(Default)]
struct Waiting {
    is_following: bool,
    /// These wait for the end of any look, and these for that of one which has yet to begin.
    for_any: Vec<Promise<()>>,
    for_next: Vec<Promise<()>>,
}

impl Follower {
    pub(super) fn new(router: Arc<Router>, copy: Arc<LocalStore>) -> Arc<Self> {
        let key = script::records_key(&router.directory.stem);
        let (state, was_asked, bell) = Default::default();
        Arc::new(Self { router, copy, key, state, heard_at: NEVER.into(), was_asked, bell })
    }

    pub(super) fn has_heard(&self) -> bool {
        // Mostly it is set, and then other processors keep their copy.
        if !self.was_asked.load(Relaxed) {
            self.was_asked.store(true, Relaxed);
        }
        let heard_at = self.heard_at.load(Acquire);
        heard_at != NEVER && clock::uptime() < heard_at + LONGEST_PAUSE
    }

    /// Ends when it has heard, or failed to. Such calls end in the order in which they were made.
    pub(super) fn hear(self: &Arc<Self>) -> Call<()> {
        self.wait_in(|state| &mut state.for_any)
    }

    pub(super) fn refresh(self: &Arc<Self>) -> Call<()> {
        self.wait_in(|state| &mut state.for_next)
    }

    /// When it ends, this host has them too.
    pub(super) fn write(self: &Arc<Self>, lines: Vec<String>, now: Micros) -> Call<()> {
        let command = self.script("write").arg(now).arg(clock::system_now()).arg(lines).take();
        let follower = self.clone();
        self.router.ask(&self.key, command).map(move |_| follower.refresh()).flatten()
    }

    fn wait_in(self: &Arc<Self>, list: fn(&mut Waiting) -> &mut Vec<Promise<()>>) -> Call<()> {
        let ((promise, pending), mut state) = (Promise::new(), lock(&self.state));
        list(&mut state).push(promise);
        if std::mem::replace(&mut state.is_following, true) {
            self.bell.notify_one();
        } else {
            self.router.directory.runtime.spawn(follow(Arc::downgrade(self), self.bell.clone()));
        }
        // Whoever waits keeps it going, even if the store has been dropped.
        let follower = self.clone();
        Call::Pending(pending).then(move |result| (result, follower).0)
    }

    async fn look(&self) {
        let for_this = std::mem::take(&mut lock(&self.state).for_next);
        let mut copying = pin!(self.copy_changes());
        let result = loop {
            match tokio::time::timeout(PAUSE, &mut copying).await {
                Ok(result) => break result,
                Err(_) if self.has_waited_enough() => self.let_go(),
                Err(_) => {}
            }
        };
        self.let_go();
        for_this.into_iter().for_each(|promise| promise.keep(result.clone()));
    }

    /// For a slow look. An earlier one will do, and the server's own queue knows what to do with a flood.
    fn has_waited_enough(&self) -> bool {
        self.heard_at.load(Relaxed) != NEVER || lock(&self.state).for_any.len() > MOST_WAITING
    }

    /// False if somebody is waiting for a look after all.
    fn stop(&self) -> bool {
        let mut state = lock(&self.state);
        state.is_following = !(state.for_any.is_empty() && state.for_next.is_empty());
        self.heard_at.store(NEVER, Release);
        !state.is_following
    }

    fn let_go(&self) {
        // Only once none is left may later calls go straight to Redis, or they would overtake these.
        while let Some(waiting) = self.take_waiting() {
            for promise in waiting {
                let is_withdrawn = promise.slot().is_withdrawn().load(Relaxed);
                promise.keep(if is_withdrawn {
                    Err(Error::new(ErrorKind::Cancelled, "it was withdrawn"))
                } else {
                    Ok(())
                });
            }
        }
    }

    fn take_waiting(&self) -> Option<Vec<Promise<()>>> {
        let mut state = lock(&self.state);
        if state.for_any.is_empty() {
            self.heard_at.store(clock::uptime().max(NEVER + 1), Release);
            return None;
        }
        Some(std::mem::take(&mut state.for_any))
    }

    async fn copy_changes(&self) -> Result<()> {
        let bookmark = self.copy.bookmark();
        let numbers = bookmark.as_deref().and_then(|bookmark| bookmark.split_once(' '));
        let (mut epoch, mut seen) = numbers.map_or((0, 0), |(epoch, seen)| (number(epoch), number(seen)));
        // Until there are records, it needs no right but those that counting does.
        if seen == 0 && self.ask::<i64>(redis::cmd("PTTL").arg(&self.key).take()).await? == -2 {
            return Ok(());
        }
        let newest = redis::cmd("ZRANGE").arg(&self.key).arg(-1).arg(-1).arg("WITHSCORES").take();
        let newest = self.ask::<Vec<String>>(newest).await?.get(1).map_or(0, |score| number(score));
        if newest == seen {
            return Ok(());
        }
        let mut changes = Changes { is_whole: seen == 0, ..Changes::default() };
        let mut has_gone_back = false;
        loop {
            let (found_epoch, dropped, page): (String, String, Vec<String>) =
                self.ask(self.script("read").arg(seen).take()).await?;
            let is_another_set = std::mem::replace(&mut epoch, number(&found_epoch)) != epoch && seen > 0;
            let is_earlier = is_another_set || (!changes.is_whole && seen > newest);
            if is_earlier || (!changes.is_whole && seen < number(&dropped)) {
                has_gone_back |= is_earlier;
                (changes, seen) = (Changes { is_whole: true, ..Changes::default() }, 0);
                continue;
            }
            changes.lines.extend(page.iter().step_by(2).filter(|line| !line.contains('\n')).cloned());
            seen = page.last().map_or(seen, |score| number(score));
            if page.is_empty() || seen >= newest {
                break;
            }
        }
        // Another worker was quicker, and may have newer ones.
        if self.copy.bookmark() != bookmark {
            return Box::pin(self.copy_changes()).await;
        }
        let known: Vec<_> = self.copy.records().filter(|_| has_gone_back).into_iter().flat_map(Index::all).collect();
        self.copy.add_records(&Changes { bookmark: Some(format!("{epoch} {seen}")), ..changes })?;
        if known.iter().any(|record| self.has_lost(record)) {
            tracing::warn!(
                "Redis has lost blocks or overrides that were in force, as it does when it restarts without \
                 persistence; they no longer hold, so make them again. They were in {}",
                self.key
            );
        }
        Ok(())
    }

    fn has_lost(&self, record: &Record) -> bool {
        let is_in = |index: &Index| index.of_subject(&record.subject).iter().any(|it| it.replaces(record));
        record.until > self.copy.wall_time() + NEARLY_ENDED && !self.copy.records().is_some_and(is_in)
    }

    fn script(&self, task: &str) -> Cmd {
        redis::cmd("EVAL").arg(script::RECORDS).arg(1).arg(&self.key).arg(task).take()
    }

    async fn ask<T: FromRedisValue>(&self, command: Cmd) -> Result<T> {
        self.router.outage_of(&self.key).map_or(Ok(()), Err)?;
        let reply = self.router.ask(&self.key, command).wait_async().await?;
        redis::from_redis_value(reply).map_err(|_| Error::store(format!("{} does not hold blocks", self.key)))
    }
}

/// Redis may write a score with an exponent.
fn number(text: &str) -> u64 {
    text.parse::<f64>().unwrap_or_default() as u64
}

async fn follow(follower: Weak<Follower>, bell: Arc<Notify>) {
    let mut idle_looks = 0;
    while let Some(follower) = follower.upgrade() {
        follower.look().await;
        idle_looks = if follower.was_asked.swap(false, Relaxed) { 0 } else { idle_looks + 1 };
        if idle_looks >= MOST_IDLE_LOOKS && follower.stop() {
            return;
        }
        drop(follower);
        let _ = tokio::time::timeout(PAUSE, bell.notified()).await;
    }
}
