//! The I/O thread's part in a server's queue: it connects, keeps the time, and drives when nobody else does.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Acquire, Ordering::Release};
use std::time::{Duration, Instant};

use futures_util::future::{FutureExt, join, select};
use socket2::Socket;

use super::eviction;
use super::link::{Link, LinkState};
use super::pipeline::Pipeline;
use super::queued::Queued;
use super::target::ServerInfo;
use crate::store::call::{Call, Promise};
use crate::store::layers::io_thread::Task;
use crate::store::redis::connection::patience::SLICE;
use crate::store::redis::connection::socket::Readiness;
use crate::store::redis::request::Request;
use crate::store::redis::topology::directory::Location;
use crate::store::redis::topology::sentinels::Master;
use crate::store::transport::Transport;

/// A process that is starting is slow, and so is its first look-up of a name.
const FIRST_CONNECTION_PATIENCE: Duration = Duration::from_secs(2);

/// Nobody waits on the connection that a probe makes, so it has time for a slow handshake.
const PROBE_CONNECTION_PATIENCE: Duration = Duration::from_secs(1);

/// The way into a server's queue. The I/O thread looks after it until this is dropped, and all is answered.
pub struct Server {
    link: Arc<Link>,
    /// Spares callers the lock once the survey is over.
    may_be_surveying: AtomicBool,
}

impl Server {
    pub fn start(target: ServerInfo) -> Arc<Self> {
        let (is_surveying, runtime) = (target.location == Location::Url, target.directory.runtime.clone());
        let link = Arc::new(Link::new(target, is_surveying));
        runtime.spawn(run(link.clone()));
        Arc::new(Self { link, may_be_surveying: AtomicBool::new(is_surveying) })
    }

    pub fn target(&self) -> &ServerInfo {
        &self.link.target
    }

    /// Nothing is sent until the transport is driven.
    pub fn enqueue(&self, queued: Queued) -> Arc<dyn Transport> {
        self.link.with(|state| state.push(queued));
        self.link.clone()
    }

    /// As [`enqueue`](Self::enqueue), if earlier requests may be here that belong to a cluster's nodes.
    pub fn enqueue_if_surveying(&self, queued: &mut Option<Queued>) -> Option<Arc<dyn Transport>> {
        if self.may_be_surveying.load(Acquire) {
            self.link.with(|state| match queued.take_if(|_| state.is_surveying) {
                Some(queued) => state.push(queued),
                None => self.may_be_surveying.store(false, Release),
            });
        }
        queued.is_none().then(|| self.link.clone() as _)
    }

    /// Finds out whether it can count, even while it is thought to be down.
    pub fn probe(&self) -> Call<()> {
        let (promise, pending) = Promise::new();
        pending.on(Some(self.enqueue(Queued::probe(self.target(), |verdict| promise.keep(verdict)))))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.link.close();
    }
}

enum NextTask {
    Connect { is_probe: bool },
    Wait { alarm: Option<Instant>, socket: Option<Arc<Socket>> },
    End,
}

async fn run(link: Arc<Link>) {
    let (mut watched, mut has_connected) = (None::<(Arc<Socket>, Readiness)>, false);
    let mut ticks = Ticks { next: Instant::now(), queued_at_last: 0, was_needed: false };
    loop {
        match link.with(|state| ticks.attend(state, &link.target)) {
            NextTask::End => return,
            NextTask::Connect { is_probe } => {
                watched = None;
                let least = match std::mem::replace(&mut has_connected, true) {
                    false => FIRST_CONNECTION_PATIENCE,
                    true if is_probe => PROBE_CONNECTION_PATIENCE,
                    true => Duration::ZERO,
                };
                connect(&link, link.target.directory.timeout.max(least)).await;
            }
            NextTask::Wait { alarm, socket } => {
                if watched.as_ref().map(|(known, _)| Arc::as_ptr(known)) != socket.as_ref().map(Arc::as_ptr) {
                    // Without a descriptor to spare for this, answers are heard at each tick.
                    watched = socket.and_then(|socket| Some((socket.clone(), Readiness::of(&socket).ok()?)));
                }
                let alarm = pin!(when_some(alarm.map(|alarm| tokio::time::sleep_until(alarm.into()))));
                let readable = pin!(when_some(watched.as_ref().map(|(_, readiness)| readiness.next(false))));
                select(pin!(link.bell.notified()), select(readable, alarm)).await;
            }
        }
    }
}

