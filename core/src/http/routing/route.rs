//! Which routes a request matches, best first.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::ControlFlow;

use once_cell::race::OnceBox;
use regex_automata::meta::Regex;
use regex_automata::nfa::thompson::WhichCaptures;
use regex_automata::util::syntax;
use smallvec::SmallVec;

use super::path;
use crate::http::request::{PathCase, Request};

/// How a route names its paths.
#[derive(Clone)]
pub(crate) struct Pattern {
    pub text: String,
    /// The literal segments that its paths start with, such as `/a/b`.
    pub head: String,
    /// What its paths must match besides, and the source of that.
    pub regex: Option<(Regex, String)>,
    /// How exact each segment is. `None` for a regex that the user wrote.
    pub segments: Option<Vec<u8>>,
}

impl Pattern {
    /// It names the counters of a route that has no name, so it is part of the stored format.
    pub(crate) fn as_str(&self) -> &str {
        &self.text
    }

    pub(crate) fn is_regex(&self) -> bool {
        self.segments.is_none()
    }

    /// Why a request has matched it.
    pub(crate) fn describe(&self) -> String {
        match (&self.segments, &self.regex) {
            (None, _) => format!("the path matches the regex {}", self.text),
            (_, None) => format!("the path is under the prefix {}", self.text),
            _ => format!("the path is under the pattern {}", self.text),
        }
    }

    /// The least goes first: paths from the longest and most exact, then regexes, then `/`.
    #[cfg(feature = "config")]
    fn precedence(&self) -> impl Ord {
        let segments = self.segments.as_deref();
        (segments == Some(&[]), std::cmp::Reverse(segments.map(|segments| (segments.len(), segments))))
    }
}

pub(crate) fn compile(source: &str, ignore_case: bool) -> Result<Regex, String> {
    // `\w` and `\d` are ASCII, as in the gateway's Go. Their Unicode forms take megabytes when repeated.
    let needs_unicode = !source.is_ascii() || source.contains(r"\p") || source.contains(r"\P");
    // A client can put a newline in a path, and must not slip past a `.*` with it.
    let syntax = syntax::Config::new().utf8(false).unicode(needs_unicode).dot_matches_new_line(true);
    let config = Regex::config().utf8_empty(false).which_captures(WhichCaptures::Implicit);
    let built = Regex::builder().syntax(syntax.case_insensitive(ignore_case)).configure(config).build(source);
    built.map_err(|error| error.syntax_error().map_or_else(|| "it is too large".to_owned(), ToString::to_string))
}

/// Finds routes by their index in the config.
#[derive(Default)]
pub(crate) struct Router {
    pub base: String,
    /// In the order of precedence.
    patterns: Vec<(Pattern, usize)>,
    exact: Index,
    /// Made when a router that ignores case first asks.
    folded: OnceBox<Index>,
}

#[derive(Default)]
struct Index {
    by_head: HashMap<String, Vec<Candidate>>,
    longest_head: usize,
}

struct Candidate {
    /// Where in `Router::patterns`.
    position: usize,
    regex: Option<Regex>,
    /// Some routers serve `/a/` as `/a`, and the other way round. Only a regex can tell them apart.
    minds_final_slash: bool,
}

impl Index {
    fn new(patterns: &[(Pattern, usize)], ignore_case: bool) -> Self {
        let mut index = Self::default();
        for (position, (pattern, _)) in patterns.iter().enumerate() {
            let head = fold(&pattern.head, ignore_case).into_owned();
            let folded =
                pattern.regex.as_ref().filter(|_| ignore_case).and_then(|(_, source)| compile(source, true).ok());
            index.longest_head = index.longest_head.max(head.len());
            index.by_head.entry(head).or_default().push(Candidate {
                position,
                regex: folded.or_else(|| pattern.regex.as_ref().map(|(regex, _)| regex.clone())),
                minds_final_slash: pattern.is_regex() && pattern.text.contains('$'),
            });
        }
        index
    }

    /// Those whose heads `path` starts with, best first.
    fn candidates(&self, path: &str) -> SmallVec<[&Candidate; 8]> {
        // However long the path is, only the part that a head could cover is looked at.
        let boundaries = (0..=path.len().min(self.longest_head))
            .filter(|&end| path.as_bytes().get(end).is_none_or(|&byte| byte == b'/'));
        let mut found: SmallVec<[_; 8]> =
            boundaries.filter_map(|end| self.by_head.get(&path[..end])).flatten().collect();
        found.sort_by_key(|candidate| candidate.position);
        found
    }
}

impl Candidate {
    fn matches(&self, path: &str) -> bool {
        let twin = || path.strip_suffix('/').map_or_else(|| Cow::Owned(format!("{path}/")), Cow::Borrowed);
        self.regex.as_ref().is_none_or(|regex| {
            regex.is_match(path.as_bytes()) || (self.minds_final_slash && regex.is_match(twin().as_bytes()))
        })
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
    /// Routes of equal precedence are offered in the order of `patterns`.
    #[cfg(feature = "config")]
    pub(crate) fn new(base: String, mut patterns: Vec<(Pattern, usize)>) -> Self {
        patterns.sort_by(|(a, _), (b, _)| a.precedence().cmp(&b.precedence()));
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
        let mut matching = index.candidates(path).into_iter().filter(|candidate| candidate.matches(path));
        matching.try_for_each(|candidate| visit(self.patterns[candidate.position].1))
    }
}
