//! Owners, modes and devices.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::{compute, entry_file, key, open, store, value};

#[test]
fn a_folder_that_others_can_write_to_is_not_used() {
    let root = tempfile::tempdir().unwrap();
    store(&open(root.path()), &key(1), value(1));
    assert_eq!(fs::metadata(entry_file(root.path(), &key(1))).unwrap().permissions().mode() & 0o077, 0);
    fs::set_permissions(root.path().join("cache"), Permissions::from_mode(0o777)).unwrap();
    let cache = open(root.path());
    assert!(cache.get(&key(1)).is_none());
    assert!(cache.usage().unwrap_err().to_string().contains("other users can write"));
}

#[test]
fn a_folder_that_the_user_s_own_group_can_write_to_is_used() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("cache");
    fs::create_dir(&folder).unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o775)).unwrap();
    let has_own_group = uzers::get_effective_username() == uzers::get_effective_groupname();
    assert_eq!(open(root.path()).usage().is_ok(), has_own_group);
    // Only root can give the folder to a group that it is not in.
    if std::os::unix::fs::chown(&folder, None, Some(65534)).is_ok() {
        assert!(open(root.path()).usage().is_err());
    }
}

#[test]
fn a_full_disk_loses_only_the_new_entry() {
    let root = tempfile::tempdir().unwrap();
    store(&open(root.path()), &key(1), value(1));
    // The next entry is written through this name, where every write finds no space.
    let incoming = entry_file(root.path(), &key(1)).with_file_name("incoming");
    std::os::unix::fs::symlink("/dev/full", incoming).unwrap();
    compute(&open(root.path()), 2);
    store(&open(root.path()), &key(3), value(3));
    assert_eq!([1, 2, 3].map(|number| open(root.path()).get(&key(number)).is_some()), [true, false, true]);
}

#[test]
fn a_read_only_folder_is_still_read() {
    let root = tempfile::tempdir().unwrap();
    store(&open(root.path()), &key(1), value(1));
    let chmod =
        |mode| assert!(Command::new("chmod").args(["-R", mode]).arg(root.path()).status().unwrap().success());
    chmod("a=rX");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            // SAFETY: no memory is involved. This makes permissions bind root, on this thread and those it starts.
            unsafe { libc::setfsuid(65534) };
            compute(&open(root.path()), 2);
            assert_eq!([1, 2].map(|number| open(root.path()).get(&key(number)).is_some()), [true, false]);
        });
    });
    chmod("u+w");
}
