//! Groups loops into passes, and runs them.
//!
//! A reduction along the last axes starts a group. Each following loop that has the same rows, and
//! reads the group's results only from the row that it is on, joins it.

use super::fused_loop::{FusedLoop, draft};
use super::{Arg, Node, Source};
use crate::backend::task::{self, Task};
use crate::error::Result;
use crate::explain::Role;
use crate::layout::byte_bounds;
use crate::storage::{Storage, View};
use std::sync::Arc;

/// Longer rows would not stay in the cache from one loop to the next.
const MAX_ROW: usize = 1 << 17;

struct Pass {
    /// Each loop, and the axis at which its columns start.
    loops: Vec<(FusedLoop, usize)>,
    /// The rows that the loops share, if others may join.
    rows: Option<usize>,
}

impl Pass {
    fn new(draft: FusedLoop) -> Pass {
        let rank = draft.shape.len();
        let first = draft
            .reduction
            .and_then(|(_, axes)| (0..rank).find(|&axis| axes.has(axis) && draft.shape[axis] > 1));
        let rows = first.map(|first| draft.shape[..first].iter().product());
        let split = rows.and_then(|rows| split(&draft, rows));
        Pass { rows: split.and(rows), loops: vec![(draft, split.unwrap_or(0))] }
    }

    fn writes(&self, arg: &Arg) -> bool {
        self.loops
            .iter()
            .any(|(draft, _)| draft.outputs().any(|output| output.source == arg.source))
    }

    /// Where the columns of `draft` start, if it can join.
    fn admits(&self, draft: &FusedLoop, nodes: &[Node]) -> Option<usize> {
        let rows = self.rows.filter(|_| draft.device == self.loops[0].0.device)?;
        let split = split(draft, rows)?;
        let stays_in_row = |arg: &Arg| {
            let Some(node) = arg.node().filter(|_| self.writes(arg)) else { return true };
            let (layout, row) = (&arg.layout, (nodes[node].bytes() / rows) as isize);
            let within =
                byte_bounds(&layout.shape[split..], &layout.strides[split..], arg.dtype.itemsize());
            within.is_some_and(|within| layout.offset as isize + within.end <= row)
                && layout.select(0..split).collapsed().strides.iter().all(|&stride| stride == row)
        };
        draft.inputs().all(stays_in_row).then_some(split)
    }
}

/// The axis before which a draft has `rows` rows, if the rest are its columns and can be one axis.
fn split(draft: &FusedLoop, rows: usize) -> Option<usize> {
    let (shape, rank) = (&draft.shape, draft.shape.len());
    let split = (0..=rank).find(|&split| shape[..split].iter().product::<usize>() == rows)?;
    let reduces_columns = draft.reduction.is_none_or(|(_, axes)| {
        (0..rank).all(|axis| shape[axis] == 1 || axes.has(axis) == (axis >= split))
    });
    let merges = |arg: &Arg| arg.layout.select(split..rank).collapsed().shape.len() <= 1;
    let short = shape[split..].iter().product::<usize>() <= MAX_ROW;
    (reduces_columns && short && draft.inputs().chain(draft.outputs()).all(merges)).then_some(split)
}

fn group(drafts: Vec<FusedLoop>, nodes: &[Node]) -> Vec<Pass> {
    let mut passes: Vec<Pass> = vec![];
    for draft in drafts {
        let last = passes.last_mut().filter(|last| last.rows.is_some());
        match last.map(|last| (last.admits(&draft, nodes), last)) {
            Some((Some(split), last)) => last.loops.push((draft, split)),
            // A small operand that the group does not produce is prepared first, to keep it open.
            Some((None, last))
                if draft.setup && !draft.inputs().any(|input| last.writes(input)) =>
            {
                passes.insert(passes.len() - 1, Pass::new(draft));
            }
            _ => passes.push(Pass::new(draft)),
        }
    }
    passes
}

/// Computes the `live` ops, and returns the storage of each.
pub(super) fn run(
    nodes: &[Node],
    leaves: &[Arc<Storage>],
    live: &[bool],
) -> Result<Vec<Option<Arc<Storage>>>> {
    let passes = group(draft(nodes, live), nodes);
    let mut last_read = vec![0; nodes.len()];
    for (at, pass) in passes.iter().enumerate() {
        let inputs = pass.loops.iter().flat_map(|(draft, _)| draft.inputs());
        inputs.filter_map(Arg::node).for_each(|node| last_read[node] = at);
    }
    let mut stored: Vec<Option<Arc<Storage>>> = vec![None; nodes.len()];
    for (at, pass) in passes.iter().enumerate() {
        let mut tasks = vec![];
        for (draft, split) in &pass.loops {
            for index in draft.outputs().filter_map(Arg::node) {
                let node = &nodes[index];
                stored[index] = Some(
                    View::uninit(node.op, &node.result_shape(), node.dtype(), node.device)?.storage,
                );
            }
            let view = |arg: &Arg| {
                let storage = match arg.source {
                    Source::Leaf(leaf) => leaves[leaf].clone(),
                    Source::Node(node) => {
                        stored[node].clone().expect("loops run after those that they read")
                    }
                };
                View { storage, layout: arg.layout.clone(), dtype: arg.dtype }
            };
            let (program, stores, reduce) = draft.program(nodes);
            let views = draft.inputs().chain(draft.outputs()).map(view).collect();
            tasks.push((
                Task { shape: draft.shape.clone(), program, views, stores, reduce },
                *split,
            ));
        }
        match &tasks[..] {
            [(task, _)] => task.run(
                "fuse",
                role(&pass.loops[0].0, at.checked_sub(1).map(|last| &passes[last]), nodes),
            )?,
            _ => task::run_by_rows("fuse", &tasks)?,
        }
        for index in (0..nodes.len()).filter(|&index| !live[index] && last_read[index] == at) {
            stored[index] = None;
        }
    }
    Ok(stored)
}

fn role(draft: &FusedLoop, last: Option<&Pass>, nodes: &[Node]) -> Role {
    let size: usize = draft.shape.iter().product();
    let is_total = |arg: &Arg| {
        let total = arg
            .node()
            .is_some_and(|node| nodes[node].reduce.is_some() && nodes[node].size() == size);
        total && last.is_some_and(|last| last.writes(arg))
    };
    match () {
        _ if draft.reduction.is_none() && draft.inputs().any(is_total) => Role::Finish,
        _ if draft.setup => Role::Setup,
        _ => Role::Main,
    }
}
