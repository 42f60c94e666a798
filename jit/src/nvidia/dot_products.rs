//! Dot products of bytes as `dp4a`, which adds a third word for nothing.

use crate::ir::{Builder, Function, Op};
use crate::kernel::{Hook, hook_calls};

pub fn lower(function: Function<'_>) {
    let build = Builder::new(function);
    for (hook, call) in hook_calls(function) {
        let Hook::DotProduct { signed } = hook else { continue };
        let [first, second] = signed.map(|is_signed| if is_signed { 's' } else { 'u' });
        let (result, addend) = match call.users()[..] {
            [sum] if sum.op() == Op::Add && sum.operand(0) != sum.operand(1) => {
                (sum, sum.operand(usize::from(sum.operand(0) == call)))
            }
            _ => (call, call.ty().zero()),
        };
        let name = format!("nvvm.idp4a.{first}.{second}");
        let operands = [call.operand(0), call.operand(1), addend];
        result.replace_with(build.before(result).intrinsic(&name, call.ty(), &operands));
        if result != call {
            call.erase();
        }
    }
}
