//! Messages to the shared functions, and their descriptors.

use smallvec::SmallVec;

use super::Reg;
use crate::ir::{Atomic, Signedness, Space, Width};

pub type Regs = SmallVec<[Reg; 4]>;

/// The numbers are the hardware's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SharedFunction {
    Gateway = 0x3,
    ThreadSpawner = 0x7,
    DataPort0 = 0xa,
    DataPort1 = 0xc,
}

/// The registers of each list must follow each other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub unit: SharedFunction,
    /// The low 20 bits of the descriptor. The lengths above them follow from the lists.
    pub function: u32,
    /// The addresses, or the header of a message that has none.
    pub address: Option<Reg>,
    pub data: Regs,
    pub response: Regs,
}

const HAS_HEADER: u32 = 1 << 19;
const SCRATCH_BLOCK: u32 = 1 << 18;
const LOCAL_SURFACE: u32 = 254;
/// With a 32-bit address, this is relative to the general state base, as scratch space is.
const STATELESS: u32 = 255;

/// The farthest that a scratch block message reaches.
pub const MAX_SPILL_BYTES: u32 = 32 << 12;

fn surface(space: Space) -> u32 {
    if space == Space::Local { LOCAL_SURFACE } else { STATELESS }
}

impl Message {
    fn new(unit: SharedFunction, function: u32, address: Reg) -> Self {
        Self { unit, function, address: Some(address), data: Regs::new(), response: Regs::new() }
    }

    /// A gather, or with `data` a scatter, for 8 or 16 channels.
    pub fn scattered(space: Space, width: Width, simd: u8, address: Reg, data: Regs, response: Regs) -> Self {
        let is_wide = u32::from(simd == 16);
        let is_write = !data.is_empty();
        let (unit, [read, write], control) = match (width, space) {
            (Width::Bytes(count), Space::Global) => {
                (SharedFunction::DataPort1, [0x10, 0x1a], is_wide << 4 | count.ilog2() << 2)
            }
            (Width::Bytes(count), _) => {
                (SharedFunction::DataPort0, [0x04, 0x0c], count.ilog2() << 2 | is_wide)
            }
            (Width::Dwords(count), _) => {
                let kinds = if space == Space::Global { [0x11, 0x19] } else { [0x01, 0x09] };
                let left_out = 0xf << count & 0xf;
                (SharedFunction::DataPort1, kinds, (2 - is_wide) << 4 | left_out)
            }
        };
        let kind = if is_write { write } else { read };
        Self { data, response, ..Self::new(unit, kind << 14 | control << 8 | surface(space), address) }
    }

    /// On global memory, `simd` must be 8.
    pub fn atomic(space: Space, op: Atomic, simd: u8, address: Reg, data: Regs, response: Regs) -> Self {
        let operation = match op {
            Atomic::And => 1,
            Atomic::Or => 2,
            Atomic::Xor => 3,
            Atomic::Exchange => 4,
            Atomic::Add => 7,
            Atomic::Subtract => 8,
            Atomic::Max(Signedness::Signed) => 10,
            Atomic::Min(Signedness::Signed) => 11,
            Atomic::Max(Signedness::Unsigned) => 12,
            Atomic::Min(Signedness::Unsigned) => 13,
            Atomic::CompareExchange => 14,
        };
        let kind = if space == Space::Global { 0x12 << 14 } else { 0x02 << 14 | u32::from(simd == 8) << 12 };
        let function = kind | u32::from(!response.is_empty()) << 13 | operation << 8 | surface(space);
        Self { data, response, ..Self::new(SharedFunction::DataPort1, function, address) }
    }

    /// Answers in `response` once the thread's writes can be seen, and its next reads will see those of others.
    pub fn fence(space: Space, response: Reg) -> Self {
        let invalidate_l1 = 1 << 8;
        let drain = Self::drain(response);
        Self {
            function: drain.function | if space == Space::Local { LOCAL_SURFACE } else { invalidate_l1 },
            ..drain
        }
    }

    /// Answers in `response` once the thread's writes to global memory have landed.
    pub fn drain(response: Reg) -> Self {
        let fence = 0x07 << 14;
        let commit = 1 << 13;
        Self {
            response: [response][..].into(),
            ..Self::new(SharedFunction::DataPort0, HAS_HEADER | fence | commit, Reg::HEADER)
        }
    }

    /// Reads one register from this byte of the thread's scratch space.
    pub fn fill(offset: u32, response: Reg) -> Self {
        let function = HAS_HEADER | SCRATCH_BLOCK | (offset / 32);
        Self {
            response: [response][..].into(),
            ..Self::new(SharedFunction::DataPort0, function, Reg::HEADER)
        }
    }

    /// Writes the dwords of the running channels.
    pub fn spill(offset: u32, data: Reg) -> Self {
        let write = 1 << 17;
        let obey_mask = 1 << 16;
        let function = HAS_HEADER | SCRATCH_BLOCK | write | obey_mask | (offset / 32);
        Self { data: [data][..].into(), ..Self::new(SharedFunction::DataPort0, function, Reg::HEADER) }
    }

    pub fn signal_barrier(payload: Reg) -> Self {
        Self::new(SharedFunction::Gateway, 4, payload)
    }

    pub fn end_thread(header: Reg) -> Self {
        Self::new(SharedFunction::ThreadSpawner, 0x10, header)
    }

    pub fn ends_thread(&self) -> bool {
        self.unit == SharedFunction::ThreadSpawner
    }

    /// The address, the data and the response.
    pub fn lists(&self) -> [&[Reg]; 3] {
        [self.address.as_slice(), &self.data, &self.response]
    }
}
