//! What every entry point does around its body: no panic gets out, and each error's reason goes to the trace and
//! to the context's callback.

use std::panic::{AssertUnwindSafe, catch_unwind};

use opencl_sys as cl;

use crate::failure::{Failure, Result, failure};
use crate::handle::{Handle, Object, ObjectKind};
use crate::pointer::Out;

/// Runs the body of a call that returns its status. `subject` is the object that the call is about.
pub fn status<S: ObjectKind>(subject: Handle<S>, body: impl FnOnce() -> Result<()>) -> i32 {
    run(subject, body).err().unwrap_or(cl::CL_SUCCESS)
}

/// Runs the body of a call that returns a value, or null with the status in `code`.
pub fn value<S: ObjectKind, T: Default>(
    subject: Handle<S>,
    code: Out<i32>,
    body: impl FnOnce() -> Result<T>,
) -> T {
    let result = run(subject, body);
    code.set(*result.as_ref().err().unwrap_or(&cl::CL_SUCCESS));
    result.unwrap_or_default()
}

/// Runs the body of a call that makes an object.
pub fn create<S: ObjectKind, T: ObjectKind>(
    subject: Handle<S>,
    code: Out<i32>,
    body: impl FnOnce() -> Result<T>,
) -> Handle<T> {
    value(subject, code, || Ok(Object::new(body()?).retained()))
}

fn run<S: ObjectKind, T, F: FnOnce() -> Result<T>>(
    subject: Handle<S>,
    body: F,
) -> std::result::Result<T, i32> {
    // Any lock may have been held by a thread that is gone, those of the trace included.
    if cruller_host::process::has_lost_threads() {
        return Err(cl::CL_OUT_OF_RESOURCES);
    }
    let result = catch_unwind(AssertUnwindSafe(body));
    let result = result
        .unwrap_or_else(|_| Err(failure!(CL_OUT_OF_RESOURCES, "Cruller panicked, which is a bug in it")));
    result.map_err(|failure| {
        catch_unwind(AssertUnwindSafe(|| report(subject, std::any::type_name::<F>(), &failure))).ok();
        failure.code
    })
}

/// `body` is the name of a closure's type. That is a path through the entry point, so it tells which call has failed.
#[cold]
fn report<S: ObjectKind>(subject: Handle<S>, body: &str, failure: &Failure) {
    let function = body.split("::").find(|part| part.starts_with("cl")).unwrap_or("OpenCL");
    let message = format!("{function}: {} (error {})", failure.reason.trim_end(), failure.code);
    match subject.get().ok().as_ref().and_then(|subject| subject.context()) {
        Some(context) => context.report(&message),
        None => crate::platform::the_platform().core.trace_error(&message),
    }
}
