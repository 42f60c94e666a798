//! Buffers in memory of the host's that i915 cannot take as it is.

use std::ptr::NonNull;

use cruller::settings::{DeviceChoice, TierPolicy};

use super::devices::on_stand_in;
use crate::support::{open, settings};

#[test]
fn read_only_and_unaligned_host_memory_serve_as_buffers() {
    on_stand_in("host_memory::copy_a_table", &[]);
}

#[test]
#[ignore = "needs the stand-in"]
fn copy_a_table() {
    const LENGTH: usize = 5000;
    static TABLE: [u32; LENGTH] = [7; LENGTH];
    let context = open(settings(TierPolicy::One).devices([DeviceChoice::Gen]));
    let source = "kernel void copy(global uint *to, global const uint *from) { to[get_global_id(0)] += from[get_global_id(0)]; }";
    let kernel = context.build(source).unwrap().kernel("copy").unwrap();
    let mut host = vec![1u32; LENGTH + 2];
    // SAFETY: both arrays outlive their buffers, each has an element for every work-item, and the table is only read.
    unsafe {
        let from = context.buffer_in(NonNull::from(&TABLE).cast::<u32>(), LENGTH).unwrap().read_only();
        let to = context.buffer_in(NonNull::from(&mut host[1..]).cast::<u32>(), LENGTH).unwrap();
        context.queue().launch(&kernel, LENGTH, &[&to, &from]).unwrap().wait().unwrap();
    }
    assert_eq!(host, [&[1][..], &[8; LENGTH], &[1]].concat());
}
