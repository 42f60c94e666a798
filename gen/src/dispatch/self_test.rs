//! A kernel that a device must get right before it is trusted with anyone's data.
//!
//! It is built as Gen IR, so it needs no OpenCL compiler. It goes through what a wrong guess about the hardware
//! would most likely break: the payload, a partial thread, a divergent loop, floats, local memory across a barrier,
//! scratch space, and 64-bit addresses.

use cruller_abi::{Argument, Range};

use super::{DispatchError, Dispatcher, Driver, LaunchParameters, LoadedKernel};
use crate::ir::Signedness::Unsigned;
use crate::ir::{Address, Binary, Builder, Condition, Function, Int, Parameter, Space, Unary, Value};
use crate::{CodegenError, Mode, compile};

const GROUP_SIZE: u32 = 37;
const GROUPS: u32 = 3;

/// Each work-item sums the numbers up to its global id, and stores the sum of its mirror image in the group.
fn kernel() -> Result<Function, CodegenError> {
    let mut b = Builder::new("self_test");
    let output = Int::new(b.parameter(0, Parameter::GlobalPointer), 64);
    let (shared, own) = (b.local_variable(4 * GROUP_SIZE, 4), b.private_memory(4));
    let (local, group, size) = (b.local_id(0), b.group_id(0), b.constant(GROUP_SIZE));
    let first = b.multiply(group, size);
    let global = b.binary(Binary::Add, first, local);

    let (entry, body, after) = (b.current_block(), b.new_block(), b.new_block());
    b.jump(body);
    b.switch_to(body);
    let (number, sum, zero) = (b.phi(), b.phi(), b.constant(0));
    let term = b.unary(Unary::IntToFloat(Unsigned), number);
    let (next_number, next_sum) = (b.binary_with(Binary::Add, number, 1), b.binary(Binary::FAdd, sum, term));
    for (phi, next) in [(number, next_number), (sum, next_sum)] {
        b.export(entry, phi, zero);
        b.export(body, phi, next);
    }
    let goes_on = b.compare(Condition::Lt, Unsigned, number, global);
    b.branch(goes_on, body, after);
    b.switch_to(after);

    let element = |b: &mut Builder, space, base: &Int, index: Value| {
        let offset = Int::new([b.binary_with(Binary::ShiftLeft, index, 2), zero], 64);
        Address { space, base: b.pointer_add(space, base, &offset), offset: 0 }
    };
    let last = b.constant(GROUP_SIZE - 1);
    let mirror = b.subtract(last, local);
    let (mine, theirs) =
        (element(&mut b, Space::Local, &shared, local), element(&mut b, Space::Local, &shared, mirror));
    let (private, result) =
        (element(&mut b, Space::Private, &own, zero), element(&mut b, Space::Global, &output, global));
    b.store(&mine, &Int::new([next_sum], 32), 4, false);
    b.fence(Space::Local);
    b.barrier();
    for (from, to) in [(theirs, &private), (private.clone(), &result)] {
        let value = b.load(&from, 4, 4, false);
        b.store(to, &value, 4, false);
    }
    b.finish()
}

impl<D: Driver> Dispatcher<D> {
    pub fn self_test(&mut self) -> Result<(), DispatchError> {
        let failed =
            |reason: &dyn std::fmt::Display| DispatchError::Failed(format!("the self-test failed: {reason}"));
        let function = kernel().map_err(|error| failed(&error))?;
        let mirror = |item: u32| item - item % GROUP_SIZE + (GROUP_SIZE - 1 - item % GROUP_SIZE);
        let expected: Vec<_> =
            (0..GROUPS * GROUP_SIZE).map(|item| (0..=mirror(item)).sum::<u32>() as f32).collect();
        let range = Range {
            dimensions: 1,
            offset: [0; 3],
            global: [expected.len() as u64, 1, 1],
            local: [GROUP_SIZE, 1, 1],
        };
        for simd in [8, 16] {
            let kernel =
                compile(&function, Mode { simd, may_spill: false }).map_err(|error| failed(&error))?;
            let mut output = vec![-1f32; expected.len()];
            let args = [Argument::Buffer {
                address: output.as_mut_ptr() as u64,
                size: size_of_val(&output[..]) as u64,
            }];
            let mut launch = LaunchParameters { range: &range, args: &args, printf_buffer: &mut [] };
            // SAFETY: the one buffer outlives the call.
            unsafe { self.run(&LoadedKernel::new(kernel)?, &mut launch) }.map_err(|error| failed(&error))?;
            if output != expected {
                return Err(failed(&format!("wrong results at SIMD{simd}")));
            }
        }
        Ok(())
    }
}
