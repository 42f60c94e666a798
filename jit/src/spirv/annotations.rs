//! The head of a module: what it asks of the device, its entry points, and what it says of each id.
//!
//! Decorations that only allow an optimisation, such as `NoSignedWrap` and `FPFastMathMode`, are dropped, as the
//! same promises in OpenCL C are.

use cruller_abi::{Language, spirv};
use rspirv::spirv::{
    AddressingModel, Capability, Decoration, ExecutionModel, FunctionParameterAttribute as Attribute,
    LinkageType, MemoryModel, Op,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::instruction::{Id, Instruction, lacking, text};
use super::{Result, SPIRV_PREFIX};

/// Names that mean something to LLVM or to our passes.
const RESERVED_PREFIXES: [&str; 4] = ["llvm.", "__cruller_", "__ocl_", SPIRV_PREFIX];

/// The decorations that are read.
#[derive(Clone, Copy, PartialEq)]
pub enum Annotation {
    Alignment,
    AlignmentId,
    BuiltIn,
    ByValue,
    Constant,
    Linkage,
    Name,
    NoAlias,
    NoWrite,
    Packed,
    Rounding,
    Saturated,
    SpecId,
    Volatile,
}

/// The decorations of one id, with their operands. An id has each at most once, so decoration groups cannot multiply them.
type AnnotationList<'m> = SmallVec<[(Annotation, &'m [u32]); 2]>;

#[derive(Default)]
pub struct Annotations<'m> {
    pub has_memory_model: bool,
    pub entry_points: Vec<Instruction<'m>>,
    /// Keyed by the id of their function.
    pub execution_modes: FxHashMap<Id, Vec<Instruction<'m>>>,
    marks: FxHashMap<Id, AnnotationList<'m>>,
    /// Whether each set of extended instructions only describes the program.
    sets: FxHashMap<Id, bool>,
}

