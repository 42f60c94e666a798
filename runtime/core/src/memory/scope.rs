//! Kernels borrow the host's own slices within a scope, as threads do in [`std::thread::scope`].
//!
//! The scope itself waits for the launches, so nothing rests on a destructor that the host could forget. Only a queue
//! takes a borrowed slice, and it tells the scope of the launch. Command buffers and prepared launches refuse one.

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::Arc;

use bytemuck::Pod;
use parking_lot::Mutex;

use super::{Buffer, BufferRegion, Intent, Residence};
use crate::device::Turn;
use crate::sweep::push_and_sweep;
use crate::{BASE_ALIGNMENT, Context, DeviceKind, Event, Result, host};

/// Lends slices to kernels until [`Context::scope`] returns.
pub struct Scope<'env> {
    context: Context,
    launches: Mutex<Vec<Event>>,
    loans: Mutex<Vec<Loan>>,
    /// Makes `'env` invariant, so that it cannot shrink to admit a slice that dies within the scope.
    env: PhantomData<&'env mut &'env ()>,
}

struct Loan {
    buffer: Buffer<u8>,
    /// The slice's exposed address, if kernels may write to it.
    writable_at: Option<usize>,
}

/// A slice that a [`Scope`] lends. It is an argument for [`Queue::launch`](crate::Queue::launch), as a buffer is.
pub struct Borrowed<'scope, T> {
    /// An empty slice has none, and is a null pointer to kernels.
    pub(crate) region: Option<Arc<BufferRegion>>,
    pub(crate) terms: LoanTerms<'scope>,
    element: PhantomData<T>,
}

/// What a launch must know of a borrowed slice.
#[derive(Clone, Copy)]
pub(crate) struct LoanTerms<'scope> {
    pub is_mutable: bool,
    launches: &'scope Mutex<Vec<Event>>,
}

impl LoanTerms<'_> {
    /// Keeps the scope from ending before `launch` has.
    pub fn note(self, launch: &Event) {
        let matters = |earlier: &Event| !matches!(earlier.node().outcome.get(), Some(Ok(())));
        push_and_sweep(&mut self.launches.lock(), launch.clone(), matters);
    }
}

impl Context {
    /// Runs `work`, whose launches may use the host's own slices. On the CPU they work in place, at any alignment.
    ///
    /// Before it returns, or passes on a panic, it waits for those launches, and brings a GPU's results to the slices.
    /// So no launch may be left waiting for a user event that is set only afterwards. The error is that of `work`, or
    /// else that of the first launch to have failed.
    ///
    /// ```
    /// # let context = cruller::Context::open(cruller::Settings::default())?;
    /// let source = "kernel void add(global float *sums, global const float *terms) {
    ///     sums[get_global_id(0)] += terms[get_global_id(0)];
    /// }";
    /// let (queue, add) = (context.queue(), context.build(source)?.kernel("add")?);
    /// let (mut sums, terms) = (vec![1.0f32, 2.0, 3.0], [10.0f32, 20.0]);
    ///
    /// context.scope(|scope| {
    ///     let (sums, terms) = (scope.borrow_mut(&mut sums[1..])?, scope.borrow(&terms)?);
    ///     // SAFETY: each of the two work-items touches its own elements.
    ///     unsafe { queue.launch(&add, 2, &[&sums, &terms]) }
    /// })?;
    /// assert_eq!(sums, [1.0, 12.0, 23.0]);
    /// # Ok::<(), cruller::Error>(())
    /// ```
    ///
    /// A slice must outlive the scope:
    ///
    /// ```compile_fail,E0597
    /// # let context = cruller::Context::open(cruller::Settings::default())?;
    /// context.scope(|scope| {
    ///     let short_lived = [1.0f32];
    ///     scope.borrow(&short_lived).map(drop)
    /// })?;
    /// # Ok::<(), cruller::Error>(())
    /// ```
    ///
    /// And what the scope lends cannot leave it:
    ///
    /// ```compile_fail
    /// # let context = cruller::Context::open(cruller::Settings::default())?;
    /// let escaped = context.scope(|scope| scope.borrow(&[1.0f32]))?;
    /// # Ok::<(), cruller::Error>(())
    /// ```
    pub fn scope<'env, R>(&self, work: impl FnOnce(&Scope<'env>) -> Result<R>) -> Result<R> {
        let (launches, loans) = Default::default();
        let mut scope = Scope { context: self.clone(), launches, loans, env: PhantomData };
        let outcome = work(&scope);
        let ended = scope.end();
        outcome.and_then(|value| ended.map(|()| value))
    }

    /// A GPU that works in the host's memory faults on an address that does not suit the kernel's type, or rounds it.
    fn is_misaligned_for_a_gpu(&self, start: NonNull<u8>) -> bool {
        let is_shared = || self.shared_memory_at(start.as_ptr()).is_some();
        let mut gpus = self.devices().iter().filter(|device| device.kind() != DeviceKind::Cpu);
        !start.addr().get().is_multiple_of(BASE_ALIGNMENT)
            && gpus.any(|gpu| gpu.shares_host_memory() || is_shared())
    }
}

