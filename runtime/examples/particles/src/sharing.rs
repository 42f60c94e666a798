//! One buffer that is both Cruller's and wgpu's, and the turns that they take with it.

use std::os::fd::AsFd;

use anyhow::{Context as _, Result};
use cruller::{Buffer, Context, Device, DeviceKind, Event, ExternalMemory, Platform, Queue, Semaphore};

use crate::vulkan::{self, Gpu};

pub type Star = [f32; 4];

pub struct SharedStars<'a> {
    gpu: &'a Gpu,
    pub queue: Queue,
    stars: Buffer<Star>,
    vertices: wgpu::Buffer,
    /// Without them, the host waits for each side in turn.
    semaphores: Option<Semaphores>,
    has_drawn: bool,
}

/// Each is one semaphore, with Cruller's handle and Vulkan's.
struct Semaphores {
    simulated: (Semaphore, vulkan::Semaphore),
    drawn: (Semaphore, vulkan::Semaphore),
}

impl<'a> SharedStars<'a> {
    /// Simulates on the renderer's own GPU if Cruller has that, and otherwise on the CPU.
    pub fn new(gpu: &'a Gpu, platform: &Platform, len: usize) -> Result<Self> {
        let find = |suits: &dyn Fn(&Device) -> bool| platform.devices().iter().find(|device| suits(device));
        let device = find(&|device| device.imports_descriptors() && device.info().uuid == gpu.uuid)
            .or_else(|| find(&|device| device.kind() == DeviceKind::Cpu))
            .context("OCL_DEVICES offers neither the renderer's GPU nor the CPU")?;
        let context = Context::new(platform, std::slice::from_ref(device))?;
        let (stars, vertices, semaphores) = if device.imports_descriptors() {
            let (stars, vertices) = in_the_gpu(gpu, &context, len)?;
            let (simulated, drawn) = (semaphore(gpu, &context)?, semaphore(gpu, &context)?);
            (stars, vertices, Some(Semaphores { simulated, drawn }))
        } else {
            let stars = context.exportable_buffer(len)?;
            (stars.clone(), gpu.import_pages(stars)?, None)
        };
        Ok(Self { gpu, queue: context.queue(), stars, vertices, semaphores, has_drawn: false })
    }

    pub fn way(&self) -> &str {
        if self.semaphores.is_some() {
            "in the GPU's memory, ordered by semaphores"
        } else {
            "in the host's memory"
        }
    }

    /// Has `enqueue` put its kernels between the last frame's drawing and the next.
    pub fn simulate(
        &self,
        enqueue: impl FnOnce(&Queue, &Buffer<Star>) -> cruller::Result<Event>,
    ) -> Result<()> {
        match &self.semaphores {
            Some(semaphores) if self.has_drawn => _ = self.queue.wait_for(&[&semaphores.drawn.0])?,
            Some(_) => {}
            None => _ = self.gpu.device.poll(wgpu::PollType::wait_indefinitely())?,
        }
        self.queue.acquire_external(&[self.stars.bytes()])?;
        enqueue(&self.queue, &self.stars)?;
        let released = self.queue.release_external(&[self.stars.bytes()])?;
        match &self.semaphores {
            Some(semaphores) => _ = self.queue.signal(&[&semaphores.simulated.0])?,
            None => released.wait()?,
        }
        Ok(())
    }

    /// Submits what `record` makes of the vertices. It follows each [`Self::simulate`].
    pub fn draw(&mut self, record: impl FnOnce(&wgpu::Buffer) -> wgpu::CommandBuffer) {
        let commands = record(&self.vertices);
        match &self.semaphores {
            Some(Semaphores { simulated, drawn }) => {
                self.gpu.submit_between(&simulated.1, &self.vertices, commands, &drawn.1);
            }
            None => _ = self.gpu.queue.submit([commands]),
        }
        self.has_drawn = true;
    }
}

/// Neither side may be using a semaphore when it is destroyed.
impl Drop for SharedStars<'_> {
    fn drop(&mut self) {
        self.queue.finish().ok();
        self.gpu.device.poll(wgpu::PollType::wait_indefinitely()).ok();
    }
}

fn in_the_gpu(gpu: &Gpu, context: &Context, len: usize) -> Result<(Buffer<Star>, wgpu::Buffer)> {
    let (vertices, descriptor, size) = gpu.export_buffer((len * size_of::<Star>()) as u64)?;
    let memory = ExternalMemory { descriptor: descriptor.as_fd(), size, offset: 0, is_dedicated: false };
    // SAFETY: that is the allocation, and the semaphores keep wgpu away while Cruller has it.
    Ok((unsafe { context.import_buffer(&context.devices()[0], memory, len) }?, vertices))
}

fn semaphore(gpu: &Gpu, context: &Context) -> Result<(Semaphore, vulkan::Semaphore)> {
    let (exported, descriptor) = gpu.export_semaphore()?;
    Ok((context.import_semaphore(&context.devices()[0], descriptor.as_fd())?, exported))
}
