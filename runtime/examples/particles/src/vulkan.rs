//! What wgpu leaves to Vulkan: memory and semaphores that another API has too.

use std::os::fd::{FromRawFd, OwnedFd};

use anyhow::{Context as _, Result, ensure};
use ash::{ext, khr, vk};
use wgpu::hal::api::Vulkan;
use wgpu::hal::vulkan::CreateDeviceCallbackArgs;

use crate::sharing::Star;

pub struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub name: String,
    pub uuid: [u8; 16],
    instance: ash::Instance,
    raw: ash::Device,
    queue_family: u32,
    memory: vk::PhysicalDeviceMemoryProperties,
}

/// The device must have finished with it when it is dropped.
pub struct Semaphore {
    raw: vk::Semaphore,
    device: ash::Device,
}

impl Gpu {
    /// Opens the best adapter, with those of the extensions for sharing that it has.
    pub fn open() -> Result<Self> {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
        let fastest = wgpu::PowerPreference::HighPerformance;
        let options = wgpu::RequestAdapterOptions { power_preference: fastest, ..Default::default() };
        let adapter = pollster::block_on(instance.request_adapter(&options))?;
        // SAFETY: nothing is destroyed through it.
        let hal = unsafe { adapter.as_hal::<Vulkan>() }.context("the adapter is not Vulkan's")?;
        let add_extensions = |device: CreateDeviceCallbackArgs| {
            for name in [
                khr::external_memory_fd::NAME,
                khr::external_semaphore_fd::NAME,
                ext::external_memory_host::NAME,
            ] {
                if hal.physical_device_capabilities().supports_extension(name)
                    && !device.extensions.contains(&name)
                {
                    device.extensions.push(name);
                }
            }
        };
        let wanted = wgpu::DeviceDescriptor::default();
        let instance = hal.shared_instance().raw_instance().clone();
        let physical = hal.raw_physical_device();
        let mut identity = vk::PhysicalDeviceIDProperties::default();
        // SAFETY: the device is opened on this adapter, with what `wanted` says and extensions that it has.
        unsafe {
            let (features, limits) = (wanted.required_features, &wanted.required_limits);
            let opened = hal.open_with_callback(
                features,
                limits,
                &wanted.memory_hints,
                Some(Box::new(add_extensions)),
            )?;
            let raw = opened.device.raw_device().clone();
            let queue_family = opened.device.queue_family_index();
            let (device, queue) = adapter.create_device_from_hal(opened, &wanted)?;
            let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut identity);
            instance.get_physical_device_properties2(physical, &mut properties);
            let name = adapter.get_info().name;
            let memory = instance.get_physical_device_memory_properties(physical);
            Ok(Self { device, queue, name, uuid: identity.device_uuid, instance, raw, queue_family, memory })
        }
    }

    /// A vertex buffer in the GPU's memory, a descriptor for that memory, and the size of the whole allocation.
    pub fn export_buffer(&self, size: u64) -> Result<(wgpu::Buffer, OwnedFd, u64)> {
        let handle_type = vk::ExternalMemoryHandleTypeFlags::OPAQUE_FD;
        let (buffer, needs) = self.unbound_buffer(size, handle_type)?;
        let mut export = vk::ExportMemoryAllocateInfo::default().handle_types(handle_type);
        let allocation = vk::MemoryAllocateInfo::default()
            .allocation_size(needs.size)
            .memory_type_index(
                self.memory_type(needs.memory_type_bits, vk::MemoryPropertyFlags::DEVICE_LOCAL)?,
            )
            .push_next(&mut export);
        // SAFETY: the memory is made for the buffer and for export, and the descriptor is new.
        unsafe {
            let memory = self.raw.allocate_memory(&allocation, None)?;
            let request = vk::MemoryGetFdInfoKHR::default().memory(memory).handle_type(handle_type);
            let descriptor =
                khr::external_memory_fd::Device::new(&self.instance, &self.raw).get_memory_fd(&request)?;
            Ok((self.give_to_wgpu(buffer, memory, size, ())?, OwnedFd::from_raw_fd(descriptor), needs.size))
        }
    }

    /// A vertex buffer in the pages of one of Cruller's, which it keeps alive.
    pub fn import_pages(&self, stars: cruller::Buffer<Star>) -> Result<wgpu::Buffer> {
        // SAFETY: nothing is destroyed through it.
        let hal = unsafe { self.device.as_hal::<Vulkan>() }.context("the device is not Vulkan's")?;
        let imports_pages = hal.enabled_device_extensions().contains(&ext::external_memory_host::NAME);
        ensure!(imports_pages, "{} lacks VK_EXT_external_memory_host", self.name);

        let handle_type = vk::ExternalMemoryHandleTypeFlags::HOST_ALLOCATION_EXT;
        let pages = stars.host_pages().context("the buffer is not exportable")?;
        let size = stars.size() as u64;
        let (buffer, needs) = self.unbound_buffer(size, handle_type)?;
        let mut offers = vk::MemoryHostPointerPropertiesEXT::default();
        let ask = ext::external_memory_host::Device::new(&self.instance, &self.raw)
            .fp()
            .get_memory_host_pointer_properties_ext;
        // SAFETY: the pages are aligned for any driver.
        unsafe { ask(self.raw.handle(), handle_type, pages.as_ptr().cast(), &mut offers) }.result()?;

        let types = needs.memory_type_bits & offers.memory_type_bits;
        let mut import = vk::ImportMemoryHostPointerInfoEXT::default()
            .handle_type(handle_type)
            .host_pointer(pages.as_ptr().cast());
        let allocation = vk::MemoryAllocateInfo::default()
            .allocation_size(pages.len() as u64)
            .memory_type_index(self.memory_type(types, vk::MemoryPropertyFlags::HOST_COHERENT)?)
            .push_next(&mut import);
        // SAFETY: the memory is made for the buffer, and `stars` keeps its pages until it is freed.
        unsafe { self.give_to_wgpu(buffer, self.raw.allocate_memory(&allocation, None)?, size, stars) }
    }

    pub fn export_semaphore(&self) -> Result<(Semaphore, OwnedFd)> {
        let handle_type = vk::ExternalSemaphoreHandleTypeFlags::OPAQUE_FD;
        let mut export = vk::ExportSemaphoreCreateInfo::default().handle_types(handle_type);
        // SAFETY: the semaphore is made for export, and the descriptor is new.
        unsafe {
            let raw = self
                .raw
                .create_semaphore(&vk::SemaphoreCreateInfo::default().push_next(&mut export), None)?;
            let semaphore = Semaphore { raw, device: self.raw.clone() };
            let request = vk::SemaphoreGetFdInfoKHR::default().semaphore(raw).handle_type(handle_type);
            let descriptor = khr::external_semaphore_fd::Device::new(&self.instance, &self.raw)
                .get_semaphore_fd(&request)?;
            Ok((semaphore, OwnedFd::from_raw_fd(descriptor)))
        }
    }

    /// Has the GPU wait for `before`, take `vertices` over for `commands`, give them back, and signal `after`.
    pub fn submit_between(
        &self,
        before: &Semaphore,
        vertices: &wgpu::Buffer,
        commands: wgpu::CommandBuffer,
        after: &Semaphore,
    ) {
        let take = self.change_of_owner(vertices, vk::QUEUE_FAMILY_EXTERNAL, self.queue_family);
        let give_back = self.change_of_owner(vertices, self.queue_family, vk::QUEUE_FAMILY_EXTERNAL);
        // SAFETY: nothing is destroyed through it.
        if let Some(hal) = unsafe { self.queue.as_hal::<Vulkan>() } {
            hal.add_wait_semaphore(before.raw, None, vk::PipelineStageFlags::ALL_COMMANDS);
            hal.add_signal_semaphore(after.raw, None);
        }
        self.queue.submit([take, commands, give_back]);
    }

    fn change_of_owner(&self, buffer: &wgpu::Buffer, from: u32, to: u32) -> wgpu::CommandBuffer {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let all = vk::PipelineStageFlags::ALL_COMMANDS;
        // SAFETY: the encoder records only this barrier, for a buffer of the same device.
        unsafe {
            let barrier = vk::BufferMemoryBarrier::default()
                .buffer(buffer.as_hal::<Vulkan>().expect("the buffer is Vulkan's").raw_handle())
                .size(vk::WHOLE_SIZE)
                .src_queue_family_index(from)
                .dst_queue_family_index(to)
                .dst_access_mask(vk::AccessFlags::VERTEX_ATTRIBUTE_READ);
            encoder.as_hal_mut::<Vulkan, _, _>(|hal| {
                let commands = hal.expect("the encoder is Vulkan's").raw_handle();
                self.raw.cmd_pipeline_barrier(
                    commands,
                    all,
                    all,
                    vk::DependencyFlags::empty(),
                    &[],
                    &[barrier],
                    &[],
                );
            });
        }
        encoder.finish()
    }

    fn unbound_buffer(
        &self,
        size: u64,
        handle_type: vk::ExternalMemoryHandleTypeFlags,
    ) -> Result<(vk::Buffer, vk::MemoryRequirements)> {
        let mut external = vk::ExternalMemoryBufferCreateInfo::default().handle_types(handle_type);
        let usage = vk::BufferUsageFlags::VERTEX_BUFFER;
        let description = vk::BufferCreateInfo::default().size(size).usage(usage).push_next(&mut external);
        // SAFETY: the description is whole.
        unsafe {
            let buffer = self.raw.create_buffer(&description, None)?;
            Ok((buffer, self.raw.get_buffer_memory_requirements(buffer)))
        }
    }

    fn memory_type(&self, allowed: u32, wanted: vk::MemoryPropertyFlags) -> Result<u32> {
        let mut types = self.memory.memory_types_as_slice().iter().zip(0..);
        let found =
            types.find(|(each, index)| allowed >> index & 1 == 1 && each.property_flags.contains(wanted));
        Ok(found.with_context(|| format!("{} has no {wanted:?} memory that can be shared", self.name))?.1)
    }

    /// Binds the two. wgpu frees them once it has finished with them, and then drops `kept`.
    ///
    /// # Safety
    /// `memory` must suit `buffer`, which has `size` bytes, and nothing else may free either.
    unsafe fn give_to_wgpu(
        &self,
        buffer: vk::Buffer,
        memory: vk::DeviceMemory,
        size: u64,
        kept: impl Send + Sync + 'static,
    ) -> Result<wgpu::Buffer> {
        let usage = wgpu::BufferUsages::VERTEX;
        let description =
            wgpu::BufferDescriptor { label: Some("stars"), size, usage, mapped_at_creation: false };
        let device = self.raw.clone();
        // SAFETY: the caller's promise.
        unsafe {
            device.bind_buffer_memory(buffer, memory, 0)?;
            let free = move || {
                device.destroy_buffer(buffer, None);
                device.free_memory(memory, None);
                drop(kept);
            };
            let hal = wgpu::hal::vulkan::Buffer::from_raw_externally_owned(buffer, Box::new(free));
            Ok(self.device.create_buffer_from_hal::<Vulkan>(hal, &description))
        }
    }
}

impl Drop for Semaphore {
    fn drop(&mut self) {
        // SAFETY: its owner has waited for the device.
        unsafe { self.device.destroy_semaphore(self.raw, None) };
    }
}
