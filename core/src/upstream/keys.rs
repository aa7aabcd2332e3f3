//! The keys of one upstream, as they are stored and shown: short, in one word, and with no credential.
//!
//! Where a provider names its buckets, each has a key. A process that does not know a call's bucket first waits at the
//! base key, and then at that of the path's first segment. If any process has learned better, those forward it.

use std::collections::HashMap;

use super::dialect::WELL_KNOWN_BUCKETS;
use crate::algorithm::learned::{LONGEST_HOLD, is_own};
use crate::algorithm::lesson::Mark;
use crate::base::clock::Micros;
use crate::base::text::{hex_digest, looks_like_token, number_digest};

/// How many keys a process makes up, and how many paths it remembers the bucket of, while they are in use.
pub(super) const MOST_KEYS: usize = 1000;
/// A whole key fits in the note that a local store keeps for `top`.
const LONGEST_BASE: usize = 74;
const DIGEST_LEN: usize = 12;

/// A map that forgets what has not been used for as long as a store does.
#[derive(Default)]
struct InUse<T> {
    entries: HashMap<String, (T, Micros)>,
    /// No entry was last used before this, so a map that is full need not be searched each time.
    oldest_use: Micros,
}

impl<T> InUse<T> {
    fn get(&mut self, key: &str, now: Micros) -> Option<&T> {
        let (value, used_at) = self.entries.get_mut(key)?;
        *used_at = now;
        Some(value)
    }

    /// False if there is no room.
    fn insert(&mut self, key: &str, value: T, now: Micros) -> bool {
        if self.is_full() && now >= self.oldest_use + LONGEST_HOLD {
            self.entries.retain(|_, (_, used_at)| now < *used_at + LONGEST_HOLD);
            self.oldest_use = self.entries.values().map(|(_, used_at)| *used_at).fold(now, Micros::min);
        }
        if let Some(entry) = self.entries.get_mut(key) {
            *entry = (value, now);
            return true;
        }
        let has_room = !self.is_full();
        self.entries.extend(has_room.then(|| (key.to_owned(), (value, now))));
        has_room
    }

    fn is_full(&self) -> bool {
        self.entries.len() >= MOST_KEYS
    }
}

#[derive(Default)]
pub(super) struct Keys {
    made: InUse<()>,
    /// By a key and a path's first segment.
    buckets: InUse<String>,
    /// Each key's running total of calls from all processes, as of this one's latest turn.
    sent: InUse<u64>,
}

/// What calls are counted by, before it is known which bucket they are in.
#[derive(Clone)]
pub(super) struct Route {
    pub base: String,
    /// The base, with the first segment of the path. `None` if the path is not known.
    pub with_segment: Option<String>,
}

impl Keys {
    pub(super) fn into_all(self) -> Vec<String> {
        let named = self.buckets.entries.into_values().map(|(key, _)| key).filter(|key| !key.is_empty());
        self.made.entries.into_keys().chain(named).collect()
    }

    /// `host/credential/model`, or `None` if there are too many.
    pub(super) fn make(&mut self, host: &str, credentials: &[u8], model: Option<&str>, now: Micros) -> Option<String> {
        let credentials = (!credentials.is_empty()).then(|| short_digest(credentials));
        let parts: Vec<_> = [Some(host), credentials.as_deref(), model].into_iter().flatten().collect();
        let key = shortened(&parts.join("/"), LONGEST_BASE);
        self.made.insert(&key, (), now).then_some(key)
    }

    /// The key that a call waits for. Where buckets have names, one whose bucket is not known yet has a key of its own,
    /// so that it does not wait for another bucket's reset.
    pub(super) fn current(&mut self, route: &Route, now: Micros) -> String {
        let Some(with_segment) = &route.with_segment else { return route.base.clone() };
        if let Some(key) = self.buckets.get(with_segment, now) {
            return key.to_owned();
        }
        let is_new = self.buckets.get(&route.base, now).is_some() && !self.buckets.is_full();
        if is_new { route.segment_key() } else { route.base.clone() }
    }

