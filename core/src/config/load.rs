//! Reading a config, and making rules of it.

use std::io::Read;
use std::path::Path;

use super::document::Document;
use super::mapping::ConfigValue;
use super::pattern::prefix;
use super::scope::{Origin, Scope};
use super::settings::Stores;
use super::strays::Strays;
use super::{routes, settings};
use crate::base::error::{Error, Result};
use crate::http::gate::options::GateOptions;
use crate::http::gate::rules::Rules;

const LARGEST_CONFIG: usize = ConfigValue::MOST_BYTES;
const NOTHING_ENABLED: &str = "the config limits nothing; write a rate, as in `rate_limit: 100/minute`, or give a \
    policy `enable: true`. If it is only for settings, write `rate_limit: {enable: false}`";

/// Loads one gate's config, and keeps its stores from one load to the next.
pub(super) struct Loader {
    options: GateOptions,
    stores: Stores,
}

impl Loader {
    pub(super) fn new(options: &GateOptions) -> Self {
        Self { options: options.clone(), stores: Stores::default() }
    }

    pub(super) fn load_text(&mut self, text: &str, origin: Origin<'_>) -> Result<Rules> {
        if text.len() > LARGEST_CONFIG {
            return Err(too_large(origin));
        }
        let mut strays = Strays::default();
        let document = Document::parse(text, origin, |path| strays.note(&path))?;
        self.build(&document, &strays, origin)
    }

    pub(super) fn load_value(&mut self, value: &ConfigValue) -> Result<Rules> {
        let mut strays = Strays::default();
        let document = Document::of_value(value, |path| strays.note(&path))?;
        self.build(&document, &strays, Origin::Mapping)
    }

    pub(super) fn load_file(&mut self, path: &Path) -> Result<Rules> {
        self.load_text(&read(path)?, Origin::File(path))
    }

    fn build(&mut self, document: &Document, strays: &Strays, origin: Origin<'_>) -> Result<Rules> {
        let warnings = Default::default();
        let top = Scope { origin, place: String::new(), warnings: &warnings };
        strays.warn(&top, document);
        if document.limit.is_some() && document.rate_limit.is_none() && document.routes.is_none() {
            return Err(
                top.error(0, "in a config, a limit goes under rate_limit; in code, give a rate such as \"100/minute\"")
            );
        }
        let options = settings::merged(&top.within("ratewell"), document.ratewell.as_ref(), &self.options)?;
        let base = document.baseuri.as_ref().map(|base| prefix(base.text())).unwrap_or_default();
        let (global, routes) = routes::read(&top, document, &base)?;
        let store = self.stores.store_for(&top.within("cache"), document.cache.as_ref(), &options)?;
        // A truncated file, or the wrong one, must not start an app with no limits.
        if !document.has_enable() {
            return Err(top.error(0, NOTHING_ENABLED));
        }
        Ok(options.rules(global, store)?.with_routes(base, routes, warnings.take()))
    }
}

fn read(path: &Path) -> Result<String> {
    let origin = Origin::File(path);
    let mut bytes = Vec::new();
    std::fs::File::open(path).and_then(|file| file.take(LARGEST_CONFIG as u64 + 1).read_to_end(&mut bytes)).map_err(
        |error| Error::config(origin.describe(0, "", format_args!("cannot be read: {error}"))).caused_by(error),
    )?;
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
