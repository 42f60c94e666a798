//! Cuts the library into small modules, and writes them out with a sorted index.
//!
//! Opening a module costs time for each function in it, and each module costs 2 kB of fixed tables,
//! so a few neighbours in the index share one. Cloning the library for each would take minutes; cutting
//! it in four, again and again, takes seconds.

use std::fs;
use std::path::Path;

use inkwell::module::{Linkage, Module};
use inkwell::types::AnyTypeEnum;
use inkwell::values::InstructionValue;

use crate::Result;
use crate::merge::{Optimiser, builtins, name};

const BUILTINS_PER_MODULE: usize = 6;
const PARTS_PER_CUT: usize = 4;

#[derive(Default)]
struct Archive {
    modules: Vec<u8>,
    names: Vec<u8>,
    index: Vec<u8>,
}

pub fn write(library: Module<'_>, out: &Path) -> Result {
    let mut names: Vec<_> = builtins(&library).map(name).collect();
    names.sort();
    let groups: Vec<_> = names
        .chunk_by(|a, b| source_name(a) == source_name(b))
        .flat_map(|overloads| overloads.chunks(BUILTINS_PER_MODULE))
        .collect();
    let mut archive = Archive::default();
    archive.cut(&Optimiser::new()?, &library, &groups)?;
    fs::write(out.join("modules"), archive.modules)?;
    fs::write(out.join("names"), archive.names)?;
    Ok(fs::write(out.join("index"), archive.index)?)
}

/// `exp` for `_Z3expf`.
fn source_name(symbol: &str) -> &str {
    let Some(mangled) = symbol.strip_prefix("_Z") else { return symbol };
    let rest = mangled.trim_start_matches(|c: char| c.is_ascii_digit());
    mangled[..mangled.len() - rest.len()].parse().map_or(symbol, |length: usize| &rest[..length])
}

/// The size of a builtin, where each lane of a vector instruction counts as one operation.
fn operations_in(module: &Module<'_>, builtin: &str) -> usize {
    let blocks = module.get_function(builtin).into_iter().flat_map(|function| function.get_basic_blocks());
    let lanes = |instruction: InstructionValue<'_>| match instruction.get_type() {
        AnyTypeEnum::VectorType(vector) => vector.get_size() as usize,
        _ => 1,
    };
    blocks.flat_map(|block| block.get_instructions()).map(lanes).sum()
}

impl Archive {
    /// `module` defines exactly the builtins of `groups`.
    fn cut(&mut self, optimiser: &Optimiser, module: &Module<'_>, groups: &[&[String]]) -> Result {
        if let [group] = groups {
            return self.add(module, group);
        }
        for wanted in groups.chunks(groups.len().div_ceil(PARTS_PER_CUT)) {
            let part = module.clone();
            let kept = wanted.concat();
            for function in builtins(&part).filter(|&function| kept.binary_search(&name(function)).is_err()) {
                function.set_linkage(Linkage::Internal);
            }
            optimiser.run(&part, "globaldce")?;
            self.cut(optimiser, &part, wanted)?;
        }
        Ok(())
    }

    fn add(&mut self, module: &Module<'_>, group: &[String]) -> Result {
        for function in builtins(module) {
            function.set_linkage(Linkage::LinkOnceODR);
        }
        let module_start = self.modules.len();
        let bitcode = module.write_bitcode_to_memory();
        // Bitcode is whole words. What follows them is a NUL that inkwell adds.
        self.modules.extend(bitcode.as_slice().as_chunks::<4>().0.as_flattened());
        for name in group {
            let name_start = self.names.len();
            self.names.extend(name.as_bytes());
            for word in
                [name_start, self.names.len(), module_start, self.modules.len(), operations_in(module, name)]
            {
                self.index.extend(u32::try_from(word)?.to_le_bytes());
            }
        }
        Ok(())
    }
}
