//! The one copy of a program's `global` variables on a device, which all its kernels and tiers share.

use super::{Kernel, KernelInstance};
use crate::{Buffer, Context, KernelInfo, Module, QueueOptions, Result};

/// The first call gives the variables their first values, and waits for that.
pub(super) fn of(context: &Context, module: &Module) -> Result<Option<Buffer<u8>>> {
    let Some(bytes) = module.variable_bytes() else { return Ok(None) };
    let mut variables = module.variables().lock();
    if variables.is_none() {
        let buffer = context.buffer(bytes as usize)?;
        let kernels = module.compiled_kernels();
        if let Some(index) = kernels.iter().position(|kernel| kernel.name == KernelInfo::INITIALISER) {
            let instances = [KernelInstance::new(module, index, Some(buffer.clone()))].into();
            let initialiser = Kernel { context: context.clone(), instances };
            let queue = context.queue_on(module.device(), QueueOptions::default())?;
            // SAFETY: it writes only the buffer, which nothing else has yet.
            unsafe { queue.launch(&initialiser, 1, &[]) }?.wait()?;
        }
        *variables = Some(buffer);
    }
    Ok(variables.clone())
}
