//! The ways in which one path may be read by whatever serves it.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use smallvec::SmallVec;

/// The path as a router reads it; then, where they differ, as a handler reads its parameters
/// (decoded), and as a static-file handler reads it (decoded and resolved).
pub(crate) fn readings(path: &str, is_encoded: bool) -> SmallVec<[Cow<'_, str>; 3]> {
    let routed = match is_encoded && path.contains('%') {
        true => Cow::Owned(with_single_slashes(&with_forced_escapes_decoded(path)).into_owned()),
        false => with_single_slashes(path),
    };
    let mut readings: SmallVec<[Cow<'_, str>; 3]> = smallvec::smallvec![routed];
    if path.contains(['%', '\\', '\n']) || path.contains("/.") {
        let decoded = decode(path);
        // Python's `$` matches before a final newline, so Starlette serves `/login%0A` as `/login`.
        let decoded = decoded.strip_suffix('\n').unwrap_or(&decoded);
        for reading in [with_single_slashes(decoded).into_owned(), resolved(decoded)] {
            if !readings.iter().any(|known| *known == reading) {
                readings.push(Cow::Owned(reading));
            }
        }
    }
    readings
}

pub(crate) fn decode(path: &str) -> Cow<'_, str> {
    percent_decode_str(path).decode_utf8_lossy()
}

/// A URL has no way to spell a space or an `é` but an escape, so such escapes are no other spelling.
fn with_forced_escapes_decoded(path: &str) -> String {
    let mut bytes = Vec::with_capacity(path.len());
    let mut rest = path.as_bytes();
    while let [first, after @ ..] = rest {
        let mut byte = [0];
        let is_escape =
            *first == b'%' && after.get(..2).is_some_and(|hex| hex::decode_to_slice(hex, &mut byte).is_ok());
        let is_forced = is_escape && (byte[0] == b' ' || !byte[0].is_ascii());
        bytes.push(if is_forced { byte[0] } else { *first });
        rest = if is_forced { &after[2..] } else { after };
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

pub(crate) fn with_single_slashes(path: &str) -> Cow<'_, str> {
    if path.starts_with('/') && !path.contains("//") {
        return Cow::Borrowed(path);
    }
    Cow::Owned(joined(path.split('/').filter(|segment| !segment.is_empty()), path.ends_with('/')))
}

/// Backslashes separate segments for file handlers on Windows.
fn resolved(path: &str) -> String {
    let mut segments = Vec::new();
    for segment in path.split(['/', '\\']) {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    joined(segments.into_iter(), path.ends_with('/'))
}

fn joined<'a>(segments: impl Iterator<Item = &'a str>, has_final_slash: bool) -> String {
    let path = segments.fold(String::new(), |path, segment| path + "/" + segment);
    if has_final_slash || path.is_empty() { path + "/" } else { path }
}
