//! Kernels as zebins: the ELF files that Intel's drivers load, with a YAML section that describes each kernel.
//!
//! It is also the form in which Cruller caches and exports Gen code, so what Intel's driver accepts from us is
//! exactly what our own dispatcher runs.

use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader as _, Rela as _, SectionHeader as _};
use object::write::StringId;
use object::write::elf::{FileHeader, Rel, SectionHeader, SectionIndex, Sym, Writer};
use object::{Endianness, LittleEndian as Le};
use serde::Deserialize;

use crate::kernel::{Content, Kernel, LOCAL_ID_BYTES, LaunchValue, PayloadField, Relocation};

const MACHINE_INTEL_GT: u16 = 205;
const SECTION_ZE_INFO: u32 = 0xff00_0011;
const ADDRESS_64: u32 = 1;
const ADDRESS_LOW: u32 = 2;
const ADDRESS_HIGH: u32 = 3;
/// A note that names the core family, Gen12LP: its sizes, its type, its owner and its value.
const COMPATIBILITY: &[u8] = b"\x08\0\0\0\x04\0\0\0\x02\0\0\0IntelGT\0\x12\0\0\0";
const CONSTANTS: &str = ".data.const";

const IMPLICIT_NAMES: [(LaunchValue, &str); 6] = [
    (LaunchValue::GlobalOffset, "global_id_offset"),
    (LaunchValue::LocalSize, "local_size"),
    (LaunchValue::GlobalSize, "global_size"),
    (LaunchValue::GroupCount, "group_count"),
    (LaunchValue::Dimensions, "work_dimensions"),
    (LaunchValue::PrintfBuffer, "printf_buffer"),
];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a Gen12LP kernel that Cruller can run: {0}")]
pub struct BadZebin(String);

fn bad(reason: impl ToString) -> BadZebin {
    BadZebin(reason.to_string())
}

#[derive(Deserialize)]
struct ZeInfo {
    kernels: Vec<ZeKernel>,
}

#[derive(Deserialize)]
struct ZeKernel {
    name: String,
    execution_env: Environment,
    #[serde(default)]
    payload_arguments: Vec<ZeArgument>,
    #[serde(default)]
    per_thread_memory_buffers: Vec<ThreadMemory>,
}

#[derive(Deserialize)]
struct Environment {
    simd_size: u8,
    barrier_count: u32,
    slm_size: u32,
}

#[derive(Deserialize)]
struct ZeArgument {
    arg_type: String,
    offset: u32,
    size: u32,
    arg_index: Option<u32>,
    addrmode: Option<String>,
    slm_alignment: Option<u32>,
}

#[derive(Deserialize)]
struct ThreadMemory {
    size: u32,
}

impl ZeArgument {
    fn field(&self) -> Result<PayloadField, BadZebin> {
        let implicit = IMPLICIT_NAMES.iter().find(|&&(_, name)| name == self.arg_type);
        let content =
            match (self.arg_type.as_str(), self.arg_index, self.addrmode.as_deref(), self.slm_alignment) {
                ("arg_byvalue", Some(index), ..) => Content::Value(index),
                ("arg_bypointer", Some(index), Some("stateless"), _) => Content::GlobalPointer(index),
                ("arg_bypointer", Some(index), Some("slm"), Some(alignment @ 1..)) => {
                    Content::LocalPointer { index, alignment }
                }
                (other, ..) => Content::Implicit(
                    implicit.ok_or_else(|| bad(format!("it has an argument of type {other}")))?.0,
                ),
            };
        if self.offset.saturating_add(self.size) > 4096 {
            return Err(bad("its arguments overflow the registers"));
        }
        Ok(PayloadField { content, offset: self.offset, size: self.size })
    }
}

/// A list of mappings, one level into a kernel's own. Intel's parser takes less than YAML: it needs lists
/// indented and not empty, which the serialisers do not offer.
fn yaml_list(key: &str, items: &[String]) -> String {
    let items: String =
        items.iter().map(|item| format!("      - {}\n", item.replace(", ", "\n        "))).collect();
    if items.is_empty() { items } else { format!("    {key}:\n{items}") }
}

fn describe(&PayloadField { content, offset, size }: &PayloadField) -> String {
    let pointer = |index| format!("arg_bypointer, arg_index: {index}, access_type: readwrite");
    let what = match content {
        Content::Implicit(what) => {
            IMPLICIT_NAMES.iter().find(|&&(known, _)| known == what).expect("every one has a name").1.into()
        }
        Content::Value(index) => format!("arg_byvalue, arg_index: {index}"),
        Content::GlobalPointer(index) => {
            format!("{}, addrmode: stateless, addrspace: global", pointer(index))
        }
        Content::LocalPointer { index, alignment } => {
            format!("{}, addrmode: slm, addrspace: local, slm_alignment: {alignment}", pointer(index))
        }
    };
    format!("arg_type: {what}, offset: {offset}, size: {size}")
}

