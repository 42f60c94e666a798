//! What the loader must know of each architecture: its relocations, and how to jump to a routine of the host's.
//!
//! The formulas are those of the System V psABI for x86-64, and of Arm's *ELF for the Arm 64-bit Architecture*.

use cruller_abi::cpu::{Architecture, System};
use object::elf;

use super::loader::Failure;

/// One relocation, with its addresses worked out.
pub struct Site<'a> {
    pub kind: u32,
    /// The section's bytes from the relocated place on.
    pub bytes: &'a mut [u8],
    /// The symbol's address, plus the addend.
    pub target: i64,
    /// The address of `bytes` in the running code.
    pub place: i64,
    /// Whether the symbol is a stub.
    pub is_import: bool,
}

pub struct ElfMachine {
    /// The `e_machine` of its object files.
    pub number: u16,
    /// Jumps to the address that follows it.
    pub jump: [u8; 8],
    pub relocate: fn(Site<'_>) -> Result<(), Failure>,
}

pub const HOST: ElfMachine = match System::HOST.architecture() {
    Architecture::X86_64 => X86_64,
    Architecture::Aarch64 => AARCH64,
};

const X86_64: ElfMachine = ElfMachine {
    number: elf::EM_X86_64,
    // `jmp *2(%rip)`, and padding.
    jump: [0xff, 0x25, 2, 0, 0, 0, 0xcc, 0xcc],
    relocate: relocate_x86_64,
};

const AARCH64: ElfMachine = ElfMachine {
    number: elf::EM_AARCH64,
    // `ldr x16, .+8` and `br x16`. The calling convention leaves that register to such stubs.
    jump: [0x50, 0, 0, 0x58, 0, 0x02, 0x1f, 0xd6],
    relocate: relocate_aarch64,
};

fn relocate_x86_64(site: Site<'_>) -> Result<(), Failure> {
    let target = site.target;
    let distance = site.target.wrapping_sub(site.place);
    match site.kind {
        elf::R_X86_64_64 => site.write(target.to_le_bytes()),
        elf::R_X86_64_32 => site.write(u32::try_from(target).map_err(|_| TOO_FAR)?.to_le_bytes()),
        elf::R_X86_64_PC32 | elf::R_X86_64_PLT32 => site.write(signed(distance, 32)?.to_le_bytes()),
        // The address in a stub serves as its entry in the global offset table.
        elf::R_X86_64_GOTPCREL | elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX if site.is_import => {
            site.write(signed(distance.wrapping_add(X86_64.jump.len() as i64), 32)?.to_le_bytes())
        }
        other => Err(unknown(other)),
    }
}

fn relocate_aarch64(site: Site<'_>) -> Result<(), Failure> {
    let target = site.target;
    let distance = site.target.wrapping_sub(site.place);
    // A load or store counts its offset within the page in units of its own size.
    let within_page =
        |site: Site<'_>, size_log: u32| site.patch(0xfff << 10, (target as u32 & 0xfff) >> size_log << 10);
    match site.kind {
        elf::R_AARCH64_ABS64 => site.write(target.to_le_bytes()),
        elf::R_AARCH64_ABS32 => site.write(u32::try_from(target).map_err(|_| TOO_FAR)?.to_le_bytes()),
        elf::R_AARCH64_PREL64 => site.write(distance.to_le_bytes()),
        elf::R_AARCH64_PREL32 => site.write(signed(distance, 32)?.to_le_bytes()),
        elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26 => {
            site.patch((1 << 26) - 1, signed(distance >> 2, 26)?)
        }
        elf::R_AARCH64_ADR_PREL_PG_HI21 => address_page(site),
        elf::R_AARCH64_ADD_ABS_LO12_NC | elf::R_AARCH64_LDST8_ABS_LO12_NC => within_page(site, 0),
        elf::R_AARCH64_LDST16_ABS_LO12_NC => within_page(site, 1),
        elf::R_AARCH64_LDST32_ABS_LO12_NC => within_page(site, 2),
        elf::R_AARCH64_LDST64_ABS_LO12_NC => within_page(site, 3),
        elf::R_AARCH64_LDST128_ABS_LO12_NC => within_page(site, 4),
        other => Err(unknown(other)),
    }
}

/// Fills in an `adrp`, whose pages are of 4 KiB whatever the system's are.
///
/// A Cortex-A53 can get one wrong near the end of a page (erratum 843419). So it becomes an `adr` of the same address
/// wherever that reaches, as linkers do it.
fn address_page(site: Site<'_>) -> Result<(), Failure> {
    const COUNTS_PAGES: u32 = 1 << 31;
    const LOW_BITS: u32 = 0b11 << 29;
    const HIGH_BITS: u32 = 0x7ffff << 5;
    let page = site.target & !0xfff;
    let (unit, count) = match signed(page.wrapping_sub(site.place), 21) {
        Ok(bytes) => (0, bytes),
        Err(_) => (COUNTS_PAGES, signed((page >> 12) - (site.place >> 12), 21)?),
    };
    site.patch(COUNTS_PAGES | LOW_BITS | HIGH_BITS, unit | (count & 0b11) << 29 | count >> 2 << 5)
}

const TOO_FAR: &str = "a symbol is too far from the code that uses it";
const PAST_THE_END: &str = "a relocation is out of range";

fn unknown(kind: u32) -> Failure {
    format!("it has a relocation of type {kind}").into()
}

/// The low `bits` of a number that fits in so many.
fn signed(value: i64, bits: u32) -> Result<u32, Failure> {
    let half = 1i64 << (bits - 1);
    if (-half..half).contains(&value) { Ok((value & (2 * half - 1)) as u32) } else { Err(TOO_FAR.into()) }
}

impl Site<'_> {
    fn write<const SIZE: usize>(self, value: [u8; SIZE]) -> Result<(), Failure> {
        *self.bytes.first_chunk_mut().ok_or(PAST_THE_END)? = value;
        Ok(())
    }

