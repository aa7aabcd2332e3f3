//! A socket on which a caller does its own I/O, which saves two thread switches a call.
//!
//! The redis crate's blocking connection would not do: it cannot resume a read that a signal
//! interrupted, nor tell that the server closed it while it was idle, nor serve an event loop.

use std::io::{self, ErrorKind, Read};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use redis::{Cmd, Value};
use socket2::Socket;

use super::patience::{Patience, SLICE};
#[cfg(unix)]
use super::spin::Spin;
use super::tcp;
use super::wire::Wire;
use crate::store::redis::fault::Fault;

/// A socket that has been idle for longer is checked before use.
pub const FRESH: Duration = Duration::from_millis(2);
/// For connecting, and for each step of the greeting.
const OPENING_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub enum Peer {
    Tcp(SocketAddr),
    #[cfg(feature = "tls")]
    Tls(SocketAddr, super::tls::Handshake),
    #[cfg(unix)]
    Unix(String),
}

/// The way to open one more connection like one that works, to the very same server.
#[derive(Clone)]
pub struct Recipe {
    pub peer: Peer,
    /// The commands that log in and select the database.
    pub greeting: Vec<Cmd>,
}

/// It blocks, unless it is lent to an event loop.
pub struct Direct {
    pub socket: Socket,
    pub wire: Wire,
    buffer: Box<[u8]>,
    last_used: Instant,
    /// How long its last reply took.
    pub latency: Duration,
    #[cfg(unix)]
    spin: Spin,
}

/// Whether an error only says that the socket was not ready.
pub fn is_passing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted)
}

impl Direct {
    /// A full server accepts a connection and only then turns it away, so `test_key` is read to see it work.
    pub(super) fn open(recipe: &Recipe, test_key: &str) -> Result<Self, Fault> {
        let dial = |address| {
            let socket = Socket::from(TcpStream::connect_timeout(address, OPENING_PATIENCE)?);
            tcp::tune(&socket).map(|()| socket)
        };
        let (socket, wire) = match &recipe.peer {
            Peer::Tcp(address) => (dial(address)?, Wire::default()),
            #[cfg(feature = "tls")]
            Peer::Tls(address, handshake) => (dial(address)?, Wire::through(handshake.begin()?)),
            #[cfg(unix)]
            Peer::Unix(path) => (Socket::from(std::os::unix::net::UnixStream::connect(path)?), Wire::default()),
        };
        socket.set_read_timeout(Some(SLICE))?;
        socket.set_write_timeout(Some(SLICE * 2))?;
        let mut opened = Self {
            socket,
            wire,
            buffer: vec![0; 8192].into(),
            last_used: Instant::now(),
            latency: Duration::ZERO,
            #[cfg(unix)]
            spin: Spin::default(),
        };
        let mut ask = |command: &Cmd| opened.ask(command, Instant::now(), OPENING_PATIENCE, &mut || true);
        for command in &recipe.greeting {
            ask(command)?.extract_error()?;
        }
        match ask(redis::cmd("GET").arg(test_key))?.extract_error().map_err(Fault::from) {
            Ok(_) | Err(Fault::Forbidden { .. } | Fault::Redirected { .. }) => Ok(opened),
            Err(fault) => Err(fault),
        }
    }

    /// One read, into the wire.
    pub fn read(&mut self) -> io::Result<()> {
        let length = (&self.socket).read(&mut self.buffer)?;
        self.wire.absorb(&self.buffer[..length])
    }

    /// An idle socket has nothing to read, unless it is the news that the server has closed it.
    pub(super) fn is_open(&mut self) -> bool {
        let is_fresh = self.last_used.elapsed() < FRESH;
        let mut has_nothing = || {
            self.socket.set_nonblocking(true)?;
            let read = self.read();
            self.socket.set_nonblocking(false)?;
            io::Result::Ok(read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock))
        };
        is_fresh || has_nothing().unwrap_or(false)
    }

    /// The reply, which may be an error. After each slice of silence, `keeps_waiting` says whether to go on.
    /// After a fault the socket is of no more use.
    pub fn ask(
        &mut self,
        command: &Cmd,
        now: Instant,
        patience: Duration,
        keeps_waiting: &mut dyn FnMut() -> bool,
    ) -> Result<Value, Fault> {
        self.wire.queue(command)?;
        self.wire.send(&self.socket)?;
        #[cfg(unix)]
        self.spin.until_readable(&self.socket);
        let mut patience = Patience::new(patience, now);
        loop {
            match self.read() {
                Ok(()) => {}
                Err(error) if !is_passing(&error) => return Err(error.into()),
                Err(_) if keeps_waiting() => {}
                Err(_) => return Err(Fault::timeout()),
            }
            if let Some(reply) = self.wire.next_reply()? {
                (self.last_used, self.latency) = (now, now.elapsed());
                return Ok(reply);
            }
            // Also after a read that gave something, so that a reply which trickles in cannot take for ever.
            if patience.is_spent(Instant::now()) {
                return Err(Fault::timeout());
            }
            // A handshake may have more to say.
            self.wire.send(&self.socket)?;
        }
    }
}
