//! The one platform. It is opened by the first call, with the settings of the environment, and never closed.

use std::sync::{LazyLock, OnceLock};

use cruller_abi::VersionNumber;
use opencl_sys as cl;

use crate::context::Context;
use crate::device::Device;
use crate::entry::status;
use crate::extension::extensions;
use crate::failure::{Result, require};
use crate::handle::{Handle, Object, ObjectKind, Shared};
use crate::pointer::Out;
use crate::query::{Answer, names, text, uint, ulong, unknown, versions};

pub const VENDOR: &str = "Cruller";
pub const VERSION: &str = concat!("OpenCL 3.1 Cruller ", env!("CARGO_PKG_VERSION"));
/// Only the embedded profile may lack a compiler.
pub const PROFILE: &str = if cruller::HAS_COMPILER { "FULL_PROFILE" } else { "EMBEDDED_PROFILE" };

pub struct Platform {
    pub core: cruller::Platform,
    pub devices: Vec<Shared<Device>>,
}

impl ObjectKind for Platform {
    const NAME: &str = "cl_platform_id";
    const INVALID: i32 = cl::CL_INVALID_PLATFORM;

    fn context(&self) -> Option<&Context> {
        None
    }
}

/// The subject of a call that is about no object.
pub fn no_subject() -> Handle<Platform> {
    Handle::default()
}

static PLATFORM: OnceLock<Shared<Platform>> = OnceLock::new();

pub fn the_platform() -> &'static Shared<Platform> {
    PLATFORM.get_or_init(|| open(cruller::Settings::from_env()))
}

fn open(settings: cruller::Settings) -> Shared<Platform> {
    let core = cruller::Platform::new(settings);
    let devices = core.devices().iter().cloned().enumerate();
    let devices = devices.map(|(index, core)| Object::new(Device { core, index })).collect();
    Object::new(Platform { core, devices })
}

/// Opens the platform with the devices that displace none of the loader's other vendors. False if that leaves no device.
fn open_for_loader() -> bool {
    #[cfg(target_os = "linux")]
    let settings = crate::vendors::default_settings().with_env();
    // The loader lists the drivers of the display adapters first, so Cruller displaces none.
    #[cfg(windows)]
    let settings = cruller::Settings::from_env();
    let has_devices = !settings.devices.is_empty();
    if has_devices {
        PLATFORM.get_or_init(|| open(settings));
    }
    has_devices
}

/// Null stands for the only platform.
fn or_default(platform: Handle<Platform>) -> Result<Shared<Platform>> {
    Ok(platform.get_if_given()?.unwrap_or_else(|| the_platform().clone()))
}

impl Platform {
    pub fn devices_of_type(&self, types: u64) -> Result<Vec<Shared<Device>>> {
        const KNOWN: u64 = cl::CL_DEVICE_TYPE_DEFAULT
            | cl::CL_DEVICE_TYPE_CPU
            | cl::CL_DEVICE_TYPE_GPU
            | cl::CL_DEVICE_TYPE_ACCELERATOR
            | cl::CL_DEVICE_TYPE_CUSTOM;
        require!(types & KNOWN != 0, CL_INVALID_DEVICE_TYPE, "{types:#x} is not a device type");
        let default = |device: &Device| if device.index == 0 { cl::CL_DEVICE_TYPE_DEFAULT } else { 0 };
        let matching =
            self.devices.iter().filter(|device| types & (device.device_type() | default(device)) != 0);
        let devices: Vec<_> = matching.cloned().collect();
        require!(!devices.is_empty(), CL_DEVICE_NOT_FOUND, "no device has type {types:#x}; see OCL_DEVICES");
        Ok(devices)
    }
}

/// Hands out up to `room` of some objects, and their count.
///
/// # Safety
/// Unless it is null, `handles` must have room for `room` handles.
unsafe fn enumerate<T: ObjectKind>(
    objects: impl FnOnce() -> Result<Vec<Shared<T>>>,
    room: u32,
    handles: Out<Handle<T>>,
    count: Out<u32>,
) -> Result<()> {
    require!(room > 0 || !handles.is_wanted(), CL_INVALID_VALUE, "the list has room for no entry");
    require!(
        handles.is_wanted() || count.is_wanted(),
        CL_INVALID_VALUE,
        "neither the list nor its length is asked for"
    );
    count.set(0);
    let objects = objects()?;
    count.set(objects.len() as u32);
    // SAFETY: no more than `room` are written.
    unsafe { handles.set_all(objects.iter().take(room as usize).map(|object| object.handle())) };
    Ok(())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetPlatformIDs(
    room: u32,
    platforms: Out<Handle<Platform>>,
    count: Out<u32>,
) -> i32 {
    // SAFETY: `room` is the length of `platforms`.
    status(no_subject(), || unsafe { enumerate(|| Ok(vec![the_platform().clone()]), room, platforms, count) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clIcdGetPlatformIDsKHR(
    room: u32,
    platforms: Out<Handle<Platform>>,
    count: Out<u32>,
) -> i32 {
    static IS_OFFERED: LazyLock<bool> = LazyLock::new(|| PLATFORM.get().is_some() || open_for_loader());
    if !std::panic::catch_unwind(|| *IS_OFFERED).unwrap_or(false) {
        count.set(0);
        return cl::CL_PLATFORM_NOT_FOUND_KHR;
    }
    // SAFETY: the two have one contract.
    unsafe { clGetPlatformIDs(room, platforms, count) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetDeviceIDs(
    platform: Handle<Platform>,
    types: u64,
    room: u32,
    devices: Out<Handle<Device>>,
    count: Out<u32>,
) -> i32 {
    status(platform, || {
        let platform = or_default(platform)?;
        // SAFETY: `room` is the length of `devices`.
        unsafe { enumerate(|| platform.devices_of_type(types), room, devices, count) }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetPlatformInfo(
    platform: Handle<Platform>,
    name: u32,
    room: usize,
    value: Out<u8>,
    size: Out<usize>,
) -> i32 {
    status(platform, || {
        platform.get_if_given()?;
        // SAFETY: `room` is the size of `value`.
        unsafe { describe(name)?.give(room, value, size) }
    })
}

fn describe(name: u32) -> Result<Answer> {
    let devices = || &the_platform().devices;
    Ok(match name {
        cl::CL_PLATFORM_PROFILE => text(PROFILE),
        cl::CL_PLATFORM_VERSION => text(VERSION),
        cl::CL_PLATFORM_NUMERIC_VERSION => uint(VersionNumber::V3_1.packed()),
        cl::CL_PLATFORM_NAME | cl::CL_PLATFORM_VENDOR => text(VENDOR),
        cl::CL_PLATFORM_EXTENSIONS => names(extensions(devices())),
        cl::CL_PLATFORM_EXTENSIONS_WITH_VERSION => versions(extensions(devices())),
        cl::CL_PLATFORM_HOST_TIMER_RESOLUTION => ulong(cruller_host::clock::resolution()),
        cl::CL_PLATFORM_ICD_SUFFIX_KHR => text("CRULLER"),
        _ => crate::external::describe_platform(devices(), name).ok_or_else(|| unknown(name))?,
    })
}

/// This is a hint, and between builds the compiler holds nothing to give back.
#[unsafe(no_mangle)]
pub extern "C" fn clUnloadPlatformCompiler(platform: Handle<Platform>) -> i32 {
    status(platform, || platform.get().map(drop))
}

#[unsafe(no_mangle)]
pub extern "C" fn clUnloadCompiler() -> i32 {
    cl::CL_SUCCESS
}
