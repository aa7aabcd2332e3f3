//! A spare socket that is lent to an event loop, and the calls on it that await their replies.

use std::collections::VecDeque;
use std::io;
use std::time::Instant;

use redis::Value;
use socket2::Socket;

use crate::store::redis::batching::queued::Queued;
use crate::store::redis::batching::target::Target;
use crate::store::redis::connection::direct::{FRESH, is_passing};
use crate::store::redis::connection::patience::Patience;
use crate::store::redis::connection::spares::Spare;
use crate::store::redis::fault::Fault;

pub(super) struct Call {
    pub batch: Vec<Queued>,
    pub sent: Instant,
}

pub(super) struct Loan {
    pub number: u32,
    pub spare: Spare,
    /// A copy of the socket for the loop to read, until it has fetched that.
    pub copy: Option<Socket>,
    pub calls: VecDeque<Call>,
    /// The number of transactions in them.
    pub in_flight: usize,
    /// Runs while a reply is owed, from the last one that came.
    pub silence: Patience,
    pub has_asked_why: bool,
    pub is_turned_away: bool,
    pub last_heard: Instant,
}

impl Loan {
    pub(super) fn take(target: &Target, number: u32) -> Option<Self> {
        let (spare, now) = (target.spares.take()?, Instant::now());
        spare.direct.socket.set_nonblocking(true).ok()?;
        let copy = Some(spare.direct.socket.try_clone().inspect_err(|_| target.spares.discard_idle()).ok()?);
        let (calls, silence) = (VecDeque::new(), Patience::new(target.timeout, now));
        Some(Self {
            number,
            spare,
            copy,
            calls,
            in_flight: 0,
            silence,
            has_asked_why: false,
            is_turned_away: false,
            last_heard: now,
        })
    }

    pub(super) fn give_back(self, target: &Target) {
        if !self.is_turned_away && self.spare.direct.socket.set_nonblocking(false).is_ok() {
            target.spares.put_back(self.spare);
        }
    }

    /// With no reply owed. A loop that was busy or frozen has not heard yet that the server closed it.
    pub(super) fn is_open(&mut self, now: Instant) -> bool {
        now - self.last_heard < FRESH || self.spare.direct.read().is_err_and(|error| is_passing(&error))
    }

    pub(super) fn queue(&mut self, batch: Vec<Queued>, sent: Instant, target: &Target) -> io::Result<()> {
        if self.calls.is_empty() {
            self.silence = Patience::new(target.timeout, sent);
        }
        let command = target.codec.encode(batch.iter().map(Queued::transaction), false);
        self.in_flight += batch.len();
        self.calls.push_back(Call { batch, sent });
        self.spare.direct.wire.queue(&command)
    }

    /// Writes as much as the socket takes now.
    pub(super) fn write(&mut self) -> io::Result<()> {
        let direct = &mut self.spare.direct;
        direct.wire.send(&direct.socket).or_else(unless_passing)
    }

    /// Reads what the loop has not got round to.
    pub(super) fn read(&mut self) -> io::Result<()> {
        self.spare.direct.read().or_else(unless_passing)
    }

    pub(super) fn next_reply(&mut self, target: &Target) -> Result<Option<(Call, Value)>, Fault> {
        let wire = &mut self.spare.direct.wire;
        if self.calls.is_empty() && wire.has_unread() {
            return Err(Fault::down("it answered what was not asked"));
        }
        let Some((reply, call)) = wire.next_reply()?.and_then(|reply| Some((reply, self.calls.pop_front()?))) else {
            return Ok(None);
        };
        self.in_flight -= call.batch.len();
        (self.last_heard, self.has_asked_why) = (Instant::now(), false);
        self.silence = Patience::new(target.timeout, self.last_heard);
        self.spare.direct.latency = self.last_heard - call.sent;
        Ok(Some((call, reply)))
    }
}

fn unless_passing(error: io::Error) -> io::Result<()> {
    if is_passing(&error) { Ok(()) } else { Err(error) }
}
