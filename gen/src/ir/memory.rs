//! Loads, stores and atomics.
//!
//! A message and its 64-bit address cost far more than the data that it moves. So an access joins an earlier
//! one that ends where it starts, if no other work-item could tell: same block, and nothing between them that
//! writes or orders memory.

use smallvec::SmallVec;

use super::Signedness::Unsigned;
use super::{Atomic, Binary, Builder, Instruction, Int, Op, Space, Value, Width};

/// A load can join one of this many before it. Joining moves it up, so a longer reach would cost registers.
const OPEN_LOADS: usize = 8;

/// A pointer, with its constant part kept aside so that neighbours can be recognised.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub space: Space,
    pub base: Int,
    pub offset: i64,
}

impl Address {
    pub fn plus(&self, bytes: i64) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self.clone() }
    }
}

impl Width {
    fn bytes(self) -> i64 {
        match self {
            Self::Bytes(count) => count.into(),
            Self::Dwords(count) => 4 * i64::from(count),
        }
    }

    pub(crate) fn dwords(self) -> u8 {
        match self {
            Self::Bytes(_) => 1,
            Self::Dwords(count) => count,
        }
    }

    /// The next piece of an access that has `left` bytes to go. Dwords are taken one at a time, and then joined
    /// like any other neighbours.
    fn of_next(left: u32, alignment: u32) -> Self {
        match left {
            4.. if alignment >= 4 => Self::Dwords(1),
            _ => Self::Bytes(1 << left.min(4).ilog2()),
        }
    }

    fn joined(self, next: Self) -> Option<Self> {
        match (self, next) {
            (Self::Dwords(count @ ..4), Self::Dwords(1)) => Some(Self::Dwords(count + 1)),
            (Self::Bytes(count @ ..4), _) if next == self => Some(Self::Bytes(2 * count)),
            _ => None,
        }
    }
}

struct OpenAccess {
    start: Address,
    width: Width,
    message: Value,
    /// A load's first dword.
    result: Value,
}

impl OpenAccess {
    fn joined(&self, start: &Address, width: Width) -> Option<Width> {
        self.width.joined(width).filter(|_| self.start.plus(self.width.bytes()) == *start)
    }
}

/// The accesses that later ones may still join.
#[derive(Default)]
pub(super) struct Recent {
    loads: Vec<OpenAccess>,
    store: Option<OpenAccess>,
}

impl Recent {
    /// The index of the load that ends where `load` starts, and the width of both together.
    fn load_to_join(&self, load: &OpenAccess) -> Option<(usize, Width)> {
        let mut loads = self.loads.iter().enumerate();
        let (index, width) =
            loads.find_map(|(index, earlier)| Some((index, earlier.joined(&load.start, load.width)?)))?;
        // Values are numbered in the order of their making, and a load cannot join one that comes after it.
        (self.loads[index].message < load.message).then_some((index, width))
    }
}

impl Builder {
    /// The whole pointer.
    pub fn pointer(&mut self, address: &Address) -> Int {
        let offset = self.int(address.offset.into(), 64);
        self.pointer_add(address.space, &address.base, &offset)
    }

    pub fn pointer_add(&mut self, space: Space, base: &Int, offset: &Int) -> Int {
        match space {
            Space::Global => self.int_add(base, offset),
            _ => Int::new([self.binary(Binary::Add, base.low(), offset.low()), base.words[1]], 64),
        }
    }

    fn address_operands(&mut self, address: &Address) -> SmallVec<[Value; 4]> {
        let bits = if address.space == Space::Global { 64 } else { 32 };
        self.pointer(address).truncated(bits).words.into_iter().collect()
    }

    pub fn load(&mut self, address: &Address, bytes: u32, alignment: u32, is_volatile: bool) -> Int {
        let mut pieces = Vec::new();
        let mut done = 0;
        while done < bytes {
            let width = Width::of_next(bytes - done, alignment);
            let piece = self.load_piece(address.plus(done.into()), width, is_volatile);
            pieces.push(Int::new([piece], 8 * width.bytes() as u32));
            done += width.bytes() as u32;
        }
        self.concatenate(&pieces)
    }

