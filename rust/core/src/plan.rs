//! The loop planner, which every executor shares.
//!
//! It drops axes of length 1, orders the rest by memory, and merges neighbours that are contiguous
//! in every operand. The last two axes of what is left are the *rows* and *columns* of a tile.

use crate::dtype::DType;
use crate::layout::{AxisSet, Dims, Strides};
use crate::program::{Program, Reduce, Value};
use smallvec::{SmallVec, smallvec};

/// Columns fewer than this are too short to loop over one row at a time.
const SHORT_ROW: usize = 128;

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

    /// The elements that it has, counting a broadcast one once.
    pub fn distinct(&self, shape: &[usize]) -> usize {
        shape
            .iter()
            .zip(&self.strides)
            .filter(|&(_, &stride)| stride != 0)
            .map(|(n, _)| n)
            .product()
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

/// A nest of at least two loops, none empty.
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
    pub inputs: usize,
    pub stores: SmallVec<[Value; 2]>,
    /// Its axes are the plan's `reduced`.
    pub reduce: Option<&'a Reduce>,
}

impl Plan {
    /// Plans a loop that follows the memory order of operand `lead`, if there is one.
    pub fn new(
        shape: &[usize],
        reduced: AxisSet,
        mut operands: Operands,
        lead: Option<usize>,
    ) -> Plan {
        let mut axes: Dims = (0..shape.len()).filter(|&axis| shape[axis] != 1).collect();
        if let Some(lead) = lead {
            for &axis in &axes {
                if operands[lead].strides[axis] < 0 {
                    for operand in &mut operands {
                        let to_last = operand.strides[axis] * (shape[axis] - 1) as isize;
                        operand.address = operand.address.wrapping_add_signed(to_last);
                        operand.strides[axis] = -operand.strides[axis];
                    }
                }
            }
            // Subtracting 1 makes a repeated axis the outermost.
            axes.sort_by_key(|&axis| {
                std::cmp::Reverse((operands[lead].strides[axis] as usize).wrapping_sub(1))
            });
        }
        let mut whole = Plan { shape: Dims::from_slice(shape), reduced, operands };
        let mut axes = whole.merge(&axes);
        if let Some(at) = whole.crosswise(&axes) {
            let axis = axes.remove(at);
            axes.insert(axes.len() - 1, axis);
        }
        let padding = 2usize.saturating_sub(axes.len());
        whole
            .arrange(std::iter::repeat_n(None, padding).chain(axes.into_iter().map(Some)).collect())
    }

    /// The operand for a map to follow: its output, unless most of the bytes run another way.
    pub fn heaviest(shape: &[usize], operands: &[Operand], output: usize) -> usize {
        let inner = |operand: &Operand| {
            (0..shape.len())
                .filter(|&axis| shape[axis] > 1)
                .min_by_key(|&axis| operand.strides[axis].unsigned_abs())
        };
        let whole = |operand: &&Operand| {
            shape.iter().zip(&operand.strides).all(|(&extent, &stride)| extent == 1 || stride != 0)
        };
        let weight = |lead: usize| -> usize {
            operands
                .iter()
                .filter(whole)
                .filter(|other| inner(other) == inner(&operands[lead]))
                .map(|other| other.dtype.itemsize())
                .sum()
        };
        let other = (0..output).find(|&input| {
            whole(&&operands[input]) && inner(&operands[input]) != inner(&operands[output])
        });
        // Short rows are better gathered than scattered.
        other
            .filter(|&input| {
                weight(input) > weight(output)
                    && inner(&operands[input]).is_some_and(|axis| shape[axis] >= 16)
            })
            .unwrap_or(output)
    }

    /// Plans a loop whose columns are the axes from `split` on, which every operand must be able
    /// to merge, and whose other axes keep their order.
    pub fn by_rows(shape: &[usize], reduced: AxisSet, operands: Operands, split: usize) -> Plan {
        let mut whole = Plan { shape: Dims::from_slice(shape), reduced, operands };
        let mut axes = SmallVec::new();
        for part in [0..split, split..shape.len()] {
            let merged = whole.merge(&part.filter(|&axis| shape[axis] != 1).collect::<Dims>());
            axes.extend(
                merged.iter().map(|&axis| Some(axis)).chain(merged.is_empty().then_some(None)),
            );
        }
        whole.arrange(axes)
    }

