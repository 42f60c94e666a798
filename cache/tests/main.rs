//! The cache gives back what was stored or nothing, whatever happens to its folder.

#[cfg(target_os = "linux")]
#[path = "systems/linux.rs"]
mod linux;
#[cfg(windows)]
#[path = "systems/windows.rs"]
mod windows;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use cruller_cache::{Cache, Key};

const LIMIT: u64 = 256 << 10;

fn key(number: u64) -> Key {
    Key::builder("test").add(number.to_le_bytes()).finish()
}

fn value(number: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(number);
    (0..random.usize(1..20_000)).map(|_| random.u8(..)).collect()
}

/// A cache with an empty memory level, as a new process has.
fn open(root: &Path) -> Cache {
    Cache::on_disk(root.join("cache"), LIMIT)
}

fn store(cache: &Cache, key: &Key, bytes: Vec<u8>) {
    cache.put(key, bytes);
    cache.flush();
}

fn compute(cache: &Cache, number: u64) {
    assert_eq!(*cache.get_or_compute(&key(number), || Ok::<_, ()>(value(number))).unwrap(), value(number));
    cache.flush();
}

fn files(root: &Path) -> Vec<PathBuf> {
    let layout = fs::read_dir(root.join("cache")).unwrap().next().unwrap().unwrap().path();
    fs::read_dir(layout).unwrap().map(|file| file.unwrap().path()).collect()
}

fn entry_file(root: &Path, key: &Key) -> PathBuf {
    let named = |path: &PathBuf| path.file_name().unwrap().to_str().unwrap().starts_with(&key.to_string());
    files(root).into_iter().find(named).unwrap()
}

#[test]
fn parts_of_a_key_do_not_run_together() {
    assert_ne!(Key::builder("d").add("ab").add("c").finish(), Key::builder("d").add("a").add("bc").finish());
}

#[test]
fn small_and_large_entries_outlive_the_process() {
    let root = tempfile::tempdir().unwrap();
    let open = || Cache::on_disk(root.path().join("déjà vu"), 1 << 30);
    for bytes in [vec![], value(1), vec![7; 3 << 20]] {
        store(&open(), &key(1), bytes.clone());
        assert!(*open().get(&key(1)).unwrap() == *bytes);
    }
    assert_eq!(open().clear().unwrap().entries, 1);
    assert!(open().get(&key(1)).is_none());
}

#[test]
fn a_damaged_or_misnamed_entry_is_a_miss() {
    let root = tempfile::tempdir().unwrap();
    store(&open(root.path()), &key(1), value(1));
    store(&open(root.path()), &key(2), value(2));
    let path = entry_file(root.path(), &key(1));
    let whole = fs::read(&path).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut damaged = vec![vec![], fs::read(entry_file(root.path(), &key(2))).unwrap()];
    for _ in 0..100 {
        let mut flipped = whole.clone();
        flipped[random.usize(..whole.len())] ^= 1 << random.u8(..8);
        damaged.extend([flipped, whole[..random.usize(..whole.len())].to_vec()]);
    }
    for bytes in damaged {
        fs::write(&path, bytes).unwrap();
        assert!(open(root.path()).get(&key(1)).is_none());
    }
    compute(&open(root.path()), 1);
    assert_eq!(*open(root.path()).get(&key(1)).unwrap(), value(1));
}

#[test]
fn an_entry_that_has_been_read_outlives_a_rewrite_of_its_file() {
    let root = tempfile::tempdir().unwrap();
    let (open, bytes) = (|| Cache::on_disk(root.path().join("cache"), 1 << 30), vec![7; 3 << 20]);
    store(&open(), &key(1), bytes.clone());
    let found = open().get(&key(1)).unwrap();
    fs::write(entry_file(root.path(), &key(1)), "").unwrap();
    assert!(*found == *bytes);
}

#[test]
fn a_hit_makes_an_old_entry_recent() {
    let root = tempfile::tempdir().unwrap();
    store(&open(root.path()), &key(1), value(1));
    let (path, day) = (entry_file(root.path(), &key(1)), Duration::from_secs(24 * 3600));
    fs::File::options().write(true).open(&path).unwrap().set_modified(SystemTime::now() - 2 * day).unwrap();
    assert!(open(root.path()).get(&key(1)).is_some());
    assert!(path.metadata().unwrap().modified().unwrap() > SystemTime::now() - day);
}

