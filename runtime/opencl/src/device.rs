//! Devices and what they advertise. What kernels may use comes from the table that the compiler reads too.

use cruller::{DeviceKind, ImageShape, ImageType};
use cruller_abi::{Capability, Language, VersionNumber};
use opencl_sys as cl;

use crate::context::Context;
use crate::entry::status;
use crate::failure::{Result, require};
use crate::handle::{Handle, ObjectKind, Shared};
use crate::platform::{self, the_platform};
use crate::pointer::Out;
use crate::query::{
    Answer, flag, handle, list, names, nothing, query, size, text, uint, ulong, unknown, versions,
};

/// The names of `cl_ext_float_atomics`, which the bindings lack.
mod float_atomics {
    pub const SINGLE: u32 = 0x4231;
    pub const DOUBLE: u32 = 0x4232;
    pub const HALF: u32 = 0x4233;
    /// In global memory, and sixteen bits up in local memory.
    pub const ADD_MIN_MAX: u64 = 0b110 << 16 | 0b110;
}

/// The names of `cl_khr_integer_dot_product`, which the bindings lack too.
mod dot_products {
    pub const CAPABILITIES: u32 = 0x1073;
    pub const ACCELERATION_OF_VECTORS: u32 = 0x1074;
    pub const ACCELERATION_OF_PACKED: u32 = 0x1075;
    pub const PACKED_AND_VECTORS: u64 = 0b11;
}

/// A random number that never changes, since every release can use the memory that another has shared.
const DRIVER_UUID: [u8; 16] = 0x4bc2_25cf_0f97_4780_96d9_d373_eff3_a074_u128.to_be_bytes();

pub struct Device {
    /// The device under the environment's settings. A context with its own settings has its own.
    pub core: cruller::Device,
    /// The place among the platform's devices.
    pub index: usize,
}

impl ObjectKind for Device {
    const NAME: &str = "cl_device_id";
    const INVALID: i32 = cl::CL_INVALID_DEVICE;

    fn context(&self) -> Option<&Context> {
        None
    }
}

impl Device {
    pub fn device_type(&self) -> u64 {
        match self.core.kind() {
            DeviceKind::Cpu => cl::CL_DEVICE_TYPE_CPU,
            DeviceKind::Gen | DeviceKind::Nvidia => cl::CL_DEVICE_TYPE_GPU,
        }
    }
}

/// Root devices are not counted, and there are no others.
#[unsafe(no_mangle)]
pub extern "C" fn clRetainDevice(device: Handle<Device>) -> i32 {
    status(device, || device.get().map(drop))
}

#[unsafe(no_mangle)]
pub extern "C" fn clReleaseDevice(device: Handle<Device>) -> i32 {
    status(device, || device.get().map(drop))
}

#[unsafe(no_mangle)]
pub extern "C" fn clRetainDeviceEXT(device: Handle<Device>) -> i32 {
    clRetainDevice(device)
}

#[unsafe(no_mangle)]
pub extern "C" fn clReleaseDeviceEXT(device: Handle<Device>) -> i32 {
    clReleaseDevice(device)
}

/// Profiling uses the host's clock on every device.
#[unsafe(no_mangle)]
pub extern "C" fn clGetDeviceAndHostTimer(
    device: Handle<Device>,
    on_device: Out<u64>,
    on_host: Out<u64>,
) -> i32 {
    status(device, || read_clock(device, &[on_device, on_host]))
}

#[unsafe(no_mangle)]
pub extern "C" fn clGetHostTimer(device: Handle<Device>, on_host: Out<u64>) -> i32 {
    status(device, || read_clock(device, &[on_host]))
}

fn read_clock(device: Handle<Device>, timestamps: &[Out<u64>]) -> Result<()> {
    device.get()?;
    require!(timestamps.iter().all(Out::is_wanted), CL_INVALID_VALUE, "a timestamp's pointer is null");
    let now = cruller::clock();
    timestamps.iter().for_each(|timestamp| timestamp.set(now));
    Ok(())
}

query!(clGetDeviceInfo(device: Device) => describe);

fn describe(device: &Shared<Device>, name: u32) -> Result<Answer> {
    let parts = [identity, execution, memory];
    parts
        .iter()
        .find_map(|part| part(device, name))
        .or_else(|| language(device, name))
        .or_else(|| crate::command_buffer::describe_device(name))
        .or_else(|| crate::sub_group::describe_device(device.core.kind(), name))
        .or_else(|| crate::external::describe(std::slice::from_ref(device), name))
        .or_else(|| absent_feature(name))
        .ok_or_else(|| unknown(name))
}

