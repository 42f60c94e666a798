//! Random graphs of commands over several queues, threads and devices, against a serial model.
//!
//! Each thread makes commands on memory of its own, orders them only as far as their bytes need, and puts them on
//! queues that all threads share. `SEEDS=0..100` runs more.

use std::ops::Range;
use std::time::Duration;

use cruller::settings::{DeviceChoice, TierPolicy};
use cruller::{
    Buffer, CommandBuffer, Context, Event, Intent, Kernel, Place, Platform, Queue, QueueOptions, Step,
    UserEvent,
};
use fastrand::Rng;

use crate::support::{Programs, seeds, settings};

/// The second kernel has a loop, so it is never known to be brief.
pub const SOURCE: &str = "
    #define MIX(to, i) if (i < count) to[i] = to[i] * 3 + from[i] + by
    kernel void mix(global uint *to, global const uint *from, uint count, uint by) { MIX(to, get_global_id(0)); }
    kernel void looped(global uint *to, global const uint *from, uint count, uint by) {
        for (size_t i = get_global_id(0); i < count; i += get_global_size(0)) MIX(to, i);
    }";
const COMMANDS: usize = 400;
/// Of each half of a buffer. The sizes lie on the heap, in a mapping, and across several pieces of a staged copy.
const SIZES: [usize; 4] = [1 << 10, 1 << 12, 160 << 10, 2400 << 10];
/// The halves of the buffers come first. After them are the host's own memories, of which the last is pinned.
const HALVES: usize = 2 * SIZES.len();
const MEMORIES: usize = HALVES + 3;

#[test]
fn graphs_of_commands_on_the_cpu_act_as_if_run_in_order() {
    check([DeviceChoice::Cpu, DeviceChoice::Cpu]);
}

pub fn check(devices: impl Into<Vec<DeviceChoice>>) {
    let platform =
        Platform::new(settings(TierPolicy::Auto).devices(devices).hot_threshold(Duration::ZERO).threads(3));
    let context = Context::new(&platform, platform.devices()).unwrap();
    let program = context.program(SOURCE).unwrap();
    let kernels = ["mix", "looped"].map(|name| program.kernel(name).unwrap());
    let options = [(false, false), (false, true), (true, false), (true, true)]
        .map(|(out_of_order, profiling)| QueueOptions { out_of_order, profiling });
    let queues_on = |device| options.map(|options| context.queue_on(device, options).unwrap());
    let queues: Vec<_> = context.devices().iter().flat_map(queues_on).collect();
    for seed in seeds(6) {
        std::thread::scope(|scope| {
            for thread in 0..1 + seed % 3 {
                let (kernels, queues) = (&kernels, &queues);
                let named = std::thread::Builder::new().name(format!("seed {seed}, thread {thread}"));
                named
                    .spawn_scoped(scope, move || Host::new(seed << 2 | thread, kernels, queues).run())
                    .unwrap();
            }
        });
    }
}

/// A piece of memory, with the bytes that the serial model expects there and the commands that last used it.
struct Memory {
    buffer: Option<Buffer<u8>>,
    /// Where the host's own memory lies.
    start: *mut u8,
    model: Vec<u8>,
    writer: Option<(Event, usize)>,
    readers: Vec<(Event, usize)>,
}

/// Where a box of bytes lies in one of the memories.
#[derive(Clone)]
struct Cut {
    memory: usize,
    offset: usize,
    pitches: [usize; 2],
}

#[derive(Clone)]
enum Action {
    Copy { from: Cut, to: Cut, extent: [usize; 3] },
    Fill { to: Cut, extent: [usize; 3], pattern: Vec<u8> },
    Mix { kernel: usize, from: usize, to: usize, count: u32, by: u32 },
}

struct Frame {
    commands: CommandBuffer,
    queue: usize,
    actions: Vec<(Action, Option<Step>)>,
}

