//! Launches that the host runs on its own threads. A run or a new argument that succeeds adds only atomic counting to
//! what the Rust API does, so its promises hold for C too.

use parking_lot::{RwLock, RwLockReadGuard};

use crate::argument::{LiveArg, with_args};
use crate::context::Context;
use crate::entry::{create, status};
use crate::failure::{Result, failure};
use crate::handle::{Handle, ObjectKind, Shared, counted};
use crate::kernel::Kernel;
use crate::pointer::Out;
use crate::query::{Answer, query, uint, ulong, unknown};
use crate::range::NdRange;

const PARTS: u32 = 0x4352_0005;
const TIER: u32 = 0x4352_0006;
const REFERENCE_COUNT: u32 = 0x4352_0007;

pub struct PreparedLaunch {
    /// The lock is only ever tried, so no thread waits or has to be woken. It turns a host's data race into an error.
    core: RwLock<cruller::PreparedLaunch>,
    kernel: Shared<Kernel>,
    parts: u64,
}

impl ObjectKind for PreparedLaunch {
    const NAME: &str = "cl_prepared_launch_cruller";
    const INVALID: i32 = -0x4352;

    fn context(&self) -> Option<&Context> {
        self.kernel.context()
    }
}

impl PreparedLaunch {
    fn shared(&self) -> Result<RwLockReadGuard<'_, cruller::PreparedLaunch>> {
        self.core
            .try_read()
            .ok_or_else(|| failure!(CL_INVALID_OPERATION, "another thread is setting an argument"))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreatePreparedLaunchCRULLER(
    kernel: Handle<Kernel>,
    dimensions: u32,
    offset: *const usize,
    global: *const usize,
    local: *const usize,
    code: Out<i32>,
) -> Handle<PreparedLaunch> {
    create(kernel, code, || {
        let kernel = kernel.get()?;
        // SAFETY: `dimensions` is the length of each list that is given.
        let size = unsafe { NdRange::new(dimensions, [offset, global, local]) }?.work_size();
        // The arguments are copied, so that the kernel object is not locked while this waits for the compiler.
        let stored = kernel.args.lock().clone();
        let context = &kernel.program.context.core;
        let core = with_args(&kernel, &stored, |args| context.prepare_launch(&kernel.core, size, args))?;
        Ok(PreparedLaunch { parts: core.parts(), core: core.into(), kernel })
    })
}

counted!(PreparedLaunch, clRetainPreparedLaunchCRULLER, clReleasePreparedLaunchCRULLER);

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clSetPreparedLaunchArgCRULLER(
    launch: Handle<PreparedLaunch>,
    index: u32,
    size: usize,
    value: *const u8,
) -> i32 {
    status(launch, || {
        let launch = launch.get()?;
        // SAFETY: `size` is that of `value`.
        let arg = unsafe { LiveArg::new(&launch.kernel, index, size, value) }?;
        let in_use = || failure!(CL_INVALID_OPERATION, "another thread is using the launch");
        Ok(launch.core.try_write().ok_or_else(in_use)?.set_arg(index as usize, &arg)?)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clRunPreparedLaunchCRULLER(
    launch: Handle<PreparedLaunch>,
    first: u64,
    count: u64,
) -> i32 {
    status(launch, || {
        let launch = launch.get()?;
        let core = launch.shared()?;
        // SAFETY: the header asks the same of the host.
        Ok(unsafe { core.run_parts(first..first.saturating_add(count)) }?)
    })
}

query!(clGetPreparedLaunchInfoCRULLER(launch: PreparedLaunch) => describe);

fn describe(launch: &Shared<PreparedLaunch>, name: u32) -> Result<Answer> {
    Ok(match name {
        PARTS => ulong(launch.parts),
        TIER => uint(launch.shared()?.tier() as u32),
        REFERENCE_COUNT => uint(launch.references()),
        _ => return Err(unknown(name)),
    })
}
