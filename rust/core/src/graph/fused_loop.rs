//! Decides which pending ops are stored, and gathers the others into the loops that use them.
//!
//! It walks the ops from last to first, so every use of an op is known when it is reached. An op is
//! computed inside each loop that uses it, unless there is a reason to store it.

use super::compose::{Split, compose};
use super::{Arg, Node, Source};
use crate::device::Device;
use crate::layout::{AxisSet, Dims, Layout, MAX_RANK, Order};
use crate::program::{Cast, Expr, Program, Reduce, Value};
use smallvec::SmallVec;

/// Bounds on one loop, which keep its buffers in the cache and its parameters within a GPU's limit.
const MAX_INPUTS: usize = 16;
const MAX_STORES: usize = 6;
/// An op with several uses is computed again for each, up to this many uses and this cost.
const MAX_REPEATS: usize = 4;
const MAX_REPEATED_COST: usize = 48;
/// An op whose elements are each used this often is stored.
const BROADCAST: usize = 8;

/// A loop in the making.
pub(super) struct FusedLoop {
    pub shape: Dims,
    pub device: Device,
    /// The views that it refers to, all of its shape.
    args: Vec<Arg>,
    /// Ops to compute, last first: the view that each one gives, the op, and its operands' views.
    computed: Vec<(usize, usize, SmallVec<[usize; 3]>)>,
    /// The computed views that are also written.
    stores: Vec<usize>,
    /// The view of the reduction's result, and the axes that are reduced.
    pub reduction: Option<(usize, AxisSet)>,
    /// Whether it exists only to prepare a small operand for broadcasting.
    pub setup: bool,
}

/// Gathers the ops that the `live` ones need into loops, in the order to run them.
pub(super) fn draft(nodes: &[Node], live: &[bool]) -> Vec<FusedLoop> {
    let mut costs: Vec<usize> = vec![];
    for node in nodes {
        let inlined = node
            .args
            .iter()
            .filter_map(Arg::node)
            .filter(|&arg| !live[arg] && nodes[arg].reduce.is_none());
        costs.push(inlined.fold(node.program.cost(), |cost, arg| cost.saturating_add(costs[arg])));
    }
    let mut drafter = Drafter { nodes, drafts: vec![], uses: vec![SmallVec::new(); nodes.len()] };
    for (index, node) in nodes.iter().enumerate().rev() {
        let uses = std::mem::take(&mut drafter.uses[index]);
        let size = |draft: usize| drafter.drafts[draft].shape.iter().product::<usize>();
        let broadcast = costs[index] > 0
            && uses.iter().any(|&(draft, _)| size(draft) / BROADCAST >= node.size());
        let repeated =
            uses.len() > MAX_REPEATS || uses.len() > 1 && costs[index] > MAX_REPEATED_COST;
        let stored = node.reduce.is_some() || live[index] || broadcast || repeated;
        if live[index] || !uses.is_empty() && (stored || !drafter.inline(index, &uses)) {
            drafter.store(index, &uses, broadcast);
        }
    }
    drafter.drafts.reverse();
    drafter.drafts
}

/// A draft, and one of its views.
type Use = (usize, usize);

struct Drafter<'a> {
    nodes: &'a [Node],
    /// Last to run first.
    drafts: Vec<FusedLoop>,
    uses: Vec<SmallVec<[Use; 2]>>,
}