fn identity(device: &Device, name: u32) -> Option<Answer> {
    let info = device.core.info();
    Some(match name {
        cl::CL_DEVICE_TYPE => ulong(device.device_type()),
        cl::CL_DEVICE_NAME => text(&info.name),
        // Programs pick their kernels by vendor, and those for the hardware's vendor rely on that vendor's compiler.
        cl::CL_DEVICE_VENDOR => text(platform::VENDOR),
        cl::CL_DEVICE_VENDOR_ID => uint(0),
        cl::CL_DEVICE_UUID_KHR => list(&info.uuid),
        cl::CL_DRIVER_UUID_KHR => list(&DRIVER_UUID),
        // These name a device on Windows only.
        cl::CL_DEVICE_LUID_VALID_KHR => flag(false),
        cl::CL_DEVICE_LUID_KHR => list(&[0u8; cl::CL_LUID_SIZE_KHR]),
        cl::CL_DEVICE_NODE_MASK_KHR => uint(0),
        cl::CL_DEVICE_PLATFORM => handle(the_platform()),
        cl::CL_DEVICE_PROFILE => text(platform::PROFILE),
        cl::CL_DEVICE_VERSION => text(platform::VERSION),
        cl::CL_DEVICE_NUMERIC_VERSION => uint(VersionNumber::V3_1.packed()),
        cl::CL_DRIVER_VERSION => text(env!("CARGO_PKG_VERSION")),
        // No version has been passed officially, but the answer must have this form.
        cl::CL_DEVICE_LATEST_CONFORMANCE_VERSION_PASSED => text("v0000-01-01-00"),
        cl::CL_DEVICE_AVAILABLE | cl::CL_DEVICE_ENDIAN_LITTLE => flag(true),
        cl::CL_DEVICE_COMPILER_AVAILABLE | cl::CL_DEVICE_LINKER_AVAILABLE => flag(cruller::HAS_COMPILER),
        cl::CL_DEVICE_REFERENCE_COUNT => uint(1),
        _ => return None,
    })
}

fn execution(device: &Device, name: u32) -> Option<Answer> {
    let info = device.core.info();
    let lanes = |bytes: u32| uint((info.vector_bytes / bytes).clamp(1, 16));
    Some(match name {
        cl::CL_DEVICE_MAX_COMPUTE_UNITS => uint(info.compute_units),
        cl::CL_DEVICE_MAX_CLOCK_FREQUENCY => uint(info.clock_mhz),
        cl::CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS => uint(3),
        cl::CL_DEVICE_MAX_WORK_ITEM_SIZES => list(&info.max_work_item_sizes.map(|size| size as usize)),
        cl::CL_DEVICE_MAX_WORK_GROUP_SIZE => size(info.max_work_group_size as usize),
        cl::CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE => size(info.preferred_multiple as usize),
        cl::CL_DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE | cl::CL_DEVICE_NATIVE_VECTOR_WIDTH_DOUBLE
            if !info.kind.language().fp64 =>
        {
            uint(0)
        }
        // Work-items are what gets vectorised, so scalar kernels are best.
        cl::CL_DEVICE_PREFERRED_VECTOR_WIDTH_CHAR..=cl::CL_DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE
        | cl::CL_DEVICE_PREFERRED_VECTOR_WIDTH_HALF => uint(1),
        cl::CL_DEVICE_NATIVE_VECTOR_WIDTH_CHAR => lanes(1),
        cl::CL_DEVICE_NATIVE_VECTOR_WIDTH_SHORT => lanes(2),
        // Halves are computed as floats.
        cl::CL_DEVICE_NATIVE_VECTOR_WIDTH_INT
        | cl::CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT
        | cl::CL_DEVICE_NATIVE_VECTOR_WIDTH_HALF => lanes(4),
        cl::CL_DEVICE_NATIVE_VECTOR_WIDTH_LONG | cl::CL_DEVICE_NATIVE_VECTOR_WIDTH_DOUBLE => lanes(8),
        cl::CL_DEVICE_MAX_PARAMETER_SIZE => size(1024),
        cl::CL_DEVICE_EXECUTION_CAPABILITIES => ulong(cl::CL_EXEC_KERNEL),
        cl::CL_DEVICE_QUEUE_ON_HOST_PROPERTIES => ulong(crate::queue::SUPPORTED),
        cl::CL_DEVICE_PROFILING_TIMER_RESOLUTION => size(cruller_host::clock::resolution() as _),
        cl::CL_DEVICE_PRINTF_BUFFER_SIZE => size(cruller_abi::printf::BUFFER_SIZE),
        cl::CL_DEVICE_PREFERRED_INTEROP_USER_SYNC => flag(true),
        _ => return None,
    })
}

