//! All the lines of one event loop.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::line::{LINGER, Line};
use super::loan::Loan;
use crate::store::redis::connection::patience::SLICE;
use crate::store::redis::dispatch::{self, Caught};

/// Lets an event loop do its own I/O with Redis, once a server's connection is known to work.
///
/// The loop submits its calls inside [`carry`](Self::carry). After each method it sees which [`sockets`](Self::sockets)
/// it is to read. Calls that are answered here are delivered on the loop's thread, and the rest as usual.
#[derive(Default)]
pub struct Lines {
    lines: Vec<Line>,
    /// How many sockets it has asked for, which numbers them.
    loans: u32,
    caught: Caught,
}

impl Lines {
    /// How often to [`look_at_the_time`](Self::look_at_the_time) while a call is unanswered.
    pub const LOOK_INTERVAL: Duration = SLICE;
    /// How long after the last answer to do so once more, which gives the sockets back.
    pub const LAST_LOOK: Duration = LINGER;

    /// Takes charge of the calls that `submit` submits. It must not wait for them.
    pub fn carry<T>(&mut self, submit: impl FnOnce() -> T) -> T {
        let submitted = dispatch::catch(&mut self.caught, submit);
        for (server, queued) in self.caught.drain(..) {
            let index = self.lines.iter().position(|line| Arc::ptr_eq(&line.server, &server)).unwrap_or_else(|| {
                self.lines.push(Line::new(server));
                self.lines.len() - 1
            });
            self.lines[index].add(queued, &mut self.loans);
        }
        submitted
    }

    /// Whether calls are waiting for a [`flush`](Self::flush).
    pub fn has_gathered(&self) -> bool {
        self.lines.iter().any(Line::has_gathered)
    }

    /// Sends the calls that have gathered. It is due at the end of a turn in which one was made or answered.
    pub fn flush(&mut self) {
        self.lines.iter_mut().for_each(|line| line.flush(&mut self.loans));
        self.lines.retain(|line| !line.is_unused());
    }

    /// The numbers of the sockets to read.
    pub fn sockets(&self) -> impl Iterator<Item = u32> {
        self.lines.iter().filter_map(|line| Some(line.loan.as_ref()?.number))
    }

    /// A Unix descriptor of that socket, once. The loop reads it, never shuts it down, and closes it when it is no longer listed.
    pub fn descriptor(&mut self, socket: u32) -> Option<i32> {
        let _copy = self.line_of(socket)?.loan.as_mut()?.copy.take()?;
        #[cfg(unix)]
        return Some(std::os::fd::IntoRawFd::into_raw_fd(_copy));
        #[cfg(not(unix))]
        None
    }

    /// Takes what the loop has read from a socket: nothing, if that has ended.
    pub fn receive(&mut self, socket: u32, bytes: &[u8]) {
        if let Some(line) = self.line_of(socket) {
            line.receive(|loan| loan.spare.direct.wire.absorb(bytes));
        }
    }

    /// As [`receive`](Self::receive), for a loop that only tells when a socket is readable.
    pub fn read(&mut self, socket: u32) {
        if let Some(line) = self.line_of(socket) {
            line.receive(Loan::read);
        }
    }

    /// Fails the calls that have waited for too long. True if any are still waiting.
    pub fn look_at_the_time(&mut self) -> bool {
        self.lines.iter_mut().for_each(Line::look_at_the_time);
        self.flush();
        self.lines.iter().any(|line| line.in_flight() > 0 || line.has_gathered())
    }

    fn line_of(&mut self, socket: u32) -> Option<&mut Line> {
        self.lines.iter_mut().find(|line| line.loan.as_ref().is_some_and(|loan| loan.number == socket))
    }
}

impl fmt::Debug for Lines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Lines")
    }
}
