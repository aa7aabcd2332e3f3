//! Which routes a path matches, best first.
#![cfg_attr(not(feature = "config"), allow(dead_code))]

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::ControlFlow;

use once_cell::race::OnceBox;
use regex::bytes::{Regex, RegexBuilder};

use super::path;
use super::request::{PathCase, Request};
use crate::base::error::{Error, Result};
use crate::base::text::quote;

/// How a route names its paths.
#[derive(Clone)]
pub(crate) enum Pattern {
    /// As `path::prefix` gives it.
    Prefix(String),
    Regex(Regex),
}

impl Pattern {
    pub(crate) fn regex(source: &str) -> Result<Self> {
        let cause = |error: regex::Error| {
            error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
        };
        compile(source, false)
            .map(Self::Regex)
            .map_err(|error| Error::config(format!("path {} is not a valid regex: {}", quote(source), cause(error))))
    }

    pub(crate) fn is_regex(&self) -> bool {
        matches!(self, Self::Regex(_))
    }

    /// Why a request has matched it.
    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Prefix(_) => format!("the path is under the prefix {}", self.as_str()),
            Self::Regex(regex) => format!("the path matches the regex {regex}"),
        }
    }

    pub(crate) fn as_str(&self) -> &str {
        match self {
            Self::Prefix(prefix) if prefix.is_empty() => "/",
            Self::Prefix(prefix) => prefix,
            Self::Regex(regex) => regex.as_str(),
        }
    }
}

fn compile(source: &str, ignore_case: bool) -> Result<Regex, regex::Error> {
    // `\w` and `\d` are ASCII, as in the gateway's Go. Their Unicode forms take megabytes when repeated.
    let needs_unicode = !source.is_ascii() || source.contains(r"\p") || source.contains(r"\P");
    // A client can put a newline in a path, and must not slip past a `.*` with it.
    RegexBuilder::new(source).unicode(needs_unicode).dot_matches_new_line(true).case_insensitive(ignore_case).build()
}

/// Finds routes by their index in the config.
#[derive(Default)]
pub(crate) struct Router {
    base: String,
    exact: Index,
    patterns: Vec<(Pattern, usize)>,
    /// Made when a router that ignores case first asks.
    folded: OnceBox<Index>,
}

#[derive(Default)]
struct Index {
    prefixes: HashMap<String, Vec<usize>>,
    longest_prefix: usize,
    regexes: Vec<(Regex, usize)>,
}

impl Index {
    fn new(patterns: &[(Pattern, usize)], ignore_case: bool) -> Self {
        let mut index = Self::default();
        for (pattern, route) in patterns {
            match pattern {
                Pattern::Prefix(prefix) => {
                    let prefix = fold(prefix, ignore_case).into_owned();
                    index.longest_prefix = index.longest_prefix.max(prefix.len());
                    index.prefixes.entry(prefix).or_default().push(*route);
                }
                Pattern::Regex(regex) => {
                    let folded = ignore_case.then(|| compile(regex.as_str(), true).ok()).flatten();
                    index.regexes.push((folded.unwrap_or_else(|| regex.clone()), *route));
                }
            }
        }
        index
    }
}

fn fold(text: &str, ignore_case: bool) -> Cow<'_, str> {
    if ignore_case && text.bytes().any(|byte| byte.is_ascii_uppercase() || !byte.is_ascii()) {
        Cow::Owned(text.to_lowercase())
    } else {
        Cow::Borrowed(text)
    }
}

impl Router {
    /// Routes of one prefix are offered in the order of `patterns`, and so are regexes.
    pub(crate) fn new(base: String, patterns: Vec<(Pattern, usize)>) -> Self {
        Self { base, exact: Index::new(&patterns, false), patterns, folded: OnceBox::new() }
    }

    /// For each way to read the request's path, offers the routes that match to `visit`, best first, until
    /// it breaks. Returns whether some reading is left to the global rule.
    pub(crate) fn visit(&self, request: &Request<'_>, mut visit: impl FnMut(usize) -> ControlFlow<()>) -> bool {
        if self.patterns.is_empty() {
            return true;
        }
        let cases: &[bool] = match request.case {
            PathCase::Sensitive => &[false],
            PathCase::Insensitive => &[true],
            PathCase::Either => &[false, true],
        };
        // Every path and reading is visited, whatever the earlier ones gave.
        let mut reaches_global = true;
        for path in [&request.path].into_iter().chain(&request.path_aliases) {
            let mut has_unrouted_reading = false;
            for reading in path::readings(path, request.is_path_encoded) {
                for &ignore_case in cases {
                    has_unrouted_reading |= self.visit_reading(&reading, ignore_case, &mut visit).is_continue();
                }
            }
            reaches_global &= has_unrouted_reading;
        }
        reaches_global
    }

    /// Prefixes from the longest, then regexes, then `/`.
    fn visit_reading(
        &self,
        path: &str,
        ignore_case: bool,
        mut visit: impl FnMut(usize) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let index = if ignore_case {
            self.folded.get_or_init(|| Box::new(Index::new(&self.patterns, true)))
        } else {
            &self.exact
        };
        let path = fold(path, ignore_case);
        let path = match path.strip_prefix(&*fold(&self.base, ignore_case)) {
            Some("") => "/",
            Some(rest) if rest.starts_with('/') => rest,
            _ => &path,
        };
        let routes_at = |prefix: &str| index.prefixes.get(prefix).into_iter().flatten().copied();

        // However long the path is, only the part that a prefix could cover is looked at.
        let boundaries = (1..=path.len().min(index.longest_prefix))
            .rev()
            .filter(|&end| path.as_bytes().get(end).is_none_or(|&byte| byte == b'/'));
        boundaries.flat_map(|end| routes_at(&path[..end])).try_for_each(&mut visit)?;
        if !index.regexes.is_empty() {
            // Some routers serve `/a/` as `/a`, and the other way round.
            let twin = path.strip_suffix('/').map_or_else(|| Cow::Owned(format!("{path}/")), Cow::Borrowed);
            let matches = |regex: &Regex| {
                regex.is_match(path.as_bytes()) || (regex.as_str().contains('$') && regex.is_match(twin.as_bytes()))
            };
            index.regexes.iter().filter(|(regex, _)| matches(regex)).try_for_each(|(_, route)| visit(*route))?;
        }
        routes_at("").try_for_each(visit)
    }
}