impl Kernel {
    fn info(&self) -> String {
        let Self { name, simd, local_memory, scratch, .. } = self;
        let scratch = (*scratch != 0).then(|| format!("type: scratch, usage: single_space, size: {scratch}"));
        [
            format!(
                "version: '1.15'\nkernels:\n  - name: {name}\n    execution_env:\n      grf_count: 128\n"
            ),
            format!("      simd_size: {simd}\n      slm_size: {local_memory}\n"),
            format!("      barrier_count: {}\n", u8::from(self.has_barrier)),
            yaml_list("payload_arguments", &self.payload.iter().map(describe).collect::<Vec<_>>()),
            yaml_list(
                "per_thread_payload_arguments",
                &[format!("arg_type: local_id, offset: 0, size: {LOCAL_ID_BYTES}")],
            ),
            yaml_list("per_thread_memory_buffers", scratch.as_slice()),
        ]
        .concat()
    }

    pub fn to_zebin(&self) -> Vec<u8> {
        let (mut in_code, mut in_constants) = (Vec::new(), Vec::new());
        let relocation = |at: u32, r_type, target: u32| Rel {
            r_offset: at.into(),
            r_sym: 1,
            r_type,
            r_addend: target.into(),
        };
        for &entry in &self.relocations {
            match entry {
                Relocation::CodeLow(at) => in_code.push(relocation(at, ADDRESS_LOW, 0)),
                Relocation::CodeHigh(at) => in_code.push(relocation(at, ADDRESS_HIGH, 0)),
                Relocation::Pointer { at, target } => in_constants.push(relocation(at, ADDRESS_64, target)),
            }
        }
        let text = format!(".text.{}", self.name);
        let info = self.info();
        let mut sections = vec![
            Section { name: &text, kind: elf::SHT_PROGBITS, data: &self.code, relocations: &in_code },
            Section { name: ".ze_info", kind: SECTION_ZE_INFO, data: info.as_bytes(), relocations: &[] },
            Section {
                name: ".note.intelgt.compat",
                kind: elf::SHT_NOTE,
                data: COMPATIBILITY,
                relocations: &[],
            },
        ];
        if !self.constants.is_empty() {
            sections.push(Section {
                name: CONSTANTS,
                kind: elf::SHT_PROGBITS,
                data: &self.constants,
                relocations: &in_constants,
            });
        }
        write_elf(&sections)
    }

    pub fn from_zebin(bytes: &[u8]) -> Result<Self, BadZebin> {
        let header = FileHeader64::<Le>::parse(bytes).map_err(bad)?;
        let table = header.sections(Le, bytes).map_err(bad)?;
        let section = |name: &str| table.section_by_name(Le, name.as_bytes()).map(|(_, section)| section);
        let data =
            |name: &str| section(name).map_or(Ok(&[][..]), |section| section.data(Le, bytes).map_err(bad));
        if header.e_machine(Le) != MACHINE_INTEL_GT || data(".note.intelgt.compat")? != COMPATIBILITY {
            return Err(bad("it was made for other hardware"));
        }
        let info: ZeInfo = serde_yaml_ng::from_slice(data(".ze_info")?).map_err(bad)?;
        let Ok([info]) = <[_; 1]>::try_from(info.kernels) else {
            return Err(bad("it does not hold exactly one kernel"));
        };
        let text = format!(".text.{}", info.name);
        let (code, constants) = (data(&text)?.to_vec(), data(CONSTANTS)?.to_vec());

        let mut relocations = Vec::new();
        for (name, size) in [(text.as_str(), code.len()), (CONSTANTS, constants.len())] {
            let Some(section) = section(&format!(".rela{name}")) else { continue };
            for entry in section.data_as_array::<elf::Rela64<Le>, _>(Le, bytes).map_err(bad)? {
                let fits = |width| entry.r_offset(Le).saturating_add(width) <= size as u64;
                let at = entry.r_offset(Le) as u32;
                relocations.push(match (entry.r_type(Le, false), name == CONSTANTS) {
                    (ADDRESS_LOW, false) if fits(4) => Relocation::CodeLow(at),
                    (ADDRESS_HIGH, false) if fits(4) => Relocation::CodeHigh(at),
                    (ADDRESS_64, true) if fits(8) => {
                        Relocation::Pointer { at, target: entry.r_addend(Le) as u32 }
                    }
                    _ => return Err(bad("a relocation is out of place")),
                });
            }
        }
        let Environment { simd_size: simd, barrier_count, slm_size: local_memory } = info.execution_env;
        let scratch = info.per_thread_memory_buffers.first().map_or(0, |memory| memory.size);
        if code.is_empty()
            || !matches!(simd, 8 | 16)
            || !(scratch == 0 || (10..=21).any(|log| scratch == 1 << log))
        {
            return Err(bad("its code, SIMD width or scratch size is out of range"));
        }
        let payload = info.payload_arguments.iter().map(ZeArgument::field).collect::<Result<_, _>>()?;
        Ok(Self {
            name: info.name,
            simd,
            code,
            constants,
            relocations,
            payload,
            local_memory,
            scratch,
            has_barrier: barrier_count != 0,
        })
    }
}

