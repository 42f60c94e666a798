//! Maps a kernel's object file into memory, so that cached code runs without LLVM.
//!
//! The mapping is never writable and executable at once, and goes when its last user does.

use std::sync::Arc;

use cruller_abi::cpu::{CALL_STACK_SYMBOL, ENTRY_SYMBOL, Geometry};
use cruller_host::calls::{Entry, routine};
use cruller_host::debugger::Registration;
use cruller_host::executable::{self, make_executable};
use memmap2::Mmap;
use object::read::elf::{ElfFile64, ElfSection64, ElfSymbol64};
use object::{
    LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, SectionFlags,
    SectionIndex, elf,
};

use super::relocations::{HOST, Site};
use super::symbols::SymbolFile;

/// A jump, and the address of a routine.
const STUB_SIZE: usize = 16;

/// For the kernel's variables that stay on the stack, the routines that it calls, and a signal handler of the host's.
const LEAST_STACK: usize = 128 << 10;
/// Bounds the stack for spills by the size of the code: each spill has an instruction that stores it, and no
/// instruction stores more than 8 times its own size. Code probes its frame page by page, so it could not step over the
/// guard page in any case.
const STACK_PER_CODE_BYTE: usize = 8;

pub(super) type File<'a> = ElfFile64<'a, LittleEndian>;
type Section<'a> = ElfSection64<'a, 'a, LittleEndian>;
pub(super) type Failure = Box<dyn std::error::Error>;

/// Where the parts of an object file lie in its mapping.
pub(super) struct Placement<'a> {
    pub file: &'a File<'a>,
    /// The stubs come first, one for each symbol that the object lacks.
    imports: Vec<ElfSymbol64<'a, 'a, LittleEndian>>,
    sections: Vec<(Section<'a>, usize)>,
    size: usize,
}

impl<'a> Placement<'a> {
    fn of(file: &'a File<'a>) -> Result<Self, Failure> {
        let imports: Vec<_> = file.symbols().filter(|symbol| symbol.is_undefined()).collect();
        let mut sections = Vec::new();
        let mut size = imports.len() * STUB_SIZE;
        for section in file.sections() {
            if !is_allocated(&section) {
                continue;
            }
            let start = size.next_multiple_of(section.align().clamp(1, 4096) as usize);
            let data = section.data()?;
            // Only `.bss` is larger than its data.
            if data.len() as u64 != section.size() {
                return Err("it has variables of its own".into());
            }
            size = start + data.len();
            sections.push((section, start));
        }
        Ok(Self { file, imports, sections, size })
    }

    /// `None` for a section that is not mapped.
    pub fn start_of(&self, index: SectionIndex) -> Option<usize> {
        self.sections.iter().find(|(section, _)| section.index() == index).map(|&(_, start)| start)
    }

    pub fn place_of(&self, symbol: &ElfSymbol64<'_, '_, LittleEndian>) -> Option<usize> {
        match symbol.section_index() {
            Some(index) => self.start_of(index)?.checked_add(symbol.address() as usize),
            None => {
                Some(self.imports.iter().position(|import| import.index() == symbol.index())? * STUB_SIZE)
            }
        }
    }

    fn map(&self) -> Result<Mmap, Failure> {
        let mut memory = executable::allocate(self.size)?;
        for (symbol, stub) in self.imports.iter().zip(memory.chunks_mut(STUB_SIZE)) {
            let name = symbol.name()?;
            let address = routine(name).ok_or_else(|| format!("it calls '{name}'"))?;
            stub.copy_from_slice([HOST.jump, address.to_le_bytes()].as_flattened());
        }
        let base = memory.as_ptr().addr();
        for (section, start) in &self.sections {
            let contents = &mut memory[*start..][..section.size() as usize];
            contents.copy_from_slice(section.data()?);
            self.relocate(section, contents, base)?;
        }
        let code = make_executable(memory)?;
        cruller_host::code::publish(&code);
        Ok(code)
    }

