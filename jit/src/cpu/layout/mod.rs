//! Which work-items share a pack.
//!
//! The vectoriser always takes neighbours along x. Any other layout is made by renaming the ids before it runs, and the
//! loops over a tile then go in the matching order. A group stays on one thread, unless the kernel cannot tell.

mod cost;
mod steps;
pub mod walks;

use cruller_abi::Specialisation;
use cruller_abi::cpu::{Isa, Layout, MAX_GROUP_SIZE, Tiling};

use self::cost::Model;
use crate::ir::{Builder, Flow, Function, Op, Value};
use crate::kernel::{Hook, Query, hook_calls};

/// A layout whose estimate is worse than the best by more than this is not worth a compile.
const MOST_DOUBT: f64 = 3.0;
/// Kernels are written with x in mind, so another layout must promise this much more.
const PREFERENCE_FOR_X: f64 = 1.25;
/// In work-items.
const NARROW_ROW: u64 = 4;

/// Across groups, the group's id steps from lane to lane as a global id usually does, and the local id is the same in all.
const AS_GROUP_ID: Query = Query::GlobalId;
const AS_LOCAL_ID: Query = Query::GroupId;

/// What the layouts depend on, other than the kernel.
#[derive(Clone, Copy)]
pub struct Constraints<'a> {
    pub tiling: Tiling,
    pub facts: &'a Specialisation,
    pub isa: Isa,
}

impl Constraints<'_> {
    pub fn allows(self, layout: Layout) -> bool {
        let native = self.isa.vector_bytes() / 4;
        match layout {
            Layout::AlongX | Layout::Single => true,
            _ if self.recuts(layout) && !self.facts.may_be_recut => false,
            Layout::AlongY | Layout::AlongZ if self.tiling == Tiling::Rows => true,
            Layout::AlongY | Layout::AlongZ | Layout::AcrossGroups => self.facts.local_size.is_some(),
            Layout::AcrossRows => self.facts.local_size.is_some_and(|[width, height, _]| {
                width.is_power_of_two() && (2..=native).contains(&width) && height > 1
            }),
        }
    }

    /// Whether the layout's tiles differ from the baseline's.
    pub fn recuts(self, layout: Layout) -> bool {
        layout == Layout::AcrossGroups || self.tiling == Tiling::Rows && layout.axis() != 0
    }

    /// How many work-items lie side by side, if that is known.
    pub fn row(self, layout: Layout) -> Option<u64> {
        match self.tiling {
            _ if layout == Layout::AcrossGroups => {
                Some(self.facts.global_size[0]? / u64::from(self.facts.local_size?[0]))
            }
            Tiling::Groups => self.facts.local_size.map(|size| layout.rows(size.map(u64::from))[0]),
            Tiling::Rows => self.facts.global_size[layout.axis()],
        }
    }
}

/// The layout in which each pack is one sub-group of this size.
pub fn of_sub_groups(size: u32, facts: &Specialisation) -> Layout {
    let keeps_to_rows = |[width, height, depth]: [u32; 3]| width.is_multiple_of(size) || height * depth == 1;
    if facts.local_size.is_some_and(keeps_to_rows) { Layout::AlongX } else { Layout::AcrossRows }
}

/// The layouts that may be the fastest, the likeliest first.
pub fn rank(kernel: Function<'_>, launch: Constraints<'_>) -> Vec<Layout> {
    let Some(flow) = Flow::of(kernel) else { return vec![Layout::AlongX] };
    let model = Model::new(&flow, launch.isa, launch.facts);
    let is_of_use = |layout: Layout| {
        let has_row = layout.axis() == 0 || launch.row(layout) != Some(1) && model.uses_axis(layout.axis());
        // Lanes in different groups gain nothing unless those within one would be idle.
        let idles_along_x =
            || model.has_solo_loop() || launch.row(Layout::AlongX).is_some_and(|row| row <= NARROW_ROW);
        has_row && launch.allows(layout) && (layout != Layout::AcrossGroups || idles_along_x())
    };
    let cost = |layout| {
        let handicap = if layout == Layout::AlongX { 1.0 } else { PREFERENCE_FOR_X };
        (layout, handicap * model.cost(layout, launch.row(layout), launch.facts))
    };
    let mut costs: Vec<_> = Layout::ALL.into_iter().filter(|&layout| is_of_use(layout)).map(cost).collect();
    costs.sort_by(|a, b| a.1.total_cmp(&b.1));
    let limit = costs[0].1 * MOST_DOUBT;
    let x_s_place = costs.iter().position(|&(layout, _)| layout == Layout::AlongX);
    // The estimates of different axes err in the same way, so their order is not in doubt.
    let is_in_doubt = |&(place, &(layout, cost)): &(usize, &(Layout, f64))| {
        cost <= limit && (layout.axis() == 0 || Some(place) < x_s_place)
    };
    costs.iter().enumerate().filter(is_in_doubt).map(|(_, &(layout, _))| layout).collect()
}