    fn load_piece(&mut self, start: Address, width: Width, is_volatile: bool) -> Value {
        if is_volatile {
            self.recent = Recent::default();
        }
        self.recent.store = None;
        let operands = self.address_operands(&start);
        let message = self.append(Op::Load { space: start.space, width, is_volatile }, &operands);
        let result = self.append(Op::Part(0), &[message]);
        if !is_volatile {
            self.join_load(OpenAccess { start, width, message, result });
        }
        result
    }

    /// Widens an earlier load to cover `load`, whose result then comes from that one.
    fn join_load(&mut self, load: OpenAccess) {
        let Some((index, width)) = self.recent.load_to_join(&load) else {
            if self.recent.loads.len() == OPEN_LOADS {
                self.recent.loads.remove(0);
            }
            self.recent.loads.push(load);
            return;
        };
        let earlier = self.recent.loads.remove(index);
        self.function[earlier.message].op = Op::Load { space: load.start.space, width, is_volatile: false };
        self.function[load.result] = match earlier.width {
            Width::Dwords(count) => {
                Instruction { op: Op::Part(count), operands: [earlier.message][..].into() }
            }
            Width::Bytes(count) => Instruction {
                op: Op::Binary(Binary::ShiftRight(Unsigned)),
                operands: [earlier.result, self.constant(8 * u32::from(count))][..].into(),
            },
        };
        self.join_load(OpenAccess { width, ..earlier });
    }

    /// `value` is a whole number of bytes.
    pub fn store(&mut self, address: &Address, value: &Int, alignment: u32, is_volatile: bool) {
        let mut done = 0;
        while done < value.bits / 8 {
            let width = Width::of_next(value.bits / 8 - done, alignment);
            let piece = self.field(&value.words, 8 * done, 8 * width.bytes() as u32).low();
            let earlier = std::mem::take(&mut self.recent).store.filter(|_| !is_volatile);
            let store = self.store_piece(earlier, address.plus(done.into()), width, piece);
            self.recent.store = (!is_volatile).then_some(store);
            done += width.bytes() as u32;
        }
    }

    fn store_piece(
        &mut self,
        earlier: Option<OpenAccess>,
        start: Address,
        width: Width,
        data: Value,
    ) -> OpenAccess {
        let joined = earlier.and_then(|earlier| match earlier.joined(&start, width) {
            Some(width @ Width::Dwords(_)) => Some((earlier, width)),
            _ => None,
        });
        let (start, width, mut operands) = match joined {
            Some((earlier, width)) => {
                let instructions = &mut self.function.blocks[self.block.index()].instructions;
                let position = instructions.iter().rposition(|&value| value == earlier.message);
                instructions.remove(position.expect("a recent store is in the current block"));
                (earlier.start, width, self.function[earlier.message].operands.clone())
            }
            None => {
                let operands = self.address_operands(&start);
                (start, width, operands)
            }
        };
        operands.push(data);
        let message = self.append(Op::Store(start.space, width), &operands);
        OpenAccess { start, width, message, result: message }
    }

    /// Gives the dword that was there before.
    pub fn atomic(&mut self, address: &Address, op: Atomic, data: &[Value]) -> Value {
        self.recent = Recent::default();
        let mut operands = self.address_operands(address);
        operands.extend_from_slice(data);
        let message = self.append(Op::Atomic(address.space, op), &operands);
        self.append(Op::Part(0), &[message])
    }

    /// Waits until this thread's accesses to `space` can be seen by others.
    pub fn fence(&mut self, space: Space) {
        self.recent = Recent::default();
        self.append(Op::Fence(space), &[]);
    }

    /// Waits for the other threads of the group. It orders no memory.
    pub fn barrier(&mut self) {
        self.recent = Recent::default();
        self.append(Op::Barrier, &[]);
    }
}
