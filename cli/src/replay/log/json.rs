//! JSON lines, with the field names of Caddy, of Traefik, and of nginx's variables.
//!
//! Fields are taken as the parser passes them, so a line that breaks off keeps what came before.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::entry::{Entry, USER, append};
use super::time;

/// What a field holds. Where several fields may hold one thing, the highest rank wins.
#[derive(Clone, Copy)]
enum Field {
    /// The request line, or an object with more fields.
    Request,
    Headers,
    Header(usize),
    Time(u8),
    Peer(u8),
    Target(u8),
    Method,
    Query,
    Status,
}

impl Field {
    fn named(name: &str, entry: &Entry) -> Option<Self> {
        Some(match name {
            "request" => Self::Request,
            "headers" => Self::Headers,
            "time" | "timestamp" | "@timestamp" | "time_local" | "time_iso8601" => Self::Time(1),
            "ts" | "msec" | "StartUTC" | "StartLocal" => Self::Time(2),
            "remote_addr" | "remote_ip" | "remote_address" | "ip" | "client" | "ClientAddr" => Self::Peer(1),
            // The server has looked behind its own proxies for these.
            "client_ip" | "ClientHost" => Self::Peer(2),
            "uri" | "path" | "url" | "request_path" => Self::Target(1),
            "request_uri" | "RequestPath" => Self::Target(2),
            "method" | "request_method" | "RequestMethod" => Self::Method,
            "args" | "query_string" | "query" => Self::Query,
            "status" | "status_code" | "response_status" | "DownstreamStatus" => Self::Status,
            "remote_user" | "user_id" | "ClientUsername" => Self::Header(entry.wanted(USER)?),
            _ => {
                let header = name.strip_prefix("http_").or_else(|| name.strip_prefix("request_")).unwrap_or(name);
                Self::Header(entry.wanted(header)?)
            }
        })
    }
}

/// `query` is room to work in.
pub(super) fn read(line: &[u8], entry: &mut Entry, query: &mut Vec<u8>) {
    query.clear();
    let mut found = Found { entry, query, time_rank: 0, peer_rank: 0, target_rank: 0 };
    // nginx copies a client's bytes into its JSON, whether or not they are UTF-8.
    let line = str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Into::into);
    let _ =
        Value { field: Field::Request, found: &mut found }.deserialize(&mut serde_json::Deserializer::from_str(&line));
    if !query.is_empty() && !entry.target.is_empty() && !entry.target.contains(&b'?') {
        entry.target.push(b'?');
        entry.target.append(query);
    }
}

struct Found<'a> {
    entry: &'a mut Entry,
    query: &'a mut Vec<u8>,
    time_rank: u8,
    peer_rank: u8,
    target_rank: u8,
}

impl Found<'_> {
    fn text(&mut self, field: Field, text: &[u8]) {
        match field {
            Field::Request if text.contains(&b' ') => {
                self.entry.set_request_line(text);
                self.target_rank = u8::MAX;
            }
            Field::Request => self.text(Field::Target(1), text),
            Field::Header(place) => self.entry.add_wanted(place, text),
            Field::Time(rank) if rank > self.time_rank => self.time(rank, time::parse(text)),
            Field::Peer(rank) if rank > self.peer_rank && self.entry.set_peer(text) => self.peer_rank = rank,
            Field::Target(rank) if rank > self.target_rank && !text.is_empty() => {
                self.entry.set_target(text);
                self.target_rank = rank;
            }
            Field::Method => self.entry.set_method(text),
            Field::Query if self.query.is_empty() && text != b"-" => append(self.query, text),
            Field::Status => self.entry.set_status(text),
            _ => {}
        }
    }

    fn time(&mut self, rank: u8, time: Option<time::Micros>) {
        if rank > self.time_rank && time.is_some() {
            (self.entry.time, self.time_rank) = (time, rank);
        }
    }
}

/// Reads a field's name.
struct Name<'a> {
    is_header: bool,
    entry: &'a Entry,
}

impl<'de> DeserializeSeed<'de> for Name<'_> {
    type Value = Option<Field>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for Name<'_> {
    type Value = Option<Field>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a name")
    }

    fn visit_str<E>(self, name: &str) -> Result<Self::Value, E> {
        Ok(if self.is_header { self.entry.wanted(name).map(Field::Header) } else { Field::named(name, self.entry) })
    }
}

/// Reads a field's value, of any type.
struct Value<'a, 'f> {
    field: Field,
    found: &'a mut Found<'f>,
}

impl<'de> DeserializeSeed<'de> for Value<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Value<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.found.text(self.field, text.as_bytes());
        Ok(())
    }

    fn visit_u64<E>(self, number: u64) -> Result<(), E> {
        self.found.text(self.field, itoa::Buffer::new().format(number).as_bytes());
        Ok(())
    }

    fn visit_f64<E>(self, number: f64) -> Result<(), E> {
        if let Field::Time(rank) = self.field {
            self.found.time(rank, time::unix_time(number));
        }
        Ok(())
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(Value { field: self.field, found: self.found })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let is_header = matches!(self.field, Field::Headers);
        while let Some(field) = fields.next_key_seed(Name { is_header, entry: self.found.entry })? {
            match field {
                Some(field) => fields.next_value_seed(Value { field, found: self.found })?,
                None => fields.next_value::<IgnoredAny>().map(drop)?,
            }
        }
        Ok(())
    }
}
