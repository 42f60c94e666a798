//! Settles the grid of one compile, and what follows from it for the kernel.

use cruller_abi::Specialisation;
use cruller_abi::nvidia::{Grid, Target};
use inkwell::module::Module;

use super::grid::Workload;
use super::interior;
use super::tables::Tables;
use crate::ir::Function;
use crate::kernel::sees_groups;

pub struct GridChoice<'c> {
    pub grid: Grid,
    /// The grids that may be faster, the likeliest first.
    pub others: Vec<Grid>,
    pub margins: Option<[u64; 3]>,
    /// The `constant` tables that this grid copies to shared memory.
    pub tables: Option<Tables<'c>>,
    pub keeps_groups: bool,
    pub is_interleaved: bool,
}

impl<'c> GridChoice<'c> {
    pub fn plain() -> Self {
        Self {
            grid: Grid::PLAIN,
            others: Vec::new(),
            margins: None,
            tables: None,
            keeps_groups: true,
            is_interleaved: false,
        }
    }

    /// Adds to `relied_on` those of the `facts` that any of the grids needs, since all get the same guards.
    pub fn make(
        module: &Module<'c>,
        kernel: Function<'c>,
        target: Target,
        facts: &Specialisation,
        relied_on: &mut Specialisation,
    ) -> Self {
        let keeps_groups = sees_groups(module, kernel);
        let margins = interior::margins(kernel, facts).filter(|_| !keeps_groups);
        let Some(launch) = Workload::new(module, kernel, facts) else {
            return Self { margins, ..Self::plain() };
        };
        // Copying tables needs a barrier, and a stencil's warps run different copies of the kernel.
        let tables = Tables::of(kernel, facts).filter(|_| margins.is_none());
        let mut others = match target.items {
            Some(most) => vec![launch.with_items(most)],
            None => launch.rank(margins.is_some(), tables.is_some()),
        };
        if let Some(tables) = tables.as_ref().filter(|_| others.iter().any(|grid| grid.copies_tables)) {
            tables.rely_on_sizes(kernel, relied_on);
        }
        let grid = others.remove(others.iter().position(|&grid| Some(grid) == target.grid).unwrap_or(0));
        let is_interleaved = grid.items > 1 && launch.interleaves();
        Self {
            grid,
            others,
            margins,
            tables: tables.filter(|_| grid.copies_tables),
            keeps_groups,
            is_interleaved,
        }
    }
}
