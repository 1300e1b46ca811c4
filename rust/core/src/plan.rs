//! The loop planner, which every executor shares.
//!
//! It drops axes of length 1, orders the rest by memory, and merges neighbours that are contiguous
//! in every operand. The last two axes of what is left are the *rows* and *columns* of a tile.

use crate::dtype::DType;
use crate::layout::{AxisSet, Dims, Strides, inline_zeros};
use crate::program::{Program, Reduce, Value};
use smallvec::{SmallVec, smallvec};
use std::cmp::Reverse;
use std::ops::Range;

/// Columns fewer than this are too short to loop over one row at a time.
const SHORT_ROW: usize = 128;
/// A map follows an input only along an axis this long. Shorter rows are better gathered from the
/// input than scattered to the output.
const MIN_SCATTERED_ROW: usize = 16;
const CACHE_LINE: usize = 64;
/// In a list of axes, a new one of length 1.
const NEW_AXIS: usize = usize::MAX;

/// Whether an outer axis and an inner one of `inner_extent` step through memory as one axis would.
#[inline]
pub(crate) fn is_one_axis(outer_stride: isize, inner_stride: isize, inner_extent: usize) -> bool {
    inner_stride.checked_mul(inner_extent as isize) == Some(outer_stride)
}

/// The value for each of `axes`, with `for_new_axis` for [`NEW_AXIS`].
#[inline]
fn gather<T: Copy + Default>(values: &[T], axes: &[usize], for_new_axis: T) -> SmallVec<[T; 4]> {
    let mut gathered = inline_zeros(axes.len());
    for (value, &axis) in gathered.iter_mut().zip(axes) {
        *value = values.get(axis).copied().unwrap_or(for_new_axis);
    }
    gathered
}

/// Memory that a loop reads or writes, with one byte stride per axis of the loop.
#[derive(Clone, Debug)]
pub(crate) struct Operand {
    pub address: usize,
    pub strides: Strides,
    pub dtype: DType,
}

pub(crate) type Operands = SmallVec<[Operand; 3]>;

impl Operand {
    /// The strides along the rows and columns.
    pub fn tile_strides(&self) -> (isize, isize) {
        (self.strides[self.strides.len() - 2], self.strides[self.strides.len() - 1])
    }

    /// The address of an element.
    pub fn at(&self, index: &[usize]) -> usize {
        let offset: isize =
            index.iter().zip(&self.strides).map(|(&i, &stride)| i as isize * stride).sum();
        self.address.wrapping_add_signed(offset)
    }

    /// The number of elements that it has, counting a broadcast element once.
    pub fn distinct(&self, shape: &[usize]) -> usize {
        let mut count = 1;
        for (&extent, &stride) in shape.iter().zip(&self.strides) {
            if stride != 0 {
                count *= extent;
            }
        }
        count
    }

    fn is_broadcast(&self, shape: &[usize]) -> bool {
        shape.iter().zip(&self.strides).any(|(&extent, &stride)| extent != 1 && stride == 0)
    }

    /// Whether it is dense over the whole of a loop, in the loop's order.
    fn is_dense(&self, shape: &[usize]) -> bool {
        let mut expected = self.dtype.itemsize() as isize;
        for (&extent, &stride) in shape.iter().zip(&self.strides).rev() {
            if extent != 1 && stride != expected {
                return false;
            }
            expected = expected.wrapping_mul(extent as isize);
        }
        true
    }

    /// The axis with the shortest stride, of those longer than 1.
    fn innermost_axis(&self, shape: &[usize]) -> Option<usize> {
        let strides = &self.strides[..];
        let long_axes = (0..shape.len()).filter(|&axis| shape[axis] > 1);
        long_axes.min_by_key(|&axis| strides[axis].unsigned_abs())
    }
}

/// How an operand lies against the loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Dense over the whole loop.
    Contiguous,
    /// Repeated along some axis, and otherwise in step with the loop.
    Broadcast,
    /// Dense along the columns, with gaps between rows.
    InnerContiguous,
    /// Columns so few, as with RGB, that whole rows are gathered into one run.
    TinyInner,
    /// Nearer in memory along the rows than along the columns.
    Transposed,
    /// Any other strides.
    General,
}

impl Class {
    /// The name that `explain` shows.
    pub fn name(self) -> &'static str {
        match self {
            Class::Contiguous => "contiguous",
            Class::Broadcast => "broadcast",
            Class::InnerContiguous => "inner-contiguous",
            Class::TinyInner => "tiny-inner",
            Class::Transposed => "transposed",
            Class::General => "general",
        }
    }
}

/// A nest of loops, none empty. Once it is simplified, there are at least two.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub shape: Dims,
    pub reduced: AxisSet,
    pub operands: Operands,
}

