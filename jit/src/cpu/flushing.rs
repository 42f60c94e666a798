//! Runs a kernel with the processor's flush-to-zero and denormals-are-zero modes, and restores the caller's.
//!
//! LLVM does not know that arithmetic depends on the modes, and would move it past the switch. So the switch is in a
//! function of its own, which calls the kernel.

use crate::ir::{Builder, Function};

/// The two bits of MXCSR.
const FLUSHING: i64 = 0x8040;

/// The new function takes the name of `entry`. Nothing may inline after this.
pub fn wrap(entry: Function<'_>) {
    let name = entry.name().into_owned();
    entry.as_value().clear_name();
    entry.as_value().set_exported(false);
    let outer = entry.sibling(&name, entry.as_value().held_type());
    outer.add_attribute("nounwind");

    let build = Builder::new(outer);
    build.at_end(outer.append_block());
    let [callers, ours] = [(); 2].map(|()| build.variable(build.int_type(32)));
    let control = |name, place| build.intrinsic(name, build.void_type(), &[place]);
    control("x86.sse.stmxcsr", callers);
    build.store(build.or(build.load(build.int_type(32), callers), build.i32(FLUSHING)), ours);
    control("x86.sse.ldmxcsr", ours);
    build.call(entry, &outer.parameters());
    control("x86.sse.ldmxcsr", callers);
    build.ret();
}
