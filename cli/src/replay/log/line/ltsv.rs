//! Labelled tab-separated values: `label:value`, with tabs between.

use memchr::memchr;

use super::fields::Fields;

pub(super) fn is_one(line: &[u8]) -> bool {
    memchr(b'\t', line).is_some() && pairs(line).all(|pair| pair.is_some())
}

pub(super) fn read(line: &[u8], mut fields: Fields<'_>) {
    for (label, value) in pairs(line).flatten() {
        // Elsewhere `host` is the server.
        if label == b"host" { fields.set_peer(label, value) } else { fields.set(label, value) }
    }
    fields.finish();
}

fn pairs(line: &[u8]) -> impl Iterator<Item = Option<(&[u8], &[u8])>> {
    line.split(|&byte| byte == b'\t').map(|field| {
        let (label, value) = field.split_at(memchr(b':', field)?);
        label.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(byte)).then(|| (label, &value[1..]))
    })
}
