//! Route paths with parameters and wildcards, as the routers of web frameworks spell them.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::error::{Error, Result};
use crate::base::text::quote;
use crate::http::routing::path::{decode, with_single_slashes};
use crate::http::routing::route::{Pattern, compile};

/// How much of a segment a route pins down. Of two routes of one length, the first to be more exact wins.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Exactness {
    Wildcard,
    Parameter,
    TypedParameter,
    PartlyLiteral,
    Literal,
}

const ONE_SEGMENT: &str = "[^/]+";
const THE_REST: &str = ".*";

/// A colon within a word is text, as in `/v1/things:batch`.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\{[^{}]*\}|<[^<>]*>|\[[^\[\]]*\]|(?-u:\B):[[:alpha:]_][[:word:]]*[*+]?|^\*[[:alpha:]]+$|\*+")
        .expect("a valid regex")
});

impl Pattern {
    /// A path such as `/users/{id}/posts`, and all beneath it.
    pub(super) fn path(path: &str) -> Result<Self> {
        let path = path.trim();
        let looks_like_regex = path.starts_with('^')
            || path.ends_with('$')
            || [".*", ".+", "\\", "|", "?", "${"].iter().any(|sign| path.contains(sign));
        if looks_like_regex {
            return Err(unreadable(path));
        }
        if path.trim_matches(['/', '*']).is_empty() && !path.trim_matches('/').contains('/') {
            return Ok(Self::literal(String::new()));
        }
        let (mut head, mut regex, mut segments, mut is_literal) = (String::new(), "^".to_owned(), Vec::new(), true);
        for text in path.split('/').filter(|text| !text.is_empty()) {
            let (part, exactness) = segment(text).ok_or_else(|| unreadable(path))?;
            is_literal &= exactness == Exactness::Literal;
            if is_literal {
                head += &format!("/{}", decode(text));
            }
            regex += &part;
            segments.push(exactness as u8);
        }
        if is_literal {
            return Ok(Self::literal(prefix(path)));
        }
        Ok(Self { text: path.to_owned(), head, segments: Some(segments), ..Self::regex(&(regex + "(?:/|$)"))? })
    }

    fn literal(head: String) -> Self {
        let segments = Some(vec![Exactness::Literal as u8; head.matches('/').count()]);
        Self { text: if head.is_empty() { "/".to_owned() } else { head.clone() }, head, regex: None, segments }
    }

    pub(super) fn regex(source: &str) -> Result<Self> {
        let regex = compile(source, false).map_err(|cause| {
            let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Error::config(format!("path {} is not a valid regex: {cause}", quote(source)))
        })?;
        Ok(Self {
            text: source.to_owned(),
            head: String::new(),
            regex: Some((regex, source.to_owned())),
            segments: None,
        })
    }

    /// Equal for patterns that differ only in how they spell their parameters.
    pub(super) fn meaning(&self) -> (String, Option<String>) {
        (self.head.clone(), self.regex.as_ref().map(|(_, source)| source.clone()))
    }

    /// The memory that its regex takes.
    pub(super) fn compiled_bytes(&self) -> usize {
        self.regex.as_ref().map_or(0, |(regex, _)| regex.memory_usage())
    }
}

/// A prefix from a config, as it is compared: `/a/b`, or empty for the root.
pub(super) fn prefix(path: &str) -> String {
    with_single_slashes(&decode(path.trim())).trim_end_matches('/').to_owned()
}

/// The regex for one segment and the slash before it.
fn segment(text: &str) -> Option<(String, Exactness)> {
    if text == "**" || (text.starts_with(':') && text.ends_with('*') && PLACEHOLDER.find(text)?.len() == text.len()) {
        return Some(("(?:/.*)?".to_owned(), Exactness::Wildcard));
    }
    let literal = |text: &str| (!text.contains(['{', '}', '<', '>', '[', ']'])).then(|| regex::escape(&decode(text)));
    let (mut regex, mut exactness, mut done) = ("/".to_owned(), Exactness::Literal, 0);
    for found in PLACEHOLDER.find_iter(text) {
        // A colon straight after a parameter is text, as in `/v1/{name}:cancel`.
        if done > 0 && found.start() == done && found.as_str().starts_with(':') {
            continue;
        }
        let (part, own) = placeholder(found.as_str())?;
        // Express puts a parameter's regex in parentheses.
        if text[found.end()..].starts_with('(') {
            return None;
        }
        regex = regex + &literal(&text[done..found.start()])? + part;
        exactness = if found.len() == text.len() { own } else { Exactness::PartlyLiteral };
        done = found.end();
    }
    Some((regex + &literal(&text[done..])?, exactness))
}

fn placeholder(text: &str) -> Option<(&'static str, Exactness)> {
    let inner = || text[1..text.len() - 1].trim();
    let (name, kind) = match text.as_bytes() {
        b"*" => return Some(("[^/]*", Exactness::Wildcard)),
        [b'*', ..] | [b':', .., b'*' | b'+'] => return Some((THE_REST, Exactness::Wildcard)),
        [b':', ..] => (&text[1..], "str"),
        [b'<', ..] => inner().split_once(':').map_or((inner(), "str"), |(kind, name)| (name, kind)),
        _ => inner().split_once(':').unwrap_or((inner(), "str")),
    };
    // `{*rest}`, `{rest...}` and `[...rest]`.
    let bare = name.trim().trim_matches(['*', '.']);
    let is_name = bare.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && bare.chars().all(|c| c.is_alphanumeric() || c == '_' || (c == '-' && !text.starts_with('[')));
    match if bare == name.trim() { kind.trim() } else { "path" } {
        _ if !is_name => None,
        "str" | "string" => Some((ONE_SEGMENT, Exactness::Parameter)),
        "path" => Some((THE_REST, Exactness::Wildcard)),
        // Werkzeug takes the digits of any script.
        "int" => Some((r"\p{Nd}+", Exactness::TypedParameter)),
        "float" => Some((r"[\p{Nd}.]+", Exactness::TypedParameter)),
        "uuid" => Some(("[0-9a-fA-F-]{32,36}", Exactness::TypedParameter)),
        "slug" => Some(("[0-9a-zA-Z_-]+", Exactness::Parameter)),
        _ => None,
    }
}

fn unreadable(path: &str) -> Error {
    Error::config(format!(
        "path {} would not match as it reads; a path has no query, and its parameters are written {{id}}, :id, <int:id> \
         or *. For a regex, set `path_type: regex`",
        quote(path)
    ))
}