/// A planned loop and what it computes.
pub(crate) struct Loop<'a> {
    /// The operands are the program's inputs, then one per store, then the reduction's result.
    pub plan: Plan,
    pub program: &'a Program,
    /// The number of inputs.
    pub inputs: usize,
    /// The values that are written.
    pub stores: SmallVec<[Value; 2]>,
    /// The reduction, if there is one. The plan's `reduced` stands for its axes.
    pub reduce: Option<&'a Reduce>,
}

impl Plan {
    /// Plans a loop that follows the memory order of operand `lead`, if there is one.
    #[cfg(any(test, feature = "cuda"))]
    pub fn new(shape: &[usize], reduced: AxisSet, operands: Operands, lead: Option<usize>) -> Plan {
        let mut plan = Plan { shape: shape.into(), reduced, operands };
        plan.simplify(lead);
        plan
    }

    /// Turns a loop over any axes into a plan that follows the memory order of operand `lead`, if
    /// there is one. It visits the same elements of each operand together.
    pub fn simplify(&mut self, lead: Option<usize>) {
        let mut axes = self.long_axes(0..self.shape.len());
        if let Some(lead) = lead {
            self.follow(lead, &mut axes);
        }
        self.merge(&mut axes);
        if let Some(at) = self.best_row_axis(&axes) {
            let columns = axes.len() - 1;
            axes[at..columns].rotate_left(1);
        }
        while axes.len() < 2 {
            axes.insert(0, NEW_AXIS);
        }
        self.select(&axes);
    }

    /// As [`simplify`](Self::simplify), with the axes from `first_column_axis` on as the columns.
    /// Every operand must be able to merge those. The other axes keep their order.
    pub fn simplify_by_rows(&mut self, first_column_axis: usize) {
        let mut axes = Dims::new();
        for side in [0..first_column_axis, first_column_axis..self.shape.len()] {
            let mut own = self.long_axes(side);
            self.merge(&mut own);
            if own.is_empty() {
                own.push(NEW_AXIS);
            }
            axes.extend(own);
        }
        self.select(&axes);
    }

    /// The operand for a map to follow: its `output`, unless most of the bytes run another way.
    pub fn heaviest(shape: &[usize], operands: &[Operand], output: usize) -> usize {
        if shape.len() < 2 {
            return output;
        }
        let bytes_along = |axis: Option<usize>| -> usize {
            let along = operands.iter().filter(|operand| {
                !operand.is_broadcast(shape) && operand.innermost_axis(shape) == axis
            });
            along.map(|operand| operand.dtype.itemsize()).sum()
        };
        let output_axis = operands[output].innermost_axis(shape);
        for (input, operand) in operands[..output].iter().enumerate() {
            let axis = operand.innermost_axis(shape);
            if axis != output_axis && !operand.is_broadcast(shape) {
                let is_long = axis.is_some_and(|axis| shape[axis] >= MIN_SCATTERED_ROW);
                let is_heavier = is_long && bytes_along(axis) > bytes_along(output_axis);
                return if is_heavier { input } else { output };
            }
        }
        output
    }

    /// Those of some axes whose length is not 1.
    #[inline]
    fn long_axes(&self, among: Range<usize>) -> Dims {
        let mut axes = Dims::new();
        for axis in among {
            if self.shape[axis] != 1 {
                axes.push(axis);
            }
        }
        axes
    }

    /// Reverses and orders `axes` so that operand `lead` goes forwards through memory.
    #[inline]
    fn follow(&mut self, lead: usize, axes: &mut [usize]) {
        for &axis in axes.iter() {
            if self.operands[lead].strides[axis] < 0 {
                let last = (self.shape[axis] - 1) as isize;
                for operand in &mut self.operands {
                    let stride = &mut operand.strides[axis];
                    operand.address = operand.address.wrapping_add_signed(*stride * last);
                    *stride = -*stride;
                }
            }
        }
        let strides = &self.operands[lead].strides[..];
        // Subtracting 1 makes a broadcast axis, whose stride is 0, the outermost.
        axes.sort_by_key(|&axis| Reverse((strides[axis] as usize).wrapping_sub(1)));
    }

    /// Folds each of `axes` into the next where every operand allows, and leaves those that remain.
    #[inline]
    fn merge(&mut self, axes: &mut Dims) {
        let mut kept = 0;
        for at in 0..axes.len() {
            let axis = axes[at];
            if kept > 0 && self.can_merge(axes[kept - 1], axis) {
                kept -= 1;
                self.shape[axis] *= self.shape[axes[kept]];
            }
            axes[kept] = axis;
            kept += 1;
        }
        axes.truncate(kept);
    }

