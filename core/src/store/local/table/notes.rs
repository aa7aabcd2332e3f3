//! What a table notes for `top`, since its cells have only fingerprints: the keys that are refused
//! or past half their allowance, and the counters in use.

use std::borrow::Cow;

use super::note_table::{CounterNotes, KeyNotes, Standing};
use crate::algorithm::Quota;
use crate::base::clock::Micros;
use crate::base::text::{LONGEST_SHOWN_KEY, hex_digest, looks_like_token, number_digest};
use crate::store::counter::Counter;
use crate::store::note::CounterNote;

const DIGEST_PREFIX: &str = "sha256:";
/// A key's note is its counter's fingerprint, its hash and its text. If there is room, this byte follows, which no text
/// has, and then its limit and its capacity in five bytes each.
const LIMITS: u8 = 0xFF;
const _: () = assert!(LONGEST_SHOWN_KEY + 32 <= KeyNotes::LONGEST_NOTE);
/// In place of a fingerprint, in the note that has the text behind a gate's key.
const NO_COUNTER: u128 = 0;

/// A key that was refused, blocked or past half its allowance. It may have recovered since.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NotedKey {
    /// The fingerprint of its counter.
    pub counter: u128,
    /// As [`shown_key`] gives it. A peek, a reset or a block with this text reaches the real key.
    pub key: String,
    /// The limit and the capacity that it was last counted under, but for any override.
    pub limits: Option<(u64, u64)>,
    pub(super) hash: u128,
}

/// The key itself, or its digest if it is long or has the look of a token. A gate's keys are addresses or digests already.
pub(super) fn shown_key<'a>(key: &'a str, counter: &Counter) -> Cow<'a, str> {
    let is_digest = key.rsplit_once(':').is_some_and(|(kind, value)| {
        let is_ours = counter.policy.key_by.is_some() || ["app", "sha256"].contains(&kind);
        is_ours && value.len() == 32 && value.bytes().all(|byte| byte.is_ascii_hexdigit())
    });
    // An upstream has made its keys safe to show, though a model's name may look like a token.
    let is_safe = is_digest || counter.quota().algorithm.is_learned();
    if key.len() > LONGEST_SHOWN_KEY || (!is_safe && looks_like_token(key)) {
        Cow::Owned(format!("{DIGEST_PREFIX}{}", hex_digest(key.as_bytes())))
    } else {
        Cow::Borrowed(key)
    }
}

#[inline]
pub(super) fn post_key(table: KeyNotes<'_>, counter: &Counter, key: &str, hash: u128, standing: Standing, now: Micros) {
    let Quota { limit, capacity, .. } = *counter.usual().quota();
    let edition = (limit ^ capacity << 24).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 48;
    table.post(hash as u64 ^ edition, standing, now, || {
        let shown = shown_key(key, counter);
        let note = [&counter.fingerprint().to_le_bytes(), &hash.to_le_bytes(), shown.as_bytes()].concat();
        let longer = [&note[..], &[LIMITS], &limit.to_le_bytes()[..5], &capacity.to_le_bytes()[..5]].concat();
        if longer.len() <= KeyNotes::LONGEST_NOTE { longer } else { note }
    });
}

/// Notes that `key` is a digest of `text`.
pub(super) fn post_key_text(table: KeyNotes<'_>, key: &str, text: &str, standing: Standing, now: Micros) {
    let digest = number_digest(key);
    table.post(digest as u64, standing, now, || {
        [&NO_COUNTER.to_le_bytes(), &digest.to_le_bytes(), text.as_bytes()].concat()
    });
}

pub(super) fn key_texts(table: KeyNotes<'_>, wanted: &[&str]) -> Vec<Option<String>> {
    let texts: Vec<_> = keys(table).into_iter().filter(|noted| noted.counter == NO_COUNTER).collect();
    let text_of = |digest| texts.iter().find(|noted| noted.hash == digest).map(|noted| noted.key.clone());
    wanted.iter().map(|key| text_of(number_digest(key))).collect()
}

pub(super) fn keys(table: KeyNotes<'_>) -> Vec<NotedKey> {
    let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte));
    distinct(table.notes().filter_map(|note| {
        let (counter, rest) = note.split_first_chunk()?;
        let (hash, rest) = rest.split_first_chunk()?;
        let mut parts = rest.splitn(2, |&byte| byte == LIMITS);
        let key = str::from_utf8(parts.next()?).ok()?.to_owned();
        let limits = parts.next().and_then(|it| it.split_at_checked(5)).map(|(a, b)| (number(a), number(b)));
        Some(NotedKey { counter: u128::from_le_bytes(*counter), key, limits, hash: u128::from_le_bytes(*hash) })
    }))
}

/// The hash of the key that is shown as `shown`, if that is a digest which stands for one.
pub(super) fn hash_behind(table: KeyNotes<'_>, counter: &Counter, shown: &str) -> Option<u128> {
    shown.strip_prefix(DIGEST_PREFIX)?;
    keys(table).iter().find(|noted| noted.counter == counter.fingerprint() && noted.key == shown).map(|it| it.hash)
}

/// The counters that were used last stay. New numbers under one name, or the end of a shadow, get a new note.
#[inline]
pub(super) fn post_counter(table: CounterNotes<'_>, counter: &Counter, now: Micros) {
    let quota = counter.usual().quota();
    let tag = counter.fingerprint() as u64
        ^ (quota.limit << 16)
        ^ (quota.capacity << 23)
        ^ (u64::from(counter.policy.shadow) << 63);
    table.post(tag, Standing::new(0, now), now, || {
        [counter.fingerprint().to_le_bytes().as_slice(), &now.to_le_bytes(), CounterNote::write(counter).as_bytes()]
            .concat()
    });
}

/// Each counter's fingerprint, with its newest numbers.
pub(super) fn counters(table: CounterNotes<'_>) -> Vec<(u128, CounterNote)> {
    let mut found = distinct(table.notes().filter_map(|note| {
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
