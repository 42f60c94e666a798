//! What the vectoriser is told of the machine and the launch.

use cruller_abi::Specialisation;
use cruller_abi::cpu::Isa;

pub struct PackRequest<'a> {
    pub isa: Isa,
    /// Whether one instruction gives dot products of bytes.
    pub has_dot_products: bool,
    /// The user's choice of width.
    pub lanes: Option<u32>,
    /// Bounds the vectoriser's own choice.
    pub most_lanes: u32,
    /// Whether a pack is a sub-group. The kernel is then vectorised however ill that suits it.
    pub is_sub_group: bool,
    /// Whether each lane belongs to another work-group.
    pub spans_groups: bool,
    /// The length of a row of work-items, if it is known.
    pub row: Option<u64>,
    /// What the code may assume of its launches.
    pub facts: &'a Specialisation,
}