/// One thread's part in the test.
struct Host<'a> {
    random: Rng,
    kernels: &'a [Kernel; 2],
    queues: &'a [Queue],
    memories: Vec<Memory>,
    /// What the host's own memories lie in.
    _owners: ([Vec<u8>; 2], Buffer<u8>),
    frame: Option<Frame>,
    gate: Option<UserEvent>,
    /// Some commands, each with those that it was ordered after.
    watched: Vec<(Event, Vec<Event>)>,
}

impl Memory {
    fn new(buffer: Option<Buffer<u8>>, start: *mut u8, model: Vec<u8>) -> Self {
        Self { buffer, start, model, writer: None, readers: Vec::new() }
    }
}

impl Cut {
    fn rows(&self, [width, rows, slices]: [usize; 3]) -> impl Iterator<Item = Range<usize>> + use<> {
        let Self { offset, pitches: [row, slice], .. } = *self;
        (0..rows * slices)
            .map(move |index| offset + index / rows * slice + index % rows * row)
            .map(move |at| at..at + width)
    }
}

impl Action {
    /// The memory that it only reads, and the one that it writes.
    fn memories(&self) -> (Option<usize>, usize) {
        match self {
            Self::Copy { from, to, .. } => (Some(from.memory), to.memory),
            Self::Fill { to, .. } => (None, to.memory),
            Self::Mix { from, to, .. } => (Some(*from), *to),
        }
    }

    fn apply(&self, memories: &mut [Memory]) {
        let (read, written) = self.memories();
        let mut target = std::mem::take(&mut memories[written].model);
        let source = read.map_or(&[][..], |read| &memories[read].model);
        match self {
            Self::Copy { from, to, extent } => {
                from.rows(*extent)
                    .zip(to.rows(*extent))
                    .for_each(|(from, to)| target[to].copy_from_slice(&source[from]));
            }
            Self::Fill { to, extent, pattern } => {
                let row = pattern.repeat(extent[0] / pattern.len());
                to.rows(*extent).for_each(|to| target[to].copy_from_slice(&row));
            }
            &Self::Mix { count, by, .. } => {
                let pairs =
                    target.as_chunks_mut().0.iter_mut().zip(source.as_chunks().0).take(count as usize);
                for (to, from) in pairs {
                    let sum = u32::from_le_bytes(*to).wrapping_mul(3).wrapping_add(u32::from_le_bytes(*from));
                    *to = sum.wrapping_add(by).to_le_bytes();
                }
            }
        }
        memories[written].model = target;
    }
}

impl<'a> Host<'a> {
    fn new(seed: u64, kernels: &'a [Kernel; 2], queues: &'a [Queue]) -> Self {
        let mut random = Rng::with_seed(seed);
        let size = SIZES[SIZES.len() - 1];
        let mut pageable = [SIZES[1], size].map(|size| (0..size).map(|_| random.u8(..)).collect::<Vec<_>>());
        let last = queues.last().unwrap();
        let pinned = queues[0].context().buffer::<u8>(size).unwrap();
        let (start, mapped) = last.map(pinned.at(0), [size, 1, 1], Intent::Modify).unwrap();
        mapped.wait().unwrap();
        let mut memories: Vec<_> =
            (0..HALVES).map(|_| Memory::new(None, std::ptr::null_mut(), Vec::new())).collect();
        memories
            .extend(pageable.iter_mut().map(|bytes| Memory::new(None, bytes.as_mut_ptr(), bytes.clone())));
        memories.push(Memory::new(None, start, vec![0; size]));
        let _owners = (pageable, pinned);
        let mut host =
            Self { random, kernels, queues, memories, _owners, frame: None, gate: None, watched: Vec::new() };
        (0..SIZES.len()).for_each(|buffer| host.renew(buffer));
        host
    }

