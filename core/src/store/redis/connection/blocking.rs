//! A socket on which a blocking caller does its own I/O, which saves two thread switches a call.
//!
//! The redis crate's blocking connection would not do: it cannot resume a read that a signal
//! interrupted, nor tell that the server closed it while it was idle.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use redis::{Cmd, Parser, Value};
use socket2::Socket;

use super::patience::{Patience, SLICE};
#[cfg(unix)]
use super::spin::Spin;
use super::tcp;
use crate::store::redis::fault::Fault;

/// A socket that has been idle for longer is checked before use.
const FRESH: Duration = Duration::from_millis(2);
/// For connecting, and for each step of the greeting.
const OPENING_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub enum Peer {
    Tcp(SocketAddr),
    #[cfg(unix)]
    Unix(String),
}

/// The way to open one more connection like one that works: to the very same server, and with no TLS.
#[derive(Clone)]
pub struct Recipe {
    pub peer: Peer,
    /// The commands that log in and select the database.
    pub greeting: Vec<Cmd>,
}

pub struct Blocking {
    socket: Socket,
    parser: Parser,
    last_used: Instant,
    /// How long its last reply took.
    pub latency: Duration,
    #[cfg(unix)]
    spin: Spin,
}

impl Blocking {
    /// A full server accepts a connection and only then turns it away, so `test_key` is read to see it work.
    pub(super) fn open(recipe: &Recipe, test_key: &str) -> Result<Self, Fault> {
        let socket = match &recipe.peer {
            Peer::Tcp(address) => {
                let socket = Socket::from(TcpStream::connect_timeout(address, OPENING_PATIENCE)?);
                tcp::tune(&socket)?;
                socket
            }
            #[cfg(unix)]
            Peer::Unix(path) => Socket::from(std::os::unix::net::UnixStream::connect(path)?),
        };
        socket.set_read_timeout(Some(SLICE))?;
        socket.set_write_timeout(Some(SLICE * 2))?;
        let mut opened = Self {
            socket,
            parser: Parser::new(),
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

    /// An idle socket has nothing to read, unless it is the news that the server has closed it.
    pub(super) fn is_open(&self) -> bool {
        let has_nothing = || {
            self.socket.set_nonblocking(true)?;
            let read = (&self.socket).read(&mut [0]);
            self.socket.set_nonblocking(false)?;
            io::Result::Ok(read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock))
        };
        self.last_used.elapsed() < FRESH || has_nothing().unwrap_or(false)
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
        (&self.socket).write_all(&command.get_packed_command())?;
        #[cfg(unix)]
        self.spin.until_readable(&self.socket);
        let patience = Patience::new(patience, now);
        let reply = self.parser.parse_value(PatientReader { socket: &self.socket, patience, keeps_waiting, reads: 0 });
        (self.last_used, self.latency) = (now, now.elapsed());
        reply.map_err(|error| if error.is_timeout() { Fault::timeout() } else { error.into() })
    }
}

struct PatientReader<'a> {
    socket: &'a Socket,
    patience: Patience,
    keeps_waiting: &'a mut dyn FnMut() -> bool,
    reads: u32,
}

impl Read for PatientReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            // Every read but the first is timed, so that a reply which trickles in cannot take for ever.
            self.reads += 1;
            if self.reads > 1 && self.patience.is_spent(Instant::now()) {
                return Err(ErrorKind::TimedOut.into());
            }
            match self.socket.read(buffer) {
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) =>
                {
                    if !(self.keeps_waiting)() {
                        return Err(ErrorKind::TimedOut.into());
                    }
                }
                result => return result,
            }
        }
    }
}
