//! The NVIDIA device.

mod driver;
mod gpu;
mod limits;
mod ptx;

use cruller::settings::{DeviceChoice, TierPolicy};
use cruller::{Platform, Settings};

use crate::support::{open, settings};

/// Random kernels in which NVIDIA's assembler would count a loop's turns once for the whole warp.
const PARTING_KERNELS: &str = "tests/suite/nvidia/parting";

#[test]
fn the_device_is_there_exactly_where_its_driver_is() {
    let devices = Platform::new(on_gpu(TierPolicy::Auto)).devices().len();
    assert_eq!(devices > 0, std::path::Path::new("/dev/nvidiactl").exists());
}

fn on_gpu(tier: TierPolicy) -> Settings {
    settings(tier).devices([DeviceChoice::Nvidia])
}

#[test]
#[ignore = "run by another test, since a fault ends all use of the GPU in its process"]
fn fault() {
    let context = open(on_gpu(TierPolicy::One));
    let kernel = context
        .build("kernel void stray(global int *p) { p[1L << 40] = 1; }")
        .unwrap()
        .kernel("stray")
        .unwrap();
    // SAFETY: the stray write is on the GPU, which nothing else in this process uses.
    let event = unsafe { context.queue().launch(&kernel, 1, &[&context.buffer::<i32>(1).unwrap()]) }.unwrap();
    assert!(event.wait().unwrap_err().to_string().contains("illegal memory access"));
}
