//! A launch is checked and its arguments are copied when it is made. Addresses are resolved when it starts, since
//! only then is it known which copy of a buffer is current.

use std::cell::OnceCell;
use std::sync::Arc;

use cruller_abi::checks::FaultRecord;
use cruller_abi::{Argument, Implicit, Range, USUAL_ARGS};
use smallvec::SmallVec;

use super::arg::GivenArg;
use super::{KernelInstance, printf};
use crate::command::{Command, Operation};
use crate::device::{self, DeviceError, Turn, Work};
use crate::error::ensure;
use crate::memory::{BufferRegion, LoanTerms, Pointer, Residence, Use};
use crate::{
    Arg, AsArg, Context, Device, Error, ErrorKind, Event, Image, Intent, Kernel, Queue, Result, WorkSize,
    output,
};

/// An argument that a launch owns.
#[derive(Clone)]
enum OwnedArg {
    /// Within [`Launch::values`].
    Value(std::ops::Range<u32>),
    Buffer(Option<Arc<BufferRegion>>),
    Image(Box<Image>),
    Local(u64),
    Sampler(u32),
    Pointer(Pointer),
    /// The implicit argument that tells a part of a launch where it lies along this axis.
    Place(usize),
    /// An implicit argument that tells a checked kernel the bounds of another.
    Bound(u64),
}

pub(super) type Arguments<'a> = SmallVec<[Argument<'a>; USUAL_ARGS]>;

#[derive(Clone)]
pub(crate) struct Launch {
    pub(super) kernel: Arc<KernelInstance>,
    /// `None` if there is no work-item.
    pub(super) range: Option<Range>,
    is_local_chosen: bool,
    args: SmallVec<[OwnedArg; 6]>,
    values: SmallVec<[u8; 32]>,
}

impl Queue {
    /// Enqueues `kernel` for every work-item of `size`. The number and types of `args` are checked.
    ///
    /// # Safety
    /// A kernel is native code with raw pointers, and is not sandboxed. With this size and these arguments it must
    /// stay within its buffers and arrays, and have no data race, with itself or with commands that are not ordered
    /// before or after it. A [checked](crate::Settings::check) kernel fails instead of making an access that it knows
    /// to be out of bounds.
    pub unsafe fn launch(
        &self,
        kernel: &Kernel,
        size: impl Into<WorkSize>,
        args: &[&dyn AsArg],
    ) -> Result<Event> {
        let mut borrowed = SmallVec::<[_; 4]>::new();
        let launch = Launch::borrowing(self.context(), self.device(), kernel, size.into(), args, |terms| {
            borrowed.push(terms);
            Ok(())
        })?;
        let event = self.enqueue(Command::Operation(Operation::Launch(launch)))?;
        borrowed.into_iter().for_each(|terms| terms.note(&event));
        Ok(event)
    }
}

impl OwnedArg {
    /// A plain value is stored in `values` at `offset`: over its old bytes, or at the end if it is new.
    fn new(
        context: &Context,
        device: &Device,
        given: GivenArg<'_>,
        values: &mut SmallVec<[u8; 32]>,
        offset: usize,
    ) -> Result<Self> {
        Ok(match given {
            GivenArg::Value(bytes) => {
                let end = offset + bytes.len();
                match values.get_mut(offset..end) {
                    Some(old) => old.copy_from_slice(bytes),
                    None => values.extend_from_slice(bytes),
                }
                Self::Value(offset as u32..end as u32)
            }
            GivenArg::Buffer(region) => Self::Buffer(region.cloned()),
            GivenArg::Local(size) => Self::Local(size as u64),
            GivenArg::Image(image) => Self::Image(Box::new(image.clone())),
            GivenArg::Sampler(sampler) => Self::Sampler(sampler.bits()),
            GivenArg::Pointer(address) => Self::Pointer(Pointer::new(context, device, address)?),
        })
    }

