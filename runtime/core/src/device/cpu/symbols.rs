//! Describes loaded code to debuggers and to `perf`, as the ELF executable that it would be.
//!
//! That is the object file with its addresses filled in, and then a program header, the new names, and the code as it
//! lies in memory.

use std::io;

use cruller_abi::cpu::CALL_PREFIX;
use cruller_host::executable::{name_for_perf, run_from_file};
use cruller_host::memory::page_size;
use memmap2::Mmap;
use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64, Sym64};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, Pod, SymbolKind, U32, U64, pod};

use super::loader::{Failure, Placement};
use crate::debug_files;

pub struct SymbolFile {
    pub bytes: Vec<u8>,
    code_offset: usize,
    has_lines: bool,
}

impl SymbolFile {
    /// Each function gets the kernel's `name`, unless it is a real call.
    pub fn new(placement: &Placement<'_>, code: &[u8], name: &str) -> Result<Self, Failure> {
        let object = placement.file;
        let base = code.as_ptr().addr();
        let symbols = object.elf_symbol_table();
        let old_names = object.section_by_index(symbols.string_section())?.data()?;
        let names = [old_names, name.as_bytes(), b"\0"].concat();
        let segment_offset = object.data().len().next_multiple_of(align_of::<u64>());
        let names_offset = segment_offset + size_of::<ProgramHeader64<LE>>();
        let code_offset = (names_offset + names.len()).next_multiple_of(page_size());

        let mut bytes = vec![0; code_offset + code.len()];
        for (offset, part) in [(0, object.data()), (names_offset, &names), (code_offset, code)] {
            bytes[offset..][..part.len()].copy_from_slice(part);
        }
        *record(&mut bytes, segment_offset, 0)? = segment(code, code_offset);
        let header: &mut FileHeader64<LE> = record(&mut bytes, 0, 0)?;
        header.e_type.set(LE, elf::ET_EXEC);
        header.e_phoff.set(LE, segment_offset as u64);
        header.e_phentsize.set(LE, size_of::<ProgramHeader64<LE>>() as u16);
        header.e_phnum.set(LE, 1);
        let sections_offset = header.e_shoff.get(LE) as usize;

        for section in object.sections() {
            let header: &mut SectionHeader64<LE> = record(&mut bytes, sections_offset, section.index().0)?;
            if let Some(start) = placement.start_of(section.index()) {
                header.sh_addr.set(LE, (base + start) as u64);
                header.sh_offset.set(LE, (code_offset + start) as u64);
            } else if section.index() == symbols.string_section() {
                header.sh_offset.set(LE, names_offset as u64);
                header.sh_size.set(LE, names.len() as u64);
            } else if header.sh_type.get(LE) == elf::SHT_RELA {
                header.sh_type.set(LE, elf::SHT_NULL);
            } else if let Some((offset, _)) = section.file_range() {
                let size = section.data()?.len();
                placement.relocate(&section, &mut bytes[offset as usize..][..size], base)?;
            }
        }

        let symbols_offset = object.elf_section_table().section(symbols.section())?.sh_offset.get(LE);
        for symbol in object.symbols().filter(|symbol| !symbol.is_undefined()) {
            let Some(place) = placement.place_of(&symbol) else { continue };
            let entry: &mut Sym64<LE> = record(&mut bytes, symbols_offset as usize, symbol.index().0)?;
            entry.st_value.set(LE, base.wrapping_add(place) as u64);
            if symbol.name_bytes()?.starts_with(CALL_PREFIX.as_bytes()) {
                entry.st_name.set(LE, entry.st_name.get(LE) + CALL_PREFIX.len() as u32);
            } else if symbol.kind() == SymbolKind::Text {
                entry.st_name.set(LE, old_names.len() as u32);
            }
        }
        Ok(Self { bytes, code_offset, has_lines: object.section_by_name(".debug_line").is_some() })
    }

    /// `perf` reads names from a map, but lines only from a file that the code runs from.
    pub fn show_to_perf(&self, code: &Mmap, name: &str) -> io::Result<()> {
        const FILE: &str = "kernel.elf";
        name_for_perf(code, name)?;
        if !self.has_lines {
            return Ok(());
        }
        let file = std::fs::File::open(debug_files::write(&[(FILE.into(), &self.bytes)])?.join(FILE))?;
        // SAFETY: the file has the code there, only the user can write to it, and Cruller never does again.
        unsafe { run_from_file(code, &file, self.code_offset) }
    }
}

/// Entry number `index` of the ELF table at `offset`.
fn record<T: Pod>(bytes: &mut [u8], offset: usize, index: usize) -> Result<&mut T, Failure> {
    let rest = bytes.get_mut(offset.saturating_add(index * size_of::<T>())..).unwrap_or_default();
    Ok(pod::from_bytes_mut(rest).map_err(|()| "a table is out of range")?.0)
}

fn segment(code: &[u8], offset: usize) -> ProgramHeader64<LE> {
    let word = |value: usize| U64::new(LE, value as u64);
    ProgramHeader64 {
        p_type: U32::new(LE, elf::PT_LOAD),
        p_flags: U32::new(LE, elf::PF_R | elf::PF_X),
        p_offset: word(offset),
        p_vaddr: word(code.as_ptr().addr()),
        p_paddr: word(code.as_ptr().addr()),
        p_filesz: word(code.len()),
        p_memsz: word(code.len()),
        p_align: word(page_size()),
    }
}