    fn run(mut self) {
        for _ in 0..COMMANDS {
            let queue = self.random.usize(..self.queues.len());
            match self.random.u8(..40) {
                0..22 => self.act(queue),
                22..27 => self.replay(),
                27..30 => self.map(queue),
                30 if self.random.u8(..4) == 0 => self.shred(queue),
                30 => self.migrate(queue),
                31 => self.queues[queue].flush(),
                32 => drop(self.queues[queue].barrier().unwrap()),
                33 => self.gate = self.open_gate().is_none().then(|| self.queues[0].context().user_event()),
                34 => {
                    let buffer = self.random.usize(..SIZES.len());
                    self.renew(buffer);
                }
                35 => {
                    self.open_gate();
                    self.queues[queue].finish().unwrap();
                }
                _ => self.look_at_an_event(),
            }
        }
        for index in 0..MEMORIES {
            let queue = self.random.usize(..self.queues.len());
            self.open_gate();
            let queue = self.ordered(queue, &[], &[index]).0;
            let memory = &self.memories[index];
            queue.marker().unwrap().wait().unwrap();
            // SAFETY: every command on the host's memory has ended.
            let own = || unsafe { std::slice::from_raw_parts(memory.start, memory.model.len()) }.to_vec();
            let bytes = memory.buffer.as_ref().map_or_else(own, |buffer| queue.read(buffer).unwrap());
            assert!(bytes == memory.model, "memory {index}");
        }
    }

    /// No thread blocks with its gate closed, as others' commands may be behind that.
    /// Gives `None` if no gate was closed.
    fn open_gate(&mut self) -> Option<bool> {
        self.gate.take().map(|gate| gate.complete())
    }

    /// Replaces a buffer with a new one, whatever is still to be done with the old.
    fn renew(&mut self, buffer: usize) {
        let context = self.queues[0].context();
        let size = SIZES[buffer];
        let byte = if self.random.bool() { 0 } else { self.random.u8(1..) };
        let whole =
            if byte == 0 { context.buffer(2 * size) } else { context.buffer_from(&vec![byte; 2 * size]) }
                .unwrap();
        for half in 0..2 {
            let part = whole.part(half * size..(half + 1) * size).unwrap();
            self.memories[2 * buffer + half] =
                Memory::new(Some(part), std::ptr::null_mut(), vec![byte; size]);
        }
        self.frame = None;
    }

    /// A handle to `queue` that waits for what these uses need, and all the events that they are ordered after.
    fn ordered(&mut self, queue: usize, reads: &[usize], writes: &[usize]) -> (Queue, Vec<Event>) {
        let writers = reads.iter().chain(writes).flat_map(|&index| &self.memories[index].writer);
        let earlier: Vec<_> =
            writers.chain(writes.iter().flat_map(|&index| &self.memories[index].readers)).collect();
        let is_implied = |other: usize| other == queue && !self.queues[queue].options().out_of_order;
        let waits = earlier.iter().filter(|(_, other)| !is_implied(*other)).map(|(event, _)| event.clone());
        let gate = self.gate.as_ref().filter(|_| self.random.bool()).map(|gate| gate.event().clone());
        (
            self.queues[queue].after(waits.chain(gate)),
            earlier.iter().map(|(event, _)| event.clone()).collect(),
        )
    }

    fn enqueue(
        &mut self,
        queue: usize,
        reads: &[usize],
        writes: &[usize],
        command: impl FnOnce(&Self, &Queue) -> Event,
    ) -> Event {
        let (ordered, earlier) = self.ordered(queue, reads, writes);
        let event = command(self, &ordered);
        reads.iter().for_each(|&index| self.memories[index].readers.push((event.clone(), queue)));
        for &index in writes {
            self.memories[index].writer = Some((event.clone(), queue));
            self.memories[index].readers.clear();
        }
        if self.random.u8(..4) == 0 {
            self.watched.push((event.clone(), earlier));
        }
        event
    }

    fn place(&self, cut: &Cut) -> Place {
        let Memory { buffer, start, .. } = &self.memories[cut.memory];
        // SAFETY: the host's memory outlives its commands, which are ordered.
        let corner = buffer
            .as_ref()
            .map_or_else(|| unsafe { Place::host(start.add(cut.offset)) }, |buffer| buffer.at(cut.offset));
        corner.pitches(cut.pitches[0], cut.pitches[1])
    }