    /// Takes note of the mark that `key`'s pace gave a turn. If it forwards, the base key tells only that there are buckets.
    pub(super) fn note_turn(&mut self, route: &Route, key: &str, Mark { sent, recent: bucket, .. }: Mark, now: Micros) {
        if bucket == 0 {
            self.sent.insert(key, sent, now);
        } else if key == route.base {
            self.buckets.insert(key, String::new(), now);
        } else {
            self.learn(route, Some(bucket), now);
        }
    }

    /// How many calls are known to have left under `key` after the one that has `mark`.
    pub(super) fn sent_after(&mut self, key: &str, mark: Mark, now: Micros) -> u64 {
        let total = self.sent.get(key, now).filter(|total| is_own(mark.sent as f64, **total as f64));
        total.map_or(0, |total| total - mark.sent)
    }

    /// The key that an answer which names `bucket`, or none, is about.
    pub(super) fn learn(&mut self, route: &Route, bucket: Option<u32>, now: Micros) -> String {
        let Some(with_segment) = &route.with_segment else { return route.base.clone() };
        let key = match bucket {
            Some(number) => match WELL_KNOWN_BUCKETS.get(number as usize - 1) {
                Some(name) => format!("{}/{name}", route.base),
                None => format!("{}/{number:x}", route.base),
            },
            None if self.buckets.get(&route.base, now).is_none() => return route.base.clone(),
            None => self.buckets.get(with_segment, now).unwrap_or(&route.base).to_owned(),
        };
        let is_kept =
            self.buckets.insert(&route.base, String::new(), now) && self.buckets.insert(with_segment, key.clone(), now);
        if is_kept { key } else { route.base.clone() }
    }
}

impl Route {
    /// The segment may be a credential.
    pub(super) fn segment_key(&self) -> String {
        format!("{}/?{}", self.base, short_digest(self.with_segment.as_deref().unwrap_or_default().as_bytes()))
    }

    pub(super) fn new(base: String, path: Option<&str>) -> Self {
        let is_prefix = |segment: &&str| {
            let is_version = segment.strip_prefix('v').is_some_and(|number| number.parse::<u8>().is_ok());
            segment.is_empty() || *segment == "api" || is_version
        };
        let segment = path.map(|path| path.split('/').find(|segment| !is_prefix(segment)).unwrap_or_default());
        Self { with_segment: segment.map(|segment| format!("{base} {}", shortened(segment, LONGEST_BASE))), base }
    }
}

/// Never 0.
pub(super) fn bucket_number(name: &str) -> u32 {
    let well_known = WELL_KNOWN_BUCKETS.iter().position(|known| *known == name);
    well_known.map_or_else(|| number_digest(name) as u32 | 1 << 31, |index| index as u32 + 1)
}

/// A key that the app gives may well be a credential.
pub(super) fn given(key: &str) -> String {
    if looks_like_token(key) { short_digest(key.as_bytes()) } else { shortened(key, LONGEST_BASE) }
}

/// `text` if it is short and can be typed as one word, and else as much of it as can, with its digest.
pub(super) fn shortened(text: &str, longest: usize) -> String {
    let plain = text.find(|letter: char| !letter.is_ascii_graphic()).unwrap_or(text.len());
    if plain == text.len() && (1..=longest).contains(&plain) {
        return text.to_owned();
    }
    format!("{}~{}", &text[..plain.min(longest - DIGEST_LEN - 1)], short_digest(text.as_bytes()))
}

fn short_digest(bytes: &[u8]) -> String {
    hex_digest(bytes)[..DIGEST_LEN].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_map_has_room_as_soon_as_a_key_has_gone_unused() {
        let (mut map, start) = (InUse::default(), 5 * LONGEST_HOLD);
        assert!((0..MOST_KEYS as u64).all(|number| map.insert(&number.to_string(), (), start + number)));
        assert!(map.insert("0", (), start + LONGEST_HOLD - 1));
        assert!(!map.insert("new", (), start + LONGEST_HOLD));
        assert!(map.insert("new", (), start + LONGEST_HOLD + 1));
        assert!(map.get("1", start + LONGEST_HOLD + 1).is_none());
    }
}
