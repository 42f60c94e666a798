//! `cl_cruller_engine`, which `include/CL/cl_cruller.h` describes. This file has its settings, queries and holds.

pub mod executor;
pub mod prepared;

use std::ffi::CStr;

use crate::context::Context;
use crate::entry::status;
use crate::failure::{Result, require};
use crate::handle::Handle;
use crate::platform::the_platform;

pub const CONTEXT_SETTINGS: isize = 0x4352_0001;
pub const CONTEXT_PENDING_BUILDS: u32 = 0x4352_0002;
pub const CONTEXT_PENDING_PROMOTIONS: u32 = 0x4352_0003;
pub const KERNEL_TIER: u32 = 0x4352_0004;

/// A second platform with the first one's devices, and the settings of the text at `address`.
///
/// # Safety
/// `address` must be 0 or that of a C string.
pub unsafe fn platform_with_settings(address: usize) -> Result<cruller::Platform> {
    require!(address != 0, CL_INVALID_PROPERTY, "CL_CONTEXT_SETTINGS_CRULLER is null");
    // SAFETY: as required above.
    let text = unsafe { CStr::from_ptr(std::ptr::with_exposed_provenance(address)) };
    let inherited = the_platform().core.settings();
    let mut settings = inherited.clone();
    let errors = settings.apply_text(text.to_bytes());
    require!(errors.is_empty(), CL_INVALID_PROPERTY, "CL_CONTEXT_SETTINGS_CRULLER: {}", errors.join("; "));
    require!(
        settings.devices == inherited.devices,
        CL_INVALID_PROPERTY,
        "a context cannot change OCL_DEVICES"
    );
    Ok(cruller::Platform::new(settings))
}

#[unsafe(no_mangle)]
pub extern "C" fn clHoldPromotionsCRULLER(context: Handle<Context>, hold: u32) -> i32 {
    status(context, || {
        let context = context.get()?;
        let mut holds = context.holds.lock();
        if hold != 0 {
            holds.push(context.core.platform().hold_promotions());
        } else {
            require!(holds.pop().is_some(), CL_INVALID_OPERATION, "promotions are not being held");
        }
        Ok(())
    })
}
