//! Noticing that a config file has changed. Requests do the looking, so there is no thread to lose
//! in a fork, and each worker follows the file by itself.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// A file that is being written in place is at first empty, then partial, and both may be valid YAML.
const SETTLING_TIME: Duration = Duration::from_millis(200);

pub(super) struct Watch {
    path: PathBuf,
    seen: Option<Mutex<Seen>>,
}

struct Seen {
    at: Instant,
    version: Version,
}

type Version = Option<(SystemTime, u64)>;

fn version_of(path: &Path) -> Version {
    let metadata = std::fs::metadata(path).ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}

impl Watch {
    pub(super) fn new(path: &Path, is_on: bool) -> Self {
        // The app may change its directory later. Links stay unresolved, as deployments swap them.
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        Self { seen: is_on.then(|| Mutex::new(Seen { at: Instant::now(), version: version_of(&path) })), path }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// True once for each change.
    #[inline]
    pub(super) fn has_changed(&self) -> bool {
        let Some(Ok(mut seen)) = self.seen.as_ref().map(Mutex::try_lock) else { return false };
        if seen.at.elapsed() < LOOK_INTERVAL {
            return false;
        }
        seen.at = Instant::now();
        let version = version_of(&self.path);
        let is_being_written =
            version.is_some_and(|(modified, len)| len == 0 || modified.elapsed().is_ok_and(|age| age < SETTLING_TIME));
        !is_being_written && std::mem::replace(&mut seen.version, version) != version
    }
}
