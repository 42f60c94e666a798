//! The NVIDIA device.

pub mod driver;
mod gpu;
mod limits;
mod ptx;

use std::sync::OnceLock;

use cruller::settings::{DeviceChoice, TierPolicy};
use cruller::{Buffer, ChannelOrder, ChannelType, Context, Format, ImageShape, Platform, Queue, Settings};

use crate::support::{Case, open, settings};

/// Random kernels in which NVIDIA's assembler would count a loop's turns once for the whole warp.
const DIVERGING_KERNELS: &str = "tests/suite/nvidia/diverging";

#[test]
fn the_device_is_there_exactly_where_its_driver_is() {
    let devices = Platform::new(on_gpu(TierPolicy::Auto)).devices().len();
    assert_eq!(devices > 0, std::path::Path::new("/dev/nvidiactl").exists());
}

/// Many look-ups in an argument of so many bytes, and in a variable.
fn tables(bytes: usize) -> Case {
    let source = format!(
        "// global: 2097152\n// args: out:i32:2097152 in:u8:{bytes}
        constant uchar steps[12] = {{3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8}};
        kernel void tables(global uint *data, constant uint *words) {{
            uint x = data[get_global_id(0)];
            for (int turn = 0; turn < 200; turn++) x = words[(x & 127) + (x >> 26) + 58] + x * 5 + steps[(x >> 9 & 7) + 4];
            data[get_global_id(0)] = x;
        }}"
    );
    Case::parse("tables", &source)
}

/// Replays a launch that filters an image whose rows are not aligned, and gives the colour that it read each time.
fn filter_changing_image(context: &Context) -> Vec<f32> {
    let source = "kernel void read(global float *out, image2d_t image) {
        const sampler_t linear = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR;
        *out = read_imagef(image, linear, (float2)(1, 1)).x;
    }";
    let format = Format { order: ChannelOrder::R, channel: ChannelType::F32 };
    let queue = context.queue();
    let image = context.image(ImageShape::d2(3, 2), format).unwrap();
    let out = context.buffer::<f32>(1).unwrap();
    let mut commands = queue.command_buffer();
    // SAFETY: the one work-item writes the one element.
    unsafe { commands.launch(&context.build(source).unwrap().kernel("read").unwrap(), 1, &[&out, &image]) }
        .unwrap();
    let replay = |turn: u8| {
        queue.write_image(&image, &[4.0 * f32::from(turn), 0.0, 0.0, 0.0, 0.0, 0.0]).unwrap();
        queue.replay(&commands).unwrap();
        queue.read(&out).unwrap()[0]
    };
    (1..=4).map(replay).collect()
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

/// Fills a buffer with sevens, which are then on the GPU and not on the host.
fn fill_on(platform: &Platform) -> (Queue, Buffer<u32>) {
    let context = Context::new(platform, platform.devices()).unwrap();
    let queue = context.queue();
    let sevens = context.buffer(2).unwrap();
    queue.fill(&sevens, 7).unwrap().wait().unwrap();
    (queue, sevens)
}

fn print((queue, buffer): &(Queue, Buffer<u32>)) {
    println!("read {:?}", queue.read(buffer).unwrap());
}

#[test]
#[ignore = "run by another test, in a process that has not started CUDA"]
fn fork_after_listing() {
    let platform = Platform::new(on_gpu(TierPolicy::One));
    let mut status = -1;
    // SAFETY: the only other thread is the harness's, which is waiting.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::_exit(
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| print(&fill_on(&platform))))
                    .is_err()
                    .into(),
            );
        }
        libc::waitpid(child, &mut status, 0);
    }
    assert_eq!(status, 0);
}

#[test]
#[ignore = "run by another test, in a process that has not started CUDA"]
fn read_at_exit() {
    static FILLED: OnceLock<(Queue, Buffer<u32>)> = OnceLock::new();
    extern "C" fn at_exit() {
        print(FILLED.wait());
    }
    // SAFETY: the function lives as long as the process. It runs after any handler that the driver adds.
    assert_eq!(unsafe { libc::atexit(at_exit) }, 0);
    let (queue, _) = FILLED.get_or_init(|| fill_on(&Platform::new(on_gpu(TierPolicy::One))));
    // A queue that will never finish must not keep the buffer on the GPU.
    let stuck = queue.context().queue();
    let gate = queue.context().user_event();
    stuck.after([gate.event().clone()]).marker().unwrap();
    std::mem::forget(gate);
}