impl Drafter<'_> {
    /// Computes an op inside each loop that uses it, if every one of them can.
    fn inline(&mut self, index: usize, uses: &[Use]) -> bool {
        let possible = uses
            .iter()
            .all(|&(draft, view)| self.operands(index, draft, view, uses.len()).is_some());
        if possible {
            uses.iter().for_each(|&(draft, view)| self.compute(index, draft, view));
        }
        possible
    }

    /// The op's operands as a draft sees them through `view`, if it can and has room for them
    /// `repeats` times. This may split the draft's axes, which does not change what it computes.
    fn operands(
        &mut self,
        index: usize,
        draft: usize,
        view: usize,
        repeats: usize,
    ) -> Option<Vec<Arg>> {
        let (node, draft) = (&self.nodes[index], &mut self.drafts[draft]);
        let width = node.program.dtype(node.result).itemsize();
        let inputs =
            draft.args.len() - draft.computed.len() + repeats * node.args.len().saturating_sub(1);
        if draft.args[view].dtype.itemsize() != width || repeats > 0 && inputs > MAX_INPUTS {
            return None;
        }
        loop {
            let through = |arg: &Arg| {
                Ok(Arg { layout: compose(&draft.args[view].layout, width, &arg.layout)?, ..*arg })
            };
            match node.args.iter().map(through).collect() {
                Ok(args) => return Some(args),
                Err(Some(split)) if draft.shape.len() < MAX_RANK => draft.split(split),
                Err(_) => return None,
            }
        }
    }

    fn compute(&mut self, index: usize, draft: usize, view: usize) {
        let args =
            self.operands(index, draft, view, 0).expect("this view has been seen through before");
        let args = args.into_iter().map(|arg| self.refer(draft, arg)).collect();
        self.drafts[draft].computed.push((view, index, args));
    }

    fn refer(&mut self, draft: usize, arg: Arg) -> usize {
        let args = &mut self.drafts[draft].args;
        args.iter().position(|known| *known == arg).unwrap_or_else(|| {
            if let Some(node) = arg.node() {
                self.uses[node].push((draft, args.len()));
            }
            args.push(arg);
            args.len() - 1
        })
    }

    fn store(&mut self, index: usize, uses: &[Use], setup: bool) {
        let node = &self.nodes[index];
        let whole =
            Arg { source: Source::Node(index), layout: node.stored_layout(), dtype: node.dtype() };
        if let Some(reduce) = &node.reduce {
            let draft = self.open(node, whole, false);
            let args = node.args.iter().map(|arg| self.refer(draft, arg.clone())).collect();
            self.drafts[draft].computed.push((0, index, args));
            self.drafts[draft].reduction = Some((0, reduce.axes));
            return;
        }
        let (draft, view) =
            self.host(index, uses, &whole).unwrap_or_else(|| (self.open(node, whole, setup), 0));
        self.compute(index, draft, view);
        self.drafts[draft].stores.push(view);
    }

    fn open(&mut self, node: &Node, result: Arg, setup: bool) -> usize {
        let (shape, args) = (node.shape.clone(), vec![result]);
        self.drafts.push(FusedLoop {
            shape,
            device: node.device,
            args,
            computed: vec![],
            stores: vec![],
            reduction: None,
            setup,
        });
        self.drafts.len() - 1
    }

    /// A loop that can write an op on its way: the first to use it, if that visits each element once
    /// and in order; or else an earlier one of the same shape.
    fn host(&mut self, index: usize, uses: &[Use], whole: &Arg) -> Option<Use> {
        let (node, earliest) = (&self.nodes[index], self.drafts.len().checked_sub(1)?);
        let first = uses.iter().map(|&(draft, _)| draft).max();
        let mut own = uses.iter().filter(|&&(draft, _)| Some(draft) == first);
        let has_room = |draft: &FusedLoop| draft.stores.len() < MAX_STORES;
        if let (Some(&(draft, view)), None) = (own.next(), own.next()) {
            let Arg { layout, dtype, .. } = &self.drafts[draft].args[view];
            let in_order = *dtype == whole.dtype
                && layout.size() == node.size()
                && layout.is_dense(dtype.itemsize(), Order::RowMajor);
            if in_order
                && has_room(&self.drafts[draft])
                && self.operands(index, draft, view, 1).is_some()
            {
                return Some((draft, view));
            }
        }
        let sibling = &mut self.drafts[earliest];
        let inputs = sibling.args.len() - sibling.computed.len() + node.args.len();
        (first != Some(earliest)
            && (&sibling.shape, sibling.device) == (&node.shape, node.device)
            && has_room(sibling)
            && inputs <= MAX_INPUTS)
            .then(|| {
                sibling.args.push(whole.clone());
                (earliest, sibling.args.len() - 1)
            })
    }
}

impl FusedLoop {
    fn split(&mut self, split: Split) {
        self.args.iter_mut().for_each(|arg| split.apply(&mut arg.layout));
        self.shape = self.args[0].layout.shape.clone();
        if let Some((_, axes)) = &mut self.reduction {
            let before = |axis: usize| if axis > split.axis { axis - 1 } else { axis };
            *axes = (0..self.shape.len()).filter(|&axis| axes.has(before(axis))).collect();
        }
    }

    fn is_input(&self, view: usize) -> bool {
        self.computed.iter().all(|computed| computed.0 != view)
    }

    /// The views that it reads from memory.
    pub fn inputs(&self) -> impl Iterator<Item = &Arg> {
        (0..self.args.len()).filter(|&view| self.is_input(view)).map(|view| &self.args[view])
    }

    /// The views that it writes: the stores, then the reduction's result.
    pub fn outputs(&self) -> impl Iterator<Item = &Arg> {
        self.stores
            .iter()
            .chain(self.reduction.as_ref().map(|(view, _)| view))
            .map(|&view| &self.args[view])
    }

    /// Its program over `inputs`, the value of each store, and its reduction.
    pub fn program(&self, nodes: &[Node]) -> (Program, SmallVec<[Value; 2]>, Option<Box<Reduce>>) {
        let (mut program, mut values, mut reduce) =
            (Program::default(), vec![0; self.args.len()], None);
        for (input, view) in (0..self.args.len()).filter(|&view| self.is_input(view)).enumerate() {
            values[view] = program.push(self.args[view].dtype, Expr::Input(input));
        }
        for (view, index, args) in self.computed.iter().rev() {
            let (node, dtype) = (&nodes[*index], self.args[*view].dtype);
            let args: SmallVec<[Value; 3]> = args.iter().map(|&arg| values[arg]).collect();
            let value = program.splice(&node.program, &args, node.result);
            match (&node.reduce, self.reduction) {
                (Some(own), Some((_, axes))) => {
                    reduce = Some(Box::new(Reduce { value, axes, ..(**own).clone() }))
                }
                _ if program.dtype(value) == dtype => values[*view] = value,
                _ => values[*view] = program.push(dtype, Expr::Cast(Cast::Bits, value)),
            }
        }
        (program, self.stores.iter().map(|&view| values[view]).collect(), reduce)
    }
}

impl Node {
    /// Where each element of the op's loop goes in its result.
    fn stored_layout(&self) -> Layout {
        let dense = Layout::dense(&self.result_shape(), self.dtype().itemsize(), Order::RowMajor);
        dense.broadcast_to("fuse", &self.shape).expect("reduced axes are kept with length 1")
    }
}
