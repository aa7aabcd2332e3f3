//! From YAML, or a mapping, to a gate's rules: `document` is the file's shape, `value` reads what
//! people type, and `policy`, `routes` and `settings` give it meaning.

pub(crate) mod document;
mod policy;
mod routes;
mod settings;
mod value;

use std::fmt::Display;
use std::io::Read;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use self::document::Document;
use self::settings::Stores;
use crate::http::rules::Rules;
use crate::{Error, GateOptions, Result};

const LARGEST_CONFIG: usize = 4 << 20;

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
    fn describe(self, line: u64, place: &str, problem: impl Display) -> String {
        let file = match self {
            Self::File(path) => format!("{}: ", path.display()),
            _ => String::new(),
        };
        let line = if line == 0 || matches!(self, Self::Mapping) { String::new() } else { format!("line {line}: ") };
        format!("{file}{line}{place}{}{problem}", if place.is_empty() { "" } else { ": " })
    }
}

/// A block of the config that is being read, and where its warnings go.
struct Scope<'a> {
    origin: Origin<'a>,
    place: String,
    warnings: &'a std::cell::RefCell<Vec<String>>,
}

impl Scope<'_> {
    fn within(&self, part: impl Display) -> Self {
        let part = part.to_string();
        let dot = if self.place.is_empty() || part.starts_with('[') { "" } else { "." };
        Self { place: format!("{}{dot}{part}", self.place), ..*self }
    }

    fn error(&self, line: u64, problem: impl Display) -> Error {
        Error::config(self.origin.describe(line, &self.place, problem))
    }

    fn warn(&self, line: u64, problem: impl Display) {
        self.warnings.borrow_mut().push(self.origin.describe(line, &self.place, problem));
    }

    /// Reads a field if it is there, and gives any error its place.
    fn read<F: value::Located, T>(&self, field: &Option<F>, read: impl FnOnce(&F) -> Result<T>) -> Result<Option<T>> {
        field.as_ref().map(|field| read(field).map_err(|error| self.error(field.line(), error))).transpose()
    }
}

/// Loads one gate's config, and keeps its stores from one load to the next.
pub(crate) struct Loader {
    options: GateOptions,
    stores: Mutex<Stores>,
}

impl Loader {
    pub(crate) fn new(options: GateOptions) -> Self {
        Self { options, stores: Mutex::default() }
    }

    pub(crate) fn load(&self, text: &str, origin: Origin<'_>) -> Result<Rules> {
        self.build(text, origin, &mut self.stores.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// JSON is YAML, once the characters that only JSON allows in a string are escaped.
    pub(crate) fn load_mapping(&self, json: &str) -> Result<Rules> {
        let mut yaml = String::with_capacity(json.len());
        for character in json.chars() {
            match character {
                '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                    yaml += &format!("\\u{:04x}", u32::from(character));
                }
                _ => yaml.push(character),
            }
        }
        self.load(&yaml, Origin::Mapping)
    }

    pub(crate) fn load_file(&self, path: &Path) -> Result<Rules> {
        self.load(&read(path)?, Origin::File(path))
    }

    /// Holds the lock until `install` is done, so that of two reloads the later reading wins.
    pub(crate) fn reload(&self, path: &Path, install: impl FnOnce(Rules)) -> Result<()> {
        let mut stores = self.stores.lock().unwrap_or_else(PoisonError::into_inner);
        self.build(&read(path)?, Origin::File(path), &mut stores).map(install)
    }

    fn build(&self, text: &str, origin: Origin<'_>, stores: &mut Stores) -> Result<Rules> {
        let warnings = Default::default();
        let top = Scope { origin, place: String::new(), warnings: &warnings };
        if text.len() > LARGEST_CONFIG {
            return Err(too_large(origin));
        }
        let document = Document::parse(text, origin)?;
        if document.limit.is_some() && document.rate_limit.is_none() && document.routes.is_none() {
            return Err(
                top.error(0, "in a config, a limit goes under rate_limit; in code, give a rate such as \"100/minute\"")
            );
        }
        let options = settings::merged(&top.within("ratewell"), document.ratewell.as_ref(), &self.options)?;
        let base = document.baseuri.as_ref().map(|base| crate::http::rules::prefix(base.text())).unwrap_or_default();
        let (global, routes) = routes::read(&top, &document, &base)?;
        let store = stores.store_for(&top.within("cache"), document.cache.as_ref(), &options)?;
        Ok(options.rules(global, store)?.with_routes(base, routes, warnings.take()))
    }
}

fn read(path: &Path) -> Result<String> {
    let origin = Origin::File(path);
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(LARGEST_CONFIG as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::config(origin.describe(0, "", format_args!("cannot be read: {error}"))))?;
    if bytes.len() > LARGEST_CONFIG {
        return Err(too_large(origin));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (text, ..) => {
            let line = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER)).unwrap_or(0) + 1;
            Err(Error::config(origin.describe(line as u64, "", "this is not UTF-8; save the file as UTF-8")))
        }
    }
}

fn too_large(origin: Origin<'_>) -> Error {
    Error::config(origin.describe(0, "", "the config is larger than 4 MiB"))
}
