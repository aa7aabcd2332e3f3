//! What one line of a log says of its request.

use std::net::{IpAddr, SocketAddr};

use memchr::{memchr, memchr2};

use super::time::{self, Micros};

pub(in crate::replay) const FORWARDED_FOR: &str = "x-forwarded-for";
/// Where a gate looks for the user whom a log names.
pub(super) const USER: &str = "x-user-id";

/// One is filled again for line after line, so reading allocates nothing. No field holds a newline.
#[derive(Debug, Default)]
pub(in crate::replay) struct Entry {
    pub time: Option<Micros>,
    pub status: Option<u16>,
    /// Empty for a Unix socket.
    pub peer: Vec<u8>,
    pub method: Vec<u8>,
    /// The path and the query.
    pub target: Vec<u8>,
    /// Each name and each value, after a newline.
    pub headers: Vec<u8>,
    /// The lower-case names of the headers that are worth keeping.
    wanted: Vec<String>,
    is_forwarded: bool,
}

impl Entry {
    pub(in crate::replay) fn keeping(headers: &[String]) -> Self {
        Self { wanted: headers.to_vec(), ..Self::default() }
    }

    pub(super) fn clear(&mut self) {
        (self.time, self.status, self.is_forwarded) = (None, None, false);
        [&mut self.peer, &mut self.method, &mut self.target, &mut self.headers].into_iter().for_each(Vec::clear);
    }

    /// What the line must have to be replayed, and has not.
    pub(super) fn lack(&self) -> Option<&'static str> {
        if self.time.is_none() {
            Some("time")
        } else if self.peer.is_empty() && !self.is_forwarded {
            Some("IP address")
        } else if self.method.is_empty() || self.target.is_empty() {
            Some("request")
        } else {
            None
        }
    }

    /// Returns whether `text` is an address, and so was taken.
    pub(super) fn set_peer(&mut self, text: &[u8]) -> bool {
        let is_taken = is_address(text);
        if is_taken {
            replace(&mut self.peer, text);
        }
        is_taken
    }

    /// `GET /path HTTP/1.1`, of which the end may be missing.
    pub(super) fn set_request_line(&mut self, line: &[u8]) {
        // Flask's own server colours its lines.
        let mut line = line;
        while let (Some(0x1b), Some(end)) = (line.first(), line.iter().position(|&byte| byte == b'm')) {
            line = &line[end + 1..];
        }
        let (method, rest) = word(line);
        self.set_method(method);
        self.set_target(word(rest).0);
    }

    pub(super) fn set_method(&mut self, method: &[u8]) {
        if method.iter().all(u8::is_ascii_uppercase) {
            replace(&mut self.method, method);
        }
    }

    /// A proxy's log may have the whole URL.
    pub(super) fn set_target(&mut self, target: &[u8]) {
        match target.strip_prefix(b"http://").or_else(|| target.strip_prefix(b"https://")) {
            Some(rest) => replace(&mut self.target, memchr2(b'/', b'?', rest).map_or(b"/", |start| &rest[start..])),
            None => replace(&mut self.target, target),
        }
    }

    pub(super) fn set_status(&mut self, digits: &[u8]) {
        self.status = Some(digits).filter(|digits| digits.len() == 3).and_then(time::number).map(|code| code as u16);
    }

    /// The place among the wanted headers of `name`, in which `_` may stand for `-`.
    pub(super) fn wanted(&self, name: &str) -> Option<usize> {
        let fold = |byte: u8| if byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
        let is_same =
            |wanted: &String| wanted.len() == name.len() && wanted.bytes().map(fold).eq(name.bytes().map(fold));
        self.wanted.iter().position(is_same)
    }

    pub(super) fn add_header(&mut self, name: &str, value: &[u8]) {
        if is_given(value)
            && let Some(place) = self.wanted(name)
        {
            self.add_wanted(place, value);
        }
    }

    pub(super) fn add_wanted(&mut self, place: usize, value: &[u8]) {
        if is_given(value) {
            self.is_forwarded |= self.wanted[place] == FORWARDED_FOR;
            for part in [self.wanted[place].as_bytes(), value] {
                self.headers.push(b'\n');
                append(&mut self.headers, part);
            }
        }
    }
}

/// Servers write a dash for what is absent, and Caddy and Traefik hide credentials.
fn is_given(value: &[u8]) -> bool {
    !matches!(value, b"" | b"-" | b"REDACTED")
}

fn replace(field: &mut Vec<u8>, value: &[u8]) {
    field.clear();
    append(field, value);
}

pub(super) fn append(field: &mut Vec<u8>, value: &[u8]) {
    field.extend(value.iter().map(|&byte| if byte == b'\n' { b' ' } else { byte }));
}

/// With or without a port or a zone.
pub(super) fn is_address(text: &[u8]) -> bool {
    str::from_utf8(text).is_ok_and(|text| {
        text.parse::<IpAddr>().is_ok()
            || text.parse::<SocketAddr>().is_ok()
            || text.split_once('%').is_some_and(|(address, _)| address.parse::<IpAddr>().is_ok())
    })
}

/// The text up to the first space, and the text after it.
pub(super) fn word(text: &[u8]) -> (&[u8], &[u8]) {
    memchr(b' ', text).map_or((text, &[]), |space| (&text[..space], &text[space + 1..]))
}

/// The next text in double quotes, and what follows it. What follows is `None` if the line was cut within the quotes.
pub(super) fn quoted(text: &[u8]) -> Option<(&[u8], Option<&[u8]>)> {
    let inside = &text[memchr(b'"', text)? + 1..];
    let mut at = 0;
    while let Some(found) = inside.get(at..).and_then(|rest| memchr2(b'"', b'\\', rest)) {
        at += found;
        if inside[at] == b'"' {
            return Some((&inside[..at], Some(&inside[at + 1..])));
        }
        at += 2;
    }
    Some((inside, None))
}

/// The whole quoted fields of `text`. One that was cut would be another value, so it is left out.
pub(super) fn quoted_fields(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (field, rest) = quoted(text)?;
        text = rest?;
        Some(field)
    })
}