    #[inline]
    fn can_merge(&self, outer: usize, inner: usize) -> bool {
        let extent = self.shape[inner];
        self.reduced.has(outer) == self.reduced.has(inner)
            && self
                .operands
                .iter()
                .all(|operand| is_one_axis(operand.strides[outer], operand.strides[inner], extent))
    }

    /// The position in `axes` of the one that should be the rows, where there is a choice: the axis
    /// along which the largest operand that is transposed against the columns runs.
    fn best_row_axis(&self, axes: &[usize]) -> Option<usize> {
        let (&column_axis, outer @ [_, _, ..]) = axes.split_last()? else { return None };
        // The size of an operand, and then the position that it asks for.
        let mut best = None;
        for operand in &self.operands {
            let distance = |axis: usize| operand.strides[axis].unsigned_abs();
            let moving = (0..outer.len()).filter(|&at| distance(outer[at]) != 0);
            let Some(nearest) = moving.min_by_key(|&at| distance(outer[at])) else { continue };
            if distance(outer[nearest]) < distance(column_axis) {
                let own_axes = axes.iter().filter(|&&axis| distance(axis) != 0);
                let size: usize = own_axes.map(|&axis| self.shape[axis]).product();
                best = best.max(Some((size, nearest)));
            }
        }
        best.map(|(_, at)| at)
    }

    /// Keeps the given axes, in their order. Any of them may be [`NEW_AXIS`].
    #[inline]
    fn select(&mut self, axes: &[usize]) {
        for operand in &mut self.operands {
            operand.strides = gather(&operand.strides, axes, 0);
        }
        self.shape = gather(&self.shape, axes, 1);
        if self.reduced != AxisSet::default() {
            let is_reduced = |&at: &usize| axes[at] != NEW_AXIS && self.reduced.has(axes[at]);
            self.reduced = (0..axes.len()).filter(is_reduced).collect();
        }
    }

    /// One dense run of `len` elements over operands of these dtypes, with no addresses.
    pub fn run(len: usize, dtypes: &[DType]) -> Plan {
        let operand = |&dtype: &DType| Operand {
            address: 0,
            strides: smallvec![0, dtype.itemsize() as isize],
            dtype,
        };
        Plan {
            shape: smallvec![1, len],
            reduced: AxisSet::default(),
            operands: dtypes.iter().map(operand).collect(),
        }
    }

    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn rows(&self) -> usize {
        self.shape[self.shape.len() - 2]
    }

    pub fn cols(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }

    /// Whether the rows and the columns are reduced.
    pub fn tile_reduced(&self) -> (bool, bool) {
        (self.reduced.has(self.shape.len() - 2), self.reduced.has(self.shape.len() - 1))
    }

    /// Whether several rows should be handled as one run.
    pub fn has_short_rows(&self) -> bool {
        self.cols() < SHORT_ROW && self.rows() > 1
    }

    /// Whether an operand is nearer in memory along the rows than along the columns.
    pub fn is_transposed(&self, operand: &Operand) -> bool {
        let (row, col) = operand.tile_strides();
        row != 0 && row.unsigned_abs() < col.unsigned_abs()
    }

    /// How an operand lies against the loop.
    pub fn class(&self, operand: &Operand) -> Class {
        let (_, col) = operand.tile_strides();
        let has_dense_rows = col == operand.dtype.itemsize() as isize;
        if operand.is_dense(&self.shape) {
            Class::Contiguous
        } else if self.is_transposed(operand) {
            Class::Transposed
        } else if (col == 0 || has_dense_rows) && operand.is_broadcast(&self.shape) {
            Class::Broadcast
        } else if self.has_short_rows() {
            Class::TinyInner
        } else if has_dense_rows {
            Class::InnerContiguous
        } else {
            Class::General
        }
    }

    /// Memory moves in whole cache lines, so the gaps between an operand's elements count too.
    fn bytes_moved_per_element(&self, operand: &Operand) -> usize {
        let (row, col) = operand.tile_strides();
        let step = if self.is_transposed(operand) { row } else { col };
        step.unsigned_abs().min(CACHE_LINE).max(operand.dtype.itemsize())
    }

    /// The bytes of a range of the operands.
    pub fn bytes(&self, operands: Range<usize>) -> usize {
        let bytes = |operand: &Operand| operand.distinct(&self.shape) * operand.dtype.itemsize();
        self.operands[operands].iter().map(bytes).fold(0, usize::saturating_add)
    }
}

impl Loop<'_> {
    /// The time that it takes, as the bytes that could be moved in that time.
    pub fn work(&self) -> usize {
        let mut per_element = self.program.cost();
        for operand in &self.plan.operands {
            per_element += self.plan.bytes_moved_per_element(operand);
        }
        self.plan.size().saturating_mul(per_element)
    }
}

#[cfg(test)]
mod tests;
