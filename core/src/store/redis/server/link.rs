//! A server's queue under a lock, with its socket. A blocked thread, an event loop and the I/O thread all drive it alike.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use socket2::Socket;
use tokio::sync::Notify;

use super::queue::Queue;
use super::queued::Queued;
use super::target::ServerInfo;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::lock;
use crate::base::per_process::generation;
use crate::base::spin::Spin;
use crate::store::layers::io_thread::Task;
use crate::store::redis::connection::patience::SLICE;
use crate::store::redis::connection::socket;
use crate::store::transport::Transport;

/// A connection that has been idle for longer is first asked whether the server has closed it.
const FRESH: Duration = Duration::from_millis(2);

/// This many wait for no more company, so that Redis works on them while the app makes more.
const FULL_ROUND: usize = 24;

pub(super) struct Link {
    pub target: Arc<ServerInfo>,
    state: Mutex<LinkState>,
    /// Wakes the I/O thread.
    pub bell: Notify,
    /// A forked child has a copy of its parent's socket, and must leave it alone.
    generation: u32,
}

pub(super) struct LinkState {
    pub queue: Queue,
    /// That of the queue's pipeline, with the task that keeps its login fresh and watches for a new master.
    pub connection: Option<(Arc<Socket>, Task)>,
    last_read: Instant,
    /// How many requests have been queued, and how many of them the I/O thread is to see answered.
    pub queued: u64,
    left_to_background: u64,
    /// A blocked thread is waiting on the socket. Nobody else reads it meanwhile, or that thread would not wake.
    pub is_led: bool,
    spin: Spin,
    /// The I/O thread will look again soon, without being rung.
    pub is_ticking: bool,
    /// The URL may yet turn out to lead to a cluster. Until all that is queued has gone to its node, more must queue
    /// behind it, and only the I/O thread moves it on.
    pub is_surveying: bool,
    pub is_closed: bool,
}

impl Link {
    pub(super) fn new(target: ServerInfo, is_surveying: bool) -> Self {
        let target = Arc::new(target);
        let state = LinkState {
            queue: Queue::new(target.clone()),
            connection: None,
            last_read: Instant::now(),
            queued: 0,
            left_to_background: 0,
            is_led: false,
            spin: Spin::default(),
            is_ticking: false,
            is_surveying,
            is_closed: false,
        };
        Self { target, state: Mutex::new(state), bell: Notify::new(), generation: generation() }
    }

    /// Does `work` under the lock, and then hands out the requests that it ended.
    pub(super) fn with<T>(&self, work: impl FnOnce(&mut LinkState) -> T) -> T {
        let mut state = lock(&self.state);
        let result = work(&mut state);
        Self::hand_out(state);
        result
    }

    fn hand_out(mut state: MutexGuard<'_, LinkState>) {
        state.close_spent_socket();
        let ended = std::mem::take(&mut state.queue.ended);
        drop(state);
        ended.into_iter().for_each(|(queued, ending)| queued.end(ending));
    }

    /// As [`with`](Self::with), for a driver other than the I/O thread, which is rung if it has anything to do.
    fn drive<T>(&self, work: impl FnOnce(&mut LinkState) -> T) -> Option<T> {
        if self.generation != generation() {
            return None;
        }
        let mut state = lock(&self.state);
        let left_before = state.left_to_background;
        let result = work(&mut state);
        if state.queue.pipeline.is_none() {
            state.leave_to_background();
        }
        let is_needed = state.left_to_background != left_before && state.needs_background();
        if is_needed || (state.queue.len() > 0 && !std::mem::replace(&mut state.is_ticking, true)) {
            self.bell.notify_one();
        }
        Self::hand_out(state);
        Some(result)
    }

    /// Nothing more will be queued.
    pub(super) fn close(&self) {
        if self.drive(|state| state.is_closed = true).is_some() {
            self.bell.notify_one();
        }
    }

    /// Reads until `is_done` or nothing more is owed.
    fn lead(&self, socket: &Arc<Socket>, spin: &mut Spin, is_done: &dyn Fn() -> bool, context: &Context) -> Result<()> {
        loop {
            spin.begin(Instant::now());
            while spin.goes_on(Instant::now()) && !socket::is_readable_within(socket, Duration::ZERO) {}
            let has_paid = spin.finish(Instant::now());
            if !has_paid && !socket::is_readable_within(socket, SLICE) {
                context.check()?;
            }
            let is_owed = self.drive(|state| {
                state.receive();
                state.queue.in_flight() > 0 && state.socket().is_some_and(|own| Arc::ptr_eq(own, socket))
            });
            if is_done() || is_owed != Some(true) {
                return Ok(());
            }
        }
    }
}

