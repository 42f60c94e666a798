//! What we need of files beyond the standard library's portable part.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Options that open a file for reading and writing. If there is none, they make one that only the user can open.
pub fn private() -> OpenOptions {
    let mut options = File::options();
    options.read(true).write(true).create(true).mode(0o600);
    options
}

/// Makes a folder, and any that are missing above it, that only the user can open.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// The user's own folder among the temporary files, which is made if there is none.
pub fn private_temporary_folder() -> io::Result<PathBuf> {
    let name = format!("cruller-{}", uzers::get_effective_uid());
    let path = std::path::absolute(std::env::temp_dir().join(name))?;
    // Anyone may have made it first, or have put a link there.
    let checked = create_private_folder(&path)
        .and_then(|()| super::permissions::require_no_other_writer(&path.symlink_metadata()?));
    checked.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))?;
    Ok(path)
}

/// Where the user's programs keep their caches.
pub fn cache_home() -> Option<PathBuf> {
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))
}

/// Opens a file for reading. Should it be a pipe, this does not wait for a writer.
pub fn open_without_blocking(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

/// Makes now the time of the file's last change.
pub fn touch(path: &Path) -> io::Result<()> {
    open_without_blocking(path)?.set_modified(SystemTime::now())
}

/// Fills `bytes` from that place in the file.
pub fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(bytes, offset)
}

/// Writes all of `bytes` at that place in the file.
pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

/// Checks that the process may write a file of that size. A write past its limit raises `SIGXFSZ`, which would end
/// the host.
pub fn require_within_size_limit(size: u64) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limit` is valid for the write.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    if size <= limit.rlim_cur { Ok(()) } else { Err(io::ErrorKind::FileTooLarge.into()) }
}

/// The name that `bytes` spell, which need not be UTF-8.
pub fn name_from_bytes(bytes: &[u8]) -> Cow<'_, OsStr> {
    OsStr::from_bytes(bytes).into()
}
