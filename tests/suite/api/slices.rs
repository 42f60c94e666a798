//! Kernels that borrow the host's slices, and the host that borrows a buffer's.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use cruller::settings::TierPolicy;
use cruller::{Context, ErrorKind, Kernel};

use super::context;
use super::model;
use crate::support::{Programs, RUNNING_DEVICES, open, settings};

fn kernel(context: &Context, source: &str) -> Kernel {
    context.program(source).unwrap().kernel("k").unwrap()
}

/// Uses only the kernel that the stand-in for NVIDIA's driver knows.
pub fn check_scopes(context: &Context) {
    let queue = context.queue();
    let mix = context.program(model::SOURCE).unwrap().kernel("mix").unwrap();
    let terms = Vec::from_iter(0..70_000u32);
    for (start, len) in [(0, 0), (1, 1), (3, 1001), (32, 69_000)] {
        for way_out in ["return", "forget", "error", "panic"] {
            let mut sums = vec![1u32; terms.len()];
            let part = start..start + len;
            let scope = AssertUnwindSafe(|| {
                context.scope(|scope| {
                    let to = scope.borrow_mut(&mut sums[part.clone()])?;
                    let from = scope.borrow(&terms[part.clone()])?;
                    // Nothing has run by the time that the closure ends.
                    let gate = context.user_event();
                    let held = queue.after([gate.event().clone()]);
                    for by in [5u32, 6] {
                        // SAFETY: both slices have `len` elements.
                        unsafe { held.launch(&mix, len.max(1), &[&to, &from, &(len as u32), &by]) }?;
                    }
                    std::thread::spawn(move || {
                        std::thread::sleep(Duration::from_millis(5));
                        gate.complete()
                    });
                    match way_out {
                        "forget" => std::mem::forget((to, from)),
                        "error" => _ = context.buffer::<u8>(0)?,
                        "panic" => std::panic::resume_unwind(Box::new(())),
                        _ => {}
                    }
                    Ok(())
                })
            });
            let outcome = catch_unwind(scope).map(|outcome| outcome.map_err(|error| error.kind())).ok();
            let expected = if way_out == "error" { Err(ErrorKind::BufferSize) } else { Ok(()) };
            assert_eq!(outcome, (way_out != "panic").then_some(expected));
            let sum = |index: usize| {
                if part.contains(&index) { (3 + terms[index] + 5) * 3 + terms[index] + 6 } else { 1 }
            };
            assert!(sums.iter().copied().eq((0..terms.len()).map(sum)), "{part:?}, {way_out}");
        }
    }
}

pub fn check_unaligned_vectors(context: &Context) {
    let source = "kernel void k(global uint4 *to, global const uint4 *from) { to[get_global_id(0)] += from[get_global_id(0)]; }";
    let queue = context.queue();
    let add = kernel(context, source);
    let terms = [1u8; 1100];
    for start in 0..20 {
        let (mut sums, part) = ([2u8; 1100], start..start + 1024);
        let launched = context.scope(|scope| {
            let to = scope.borrow_mut(&mut sums[part.clone()])?;
            let from = scope.borrow(&terms[20 - start..][..1024])?;
            // SAFETY: both slices have 64 vectors.
            unsafe { queue.launch(&add, 64, &[&to, &from]) }
        });
        launched.unwrap();
        assert_eq!(sums, std::array::from_fn(|index| 2 + u8::from(part.contains(&index))));
    }
}

pub fn check_maps(context: &Context) {
    let queue = context.queue();
    let other = context.queue();
    let values = context.buffer::<u32>(100).unwrap();
    let kind = |outcome: cruller::Result<()>| outcome.err().map(|error| error.kind());
    queue.fill(&values, 1).unwrap();
    let mut middle = queue.map_slice_mut(&values, 40..50).unwrap();
    middle.iter_mut().for_each(|value| *value += 1);
    assert_eq!(kind(other.read_into(&values, 49, &mut [0])), Some(ErrorKind::Mapped));
    assert_eq!(kind(other.map_slice(&values, ..=40).map(drop)), Some(ErrorKind::Mapped));
    let part = values.part(32..64).unwrap();
    assert_eq!(kind(other.fill(&part, 9).unwrap().wait()), Some(ErrorKind::Mapped));
    other.write(&values, 50, &[3; 50]).unwrap();
    assert_eq!(*middle, [2; 10]);
    drop(middle);

    let expected = [&[1; 40][..], &[2; 10], &[3; 50]].concat();
    let copy = context.buffer(100).unwrap();
    let [first, second] = [&queue, &other].map(|queue| queue.map_slice(&values, ..).unwrap());
    queue.copy(&values, &copy).unwrap();
    assert_eq!([&*first, &*second, &queue.read(&copy).unwrap()], [&expected; 3]);
    drop(first);
    assert_eq!(kind(queue.write(&values, 0, &[0])), Some(ErrorKind::Mapped));
    assert_eq!(kind(queue.map_slice_mut(&values, 99..).map(drop)), Some(ErrorKind::Mapped));
    assert!(queue.map_slice_mut(&values, 7..7).unwrap().is_empty());
    drop(second);
    queue.write(&values, 0, &[0]).unwrap();
    assert_eq!(kind(queue.map_slice(&values, 1..=100).map(drop)), Some(ErrorKind::Value));

    let outliving = queue.map_slice(&copy, 99..).unwrap();
    drop((copy, queue, other));
    assert_eq!(*outliving, [3]);
}

