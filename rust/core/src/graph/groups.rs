//! Groups loops that can share one pass over memory.
//!
//! A reduction along the last axes starts a group. Each following loop that has the same rows, and
//! reads the group's results only from the row that it is on, joins it.

use super::fused_loop::FusedLoop;
use super::node::{Arg, Node};
use crate::device::Device;
use crate::layout::byte_bounds;

/// Longer rows would not stay in the cache from one loop to the next.
const MAX_ROW: usize = 1 << 17;
/// On a GPU one block of threads takes a whole row. Fewer rows than this would leave most of it idle,
/// so if they are longer than this, each loop is a launch of its own, in which blocks share a row.
const MIN_GPU_ROWS: usize = 128;
const MAX_LONE_GPU_ROW: usize = 1 << 14;
/// More loops would not stay in the cache together either.
const MAX_MEMBERS: usize = 128;

/// A loop of a group.
pub(super) struct Member {
    pub fused: FusedLoop,
    /// The axis at which its columns start, if the group has rows.
    pub first_column_axis: usize,
}

/// Loops that run together, a block of rows at a time.
pub(super) struct Group {
    pub members: Vec<Member>,
    /// The number of rows that the loops share, if other loops may join.
    rows: Option<usize>,
}

/// Puts loops, which are in the order to run them, into groups in that order.
pub(super) fn group(loops: Vec<FusedLoop>, nodes: &[Node]) -> Vec<Group> {
    let mut groups: Vec<Group> = vec![];
    for fused in loops {
        let Some(open) = groups.last_mut().filter(|last| last.rows.is_some()) else {
            groups.push(Group::new(fused));
            continue;
        };
        if let Some(first_column_axis) = open.admits(&fused, nodes) {
            open.members.push(Member { fused, first_column_axis });
        } else if fused.is_setup && !fused.inputs().any(|input| open.writes(input)) {
            // A small operand that does not depend on the open group goes first, to keep it open.
            groups.insert(groups.len() - 1, Group::new(fused));
        } else {
            groups.push(Group::new(fused));
        }
    }
    groups
}

/// Whether other loops can join a group that starts with `fused`.
pub(super) fn reduces_rows(fused: &FusedLoop) -> bool {
    rows_before_reduced_axes(fused).is_some_and(|rows| first_column_axis(fused, rows).is_some())
}

impl Group {
    fn new(fused: FusedLoop) -> Group {
        if let Some(rows) = rows_before_reduced_axes(&fused)
            && let Some(first_column_axis) = first_column_axis(&fused, rows)
        {
            return Group { members: vec![Member { fused, first_column_axis }], rows: Some(rows) };
        }
        Group { members: vec![Member { fused, first_column_axis: 0 }], rows: None }
    }

    pub fn loops(&self) -> impl Iterator<Item = &FusedLoop> {
        self.members.iter().map(|member| &member.fused)
    }

    /// Whether `arg` is a view of something that a loop of the group writes.
    pub fn writes(&self, arg: &Arg) -> bool {
        self.loops().flat_map(FusedLoop::outputs).any(|output| output.source == arg.source)
    }

    /// The axis at which the columns of `fused` start, if it can join.
    fn admits(&self, fused: &FusedLoop, nodes: &[Node]) -> Option<usize> {
        let rows = self.rows?;
        if self.members.len() == MAX_MEMBERS || fused.device != self.members[0].fused.device {
            return None;
        }
        let first_column_axis = first_column_axis(fused, rows)?;
        for input in fused.inputs() {
            if let Some(node) = input.node()
                && self.writes(input)
                && !stays_in_row(input, first_column_axis, nodes[node].bytes() / rows)
            {
                return None;
            }
        }
        Some(first_column_axis)
    }
}

/// The product of the extents before a loop's first reduced axis, if it has one.
fn rows_before_reduced_axes(fused: &FusedLoop) -> Option<usize> {
    let axes = fused.reduction?.axes;
    let first = (0..fused.shape.len()).find(|&axis| axes.has(axis) && fused.shape[axis] > 1)?;
    Some(fused.shape[..first].iter().product())
}

/// The axis before which a loop has `rows` rows, if the rest can be one short axis of columns, and
/// are exactly the axes of any reduction.
fn first_column_axis(fused: &FusedLoop, rows: usize) -> Option<usize> {
    let shape = &fused.shape;
    let rank = shape.len();
    let first = (0..=rank).find(|&axis| shape[..axis].iter().product::<usize>() == rows)?;
    let reduces_columns = fused.reduction.is_none_or(|reduction| {
        (0..rank).all(|axis| shape[axis] == 1 || reduction.axes.has(axis) == (axis >= first))
    });
    let underfills_gpu = fused.device != Device::Cpu && rows < MIN_GPU_ROWS;
    let max_row = if underfills_gpu { MAX_LONE_GPU_ROW } else { MAX_ROW };
    if !reduces_columns || shape[first..].iter().product::<usize>() > max_row {
        return None;
    }
    let columns_merge = |arg: &Arg| arg.layout.select(first..rank).collapsed().shape.len() <= 1;
    fused.inputs().chain(fused.outputs()).all(columns_merge).then_some(first)
}

/// Whether each row of `input` lies in the same row of its source, whose rows have `row_bytes`.
fn stays_in_row(input: &Arg, first_column_axis: usize, row_bytes: usize) -> bool {
    let layout = &input.layout;
    let shape = &layout.shape[first_column_axis..];
    let strides = &layout.strides[first_column_axis..];
    let first_row_fits = byte_bounds(shape, strides, input.dtype.itemsize())
        .is_some_and(|bounds| layout.offset as isize + bounds.end <= row_bytes as isize);
    let rows = layout.select(0..first_column_axis).collapsed();
    first_row_fits && rows.strides.iter().all(|&stride| stride == row_bytes as isize)
}