/// Makes the work-items that should share a pack look like neighbours along x.
pub fn turn_to_x(kernel: Function<'_>, layout: Layout, facts: &Specialisation) {
    match (layout, facts.local_size) {
        (Layout::AcrossRows, size) => join_rows(kernel, size),
        (Layout::AcrossGroups, Some([width, ..])) => number_groups_along_x(kernel, width, facts),
        _ => swap_with_x(kernel, layout.axis()),
    }
}

/// Follows the vectoriser. Joined rows stay joined, as the loops over a tile count their work-items as one row.
pub fn turn_back(kernel: Function<'_>, layout: Layout) {
    if layout != Layout::AcrossGroups {
        return swap_with_x(kernel, layout.axis());
    }
    let build = Builder::new(kernel);
    for (hook, call) in hook_calls(kernel) {
        let query = match hook {
            Hook::Range(AS_GROUP_ID, 0) => Query::GroupId,
            Hook::Range(AS_LOCAL_ID, 0) => Query::LocalId,
            _ => continue,
        };
        call.replace_with(Hook::Range(query, 0).call(build.before(call)));
    }
}

fn id_calls<'c>(kernel: Function<'c>) -> impl Iterator<Item = (Query, usize, Value<'c>)> {
    hook_calls(kernel).into_iter().filter_map(|(hook, call)| match hook {
        Hook::Range(query @ (Query::GlobalId | Query::LocalId), axis) => Some((query, axis, call)),
        _ => None,
    })
}

fn swap_with_x(kernel: Function<'_>, other: usize) {
    let build = Builder::new(kernel);
    for (query, axis, call) in
        id_calls(kernel).filter(|&(_, axis, _)| other != 0 && (axis == 0 || axis == other))
    {
        // The call stays, with what is known of its range.
        let renamed = Hook::Range(query, other - axis).call(build.before(call));
        call.set_operand(0, renamed.operand(0));
        renamed.erase();
    }
}

/// Numbers a group's work-items along x alone, and works the old ids out from that number.
fn join_rows(kernel: Function<'_>, known_size: Option<[u32; 3]>) {
    let build = Builder::new(kernel);
    let size_along = |axis: usize| match known_size {
        Some(size) => build.i32(size[axis].into()),
        None => build.resize(Hook::Range(Query::LocalSize, axis).call(&build), 32, false),
    };
    for (query, axis, call) in id_calls(kernel) {
        let number = Hook::Range(Query::LocalId, 0).call(build.before(call));
        number.set_range(known_size.map_or(MAX_GROUP_SIZE, |size| size.iter().product()).into());
        let divide = |rest, inner| build.binary(Op::UDiv, rest, size_along(inner));
        let local =
            build.binary(Op::URem, (0..axis).fold(build.resize(number, 32, false), divide), size_along(axis));
        let [local, size] = [local, size_along(axis)].map(|value| build.resize(value, 64, false));
        let start = || {
            let [offset, group] =
                [Query::GlobalOffset, Query::GroupId].map(|query| Hook::Range(query, axis).call(&build));
            build.add(offset, build.mul(group, size))
        };
        call.replace_with(if query == Query::GlobalId { build.add(start(), local) } else { local });
    }
}

/// Works the ids along x out from stand-ins, whose shapes are those that the group's and the local id now have.
fn number_groups_along_x(kernel: Function<'_>, width: u32, facts: &Specialisation) {
    let build = Builder::new(kernel);
    let most_items = facts.global_size[0].or(facts.small_range.then_some(Specialisation::SMALL_RANGE));
    let ask = |query, end: Option<u64>| {
        let call = Hook::Range(query, 0).call(&build);
        end.inspect(|&end| call.set_range(end));
        call
    };
    let group = || ask(AS_GROUP_ID, most_items.map(|items| items.div_ceil(width.into())));
    let member = || ask(AS_LOCAL_ID, Some(width.into()));
    let offset = || if facts.zero_offset { build.i64(0) } else { ask(Query::GlobalOffset, None) };
    for (hook, call) in hook_calls(kernel) {
        build.before(call);
        call.replace_with(match hook {
            Hook::Range(Query::GroupId, 0) => group(),
            Hook::Range(Query::LocalId, 0) => member(),
            Hook::Range(Query::GlobalId, 0) => {
                build.add(offset(), build.add(build.scale(group(), width.into()), member()))
            }
            _ => continue,
        });
    }
}
