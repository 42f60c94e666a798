//! What buffers and images have in common: flags, mappings, migration and queries.

use std::collections::BTreeMap;
use std::ptr::NonNull;

use cruller::{Buffer, Image, Intent, Place};
use opencl_sys as cl;
use parking_lot::Mutex;

use crate::command::{EventOut, NewCommand, WaitList};
use crate::context::Context;
use crate::entry::status;
use crate::external::{Devices, Import};
use crate::failure::{Result, failure, require};
use crate::handle::{Handle, ObjectKind, Shared, counted};
use crate::pointer::{Properties, UserData, array};
use crate::query::{Answer, flag, handle, list, query, size, uint, ulong, unknown};
use crate::queue::Queue;

const KERNEL_ACCESS: u64 = cl::CL_MEM_READ_WRITE | cl::CL_MEM_WRITE_ONLY | cl::CL_MEM_READ_ONLY;
const HOST_ACCESS: u64 = cl::CL_MEM_HOST_WRITE_ONLY | cl::CL_MEM_HOST_READ_ONLY | cl::CL_MEM_HOST_NO_ACCESS;
const PLACEMENT: u64 = cl::CL_MEM_USE_HOST_PTR | cl::CL_MEM_ALLOC_HOST_PTR | cl::CL_MEM_COPY_HOST_PTR;

/// `cl_mem_flags` that do not contradict each other.
#[derive(Clone, Copy)]
pub struct MemoryFlags(u64);

impl MemoryFlags {
    pub fn new(bits: u64) -> Result<Self> {
        require!(
            bits & !(KERNEL_ACCESS | HOST_ACCESS | PLACEMENT) == 0,
            CL_INVALID_VALUE,
            "{bits:#x} are not memory flags"
        );
        let agree = (bits & KERNEL_ACCESS).count_ones() <= 1
            && (bits & HOST_ACCESS).count_ones() <= 1
            && (bits & cl::CL_MEM_USE_HOST_PTR == 0 || bits & PLACEMENT == cl::CL_MEM_USE_HOST_PTR);
        require!(agree, CL_INVALID_VALUE, "the memory flags {bits:#x} exclude each other");
        Ok(Self(bits))
    }

    pub fn has(self, bits: u64) -> bool {
        self.0 & bits != 0
    }

    pub fn has_placement(self) -> bool {
        self.has(PLACEMENT)
    }

    /// The flags of a part or an image of `whole`, which may forbid more but allow no more.
    pub fn within(self, whole: Self) -> Result<Self> {
        require!(
            !self.has_placement(),
            CL_INVALID_VALUE,
            "a view of a memory object takes its placement from that"
        );
        let mut bits = whole.0 & PLACEMENT;
        for (group, widest, narrowest) in
            [(KERNEL_ACCESS, cl::CL_MEM_READ_WRITE, 0), (HOST_ACCESS, 0, cl::CL_MEM_HOST_NO_ACCESS)]
        {
            let ours = self.0 & group;
            let theirs = whole.0 & group;
            let allowed = [0, theirs, narrowest].contains(&ours) || [0, widest].contains(&theirs);
            require!(allowed, CL_INVALID_VALUE, "access {ours:#x} exceeds the whole object's {theirs:#x}");
            bits |= if ours == 0 { theirs } else { ours };
        }
        Ok(Self(bits))
    }

    /// The host's pointer, which must come exactly when a flag asks for one.
    pub fn host_pointer(self, pointer: *mut u8) -> Result<Option<NonNull<u8>>> {
        let wanted = self.has(cl::CL_MEM_USE_HOST_PTR | cl::CL_MEM_COPY_HOST_PTR);
        require!(
            wanted != pointer.is_null(),
            CL_INVALID_HOST_PTR,
            "a host pointer goes with CL_MEM_USE_HOST_PTR or CL_MEM_COPY_HOST_PTR, and only with them"
        );
        Ok(NonNull::new(pointer))
    }

    /// `buffer`, as kernels may use it.
    pub fn restrict(self, buffer: Buffer<u8>) -> Buffer<u8> {
        if self.has(cl::CL_MEM_READ_ONLY) { buffer.read_only() } else { buffer }
    }
}

pub enum MemoryBody {
    Buffer(Buffer<u8>),
    Image(Image),
}

pub struct Memory {
    pub context: Shared<Context>,
    pub flags: MemoryFlags,
    pub body: MemoryBody,
    /// The object that this one is a view of, and the offset into it.
    pub whole: Option<(Shared<Memory>, usize)>,
    /// The devices that may use it, if it was made from an external handle.
    pub imported_for: Option<Devices>,
    properties: Vec<u64>,
    mappings: Mutex<Mappings>,
}

/// The mappings that are open.
#[derive(Default)]
struct Mappings {
    by_address: BTreeMap<usize, u32>,
    count: u32,
}

