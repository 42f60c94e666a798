//! Writes source texts and loaded code to files, for debuggers and profilers, which cannot read them from memory.
//!
//! The files lie among the user's temporary files, in a folder that is named by a hash of its contents. So a file never
//! changes, and a path in cached debug information is valid again as soon as a later process has written the same
//! files.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use cruller_cache::Key;
use cruller_host::file;

/// Writes these files, and returns their folder. Their names must be relative, and stay within it.
pub(crate) fn write(files: &[(PathBuf, &[u8])]) -> io::Result<PathBuf> {
    let key = files.iter().fold(Key::builder("copies"), |key, (name, contents)| {
        key.add(name.as_os_str().as_encoded_bytes()).add(contents)
    });
    let folder = file::private_temporary_folder()?.join(key.finish().to_string());
    files.iter().try_for_each(|(name, contents)| write_one(&folder.join(name), contents))?;
    Ok(folder)
}

/// Whether the file at `path` has exactly these contents.
pub(crate) fn holds(path: &Path, contents: &[u8]) -> bool {
    let is_likely =
        path.metadata().is_ok_and(|found| found.is_file() && found.len() == contents.len() as u64);
    is_likely && std::fs::read(path).is_ok_and(|found| found == contents)
}

/// The file appears by rename, as another thread or process may be writing or reading it.
fn write_one(path: &Path, contents: &[u8]) -> io::Result<()> {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    if holds(path, contents) {
        return Ok(());
    }
    file::require_within_size_limit(contents.len() as u64)?;
    path.parent().map_or(Ok(()), file::create_private_folder)?;
    let incoming =
        path.with_file_name(format!(".{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed)));
    file::private().truncate(true).open(&incoming)?.write_all(contents)?;
    std::fs::rename(incoming, path)
}
