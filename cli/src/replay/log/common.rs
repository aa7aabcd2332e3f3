//! The common and combined formats, as nginx, Apache, gunicorn and morgan write them:
//! `address - user [time] "request" status bytes "referer" "user agent" "forwarded for"`.

use memchr::{memchr, memchr_iter};

use super::entry::{Entry, FORWARDED_FOR, USER, is_address, quoted, quoted_fields, word};
use super::time;

/// A prefix or an IPv6 address may open a bracket before the time does.
const MOST_BRACKETS: usize = 4;

pub(super) fn read(line: &[u8], entry: &mut Entry) {
    let Some((head, time, rest)) = memchr_iter(b'[', line).take(MOST_BRACKETS).find_map(|open| {
        let close = open + memchr(b']', &line[open..])?;
        Some((&line[..open], time::parse(&line[open + 1..close])?, &line[close + 1..]))
    }) else {
        return;
    };
    entry.time = Some(time);
    read_client(head.trim_ascii_end(), entry);

    let Some((request, tail)) = quoted(rest) else { return };
    entry.set_request_line(request);
    let Some(tail) = tail else { return };
    entry.set_status(word(tail.trim_ascii_start()).0);
    for (name, value) in ["referer", "user-agent", FORWARDED_FOR].into_iter().zip(quoted_fields(tail)) {
        // Only nginx's stock format has addresses in the third place.
        let last_hop = || value.rsplit(|&byte| byte == b',').next().unwrap_or_default().trim_ascii();
        if name != FORWARDED_FOR || is_address(last_hop()) {
            entry.add_header(name, value);
        }
    }
}

/// The address is the third word from the end, since a virtual host may come first, unless a user's name has spaces.
fn read_client(head: &[u8], entry: &mut Entry) {
    let words = || head.split(|&byte| byte == b' ');
    if words().nth_back(2).into_iter().chain(words()).any(|word| entry.set_peer(word)) && words().nth(2).is_some() {
        entry.add_header(USER, words().next_back().unwrap_or_default());
    }
}