impl Mappings {
    fn open(&mut self, address: usize) {
        *self.by_address.entry(address).or_default() += 1;
        self.count += 1;
    }

    fn close(&mut self, address: usize) -> Result<()> {
        let open = self.by_address.remove(&address);
        let open =
            open.ok_or_else(|| failure!(CL_INVALID_VALUE, "{address:#x} is not a mapping of this object"))?;
        if open > 1 {
            self.by_address.insert(address, open - 1);
        }
        self.count -= 1;
        Ok(())
    }
}

impl ObjectKind for Memory {
    const NAME: &str = "cl_mem";
    const INVALID: i32 = cl::CL_INVALID_MEM_OBJECT;

    fn context(&self) -> Option<&Context> {
        Some(&self.context)
    }
}

impl Memory {
    pub fn new(
        context: Shared<Context>,
        flags: MemoryFlags,
        body: MemoryBody,
        whole: Option<(Shared<Self>, usize)>,
    ) -> Self {
        let memory = Self {
            context,
            flags,
            body,
            whole,
            imported_for: None,
            properties: Vec::new(),
            mappings: Mutex::default(),
        };
        if flags.has(cl::CL_MEM_ALLOC_HOST_PTR) {
            memory.bytes().pin();
        }
        memory
    }

    /// Makes an object that has a list of properties. Every property that we know is about external memory.
    pub fn with_properties(
        context: Shared<Context>,
        properties: &Properties,
        make: impl FnOnce(Shared<Context>, Option<&Import>) -> Result<Self>,
    ) -> Result<Self> {
        let (properties, import) = Import::parse(&context, properties)?;
        let memory = make(context, import.as_ref())?;
        Ok(Self { properties, imported_for: import.map(|import| import.devices), ..memory })
    }

    pub fn bytes(&self) -> &Buffer<u8> {
        match &self.body {
            MemoryBody::Buffer(buffer) => buffer,
            MemoryBody::Image(image) => image.buffer(),
        }
    }

    pub fn buffer(&self) -> Result<&Buffer<u8>> {
        match &self.body {
            MemoryBody::Buffer(buffer) => Ok(buffer),
            MemoryBody::Image(_) => {
                Err(failure!(CL_INVALID_MEM_OBJECT, "the memory object is an image, not a buffer"))
            }
        }
    }

    pub fn image(&self) -> Result<&Image> {
        match &self.body {
            MemoryBody::Image(image) => Ok(image),
            MemoryBody::Buffer(_) => {
                Err(failure!(CL_INVALID_MEM_OBJECT, "the memory object is a buffer, not an image"))
            }
        }
    }

    fn allow_host(&self, reads: bool, writes: bool) -> Result<()> {
        let forbids = |only| self.flags.has(only | cl::CL_MEM_HOST_NO_ACCESS);
        require!(
            !(reads && forbids(cl::CL_MEM_HOST_WRITE_ONLY)),
            CL_INVALID_OPERATION,
            "its flags forbid the host to read it"
        );
        require!(
            !(writes && forbids(cl::CL_MEM_HOST_READ_ONLY)),
            CL_INVALID_OPERATION,
            "its flags forbid the host to write it"
        );
        Ok(())
    }

    /// Enqueues a copy between a box of this object and one of the host.
    pub fn transfer(
        &self,
        command: &NewCommand,
        command_type: u32,
        ours: Place,
        host: Place,
        extent: [usize; 3],
    ) -> Result<()> {
        let reads = matches!(
            command_type,
            cl::CL_COMMAND_READ_BUFFER | cl::CL_COMMAND_READ_BUFFER_RECT | cl::CL_COMMAND_READ_IMAGE
        );
        self.allow_host(reads, !reads)?;
        let (from, to) = if reads { (ours, host) } else { (host, ours) };
        command.finish(command_type, command.queue.copy_box(from, to, extent)?)
    }

    /// Enqueues a map of a box of this object.
    pub fn map(
        &self,
        command: &NewCommand,
        command_type: u32,
        flags: u64,
        place: Place,
        extent: [usize; 3],
    ) -> Result<usize> {
        let intent = match flags {
            cl::CL_MAP_READ => Intent::Read,
            cl::CL_MAP_WRITE_INVALIDATE_REGION => Intent::Overwrite,
            _ if flags & !(cl::CL_MAP_READ | cl::CL_MAP_WRITE) == 0 => Intent::Modify,
            _ => return Err(failure!(CL_INVALID_VALUE, "{flags:#x} are not valid map flags")),
        };
        self.allow_host(flags & cl::CL_MAP_READ != 0, flags & !cl::CL_MAP_READ != 0)?;
        let (pointer, event) = command.queue.map(place, extent, intent)?;
        command.finish(command_type, event)?;
        self.mappings.lock().open(pointer.addr());
        Ok(pointer.expose_provenance())
    }
}