    fn region(&self) -> Option<&BufferRegion> {
        match self {
            Self::Buffer(region) => region.as_deref(),
            Self::Image(image) => Some(&image.buffer().region),
            Self::Value(_)
            | Self::Local(_)
            | Self::Sampler(_)
            | Self::Pointer(_)
            | Self::Place(_)
            | Self::Bound(_) => None,
        }
    }

    /// For a pointer, its offset in the memory that it may reach, and the size of that memory.
    fn bounds(&self) -> [u64; 2] {
        match self {
            Self::Pointer(pointer) => pointer.bounds(),
            Self::Local(size) => [0, *size],
            other => [0, other.region().map_or(0, |region| region.range.len() as u64)],
        }
    }
}

fn refuse_borrowed(_: LoanTerms<'_>) -> Result<()> {
    let reason = "a recorded or prepared launch could outlive a borrowed slice, so it needs a buffer";
    Err(Error::new(ErrorKind::ArgValue, reason))
}

impl Launch {
    /// A launch that may be kept and run later, and that therefore refuses borrowed slices.
    pub fn new(
        context: &Context,
        device: &Device,
        kernel: &Kernel,
        size: WorkSize,
        args: &[&dyn AsArg],
    ) -> Result<Self> {
        Self::borrowing(context, device, kernel, size, args, refuse_borrowed)
    }

    /// `borrow` is told of each slice among `args`.
    fn borrowing<'a>(
        context: &Context,
        device: &Device,
        kernel: &Kernel,
        size: WorkSize,
        args: &[&'a dyn AsArg],
        mut borrow: impl FnMut(LoanTerms<'a>) -> Result<()>,
    ) -> Result<Self> {
        context.require_same(&kernel.context, "kernel")?;
        let kernel = kernel.on(device)?;
        let info = kernel.info();
        let implicit = &kernel.compiled().implicit_args;
        let name = &info.name;
        let count = kernel.compiled().args.len() - implicit.len();
        ensure!(
            args.len() == count,
            ArgCount,
            "kernel {name} takes {count} arguments, but was given {}",
            args.len()
        );
        let mut launch = Self {
            kernel: kernel.clone(),
            range: None,
            is_local_chosen: false,
            args: SmallVec::with_capacity(count),
            values: SmallVec::new(),
        };
        for (index, arg) in args.iter().map(|&arg| arg.as_arg()).enumerate() {
            arg.check(context, info, index)?;
            arg.terms.map_or(Ok(()), &mut borrow)?;
            let end = launch.values.len();
            launch.args.push(OwnedArg::new(context, device, arg.given, &mut launch.values, end)?);
        }
        launch.args.extend(implicit.iter().map(|arg| match arg {
            Implicit::Variables { .. } => {
                OwnedArg::Buffer(kernel.variables.as_ref().map(|buffer| buffer.region.clone()))
            }
            Implicit::Place(axis) => OwnedArg::Place(*axis),
            Implicit::Offset(_) | Implicit::Capacity(_) => OwnedArg::Bound(0),
        }));
        launch.update_bounds();
        launch.check_local_memory()?;
        launch.set_size(size)?;
        Ok(launch)
    }

    pub fn set_arg(&mut self, context: &Context, index: usize, arg: &Arg) -> Result<()> {
        arg.check(context, self.kernel.info(), index)?;
        arg.terms.map_or(Ok(()), refuse_borrowed)?;
        let offset = if let OwnedArg::Value(bytes) = &self.args[index] { bytes.start as usize } else { 0 };
        let held = OwnedArg::new(context, self.kernel.module.device(), arg.given, &mut self.values, offset)?;
        let before = std::mem::replace(&mut self.args[index], held);
        if let Err(error) = self.check_local_memory() {
            self.args[index] = before;
            return Err(error);
        }
        self.update_bounds();
        Ok(())
    }

    fn update_bounds(&mut self) {
        let implicit = &self.kernel.compiled().implicit_args;
        for (arg, index) in implicit.iter().zip(self.args.len() - implicit.len()..) {
            match *arg {
                Implicit::Offset(of) => self.args[index] = OwnedArg::Bound(self.args[of].bounds()[0]),
                Implicit::Capacity(of) => self.args[index] = OwnedArg::Bound(self.args[of].bounds()[1]),
                Implicit::Variables { .. } | Implicit::Place(_) => {}
            }
        }
    }

    pub fn set_size(&mut self, size: WorkSize) -> Result<()> {
        self.range = self.kernel.resolve(size)?;
        self.is_local_chosen = size.local.is_none();
        Ok(())
    }

    fn check_local_memory(&self) -> Result<()> {
        let info = self.kernel.info();
        let most = self.kernel.module.device().info().local_memory;
        let sizes = self.args.iter().map(|arg| if let OwnedArg::Local(size) = arg { *size } else { 0 });
        let needed = sizes.fold(info.local_memory, u64::saturating_add);
        ensure!(
            needed <= most,
            OutOfResources,
            "{} needs {needed} bytes of local memory; a group has {most}",
            info.name
        );
        Ok(())
    }

    /// For each argument, what the kernel does to it if it is a buffer or an image.
    fn use_of_each(&self) -> impl Iterator<Item = Option<Use<'_>>> {
        self.args.iter().zip(&self.kernel.compiled().may_write).map(|(arg, &may_write)| {
            let region = arg.region()?;
            Some(region.whole(if may_write && region.kernels_write { Intent::Modify } else { Intent::Read }))
        })
    }

