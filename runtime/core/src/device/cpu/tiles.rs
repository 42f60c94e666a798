//! A launch as compiled code takes it: cut into tiles, with its arguments in one block.

use cruller_abi::cpu::{Code, Geometry, MAX_LANES, SCRATCH_ALIGN, Tiling};
use cruller_abi::{Argument, Range};
use smallvec::SmallVec;

use super::backend::LoadedCode;
use super::scratch::{Scratch, ScratchSize};
use crate::device::DeviceError;

#[derive(Clone)]
pub struct Tiles {
    args: SmallVec<[u8; 256]>,
    pub geometry: Geometry,
    pub count: u64,
    groups_in_tile: u64,
}

impl Tiles {
    /// Cuts a launch into tiles, with no arguments yet. Where the kernel leaves the size of a tile open, there are
    /// about `wanted` of them, each a multiple of `grain` long.
    pub fn new(range: &Range, code: &Code, wanted: u64, grain: u32) -> Result<Self, DeviceError> {
        let mut tile_size = range.local.map(u64::from);
        if code.tiling == Tiling::Rows {
            tile_size = [1; 3];
            let share = range.work_items().div_ceil(wanted);
            // With whole packs of the greatest width in each tile, tier 2 can take over midway whatever its own width
            // is.
            let grain = if share >= MAX_LANES.into() { MAX_LANES } else { grain };
            tile_size[code.tile_axis()] = share.next_multiple_of(grain.into());
        }
        let mut tiles = std::array::from_fn(|axis| range.global[axis].div_ceil(tile_size[axis]));
        let groups_in_tile = code.layout.groups_in_tile(code.lanes);
        tiles[0] = tiles[0].div_ceil(groups_in_tile);
        let geometry = Geometry {
            offset: range.offset,
            global: range.global,
            tile_size,
            tiles,
            dimensions: range.dimensions.into(),
            printf_buffer: 0,
            scratch_offset: 0,
        };
        let count = geometry.tiles.into_iter().try_fold(1, u64::checked_mul).filter(|&count| count < 1 << 62);
        let too_many = || DeviceError::OutOfResources("the launch has over 2^62 work-groups".into());
        Ok(Self { args: SmallVec::new(), geometry, count: count.ok_or_else(too_many)?, groups_in_tile })
    }

    /// Whether `other` can run these tiles, which were cut for `code`.
    pub fn suit(&self, code: &Code, other: &Code) -> bool {
        let cut = |code: &Code| (code.tile_axis(), code.layout.groups_in_tile(code.lanes));
        let has_whole_packs = self.geometry.tile_size[other.tile_axis()].is_multiple_of(other.lanes.into());
        cut(code) == cut(other) && (other.tiling == Tiling::Groups || has_whole_packs)
    }

    /// Lays the block out as [`cruller_abi::cpu::arg_offsets`] says.
    pub fn set_args(&mut self, args: &[Argument<'_>]) {
        let block = &mut self.args;
        let mut local_memory = 0u64;
        block.clear();
        for arg in args {
            match *arg {
                Argument::Value(bytes) => block.extend_from_slice(bytes),
                Argument::Buffer { address, .. } => block.extend_from_slice(&address.to_le_bytes()),
                Argument::Image(image) => block.extend_from_slice(bytemuck::bytes_of(&image)),
                Argument::Sampler(bits) => block.extend_from_slice(&u64::from(bits).to_le_bytes()),
                Argument::Local(size) => {
                    block.extend_from_slice(&local_memory.to_le_bytes());
                    local_memory += size.next_multiple_of(SCRATCH_ALIGN) * self.groups_in_tile;
                }
            }
        }
        self.geometry.scratch_offset = local_memory;
    }

    pub fn needs(&self, code: &LoadedCode) -> ScratchSize {
        let memory = self.geometry.scratch_offset + code.info.scratch_size(self.geometry.tile_size);
        ScratchSize { memory: memory as usize, stack: code.object.stack_size() }
    }

    /// # Safety
    /// `code` must be this kernel's, with guards that hold for this launch, and `scratch` must meet its
    /// [needs](Self::needs). The tiles must exist, and the arguments must be valid.
    pub unsafe fn run(&self, code: &LoadedCode, scratch: &mut Scratch, tiles: std::ops::Range<u64>) {
        let entry = code.object.entry();
        let memory = scratch.memory.as_mut_ptr();
        cruller_host::code::prepare_to_run();
        // SAFETY: the caller's promise.
        scratch
            .stack
            .run(|| unsafe { entry(self.args.as_ptr(), &self.geometry, memory, tiles.start, tiles.end) });
        cruller_host::processor::fence_streamed_stores();
    }
}
