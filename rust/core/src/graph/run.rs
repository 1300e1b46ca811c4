//! Gives fused loops their memory, and runs them.

use super::fused_loop::FusedLoop;
use super::fuser::fuse_loops;
use super::groups::{Group, group};
use super::node::{Arg, Node, Source};
use crate::backend::task::{Pass, RowTask};
use crate::error::Result;
use crate::explain::Role;
use crate::storage::{Storage, View};
use std::sync::Arc;

/// Computes the `live` ops, and returns the storage of each.
pub(super) fn run(
    nodes: &[Node],
    leaves: &[Arc<Storage>],
    live: &[bool],
) -> Result<Vec<Option<Arc<Storage>>>> {
    let groups = group(fuse_loops(nodes, live), nodes);
    let mut last_read = vec![0; nodes.len()];
    for (at, group) in groups.iter().enumerate() {
        for node in group.loops().flat_map(FusedLoop::inputs).filter_map(Arg::node) {
            last_read[node] = at;
        }
    }
    let mut memory = Memory { nodes, leaves, stored: vec![None; nodes.len()] };
    for at in 0..groups.len() {
        memory.bind(&groups, at)?.run("fuse")?;
        for node in groups[at].loops().flat_map(FusedLoop::inputs).filter_map(Arg::node) {
            if last_read[node] == at && !live[node] {
                memory.stored[node] = None;
            }
        }
    }
    Ok(memory.stored)
}

struct Memory<'a> {
    nodes: &'a [Node],
    leaves: &'a [Arc<Storage>],
    /// For each op, the storage that it is written to, while it has one.
    stored: Vec<Option<Arc<Storage>>>,
}

impl Memory<'_> {
    /// Allocates the outputs of group `at`, and makes it a pass that is ready to run.
    fn bind(&mut self, groups: &[Group], at: usize) -> Result<Pass> {
        let group = &groups[at];
        for index in group.loops().flat_map(FusedLoop::outputs).filter_map(Arg::node) {
            let node = &self.nodes[index];
            let result = View::uninit(node.op, &node.result_shape(), node.dtype(), node.device)?;
            self.stored[index] = Some(result.storage);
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

    fn view(&self, arg: &Arg) -> View {
        let storage = match arg.source {
            Source::Leaf(leaf) => &self.leaves[leaf],
            Source::Node(node) => self.stored[node].as_ref().expect("writers run before readers"),
        };
        View { storage: storage.clone(), layout: arg.layout.clone(), dtype: arg.dtype }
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