fn memory(device: &Device, name: u32) -> Option<Answer> {
    let info = device.core.info();
    let is_cpu = info.kind == DeviceKind::Cpu;
    let image_limit = |kind, axis: usize| size(ImageShape::limits(kind)[axis]);
    Some(match name {
        cl::CL_DEVICE_ADDRESS_BITS => uint(64),
        cl::CL_DEVICE_GLOBAL_MEM_SIZE => ulong(info.global_memory),
        cl::CL_DEVICE_MAX_MEM_ALLOC_SIZE => ulong(info.max_allocation()),
        cl::CL_DEVICE_GLOBAL_MEM_CACHE_TYPE => uint(cl::CL_READ_WRITE_CACHE),
        cl::CL_DEVICE_GLOBAL_MEM_CACHELINE_SIZE => {
            uint(if info.kind == DeviceKind::Nvidia { 128 } else { 64 })
        }
        cl::CL_DEVICE_GLOBAL_MEM_CACHE_SIZE => ulong(info.cache_size),
        cl::CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE => ulong(4 << 20),
        cl::CL_DEVICE_MAX_CONSTANT_ARGS | cl::CL_DEVICE_MAX_SAMPLERS => uint(16),
        cl::CL_DEVICE_LOCAL_MEM_TYPE => uint(if is_cpu { cl::CL_GLOBAL } else { cl::CL_LOCAL }),
        cl::CL_DEVICE_LOCAL_MEM_SIZE => ulong(info.local_memory),
        cl::CL_DEVICE_MEM_BASE_ADDR_ALIGN => uint(8 * cruller::BASE_ALIGNMENT as u32),
        cl::CL_DEVICE_MIN_DATA_TYPE_ALIGN_SIZE => uint(cruller::BASE_ALIGNMENT as u32),
        cl::CL_DEVICE_HOST_UNIFIED_MEMORY => flag(device.core.shares_host_memory()),
        cl::CL_DEVICE_SVM_CAPABILITIES => ulong(crate::svm::capabilities(info.sharing)),
        cl::CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE | cl::CL_DEVICE_GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE => {
            size(Language::MAX_VARIABLE_BYTES as usize)
        }
        cl::CL_DEVICE_ERROR_CORRECTION_SUPPORT => flag(false),
        cl::CL_DEVICE_IMAGE_SUPPORT => flag(true),
        cl::CL_DEVICE_MAX_READ_IMAGE_ARGS => uint(128),
        cl::CL_DEVICE_MAX_WRITE_IMAGE_ARGS | cl::CL_DEVICE_MAX_READ_WRITE_IMAGE_ARGS => uint(64),
        cl::CL_DEVICE_IMAGE2D_MAX_WIDTH => image_limit(ImageType::D2, 0),
        cl::CL_DEVICE_IMAGE2D_MAX_HEIGHT => image_limit(ImageType::D2, 1),
        cl::CL_DEVICE_IMAGE3D_MAX_WIDTH => image_limit(ImageType::D3, 0),
        cl::CL_DEVICE_IMAGE3D_MAX_HEIGHT => image_limit(ImageType::D3, 1),
        cl::CL_DEVICE_IMAGE3D_MAX_DEPTH => image_limit(ImageType::D3, 2),
        cl::CL_DEVICE_IMAGE_MAX_BUFFER_SIZE => image_limit(ImageType::D1Buffer, 0),
        cl::CL_DEVICE_IMAGE_MAX_ARRAY_SIZE => image_limit(ImageType::D2Array, 2),
        cl::CL_DEVICE_IMAGE_PITCH_ALIGNMENT | cl::CL_DEVICE_IMAGE_BASE_ADDRESS_ALIGNMENT => uint(1),
        _ => return None,
    })
}

