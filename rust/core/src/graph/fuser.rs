//! Decides which pending ops are stored, and gathers the others into the loops that use them.
//!
//! It walks the ops from last to first, so every use of an op is known when it is reached. An op is
//! computed inside each loop that uses it, unless there is a reason to store it.

use super::compose::{Obstacle, clear_unit_strides, compose};
use super::fused_loop::{FusedLoop, Reduction, Step};
use super::groups::reduces_rows;
use super::node::{Arg, Node, Output, Source};
use crate::device::Device;
use crate::layout::{MAX_RANK, Order};
use smallvec::SmallVec;

/// Bounds on one loop, which keep its buffers in the cache and its parameters within a GPU's limit.
const MAX_INPUTS: usize = 16;
const MAX_STORES: usize = 6;
const MAX_STEPS: usize = 256;
/// An op with several uses is computed again for each, up to this many uses and this cost.
const MAX_REPEATS: usize = 4;
const MAX_REPEATED_COST: usize = 48;
/// An op that costs this much is stored, and not computed twice, if it can stay in the cache.
const MIN_CACHED_COST: usize = 12;
/// An op is stored if a loop reads each of its elements this many times.
const BROADCAST_FACTOR: usize = 8;

type Operands = SmallVec<[Arg; 3]>;

/// Gathers the ops that `outputs` ask for, and those that they need, into loops.
///
/// The loops are in an order that they can run in. A loop of a part reads only from loops of the same
/// part or of none, and a loop of no part only from others like it.
pub(super) fn fuse_loops(nodes: &[Node], outputs: &[Output]) -> Vec<FusedLoop> {
    let costs = inlined_costs(nodes, outputs);
    let mut fuser = Fuser { nodes, loops: vec![], uses: vec![SmallVec::new(); nodes.len()] };
    for (index, node) in nodes.iter().enumerate().rev() {
        if let Output::Destination { view, part } = &outputs[index] {
            let layout = view.layout.clone();
            let result = Arg { source: Source::Node(index), layout, dtype: view.dtype };
            fuser.open_loop(index, result, Some(*part));
            continue;
        }
        let is_kept = matches!(outputs[index], Output::Kept);
        let mut uses = std::mem::take(&mut fuser.uses[index]);
        if uses.is_empty() && !is_kept {
            continue;
        }
        uses.sort_by_key(|used| used.in_loop);
        let size = node.size();
        let loop_sizes = || uses.iter().map(|used| fuser.loops[used.in_loop].size());
        let is_broadcast =
            costs[index] > 0 && loop_sizes().any(|used| used / BROADCAST_FACTOR >= size);
        // Uses of different slices, as when a batch is shuffled, repeat nothing.
        let is_repeated = loop_sizes().fold(0, usize::saturating_add) > size
            && (uses.len() > MAX_REPEATS || uses.len() > 1 && costs[index] > MAX_REPEATED_COST);
        let is_cached = costs[index] >= MIN_CACHED_COST && fuser.can_wait_in_result(node, &uses);
        let must_store =
            node.reduce.is_some() || is_kept || is_broadcast || is_repeated || is_cached;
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
pub(super) fn inlined_costs(nodes: &[Node], outputs: &[Output]) -> Vec<usize> {
    let mut costs: Vec<usize> = Vec::with_capacity(nodes.len());
    for node in nodes {
        let mut cost = node.program.cost();
        for operand in node.args.iter().filter_map(Arg::node) {
            if !matches!(outputs[operand], Output::Kept) && nodes[operand].reduce.is_none() {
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
    /// Whether an op is used only by a reduction of its rows and then by a loop whose result could
    /// overwrite it, as the exponentials of a softmax are. Storing it then takes no memory.
    fn can_wait_in_result(&self, node: &Node, uses: &[Use]) -> bool {
        let [last, first] = *uses else { return false };
        let finisher = &self.loops[last.in_loop];
        node.device == Device::Cpu
            && finisher.part.is_none()
            && finisher.size() == node.size()
            && finisher.can_overwrite(&finisher.views[last.view])
            && reduces_rows(&self.loops[first.in_loop])
    }

    /// Computes an op inside each loop that uses it, if every one of them can. `uses` is sorted by
    /// loop.
    fn try_inline(&mut self, index: usize, uses: &[Use]) -> bool {
        for same_loop in uses.chunk_by(|a, b| a.in_loop == b.in_loop) {
            if !same_loop.iter().all(|&used| self.can_compute(index, used, same_loop.len())) {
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
        let fused = &self.loops[used.in_loop];
        fused.input_count() + added_inputs <= MAX_INPUTS
            && fused.steps.len() + repeats <= MAX_STEPS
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
        let part = self.common_part(uses);
        if node.reduce.is_none()
            && let Some(host) = self.find_host(index, uses, &whole, part)
        {
            self.compute(index, host);
            self.loops[host.in_loop].stores.push(host.view);
            return None;
        }
        Some(self.open_loop(index, whole, part))
    }

    /// The part that all of `uses` are in, if there is one.
    fn common_part(&self, uses: &[Use]) -> Option<usize> {
        let mut parts = uses.iter().map(|used| self.loops[used.in_loop].part);
        let first = parts.next()?;
        first.filter(|_| parts.all(|part| part == first))
    }

    /// Starts a loop that computes an op and writes it to `result`.
    fn open_loop(&mut self, index: usize, result: Arg, part: Option<usize>) -> &mut FusedLoop {
        let node = &self.nodes[index];
        let mut fused = FusedLoop::new(node, result, part);
        match &node.reduce {
            Some(reduce) => fused.reduction = Some(Reduction { result: 0, axes: reduce.axes }),
            None => fused.stores.push(0),
        }
        let in_loop = self.loops.len();
        self.loops.push(fused);
        let mut operands = node.args.clone();
        for operand in &mut operands {
            clear_unit_strides(&mut operand.layout);
        }
        self.add_step(index, Use { in_loop, view: 0 }, operands);
        &mut self.loops[in_loop]
    }

    /// An existing loop of `part` that can also write the `whole` of an op. That is the first to use
    /// it, if that visits each element once and in order; or else an earlier loop of its shape.
    fn find_host(
        &mut self,
        index: usize,
        uses: &[Use],
        whole: &Arg,
        part: Option<usize>,
    ) -> Option<Use> {
        let node = &self.nodes[index];
        let can_store = |fused: &FusedLoop| fused.part == part && fused.stores.len() < MAX_STORES;
        let first_user = uses.iter().map(|used| used.in_loop).max();
        let mut first_uses = uses.iter().filter(|used| Some(used.in_loop) == first_user);
        if let (Some(&used), None) = (first_uses.next(), first_uses.next()) {
            let fused = &self.loops[used.in_loop];
            let Arg { layout, dtype, .. } = &fused.views[used.view];
            let is_whole = *dtype == whole.dtype
                && layout.size() == node.size()
                && layout.is_dense(dtype.itemsize(), Order::RowMajor);
            if is_whole && can_store(fused) && self.can_compute(index, used, 1) {
                return Some(used);
            }
        }
        let earliest = self.loops.len().checked_sub(1)?;
        let sibling = &mut self.loops[earliest];
        let fits = first_user != Some(earliest)
            && sibling.shape == node.shape
            && sibling.device == node.device
            && can_store(sibling)
            && sibling.steps.len() < MAX_STEPS
            && sibling.input_count() + node.args.len() <= MAX_INPUTS;
        if !fits {
            return None;
        }
        sibling.views.push(whole.clone());
        Some(Use { in_loop: earliest, view: sibling.views.len() - 1 })
    }
}
