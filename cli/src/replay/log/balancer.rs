//! The format of AWS's Application Load Balancer:
//! `type time balancer client:port target:port three timings status ... "request" "user agent" ...`.

use super::entry::{Entry, quoted, quoted_fields, word};
use super::time;

pub(super) fn wrote(line: &[u8]) -> bool {
    let (kind, rest) = word(line);
    matches!(kind, b"http" | b"https" | b"h2" | b"grpcs" | b"ws" | b"wss") && rest.get(10) == Some(&b'T')
}

pub(super) fn read(line: &[u8], entry: &mut Entry) {
    let mut words = line.split(|&byte| byte == b' ');
    entry.time = words.nth(1).and_then(time::parse);
    // The port is always there, and an IPv6 address need not have brackets to set it off.
    let client = words.nth(1).unwrap_or_default();
    if !entry.set_peer(&client[..memchr::memrchr(b':', client).unwrap_or(0)]) {
        entry.set_peer(client);
    }
    entry.set_status(words.nth(4).unwrap_or_default());
    if let Some((request, tail)) = quoted(line) {
        entry.set_request_line(request);
        entry.add_header("user-agent", tail.and_then(|tail| quoted_fields(tail).next()).unwrap_or_default());
    }
}
