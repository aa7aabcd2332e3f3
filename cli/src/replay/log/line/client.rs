//! Which of a line's addresses sent the request.
//!
//! This finds the peer, and what a proxy said of its own client. Whether to believe that proxy is the gate's decision.

use std::net::IpAddr;
use std::ops::Range;

use super::address::{Address, hops, is_private, sound_end};
use super::entry::Entry;
use super::names::letters;

/// Each is compared with every hop, so a line of nothing but addresses must not have them all compared.
const MOST_RIVALS: usize = 8;

/// What a field's name or place says of the address in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// The server has looked behind its own proxies for it.
    Resolved,
    Peer,
    /// `X-Forwarded-For`, by name.
    Forwarded,
    /// It stands where nginx's stock format has that header.
    UsuallyForwarded,
    Unknown,
    /// It stands where a client writes what it likes.
    Claimed,
    Server,
}

/// What a field was taken for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::replay) enum Part {
    Peer,
    Forwarded,
    /// It was taken for the peer, though a proxy wrote it.
    ForwardedAsPeer,
    /// It was passed over, though it could as well be the client.
    Rival,
}

struct Candidate {
    role: Role,
    /// The field's name or column, and its value, as places in [`Candidates::text`].
    label: Range<usize>,
    value: Range<usize>,
    last: IpAddr,
    is_list: bool,
    is_public: bool,
}

#[derive(Default)]
pub(super) struct Candidates {
    /// The field that the user says is the client.
    named: Option<Vec<u8>>,
    /// The gate's `client_ip_header`.
    header: Option<Vec<u8>>,
    all: Vec<Candidate>,
    text: Vec<u8>,
    peer: Option<usize>,
    forwarded: Option<usize>,
    rival: Option<usize>,
}

impl Candidates {
    pub(super) fn preferring(named: Option<&str>, header: Option<&str>) -> Self {
        let [named, header] = [named, header].map(|name| name.map(|name| letters(name.as_bytes()).collect()));
        Self { named, header, ..Self::default() }
    }

    pub(super) fn clear(&mut self) {
        self.all.clear();
        self.text.clear();
        (self.peer, self.forwarded, self.rival) = (None, None, None);
    }

    /// Does nothing unless `value` is an address or a list of them.
    pub(super) fn offer(&mut self, role: Role, label: &[u8], value: &[u8]) {
        let Some(last) = Address::last_of(value) else { return };
        let is_guess = matches!(role, Role::UsuallyForwarded | Role::Unknown | Role::Claimed);
        let role = if is_guess && last.looks_like_a_server() { Role::Server } else { role };
        let value = if value.contains(&b',') { sound_end(value) } else { value };
        let is_list = hops(value).nth(1).is_some();
        let is_public = !is_private(last.ip) || (is_list && addresses(value).any(|ip| !is_private(ip)));
        // A header that came in several lines is one list.
        if let Some(same) = self.all.last_mut().filter(|it| it.role == role && self.text[it.label.clone()] == *label) {
            self.text.push(b',');
            same.value.end = keep(&mut self.text, value).end;
            (same.last, same.is_list, same.is_public) = (last.ip, true, same.is_public || is_public);
            return;
        }
        let (label, value) = (keep(&mut self.text, label), keep(&mut self.text, value));
        self.all.push(Candidate { role, label, value, last: last.ip, is_list, is_public });
    }

    /// Gives `entry` its peer and its `X-Forwarded-For`.
    pub(super) fn decide(&mut self, entry: &mut Entry) {
        let named = self.find(self.named.as_deref());
        let direct = named.or_else(|| self.first(Role::Resolved)).or_else(|| self.first(Role::Peer));
        let configured = direct.and_then(|_| self.find(self.header.as_deref()));
        self.forwarded = match direct {
            Some(list) if self.all[list].is_list => direct,
            _ if named.is_some() => None,
            _ => configured.or_else(|| self.find_forwarded(direct)),
        };
        // With no peer on the line, the nearest hop is what the server's proxy saw.
        self.peer = direct.or(self.forwarded);
        self.rival = self.peer.filter(|_| named.or(configured).is_none()).and_then(|peer| self.find_rival(peer));
        if let Some(peer) = self.peer.and_then(|peer| Address::last_of(self.value(peer))) {
            entry.set_client(peer.host, self.forwarded.map(|list| hops(self.value(list))));
        }
    }