async fn when_some(future: Option<impl Future>) {
    match future {
        Some(future) => drop(future.await),
        None => std::future::pending().await,
    }
}

/// The I/O thread looks at a queue once in each slice of time for as long as that is in use, whoever drives it.
struct Ticks {
    next: Instant,
    queued_at_last: u64,
    /// Whether it has had to read since the last. It watches the socket only then, or others' replies would wake it.
    was_needed: bool,
}

impl Ticks {
    fn attend(&mut self, state: &mut LinkState, target: &ServerInfo) -> NextTask {
        let now = Instant::now();
        let is_tick = now >= self.next;
        if state.is_surveying && (state.queue.pipeline.is_some() || state.queue.next_probe.is_some()) {
            state.is_surveying = !state.queue.backlog.is_empty() && !target.directory.masters().is_empty();
        }
        // Replies come first, so that one which has arrived is never taken for silence.
        let is_overdue = state.queue.pipeline.as_ref().is_some_and(|it| it.is_overdue(now));
        if state.needs_background() || is_overdue || (state.queue.in_flight() == 0 && !state.is_led) {
            state.receive();
        }
        state.queue.look_at_the_time(now);
        state.send();
        if state.queue.pipeline.is_none() && state.queue.len() > 0 {
            state.leave_to_background();
            return NextTask::Connect { is_probe: state.queue.next_probe.is_some() };
        }
        if state.is_closed && state.queue.len() == 0 {
            state.queue.pipeline = None;
            return NextTask::End;
        }
        if is_tick {
            state.is_ticking = std::mem::replace(&mut self.queued_at_last, state.queued) != state.queued;
            (self.next, self.was_needed) = (now + SLICE.min(target.directory.timeout), false);
        }
        state.is_ticking |= state.queue.len() > 0;
        self.was_needed |= state.needs_background();
        let alarm = match (state.is_surveying && state.socket().is_some(), state.is_ticking) {
            (true, _) => Some(now),
            (false, true) => Some(self.next),
            (false, false) => state.queue.next_probe,
        };
        NextTask::Wait { alarm, socket: state.socket().filter(|_| self.was_needed).cloned() }
    }
}

async fn connect(link: &Arc<Link>, patience: Duration) {
    let target = &*link.target;
    let connected = target.directory.connect(&target.location, patience).await;
    link.with(|state| match connected {
        Ok((connection, master)) => {
            let (socket, wire) = connection.into_parts();
            state.queue.pipeline = Some(Pipeline::new(wire, target, Instant::now()));
            if let Some(look) = eviction::look(&link.target).filter(|_| state.queue.next_probe.is_none()) {
                state.queue.backlog.push_front(look);
            }
            state.connection = Some((Arc::new(socket), Task(tokio::spawn(keep_current(link.clone(), master)))));
        }
        Err(fault) => state.queue.trip(&fault.on_connecting(), Vec::new(), Instant::now()),
    });
}

/// Logs in again and looks for evictions now and then, and retires the connection when the sentinels have chosen another master.
async fn keep_current(link: Arc<Link>, master: Option<Master>) {
    let ServerInfo { location, directory, breaker, was_used, .. } = &*link.target;
    let logins = directory.connector.keep_logged_in(|login| {
        link.with(|state| state.push(Queued::new(Request::plain(directory.probe_key(location), login), |_, _| ())));
        link.drive_in_background();
    });
    let chores = pin!(join(logins, eviction::watch(&link)).then(|_| std::future::pending()));
    let address = select(pin!(directory.next_master(master, was_used)), chores).await.factor_first().0;
    tracing::warn!("{} has a new master, {address}", breaker.name);
    link.with(|state| state.queue.pipeline.iter_mut().for_each(|pipeline| pipeline.is_retired = true));
}