    /// Fills in the `contents` of a section, for a mapping at `base`.
    pub fn relocate(&self, section: &Section<'_>, contents: &mut [u8], base: usize) -> Result<(), Failure> {
        let start = self.start_of(section.index());
        for (offset, relocation) in section.relocations() {
            let (RelocationTarget::Symbol(symbol), RelocationFlags::Elf { r_type }) =
                (relocation.target(), relocation.flags())
            else {
                return Err("a relocation has no symbol".into());
            };
            let symbol = self.file.symbol_by_index(symbol)?;
            let address = match (self.place_of(&symbol), start) {
                (Some(place), _) => base.wrapping_add(place) as i64,
                // Debug information refers to its own parts by their offsets.
                (None, None) => symbol.address() as i64,
                (None, Some(_)) => return Err("a symbol is not loaded".into()),
            };
            (HOST.relocate)(Site {
                kind: r_type,
                bytes: contents.get_mut(offset as usize..).unwrap_or_default(),
                target: address.wrapping_add(relocation.addend()),
                place: (base + start.unwrap_or(0)).wrapping_add(offset as usize) as i64,
                is_import: symbol.is_undefined(),
            })?;
        }
        Ok(())
    }
}

fn is_allocated(section: &Section<'_>) -> bool {
    matches!(section.flags(), SectionFlags::Elf { sh_flags } if sh_flags & u64::from(elf::SHF_ALLOC) != 0)
}

/// An object file that is mapped, relocated and registered with debuggers.
pub struct LoadedObject {
    /// Comes first, so that it is dropped before the code that it describes.
    symbols: Registration,
    memory: Arc<Mmap>,
    entry: usize,
    call_stack: usize,
}

impl Drop for LoadedObject {
    /// gdb does not notice that code with a breakpoint in it has gone, and would write to the next code at that
    /// address. So such code stays mapped.
    fn drop(&mut self) {
        // The symbol file ends with a copy of the code as it was loaded, and a breakpoint changes the code.
        let has_breakpoint = !self.symbols.file().ends_with(&self.memory);
        if has_breakpoint {
            std::mem::forget(self.memory.clone());
        }
    }
}

impl LoadedObject {
    /// `name` is what debuggers call the code, and `perf` too if it `is_profiled`.
    pub fn load(object: &[u8], name: &str, is_profiled: bool) -> Result<Self, String> {
        Self::link(object, name, is_profiled)
            .map_err(|reason| format!("the kernel's code cannot be loaded: {reason}"))
    }

    fn link(object: &[u8], name: &str, is_profiled: bool) -> Result<Self, Failure> {
        let file = File::parse(object)?;
        if file.elf_header().e_machine.get(LittleEndian) != HOST.number {
            return Err(format!("it is for another architecture, {:?}", file.architecture()).into());
        }
        let placement = Placement::of(&file)?;
        let memory = placement.map()?;
        let find =
            |name| placement.place_of(&file.symbol_by_name(name)?).filter(|&place| place < memory.len());
        let entry = find(ENTRY_SYMBOL).ok_or("it has no entry point")?;
        let call_stack = find(CALL_STACK_SYMBOL).and_then(|place| memory[place..].first_chunk());
        let call_stack = call_stack.map_or(0, |&bytes| usize::from_le_bytes(bytes));

        let symbols = SymbolFile::new(&placement, &memory, name)?;
        if is_profiled && let Err(error) = symbols.show_to_perf(&memory, name) {
            tracing::warn!(%error, "the files for perf cannot be written");
        }
        // SAFETY: the result drops the registration before the memory.
        let symbols = unsafe { Registration::new(symbols.bytes, &memory) };
        Ok(Self { symbols, entry, call_stack, memory: Arc::new(memory) })
    }

    /// Valid while `self` lives.
    pub fn entry(&self) -> Entry<Geometry> {
        // SAFETY: the compiler gives the entry point this type.
        unsafe { std::mem::transmute::<*const u8, Entry<Geometry>>(self.memory[self.entry..].as_ptr()) }
    }

    /// An upper bound on the stack that a call of the entry point takes. The object file tells only the part for real
    /// calls.
    pub fn stack_size(&self) -> usize {
        (LEAST_STACK + STACK_PER_CODE_BYTE * self.memory.len()).saturating_add(self.call_stack)
    }
}
