//! The keyed hash that stands for a key in a table.

use polymur_hash::PolymurHash;
use siphasher::sip128::SipHasher13;

/// Every build on every processor must get the same result, since processes share tables.
pub(super) enum KeyHash {
    /// Two independent hashes of a family that is proven universal: whichever keys a client chooses, they collide no
    /// more often than random ones, as long as it does not know the secret. No hash ever leaves the host.
    Polymur([PolymurHash; 2]),
    /// For a segment that was upgraded from version 1, whose keys are known only by this hash.
    Sip(u128),
}

impl KeyHash {
    pub(super) fn new(secret: u128) -> Self {
        Self::Polymur(halves(secret).map(PolymurHash::from_u64_seed))
    }

    /// Of `key` under the counter that has this `fingerprint`.
    #[inline(never)]
    pub(super) fn of(&self, fingerprint: u128, key: &str) -> u128 {
        match self {
            // Addresses and most ids. For these lengths the two hashes are one straight run of shared code.
            Self::Polymur(pair) if (8..=21).contains(&key.len()) => both(pair, fingerprint, key),
            Self::Polymur(pair) => both_at_any_length(pair, fingerprint, key),
            Self::Sip(secret) => sip(secret ^ fingerprint, key),
        }
    }
}

#[inline(always)]
fn both([first, second]: &[PolymurHash; 2], fingerprint: u128, key: &str) -> u128 {
    // The crate adds a tweak without wrapping.
    let (low, high) = (fingerprint as u64 >> 2, (fingerprint >> 66) as u64);
    u128::from(first.hash_with_tweak(key, low)) | u128::from(second.hash_with_tweak(key, high)) << 64
}

#[inline(never)]
fn both_at_any_length(pair: &[PolymurHash; 2], fingerprint: u128, key: &str) -> u128 {
    both(pair, fingerprint, key)
}

#[cold]
fn sip(secret: u128, key: &str) -> u128 {
    let [low, high] = halves(secret);
    SipHasher13::new_with_keys(low, high).hash(key.as_bytes()).as_u128()
}

#[inline]
fn halves(number: u128) -> [u64; 2] {
    [number as u64, (number >> 64) as u64]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_part_of_the_segments_format() {
        let hashes =
            ["", "user:1", "ip:203.0.113.7", &"long".repeat(20)].map(|key| KeyHash::new(1 << 64 | 2).of(3, key));
        assert_eq!(hashes.into_iter().fold(0, |all, hash| all ^ hash), 0xa16c_7c1d_0fef_b60d_3753_eaf6_be64_e4e0);
    }

    #[test]
    fn each_half_depends_on_the_secret_the_counter_and_the_key() {
        let base = halves(KeyHash::new(7).of(9, "key"));
        for other in [KeyHash::new(!7).of(9, "key"), KeyHash::new(7).of(!9, "key"), KeyHash::new(7).of(9, "key\0")] {
            assert!(halves(other).iter().all(|half| !base.contains(half)));
        }
    }
}
