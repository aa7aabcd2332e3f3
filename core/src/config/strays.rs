//! Keys that are no fields. The file may be a gateway's, which has many, so only those that seem meant for us are
//! spoken of: a limit that is misspelled or misplaced would otherwise be silently missing.

use std::collections::BTreeMap;

use serde_ignored::Path;

use super::document::{Cache, Document, PolicyBlock, RouteBlock, Settings};
use super::scope::Scope;
use crate::base::text::letters;

/// No field comes near this. A longer key, or one with other characters, could be a mistyped password.
const LONGEST_NAME: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Block {
    Top,
    Cache,
    Route(usize),
}

/// The keys of each block. One that must not be shown is empty.
#[derive(Default)]
pub(super) struct Strays(BTreeMap<Block, Vec<String>>);

impl Strays {
    pub(super) fn note(&mut self, path: &Path<'_>) {
        let Path::Map { parent, key } = named_step(path) else { return };
        let block = match named_step(parent) {
            Path::Root => Block::Top,
            Path::Seq { index, .. } => Block::Route(*index),
            Path::Map { key, .. } if key == "cache" => Block::Cache,
            // The YAML reader's own, which carry a value's line.
            _ => return,
        };
        let is_plain =
            key.len() <= LONGEST_NAME && key.bytes().all(|it| it.is_ascii_alphabetic() || b"-_ ".contains(&it));
        self.0.entry(block).or_default().push(if is_plain { key.clone() } else { String::new() });
    }

    pub(super) fn warn(&self, top: &Scope<'_>, document: &Document) {
        for (block, keys) in &self.0 {
            for key in keys {
                let name: String = letters(key).collect();
                let (place, shown, advice) = match block {
                    Block::Top => (String::new(), &**key, at_the_top(&name, document)),
                    Block::Route(index) => (format!("routes[{index}]"), &**key, in_a_route(&name, keys)),
                    // A stray comma makes a key of half a password. `engine` is the gateway's.
                    Block::Cache => {
                        let is_a_name =
                            ["ssl", "tls", "uri"].contains(&&*name) || nearest(&name, Cache::FIELDS).is_some();
                        let advice =
                            (name != "engine").then(|| format!("the fields here are {}", Cache::FIELDS.join(", ")));
                        ("cache".to_owned(), if is_a_name { &**key } else { "" }, advice)
                    }
                };
                if let Some(advice) = advice {
                    let shown = if shown.is_empty() { "a key" } else { shown };
                    top.within(place).warn(0, format_args!("{shown} is ignored; {advice}"));
                }
            }
        }
    }
}

fn named_step<'a>(path: &'a Path<'a>) -> &'a Path<'a> {
    match path {
        Path::Some { parent } | Path::NewtypeStruct { parent } => named_step(parent),
        step => step,
    }
}

fn at_the_top(name: &str, document: &Document) -> Option<String> {
    // Such a key may also hold anchors, so it is suspect only if the block that it may stand for is missing.
    let other_names: [(_, _, &[_]); 4] = [
        ("rate_limit", document.rate_limit.is_none(), &["defaultlimits", "global", "limits", "rate"]),
        ("routes", document.routes.is_none(), &["endpoints", "paths", "rules"]),
        ("cache", document.cache.is_none(), &["redis", "redisurl", "storage", "store"]),
        ("ratewell", document.ratewell.is_none(), &["settings"]),
    ];
    let missing = other_names.iter().find(|(_, is_missing, names)| *is_missing && names.contains(&name));
    if name.starts_with("trust") || is_one_of(name, Settings::FIELDS) {
        return Some(format!("the settings under ratewell are {}", Settings::FIELDS.join(", ")));
    }
    if name != "name" && is_one_of(name, PolicyBlock::FIELDS) {
        return Some("it belongs under rate_limit".to_owned());
    }
    missing.map(|(field, ..)| *field).or_else(|| nearest(name, Document::FIELDS)).map(write)
}

/// Only a gateway's route has a `backend`, and so may have more that is not ours.
fn in_a_route(name: &str, strays: &[String]) -> Option<String> {
    if let Some(field) = nearest(name, RouteBlock::FIELDS) {
        return Some(write(field));
    }
    if is_one_of(name, PolicyBlock::FIELDS) {
        return Some("it belongs under the route's rate_limit".to_owned());
    }
    (!strays.iter().any(|key| key == "backend")).then(|| "a route has no such field".to_owned())
}

fn write(field: &str) -> String {
    format!("if it is meant for Ratewell, write {field}")
}

fn is_one_of(name: &str, fields: &[&str]) -> bool {
    fields.iter().any(|field| letters(field).eq(name.chars()))
}

fn nearest(name: &str, fields: &[&'static str]) -> Option<&'static str> {
    let is_near = |field: &&str| {
        let field: String = letters(field).collect();
        strsim::osa_distance(name, &field) <= usize::from(field.len() > 4)
            || name.strip_prefix(&field).is_some_and(|ending| ["s", "er", "ing"].contains(&ending))
    };
    // These two are fields only to be told that they are misplaced.
    fields.iter().copied().filter(|field| !["limit", "exempt"].contains(field)).find(is_near)
}
