//! Segments that have a name: files in `/dev/shm`.

use std::fs::{self, File};
use std::io::{self, ErrorKind::NotFound};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags};
use rustix::io::Errno;

use super::mapping::{DIRECTORY, Fill, Segment, cannot_be};
use crate::base::error::Result;
use crate::os::segment_info::SegmentInfo;

/// Opens the segment `name`. If there is none, it is made under another name first, so that nobody
/// ever sees a half-made one.
pub(crate) fn open_named(name: &str, len: usize, info: SegmentInfo, fill: Fill<'_>) -> Result<Segment> {
    let path = path_of(name);
    loop {
        if let Some(segment) = open_existing(name)? {
            return Ok(segment);
        }
        let draft = path_of(&format!("{name}~{:x}", getrandom::u64().unwrap_or_default()));
        let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&draft);
        let made = Segment::create(file.map_err(|error| cannot_be("opened", &path, error))?, &path, len, info, fill)
            .and_then(|segment| match rustix::fs::renameat_with(CWD, &draft, CWD, &path, RenameFlags::NOREPLACE) {
                Ok(()) => Ok(Some(segment)),
                Err(Errno::EXIST) => Ok(None),
                Err(error) => Err(cannot_be("opened", &path, error)),
            });
        let _ = fs::remove_file(&draft);
        if let Some(segment) = made? {
            return Ok(segment);
        }
    }
}

pub(crate) fn open_existing(name: &str) -> Result<Option<Segment>> {
    let path = path_of(name);
    match open_own(&path) {
        Ok(file) => Segment::attach(file, &path).map(Some),
        Err(error) if error.kind() == NotFound => Ok(None),
        Err(error) => Err(cannot_be("opened", &path, error)),
    }
}

/// The file of a segment in any layout.
pub(crate) fn read_named(name: &str) -> Option<File> {
    open_own(&path_of(name)).ok()
}

pub(super) fn make_empty(name: &str) -> io::Result<()> {
    File::options().write(true).create_new(true).mode(0o600).open(path_of(name)).map(drop)
}

pub(crate) fn remove_named(name: &str) -> Result<()> {
    let path = path_of(name);
    match fs::remove_file(&path) {
        Err(error) if error.kind() != NotFound => Err(cannot_be("removed", &path, error)),
        _ => Ok(()),
    }
}

/// The names of this user's segments.
pub(super) fn names() -> impl Iterator<Item = String> {
    let entries = fs::read_dir(DIRECTORY).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some(entry.file_name().to_str()?.strip_prefix(&file_name(""))?.to_owned()))
}

/// Anyone may create files in the directory, so one is trusted only if it is plainly this user's own.
fn open_own(path: &Path) -> io::Result<File> {
    let file = File::options()
        .read(true)
        .write(true)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(path)
        .map_err(|error| {
            if error.raw_os_error() == Some(libc::ELOOP) { io::Error::other("it is a symbolic link") } else { error }
        })?;
    let metadata = file.metadata()?;
    if metadata.uid() != user_id() {
        Err(io::Error::other("it belongs to another user"))
    } else if !metadata.is_file() || metadata.nlink() > 1 {
        Err(io::Error::other("it is not a plain file with one name"))
    } else if metadata.mode() & 0o077 != 0 {
        Err(io::Error::other("other users have access to it"))
    } else {
        Ok(file)
    }
}

pub(super) fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

fn file_name(name: &str) -> String {
    format!("ratewell-{}-{name}", user_id())
}

fn path_of(name: &str) -> PathBuf {
    Path::new(DIRECTORY).join(file_name(name))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{FileExt, PermissionsExt, symlink};

    use super::*;

    /// A segment's name, removed on drop.
    struct Name(String);

    impl Name {
        fn new(purpose: &str) -> Self {
            Self(format!("test-{purpose}-{}", std::process::id()))
        }

        fn open(&self) -> Result<Segment> {
            let info = SegmentInfo { secret: fastrand::u128(..), ..SegmentInfo::default() };
            open_named(&self.0, 8192, info, &|_| Ok(())).and_then(|segment| segment.expect_len(8192).map(|()| segment))
        }

        fn refusal(&self) -> String {
            self.open().err().expect("a refusal").to_string()
        }
    }

    impl Drop for Name {
        fn drop(&mut self) {
            remove_named(&self.0).unwrap();
        }
    }

    #[test]
    fn those_who_make_a_segment_at_once_get_the_same_one() {
        let name = Name::new("race");
        let secrets = std::thread::scope(|scope| {
            [(); 8].map(|()| scope.spawn(|| name.open().unwrap().info().secret)).map(|thread| thread.join().unwrap())
        });
        assert_eq!(secrets, [secrets[0]; 8]);
        assert_eq!(names().filter(|found| found.starts_with(&name.0)).count(), 1);
    }

    #[test]
    fn a_segment_is_its_owners_alone() {
        let name = Name::new("mode");
        name.open().unwrap();
        assert_eq!(fs::metadata(path_of(&name.0)).unwrap().permissions().mode() & 0o777, 0o600);
        fs::set_permissions(path_of(&name.0), fs::Permissions::from_mode(0o666)).unwrap();
        assert!(name.refusal().contains("other users have access"));
        // Only root can give a file away.
        if std::os::unix::fs::chown(path_of(&name.0), Some(65_534), None).is_ok() {
            assert!(name.refusal().contains("belongs to another user"));
        }
    }

    #[test]
    fn links_are_refused() {
        let (target, soft, hard) = (Name::new("target"), Name::new("soft"), Name::new("hard"));
        target.open().unwrap();
        symlink(path_of(&target.0), path_of(&soft.0)).unwrap();
        assert!(soft.refusal().contains("symbolic link"));
        fs::hard_link(path_of(&target.0), path_of(&hard.0)).unwrap();
        assert!(hard.refusal().contains("one name"));
    }

    #[test]
    fn another_layout_is_refused() {
        let name = Name::new("layout");
        name.open().unwrap();
        let file = File::options().write(true).open(path_of(&name.0)).unwrap();
        file.set_len(8192).unwrap();
        assert!(name.refusal().contains("wrong size"));
        file.write_all_at(&99_u32.to_ne_bytes(), 8).unwrap();
        assert!(name.refusal().contains("layout version 99"));
        file.set_len(0).unwrap();
        assert!(name.refusal().contains("not made by Ratewell"));
    }
}
