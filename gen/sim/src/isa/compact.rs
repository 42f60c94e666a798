//! Expands a 64-bit compacted instruction to the 128 bits that it stands for.
//!
//! Most of its fields are indices into tables that are fixed in the hardware. An entry of a table is the
//! listed bit ranges of the full instruction, one after another.

use super::decode::{field, has_three_sources};

struct CompactionTable<const N: usize> {
    /// The lowest bit of the index, in the compacted instruction.
    index_at: u32,
    /// (highest bit, lowest bit), from the top of an entry down.
    ranges: &'static [(u32, u32)],
    entries: [u32; N],
}

impl<const N: usize> CompactionTable<N> {
    fn expand(&self, compacted: u64) -> u128 {
        let mut entry = u128::from(self.entries[(compacted >> self.index_at) as usize % N]);
        self.ranges.iter().rev().fold(0, |bits, &(high, low)| {
            let piece = entry & ((2 << (high - low)) - 1);
            entry >>= high - low + 1;
            bits | piece << low
        })
    }
}

pub(super) fn expand(compacted: u64) -> u128 {
    let moved = |high, low, to: u32| u128::from(field(compacted.into(), high, low)) << to;
    let common = moved(6, 0, 0) | moved(15, 8, 8) | moved(23, 16, 56);
    if has_three_sources(compacted as u32 & 0x7f) {
        let tables =
            CONTROL_3.expand(compacted) | SOURCES_3.expand(compacted) | SUBREGISTERS_3.expand(compacted);
        return common | tables | moved(47, 40, 72) | moved(63, 56, 104) | moved(55, 48, 120);
    }
    let bits = common
        | CONTROL.expand(compacted)
        | TYPES.expand(compacted)
        | SUBREGISTERS.expand(compacted)
        | SOURCE_0.expand(compacted)
        | moved(47, 40, 72);
    let immediate_type = match field(bits, 47, 46) {
        0 => return bits | SOURCE_1.expand(compacted) | moved(63, 56, 104),
        1 => field(bits, 43, 40),
        _ => field(bits, 91, 88),
    };
    let short = (compacted >> 52) as u32;
    // A float's 12 bits are its top ones, and a signed integer's are extended.
    let immediate = match immediate_type {
        0b1010 => short << 20,
        0b1001 => short << 4,
        0b0101 | 0b0110 => (compacted as i64 >> 52) as u32,
        _ => short,
    };
    bits & (u128::MAX >> 32) | u128::from(immediate) << 96
}

const CONTROL: CompactionTable<32> = CompactionTable {
    index_at: 24,
    ranges: &[(95, 92), (34, 31), (28, 16)],
    entries: [
        0x4, 0x3, 0x2000, 0x2004, 0x2003, 0x80004, 0x24, 0xa0004, 0x0, 0x10004, 0x13, 0x60004, 0x20004,
        0x22004, 0x40004, 0x104, 0xa0003, 0x184, 0x2001, 0x144, 0x1c4, 0x82004, 0x23, 0x33, 0xa2004, 0x80003,
        0x22000, 0x10003, 0xa0084, 0x20003, 0x8003, 0x2024,
    ],
};

const TYPES: CompactionTable<32> = CompactionTable {
    index_at: 30,
    ranges: &[(98, 98), (91, 88), (66, 66), (50, 46), (43, 35)],
    entries: [
        0xd6954, 0x6954, 0x2b54, 0x56d54, 0xd4954, 0xd2954, 0x54d54, 0x800, 0xd0954, 0x2eccc, 0xb68cc,
        0x52d54, 0x96844, 0x50d54, 0x36ccc, 0x16c44, 0x7154, 0x2cccc, 0x822, 0x2844, 0x26c2a, 0xec22,
        0x97044, 0x694c, 0x8c8cc, 0x6854, 0x2ec4c, 0x2822, 0x6834, 0x6814, 0x68d4, 0x2954,
    ],
};