    fn buffer(&self, index: usize) -> &Buffer<u8> {
        self.memories[index].buffer.as_ref().unwrap()
    }

    /// A box of at most `room` bytes with any gaps, whose rows hold whole periods.
    fn extent(&mut self, room: usize, period: usize) -> [usize; 3] {
        let [rows, slices] =
            if self.random.bool() { [1, 1] } else { [self.random.usize(1..5), self.random.usize(1..3)] };
        let most = if rows * slices == 1 { room } else { room / (4 * rows * slices) };
        let width =
            if self.random.bool() { most } else { self.random.usize(..=most) >> self.random.u32(..12) };
        [(width / period).max(1) * period, rows, slices]
    }

    fn cut(&mut self, memory: usize, [width, rows, slices]: [usize; 3]) -> Cut {
        let row = width + self.random.choice([0, 0, 1, 4]).unwrap();
        let slice = row * rows + self.random.choice([0, 0, 3, row]).unwrap();
        let span = (slices - 1) * slice + (rows - 1) * row + width;
        let offset = self.random.usize(..=self.memories[memory].model.len() - span)
            & !self.random.choice([0, 3]).unwrap();
        Cut { memory, offset, pitches: [row, slice] }
    }

    /// An action on the first `memories`.
    fn action(&mut self, memories: usize) -> Action {
        let to = self.random.usize(..memories);
        let from = (to + self.random.usize(1..memories)) % memories;
        let room = self.memories[to].model.len().min(self.memories[from].model.len());
        match self.random.u8(..5) {
            0 => {
                let period = self.random.choice([1, 2, 3, 4, 16]).unwrap();
                let extent = self.extent(self.memories[to].model.len(), period);
                Action::Fill {
                    to: self.cut(to, extent),
                    extent,
                    pattern: (0..period).map(|_| self.random.u8(..)).collect(),
                }
            }
            1..3 if to.max(from) < HALVES => {
                let count = self.random.choice([64, room as u32 / 4]).unwrap();
                Action::Mix { kernel: self.random.usize(..2), from, to, count, by: self.random.u32(..) }
            }
            _ => {
                let extent = self.extent(room, 1);
                Action::Copy { from: self.cut(from, extent), to: self.cut(to, extent), extent }
            }
        }
    }

    fn act(&mut self, queue: usize) {
        let action = self.action(MEMORIES);
        let (read, written) = action.memories();
        self.enqueue(queue, read.as_slice(), &[written], |host, queue| {
            let enqueued = match &action {
                Action::Copy { from, to, extent } => {
                    queue.copy_box(host.place(from), host.place(to), *extent)
                }
                Action::Fill { to, extent, pattern } => queue.fill_box(host.place(to), *extent, pattern),
                // SAFETY: both buffers have `count` words, and the launch is ordered.
                Action::Mix { kernel, from, to, count, by } => unsafe {
                    queue.launch(
                        &host.kernels[*kernel],
                        *count as usize,
                        &[host.buffer(*to), host.buffer(*from), count, by],
                    )
                },
            };
            enqueued.unwrap()
        });
        action.apply(&mut self.memories);
    }

    fn record(&mut self) -> Frame {
        let queue = self.random.usize(..self.queues.len());
        let mut commands = self.queues[queue].command_buffer();
        let memories = self.random.choice([HALVES, HALVES, MEMORIES]).unwrap();
        let actions = (0..self.random.usize(..5)).map(|_| {
            let action = self.action(memories);
            let recorded = match &action {
                Action::Copy { from, to, extent } => {
                    commands.copy_box(self.place(from), self.place(to), *extent).map(|()| None)
                }
                Action::Fill { to, extent, pattern } => {
                    commands.fill_box(self.place(to), *extent, pattern).map(|()| None)
                }
                // SAFETY: as in `act`, and each replay is ordered.
                Action::Mix { kernel, from, to, count, by } => unsafe {
                    commands
                        .launch(
                            &self.kernels[*kernel],
                            *count as usize,
                            &[self.buffer(*to), self.buffer(*from), count, by],
                        )
                        .map(Some)
                },
            };
            (action, recorded.unwrap())
        });
        Frame { actions: actions.collect(), commands, queue }
    }

