//! Puts named fields together into a request, whichever format they came in.

use memchr::{memchr_iter, memrchr};

use super::address::{Address, forwarded_list, without_port};
use super::client::{Candidates, Role};
use super::entry::{Entry, Stage, USER, after_host, append, is_given, status};
use super::names::{self, Group, Meaning};
use super::time;
use super::words::word;

const FASTIFY_ARRIVAL: &[u8] = b"incoming request";

pub(super) struct Fields<'a> {
    entry: &'a mut Entry,
    candidates: &'a mut Candidates,
    time_rank: u8,
    target_rank: u8,
    has_status: bool,
    date: Vec<u8>,
    /// A time that lacks its date.
    clock: Vec<u8>,
    query: Vec<u8>,
    message: Vec<u8>,
}

impl<'a> Fields<'a> {
    pub(super) fn new(entry: &'a mut Entry, candidates: &'a mut Candidates) -> Self {
        let [date, clock, query, message] = Default::default();
        Self { entry, candidates, time_rank: 0, target_rank: 0, has_status: false, date, clock, query, message }
    }

    /// `path` is the field's name, after those of the objects that it is in, with dots between.
    pub(super) fn set(&mut self, path: &[u8], value: &[u8]) {
        let (mut start, mut is_response) = (0, false);
        for dot in memchr_iter(b'.', path) {
            match names::group(&path[start..dot]) {
                Some(Group::Headers) if !is_response => return self.set_header(path, &path[dot + 1..], value),
                Some(Group::Headers | Group::Foreign) => return self.candidates.offer(Role::Server, path, value),
                Some(Group::Response) => is_response = true,
                None => {}
            }
            start = dot + 1;
        }
        let name = &path[start..];
        let with_parent = start.checked_sub(1).map(|dot| &path[memrchr(b'.', &path[..dot]).map_or(0, |at| at + 1)..]);
        let header = names::header(name);
        self.entry.add_header(header, value);
        match with_parent.and_then(names::meaning).or_else(|| names::meaning(name)) {
            Some(meaning) => self.take(meaning, path, value),
            None if header.len() < name.len() => self.offer_unknown(Role::Claimed, path, value),
            None => self.offer_unknown(Role::Unknown, path, value),
        }
    }

    pub(super) fn set_peer(&mut self, path: &[u8], value: &[u8]) {
        self.offer(Role::Peer, path, value);
    }

    /// A client names its headers as it likes, so they never stand for a part of the request.
    fn set_header(&mut self, path: &[u8], name: &[u8], value: &[u8]) {
        self.entry.add_header(name, value);
        match names::forwarding_role(name) {
            Some(role) => self.offer(role, path, value),
            None => self.offer_unknown(Role::Claimed, path, value),
        }
    }

    fn offer(&mut self, role: Role, path: &[u8], value: &[u8]) {
        match (role == Role::Unknown).then(|| names::client_header(path)).flatten() {
            Some(names::FORWARDED) => self.candidates.offer(role, path, &forwarded_list(value)),
            Some(names::CLOUDFRONT) => self.candidates.offer(role, path, without_port(value)),
            _ => self.candidates.offer(role, path, value),
        }
    }

    fn offer_unknown(&mut self, role: Role, path: &[u8], value: &[u8]) {
        if Address::last_of(value).is_some() {
            self.candidates.offer(if names::is_of_a_server(path) { Role::Server } else { role }, path, value);
        }
    }

    fn take(&mut self, meaning: Meaning, path: &[u8], value: &[u8]) {
        self.has_status |= meaning == Meaning::Status;
        match meaning {
            _ if !is_given(value) => {}
            Meaning::Time(rank) if rank > self.time_rank => match time::parse(value) {
                Some(time) => (self.entry.time, self.time_rank) = (Some(time), rank),
                None if value.contains(&b':') => self.clock = value.to_vec(),
                None => {}
            },
            Meaning::Date => self.date = value.to_vec(),
            Meaning::Address(role) => self.offer(role, path, value),
            Meaning::Request if value.contains(&b' ') && self.target_rank < u8::MAX => {
                self.entry.set_request_line(value);
                self.target_rank = u8::MAX;
            }
            Meaning::Request if value.starts_with(b"/") => self.take(Meaning::Target(2), path, value),
            Meaning::Route => {
                let route = word(word(value).1).0;
                self.take(Meaning::Target(1), path, if route.is_empty() { b"/" } else { route });
            }
            Meaning::HostAndTarget => self.take(Meaning::Target(3), path, after_host(value)),
            Meaning::Target(rank) if rank > self.target_rank => {
                self.entry.set_target(value);
                self.target_rank = rank;
            }
            Meaning::Method if self.entry.method.is_empty() => self.entry.set_method(value),
            Meaning::Query if self.query.is_empty() => {
                append(&mut self.query, value.strip_prefix(b"?").unwrap_or(value))
            }
            Meaning::Status => self.entry.status = self.entry.status.or_else(|| status(value)),
            Meaning::User => self.entry.add_header(USER, value),
            Meaning::Header(name) => self.entry.add_header(name, value),
            Meaning::Message if self.message.is_empty() => self.message = value.to_vec(),
            _ => {}
        }
    }

    pub(super) fn stage(&self) -> Stage {
        match self.has_status {
            true => Stage::Answered,
            false if self.message == FASTIFY_ARRIVAL => Stage::Arrived,
            false => Stage::Meanwhile,
        }
    }

    /// Joins what came in parts, and gives the line's message.
    pub(super) fn finish(self) -> Vec<u8> {
        let Self { entry, mut date, .. } = self;
        if entry.time.is_none() && !date.is_empty() {
            date.push(b' ');
            date.extend(self.clock);
            entry.time = time::parse(&date);
        }
        // Akamai leaves out the slash.
        if entry.target.first().is_some_and(u8::is_ascii_alphanumeric) {
            entry.target.insert(0, b'/');
        }
        if !self.query.is_empty() && !entry.target.is_empty() && !entry.target.contains(&b'?') {
            entry.target.push(b'?');
            entry.target.extend(self.query);
        }
        self.message
    }
}
