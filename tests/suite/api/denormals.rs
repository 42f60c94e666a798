//! `-cl-denorms-are-zero` stays with the kernels that were built with it.

use cruller::{Context, Program, Source};

use super::context;
use super::stored::as_if_of_another_release;
use crate::support::Programs;

const FLUSH: &str = "-cl-denorms-are-zero";
const HALVE: &str = "kernel void halve(global float *values) { values[get_global_id(0)] *= 0.5f; }";

fn flushes(context: &Context, program: &Program) -> bool {
    let queue = context.queue();
    let values = context.buffer_from(&vec![f32::MIN_POSITIVE; 1 << 16]).unwrap();
    // SAFETY: the buffer has an element for each work-item.
    unsafe { queue.launch(&program.kernel("halve").unwrap(), values.len(), &[&values]) }.unwrap();
    let halves = queue.read(&values).unwrap();
    assert!(halves.iter().all(|&half| half == halves[0]));
    halves[0] == 0.0
}

#[test]
fn other_kernels_on_the_same_threads_keep_their_denormals() {
    let context = context();
    for options in [FLUSH, "", FLUSH, ""] {
        let program = context.program(Source::new(HALVE).options(options)).unwrap();
        assert_eq!(flushes(&context, &program), options == FLUSH);
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs the compiler")]
fn a_compile_or_a_link_may_ask_for_flushing_and_a_binary_keeps_it() {
    let context = context();
    let device = &context.devices()[0];
    for options @ [compiled_with, linked_with] in [["", ""], [FLUSH, ""], ["", FLUSH]] {
        let object = device.compile(&Source::new(HALVE).options(compiled_with)).unwrap();
        let module = device.link(&[object], linked_with.as_bytes()).unwrap();
        let binary = module.binary().unwrap().to_vec();
        let linked = Program::new(&context, vec![module]);
        for program in [linked, context.load(&binary), context.load(&as_if_of_another_release(&binary))] {
            assert_eq!(flushes(&context, &program.unwrap()), options.contains(&FLUSH), "{options:?}");
        }
    }
}
