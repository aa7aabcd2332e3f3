//! Sockets on which blocking callers do their own I/O, which saves two thread switches a call.
//!
//! They carry the plain case only. Connecting, TLS and every kind of recovery are the lane's.
//! The redis crate's blocking connection would not do: it cannot resume a read that a signal
//! interrupted, nor tell that the server closed it while it was idle.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use redis::{Cmd, ConnectionAddr, ConnectionInfo, Parser, Value};
use socket2::Socket;

use super::fault::Fault;
use super::node::{Connection, Node};
use super::request::{Purpose, Request};
use super::script;
#[cfg(unix)]
use super::spin::Spin;
use crate::base::context::{Context, INTERRUPT_INTERVAL};
use crate::base::error::{Error, Result};
use crate::store::operation::Outcomes;

/// More callers than this at once are better served by sharing calls in the lane.
const MOST_SOCKETS: usize = 8;
/// A socket that has been idle for longer is checked before use.
const FRESH: Duration = Duration::from_millis(2);
const CONNECT_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Pool {
    idle: Mutex<Vec<Direct>>,
    open: Arc<AtomicUsize>,
    is_wanted: AtomicBool,
}

struct Direct {
    socket: Socket,
    parser: Parser,
    generation: u64,
    last_used: Instant,
    #[cfg(unix)]
    spin: Spin,
    _place: Place,
}

/// One of a pool's limited places, given back on drop.
struct Place(Arc<AtomicUsize>);

impl Drop for Place {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// A fault for the node to recover from.
pub(super) struct Setback {
    pub node: Arc<Node>,
    pub fault: Fault,
    pub generation: u64,
}

/// Makes the call on this thread. `None` if nothing was sent, and the lane must.
pub(super) fn exchange(
    request: &Request,
    deadline: Instant,
    context: &Context,
) -> Option<Result<Result<Outcomes>, Setback>> {
    let link = &request.link;
    if context.is_bounded() || request.purpose != Purpose::Decide || link.spans_slots(request) {
        return None;
    }
    let node = link.node_for(&request.entries[0].key);
    let mut direct = node.pool.take(node.generation())?;
    let command = script::command(std::iter::once(&*request.entries), link.time_for(request), false);
    let sent = Instant::now();
    let mut ended = None;
    let value =
        match direct.ask(&command, deadline, &mut || context.check().map_err(|error| ended = Some(error)).is_ok()) {
            Ok(value) => value,
            Err(fault) => {
                return Some(ended.map(|error: Error| Err(error)).ok_or(Setback {
                    node,
                    fault,
                    generation: direct.generation,
                }));
            }
        };
    let generation = direct.generation;
    direct.last_used = sent;
    node.pool.idle().push(direct);
    Some(match value.extract_error() {
        Ok(value) => Ok(link.conclude(request, &mut link.receive(&value, sent), sent)),
        Err(error) => Err(Setback { node, fault: error.into(), generation }),
    })
}

impl Pool {
    fn idle(&self) -> MutexGuard<'_, Vec<Direct>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&self, generation: u64) -> Option<Direct> {
        let found =
            std::iter::from_fn(|| self.idle().pop()).find(|direct| direct.generation == generation && direct.is_open());
        if found.is_none() {
            self.is_wanted.store(true, Relaxed);
        }
        found
    }

    /// Opens one more socket in the background, to the server of `connection`, if a caller found none.
    pub(super) fn fill(&self, node: &Arc<Node>, connection: &Connection) {
        let is_tls = matches!(connection.client.get_connection_info().addr(), ConnectionAddr::TcpTls { .. });
        if !self.is_wanted.swap(false, Relaxed) || is_tls || self.open.load(Relaxed) >= MOST_SOCKETS {
            return;
        }
        self.open.fetch_add(1, Relaxed);
        let (node, client, generation, place) =
            (node.clone(), connection.client.clone(), connection.generation, Place(self.open.clone()));
        tokio::task::spawn_blocking(move || {
            // On failure callers stay with the lane, which reports what is wrong.
            if let Ok(direct) = Direct::open(client.get_connection_info(), generation, place) {
                node.pool.idle().push(direct);
            }
        });
    }
}

impl Direct {
    fn open(info: &ConnectionInfo, generation: u64, place: Place) -> Result<Self, Fault> {
        let socket = match info.addr() {
            ConnectionAddr::Tcp(host, port) => {
                let mut addresses = (host.as_str(), *port).to_socket_addrs()?;
                let stream = addresses
                    .find_map(|address| TcpStream::connect_timeout(&address, CONNECT_PATIENCE).ok())
                    .ok_or_else(Fault::timeout)?;
                stream.set_nodelay(true)?;
                Socket::from(stream)
            }
            #[cfg(unix)]
            ConnectionAddr::Unix(path) => Socket::from(std::os::unix::net::UnixStream::connect(path)?),
            _ => return Err(io::Error::from(ErrorKind::Unsupported).into()),
        };
        socket.set_read_timeout(Some(INTERRUPT_INTERVAL / 2))?;
        socket.set_write_timeout(Some(INTERRUPT_INTERVAL))?;
        let mut direct = Self {
            socket,
            parser: Parser::new(),
            generation,
            last_used: Instant::now(),
            #[cfg(unix)]
            spin: Spin::default(),
            _place: place,
        };
        let settings = info.redis_settings();
        let auth =
            settings.password().map(|password| redis::cmd("AUTH").arg(settings.username()).arg(password).clone());
        let select = (settings.db() != 0).then(|| redis::cmd("SELECT").arg(settings.db()).clone());
        for command in auth.iter().chain(&select) {
            direct.ask(command, Instant::now() + CONNECT_PATIENCE, &mut || true)?.extract_error()?;
        }
        Ok(direct)
    }

    /// An idle socket has nothing to read, unless it is the news that the server has closed it.
    fn is_open(&self) -> bool {
        let has_nothing = || {
            self.socket.set_nonblocking(true)?;
            let read = (&self.socket).read(&mut [0]);
            self.socket.set_nonblocking(false)?;
            io::Result::Ok(read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock))
        };
        self.last_used.elapsed() < FRESH || has_nothing().unwrap_or(false)
    }

    fn ask(&mut self, command: &Cmd, deadline: Instant, is_wanted: &mut dyn FnMut() -> bool) -> Result<Value, Fault> {
        (&self.socket).write_all(&command.get_packed_command())?;
        #[cfg(unix)]
        self.spin.until_readable(&self.socket);
        let reply = self.parser.parse_value(PatientReader {
            socket: &self.socket,
            deadline,
            is_wanted,
            is_last_try: false,
            has_read: false,
        });
        reply.map_err(|error| if error.is_timeout() { Fault::timeout() } else { error.into() })
    }
}

/// Reads in short waits, and always tries once more when the deadline has come. So a
/// caller that was itself stalled still finds its reply.
struct PatientReader<'a> {
    socket: &'a Socket,
    deadline: Instant,
    is_wanted: &'a mut dyn FnMut() -> bool,
    is_last_try: bool,
    has_read: bool,
}

impl Read for PatientReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // A reply that trickles in does not put the deadline off.
        if std::mem::replace(&mut self.has_read, true) && Instant::now() > self.deadline + INTERRUPT_INTERVAL {
            return Err(ErrorKind::TimedOut.into());
        }
        loop {
            match self.socket.read(buffer) {
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) =>
                {
                    if self.is_last_try || !(self.is_wanted)() {
                        return Err(ErrorKind::TimedOut.into());
                    }
                    self.is_last_try = Instant::now() + INTERRUPT_INTERVAL / 2 >= self.deadline;
                }
                result => return result,
            }
        }
    }
}
