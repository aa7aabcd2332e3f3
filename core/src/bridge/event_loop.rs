//! Lets a host's event loop drive its own calls, which saves two switches of thread for each.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token, Waker};

use crate::base::error::Result;
use crate::base::per_process::{count_forks, generation};
use crate::base::spin::Spin;
use crate::base::{debug_by_name, lock};
use crate::store::call::{Pending, Ticket};
use crate::store::transport::Transport;

/// The loop watches one [descriptor](Self::descriptor), which stands for all the sockets that its calls went out on. It keeps
/// no time, and may stall or stop: the I/O thread then hears its answers.
pub struct EventLoop {
    descriptor: RawFd,
    /// A forked child shares the descriptor with its parent, and must leave it alone.
    generation: u32,
    sockets: Mutex<Sockets>,
}

struct Sockets {
    poll: Poll,
    events: Events,
    /// Each transport that the loop has used, with its latest socket.
    watched: Vec<(Weak<dyn Transport>, Weak<dyn AsRawFd + Send + Sync>)>,
    /// Those with calls that wait for the end of the loop's turn.
    unflushed: Vec<Arc<dyn Transport>>,
    spin: Spin,
}

impl EventLoop {
    /// # Errors
    /// If the process is out of descriptors.
    pub fn new() -> io::Result<Self> {
        count_forks();
        let (poll, events) = (Poll::new()?, Events::with_capacity(64));
        let (descriptor, generation) = (poll.as_raw_fd(), generation());
        let (watched, unflushed, spin) = Default::default();
        let sockets = Mutex::new(Sockets { poll, events, watched, unflushed, spin });
        Ok(Self { descriptor, generation, sockets })
    }

    /// It is readable when there may be something to [`receive`](Self::receive).
    pub fn descriptor(&self) -> RawFd {
        self.descriptor
    }

    /// A function that makes the descriptor readable, from any thread. There can be only one.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    pub fn waker(&self) -> io::Result<impl Fn() + Send + Sync + use<>> {
        let waker = Waker::new(lock(&self.sockets).poll.registry(), Token(0))?;
        Ok(move || drop(waker.wake()))
    }

    /// As [`Pending::submit`]. A lone call goes at once, and others go together at the next [`flush`](Self::flush).
    pub fn submit<T: Send + 'static>(
        &self,
        pending: Pending<T>,
        deliver: impl FnOnce(Result<T>) + Send + 'static,
    ) -> Ticket {
        if self.generation != generation() {
            return pending.submit(deliver);
        }
        let ticket = pending.listen(deliver);
        if let Some(transport) = &ticket.transport {
            self.send(transport, true);
        }
        ticket
    }

    /// Whether calls are waiting for a [`flush`](Self::flush).
    pub fn has_gathered(&self) -> bool {
        !lock(&self.sockets).unflushed.is_empty()
    }

    /// Whether the answer to what has just gone out is so near that the loop had better take another turn than sleep.
    pub fn expects_answer(&self) -> bool {
        lock(&self.sockets).spin.goes_on(Instant::now())
    }

    /// Sends the calls that have gathered. It is due at the end of the loop's turn.
    pub fn flush(&self) {
        let unflushed = std::mem::take(&mut lock(&self.sockets).unflushed);
        unflushed.iter().for_each(|transport| self.send(transport, false));
    }

    /// Hands out the answers that have come. It is due when the descriptor is readable.
    pub fn receive(&self) {
        if self.generation != generation() {
            return;
        }
        let mut sockets = lock(&self.sockets);
        let Sockets { poll, events, watched, spin, .. } = &mut *sockets;
        spin.finish(Instant::now());
        let _ = poll.poll(events, Some(Duration::ZERO));
        let is_readable =
            |transport: &&Weak<dyn Transport>| events.iter().any(|event| event.token() == token(transport));
        let readable: smallvec::SmallVec<[_; 2]> =
            watched.iter().map(|(transport, _)| transport).filter(is_readable).filter_map(Weak::upgrade).collect();
        drop(sockets);
        readable.iter().for_each(|transport| transport.receive());
    }

    fn send(&self, transport: &Arc<dyn Transport>, may_gather: bool) {
        let Some((socket, has_gathered)) = transport.send(may_gather) else { return };
        let mut sockets = lock(&self.sockets);
        if may_gather && !has_gathered {
            sockets.spin.begin(Instant::now());
        }
        if has_gathered && !sockets.unflushed.iter().any(|other| Arc::ptr_eq(other, transport)) {
            sockets.unflushed.push(transport.clone());
        }
        if sockets.watched.iter().any(|(_, known)| std::ptr::addr_eq(known.as_ptr(), Arc::as_ptr(&socket))) {
            return;
        }
        // A socket leaves the poll when it is closed.
        sockets.watched.retain(|(_, known)| known.strong_count() > 0);
        let weak = Arc::downgrade(transport);
        match sockets.poll.registry().register(&mut SourceFd(&socket.as_raw_fd()), token(&weak), Interest::READABLE) {
            Ok(()) => sockets.watched.push((weak, Arc::downgrade(&socket))),
            Err(_) => {
                drop(sockets);
                transport.drive_in_background();
            }
        }
    }
}

fn token(transport: &Weak<dyn Transport>) -> Token {
    Token(transport.as_ptr().addr())
}

debug_by_name!(EventLoop);
