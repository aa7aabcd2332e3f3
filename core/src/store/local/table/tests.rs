//! What the public interface cannot stage: a death in mid-write, and segments that are not ours.

use std::fs;
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};

use super::Table;
use super::layout::Layout;
use super::slot::Slot;
use crate::algorithm::{Action, Take};
use crate::base::error::Result;
use crate::os::segment;
use crate::os::segment::path_of;
use crate::policy::rate::IntoPolicies;
use crate::store::counter::Counter;
use crate::store::operation::Operation;

/// A segment's name, removed on drop.
struct Name(String);

impl Name {
    fn new(purpose: &str) -> Self {
        Self(format!("test-{purpose}-{}", std::process::id()))
    }

    fn open(&self) -> Result<Table> {
        Table::shared(&self.0, Layout::new(1000)?)
    }

    fn refusal(&self) -> String {
        self.open().err().expect("a refusal").to_string()
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        segment::remove(&self.0).unwrap();
    }
}

fn used_after_take(table: &Table, key: u32) -> u64 {
    let counter = Counter::new("100/hour".into_policies().unwrap().remove(0), "test".to_owned(), "test");
    table.apply_one(0, &Operation::new(&counter, key.to_string(), Action::Take(Take::of(1))), None).unwrap().state.used
}

#[test]
fn a_full_table_takes_under_fifty_bytes_a_key() {
    assert_eq!(size_of::<Slot>(), 44);
    for max_keys in [10_000, 31_251, 100_000, 1_000_000, 1_000_000_000] {
        assert!(Layout::new(max_keys).unwrap().bytes() as u64 <= 50 * max_keys, "{max_keys}");
    }
}

#[test]
fn a_holder_that_dies_in_mid_write_loses_nothing() {
    let name = Name::new("death");
    let table = name.open().unwrap();
    assert!((0..500).all(|key| used_after_take(&table, key) == 1));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut locked = table.region.lock(0).unwrap();
            locked.shard().tear(7);
            std::mem::forget(locked);
        });
    });
    let other = name.open().unwrap();
    assert!((0..500).all(|key| used_after_take(&other, key) == 2));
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
    assert!(Table::shared(&name.0, Layout::new(5).unwrap()).err().unwrap().to_string().contains("max_keys=1000"));
    let file = fs::File::options().write(true).open(path_of(&name.0)).unwrap();
    file.set_len(8192).unwrap();
    assert!(name.refusal().contains("wrong size"));
    file.write_all_at(&2_u32.to_ne_bytes(), 8).unwrap();
    assert!(name.refusal().contains("layout version 2"));
    file.set_len(0).unwrap();
    assert!(name.refusal().contains("not made by Ratewell"));
}