    /// Folds each of `axes` into the next where every operand allows, and returns those left.
    fn merge(&mut self, axes: &[usize]) -> Dims {
        let mut left = Dims::new();
        for &axis in axes {
            if let Some(&outer) = left.last() {
                let extent = self.shape[axis] as isize;
                let follows = |operand: &Operand| {
                    operand.strides[axis].checked_mul(extent) == Some(operand.strides[outer])
                };
                if self.reduced.has(outer) == self.reduced.has(axis)
                    && self.operands.iter().all(follows)
                {
                    self.shape[axis] *= self.shape[outer];
                    left.pop();
                }
            }
            left.push(axis);
        }
        left
    }

    /// The position in `axes` of the one that should be the rows, because the largest operand that
    /// runs across the columns runs along it.
    fn crosswise(&self, axes: &[usize]) -> Option<usize> {
        let outer = 0..axes.len().checked_sub(1).filter(|&outer| outer > 1)?;
        let candidates = self.operands.iter().filter_map(|operand| {
            let distance = |at: usize| operand.strides[axes[at]].unsigned_abs();
            let nearest =
                outer.clone().filter(|&at| distance(at) != 0).min_by_key(|&at| distance(at))?;
            let moving = axes.iter().filter(|&&axis| operand.strides[axis] != 0);
            let size: usize = moving.map(|&axis| self.shape[axis]).product();
            (distance(nearest) < distance(outer.end)).then_some((size, nearest))
        });
        candidates.max().map(|(_, at)| at)
    }

    /// Keeps the given axes, with `None` for a new one of length 1.
    fn arrange(mut self, axes: SmallVec<[Option<usize>; 4]>) -> Plan {
        for operand in &mut self.operands {
            operand.strides =
                axes.iter().map(|axis| axis.map_or(0, |axis| operand.strides[axis])).collect();
        }
        self.reduced = (0..axes.len())
            .filter(|&at| axes[at].is_some_and(|axis| self.reduced.has(axis)))
            .collect();
        self.shape = axes.iter().map(|axis| axis.map_or(1, |axis| self.shape[axis])).collect();
        self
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

    pub fn is_transposed(&self, operand: &Operand) -> bool {
        let (row, col) = operand.tile_strides();
        row != 0 && row.unsigned_abs() < col.unsigned_abs()
    }

    pub fn class(&self, operand: &Operand) -> Class {
        let (width, col) = (operand.dtype.itemsize() as isize, operand.tile_strides().1);
        let mut expected = width;
        let dense = self.shape.iter().zip(&operand.strides).rev().all(|(&extent, &stride)| {
            extent == 1
                || std::mem::replace(&mut expected, stride.wrapping_mul(extent as isize)) == stride
        });
        match () {
            _ if dense => Class::Contiguous,
            _ if self.is_transposed(operand) => Class::Transposed,
            _ if (col == 0 || col == width) && operand.distinct(&self.shape) < self.size() => {
                Class::Broadcast
            }
            _ if self.has_short_rows() => Class::TinyInner,
            _ if col == width => Class::InnerContiguous,
            _ => Class::General,
        }
    }

    /// The bytes of a range of the operands.
    pub fn bytes(&self, operands: std::ops::Range<usize>) -> usize {
        let bytes = |operand: &Operand| operand.distinct(&self.shape) * operand.dtype.itemsize();
        self.operands[operands].iter().map(bytes).fold(0, usize::saturating_add)
    }
}

impl Loop<'_> {
    /// The time that it takes, as the bytes that could be moved in that time.
    pub fn work(&self) -> usize {
        let widths: usize = self.plan.operands.iter().map(|operand| operand.dtype.itemsize()).sum();
        self.plan.size().saturating_mul(widths + self.program.cost())
    }
}