#[test]
fn slices_get_their_results_however_a_scope_ends() {
    for (&device, tier) in RUNNING_DEVICES.iter().zip([TierPolicy::Two, TierPolicy::One]) {
        check_scopes(&open(settings(tier).devices([device])));
    }
}

#[test]
fn vectors_may_start_at_any_byte() {
    for tier in [TierPolicy::One, TierPolicy::Two] {
        for &device in RUNNING_DEVICES {
            check_unaligned_vectors(&open(settings(tier).devices([device])));
        }
    }
}

#[test]
fn the_cpu_works_in_the_slices_themselves() {
    let context = context();
    let source = "kernel void k(global ulong *out, global uchar *a, global uchar *b) { out[0] = (ulong)a, out[1] = (ulong)b; }";
    let (mut addresses, mut bytes) = ([1u64; 2], [0u8; 9]);
    let launched = context.scope(|scope| {
        let a = scope.borrow_mut(&mut bytes[1..])?;
        let b = scope.borrow_mut::<u8>(&mut [])?;
        // SAFETY: the kernel writes the two addresses.
        unsafe {
            context.queue().launch(
                &kernel(&context, source),
                1,
                &[&scope.borrow_mut(&mut addresses)?, &a, &b],
            )
        }
    });
    launched.unwrap();
    assert_eq!(addresses, [bytes[1..].as_ptr().addr() as u64, 0]);
}

#[test]
fn a_shared_slice_is_refused_to_a_kernel_that_writes_it() {
    let context = context();
    for (parameter, body, is_refused) in [
        ("global int *p", "*p = 1;", true),
        ("global const int *p", "*(global int *)p = 1;", true),
        ("global int *p", "atomic_inc(p);", true),
        ("global int *p", "*out = *p;", false),
        ("constant int *p", "*out = *p;", false),
    ] {
        let kernel = kernel(&context, &format!("kernel void k({parameter}, global int *out) {{ {body} }}"));
        let mut out = [0];
        let outcome = context.scope(|scope| {
            // SAFETY: each slice has the one element.
            unsafe {
                context.queue().launch(&kernel, 1, &[&scope.borrow(&[7])?, &scope.borrow_mut(&mut out)?])
            }
        });
        let refusal = outcome.err().map(|error| error.to_string());
        assert_eq!(refusal.is_some_and(|reason| reason.contains("may write to")), is_refused, "{body}");
        assert_eq!(out, [if is_refused { 0 } else { 7 }]);
    }
}

#[test]
fn nothing_that_outlives_a_scope_takes_its_slices() {
    let context = context();
    let kernel = kernel(&context, "kernel void k(global int *p) {}");
    let buffer = context.buffer::<i32>(1).unwrap();
    let mut frame = context.queue().command_buffer();
    // SAFETY: the kernel does nothing.
    let step = unsafe { frame.launch(&kernel, 1, &[&buffer]) }.unwrap();
    let mut prepared = context.prepare_launch(&kernel, 1, &[&buffer]).unwrap();
    let outcomes = context.scope(|scope| {
        let slice = scope.borrow(&[1])?;
        // SAFETY: as above.
        let recorded =
            unsafe { [frame.launch(&kernel, 1, &[&slice]).map(drop), frame.set_arg(step, 0, &slice)] };
        Ok([recorded, [context.prepare_launch(&kernel, 1, &[&slice]).map(drop), prepared.set_arg(0, &slice)]])
    });
    for outcome in outcomes.unwrap().into_iter().flatten() {
        assert!(outcome.unwrap_err().to_string().contains("could outlive a borrowed slice"));
    }
}

#[test]
fn a_scope_tells_of_a_launch_that_failed() {
    let context = context();
    let queue = context.queue();
    let kernel = kernel(&context, "kernel void k(global int *p) { ++*p; }");
    let mut count = [0];
    let outcome = context.scope(|scope| {
        let count = scope.borrow_mut(&mut count)?;
        let never_set = context.user_event();
        // SAFETY: there is one element, and the queue is in order.
        unsafe {
            queue.after([never_set.event().clone()]).launch(&kernel, 1, &[&count])?;
            drop(never_set);
            (0..100).try_for_each(|_| queue.launch(&kernel, 1, &[&count]).map(drop))
        }
    });
    assert_eq!((outcome.unwrap_err().kind(), count), (ErrorKind::Dependency, [100]));
}

#[test]
fn commands_keep_away_from_mapped_slices() {
    let context = context();
    check_maps(&context);

    let queue = context.queue();
    let buffer = context.buffer::<i32>(1).unwrap();
    let mapped = queue.map_slice(&buffer, ..).unwrap();
    assert_eq!(mapped.as_ptr(), buffer.host_pointer());
    // SAFETY: there is one element.
    let launched =
        unsafe { queue.launch(&kernel(&context, "kernel void k(global int *p) { ++*p; }"), 1, &[&buffer]) };
    assert_eq!((launched.unwrap().wait().unwrap_err().kind(), mapped[0]), (ErrorKind::Mapped, 0));
}

#[test]
fn a_mapped_slice_never_changes_under_another_thread_s_transfers() {
    let context = context();
    let buffer = context.buffer::<u32>(1 << 14).unwrap();
    std::thread::scope(|threads| {
        let filler = threads.spawn(|| {
            let queue = context.queue();
            (0..3000).filter(|&value| queue.fill(&buffer, value).unwrap().wait().is_ok()).count()
        });
        let queue = context.queue();
        while !filler.is_finished() {
            let mapped = queue.map_slice(&buffer, ..).unwrap();
            let first = mapped[0];
            assert!(std::hint::black_box(&mapped).iter().all(|&value| value == first));
        }
    });
}