/// A box of the host's memory.
///
/// # Safety
/// As for [`Place::host`], unless `pointer` is null.
pub unsafe fn host_place(pointer: *const u8) -> Result<Place> {
    require!(!pointer.is_null(), CL_INVALID_VALUE, "the host's pointer is null");
    // SAFETY: as required above.
    Ok(unsafe { Place::host(pointer) })
}

counted!(Memory, clRetainMemObject, clReleaseMemObject);

#[unsafe(no_mangle)]
pub extern "C" fn clSetMemObjectDestructorCallback(
    memory: Handle<Memory>,
    callback: Option<extern "C" fn(usize, UserData)>,
    data: UserData,
) -> i32 {
    status(memory, || {
        let object = memory.get()?;
        let address = memory.address();
        let callback = callback.ok_or_else(|| failure!(CL_INVALID_VALUE, "the callback is null"))?;
        let context = object.context.clone();
        object.bytes().on_free(move || {
            callback(address, data);
            // The context's own destructor callbacks must come later.
            drop(context);
        });
        Ok(())
    })
}

/// A mapping is the host's own copy, which the map has already marked as the current one. So an unmap copies nothing.
/// It only takes its place in the queue, and keeps the bytes alive until then for a host that is still using them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueUnmapMemObject(
    queue: Handle<Queue>,
    memory: Handle<Memory>,
    address: usize,
    count: u32,
    waits: WaitList,
    event: EventOut,
) -> i32 {
    status(queue, || {
        // SAFETY: `count` is the length of `waits`.
        let command = unsafe { NewCommand::new(queue, count, waits, event) }?;
        let memory = command.memory(memory)?;
        memory.mappings.lock().close(address)?;
        let enqueued = command.queue.keep_alive(memory.bytes().clone());
        let event = enqueued.inspect_err(|_| memory.mappings.lock().open(address))?;
        command.finish(cl::CL_COMMAND_UNMAP_MEM_OBJECT, event)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueMigrateMemObjects(
    queue: Handle<Queue>,
    object_count: u32,
    objects: *const Handle<Memory>,
    flags: u64,
    count: u32,
    waits: WaitList,
    event: EventOut,
) -> i32 {
    status(queue, || {
        // SAFETY: each count is the length of its list.
        let (command, objects) = unsafe {
            (
                NewCommand::new(queue, count, waits, event)?,
                array(objects, object_count as usize, "list of objects")?,
            )
        };
        let buffers = objects
            .iter()
            .map(|&object| Ok(command.memory(object)?.bytes().clone()))
            .collect::<Result<_>>()?;
        let event = command.queue.migrate(buffers, migrates_to_host(flags)?)?;
        command.finish(cl::CL_COMMAND_MIGRATE_MEM_OBJECTS, event)
    })
}

/// Checks the flags of a migration, and tells whether it is to the host.
pub fn migrates_to_host(flags: u64) -> Result<bool> {
    const KNOWN: u64 = cl::CL_MIGRATE_MEM_OBJECT_HOST | cl::CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED;
    require!(flags & !KNOWN == 0, CL_INVALID_VALUE, "{flags:#x} are not migration flags");
    Ok(flags & cl::CL_MIGRATE_MEM_OBJECT_HOST != 0)
}

query!(clGetMemObjectInfo(memory: Memory) => describe);

fn describe(memory: &Shared<Memory>, name: u32) -> Result<Answer> {
    Ok(match name {
        cl::CL_MEM_TYPE => uint(match &memory.body {
            MemoryBody::Buffer(_) => cl::CL_MEM_OBJECT_BUFFER,
            MemoryBody::Image(image) => crate::image::object_type(image.shape().kind),
        }),
        cl::CL_MEM_FLAGS => ulong(memory.flags.0),
        cl::CL_MEM_SIZE => size(memory.bytes().size()),
        cl::CL_MEM_HOST_PTR if memory.flags.has(cl::CL_MEM_USE_HOST_PTR) => {
            size(memory.bytes().host_pointer().addr())
        }
        cl::CL_MEM_HOST_PTR => size(0),
        cl::CL_MEM_MAP_COUNT => uint(memory.mappings.lock().count),
        cl::CL_MEM_REFERENCE_COUNT => uint(memory.references()),
        cl::CL_MEM_CONTEXT => handle(&memory.context),
        cl::CL_MEM_ASSOCIATED_MEMOBJECT => handle(memory.whole.as_ref().map(|(whole, _)| whole)),
        cl::CL_MEM_OFFSET => size(memory.whole.as_ref().map_or(0, |&(_, offset)| offset)),
        cl::CL_MEM_USES_SVM_POINTER => {
            flag(memory.context.core.shared_memory_at(memory.bytes().host_pointer()).is_some())
        }
        cl::CL_MEM_PROPERTIES => list(&memory.properties),
        _ => return Err(unknown(name)),
    })
}
