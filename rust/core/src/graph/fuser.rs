//! Decides which pending ops are stored, and gathers the others into the loops that use them.
//!
//! It walks the ops from last to first, so every use of an op is known when it is reached. An op is
//! computed inside each loop that uses it, unless there is a reason to store it.

use super::compose::{Obstacle, compose};
use super::fused_loop::{FusedLoop, Reduction, Step};
use super::node::{Arg, Node, Source};
use crate::layout::{MAX_RANK, Order};
use smallvec::SmallVec;

/// Bounds on one loop, which keep its buffers in the cache and its parameters within a GPU's limit.
const MAX_INPUTS: usize = 16;
const MAX_STORES: usize = 6;
/// An op with several uses is computed again for each, up to this many uses and this cost.
const MAX_REPEATS: usize = 4;
const MAX_REPEATED_COST: usize = 48;
/// An op is stored if a loop reads each of its elements this many times.
const BROADCAST_FACTOR: usize = 8;

type Operands = SmallVec<[Arg; 3]>;

/// Gathers the ops that the `live` ones need into loops, in the order to run them.
pub(super) fn fuse_loops(nodes: &[Node], live: &[bool]) -> Vec<FusedLoop> {
    let costs = inlined_costs(nodes, live);
    let mut fuser = Fuser { nodes, loops: vec![], uses: vec![SmallVec::new(); nodes.len()] };
    for (index, node) in nodes.iter().enumerate().rev() {
        let uses = std::mem::take(&mut fuser.uses[index]);
        if uses.is_empty() && !live[index] {
            continue;
        }
        let loop_sizes = || uses.iter().map(|used| fuser.loops[used.in_loop].size());
        let is_broadcast =
            costs[index] > 0 && loop_sizes().any(|size| size / BROADCAST_FACTOR >= node.size());
        let is_repeated =
            uses.len() > MAX_REPEATS || uses.len() > 1 && costs[index] > MAX_REPEATED_COST;
        let must_store = node.reduce.is_some() || live[index] || is_broadcast || is_repeated;
        if !must_store && fuser.try_inline(index, &uses) {
            continue;
        }
        if let Some(opened) = fuser.store(index, &uses) {
            opened.is_setup = is_broadcast && node.reduce.is_none();
        }
    }
    fuser.loops.reverse();
    fuser.loops
}

/// For each op, the cost of one element, with that of the ops that may be inlined into it.
fn inlined_costs(nodes: &[Node], live: &[bool]) -> Vec<usize> {
    let mut costs: Vec<usize> = Vec::with_capacity(nodes.len());
    for node in nodes {
        let mut cost = node.program.cost();
        for operand in node.args.iter().filter_map(Arg::node) {
            if !live[operand] && nodes[operand].reduce.is_none() {
                cost = cost.saturating_add(costs[operand]);
            }
        }
        costs.push(cost);
    }
    costs
}

/// A loop's view of an op's result.
#[derive(Clone, Copy)]
struct Use {
    in_loop: usize,
    view: usize,
}

struct Fuser<'a> {
    nodes: &'a [Node],
    /// The loops so far. The last of them will run first.
    loops: Vec<FusedLoop>,
    /// For each op, the uses that the loops so far make of it.
    uses: Vec<SmallVec<[Use; 2]>>,
}

