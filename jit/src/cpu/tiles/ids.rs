//! The loops over tiles and packs, and the answers that they give to the stdlib's hooks.

use std::array::from_fn;
use std::mem::offset_of;

use cruller_abi::ImageDescriptor;
use cruller_abi::cpu::{Geometry, Layout, Tiling};

use super::TileShape;
use super::entry::Frame;
use crate::ir::{Block, Builder, IntTest, Op, Value, space};
use crate::kernel::{Hook, Query};

/// In instructions.
const UNROLLED_ROW_BUDGET: usize = 400;

/// The launch's geometry: constants where the code is specialised, and otherwise loaded once.
pub struct LaunchValues<'c> {
    offset: [Value<'c>; 3],
    global: [Value<'c>; 3],
    tile_size: [Value<'c>; 3],
    tiles: [Value<'c>; 3],
    dimensions: Value<'c>,
    printf_buffer: Value<'c>,
    /// One variable for all regions, since promoting each walks the whole function.
    pack_counter: Value<'c>,
    /// Where what holds for the whole launch is computed.
    prologue: Block<'c>,
    tiling: Tiling,
    layout: Layout,
    lanes: u32,
}

pub struct Tile<'c> {
    /// That of its first group.
    id: [Value<'c>; 3],
    /// The global id of its first work-item.
    origin: [Value<'c>; 3],
    size: [Value<'c>; 3],
}

pub struct PackIds<'c> {
    /// The local id of its first lane.
    id: [Value<'c>; 3],
    /// Its place among the tile's packs.
    pub index: Value<'c>,
}

impl<'c> LaunchValues<'c> {
    pub fn load(build: &Builder<'c>, frame: &Frame<'c>, shape: &TileShape<'_, 'c>) -> Self {
        let word =
            |offset: usize| build.load(build.int_type(64), build.offset_by(frame.geometry, offset as i64));
        let axes = |offset: usize, known: &dyn Fn(usize) -> Option<u64>| {
            from_fn(|axis| {
                known(axis).map_or_else(|| word(offset + 8 * axis), |value| build.i64(value as i64))
            })
        };
        let facts = shape.facts;
        let tile_size = |axis: usize| match shape.tiling {
            Tiling::Groups => facts.local_size.map(|size| u64::from(size[axis])),
            Tiling::Rows => (axis != shape.layout.axis()).then_some(1),
        };
        Self {
            offset: axes(offset_of!(Geometry, offset), &|_| facts.zero_offset.then_some(0)),
            global: axes(offset_of!(Geometry, global), &|axis| facts.global_size[axis]),
            tile_size: axes(offset_of!(Geometry, tile_size), &tile_size),
            tiles: axes(offset_of!(Geometry, tiles), &|axis| {
                let groups_in_tile = if axis == 0 { shape.layout.groups_in_tile(shape.lanes) } else { 1 };
                Some((facts.global_size[axis]? / tile_size(axis)?).div_ceil(groups_in_tile))
            }),
            dimensions: word(offset_of!(Geometry, dimensions)),
            printf_buffer: build.load(
                build.pointer_type(space::GLOBAL),
                build.offset_by(frame.geometry, offset_of!(Geometry, printf_buffer) as i64),
            ),
            pack_counter: build.variable(build.int_type(64)),
            prologue: build.block(),
            tiling: shape.tiling,
            layout: shape.layout,
            lanes: shape.lanes,
        }
    }

    /// Loops over the tiles `first..end`. It divides once, and counts from there.
    pub fn for_each_tile(
        &self,
        build: &Builder<'c>,
        first: Value<'c>,
        end: Value<'c>,
        body: impl FnOnce(&Tile<'c>),
    ) {
        let order = if self.tiling == Tiling::Rows { self.layout.axes() } else { [0, 1, 2] };
        let mut rest = first;
        let counters = [(); 3].map(|()| build.variable(first.ty()));
        for axis in order {
            build.store(build.binary(Op::URem, rest, self.tiles[axis]), counters[axis]);
            rest = build.binary(Op::UDiv, rest, self.tiles[axis]);
        }
        build.counted_loop(build.sub(end, first), 1, |_| {
            let is_single = |axis: usize| self.tiles[axis].as_int() == Some(1);
            let number: [_; 3] =
                from_fn(|axis| if is_single(axis) { build.i64(0) } else { build.read(counters[axis]) });
            let mut id = number;
            id[0] = build.scale(number[0], self.layout.groups_in_tile(self.lanes) as i64);
            let start: [_; 3] = from_fn(|axis| build.mul(id[axis], self.tile_size[axis]));
            let mut size = self.tile_size;
            if self.tiling == Tiling::Rows {
                let axis = order[0];
                let left = build.sub(self.global[axis], start[axis]);
                size[axis] = build.intrinsic("umin", first.ty(), &[size[axis], left]);
            }
            body(&Tile { id, origin: from_fn(|axis| build.add(self.offset[axis], start[axis])), size });

            let mut carry = build.bool(true);
            for axis in order.into_iter().filter(|&axis| !is_single(axis)) {
                let next = build.add(number[axis], build.resize(carry, 64, false));
                carry = build.compare(IntTest::EQ, next, self.tiles[axis]);
                build.store(build.select(carry, build.i64(0), next), counters[axis]);
            }
        });
    }

    /// `instructions` is about how many `body` emits.
    pub fn for_each_pack(
        &self,
        build: &Builder<'c>,
        tile: &Tile<'c>,
        instructions: usize,
        body: impl FnOnce(&PackIds<'c>),
    ) {
        let counter = self.pack_counter;
        let [row, rows, slices] = self.rows(build, tile);
        let step = self.layout.members_in_pack(self.lanes);
        build.store(build.i64(0), counter);
        build.counted_loop(slices, 1, |z| {
            build.counted_loop(rows, 1, |y| {
                let latch = build.counted_loop(row, step as i64, |x| {
                    let index = build.read(counter);
                    build.store(build.add_counts(index, build.i64(1)), counter);
                    body(&PackIds { id: self.layout.axes().map(|place| [x, y, z][place]), index });
                });
                // Tests of the local id, as in a reduction, then fold away.
                let packs = row.as_int().map(|row| (row as usize).div_ceil(step as usize));
                if let Some(latch) = latch
                    && packs.is_some_and(|packs| packs * instructions <= UNROLLED_ROW_BUDGET)
                {
                    latch.request_unrolling(None);
                }
            });
        });
    }

    /// See [`Layout::rows`].
    fn rows(&self, build: &Builder<'c>, Tile { size, .. }: &Tile<'c>) -> [Value<'c>; 3] {
        if self.layout == Layout::AcrossRows {
            return [build.mul(build.mul(size[0], size[1]), size[2]), build.i64(1), build.i64(1)];
        }
        self.layout.axes().map(|axis| size[axis])
    }

    /// What a call to `hook` gives for the pack's first lane.
    pub fn answer(
        &self,
        build: &Builder<'c>,
        hook: Hook,
        arguments: &[Value<'c>],
        tile: &Tile<'c>,
        pack: &PackIds<'c>,
    ) -> Value<'c> {
        match hook {
            Hook::Range(Query::GlobalId, axis) => build.add(tile.origin[axis], pack.id[axis]),
            Hook::Range(Query::LocalId, axis) => pack.id[axis],
            Hook::Range(Query::GroupId, axis) => tile.id[axis],
            Hook::Range(Query::LocalSize, axis) => self.tile_size[axis],
            Hook::Range(Query::GlobalSize, axis) => self.global[axis],
            Hook::Range(Query::NumGroups, 0) if self.layout == Layout::AcrossGroups => {
                self.groups_along_x(build)
            }
            Hook::Range(Query::NumGroups, axis) => self.tiles[axis],
            Hook::Range(Query::GlobalOffset, axis) => self.offset[axis],
            Hook::WorkDim => build.resize(self.dimensions, 32, false),
            Hook::PrintfBuffer => self.printf_buffer,
            Hook::SubGroupId => build.resize(pack.index, 32, false),
            Hook::Lane => build.i64(0),
            Hook::ItemsLeft if self.layout == Layout::AcrossGroups => {
                build.sub(self.groups_along_x(build), tile.id[0])
            }
            Hook::ItemsLeft => build.sub(self.rows(build, tile)[0], pack.id[self.layout.axis()]),
            Hook::ImageData | Hook::ImageWord => self.read_descriptor(build, arguments),
            _ => {
                unreachable!("{hook:?} is gone by now, or is for GPUs")
            }
        }
    }

    fn groups_along_x(&self, build: &Builder<'c>) -> Value<'c> {
        build.binary(Op::UDiv, self.global[0], self.tile_size[0])
    }

    fn read_descriptor(&self, build: &Builder<'c>, arguments: &[Value<'c>]) -> Value<'c> {
        let early = Builder::new(build.function());
        let is_fixed = arguments.iter().all(|argument| !argument.is_instruction());
        let build = if is_fixed { early.before(self.prologue.terminator()) } else { build };
        let (ty, field) = match arguments.get(1) {
            Some(&word) => {
                let words = build.offset_by(arguments[0], offset_of!(ImageDescriptor, channel_order) as i64);
                (word.ty(), build.index(word.ty(), words, word))
            }
            None => (build.pointer_type(space::GLOBAL), arguments[0]),
        };
        build.load(ty, field).set_align(1)
    }
}