#[test]
fn an_entry_that_a_reader_has_open_is_replaced_whole_or_not_at_all_and_can_be_removed() {
    let root = tempfile::tempdir().unwrap();
    store(&open(root.path()), &key(1), value(1));
    let reader = fs::File::open(entry_file(root.path(), &key(1))).unwrap();
    store(&open(root.path()), &key(1), value(2));
    let found = open(root.path()).get(&key(1)).unwrap();
    // Not every file system of Windows renames onto an open file.
    assert!(*found == value(2) || cfg!(windows) && *found == value(1));
    open(root.path()).clear().unwrap();
    drop(reader);
    assert!(open(root.path()).get(&key(1)).is_none());
}

#[test]
fn without_a_folder_memory_serves_until_there_is_one() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("cache"), "a plain file").unwrap();
    let cache = open(root.path());
    store(&cache, &key(1), value(1));
    assert_eq!(*cache.get(&key(1)).unwrap(), value(1));
    fs::remove_file(root.path().join("cache")).unwrap();
    store(&cache, &key(2), value(2));
    assert_eq!(*open(root.path()).get(&key(2)).unwrap(), value(2));
}

#[test]
fn threads_share_one_compute_and_errors_are_not_kept() {
    let (cache, computes, start) = (Cache::in_memory(), AtomicUsize::new(0), Barrier::new(8));
    assert_eq!(cache.get_or_compute(&key(1), || Err("no")).err(), Some("no"));
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                start.wait();
                let compute = || {
                    computes.fetch_add(1, Ordering::Relaxed);
                    std::thread::sleep(Duration::from_millis(20));
                    Ok::<_, ()>(value(1))
                };
                assert_eq!(*cache.get_or_compute(&key(1), compute).unwrap(), value(1));
            });
        }
    });
    assert_eq!(computes.into_inner(), 1);
}

#[test]
fn a_write_waits_for_no_trim_and_a_later_trim_makes_room() {
    let root = tempfile::tempdir().unwrap();
    let (cache, block) = (open(root.path()), vec![7; 4000]);
    store(&cache, &key(0), block.clone());
    let other_trim = fs::File::create(entry_file(root.path(), &key(0)).with_file_name("trimming")).unwrap();
    other_trim.lock().unwrap();
    (1..70).for_each(|number| cache.put(&key(number), block.clone()));
    assert_eq!(cache.usage().unwrap().entries, 70);
    // A child that another test is starting may share the lock, so closing would not do. Wine unlocks, but fails.
    other_trim.unlock().ok();
    store(&cache, &key(70), block);
    assert_eq!(cache.usage().unwrap().bytes, LIMIT - LIMIT / 4);
}

#[test]
fn a_new_entry_is_found_at_once_and_the_audit_waits_for_its_write() {
    let root = tempfile::tempdir().unwrap();
    let cache = open(root.path());
    cache.start_audit();
    cache.put(&key(1), value(1));
    assert_eq!(*open(root.path()).get(&key(1)).unwrap(), value(1));
    assert_eq!(cache.audit().lost, 0);
    let other_writer = fs::File::open(entry_file(root.path(), &key(1)).with_file_name("ledger")).unwrap();
    other_writer.lock().unwrap();
    cache.put(&key(2), value(2));
    assert_eq!(cache.audit().lost, 1);
}

#[test]
#[ignore = "the child process of the test below"]
fn write_until_killed() {
    let Some(root) = std::env::var_os("WRITER_ROOT") else { return };
    let cache = open(root.as_ref());
    for number in std::iter::repeat_with(|| fastrand::u64(..64)) {
        store(&cache, &key(number), value(number));
    }
}

#[test]
fn eight_writers_killed_200_times_leave_right_entries_near_the_limit() {
    let root = tempfile::tempdir().unwrap();
    let mut hits = 0;
    for _ in 0..25 {
        let mut writer = Command::new(std::env::current_exe().unwrap());
        writer
            .args(["--ignored", "write_until_killed"])
            .env("WRITER_ROOT", root.path())
            .stdout(Stdio::null());
        let before = open(root.path());
        before.clear().unwrap();
        let writers: Vec<_> = (0..8).map(|_| writer.spawn().unwrap()).collect();
        while before.usage().unwrap().bytes < LIMIT / 2 {
            std::thread::sleep(Duration::from_millis(5));
        }
        for mut writer in writers {
            writer.kill().unwrap();
            writer.wait().unwrap();
        }
        let cache = open(root.path());
        for (number, bytes) in (0..64).filter_map(|number| Some((number, cache.get(&key(number))?))) {
            assert_eq!(*bytes, value(number));
            hits += 1;
        }
        let size: u64 = files(root.path()).iter().map(|file| fs::metadata(file).unwrap().len()).sum();
        // A trim may lag by a quarter of the limit and one entry.
        assert!(size <= LIMIT + LIMIT / 4 + 20_480, "{size} bytes on disk");
    }
    assert!(hits > 25);
}
