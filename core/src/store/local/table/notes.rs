//! What a table notes for `top`, since its cells have only fingerprints: the keys that are refused
//! or past half their allowance, and the counters in use.

use std::borrow::Cow;

use super::board::{CounterBoard, KeyBoard, Standing};
use crate::base::clock::Micros;
use crate::base::text::hex_digest;
use crate::store::counter::Counter;
use crate::store::note::CounterNote;

const DIGEST_PREFIX: &str = "sha256:";
/// A key's note is its counter's fingerprint, its hash and its text.
const LONGEST_SHOWN_KEY: usize = KeyBoard::LONGEST_NOTE - 32;

/// A key that was refused, blocked or past half its allowance. It may have recovered since.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NotedKey {
    /// The fingerprint of its counter.
    pub counter: u128,
    /// As [`shown_key`] gives it. A peek, a reset or a block with this text reaches the real key.
    pub key: String,
    pub(super) hash: u128,
}

/// The key itself, or its digest if it is long or has the look of a token: a run of 16 letters and
/// digits that has both, or of 24 that has either. A gate's keys are addresses or digests already.
pub(super) fn shown_key<'a>(key: &'a str, counter: &Counter) -> Cow<'a, str> {
    let is_digest = key.rsplit_once(':').is_some_and(|(kind, value)| {
        let is_ours = counter.policy.key_by.is_some() || ["app", "sha256"].contains(&kind);
        is_ours && value.len() == 32 && value.bytes().all(|byte| byte.is_ascii_hexdigit())
    });
    let has_token = || {
        key.split(|c: char| !c.is_ascii_alphanumeric() && !"-_+=".contains(c)).any(|run| {
            let is_mixed =
                run.contains(|c: char| c.is_ascii_digit()) && run.contains(|c: char| c.is_ascii_alphabetic());
            run.len() >= if is_mixed { 16 } else { 24 }
        })
    };
    if key.len() > LONGEST_SHOWN_KEY || (!is_digest && has_token()) {
        Cow::Owned(format!("{DIGEST_PREFIX}{}", hex_digest(key.as_bytes())))
    } else {
        Cow::Borrowed(key)
    }
}

#[inline]
pub(super) fn post_key(board: KeyBoard<'_>, counter: &Counter, key: &str, hash: u128, standing: Standing, now: Micros) {
    board.post(hash as u64, standing, now, || {
        [&counter.fingerprint().to_le_bytes(), &hash.to_le_bytes(), shown_key(key, counter).as_bytes()].concat()
    });
}

pub(super) fn keys(board: KeyBoard<'_>) -> Vec<NotedKey> {
    distinct(board.notes().filter_map(|note| {
        let (counter, rest) = note.split_first_chunk()?;
        let (hash, key) = rest.split_first_chunk()?;
        let key = str::from_utf8(key).ok()?.to_owned();
        Some(NotedKey { counter: u128::from_le_bytes(*counter), key, hash: u128::from_le_bytes(*hash) })
    }))
}

/// The hash of the key that is shown as `shown`, if that is a digest which stands for one.
pub(super) fn hash_behind(board: KeyBoard<'_>, counter: &Counter, shown: &str) -> Option<u128> {
    shown.strip_prefix(DIGEST_PREFIX)?;
    keys(board).iter().find(|noted| noted.counter == counter.fingerprint() && noted.key == shown).map(|it| it.hash)
}

/// The counters that were used last stay. New numbers under one name, or the end of a shadow, get a new note.
#[inline]
pub(super) fn post_counter(board: CounterBoard<'_>, counter: &Counter, now: Micros) {
    let quota = counter.quota();
    let tag = counter.fingerprint() as u64
        ^ (quota.limit << 1)
        ^ (quota.capacity << 17)
        ^ (u64::from(counter.policy.shadow) << 63);
    board.post(tag, Standing::new(0, now), now, || {
        [counter.fingerprint().to_le_bytes().as_slice(), &now.to_le_bytes(), CounterNote::write(counter).as_bytes()]
            .concat()
    });
}

/// Each counter's fingerprint, with its newest numbers.
pub(super) fn counters(board: CounterBoard<'_>) -> Vec<(u128, CounterNote)> {
    let mut found = distinct(board.notes().filter_map(|note| {
        let (fingerprint, rest) = note.split_first_chunk()?;
        let (posted, packed) = rest.split_first_chunk()?;
        let fingerprint = u128::from_le_bytes(*fingerprint);
        let newest_first = std::cmp::Reverse(Micros::from_le_bytes(*posted));
        Some((fingerprint, newest_first, CounterNote::read(packed)?))
    }));
    found.dedup_by_key(|(fingerprint, ..)| *fingerprint);
    found.into_iter().map(|(fingerprint, _, note)| (fingerprint, note)).collect()
}

/// Two writers may post one note at once, in two rows.
fn distinct<T: Ord>(notes: impl Iterator<Item = T>) -> Vec<T> {
    notes.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}
