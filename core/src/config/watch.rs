//! Noticing that a config file has changed. Requests do the looking, so there is no thread to lose
//! in a fork, and each worker follows the file by itself.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use super::load::Loader;
use crate::base::error::Result;
use crate::base::lock;
use crate::http::gate::RuleSource;
use crate::http::gate::rules::Rules;

const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// A file that is being written in place is at first empty, then partial, and both may be valid YAML.
const SETTLING_TIME: Duration = Duration::from_millis(200);

pub(super) struct Watch {
    path: PathBuf,
    loader: Mutex<Loader>,
    seen: Option<Mutex<Seen>>,
}

struct Seen {
    at: Instant,
    version: Version,
}

/// When the file was written, its length, and where its links lead. Nix and some image builders give all files one time.
type Version = Option<(SystemTime, u64, PathBuf)>;

fn version_of(path: &Path) -> Version {
    let metadata = std::fs::metadata(path).ok()?;
    Some((metadata.modified().ok()?, metadata.len(), path.canonicalize().ok()?))
}

impl Watch {
    pub(super) fn new(path: &Path, is_on: bool, loader: Loader) -> Self {
        // The app may change its directory later. Links stay unresolved, as deployments swap them.
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let seen = is_on.then(|| Mutex::new(Seen { at: Instant::now(), version: version_of(&path) }));
        Self { path, loader: Mutex::new(loader), seen }
    }

    pub(super) fn load(&self) -> Result<Rules> {
        lock(&self.loader).load_file(&self.path)
    }
}

impl fmt::Display for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}

impl RuleSource for Watch {
    fn reload(&self, install: &dyn Fn(Rules)) -> Result<()> {
        // The lock is held until `install` is done, so that of two reloads the later reading wins.
        let mut loader = lock(&self.loader);
        loader.load_file(&self.path).map(install)
    }

    fn has_changed(&self) -> bool {
        let Some(Ok(mut seen)) = self.seen.as_ref().map(Mutex::try_lock) else { return false };
        if seen.at.elapsed() < LOOK_INTERVAL {
            return false;
        }
        seen.at = Instant::now();
        let version = version_of(&self.path);
        let is_being_written = version
            .as_ref()
            .is_some_and(|(modified, len, _)| *len == 0 || modified.elapsed().is_ok_and(|age| age < SETTLING_TIME));
        !is_being_written && std::mem::replace(&mut seen.version, version) != seen.version
    }
}