struct Section<'a> {
    name: &'a str,
    kind: u32,
    data: &'a [u8],
    /// They all refer to one symbol, at the start of the constants.
    relocations: &'a [Rel],
}

/// What the writer has reserved for a [`Section`].
struct Reserved {
    name: StringId,
    index: SectionIndex,
    offset: usize,
    /// The name and the offset of its table of relocations, if it has any.
    table: Option<(StringId, usize)>,
}

fn write_elf(sections: &[Section]) -> Vec<u8> {
    let table_names: Vec<_> = sections.iter().map(|section| format!(".rela{}", section.name)).collect();
    let mut bytes = Vec::new();
    let mut writer = Writer::new(Endianness::Little, true, &mut bytes);

    // The writer takes two passes, in the same order: one reserves room for everything, and the next writes it.
    writer.reserve_file_header();
    let mut reserved = Vec::new();
    for (section, table_name) in sections.iter().zip(&table_names) {
        let name = writer.add_section_name(section.name.as_bytes());
        let index = writer.reserve_section_index();
        let offset = writer.reserve(section.data.len(), 8);
        let table = (!section.relocations.is_empty()).then(|| {
            writer.reserve_section_index();
            let name = writer.add_section_name(table_name.as_bytes());
            (name, writer.reserve_relocations(section.relocations.len(), true))
        });
        reserved.push(Reserved { name, index, offset, table });
    }
    let constants = sections.iter().zip(&reserved).find(|(section, _)| section.name == CONSTANTS);
    let symbol = constants.map(|(section, reserved)| Sym {
        name: Some(writer.add_string(b"constants")),
        section: Some(reserved.index),
        st_info: elf::STB_GLOBAL << 4 | elf::STT_OBJECT,
        st_other: 0,
        st_shndx: 0,
        st_value: 0,
        st_size: section.data.len() as u64,
    });
    writer.reserve_null_symbol_index();
    if let Some(symbol) = &symbol {
        writer.reserve_symbol_index(symbol.section);
    }
    let symbols = writer.reserve_symtab_section_index();
    writer.reserve_symtab();
    writer.reserve_strtab_section_index();
    writer.reserve_strtab();
    writer.reserve_shstrtab_section_index();
    writer.reserve_shstrtab();
    writer.reserve_section_headers();

    let header = FileHeader {
        os_abi: 0,
        abi_version: 0,
        e_type: elf::ET_REL,
        e_machine: MACHINE_INTEL_GT,
        e_entry: 0,
        e_flags: 0,
    };
    writer.write_file_header(&header).expect("a vector can grow");
    for &Section { data, relocations, .. } in sections {
        writer.write_align(8);
        writer.write(data);
        if !relocations.is_empty() {
            writer.write_align_relocation();
            for relocation in relocations {
                writer.write_relocation(true, relocation);
            }
        }
    }
    writer.write_null_symbol();
    if let Some(symbol) = &symbol {
        writer.write_symbol(symbol);
    }
    writer.write_strtab();
    writer.write_shstrtab();
    writer.write_null_section_header();
    for (section, Reserved { name, index, offset, table }) in sections.iter().zip(reserved) {
        writer.write_section_header(&SectionHeader {
            name: Some(name),
            sh_type: section.kind,
            sh_flags: 0,
            sh_addr: 0,
            sh_offset: offset as u64,
            sh_size: section.data.len() as u64,
            sh_link: 0,
            sh_info: 0,
            sh_addralign: 4,
            sh_entsize: 0,
        });
        if let Some((name, offset)) = table {
            writer.write_relocation_section_header(
                name,
                index,
                symbols,
                offset,
                section.relocations.len(),
                true,
            );
        }
    }
    writer.write_symtab_section_header(1);
    writer.write_strtab_section_header();
    writer.write_shstrtab_section_header();
    bytes
}