    /// Replaces one `field` of an instruction.
    fn patch(self, field: u32, value: u32) -> Result<(), Failure> {
        let instruction = u32::from_le_bytes(*self.bytes.first_chunk().ok_or(PAST_THE_END)?);
        self.write((instruction & !field | value).to_le_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLACE: i64 = 0x7000_0000_1ff8;

    fn on_aarch64(instruction: u32, kind: u32, distance: i64) -> Option<u32> {
        let mut bytes = instruction.to_le_bytes();
        let site = Site { kind, bytes: &mut bytes, target: PLACE + distance, place: PLACE, is_import: false };
        relocate_aarch64(site).ok().map(|()| u32::from_le_bytes(bytes))
    }

    /// The expected words are what `llvm-mc` makes of the instructions in the comments.
    #[test]
    fn aarch64_s_instructions_reach_their_symbols_or_are_refused() {
        let (adrp_x8, bl) = (0x9000_0008, 0x9400_0000);
        // adr x8, #8
        assert_eq!(on_aarch64(adrp_x8, elf::R_AARCH64_ADR_PREL_PG_HI21, 0x28), Some(0x1000_0048));
        // adr x8, #-4088
        assert_eq!(on_aarch64(adrp_x8, elf::R_AARCH64_ADR_PREL_PG_HI21, -8), Some(0x10ff_8048));
        // adrp x8, #0x4001000
        assert_eq!(on_aarch64(adrp_x8, elf::R_AARCH64_ADR_PREL_PG_HI21, 0x400_0008), Some(0xb002_0008));
        // ldr q0, [x8, #32]
        assert_eq!(on_aarch64(0x3dc0_0100, elf::R_AARCH64_LDST128_ABS_LO12_NC, 0x28), Some(0x3dc0_0900));
        // bl #-16
        assert_eq!(on_aarch64(bl, elf::R_AARCH64_CALL26, -16), Some(0x97ff_fffc));
        assert_eq!(on_aarch64(bl, elf::R_AARCH64_CALL26, 128 << 20), None);
    }
}
