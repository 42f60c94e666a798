//! Intel's Gen12LP GPUs, and their simulator. The two differ only in the driver under their dispatcher.

mod backend;

use std::sync::Arc;

use cruller_abi::{Argument, DeviceKind, Range};
use cruller_gen::dispatch::{DispatchError, Dispatcher, Driver, I915, LaunchParameters};
use cruller_gen::{MAX_GROUP_SIZE, MAX_LOCAL_MEMORY};
use parking_lot::Mutex;
use serde_bytes::ByteBuf;

use self::backend::GenBackend;
use super::printf_buffer::PrintfBuffer;
use super::tiered::{Backend, TieredKernel};
use super::{
    BuiltProgram, DeviceError, DeviceImpl, DeviceInfo, DeviceKernel, ExpectedTime, Export, KernelLimits,
    Services, Tiering, Turn,
};
use crate::Sharing;

/// The widest thread.
const PREFERRED_MULTIPLE: u32 = 16;

pub(crate) struct Gen<D> {
    info: DeviceInfo,
    services: Arc<Services>,
    backend: Arc<GenBackend>,
    /// Launches run one at a time.
    dispatcher: Arc<Mutex<Dispatcher<D>>>,
}

impl From<DispatchError> for DeviceError {
    fn from(error: DispatchError) -> Self {
        match error {
            DispatchError::OutOfResources(reason) => Self::OutOfResources(reason),
            DispatchError::Failed(reason) => Self::Lost(reason),
        }
    }
}

/// The machine's Gen12LP, once it has passed a self-test.
pub(crate) fn hardware(services: &Arc<Services>) -> Result<Arc<dyn DeviceImpl>, DeviceError> {
    let driver = I915::open()?;
    let name = format!("Intel Gen12 graphics [{:#06x}]", driver.device_id());
    let mut dispatcher = Dispatcher::new(driver)?;
    dispatcher.self_test()?;
    Ok(Arc::new(Gen::new(name, dispatcher, services)))
}

#[cfg(has = "gen-sim")]
pub(crate) fn simulator(services: &Arc<Services>) -> Result<Arc<dyn DeviceImpl>, DeviceError> {
    let driver = cruller_gen::dispatch::Simulated::default();
    Ok(Arc::new(Gen::new("Gen12 simulator".into(), Dispatcher::new(driver)?, services)))
}

impl<D: Driver> Gen<D> {
    fn new(name: String, dispatcher: Dispatcher<D>, services: &Arc<Services>) -> Self {
        let info = DeviceInfo {
            uuid: super::uuid_of(&name),
            name,
            kind: DeviceKind::Gen,
            compute_units: dispatcher.driver().execution_units(),
            clock_mhz: 0,
            max_work_group_size: MAX_GROUP_SIZE,
            max_work_item_sizes: [MAX_GROUP_SIZE; 3],
            preferred_multiple: PREFERRED_MULTIPLE,
            vector_bytes: 4,
            global_memory: cruller_host::memory::usable() / 2,
            cache_size: 1920 << 10,
            local_memory: MAX_LOCAL_MEMORY.into(),
            denormals: true,
            sharing: Sharing::None,
        };
        let backend = Arc::new(GenBackend::new(services.settings.simd_width.lanes()));
        Self { info, services: services.clone(), backend, dispatcher: Arc::new(Mutex::new(dispatcher)) }
    }
}

impl<D: Driver + 'static> DeviceImpl for Gen<D> {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn load(&self, program: &Arc<BuiltProgram>, kernel: usize) -> Arc<dyn DeviceKernel> {
        let code = TieredKernel::new(self.backend.clone(), &self.services, program, kernel);
        Arc::new(GenKernel { code, backend: self.backend.clone(), dispatcher: self.dispatcher.clone() })
    }

    fn targets(&self) -> Vec<String> {
        vec!["intel/gen12lp".into()]
    }

    fn check_finished(&self, code: &[u8]) -> Result<(), DeviceError> {
        self.backend.read_finished(code).map(drop).map_err(DeviceError::Compile)
    }
}

struct GenKernel<D> {
    code: TieredKernel<GenBackend>,
    backend: Arc<GenBackend>,
    dispatcher: Arc<Mutex<Dispatcher<D>>>,
}

impl<D: Driver + 'static> DeviceKernel for GenKernel<D> {
    fn limits(&self) -> KernelLimits {
        KernelLimits { max_work_group_size: MAX_GROUP_SIZE, preferred_multiple: PREFERRED_MULTIPLE }
    }

    /// The group of at most 256 that leaves the fewest channels idle; then the largest; then the one with the longest
    /// rows.
    fn choose_local_size(&self, global: [u64; 3]) -> [u32; 3] {
        let merit =
            |&[x, y, _]: &[u32; 3]| (1024 * x * y / (x * y).next_multiple_of(PREFERRED_MULTIPLE), x * y, x);
        super::dividing_shapes(global, 256).max_by_key(merit).unwrap_or([1; 3])
    }

    unsafe fn run(&self, range: &Range, args: &[Argument<'_>], turn: &Turn) -> Result<Vec<u8>, DeviceError> {
        turn.may_block()?;
        let info = self.code.info();
        let run = self.code.start(range, args, turn)?;
        (turn.begin)(ExpectedTime::Long);
        let _span =
            tracing::info_span!("run", kernel = info.name, tier = run.version().tier() as u8).entered();
        let mut printed = PrintfBuffer::for_kernel(info)?;
        let mut launch = LaunchParameters { range, args, printf_buffer: printed.bytes() };
        // SAFETY: the caller keeps the arguments valid.
        unsafe { self.dispatcher.lock().run(&run.version().code, &mut launch) }?;
        run.finish(range.work_items());
        Ok(printed.records())
    }

    fn tiering(&self) -> &dyn Tiering {
        &self.code
    }

    fn export(&self, which: Export) -> Result<Vec<u8>, DeviceError> {
        self.code.general_code(which, self.backend.clone(), ByteBuf::into_vec)
    }
}
