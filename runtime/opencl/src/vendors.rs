//! What Cruller offers to a loader that has found it among other vendors.
//!
//! Most programs take the first platform, so merely installing Cruller must not displace a vendor that has a GPU.
//! ocl-icd loads every vendor, and sorts them by their number of GPUs: with none, Cruller comes after those that
//! have one. Khronos's loader takes them one by one in the folder's order, so there Cruller may have to stay out.

use std::ffi::{OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use cruller::Settings;
use cruller::settings::DeviceChoice;
use libloading::os::unix::{Library, RTLD_LAZY};
use opencl_sys as cl;
use opencl_sys::cl_icd::cl_icd_dispatch;

/// The settings that hold unless the environment says otherwise.
pub fn default_settings() -> Settings {
    let settings = Settings::default();
    if is_asked_for() {
        return settings;
    }
    let vendors: Vec<_> = registered().iter().filter_map(|name| Vendor::load(name.as_ref())).collect();
    let Some(own_place) = vendors.iter().position(|vendor| is_cruller(&vendor.library)) else {
        return settings;
    };
    let is_sorted = std::env::var_os("OCL_ICD_PLATFORM_SORT").is_none_or(|order| order != "none");
    let gpu_vendors: Vec<_> = vendors.iter().enumerate().filter(|(_, vendor)| vendor.has_gpu()).collect();
    // A later vendor that is loaded already shows that the loader sorts.
    let would_be_displaced =
        |&(place, vendor): &(usize, &Vendor)| place > own_place && !(vendor.was_loaded && is_sorted);
    if gpu_vendors.iter().any(would_be_displaced) {
        settings.devices([])
    } else if gpu_vendors.is_empty() {
        settings
    } else {
        settings.devices([DeviceChoice::Cpu])
    }
}

/// Whether the program links Cruller itself, or names it to Khronos's loader.
fn is_asked_for() -> bool {
    let named = std::env::var_os("OCL_ICD_FILENAMES").unwrap_or_default();
    let loaded = std::env::split_paths(&named).filter_map(|name| open(name.as_ref(), libc::RTLD_NOLOAD));
    loaded.chain([Library::this()]).any(|library| is_cruller(&library))
}

/// The libraries that the loader's folder names, in its order. There are none if `OCL_ICD_VENDORS` names one vendor.
fn registered() -> Vec<PathBuf> {
    let mut chosen = ["OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH"].into_iter().filter_map(std::env::var_os);
    let folder = chosen.find(|path| !path.is_empty()).unwrap_or("/etc/OpenCL/vendors".into());
    let files = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|file| file.path());
    let texts = files.filter(|file| file.extension() == Some("icd".as_ref())).flat_map(std::fs::read);
    texts.map(|text| OsStr::from_bytes(text.trim_ascii_end()).into()).collect()
}

fn open(name: &OsStr, flags: i32) -> Option<Library> {
    // An empty name would mean the program.
    if name.is_empty() {
        return None;
    }
    // SAFETY: these are the libraries that the loader itself loads.
    unsafe { Library::open(Some(name), RTLD_LAZY | flags) }.ok()
}

fn is_cruller(library: &Library) -> bool {
    // SAFETY: the symbol is not used.
    unsafe { library.get::<*const c_void>(b"clHoldPromotionsCRULLER\0") }.is_ok()
}

struct Vendor {
    library: Library,
    /// Whether the loader had got to it before it called Cruller.
    was_loaded: bool,
}

/// Under `cl_khr_icd`, a platform starts with a pointer to its table of functions.
type PlatformId = *mut &'static cl_icd_dispatch;

impl Vendor {
    fn load(name: &OsStr) -> Option<Self> {
        let was_loaded = open(name, libc::RTLD_NOLOAD).is_some();
        // A driver that has been asked for its devices may have threads, so it is never unloaded.
        Some(Self { library: open(name, libc::RTLD_NODELETE)?, was_loaded })
    }

    /// Makes the calls that ocl-icd makes to sort the vendors.
    fn has_gpu(&self) -> bool {
        self.platforms().unwrap_or_default().into_iter().any(|platform| {
            let mut count = 0;
            // SAFETY: the platform is the vendor's own, and only the count is asked for.
            let status = unsafe {
                (*platform).clGetDeviceIDs.map(|list| {
                    list(platform.cast(), cl::CL_DEVICE_TYPE_GPU, 0, std::ptr::null_mut(), &mut count)
                })
            };
            status == Some(cl::CL_SUCCESS) && count > 0
        })
    }

    fn platforms(&self) -> Option<Vec<PlatformId>> {
        type List = unsafe extern "C" fn(u32, *mut PlatformId, *mut u32) -> i32;
        type Find = unsafe extern "C" fn(*const std::ffi::c_char) -> Option<List>;
        if is_cruller(&self.library) {
            return None;
        }
        // SAFETY: `cl_khr_icd` gives the two functions these types, and the list has room for `count` platforms.
        unsafe {
            let name = c"clIcdGetPlatformIDsKHR";
            let find = self.library.get::<Find>(b"clGetExtensionFunctionAddress\0").ok()?;
            let list =
                find(name.as_ptr()).or_else(|| Some(*self.library.get(name.to_bytes_with_nul()).ok()?))?;
            let mut count = 0;
            if list(0, std::ptr::null_mut(), &mut count) != cl::CL_SUCCESS {
                return None;
            }
            let mut platforms = vec![std::ptr::null_mut(); count as usize];
            (list(count, platforms.as_mut_ptr(), std::ptr::null_mut()) == cl::CL_SUCCESS).then_some(platforms)
        }
    }
}
