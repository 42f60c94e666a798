//! Contexts, and the callback that hears the reason of each error.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CString, c_char, c_void};
use std::sync::Arc;

use opencl_sys as cl;
use parking_lot::Mutex;

use crate::device::Device;
use crate::engine;
use crate::entry::{status, value};
use crate::failure::{Result, failure, require};
use crate::handle::{Handle, Object, ObjectKind, Shared};
use crate::platform::{Platform, no_subject, the_platform};
use crate::pointer::{Out, Properties, UserData, array};
use crate::query::{Answer, handles, list, query, uint, unknown};

type Notify = extern "C" fn(*const c_char, *const c_void, usize, UserData);

pub struct Context {
    pub core: cruller::Context,
    /// In the order of `core`'s.
    pub devices: Vec<Shared<Device>>,
    /// One for each `clHoldPromotionsCRULLER` that has not been ended.
    pub holds: Mutex<Vec<cruller::Hold>>,
    /// What the host has allocated and not freed, by address.
    pub shared_memory: Mutex<BTreeMap<usize, cruller::SharedMemory>>,
    properties: Vec<u64>,
    notify: Option<(Notify, UserData)>,
    destructors: Mutex<Vec<Box<dyn FnOnce() + Send>>>,
}

impl ObjectKind for Context {
    const NAME: &str = "cl_context";
    const INVALID: i32 = cl::CL_INVALID_CONTEXT;

    fn context(&self) -> Option<&Context> {
        Some(self)
    }
}

impl Context {
    fn create(
        properties: &Properties,
        devices: impl FnOnce() -> Result<Vec<Shared<Device>>>,
        notify: Option<Notify>,
        data: UserData,
    ) -> Result<Handle<Self>> {
        data.require_callback(&notify)?;
        let notify = notify.map(|notify| (notify, data));
        let platform = platform_for(properties).inspect_err(|failure| tell(notify, &failure.reason))?;
        let mut devices = devices()?;
        let mut seen = BTreeSet::new();
        devices.retain(|device| seen.insert(device.index));
        let cores: Vec<_> =
            devices.iter().filter_map(|device| platform.devices().get(device.index).cloned()).collect();
        require!(
            cores.len() == devices.len(),
            CL_DEVICE_NOT_AVAILABLE,
            "a device cannot be opened a second time"
        );
        let core = cruller::Context::new(&platform, &cores)?;
        let context = Object::new(Self {
            core,
            devices,
            holds: Mutex::default(),
            shared_memory: Mutex::default(),
            properties: properties.to_vec(),
            notify,
            destructors: Mutex::default(),
        });
        if notify.is_some() {
            let weak = Arc::downgrade(&context);
            context.core.on_error(move |error| {
                if let Some(context) = weak.upgrade() {
                    tell(context.notify, &error.to_string());
                }
            });
        }
        Ok(context.retained())
    }

    /// This context's own instance of `device`.
    pub fn core_device(&self, device: &Device) -> Result<&cruller::Device> {
        let place = self.devices.iter().position(|ours| ours.index == device.index);
        let place =
            place.ok_or_else(|| failure!(CL_INVALID_DEVICE, "{:?} is not in the context", device.core))?;
        Ok(&self.core.devices()[place])
    }

    /// A host that sees a call fail may exit at once, so the callback first hears of the commands that have failed.
    pub fn report(&self, message: &str) {
        self.core.deliver_errors();
        self.core.platform().trace_error(message);
        tell(self.notify, message);
    }
}

fn tell(notify: Option<(Notify, UserData)>, message: &str) {
    if let Some((notify, data)) = notify {
        let message = CString::new(message.replace('\0', " ")).unwrap_or_default();
        notify(message.as_ptr(), std::ptr::null(), 0, data);
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        for destructor in self.destructors.get_mut().drain(..).rev() {
            destructor();
        }
    }
}

fn platform_for(properties: &Properties) -> Result<cruller::Platform> {
    let mut platform = the_platform().core.clone();
    for [name, value] in properties.pairs()? {
        match name as isize {
            cl::CL_CONTEXT_PLATFORM => {
                // SAFETY: this property's value is a handle.
                unsafe { Handle::<Platform>::from_address(value as usize) }.get()?;
            }
            cl::CL_CONTEXT_INTEROP_USER_SYNC => {
                require!(value <= 1, CL_INVALID_PROPERTY, "{value} is not a cl_bool")
            }
            engine::CONTEXT_SETTINGS => {
                // SAFETY: this property's value is a C string.
                platform = unsafe { engine::platform_with_settings(value as usize) }?
            }
            _ => return Err(failure!(CL_INVALID_PROPERTY, "{name:#x} is not a property of our contexts")),
        }
    }
    Ok(platform)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateContext(
    properties: Properties,
    count: u32,
    devices: *const Handle<Device>,
    notify: Option<Notify>,
    data: UserData,
    code: Out<i32>,
) -> Handle<Context> {
    value(no_subject(), code, || {
        // SAFETY: `count` is the length of `devices`.
        let devices = unsafe { array(devices, count as usize, "list of devices") }?;
        Context::create(&properties, || devices.iter().map(|device| device.get()).collect(), notify, data)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clCreateContextFromType(
    properties: Properties,
    types: u64,
    notify: Option<Notify>,
    data: UserData,
    code: Out<i32>,
) -> Handle<Context> {
    value(no_subject(), code, || {
        Context::create(&properties, || the_platform().devices_of_type(types), notify, data)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clRetainContext(context: Handle<Context>) -> i32 {
    status(context, || context.retain())
}

#[unsafe(no_mangle)]
pub extern "C" fn clReleaseContext(context: Handle<Context>) -> i32 {
    status(context, || {
        let context = context.get()?;
        // The host may free the callback's data next.
        context.core.deliver_errors();
        context.release()
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clSetContextDestructorCallback(
    context: Handle<Context>,
    callback: Option<extern "C" fn(usize, UserData)>,
    data: UserData,
) -> i32 {
    status(context, || {
        let object = context.get()?;
        let address = context.address();
        let callback = callback.ok_or_else(|| failure!(CL_INVALID_VALUE, "the callback is null"))?;
        object.destructors.lock().push(Box::new(move || callback(address, data)));
        Ok(())
    })
}

query!(clGetContextInfo(context: Context) => describe);

fn describe(context: &Shared<Context>, name: u32) -> Result<Answer> {
    Ok(match name {
        cl::CL_CONTEXT_REFERENCE_COUNT => uint(context.references()),
        cl::CL_CONTEXT_NUM_DEVICES => uint(context.devices.len() as u32),
        cl::CL_CONTEXT_DEVICES => handles(&context.devices),
        cl::CL_CONTEXT_PROPERTIES => list(&context.properties),
        engine::CONTEXT_PENDING_BUILDS => uint(context.core.platform().pending_builds() as u32),
        engine::CONTEXT_PENDING_PROMOTIONS => uint(context.core.platform().pending_promotions() as u32),
        _ => return Err(unknown(name)),
    })
}