impl Transport for Link {
    fn drive_in_background(&self) {
        self.drive(|state| {
            state.send_from_caller(!state.is_led);
            state.leave_to_background();
        });
    }

    fn drive_here(&self, is_done: &dyn Fn() -> bool, context: &Context) -> Result<()> {
        let lead = self.drive(|state| {
            state.send_from_caller(false);
            if state.is_led || state.needs_background() || state.queue.in_flight() == 0 {
                state.leave_to_background();
                return None;
            }
            let socket = state.socket()?.clone();
            state.is_led = true;
            Some((socket, state.spin))
        });
        let Some((socket, mut spin)) = lead.flatten() else { return Ok(()) };
        let result = if is_done() { Ok(()) } else { self.lead(&socket, &mut spin, is_done, context) };
        self.drive(|state| {
            (state.is_led, state.spin) = (false, spin);
            // Whoever else is waiting was counting on this thread.
            state.leave_to_background();
            if state.needs_background() {
                self.bell.notify_one();
            }
        });
        result
    }

    #[cfg(all(unix, feature = "bridge"))]
    fn send(&self, may_gather: bool) -> Option<(Arc<dyn std::os::fd::AsRawFd + Send + Sync>, bool)> {
        self.drive(|state| {
            // On a busy loop, the first call after a round of answers is not a lone one.
            let expects_more = may_gather && state.queue.pipeline.as_ref().is_some_and(|it| it.was_crowded);
            if !expects_more || state.queue.backlog.len() >= FULL_ROUND {
                state.send_from_caller(may_gather);
            }
            Some((state.socket()?.clone() as _, may_gather && !state.queue.backlog.is_empty()))
        })?
    }

    #[cfg(all(unix, feature = "bridge"))]
    fn receive(&self) {
        self.drive(|state| {
            if !state.is_led {
                state.receive();
            }
        });
    }
}

impl LinkState {
    pub(super) fn push(&mut self, queued: Queued) {
        self.queued += 1;
        self.queue.push(queued);
    }

    pub(super) fn socket(&self) -> Option<&Arc<Socket>> {
        self.connection.as_ref().filter(|_| self.queue.pipeline.is_some()).map(|(socket, _)| socket)
    }

    /// Whether the I/O thread is to read the socket.
    pub(super) fn needs_background(&self) -> bool {
        let unanswered = self.queue.len() as u64;
        !self.is_led && unanswered > 0 && self.queued < self.left_to_background + unanswered
    }

    pub(super) fn leave_to_background(&mut self) {
        self.left_to_background = self.queued;
    }

    /// Writes what is due.
    pub(super) fn send(&mut self) {
        let now = Instant::now();
        if !self.queue.backlog.is_empty() && now - self.last_read > FRESH {
            // In a process that was stopped, the end of the connection may lie behind a reply.
            if self.queue.in_flight() > 0 && !self.is_led {
                self.read();
            }
            if self.queue.in_flight() == 0 {
                self.read();
            }
        }
        self.queue.advance(now);
        if let (Some(pipeline), Some((socket, _))) = (&mut self.queue.pipeline, &self.connection)
            && let Err(fault) = socket::write(socket, &mut pipeline.wire)
        {
            self.queue.lose_connection(fault, now);
        }
    }

    /// Deals with the replies that have come, and sends what was waiting for them.
    pub(super) fn receive(&mut self) {
        self.read();
        self.send_from_caller(true);
    }

    fn send_from_caller(&mut self, may_gather: bool) {
        let is_stuck = self.queue.pipeline.as_ref().is_some_and(|pipeline| pipeline.wire.has_unsent());
        if self.is_surveying {
            self.leave_to_background();
        } else if !may_gather || is_stuck || self.queue.in_flight() == 0 || self.queue.backlog.len() >= FULL_ROUND {
            self.send();
        }
    }

    fn read(&mut self) {
        let (Some(pipeline), Some((socket, _))) = (&mut self.queue.pipeline, &self.connection) else { return };
        let read = socket::read(socket, &mut pipeline.wire);
        self.last_read = Instant::now();
        self.queue.take_replies(self.last_read);
        if let Err(fault) = read {
            self.queue.lose_connection(fault, self.last_read);
        }
    }

    /// Shutting it down also wakes a thread that is waiting on it.
    fn close_spent_socket(&mut self) {
        if let Some((socket, _)) = self.connection.take_if(|_| self.queue.pipeline.is_none()) {
            let _ = socket.shutdown(std::net::Shutdown::Both);
        }
    }
}
