//! Has the driver turn PTX into a GPU's machine code.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU32, Ordering};

use cruller_abi::CompileError;
use cudarc::driver::sys::CUjit_option::{
    CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, CU_JIT_INFO_LOG_BUFFER,
    CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, CU_JIT_LOG_VERBOSE, CU_JIT_OPTIMIZATION_LEVEL,
};
use cudarc::driver::sys::CUjitInputType::CU_JIT_INPUT_PTX;
use parking_lot::RwLock;

use super::cuda;
use super::driver::Gpu;
use crate::device::DeviceError;

const LOG_SIZE: usize = 4096;

/// Each thread that is in the assembler holds this for reading, so the exit handler waits for them by writing it.
static IS_CLOSED: RwLock<bool> = RwLock::new(false);

/// The driver's optimisation level.
#[derive(Clone, Copy)]
pub enum AssemblerLevel {
    /// Unrolls no loop, which is where most of the assembler's time can go.
    Quick = 1,
    Full = 4,
}

pub struct Assembled {
    pub code: Vec<u8>,
    pub registers: Option<u32>,
    /// In bytes.
    pub spills: u32,
}

pub fn assemble(gpu: &Gpu, ptx: &[u8], level: AssemblerLevel) -> Result<Assembled, CompileError> {
    let _span = tracing::debug_span!("assemble").entered();
    let mut info = [0u8; LOG_SIZE + 1];
    let mut errors = [0u8; LOG_SIZE + 1];
    let mut input = [ptx, &[0]].concat();
    let number = std::ptr::without_provenance_mut::<c_void>;
    let options = [
        (CU_JIT_INFO_LOG_BUFFER, info.as_mut_ptr().cast()),
        (CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, number(LOG_SIZE)),
        (CU_JIT_ERROR_LOG_BUFFER, errors.as_mut_ptr().cast()),
        (CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, number(LOG_SIZE)),
        (CU_JIT_LOG_VERBOSE, number(1)),
        (CU_JIT_OPTIMIZATION_LEVEL, number(level as usize)),
    ];
    let (mut names, mut values): (Vec<_>, Vec<_>) = options.into_iter().unzip();
    // SAFETY: the options and logs outlive the link, and the code is copied before the link is destroyed.
    let link = || unsafe {
        let mut link = null_mut();
        let mut code = null_mut();
        let mut size = 0;
        cuda::cuLinkCreate_v2(names.len() as u32, names.as_mut_ptr(), values.as_mut_ptr(), &mut link)?;
        let text = input.as_mut_ptr().cast();
        let name = c"kernel".as_ptr();
        let none = null_mut();
        let linked =
            cuda::cuLinkAddData_v2(link, CU_JIT_INPUT_PTX, text, input.len(), name, 0, none, null_mut())
                .and_then(|()| cuda::cuLinkComplete(link, &mut code, &mut size))
                .map(|()| std::slice::from_raw_parts(code.cast::<u8>(), size).to_vec());
        cuda::cuLinkDestroy(link).and(linked)
    };
    let code = gpu.enter(|| {
        cuda::load_assembler();
        holding_off_exit(link)
    });
    let [info, errors] =
        [&info, &errors].map(|log| CStr::from_bytes_until_nul(log).unwrap_or_default().to_string_lossy());
    let count_of = |what| info.split_once(what)?.0.split_whitespace().next_back()?.parse().ok();
    let code = code.map_err(|error| {
        // With no complaint about the PTX, it is the GPU that lacks something.
        if errors.is_empty() {
            CompileError::Transient(error.to_string())
        } else {
            CompileError::TooLarge(format!("{error}: {errors}"))
        }
    })?;
    Ok(Assembled {
        code,
        registers: count_of(" registers"),
        spills: count_of(" bytes spill stores").unwrap_or(0),
    })
}

/// Runs `work`, which may enter the assembler. That is a library with exit handlers of its own, and it crashes if they
/// run while it works. So ours runs before them, and waits.
pub fn holding_off_exit<T>(work: impl FnOnce() -> Result<T, DeviceError>) -> Result<T, DeviceError> {
    static CALLS: AtomicU32 = AtomicU32::new(1);
    let is_closed = IS_CLOSED.read();
    if *is_closed {
        return Err(DeviceError::Lost("the process is exiting".into()));
    }
    // The assembler registers more handlers in its first few runs, and ours must be registered after them. The gaps
    // between ours double, since the C library keeps each one for good.
    if CALLS.fetch_add(1, Ordering::Relaxed).is_power_of_two() {
        cruller_host::process::at_exit(close);
    }
    work()
}

extern "C" fn close() {
    if !crate::has_lost_threads() && !*IS_CLOSED.read() {
        // A first launch that is under way may need the assembler yet.
        crate::exit::let_queues_finish();
        *IS_CLOSED.write() = true;
    }
}
