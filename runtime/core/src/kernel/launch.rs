//! A launch is checked and its arguments are copied when it is enqueued. Addresses are resolved when it runs, since
//! only then is it known which copy of a buffer is current.

use std::sync::Arc;

use cruller_abi::{Argument, Range};

use super::arg::Given;
use super::{Instance, printf};
use crate::device::Started;
use crate::error::ensure;
use crate::memory::Region;
use crate::queue::InFlight;
use crate::{Access, AddressSpace, ArgKind, AsArg, Event, Image, Kernel, Queue, Result, WorkSize};

/// An argument that a command owns.
enum Held {
    /// Within [`Launch::values`].
    Value(std::ops::Range<usize>),
    Buffer(Arc<Region>),
    Image(Image),
    Resolved(Argument<'static>),
}

struct Launch {
    kernel: Instance,
    range: Range,
    chosen_local: bool,
    args: Vec<Held>,
    values: Vec<u8>,
}

impl Queue {
    /// Enqueues `kernel` for every work-item of `size`. The number and types of `args` are checked.
    ///
    /// # Safety
    /// A kernel is native code with raw pointers, and is not sandboxed. With this size and these arguments it must
    /// stay within its buffers and arrays, and have no data race, with itself or with commands of other queues.
    pub unsafe fn launch(
        &self,
        kernel: &Kernel,
        size: impl Into<WorkSize>,
        args: &[&dyn AsArg],
    ) -> Result<Event> {
        self.context().require_same(&kernel.context, "kernel")?;
        let (size, device) = (size.into(), self.device());
        let kernel = kernel.on(device)?;
        let info = kernel.info();
        let (name, count) = (&info.name, info.args.len());
        ensure!(
            args.len() == count,
            ArgCount,
            "kernel {name} takes {count} arguments, but was given {}",
            args.len()
        );

        let (mut held, mut values, mut local_memory) =
            (Vec::with_capacity(count), Vec::new(), info.local_memory);
        for (index, arg) in args.iter().map(|arg| arg.as_arg()).enumerate() {
            arg.check(self.context(), info, index)?;
            held.push(match arg.given {
                Given::Value(bytes) => {
                    values.extend_from_slice(bytes);
                    Held::Value(values.len() - bytes.len()..values.len())
                }
                Given::Buffer(Some(region)) => Held::Buffer(region.clone()),
                Given::Buffer(None) => Held::Resolved(Argument::Buffer { address: 0, size: 0 }),
                Given::Local(size) => {
                    local_memory = local_memory.saturating_add(size as u64);
                    Held::Resolved(Argument::Local(size as u64))
                }
                Given::Image(image) => Held::Image(image.clone()),
                Given::Sampler(sampler) => Held::Resolved(Argument::Sampler(sampler.bits())),
            });
        }
        let most = device.info().local_memory;
        ensure!(
            local_memory <= most,
            OutOfResources,
            "{name} needs {local_memory} bytes of local memory; a group has {most}"
        );

        let Some(range) =
            size.resolve(device, info, kernel.code(), |global| kernel.local_size_for(global))?
        else {
            return self.enqueue(|| Ok(()));
        };
        let launch =
            Launch { kernel: kernel.clone(), range, chosen_local: size.local.is_none(), args: held, values };
        // SAFETY: the caller answers for the kernel.
        self.enqueue_launch(move || unsafe { launch.start() })
    }
}

impl Launch {
    /// # Safety
    /// As for [`Queue::launch`].
    unsafe fn start(self) -> Result<Option<InFlight>> {
        let Self { kernel, range, .. } = &self;
        let (device, info) = (kernel.module.device(), kernel.info());
        let _span =
            tracing::info_span!("launch", kernel = info.name, global = ?range.global, local = ?range.local)
                .entered();
        let mut args = Vec::with_capacity(self.args.len());
        for (arg, parameter) in self.args.iter().zip(&info.args) {
            let may_write = !matches!(
                parameter.kind,
                ArgKind::Pointer(AddressSpace::Constant) | ArgKind::Image(_, Access::ReadOnly)
            );
            args.push(match arg {
                Held::Value(bytes) => Argument::Value(&self.values[bytes.clone()]),
                Held::Buffer(region) => Argument::Buffer {
                    address: region.acquire_for_kernel(device, may_write)?,
                    size: region.range.len() as u64,
                },
                Held::Image(image) => Argument::Image(
                    image.descriptor(image.buffer().region.acquire_for_kernel(device, may_write)?),
                ),
                Held::Resolved(argument) => *argument,
            });
        }
        if let Some(recorder) = &device.shared.recorder {
            recorder.note(&kernel.module, kernel.index, range, self.chosen_local, &args);
        }
        // SAFETY: the arguments have been checked against the parameters, and `self` keeps their memory alive.
        let records = match unsafe { kernel.code().start(range, &args) }? {
            Started::Done(records) => records,
            Started::InFlight(wait) => {
                return Ok(Some(Box::new(move || {
                    let _kept_until_it_ends = self;
                    Ok(wait()?)
                })));
            }
        };
        if !records.is_empty() {
            printf::print(&printf::format(&info.printf, &records, |address| self.string_at(address, &args)));
        }
        Ok(None)
    }

    /// The string that a kernel has at `address`, if that lies in one of its buffers.
    fn string_at(&self, address: u64, args: &[Argument]) -> Option<Vec<u8>> {
        self.args.iter().zip(args).find_map(|pair| {
            let (Held::Buffer(region), &Argument::Buffer { address: start, size }) = pair else {
                return None;
            };
            let rest = address.checked_sub(start).filter(|&offset| offset < size)? as usize..size as usize;
            region.acquire(None, rest.clone(), crate::Intent::Read).ok()?;
            // SAFETY: the bytes lie in the buffer, and the launch that could write them has ended.
            let bytes =
                unsafe { std::slice::from_raw_parts(region.host_pointer().add(rest.start), rest.len()) };
            Some(bytes.iter().copied().take_while(|&byte| byte != 0).collect())
        })
    }
}
