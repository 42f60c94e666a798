//! Semaphores, and memory that a renderer shares. The examples have a real one.

use std::fs::File;
#[cfg(windows)]
use std::os::windows::io::AsHandle;
#[cfg(target_os = "linux")]
use std::os::{fd::AsFd, fd::FromRawFd, unix::fs::FileExt};

use cruller::settings::{DeviceChoice, TierPolicy};
use cruller::{Context, ErrorKind, ExternalMemory, Platform, QueueOptions};

use super::model;
use super::{Fold, context};
use crate::support::settings;

#[test]
fn semaphores_make_queues_take_turns_whichever_is_filled_first() {
    let context = context();
    let fold = Fold::new(&context);
    let queues = [context.queue(), context.queue()];
    let turns = [context.semaphore(), context.semaphore()];
    for side in [1, 0] {
        for round in 0..20 {
            queues[side].wait_for(&[&turns[side]]).unwrap();
            fold.add(&queues[side], 2 * round + side as u32);
            queues[side].signal(&[&turns[1 - side]]).unwrap();
        }
    }
    assert!(queues[0].waits_for_the_host());
    context.queue().signal(&[&turns[0]]).unwrap();
    fold.assert_is(&queues[1], 0..40);
    assert_eq!(turns.map(|turn| turn.is_signalled()), [Some(true), Some(false)]);
}

#[test]
fn a_wait_that_is_held_up_leaves_the_signal_to_one_that_is_not() {
    let context = context();
    let options = QueueOptions { out_of_order: true, ..QueueOptions::default() };
    let queue = context.queue_on(&context.devices()[0], options).unwrap();
    let semaphore = context.semaphore();
    let gate = context.user_event();
    let late = queue.after([gate.event().clone()]).wait_for(&[&semaphore]).unwrap();
    queue.signal(&[&semaphore]).unwrap();
    queue.wait_for(&[&semaphore]).unwrap().wait().unwrap();
    gate.complete();
    assert!(late.outcome().is_none());
    // Nothing can signal it any more.
    drop(semaphore);
    assert_eq!(late.wait().unwrap_err().kind(), ErrorKind::Dependency);
}

#[test]
fn an_exportable_buffer_lies_in_whole_pages_and_no_other_is_handed_over() {
    let context = context();
    for len in [1, 65_536, 1_000_001] {
        let buffer = context.exportable_buffer::<u8>(len).unwrap();
        let pages = buffer.host_pages().unwrap();
        assert_eq!(pages.cast().as_ptr(), buffer.host_pointer());
        assert!(pages.len() >= len && (pages.addr().get() | pages.len()).is_multiple_of(65_536));
    }
    let plain = context.buffer::<u8>(1).unwrap();
    assert!(plain.host_pages().is_none());
    assert_eq!(context.queue().release_external(&[plain]).err().unwrap().kind(), ErrorKind::Value);
    let stdout = std::io::stdout();
    #[cfg(target_os = "linux")]
    let descriptor = stdout.as_fd();
    #[cfg(windows)]
    let descriptor = stdout.as_handle();
    let refusal = context.import_semaphore(&context.devices()[0], descriptor).err().unwrap();
    assert_eq!(refusal.kind(), ErrorKind::Device);
}

/// What the stand-in for NVIDIA's driver takes for exported memory, and for a semaphore's counts.
#[cfg(target_os = "linux")]
fn exported(bytes: u64) -> File {
    // SAFETY: the name is a C string, and the descriptor is new.
    let file = unsafe { File::from_raw_fd(libc::memfd_create(c"exported".as_ptr(), 0)) };
    file.set_len(bytes).unwrap();
    file
}

#[cfg(target_os = "linux")]
fn words_at<const N: usize>(file: &File, offset: u64) -> [u32; N] {
    let mut words = [0; N];
    file.read_exact_at(bytemuck::cast_slice_mut(&mut words), offset).unwrap();
    words
}

/// The test plays the renderer, for frames that are simulated on the GPU and on the CPU by turns.
#[cfg(target_os = "linux")]
pub fn check_on_the_stand_in() {
    let platform =
        Platform::new(settings(TierPolicy::One).devices([DeviceChoice::Nvidia, DeviceChoice::Cpu]));
    let context = Context::new(&platform, platform.devices()).unwrap();
    let [gpu, cpu] =
        [0, 1].map(|index| context.queue_on(&platform.devices()[index], QueueOptions::default()).unwrap());
    let (memory, counts, (pipe, _)) = (exported(4096), exported(12), std::io::pipe().unwrap());
    let whole = ExternalMemory { descriptor: memory.as_fd(), size: 4096, offset: 256, is_dedicated: false };
    // SAFETY: the test touches the file only between frames.
    let import = |memory, len| unsafe { context.import_buffer::<u32>(gpu.device(), memory, len) };
    let refusal = |memory, len| import(memory, len).err().unwrap().kind();
    assert_eq!(refusal(whole, 1024), ErrorKind::BufferSize);
    assert_eq!(refusal(ExternalMemory { offset: 4, ..whole }, 1), ErrorKind::Misaligned);
    assert_eq!(refusal(ExternalMemory { descriptor: pipe.as_fd(), ..whole }, 1), ErrorKind::Value);

    let imported = import(whole, 4).unwrap();
    let pages = context.exportable_buffer::<u32>(4).unwrap();
    let semaphore = context.import_semaphore(gpu.device(), counts.as_fd()).unwrap();
    assert_eq!(cpu.signal(&[&semaphore]).err().unwrap().kind(), ErrorKind::Device);
    let mix = context.build(model::SOURCE).unwrap().kernel("mix").unwrap();
    let both = [imported.bytes(), pages.bytes()];
    let in_pages = pages.host_pointer().cast::<[u32; 4]>();
    for (queue, frame) in [&gpu, &cpu, &cpu, &gpu, &gpu].into_iter().zip(1u32..) {
        memory.write_all_at(bytemuck::cast_slice(&[frame; 4]), 256).unwrap();
        // SAFETY: the buffer has not been acquired.
        unsafe { in_pages.write([10 * frame; 4]) };
        queue.acquire_external(&both).unwrap();
        // SAFETY: each buffer has four elements.
        unsafe {
            queue.launch(&mix, 4, &[&imported, &pages, &4u32, &0u32]).unwrap();
            queue.launch(&mix, 4, &[&pages, &imported, &4u32, &0u32]).unwrap();
        }
        let released = queue.release_external(&both).unwrap();
        gpu.after([released]).signal(&[&semaphore]).unwrap();
        assert_eq!(words_at(&counts, 0), [frame], "the driver has not been given the signal");
        gpu.wait_for(&[&semaphore]).unwrap().wait().unwrap();
        assert_eq!(words_at(&counts, 0), [frame; 3]);
        // SAFETY: the buffer has been released.
        assert_eq!([words_at(&memory, 256), unsafe { in_pages.read() }], [[13 * frame; 4], [43 * frame; 4]]);
    }

    let gate = context.user_event();
    gpu.after([gate.event().clone()]).marker().unwrap();
    let held_up = gpu.signal(&[&semaphore]).unwrap();
    assert_eq!(words_at(&counts, 0), [5]);
    gate.complete();
    held_up.wait().unwrap();
    assert_eq!(words_at(&counts, 0), [6, 6]);
}
