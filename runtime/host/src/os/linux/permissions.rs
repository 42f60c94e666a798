//! Checks that nobody else can have written a file, as one that holds code to execute must be.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use uzers::os::unix::GroupExt;

const GROUP_WRITES: u32 = 0o020;
const OTHERS_WRITE: u32 = 0o002;

/// For a file that we make ourselves.
pub fn require_private(file: &File) -> io::Result<()> {
    require_no_other_writer(&file.metadata()?)
}

/// For a folder that we make ourselves.
pub fn require_private_folder(path: &Path) -> io::Result<()> {
    require_no_other_writer(&path.metadata()?)
}

/// For a folder that the host names, and may have made. Systems that give each user a group of their own
/// also let that group write to new folders.
pub fn require_private_root(path: &Path) -> io::Result<()> {
    let metadata = &path.metadata()?;
    if metadata.mode() & GROUP_WRITES != 0 && is_own_group(metadata.uid(), metadata.gid()) {
        require(metadata, OTHERS_WRITE)
    } else {
        require_no_other_writer(metadata)
    }
}

pub(super) fn require_no_other_writer(metadata: &Metadata) -> io::Result<()> {
    require(metadata, GROUP_WRITES | OTHERS_WRITE)
}

fn require(metadata: &Metadata, forbidden_modes: u32) -> io::Result<()> {
    if metadata.uid() != uzers::get_effective_uid() {
        Err(io::Error::other("another user owns it"))
    } else if metadata.mode() & forbidden_modes != 0 {
        Err(io::Error::other("other users can write to it"))
    } else {
        Ok(())
    }
}

/// Such a group is the user's first, has the user's name, and lists nobody else.
fn is_own_group(user: u32, group: u32) -> bool {
    uzers::get_user_by_uid(user).zip(uzers::get_group_by_gid(group)).is_some_and(|(user, group)| {
        user.primary_group_id() == group.gid()
            && user.name() == group.name()
            && group.members().iter().all(|member| member == user.name())
    })
}
