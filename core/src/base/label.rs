//! A policy's name, in a form that every decision can carry for nothing.

use once_cell::race::OnceBox;
use smol_str::SmolStr;

use super::text::number_digest;

pub(crate) type Label = SmolStr;

/// Names are kept for the life of the process, so that a clone touches no shared count. An app may
/// make names without end, so they compete for a fixed number of places.
pub(crate) fn label_of(name: &str) -> Label {
    static KEPT: [OnceBox<String>; 4096] = [const { OnceBox::new() }; 4096];
    let kept = KEPT[number_digest(name) as usize % KEPT.len()].get_or_init(|| Box::new(name.to_owned()));
    if kept == name { Label::new_static(kept) } else { Label::new(name) }
}
