//! SPIR-V modules, with the values of their specialisation constants.

use std::collections::HashMap;

use bytemuck::NoUninit;
use cruller_abi::spirv::{Constants, Words};

use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

/// The few numbers of SPIR-V that tell a constant's size. The compiler reads the rest.
const OP_TYPE_BOOL: u32 = 20;
const OP_TYPE_INT: u32 = 21;
const OP_TYPE_FLOAT: u32 = 22;
const OP_SPEC_CONSTANT_TRUE: u32 = 48;
const OP_SPEC_CONSTANT: u32 = 50;
const OP_DECORATE: u32 = 71;
const OP_GROUP_DECORATE: u32 = 74;
const SPEC_ID: u32 = 1;

/// A SPIR-V module, with its build options and specialisation constants.
///
/// ```
/// # let context = cruller::Context::open(cruller::Settings::default())?;
/// # let words: &[u32] = &[
/// #     0x7230203, 0x10000, 0, 9, 0, 0x20011, 4, 0x20011, 6, 0x3000e, 2, 2, 0x4000f, 6, 1, 0x747570,
/// #     0x40047, 2, 1, 0, 0x20013, 3, 0x40015, 4, 32, 0, 0x40020, 5, 5, 4, 0x40021, 6, 3, 5, 0x40032, 4, 2,
/// #     0, 0x50036, 3, 1, 0, 6, 0x30037, 5, 7, 0x200f8, 8, 0x3003e, 7, 2, 0x100fd, 0x10038
/// # ];
/// # let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
/// // The kernel `put` of this module stores its specialisation constant number 0.
/// let module = cruller::Spirv::new(bytes)?.constant(0, 5_i32)?;
/// let (put, out) = (context.build_spirv(&module)?.kernel("put")?, context.buffer::<i32>(1)?);
/// let queue = context.queue();
/// // SAFETY: one work-item writes the one element.
/// unsafe { queue.launch(&put, 1, &[&out]) }?;
/// assert_eq!(queue.read(&out)?, [5]);
/// # Ok::<(), cruller::Error>(())
/// ```
// Recordings store this, so its fields are part of their format.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Spirv {
    #[serde(with = "serde_bytes")]
    pub(super) bytes: Vec<u8>,
    pub(super) options: Vec<u8>,
    pub(super) constants: Constants,
}

impl Spirv {
    /// Checks the module's header, and that it ends with an instruction. The build checks the rest.
    pub fn new(bytes: impl Into<Vec<u8>>) -> Result<Self> {
        let bytes = bytes.into();
        Words::new(&bytes).map_err(|reason| Error::new(ErrorKind::Value, reason))?;
        Ok(Self { bytes, options: Vec::new(), constants: Constants::new() })
    }

    /// Whether `bytes` start as SPIR-V does.
    pub fn is_spirv(bytes: &[u8]) -> bool {
        cruller_abi::spirv::has_magic(bytes)
    }

    /// The module as it was given.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Sets the options, which are those of `clBuildProgram`.
    #[must_use]
    pub fn options(self, options: impl Into<Vec<u8>>) -> Self {
        Self { options: options.into(), ..self }
    }

    /// Sets the specialisation constant with this `SpecId`. The value must have the constant's size.
    pub fn constant(mut self, id: u32, value: impl NoUninit) -> Result<Self> {
        self.set_constant(id, bytemuck::bytes_of(&value)).map(|()| self)
    }

    /// Like [`Self::constant`], from the value's bytes.
    pub fn set_constant(&mut self, id: u32, value: &[u8]) -> Result<()> {
        let Some(size) = self.constant_size(id) else {
            return Err(Error::new(
                ErrorKind::Value,
                format!("the module has no specialisation constant {id}"),
            ));
        };
        ensure!(
            size == value.len(),
            Value,
            "specialisation constant {id} has {size} bytes, not {}",
            value.len()
        );
        self.constants.insert(id, value.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)));
        Ok(())
    }

    /// The bytes of the specialisation constant with this `SpecId`, if the module has it. A `bool` has one.
    pub fn constant_size(&self, id: u32) -> Option<usize> {
        let mut sizes = HashMap::new();
        let mut spec_ids = HashMap::new();
        for (_, opcode, operands) in Words::new(&self.bytes).ok()?.instructions() {
            match (opcode, operands) {
                (OP_DECORATE, &[target, SPEC_ID, spec_id]) => {
                    spec_ids.insert(target, spec_id);
                }
                (OP_GROUP_DECORATE, [group, targets @ ..]) if let Some(&spec_id) = spec_ids.get(group) => {
                    spec_ids.extend(targets.iter().map(|&target| (target, spec_id)))
                }
                (OP_TYPE_BOOL, &[ty]) => {
                    sizes.insert(ty, 1);
                }
                (OP_TYPE_INT | OP_TYPE_FLOAT, &[ty, bits @ 8..=64, ..]) => {
                    sizes.insert(ty, bits as usize / 8);
                }
                (OP_SPEC_CONSTANT_TRUE..=OP_SPEC_CONSTANT, [ty, constant, ..])
                    if spec_ids.get(constant) == Some(&id) =>
                {
                    return sizes.get(ty).copied();
                }
                _ => {}
            }
        }
        None
    }
}
