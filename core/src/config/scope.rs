//! Where in a config a value stands, for messages to point at.

use std::fmt::Display;
use std::path::Path;

use super::value;
use crate::base::error::{Error, Result};

/// What a config came from, for messages to point at.
#[derive(Clone, Copy)]
pub(crate) enum Origin<'a> {
    File(&'a Path),
    Text,
    /// It has no lines that its author would know.
    Mapping,
}

impl Origin<'_> {
    /// `file: line 3: routes[0].rate_limit: problem`, less the parts that are not known.
    pub(super) fn describe(self, line: u64, place: &str, problem: impl Display) -> String {
        let file = match self {
            Self::File(path) => format!("{}: ", path.display()),
            _ => String::new(),
        };
        let line = if line == 0 || matches!(self, Self::Mapping) { String::new() } else { format!("line {line}: ") };
        format!("{file}{line}{place}{}{problem}", if place.is_empty() { "" } else { ": " })
    }
}

/// A block of the config that is being read, and where its warnings go.
pub(super) struct Scope<'a> {
    pub(super) origin: Origin<'a>,
    pub(super) place: String,
    pub(super) warnings: &'a std::cell::RefCell<Vec<String>>,
}

impl Scope<'_> {
    pub(super) fn within(&self, part: impl Display) -> Self {
        let part = part.to_string();
        let dot = if self.place.is_empty() || part.starts_with('[') { "" } else { "." };
        Self { place: format!("{}{dot}{part}", self.place), ..*self }
    }

    pub(super) fn error(&self, line: u64, problem: impl Display) -> Error {
        Error::config(self.origin.describe(line, &self.place, problem))
    }

    pub(super) fn warn(&self, line: u64, problem: impl Display) {
        self.warnings.borrow_mut().push(self.origin.describe(line, &self.place, problem));
    }

    /// Reads a field if it is there, and gives any error its place.
    pub(super) fn read<F: value::Located, T>(
        &self,
        field: &Option<F>,
        read: impl FnOnce(&F) -> Result<T>,
    ) -> Result<Option<T>> {
        field.as_ref().map(|field| read(field).map_err(|error| self.error(field.line(), error))).transpose()
    }
}
