//! Files that another program keeps from being replaced or removed.

use std::fs::File;
use std::os::windows::fs::OpenOptionsExt;

use super::{LIMIT, entry_file, key, open, store, value};

const FILE_SHARE_READ: u32 = 1;

#[test]
fn a_file_that_a_scanner_holds_stays_whole_and_stops_no_trim() {
    let root = tempfile::tempdir().unwrap();
    let cache = open(root.path());
    store(&cache, &key(0), value(0));
    let scanner = File::options()
        .read(true)
        .share_mode(FILE_SHARE_READ)
        .open(entry_file(root.path(), &key(0)))
        .unwrap();
    store(&cache, &key(0), value(1));
    (1..100).for_each(|number| store(&cache, &key(number), value(number)));
    assert!(cache.usage().unwrap().bytes <= LIMIT);
    assert_eq!(
        [0, 99].map(|number| open(root.path()).get(&key(number)).unwrap().to_vec()),
        [0, 99].map(value)
    );
    assert!(cache.clear().is_err());
    drop(scanner);
    assert_eq!(cache.clear().unwrap().entries, 1);
}