impl<'env> Scope<'env> {
    /// Lends `elements` for reading. A launch is refused unless its kernel is known [not to write](crate::KernelInfo)
    /// through that parameter.
    pub fn borrow<T: Pod>(&self, elements: &'env [T]) -> Result<Borrowed<'_, T>> {
        self.lend(NonNull::from(elements), false)
    }

    /// Lends `elements` for reading and writing.
    pub fn borrow_mut<T: Pod>(&self, elements: &'env mut [T]) -> Result<Borrowed<'_, T>> {
        self.lend(NonNull::from(elements), true)
    }

    /// `elements` are borrowed for `'env`, mutably if that is said.
    fn lend<T: Pod>(&self, elements: NonNull<[T]>, is_mutable: bool) -> Result<Borrowed<'_, T>> {
        let start = elements.cast::<u8>();
        let size = elements.len() * size_of::<T>();
        let terms = LoanTerms { is_mutable, launches: &self.launches };
        if size == 0 {
            return Ok(Borrowed { region: None, terms, element: PhantomData });
        }
        // SAFETY: the slice outlives the scope. Only the scope's launches reach the buffer, and they end with it.
        let buffer = unsafe {
            if self.context.is_misaligned_for_a_gpu(start) {
                self.context.buffer_from(std::slice::from_raw_parts(start.as_ptr(), size))
            } else {
                self.context.buffer_in(start, size)
            }
        }?;
        let region = Some(buffer.region.clone());
        let writable_at = is_mutable.then(|| start.as_ptr().expose_provenance());
        self.loans.lock().push(Loan { buffer, writable_at });
        Ok(Borrowed { region, terms, element: PhantomData })
    }

    fn end(&mut self) -> Result<()> {
        host::require_threads()?;
        let ran = Event::wait_for_all(&std::mem::take(self.launches.get_mut()));
        let _scope = self.context.platform().shared.enter();
        let turn = Turn::unqueued(self.context.workers());
        self.loans.get_mut().drain(..).map(|loan| loan.write_back(&turn)).fold(ran, Result::and)
    }
}

/// Only a panic leaves anything to do here.
impl Drop for Scope<'_> {
    fn drop(&mut self) {
        if !self.launches.get_mut().is_empty() || !self.loans.get_mut().is_empty() {
            self.end().ok();
        }
    }
}

impl Loan {
    /// Gives the slice what kernels wrote. Their launches have ended.
    fn write_back(self, turn: &Turn) -> Result<()> {
        let Some(slice) = self.writable_at else { return Ok(()) };
        let region = &self.buffer.region;
        let fetched = region.whole(Intent::Read).acquire(Residence::Host, turn);
        // `mem::forget` on a `Borrowed` would keep the storage alive, and the exit handler must not write to the slice
        // then.
        region.storage.abandon_devices();
        if fetched? != slice as u64 {
            let slice = std::ptr::with_exposed_provenance_mut::<u8>(slice);
            // SAFETY: the slice is still borrowed, and the buffer is a copy of it that nothing uses any more.
            unsafe { slice.copy_from_nonoverlapping(region.host_pointer(), region.range.len()) };
        }
        Ok(())
    }
}
