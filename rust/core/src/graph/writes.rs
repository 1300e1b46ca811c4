//! Decides how pending results reach the existing memory that they are written to.
//!
//! A tensor that is written somewhere is still referred to during the write, and rarely after it. So
//! it is computed straight into the destination, and stays pending. It is stored only if writes keep
//! coming back for it, as they do for the state of a recurrence.

use super::fuser::inlined_costs;
use super::node::{Arg, Node, Output};
use crate::backend::task::Task;
use crate::layout::Order;
use crate::program::Expr;
use crate::storage::View;

/// Writes compute an op twice before one stores it if it costs at most this, and otherwise once.
const CHEAP: usize = 16;

/// What is known of a recorded op from outside the graph that a write runs.
pub(super) struct History {
    /// Whether a tensor still refers to its result.
    pub is_live: bool,
    /// The elements that earlier writes have computed of it.
    pub elements_computed: usize,
}

/// A task with one store, as an op and the destination of its result.
pub(super) fn into_node(op: &'static str, task: Task) -> (Node<View>, View) {
    debug_assert!(task.stores.len() == 1 && task.reduce.is_none());
    let device = task.device();
    let Task { shape, program, views: mut args, stores, .. } = task;
    let destination = args.pop().expect("a task has an output");
    (Node { op, device, shape, program, args, result: stores[0], reduce: None }, destination)
}

/// The outputs for `nodes`: first a recorded op for each entry of `history`, and then a write for
/// each destination.
pub(super) fn choose_outputs(
    nodes: &[Node],
    history: &[History],
    destinations: Vec<View>,
) -> Vec<Output> {
    let mut outputs = Vec::with_capacity(nodes.len());
    for (node, history) in nodes.iter().zip(history) {
        let may_be_needed_again = history.is_live || node.reduce.is_some();
        outputs.push(if may_be_needed_again { Output::KeptIfStored } else { Output::Temporary });
    }

    let costs = inlined_costs(nodes, &outputs);
    let is_overdue = |index: usize| {
        let Some(history) = history.get(index) else { return false };
        let is_cheap = costs[index] <= CHEAP && nodes[index].reduce.is_none();
        let times_computed = history.elements_computed / nodes[index].size();
        times_computed >= if is_cheap { 2 } else { 1 }
    };
    let mut readers = vec![0; nodes.len()];
    for (index, node) in nodes.iter().enumerate() {
        for operand in node.args.iter().filter_map(Arg::node) {
            readers[operand] += 1;
            // Storing the last overdue op of a chain is enough to cut the chain off.
            if is_overdue(operand) && !is_overdue(index) {
                outputs[operand] = Output::Kept;
            }
        }
    }

    for (part, destination) in destinations.into_iter().enumerate() {
        let write = &nodes[history.len() + part];
        if let Some(copied) = copied_reduction(write, nodes)
            && readers[copied] == 1
            && !is_overdue(copied)
            && let Some(view) = as_result_of(&nodes[copied], &destination)
        {
            outputs[copied] = Output::Destination { view, part };
            outputs.push(Output::Temporary);
        } else {
            outputs.push(Output::Destination { view: destination, part });
        }
    }
    outputs
}

/// The reduction whose whole result `write` merely copies, in order, if there is one.
fn copied_reduction(write: &Node, nodes: &[Node]) -> Option<usize> {
    let [source] = &write.args[..] else { return None };
    let index = source.node()?;
    let is_copy = write.program.instrs[write.result].expr == Expr::Input(0)
        && nodes[index].reduce.is_some()
        && source.dtype == nodes[index].dtype()
        && source.layout.size() == nodes[index].size()
        && source.layout.is_dense(source.dtype.itemsize(), Order::RowMajor);
    is_copy.then_some(index)
}

/// `destination` with the axes of a reduction's loop, if strides can describe that.
fn as_result_of(reduction: &Node, destination: &View) -> Option<View> {
    let width = destination.dtype.itemsize();
    let layout = destination.layout.reshaped(&reduction.result_shape(), width)?;
    Some(destination.with(layout.broadcast_to(reduction.op, &reduction.shape).ok()?))
}