    pub fn is_small(&self) -> bool {
        self.range.as_ref().is_none_or(|range| device::is_small(self.kernel.info(), range))
    }

    /// Whether all its work-groups are of one size. Otherwise a device gets it as several uniform launches.
    pub fn is_uniform(&self) -> bool {
        self.range.as_ref().is_none_or(Range::is_uniform)
    }

    pub fn uses(&self) -> impl Iterator<Item = Use<'_>> {
        self.use_of_each().flatten()
    }

    /// Acquires the buffers where `turn` works, and puts the arguments in `args` as the device takes them.
    pub(super) fn resolve<'a>(&'a self, turn: &Turn, args: &mut Arguments<'a>) -> Result<(), DeviceError> {
        for (arg, usage) in self.args.iter().zip(self.use_of_each()) {
            let address = usage.map_or(Ok(0), |usage| usage.acquire(Residence::Device, turn))?;
            args.push(match arg {
                OwnedArg::Value(bytes) => {
                    Argument::Value(&self.values[bytes.start as usize..bytes.end as usize])
                }
                OwnedArg::Buffer(region) => Argument::Buffer {
                    address,
                    size: region.as_ref().map_or(0, |region| region.range.len() as u64),
                },
                OwnedArg::Image(image) => Argument::Image(image.descriptor(address)),
                OwnedArg::Local(size) => Argument::Local(*size),
                OwnedArg::Sampler(bits) => Argument::Sampler(*bits),
                OwnedArg::Pointer(pointer) => pointer.argument(),
                OwnedArg::Place(_) => Argument::Value(&[0; 8]),
                OwnedArg::Bound(bound) => Argument::Value(bytemuck::bytes_of(bound)),
            });
        }
        Ok(())
    }

    /// See [`Operation::with_work`].
    pub fn with_work<T>(
        &self,
        turn: &Turn,
        then: impl FnOnce(Work<'_>) -> Result<T, DeviceError>,
    ) -> Result<Option<T>, DeviceError> {
        let Some(range) = &self.range else { return Ok(None) };
        let mut args = Arguments::new();
        self.resolve(turn, &mut args)?;
        then(Work::Launch { kernel: self.kernel.code(), range, args: &args }).map(Some)
    }

    /// # Safety
    /// As for [`Queue::launch`].
    pub unsafe fn start(&self, turn: &Turn) -> Result<(), DeviceError> {
        let Some(range) = &self.range else { return Ok(()) };
        if range.is_uniform() {
            // SAFETY: the caller's promise is the same.
            return unsafe { self.start_part(range, None, turn) };
        }
        // A part that would block could not be retried, as those before it would then run twice.
        turn.may_block()?;
        for part in range.uniform_parts() {
            // SAFETY: as above.
            unsafe { self.start_part(&part.range, Some(&part.places), turn) }?;
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Self::start`].
    unsafe fn start_part(
        &self,
        range: &Range,
        places: Option<&[u64; 3]>,
        turn: &Turn,
    ) -> Result<(), DeviceError> {
        let kernel = self.kernel.code();
        let span = OnceCell::new();
        let enter_span = || {
            let kernel = &self.kernel.info().name;
            let Range { global, local, .. } = range;
            span.get_or_init(|| tracing::info_span!("launch", kernel, ?global, ?local).entered());
        };
        // A non-blocking start may give up, and should then leave no span. So its span opens only when the work begins.
        if !turn.is_nonblocking {
            enter_span();
        }
        let mut args = Arguments::new();
        self.resolve(turn, &mut args)?;
        if let Some(places) = places {
            for (arg, held) in args.iter_mut().zip(&self.args) {
                if let OwnedArg::Place(axis) = *held {
                    *arg = Argument::Value(bytemuck::bytes_of(&places[axis]));
                }
            }
        }
        let begin = |length| {
            enter_span();
            self.record(range, &args);
            (turn.begin)(length);
        };
        let turn = &Turn { begin: &begin, ..*turn };
        // SAFETY: the arguments have been checked against the parameters, and `self` keeps their memory alive.
        let records = unsafe {
            match turn.stream {
                Some(stream) => stream.submit(Work::Launch { kernel, range, args: &args }, turn),
                None => kernel.run(range, &args, turn),
            }
        }?;
        self.finish(&records, turn)
    }

    pub(super) fn record(&self, range: &Range, args: &[Argument]) {
        let KernelInstance { module, index, .. } = &*self.kernel;
        if let Some(recorder) = &module.device().shared.recorder {
            recorder.note(module, *index, range, self.is_local_chosen, args);
        }
    }

    /// Takes the records of a launch that has ended: prints those of `printf`, and fails if a check has.
    pub(super) fn finish(&self, records: &[u8], turn: &Turn) -> Result<(), DeviceError> {
        let info = self.kernel.compiled();
        let Some(texts) = &info.checks else { return self.print(records, turn) };
        let (record, printed) = records.split_at(size_of::<FaultRecord>());
        self.print(printed, turn)?;
        let Some(fault) = bytemuck::pod_read_unaligned::<FaultRecord>(record).fault(&info.name, texts) else {
            return Ok(());
        };
        // Few programs look at how a launch has ended, so the fault is printed, unless a log will show it anyway.
        if !tracing::enabled!(tracing::Level::WARN) {
            output::print(format_args!("cruller: {fault}\n"));
        }
        Err(DeviceError::Fault(fault.into()))
    }

    fn print(&self, records: &[u8], turn: &Turn) -> Result<(), DeviceError> {
        if !records.is_empty() {
            let mut args = Arguments::new();
            self.resolve(turn, &mut args)?;
            let string_at = |address| self.string_at(address, &args, &Turn::unqueued(turn.workers));
            printf::print(&printf::format(&self.kernel.info().printf, records, string_at));
        }
        Ok(())
    }

    /// The string that a kernel has at `address`, if that lies in one of its buffers.
    fn string_at(&self, address: u64, args: &[Argument], turn: &Turn) -> Option<Vec<u8>> {
        self.args.iter().zip(args).find_map(|pair| {
            let (OwnedArg::Buffer(Some(region)), &Argument::Buffer { address: start, size }) = pair else {
                return None;
            };
            let rest = address.checked_sub(start).filter(|&offset| offset < size)? as usize..size as usize;
            region.part(rest.clone(), Intent::Read).acquire(Residence::Host, turn).ok()?;
            // SAFETY: the bytes lie in the buffer, and the launch that could write them has ended.
            let bytes =
                unsafe { std::slice::from_raw_parts(region.host_pointer().add(rest.start), rest.len()) };
            Some(bytes.iter().copied().take_while(|&byte| byte != 0).collect())
        })
    }
}