const SUBREGISTERS: CompactionTable<32> = CompactionTable {
    index_at: 35,
    ranges: &[(103, 99), (71, 67), (55, 51)],
    entries: [
        0x0, 0x4000, 0x1000, 0x3000, 0x80, 0x2000, 0x5000, 0x8, 0x100, 0x6000, 0x7000, 0x200, 0x4, 0x300,
        0x280, 0x180, 0x380, 0x1c, 0x10, 0xc, 0x18, 0x14, 0x2, 0x140, 0x40, 0x84, 0x5c, 0x42, 0x18c, 0x20,
        0x60, 0x6300,
    ],
};

const SOURCE_0: CompactionTable<16> = CompactionTable {
    index_at: 48,
    ranges: &[(87, 80), (65, 64), (45, 44)],
    entries: [
        0x464, 0x0, 0x466, 0x465, 0x2, 0x200, 0x240, 0x340, 0x224, 0x300, 0x226, 0x344, 0x467, 0x100, 0x1,
        0xf10,
    ],
};

const SOURCE_1: CompactionTable<16> = CompactionTable {
    index_at: 52,
    ranges: &[(121, 112), (97, 96)],
    entries: [
        0x119, 0x0, 0x919, 0x800, 0x519, 0x8d0, 0x80, 0x89, 0x889, 0xd0, 0xd1, 0xc0, 0xd19, 0x400, 0xc00,
        0x8d1,
    ],
};

const CONTROL_3: CompactionTable<32> = CompactionTable {
    index_at: 24,
    ranges: &[(90, 88), (82, 80), (50, 50), (48, 48), (42, 36), (34, 31), (28, 16)],
    entries: [
        0x4a540004, 0x4a540003, 0x48540003, 0x4a542003, 0x48542003, 0x48540013, 0x4a540013, 0x48542013,
        0x4a542013, 0x4a542004, 0x48540004, 0x4a550004, 0x4a540024, 0x48542004, 0x4a542000, 0x4a550003,
        0x48542033, 0x48542023, 0x4a542033, 0x4a542023, 0x48540023, 0x48540033, 0x4a540023, 0x4a540033,
        0x48550004, 0x4a552004, 0x4a542024, 0x4a442000, 0x48540024, 0x4a550024, 0x4a542002, 0x48550003,
    ],
};

const SOURCES_3: CompactionTable<32> = CompactionTable {
    index_at: 30,
    ranges: &[(114, 112), (98, 96), (91, 91), (87, 83), (66, 64), (47, 43), (35, 35)],
    entries: [
        0x12c300, 0x12c242, 0x16c343, 0x12c343, 0x160143, 0x16c34b, 0x14c343, 0x10c300, 0x16c300, 0x16cb43,
        0x16e343, 0x160100, 0x10c343, 0x12e300, 0x12e343, 0x12c34b, 0x120143, 0x12c308, 0x120100, 0x16e300,
        0x12cb00, 0x14c300, 0x12cb43, 0x16cb4b, 0x14c34b, 0x16e34b, 0x162143, 0x160943, 0x16c308, 0x16cb00,
        0x120943, 0x14cb43,
    ],
};

const SUBREGISTERS_3: CompactionTable<32> = CompactionTable {
    index_at: 35,
    ranges: &[(119, 115), (103, 99), (71, 67), (55, 51)],
    entries: [
        0x0, 0x20000, 0x180, 0xa0000, 0x80380, 0x60000, 0x40000, 0x2000, 0x1000, 0xc0000, 0x80000, 0xe0000,
        0x6000, 0x80, 0x4000, 0x3000, 0x5000, 0x7000, 0x100, 0x200, 0x300, 0x280, 0x380, 0xc0380, 0x20100,
        0x20180, 0x40180, 0x80300, 0x80280, 0x60080, 0xa0380, 0x40080,
    ],
};
