//! What release 0.1.0 stored beside a program binary's bitcode. Its table of `printf` formats is nowhere else.

use cruller_abi::printf::Table;
use cruller_abi::{ArgInfo, Debugging, KernelInfo, TypeLayout};
use serde::Deserialize;
use serde_bytes::ByteBuf;

/// That release's [`KernelInfo`].
#[derive(Deserialize)]
struct OldKernelInfo {
    name: String,
    args: Vec<ArgInfo>,
    required_local_size: Option<[u32; 3]>,
    attributes: String,
    local_memory: u64,
    private_memory: u64,
    printf: Table,
}

/// The kernels and their finished code, if `release` is 0.1.0. Only that one named itself by a bare hash.
pub(super) fn read(release: &str, finished: &[u8]) -> Option<(Vec<KernelInfo>, Vec<ByteBuf>)> {
    if !release.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return None;
    }
    let (kernels, code): (Vec<OldKernelInfo>, _) = postcard::from_bytes(finished).ok()?;
    let kernels = kernels.into_iter().map(|kernel| KernelInfo {
        may_write: kernel.args.iter().map(|arg| arg.kind.is_writable()).collect(),
        layouts: kernel.args.iter().map(|arg| TypeLayout::of_builtin(&arg.type_name)).collect(),
        name: kernel.name,
        args: kernel.args,
        debugging: Debugging::Off,
        required_local_size: kernel.required_local_size,
        required_sub_group_size: None,
        required_sub_groups: None,
        implicit_args: Vec::new(),
        allows_non_uniform_groups: false,
        attributes: kernel.attributes,
        local_memory: kernel.local_memory,
        private_memory: kernel.private_memory,
        printf: kernel.printf,
        may_wait: false,
        most_operations: None,
        checks: None,
        lockstep: None,
    });
    Some((kernels.collect(), code))
}