    /// The label of each field that had a part in the decision.
    pub(super) fn parts(&self) -> impl Iterator<Item = (Part, &[u8])> {
        let as_peer = self.peer.filter(|&peer| matches!(self.all[peer].role, Role::Forwarded | Role::UsuallyForwarded));
        let parts = [
            (Part::Peer, self.peer),
            (Part::Forwarded, self.forwarded),
            (Part::ForwardedAsPeer, as_peer),
            (Part::Rival, self.rival),
        ];
        parts.into_iter().filter_map(|(part, index)| Some((part, self.label(index?))))
    }

    pub(super) fn has_named(&self) -> bool {
        self.find(self.named.as_deref()).is_some()
    }

    pub(super) fn has_public_client(&self) -> bool {
        self.peer.into_iter().chain(self.forwarded).any(|index| self.all[index].is_public)
    }

    /// A header may be named without what a log puts before it, such as `http_`.
    fn find(&self, named: Option<&[u8]>) -> Option<usize> {
        let named = named?;
        let is_column = named.iter().all(u8::is_ascii_digit);
        let is_whole = |&index: &usize| letters(self.label(index)).eq(named.iter().copied());
        let is_end =
            |&index: &usize| letters(self.label(index)).rev().take(named.len()).eq(named.iter().rev().copied());
        (0..self.all.len()).find(is_whole).or_else(|| (0..self.all.len()).filter(|_| !is_column).find(is_end))
    }

    fn first(&self, role: Role) -> Option<usize> {
        self.all.iter().position(|it| it.role == role)
    }

    /// The fields that could name the client, besides `direct`. A peer that the server has looked behind cannot.
    fn others(&self, direct: Option<usize>) -> impl DoubleEndedIterator<Item = (usize, &Candidate)> {
        let is_resolved = direct.is_some_and(|direct| self.all[direct].role == Role::Resolved);
        self.all.iter().enumerate().filter(move |(index, it)| {
            Some(*index) != direct && it.role != Role::Server && !(is_resolved && it.role == Role::Peer)
        })
    }

    /// A lone private address in an unknown field is as likely to be an upstream's.
    fn find_forwarded(&self, direct: Option<usize>) -> Option<usize> {
        let looks_forwarded =
            |it: &Candidate| it.is_list || matches!(it.role, Role::Forwarded | Role::UsuallyForwarded);
        let adds_a_client = |it: &Candidate| direct.is_none_or(|peer| it.is_public && it.last != self.all[peer].last);
        self.others(direct)
            .filter(|(_, it)| it.role != Role::Claimed && (looks_forwarded(it) || adds_a_client(it)))
            .rev()
            .max_by_key(|(_, it)| (it.role == Role::Forwarded, it.is_public, looks_forwarded(it)))
            .map(|(index, _)| index)
    }

    /// A public address beats a private one, and a field that is known to be forwarded beats its equal.
    fn find_rival(&self, peer: usize) -> Option<usize> {
        let is_settled = self.forwarded.is_some_and(|index| self.all[index].role == Role::Forwarded);
        let standing = (self.has_public_client(), is_settled);
        let is_taken = |ip| {
            ip == self.all[peer].last
                || self.forwarded.is_some_and(|list| addresses(self.value(list)).any(|it| it == ip))
        };
        let rivals = self.others(Some(peer)).filter(|(_, it)| (it.is_public, false) >= standing);
        rivals.take(MOST_RIVALS).find(|(_, it)| !is_taken(it.last)).map(|(index, _)| index)
    }

    fn label(&self, index: usize) -> &[u8] {
        &self.text[self.all[index].label.clone()]
    }

    fn value(&self, index: usize) -> &[u8] {
        &self.text[self.all[index].value.clone()]
    }
}

fn addresses(list: &[u8]) -> impl Iterator<Item = IpAddr> {
    hops(list).filter_map(Address::parse).map(|address| address.ip)
}

fn keep(text: &mut Vec<u8>, more: &[u8]) -> Range<usize> {
    text.extend_from_slice(more);
    text.len() - more.len()..text.len()
}