impl<'m> Annotations<'m> {
    /// Gives whether the instruction is one of the head's.
    pub fn note(&mut self, it: &Instruction<'m>, language: &Language) -> Result<bool> {
        match it.op {
            Op::Capability => check_capability(it.choice(0, Capability::from_u32)?, language)?,
            Op::Extension => {
                let (name, _) = text(it.operands)?;
                let is_known = spirv::extensions(language).any(|each| each == name);
                check!(is_known || name == "SPV_KHR_non_semantic_info", "the device has no extension {name}");
            }
            Op::ExtInstImport => {
                let (name, _) = text(it.operands)?;
                let is_ignored = name.starts_with("NonSemantic.") || name == "OpenCL.DebugInfo.100";
                check!(
                    is_ignored || name == spirv::INSTRUCTION_SET,
                    "the device has no instruction set {name}"
                );
                self.sets.insert(it.result, is_ignored);
            }
            Op::MemoryModel => {
                let models = (it.choice(0, AddressingModel::from_u32)?, it.choice(1, MemoryModel::from_u32)?);
                let wanted = (AddressingModel::Physical64, MemoryModel::OpenCL);
                check!(models == wanted, "the module is for {models:?}, and the device is {wanted:?}");
                self.has_memory_model = true;
            }
            Op::EntryPoint => {
                let model = it.choice(0, ExecutionModel::from_u32)?;
                check!(model == ExecutionModel::Kernel, "the entry point is for {model:?}, and is no kernel");
                self.entry_points.push(*it);
            }
            Op::ExecutionMode | Op::ExecutionModeId => {
                self.execution_modes.entry(it.word(0)?).or_default().push(*it)
            }
            Op::Name => self.add(it.word(0)?, Annotation::Name, it.rest(1)),
            Op::Decorate | Op::DecorateId => {
                if let Some(mark) = mark_of(it)? {
                    self.add(it.word(0)?, mark, it.rest(2));
                }
            }
            Op::GroupDecorate => {
                let marks = self.marks.get(&it.word(0)?).cloned().unwrap_or_default();
                for &target in it.rest(1) {
                    marks.iter().for_each(|&(mark, operands)| self.add(target, mark, operands));
                }
            }
            Op::Source | Op::SourceContinued | Op::SourceExtension | Op::String | Op::ModuleProcessed => {}
            Op::DecorationGroup | Op::DecorateString => {}
            Op::MemberName | Op::MemberDecorate | Op::MemberDecorateString | Op::GroupMemberDecorate => {}
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn add(&mut self, id: Id, mark: Annotation, operands: &'m [u32]) {
        let marks = self.marks.entry(id).or_default();
        marks.retain(|(other, _)| *other != mark);
        marks.push((mark, operands));
    }

    fn operands(&self, id: Id, mark: Annotation) -> Option<&'m [u32]> {
        self.marks.get(&id)?.iter().find(|(each, _)| *each == mark).map(|&(_, operands)| operands)
    }

    pub fn has(&self, id: Id, mark: Annotation) -> bool {
        self.operands(id, mark).is_some()
    }

    /// The operand of a decoration that has one.
    pub fn word(&self, id: Id, mark: Annotation) -> Option<u32> {
        self.operands(id, mark)?.first().copied()
    }

    /// Names serve only messages and queries, so a damaged one counts as none.
    pub fn name(&self, id: Id) -> String {
        const MOST_WORDS: usize = 256;
        let words = self.operands(id, Annotation::Name).filter(|words| words.len() <= MOST_WORDS);
        words.and_then(|words| text(words).ok()).map(|(name, _)| name).unwrap_or_default()
    }

    pub fn linkage(&self, id: Id) -> Result<Option<(String, LinkageType)>> {
        let Some(operands) = self.operands(id, Annotation::Linkage) else { return Ok(None) };
        let (name, rest) = text(operands)?;
        let kind = rest.first().copied().and_then(LinkageType::from_u32).ok_or("its linkage has no type")?;
        check_symbol(&name)?;
        Ok(Some((name, kind)))
    }

    pub fn is_ignored_set(&self, id: Id) -> Result<bool> {
        self.sets.get(&id).copied().ok_or_else(|| format!("%{id} is no set of instructions"))
    }
}

pub fn check_symbol(name: &str) -> Result<()> {
    check!(!name.is_empty(), "a kernel or a symbol has no name");
    check!(!name.contains(char::is_control), "the name {name:?} holds a control character");
    check!(!RESERVED_PREFIXES.iter().any(|prefix| name.starts_with(prefix)), "the name '{name}' is reserved");
    Ok(())
}

fn check_capability(capability: Capability, language: &Language) -> Result<()> {
    // Compilers declare these for much less than they stand for: a pointer to `half`, a required size of sub-groups,
    // or a type that nothing uses. What the device lacks is refused where it is used.
    let is_checked_in_use =
        matches!(capability, Capability::Float16 | Capability::Float64 | Capability::ImageReadWrite);
    if is_checked_in_use || spirv::capabilities(language).any(|each| each == capability as u32) {
        return Ok(());
    }
    Err(lacking(capability)
        .map_or_else(|| format!("the device has no capability {capability:?}"), String::from))
}

fn mark_of(it: &Instruction<'_>) -> Result<Option<Annotation>> {
    let with_operand = |mark| it.word(2).map(|_| mark);
    Ok(Some(match it.choice(1, Decoration::from_u32)? {
        Decoration::Alignment => with_operand(Annotation::Alignment)?,
        Decoration::AlignmentId => with_operand(Annotation::AlignmentId)?,
        Decoration::BuiltIn => with_operand(Annotation::BuiltIn)?,
        Decoration::FPRoundingMode => with_operand(Annotation::Rounding)?,
        Decoration::SpecId => with_operand(Annotation::SpecId)?,
        Decoration::Constant => Annotation::Constant,
        Decoration::CPacked => Annotation::Packed,
        Decoration::LinkageAttributes => Annotation::Linkage,
        Decoration::Restrict => Annotation::NoAlias,
        Decoration::SaturatedConversion => Annotation::Saturated,
        Decoration::Volatile => Annotation::Volatile,
        Decoration::FuncParamAttr => match it.choice(2, Attribute::from_u32)? {
            Attribute::ByVal => Annotation::ByValue,
            Attribute::NoAlias => Annotation::NoAlias,
            Attribute::NoWrite => Annotation::NoWrite,
            _ => return Ok(None),
        },
        _ => return Ok(None),
    }))
}
