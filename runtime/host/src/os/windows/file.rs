//! What we need of files beyond the standard library's portable part.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::windows::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use windows_sys::Win32::Storage::FileSystem::FILE_WRITE_ATTRIBUTES;

use super::permissions;

/// Options that open a file for reading and writing. If there is none, they make one that is as private as its folder.
pub fn private() -> OpenOptions {
    let mut options = File::options();
    options.read(true).write(true).create(true);
    options
}

/// Makes a folder, and any that are missing above it, that only the user can open.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing: Vec<_> = path.ancestors().take_while(|folder| !folder.is_dir()).collect();
    for folder in missing.into_iter().rev() {
        // Another thread or process may have been sooner.
        permissions::create_folder(folder)
            .or_else(|error| if folder.is_dir() { Ok(()) } else { Err(error) })?;
    }
    Ok(())
}

/// The user's own folder among the temporary files, which is made if there is none.
pub fn private_temporary_folder() -> io::Result<PathBuf> {
    let path = std::path::absolute(std::env::temp_dir().join("cruller"))?;
    let checked = create_private_folder(&path).and_then(|()| permissions::require_private_folder(&path));
    checked.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))?;
    Ok(path)
}

/// Where the user's programs keep their caches.
pub fn cache_home() -> Option<PathBuf> {
    std::env::var_os("LOCALAPPDATA").map(PathBuf::from).filter(|path| path.is_absolute())
}

/// Opens a file for reading. No folder holds a pipe here, so this never waits.
pub fn open_without_blocking(path: &Path) -> io::Result<File> {
    File::open(path)
}

/// Makes now the time of the file's last change.
pub fn touch(path: &Path) -> io::Result<()> {
    File::options().access_mode(FILE_WRITE_ATTRIBUTES).open(path)?.set_modified(SystemTime::now())
}

/// Fills `bytes` from that place in the file. On a disk, a short read means that the file has ended.
pub fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    let is_whole = file.seek_read(bytes, offset)? == bytes.len();
    if is_whole { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

/// Writes all of `bytes` at that place in the file. A short write means that the disk is full.
pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    let is_whole = file.seek_write(bytes, offset)? == bytes.len();
    if is_whole { Ok(()) } else { Err(io::ErrorKind::StorageFull.into()) }
}

/// Checks that the process may write a file of that size. Windows sets no such limit.
pub fn require_within_size_limit(_size: u64) -> io::Result<()> {
    Ok(())
}

/// The name that `bytes` spell in UTF-8.
pub fn name_from_bytes(bytes: &[u8]) -> Cow<'_, OsStr> {
    Cow::Owned(String::from_utf8_lossy(bytes).into_owned().into())
}
