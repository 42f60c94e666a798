//! Checks that nobody else can have written a file, as one that holds code to execute must be.
//!
//! The system and its administrators can write anything, so they do not count as others.

use std::ffi::{OsStr, c_void};
use std::fs::File;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::{GENERIC_ALL, GENERIC_WRITE};
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW, GetSecurityInfo,
    SDDL_REVISION_1, SE_FILE_OBJECT,
};
use windows_sys::Win32::Security::{
    ACCESS_ALLOWED_ACE, ACE_HEADER, ACL, DACL_SECURITY_INFORMATION, GetAce, GetTokenInformation,
    INHERIT_ONLY_ACE, OWNER_SECURITY_INFORMATION, PSID, SECURITY_ATTRIBUTES, SECURITY_MAX_SID_SIZE,
    TOKEN_QUERY, TOKEN_USER, TokenUser,
};
use windows_sys::Win32::Storage::FileSystem::{
    CreateDirectoryW, DELETE, FILE_APPEND_DATA, FILE_DELETE_CHILD, FILE_FLAG_BACKUP_SEMANTICS,
    FILE_WRITE_DATA, READ_CONTROL, WRITE_DAC, WRITE_OWNER,
};
use windows_sys::Win32::System::SystemServices::{ACCESS_ALLOWED_ACE_TYPE, ACCESS_ALLOWED_CALLBACK_ACE_TYPE};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::{LocalMemory, check};

const SYSTEM: &str = "S-1-5-18";
const ADMINISTRATORS: &str = "S-1-5-32-544";
/// Stands for whoever owns the file.
const OWNER_RIGHTS: &str = "S-1-3-4";

/// The rights to change a file, what a folder holds, or who else may.
const WRITING: u32 = FILE_WRITE_DATA
    | FILE_APPEND_DATA
    | FILE_DELETE_CHILD
    | DELETE
    | WRITE_DAC
    | WRITE_OWNER
    | GENERIC_WRITE
    | GENERIC_ALL;

/// For a file that we make ourselves.
pub fn require_private(file: &File) -> io::Result<()> {
    let (mut owner, mut access_list, mut descriptor) =
        (null_mut(), null_mut(), LocalMemory::<c_void>::null());
    // SAFETY: each pointer is to a value of the type that the call takes.
    let status = unsafe {
        GetSecurityInfo(
            file.as_raw_handle(),
            SE_FILE_OBJECT,
            OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION,
            &mut owner,
            null_mut(),
            &mut access_list,
            null_mut(),
            &mut descriptor.0,
        )
    };
    if status != 0 {
        return Err(io::Error::from_raw_os_error(status as i32));
    }
    if owner.is_null() || access_list.is_null() {
        return Err(io::Error::other("other users can write to it, as nothing protects it"));
    }
    // SAFETY: both lie in the descriptor.
    let (owner, writers) = unsafe { (account_name(owner)?, writers_in(access_list)?) };
    let user = own_account()?;
    let is_trusted =
        |account: &String| [&user, SYSTEM, ADMINISTRATORS, OWNER_RIGHTS].contains(&account.as_str());
    if !is_trusted(&owner) {
        Err(io::Error::other("another user owns it"))
    } else if !writers.iter().all(is_trusted) {
        Err(io::Error::other("other users can write to it"))
    } else {
        Ok(())
    }
}

/// For a folder that we make ourselves.
pub fn require_private_folder(path: &Path) -> io::Result<()> {
    // Only that flag opens a folder.
    require_private(
        &File::options().access_mode(READ_CONTROL).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)?,
    )
}

/// For a folder that the host names, and may have made.
pub fn require_private_root(path: &Path) -> io::Result<()> {
    require_private_folder(path)
}

/// Makes a private folder in one that exists. It inherits no rights, and hands its own down.
pub(super) fn create_folder(path: &Path) -> io::Result<()> {
    let full_access =
        [&own_account()?, SYSTEM, ADMINISTRATORS].map(|account| format!("(A;OICI;FA;;;{account})"));
    let rules = wide(format!("D:P{}", full_access.concat()));
    // The canonical form may be longer than 260 characters.
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::NotFound)?;
    let (path, mut descriptor) = (wide(parent.canonicalize()?.join(name)), LocalMemory::<c_void>::null());
    // SAFETY: both strings end in a NUL, and the descriptor outlives the second call.
    unsafe {
        check(ConvertStringSecurityDescriptorToSecurityDescriptorW(
            rules.as_ptr(),
            SDDL_REVISION_1,
            &mut descriptor.0,
            null_mut(),
        ))?;
        let attributes = SECURITY_ATTRIBUTES {
            nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
            lpSecurityDescriptor: descriptor.0,
            bInheritHandle: 0,
        };
        check(CreateDirectoryW(path.as_ptr(), &attributes))
    }
}

fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// The accounts that some entry of the list allows to write.
///
/// # Safety
/// `list` must be valid.
unsafe fn writers_in(list: *const ACL) -> io::Result<Vec<String>> {
    let mut writers = Vec::new();
    // SAFETY: every entry starts with a header, and both kinds that allow go on with a mask and an account.
    unsafe {
        for index in 0..(*list).AceCount {
            let mut entry = null_mut();
            check(GetAce(list, index.into(), &mut entry))?;
            let ACE_HEADER { AceType: kind, AceFlags: flags, .. } = *entry.cast();
            let allows = [ACCESS_ALLOWED_ACE_TYPE, ACCESS_ALLOWED_CALLBACK_ACE_TYPE].contains(&kind.into());
            let applies_here = u32::from(flags) & INHERIT_ONLY_ACE == 0;
            let entry = entry.cast::<ACCESS_ALLOWED_ACE>();
            if allows && applies_here && (*entry).Mask & WRITING != 0 {
                writers.push(account_name((&raw mut (*entry).SidStart).cast())?);
            }
        }
    }
    Ok(writers)
}

/// The user that the process runs as.
fn own_account() -> io::Result<String> {
    #[repr(C)]
    struct UserWithSid(TOKEN_USER, [u8; SECURITY_MAX_SID_SIZE as usize]);
    let (mut token, mut answer, mut size) = (null_mut(), UserWithSid(TOKEN_USER::default(), [0; _]), 0);
    // SAFETY: the token is new, so nothing else owns it. The answer has room for the account that it points to.
    unsafe {
        check(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token))?;
        let _owner = OwnedHandle::from_raw_handle(token);
        let (place, room) = ((&raw mut answer).cast(), size_of::<UserWithSid>() as u32);
        check(GetTokenInformation(token, TokenUser, place, room, &mut size))?;
        account_name(answer.0.User.Sid)
    }
}

/// Such as `S-1-5-18`.
///
/// # Safety
/// `account` must be valid.
unsafe fn account_name(account: PSID) -> io::Result<String> {
    let mut name = LocalMemory::null();
    // SAFETY: the caller's promise. After a success, the name is a string.
    unsafe { check(ConvertSidToStringSidW(account, &mut name.0)).map(|()| name.text()) }
}
