//! Turns the hooks that ask for [implicit](Implicit) arguments into parameters. From here on they are like any other, so
//! tier 2 knows a uniform launch's places to be zero, and the program's variables to be a buffer of their own.

use cruller_abi::Implicit;

use super::{Hook, hook_calls};
use crate::ir::{Builder, Function, space};

pub fn add_parameters(kernel: Function<'_>, implicit: &[Implicit]) {
    if implicit.is_empty() {
        return;
    }
    let build = Builder::new(kernel);
    let first = kernel.parameters().len();
    let hook_and_type = |arg: &Implicit| match *arg {
        Implicit::Variables { .. } => (Some(Hook::Variables), build.pointer_type(space::GLOBAL)),
        Implicit::Place(axis) => (Some(Hook::Place(axis)), build.int_type(64)),
        // The checks read these parameters directly.
        Implicit::Offset(_) | Implicit::Capacity(_) => (None, build.int_type(64)),
    };
    let (hooks, types): (Vec<_>, Vec<_>) = implicit.iter().map(hook_and_type).unzip();
    let kernel = kernel.add_parameters(&types);
    for (hook, call) in hook_calls(kernel) {
        if let Some(index) = hooks.iter().position(|&answered| answered == Some(hook)) {
            call.replace_with(kernel.parameter(first + index));
        }
    }
}
