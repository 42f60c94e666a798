//! What the host layer promises a Windows game about its threads, stacks and folders.
#![cfg(windows)]

use std::os::windows::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

use cruller_host::stack::Stack;
use cruller_host::{file, permissions, processor, thread};
use windows_sys::Win32::Security::Authorization::{
    ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::{DACL_SECURITY_INFORMATION, SetFileSecurityW};
use windows_sys::Win32::System::Threading::{
    GetCurrentThread, GetThreadPriority, SetThreadAffinityMask, SetThreadPriority, THREAD_PRIORITY_NORMAL,
    THREAD_PRIORITY_TIME_CRITICAL,
};

/// Pins the calling thread to the first core, and gives how many it had.
fn pin() -> usize {
    // SAFETY: no memory is involved.
    unsafe { SetThreadAffinityMask(GetCurrentThread(), 1) }.count_ones() as usize
}

#[test]
fn a_thread_has_its_name_and_neither_the_pin_nor_the_priority_of_its_caller() {
    let cores = pin();
    // SAFETY: no memory is involved.
    assert_ne!(unsafe { SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_TIME_CRITICAL) }, 0);
    let (sender, seen) = std::sync::mpsc::channel();
    // SAFETY: as above.
    let look =
        move || _ = sender.send((thread::name(), pin(), unsafe { GetThreadPriority(GetCurrentThread()) }));
    thread::spawn("cruller-test", 1 << 20, look).unwrap();
    assert_eq!(seen.recv().unwrap(), ("cruller-test".into(), cores, THREAD_PRIORITY_NORMAL));
    assert!(processor::cores() >= cores);
}

#[test]
fn a_stack_can_be_touched_in_any_order_and_lets_a_panic_through() {
    let mut stack = Stack::new(8 << 20).unwrap();
    stack.run(|| {
        let here = 0u8;
        // SAFETY: that lies far below this frame, and within the stack.
        unsafe {
            std::ptr::with_exposed_provenance_mut::<u8>((&raw const here).addr() - (7 << 20))
                .write_volatile(1)
        };
    });
    let panics = std::panic::AssertUnwindSafe(|| stack.run(|| std::panic::resume_unwind(Box::new(7))));
    assert_eq!(std::panic::catch_unwind::<_, ()>(panics).unwrap_err().downcast_ref(), Some(&7));
    assert_eq!(stack.run(|| 5), 5);
}

fn let_everyone_write(path: &Path) {
    let (path, mut rules): (Vec<_>, _) = (path.as_os_str().encode_wide().chain([0]).collect(), null_mut());
    let text = windows_sys::w!("D:(A;;FA;;;WD)");
    // SAFETY: both strings end in a NUL.
    unsafe {
        ConvertStringSecurityDescriptorToSecurityDescriptorW(text, SDDL_REVISION_1, &mut rules, null_mut());
        assert_ne!(SetFileSecurityW(path.as_ptr(), DACL_SECURITY_INFORMATION, rules), 0);
    }
}

#[test]
fn our_folders_and_files_are_private_until_others_may_write() {
    let root = tempfile::tempdir().unwrap();
    let_everyone_write(root.path());
    assert!(permissions::require_private_root(root.path()).unwrap_err().to_string().contains("other users"));

    // The whole is longer than the 260 characters that Windows takes by default.
    let inner = Path::new(&"é".repeat(100)).join("x".repeat(200));
    let folder = root.path().join(&inner);
    file::create_private_folder(&folder).unwrap();
    permissions::require_private_folder(&folder).unwrap();
    let entry = file::private().open(folder.join("entry")).unwrap();
    permissions::require_private(&entry).unwrap();
    let_everyone_write(&root.path().canonicalize().unwrap().join(inner).join("entry"));
    assert!(permissions::require_private(&entry).is_err());
}
