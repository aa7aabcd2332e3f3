//! The common and combined formats, as nginx, Apache, gunicorn and morgan write them:
//! `address - user [time] "request" status bytes "referer" "user agent" "forwarded for"`.

use memchr::{memchr, memchr_iter, memrchr};

use super::entry::{Entry, FORWARDED_FOR, USER, is_address, quoted, quoted_fields, word};
use super::time::{self, Micros};

/// A prefix or an IPv6 address may open a bracket before the time does.
const MOST_BRACKETS: usize = 4;

pub(super) fn read(line: &[u8], entry: &mut Entry) {
    let Some((head, time, rest)) = split_at_time(line) else { return };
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

/// A client chooses its user name, even if it cannot log in, and servers escape only the quotes in it. So the
/// brackets just before the request count first.
fn split_at_time(line: &[u8]) -> Option<(&[u8], Micros, &[u8])> {
    let close = memchr_iter(b']', line).find(|&close| line[close..].starts_with(b"] \""));
    let before_request = close.and_then(|close| memrchr(b'[', &line[..close]));
    before_request.into_iter().chain(memchr_iter(b'[', line).take(MOST_BRACKETS)).find_map(|open| {
        let close = open + memchr(b']', &line[open..])?;
        Some((&line[..open], time::parse(&line[open + 1..close])?, &line[close + 1..]))
    })
}

/// A virtual host may come before the address, and a user's name may hold one. So the address is the first that has a
/// dash after it or, in a log with no dash there, the third word from the end.
fn read_client(head: &[u8], entry: &mut Entry) {
    let words = || head.split(|&byte| byte == b' ');
    let before_dash = words().zip(words().skip(1)).filter(|(_, next)| *next == b"-").map(|(word, _)| word);
    let mut candidates = before_dash.chain(words().rev().skip(2).take(1)).chain(words());
    if candidates.any(|word| entry.set_peer(word)) && words().nth(2).is_some() {
        entry.add_header(USER, words().next_back().unwrap_or_default());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_name_forges_neither_the_address_nor_the_time() {
        for user in ["8.8.8.8 a b", "8.8.8.8 - b", "[1500000000]", "[[[[", r#"[1500000000] \"POST /"#] {
            let (line, mut entry) =
                (format!(r#"203.0.113.7 - {user} [15/Jan/2027:08:00:00 +0000] "GET /" 401"#), Entry::default());
            read(line.as_bytes(), &mut entry);
            assert_eq!((&entry.peer[..], entry.time), (&b"203.0.113.7"[..], Some(1_800_000_000_000_000)), "{user}");
        }
    }
}