    fn replay(&mut self) {
        let mut frame = self.frame.take().unwrap_or_else(|| self.record());
        for (action, step) in &mut frame.actions {
            if let (Action::Mix { by, .. }, Some(step), true) = (action, step, self.random.bool()) {
                *by = self.random.u32(..);
                // SAFETY: the kernel may add any number.
                unsafe { frame.commands.set_arg(*step, 3, by) }.unwrap();
            }
        }
        let (reads, writes): (Vec<_>, Vec<_>) =
            frame.actions.iter().map(|(action, _)| action.memories()).unzip();
        let reads: Vec<_> = reads.into_iter().flatten().collect();
        self.enqueue(frame.queue, &reads, &writes, |_, queue| queue.replay(&frame.commands).unwrap());
        frame.actions.iter().for_each(|(action, _)| action.apply(&mut self.memories));
        self.frame = Some(frame);
    }

    fn map(&mut self, queue: usize) {
        let index = self.random.usize(..HALVES);
        let intent = self.random.choice([Intent::Read, Intent::Modify, Intent::Overwrite]).unwrap();
        let size = self.memories[index].model.len();
        let start = self.random.usize(..size) * self.random.usize(..2);
        let bytes = start..self.random.usize(start + 1..=size);
        let mut pointer = std::ptr::null_mut();
        let (reads, writes) =
            if intent == Intent::Read { (&[index][..], &[][..]) } else { (&[][..], &[index][..]) };
        let mapped = self.enqueue(queue, reads, writes, |host, queue| {
            let event;
            (pointer, event) = queue.map(host.buffer(index).at(start), [bytes.len(), 1, 1], intent).unwrap();
            event
        });
        self.open_gate();
        mapped.wait().unwrap();
        let model = &mut self.memories[index].model[bytes];
        // SAFETY: the map has ended, and no later command has been enqueued on these bytes.
        unsafe {
            assert!(
                intent == Intent::Overwrite || std::slice::from_raw_parts(pointer, model.len()) == model,
                "map of {index}"
            );
            if intent != Intent::Read {
                model.fill(self.random.u8(..));
                pointer.copy_from(model.as_ptr(), model.len());
            }
        }
    }

    /// Leaves a buffer's bytes in very many fragments, wherever they were.
    fn shred(&mut self, queue: usize) {
        let memory = self.random.usize(..HALVES);
        let byte = self.random.u8(..);
        for offset in (0..600).step_by(3) {
            let to = Cut { memory, offset, pitches: [1; 2] };
            self.enqueue(queue, &[], &[memory], |host, queue| {
                queue.fill_box(host.place(&to), [1; 3], &[byte]).unwrap()
            });
            self.memories[memory].model[offset] = byte;
        }
    }

    fn migrate(&mut self, queue: usize) {
        let index = self.random.usize(..HALVES);
        let to_host = self.random.bool();
        self.enqueue(queue, &[index], &[], |host, queue| {
            queue.migrate(vec![host.buffer(index).clone()], to_host).unwrap()
        });
    }

    /// However the host learns that a command has ended, all that it was ordered after has ended too.
    fn look_at_an_event(&mut self) {
        let Some((event, earlier)) = self.watched.pop() else { return };
        self.open_gate();
        match self.random.u8(..3) {
            0 => event.wait().unwrap(),
            1 => {
                let (sender, told) = std::sync::mpsc::channel();
                event.on(cruller::Status::Ended, move |_| sender.send(()).unwrap());
                told.recv().unwrap();
            }
            _ => {
                while event.outcome().is_none() {
                    std::thread::yield_now();
                }
            }
        }
        assert!(earlier.iter().chain([&event]).all(|event| event.outcome() == Some(&Ok(()))));
        assert!(
            event.times().is_none_or(|times| times.queued <= times.started && times.started <= times.ended)
        );
    }
}