fn language(device: &Shared<Device>, name: u32) -> Option<Answer> {
    const IEEE: u64 = cl::CL_FP_INF_NAN | cl::CL_FP_ROUND_TO_NEAREST | cl::CL_FP_FMA;
    const ATOMICS: u64 = cl::CL_DEVICE_ATOMIC_ORDER_RELAXED
        | cl::CL_DEVICE_ATOMIC_ORDER_ACQ_REL
        | cl::CL_DEVICE_ATOMIC_ORDER_SEQ_CST
        | cl::CL_DEVICE_ATOMIC_SCOPE_WORK_GROUP
        | cl::CL_DEVICE_ATOMIC_SCOPE_DEVICE
        | cl::CL_DEVICE_ATOMIC_SCOPE_ALL_DEVICES;
    let info = device.core.info();
    let language = info.kind.language();
    let extensions = || {
        language
            .extensions()
            .map(Into::into)
            .chain(crate::extension::extensions(std::slice::from_ref(device)))
    };
    let bits_if = |condition, bits| if condition { bits } else { 0 };
    Some(match name {
        cl::CL_DEVICE_EXTENSIONS => names(extensions()),
        cl::CL_DEVICE_EXTENSIONS_WITH_VERSION => versions(extensions()),
        cl::CL_DEVICE_OPENCL_C_VERSION => text(format!("OpenCL C {} Cruller", Language::DEFAULT_VERSION)),
        cl::CL_DEVICE_OPENCL_C_ALL_VERSIONS => {
            versions(Language::VERSIONS.into_iter().map(|version| Capability { name: "OpenCL C", version }))
        }
        cl::CL_DEVICE_OPENCL_C_FEATURES => versions(language.features()),
        cl::CL_DEVICE_SINGLE_FP_CONFIG => ulong(
            IEEE | bits_if(info.denormals, cl::CL_FP_DENORM)
                | bits_if(language.exact_division, cl::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT),
        ),
        cl::CL_DEVICE_HALF_FP_CONFIG => ulong(IEEE | cl::CL_FP_DENORM),
        cl::CL_DEVICE_DOUBLE_FP_CONFIG => ulong(bits_if(
            language.fp64,
            IEEE | cl::CL_FP_DENORM | cl::CL_FP_ROUND_TO_ZERO | cl::CL_FP_ROUND_TO_INF,
        )),
        cl::CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES => ulong(ATOMICS),
        cl::CL_DEVICE_ATOMIC_FENCE_CAPABILITIES => ulong(ATOMICS | cl::CL_DEVICE_ATOMIC_SCOPE_WORK_ITEM),
        float_atomics::SINGLE => ulong(float_atomics::ADD_MIN_MAX),
        float_atomics::DOUBLE => ulong(bits_if(language.double_atomics(), float_atomics::ADD_MIN_MAX)),
        float_atomics::HALF => ulong(0),
        dot_products::CAPABILITIES => ulong(dot_products::PACKED_AND_VECTORS),
        dot_products::ACCELERATION_OF_VECTORS | dot_products::ACCELERATION_OF_PACKED => {
            // One flag for each mix of signs, with and without saturation. Gen's are plain arithmetic.
            list(&[u32::from(info.kind != DeviceKind::Gen); 6])
        }
        cl::CL_DEVICE_WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT
        | cl::CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT => flag(true),
        cl::CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT => flag(language.generic_space),
        _ => return crate::spirv::describe_device(language, name),
    })
}

/// What the specification has a device answer about the optional features that it lacks.
fn absent_feature(name: u32) -> Option<Answer> {
    Some(match name {
        cl::CL_DEVICE_PARTITION_MAX_SUB_DEVICES
        | cl::CL_DEVICE_QUEUE_ON_DEVICE_PREFERRED_SIZE
        | cl::CL_DEVICE_QUEUE_ON_DEVICE_MAX_SIZE
        | cl::CL_DEVICE_MAX_ON_DEVICE_QUEUES
        | cl::CL_DEVICE_MAX_ON_DEVICE_EVENTS
        | cl::CL_DEVICE_MAX_PIPE_ARGS
        | cl::CL_DEVICE_PIPE_MAX_ACTIVE_RESERVATIONS
        | cl::CL_DEVICE_PIPE_MAX_PACKET_SIZE
        | cl::CL_DEVICE_PREFERRED_PLATFORM_ATOMIC_ALIGNMENT
        | cl::CL_DEVICE_PREFERRED_GLOBAL_ATOMIC_ALIGNMENT
        | cl::CL_DEVICE_PREFERRED_LOCAL_ATOMIC_ALIGNMENT => uint(0),
        cl::CL_DEVICE_SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS | cl::CL_DEVICE_PIPE_SUPPORT => flag(false),
        cl::CL_DEVICE_PARTITION_AFFINITY_DOMAIN
        | cl::CL_DEVICE_QUEUE_ON_DEVICE_PROPERTIES
        | cl::CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES => ulong(0),
        cl::CL_DEVICE_PARENT_DEVICE | cl::CL_DEVICE_PARTITION_PROPERTIES => size(0),
        cl::CL_DEVICE_BUILT_IN_KERNELS => text(""),
        cl::CL_DEVICE_PARTITION_TYPE | cl::CL_DEVICE_BUILT_IN_KERNELS_WITH_VERSION => nothing(),
        _ => return None,
    })
}
