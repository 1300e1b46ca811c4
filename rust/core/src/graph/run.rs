//! Gives fused loops their memory, and runs them.

use super::fused_loop::FusedLoop;
use super::fuser::fuse_loops;
use super::groups::{Group, group};
use super::node::{Arg, Node, Output, Source};
use crate::backend::parts;
use crate::backend::task::{Pass, RowTask};
use crate::device::Device;
use crate::error::Result;
use crate::explain::Role;
use crate::runtime::host;
use crate::storage::{Storage, View};
use std::collections::BTreeMap;
use std::sync::Arc;

/// For each op, the storage that it is written to, while it has one.
pub(super) type Stored = Vec<Option<Arc<Storage>>>;

/// Gives the storage of a [`Source::Leaf`].
pub(super) type Leaves<'a> = &'a dyn Fn(usize) -> Arc<Storage>;

/// Computes what `outputs` ask for, and returns the storages that they ask to keep.
pub(super) fn run(op: &str, nodes: &[Node], outputs: &[Output], leaves: Leaves) -> Result<Stored> {
    let stored = vec![None; nodes.len()];
    let mut memory = Memory { nodes, outputs, leaves, stored, reads_left: vec![0; nodes.len()] };
    let work_of = |node: &Node| {
        let elements: usize = node.shape.iter().product();
        elements.saturating_mul(BYTES_PER_ELEMENT + node.program.cost())
    };
    let work = nodes.iter().map(work_of).fold(0, usize::saturating_add);
    host::without_gil_if_heavy(work, || memory.run(op, fuse_loops(nodes, outputs)))?;
    for (stored, output) in memory.stored.iter_mut().zip(outputs) {
        if !matches!(output, Output::Kept | Output::KeptIfStored) {
            *stored = None;
        }
    }
    Ok(memory.stored)
}

/// A generous guess at the bytes that an op moves for each element.
const BYTES_PER_ELEMENT: usize = 16;

struct Memory<'a> {
    nodes: &'a [Node],
    outputs: &'a [Output],
    leaves: Leaves<'a>,
    stored: Stored,
    /// For each op, the number of reads of its storage that are still to come.
    reads_left: Vec<usize>,
}

impl Memory<'_> {
    /// Runs the loops that parts share, or that are in no part, and then the parts side by side.
    fn run(&mut self, op: &str, loops: Vec<FusedLoop>) -> Result<()> {
        for node in loops.iter().flat_map(FusedLoop::inputs).filter_map(Arg::node) {
            self.reads_left[node] += 1;
        }
        let has_parts = loops.iter().any(|fused| fused.part != loops[0].part);
        let mut in_turn = vec![];
        let mut by_part: BTreeMap<usize, Vec<FusedLoop>> = BTreeMap::new();
        for fused in loops {
            match fused.part {
                Some(part) if has_parts => by_part.entry(part).or_default().push(fused),
                _ => in_turn.push(fused),
            }
        }

        let groups = group(in_turn, self.nodes);
        for at in 0..groups.len() {
            self.bind(&groups, at)?.run(op)?;
            for node in groups[at].loops().flat_map(FusedLoop::inputs).filter_map(Arg::node) {
                self.reads_left[node] -= 1;
                if self.reads_left[node] == 0 && matches!(self.outputs[node], Output::Temporary) {
                    self.stored[node] = None;
                }
            }
        }

        let mut bound_parts = Vec::with_capacity(by_part.len());
        for loops in by_part.into_values() {
            let groups = group(loops, self.nodes);
            let passes = (0..groups.len()).map(|at| self.bind(&groups, at));
            bound_parts.push(passes.collect::<Result<_>>()?);
        }
        parts::run(op, &bound_parts)
    }

    /// Allocates the outputs of group `at`, and makes it a pass that is ready to run.
    fn bind(&mut self, groups: &[Group], at: usize) -> Result<Pass> {
        let group = &groups[at];
        for (member, fused) in group.loops().enumerate() {
            for index in fused.outputs().filter_map(Arg::node) {
                let node = &self.nodes[index];
                self.stored[index] = if let Output::Destination { view, .. } = &self.outputs[index]
                {
                    Some(Arc::clone(&view.storage))
                } else if let Some(spent) = self.spent_input(group, member, node) {
                    self.stored[spent].clone()
                } else {
                    let shape = node.result_shape();
                    Some(
                        View::uninit(node.op, &shape, node.dtype(), node.device)?
                            .storage
                            .into_arc(),
                    )
                };
            }
        }
        let to_task = |fused: &FusedLoop| fused.to_task(self.nodes, |arg| self.view(arg));
        if let [only] = &group.members[..] {
            let role = role(&only.fused, groups[..at].last(), self.nodes);
            return Ok(Pass::Single(to_task(&only.fused), role));
        }
        let tasks = group.members.iter().map(|member| RowTask {
            task: to_task(&member.fused),
            first_column_axis: member.first_column_axis,
        });
        Ok(Pass::ByRows(tasks.collect()))
    }

    /// A temporary of the group that its loop `member` reads for the last time, and can overwrite with
    /// `result`. Its rows are then still in the cache, and it takes no memory of its own.
    fn spent_input(&self, group: &Group, member: usize, result: &Node) -> Option<usize> {
        if member == 0 || result.device != Device::Cpu {
            return None;
        }
        let fused = &group.members[member].fused;
        for input in fused.inputs().filter(|input| fused.can_overwrite(input)) {
            let Some(node) = input.node() else { continue };
            let reads_in = |reader: &FusedLoop| {
                reader.inputs().filter(|other| other.source == input.source).count()
            };
            let earlier_reads: usize = group.loops().take(member).map(reads_in).sum();
            if matches!(self.outputs[node], Output::Temporary)
                && self.nodes[node].bytes() == result.bytes()
                && self.reads_left[node] == earlier_reads + 1
                && group.writes(input)
            {
                return Some(node);
            }
        }
        None
    }

    fn view(&self, arg: &Arg) -> View {
        let storage = match arg.source {
            Source::Leaf(leaf) => (self.leaves)(leaf),
            Source::Node(node) => self.stored[node].clone().expect("writers run before readers"),
        };
        View::new(storage, arg.layout.clone(), arg.dtype)
    }
}

/// How `explain` counts a loop that runs by itself after `previous`.
fn role(fused: &FusedLoop, previous: Option<&Group>, nodes: &[Node]) -> Role {
    let is_previous_reduction = |input: &Arg| {
        let Some(node) = input.node().map(|index| &nodes[index]) else { return false };
        node.reduce.is_some()
            && node.size() == fused.size()
            && previous.is_some_and(|previous| previous.writes(input))
    };
    if fused.reduction.is_none() && fused.inputs().any(is_previous_reduction) {
        Role::Finish
    } else if fused.is_setup {
        Role::Setup
    } else {
        Role::Main
    }
}
