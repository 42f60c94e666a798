//! Buffers, boxes of bytes, and the check of arguments.

use cruller::{AsArg, BASE_ALIGNMENT, ErrorKind, Local};

use super::context;
use crate::support::Programs;

#[test]
fn new_buffers_are_zeroed_and_aligned_though_memory_is_reused() {
    let context = context();
    let queue = context.queue();
    for len in [1, 1, 1000, 1000, 300_000, 300_000, 5 << 20, 5 << 20] {
        let buffer = context.buffer::<u8>(len).unwrap();
        assert!(buffer.host_pointer().addr().is_multiple_of(BASE_ALIGNMENT));
        assert!(queue.read(&buffer).unwrap() == vec![0; len]);
        queue.fill(&buffer, 0xff).unwrap();
        assert!(queue.read(&buffer).unwrap() == vec![0xff; len]);
    }
}

#[test]
fn a_copy_within_a_buffer_is_refused_exactly_when_it_leaves_it_or_overlaps() {
    const SIZE: usize = 250;
    let context = context();
    let mut random = fastrand::Rng::with_seed(2);
    let queue = context.queue();
    let mut model = Vec::from_iter(0..SIZE as u8);
    let buffer = context.buffer_from(&model).unwrap();
    let mut outcomes = std::collections::BTreeSet::new();
    for _ in 0..3000 {
        let extent @ [width, rows, slices] = [random.usize(1..6), random.usize(1..4), random.usize(1..4)];
        let [(from, from_bytes), (to, to_bytes)] = [(); 2].map(|()| {
            let start = random.usize(..SIZE);
            let row = width + random.usize(..8);
            let slice = row * rows + random.usize(..8);
            let bytes = (0..slices * rows * width)
                .map(|n| start + n / (rows * width) * slice + n / width % rows * row + n % width);
            (buffer.at(start).pitches(row, slice), Vec::from_iter(bytes))
        });
        let expected = if from_bytes.iter().chain(&to_bytes).any(|&byte| byte >= SIZE) {
            Some(ErrorKind::Value)
        } else if from_bytes.iter().any(|byte| to_bytes.contains(byte)) {
            Some(ErrorKind::Overlap)
        } else {
            None
        };
        assert_eq!(queue.copy_box(from, to, extent).err().map(|error| error.kind()), expected);
        if expected.is_none() {
            from_bytes.iter().zip(&to_bytes).for_each(|(&from, &to)| model[to] = model[from]);
        }
        assert_eq!(queue.read(&buffer).unwrap(), model);
        outcomes.insert(format!("{expected:?}"));
    }
    assert_eq!(outcomes.len(), 3);
}

#[test]
fn a_wrong_argument_is_named() {
    let (context, other) = (context(), context());
    let kernel =
        context.program("kernel void k(global float4 *points, uint count) {}").unwrap().kernel("k").unwrap();
    let floats = context.buffer::<f32>(4).unwrap();
    let ints = context.buffer::<i32>(4).unwrap();
    let launch = |args: &[&dyn AsArg]| {
        // SAFETY: the kernel does nothing.
        unsafe { context.queue().launch(&kernel, 1, args) }.err().map(|error| error.to_string())
    };
    assert_eq!(launch(&[&floats, &1i32]), None);
    for (args, reason) in [
        (&[&floats as &dyn AsArg][..], "kernel k takes 2 arguments, but was given 1"),
        (&[&ints, &1u32], "argument 0 of k is `float4* points`, but was given i32"),
        (&[&floats, &1.0f32], "argument 1 of k is `uint count`, but was given f32"),
        (&[&floats, &1usize], "argument 1 of k is `uint count`, but was given 8 bytes in place of 4"),
        (&[&Local(16), &1u32], "argument 0 of k is `float4* points`, but was given local memory"),
        (&[&other.buffer::<f32>(4).unwrap(), &1u32], "the buffer belongs to another context"),
    ] {
        assert_eq!(launch(args).as_deref(), Some(reason));
    }
}