impl Fuser<'_> {
    /// Computes an op inside each loop that uses it, if every one of them can.
    fn try_inline(&mut self, index: usize, uses: &[Use]) -> bool {
        for &used in uses {
            if !self.can_compute(index, used, uses.len()) {
                return false;
            }
        }
        for &used in uses {
            self.compute(index, used);
        }
        true
    }

    /// Whether a loop can compute its view of an op, and has room to do that for `repeats` views.
    fn can_compute(&mut self, index: usize, used: Use, repeats: usize) -> bool {
        // The operands take the place of the view, which is no longer an input.
        let added_inputs = repeats * self.nodes[index].args.len().saturating_sub(1);
        self.loops[used.in_loop].input_count() + added_inputs <= MAX_INPUTS
            && self.operands(index, used).is_some()
    }

    /// An op's operands for each element of a loop's view of it, if strides can describe them. This
    /// may split the loop's axes.
    fn operands(&mut self, index: usize, used: Use) -> Option<Operands> {
        let node = &self.nodes[index];
        let fused = &mut self.loops[used.in_loop];
        let width = node.program.dtype(node.result).itemsize();
        if fused.views[used.view].dtype.itemsize() != width {
            return None;
        }
        let mut operands = Operands::new();
        while let Some(arg) = node.args.get(operands.len()) {
            match compose(&fused.views[used.view].layout, width, &arg.layout) {
                Ok(layout) => operands.push(Arg { layout, ..*arg }),
                Err(Obstacle::NeedsSplit(split)) if fused.shape.len() < MAX_RANK => {
                    fused.split(split);
                    operands.clear();
                }
                Err(_) => return None,
            }
        }
        Some(operands)
    }

    /// Has a loop compute its view of an op, which it is known to be able to.
    fn compute(&mut self, index: usize, used: Use) {
        let operands = self.operands(index, used).expect("this view has been composed before");
        self.add_step(index, used, operands);
    }

    fn add_step(&mut self, index: usize, used: Use, operands: Operands) {
        let operands = operands.into_iter().map(|arg| self.add_view(used.in_loop, arg)).collect();
        self.loops[used.in_loop].steps.push(Step { node: index, result: used.view, operands });
    }

    /// The position of `arg` among a loop's views, to which it is added if it is new.
    fn add_view(&mut self, in_loop: usize, arg: Arg) -> usize {
        let views = &mut self.loops[in_loop].views;
        if let Some(view) = views.iter().position(|known| *known == arg) {
            return view;
        }
        let view = views.len();
        if let Some(node) = arg.node() {
            self.uses[node].push(Use { in_loop, view });
        }
        views.push(arg);
        view
    }

    /// Has some loop write an op's result to memory, and returns that loop if it is a new one.
    fn store(&mut self, index: usize, uses: &[Use]) -> Option<&mut FusedLoop> {
        let node = &self.nodes[index];
        let whole =
            Arg { source: Source::Node(index), layout: node.stored_layout(), dtype: node.dtype() };
        if node.reduce.is_none()
            && let Some(host) = self.find_host(index, uses, &whole)
        {
            self.compute(index, host);
            self.loops[host.in_loop].stores.push(host.view);
            return None;
        }
        Some(self.open_loop(index, whole))
    }

    /// Starts a loop that computes an op and writes it to `result`.
    fn open_loop(&mut self, index: usize, result: Arg) -> &mut FusedLoop {
        let node = &self.nodes[index];
        let mut fused = FusedLoop::new(node, result);
        match &node.reduce {
            Some(reduce) => fused.reduction = Some(Reduction { result: 0, axes: reduce.axes }),
            None => fused.stores.push(0),
        }
        let in_loop = self.loops.len();
        self.loops.push(fused);
        let mut operands = node.args.clone();
        // `compose` gives axes of length 1 a stride of 0, and equal views must compare equal.
        for axis in (0..node.shape.len()).filter(|&axis| node.shape[axis] == 1) {
            for operand in &mut operands {
                operand.layout.strides[axis] = 0;
            }
        }
        self.add_step(index, Use { in_loop, view: 0 }, operands);
        &mut self.loops[in_loop]
    }

    /// An existing loop that can also write the `whole` of an op. That is the first to use it, if
    /// that visits each element once and in order; or else an earlier loop of the same shape.
    fn find_host(&mut self, index: usize, uses: &[Use], whole: &Arg) -> Option<Use> {
        let node = &self.nodes[index];
        let first_user = uses.iter().map(|used| used.in_loop).max();
        let mut first_uses = uses.iter().filter(|used| Some(used.in_loop) == first_user);
        if let (Some(&used), None) = (first_uses.next(), first_uses.next()) {
            let fused = &self.loops[used.in_loop];
            let Arg { layout, dtype, .. } = &fused.views[used.view];
            let is_whole = *dtype == whole.dtype
                && layout.size() == node.size()
                && layout.is_dense(dtype.itemsize(), Order::RowMajor);
            if is_whole && fused.stores.len() < MAX_STORES && self.can_compute(index, used, 1) {
                return Some(used);
            }
        }
        let earliest = self.loops.len().checked_sub(1)?;
        let sibling = &mut self.loops[earliest];
        let fits = first_user != Some(earliest)
            && sibling.shape == node.shape
            && sibling.device == node.device
            && sibling.stores.len() < MAX_STORES
            && sibling.input_count() + node.args.len() <= MAX_INPUTS;
        if !fits {
            return None;
        }
        sibling.views.push(whole.clone());
        Some(Use { in_loop: earliest, view: sibling.views.len() - 1 })
    }
}
