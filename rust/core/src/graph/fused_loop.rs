//! One loop that computes several recorded ops.

use super::compose::Split;
use super::node::{Arg, Node};
use crate::backend::task::Task;
use crate::device::Device;
use crate::layout::{AxisSet, Dims};
use crate::program::{Cast, Expr, Program, Value};
use crate::storage::View;
use smallvec::SmallVec;

/// An op as one loop computes it. `result` and `operands` are positions in [`FusedLoop::views`].
pub(super) struct Step {
    pub node: usize,
    pub result: usize,
    pub operands: SmallVec<[usize; 3]>,
}

/// The reduction that a loop ends with.
#[derive(Clone, Copy)]
pub(super) struct Reduction {
    /// The view that it writes.
    pub result: usize,
    pub axes: AxisSet,
}

pub(super) struct FusedLoop {
    pub shape: Dims,
    pub device: Device,
    /// The views that it reads or computes, all of its shape.
    pub views: Vec<Arg>,
    /// The ops that it computes, last first.
    pub steps: Vec<Step>,
    /// The computed views that are also written to memory.
    pub stores: Vec<usize>,
    pub reduction: Option<Reduction>,
    /// Whether it exists only to prepare a small operand for broadcasting.
    pub is_setup: bool,
    /// The part that it works for, if it works for just one. See `Output::Destination`.
    pub part: Option<usize>,
}

impl FusedLoop {
    /// A loop of the shape of `node`, with no steps yet, whose view 0 is `result`.
    pub fn new(node: &Node, result: Arg, part: Option<usize>) -> FusedLoop {
        FusedLoop {
            shape: node.shape.clone(),
            device: node.device,
            views: vec![result],
            steps: vec![],
            stores: vec![],
            reduction: None,
            is_setup: false,
            part,
        }
    }

    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// Cuts an axis in two, which does not change what the loop computes.
    pub fn split(&mut self, split: Split) {
        for view in &mut self.views {
            split.apply(&mut view.layout);
        }
        self.shape = self.views[0].layout.shape.clone();
        if let Some(Reduction { axes, .. }) = &mut self.reduction {
            let old_axis = |axis: usize| if axis > split.axis { axis - 1 } else { axis };
            *axes = (0..self.shape.len()).filter(|&axis| axes.has(old_axis(axis))).collect();
        }
    }

    /// The number of views that no step computes.
    pub fn input_count(&self) -> usize {
        self.views.len() - self.steps.len()
    }

    fn input_positions(&self) -> impl Iterator<Item = usize> {
        (0..self.views.len()).filter(|&view| self.steps.iter().all(|step| step.result != view))
    }

    /// The views that it reads from memory.
    pub fn inputs(&self) -> impl Iterator<Item = &Arg> {
        self.input_positions().map(|view| &self.views[view])
    }

    /// The views that it writes: the stores, then the reduction's result.
    pub fn outputs(&self) -> impl Iterator<Item = &Arg> {
        let reduced = self.reduction.map(|reduction| reduction.result);
        self.stores.iter().copied().chain(reduced).map(|view| &self.views[view])
    }

    /// Whether it has one result, each element of which has the place that `input`'s has in its own
    /// storage.
    pub fn can_overwrite(&self, input: &Arg) -> bool {
        let ([store], None) = (&self.stores[..], self.reduction) else { return false };
        let output = &self.views[*store];
        let mut axes = output.layout.axes().zip(&input.layout.strides);
        output.dtype.itemsize() == input.dtype.itemsize()
            && output.layout.offset == input.layout.offset
            && axes.all(|((extent, own), &other)| extent == 1 || own == other)
    }

    /// Splices the steps' programs into one task. `bind` gives the memory of an input or an output.
    pub fn to_task(&self, nodes: &[Node], bind: impl Fn(&Arg) -> View) -> Task {
        let mut program = Program::default();
        let mut views = SmallVec::new();
        // The program's value for each of the loop's views.
        let mut values: Vec<Value> = vec![0; self.views.len()];
        for view in self.input_positions() {
            values[view] = program.push(self.views[view].dtype, Expr::Input(views.len()));
            views.push(bind(&self.views[view]));
        }
        views.extend(self.outputs().map(&bind));

        let mut reduce = None;
        for step in self.steps.iter().rev() {
            let node = &nodes[step.node];
            let operands: SmallVec<[Value; 3]> =
                step.operands.iter().map(|&view| values[view]).collect();
            let mut value = program.splice(&node.program, &operands, node.result);
            if let (Some(recorded), Some(Reduction { axes, .. })) = (&node.reduce, self.reduction) {
                reduce = Some(Box::new(recorded.spliced(value, &operands, axes)));
                continue;
            }
            let viewed_as = self.views[step.result].dtype;
            if program.dtype(value) != viewed_as {
                value = program.push(viewed_as, Expr::Cast(Cast::Bits, value));
            }
            values[step.result] = value;
        }
        let stores = self.stores.iter().map(|&view| values[view]).collect();
        Task { shape: self.shape.clone(), program, views, stores, reduce }
    }
}
