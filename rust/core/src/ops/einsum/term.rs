//! An operand of an `einsum`, or a partial result, with a label for each axis.

use super::labels::{Label, LabelSet, Labels};
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::Layout;
use crate::ops::reduce::Reduction;
use crate::tensor::Tensor;
use smallvec::SmallVec;
use std::cmp::Reverse;

/// No two axes have one label, and none has length 1.
pub(super) struct Term {
    pub tensor: Tensor,
    pub labels: Labels,
    /// The same labels.
    pub set: LabelSet,
}

impl Term {
    pub fn new(tensor: Tensor, labels: Labels) -> Term {
        debug_assert_eq!(tensor.ndim(), labels.len());
        Term { tensor, set: LabelSet::of(&labels), labels }
    }

    /// A view of an operand along the diagonal of the axes that share a label, which have one length.
    pub fn of_operand(operand: &Tensor, given: &[Label]) -> Term {
        let mut layout = Layout::element(operand.offset());
        let mut labels = Labels::new();
        for (&label, (extent, stride)) in given.iter().zip(operand.layout().axes()) {
            if let Some(axis) = labels.iter().position(|&earlier| earlier == label) {
                // This wraps only for a layout with no elements, whose strides are arbitrary.
                layout.strides[axis] = layout.strides[axis].wrapping_add(stride);
            } else if extent != 1 {
                labels.push(label);
                layout.shape.push(extent);
                layout.strides.push(stride);
            }
        }
        Term::new(operand.with(layout), labels)
    }

    fn axis(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    /// The stride for a label, or 0 if the term lacks it.
    pub fn stride(&self, label: Label) -> isize {
        self.axis(label).map_or(0, |axis| self.tensor.strides()[axis])
    }

    /// The labels, from the longest stride to the shortest.
    pub fn memory_order(&self) -> Labels {
        let mut labels = Labels::from_slice(&self.labels);
        labels.sort_by_key(|&label| Reverse(self.stride(label).unsigned_abs()));
        labels
    }

    /// A view with an axis for each of `labels`, which include all of the term's own. The others get
    /// length 1.
    pub fn arranged(&self, labels: &[Label]) -> Tensor {
        let mut layout = Layout::element(self.tensor.offset());
        for &label in labels {
            let axis = self.axis(label);
            layout.shape.push(axis.map_or(1, |axis| self.tensor.shape()[axis]));
            layout.strides.push(axis.map_or(0, |axis| self.tensor.strides()[axis]));
        }
        self.tensor.with(layout)
    }

    /// The sum over the labels that are not `kept`, as `dtype`.
    pub fn summed(&self, kept: LabelSet, dtype: DType) -> Result<Term> {
        let mut axes = SmallVec::<[isize; 4]>::new();
        for (axis, &label) in self.labels.iter().enumerate() {
            if !kept.has(label) {
                axes.push(axis as isize);
            }
        }
        let sums = self.tensor.reduce(Reduction::Sum, Some(&axes), false, Some(dtype))?;
        Ok(Term::new(sums, kept.filter(&self.labels)))
    }

    /// Casts the elements, unless they have `dtype`.
    pub fn cast(&mut self, dtype: DType) -> Result<()> {
        if self.tensor.dtype() != dtype {
            self.tensor = self.tensor.astype(dtype)?;
        }
        Ok(())
    }
}
