//! Multiplies two terms, and sums over the labels that nothing else needs.

use super::labels::{Extents, Label, LabelSet, Labels};
use super::term::Term;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::fuse_built_in;
use crate::layout::{Dims, check_rank};
use crate::ops::contract::try_row_dots;
use crate::ops::dot::try_outer;
use crate::tensor::Tensor;

/// A matrix with this many rows or columns is worth a product of its own. Shorter axes are merged with
/// the others, even if that takes a copy.
const MIN_UNMERGED_EXTENT: usize = 32;

/// One step of an `einsum`. Each label that is not in `order` is in both terms.
pub(super) struct Pair<'a> {
    pub first: &'a Term,
    pub second: &'a Term,
    pub extents: &'a Extents,
    /// The labels of the result, in the order that is wanted. The result may have another.
    pub order: &'a [Label],
    /// The dtype of the result.
    pub dtype: DType,
}

impl Pair<'_> {
    pub fn contract(&self) -> Result<Term> {
        let all = self.first.set | self.second.set;
        // A matrix product may add an axis for its rows and one for its columns.
        check_rank("einsum", all.iter().count() + 2)?;
        let summed = all - LabelSet::of(self.order);
        if summed.is_empty() {
            return self.multiply();
        }
        let first_is_larger = self.first.tensor.size() >= self.second.tensor.size();
        let larger = if first_is_larger { self.first } else { self.second };
        let memory_order = larger.memory_order();
        let batch = (self.first.set & self.second.set) - summed;
        // A matrix product would have to gather its matrices if the batch varies fastest in memory. That
        // repays only where each element is used many times.
        let batch_is_innermost = memory_order.last().is_some_and(|&label| batch.has(label));
        if self.first.set == self.second.set || (larger.set == all && batch_is_innermost) {
            return self.multiply_and_sum(memory_order, summed);
        }
        self.matmul(&summed.filter(&memory_order))
    }

    /// The products, as `dtype`, over the axes of `labels`.
    fn products(&self, labels: &[Label], dtype: DType) -> Result<Tensor> {
        let first = self.first.arranged(labels);
        let second = self.second.arranged(labels);
        if first.dtype() == dtype && second.dtype() == dtype {
            return first * second;
        }
        fuse_built_in(|| (first.cast(dtype.widened())? * second)?.cast(dtype))
    }

    fn multiply(&self) -> Result<Term> {
        let products = match self.try_outer()? {
            Some(products) => products,
            None => self.products(self.order, self.dtype)?,
        };
        Ok(Term::new(products, self.order.into()))
    }

    /// The products by a kernel, if the result has the labels of the first term and then of the second.
    fn try_outer(&self) -> Result<Option<Tensor>> {
        let (front, back) = self.order.split_at(self.first.labels.len());
        let is_outer =
            LabelSet::of(front) == self.first.set && LabelSet::of(back) == self.second.set;
        if !is_outer || back.is_empty() || self.first.tensor.dtype() != self.dtype {
            return Ok(None);
        }
        let shape = self.extents.shape(self.order);
        try_outer("einsum", &self.first.arranged(front), &self.second.arranged(back), &shape)
    }

    /// One fused pass over all the labels, which `memory_order` lists.
    fn multiply_and_sum(&self, memory_order: Labels, summed: LabelSet) -> Result<Term> {
        let kept = LabelSet::of(self.order);
        if let Some(dots) = self.try_dense_dots(&memory_order, summed)? {
            return Ok(Term::new(dots.cast(self.dtype)?, kept.filter(&memory_order)));
        }
        fuse_built_in(|| {
            let wide = self.dtype.widened();
            let products = Term::new(self.products(&memory_order, wide)?, memory_order);
            let mut sums = products.summed(kept, wide)?;
            sums.cast(self.dtype)?;
            Ok(sums)
        })
    }

    /// The sums by a kernel for dot products, if both terms are dense in `memory_order`, and the summed
    /// labels come last in that.
    fn try_dense_dots(&self, memory_order: &[Label], summed: LabelSet) -> Result<Option<Tensor>> {
        let (kept, last) = memory_order.split_at(self.order.len());
        if self.first.set != self.second.set || LabelSet::of(last) != summed {
            return Ok(None);
        }
        let first = self.first.arranged(memory_order);
        let second = self.second.arranged(memory_order);
        if !first.is_contiguous() || !second.is_contiguous() {
            return Ok(None);
        }
        let mut shape = Dims::from_slice(&first.shape()[..kept.len()]);
        shape.push(self.extents.size(summed));
        let first = first.shaped(&shape)?;
        let second = second.shaped(&shape)?;
        if kept.is_empty() && first.dtype().is_float() {
            return first.matmul_wide(&second).map(Some);
        }
        try_row_dots(&first, &second)
    }

    /// A batch of matrix products over the labels of `depth`.
    fn matmul(&self, depth: &[Label]) -> Result<Term> {
        let (left, right) = self.left_and_right();
        let rows = self.matrix_axis(left, left.set - right.set);
        let cols = self.matrix_axis(right, right.set - left.set);
        let in_matrices = LabelSet::of(&rows) | LabelSet::of(&cols);
        let mut labels = (LabelSet::of(self.order) - in_matrices).filter(self.order);
        let left = self.matrices(left, &labels, &rows, depth)?;
        let right = self.matrices(right, &labels, depth, &cols)?;
        let sums = left.matmul_wide(&right)?;

        labels.extend_from_slice(&rows);
        labels.extend_from_slice(&cols);
        let mut result = Term::new(sums.shaped(&self.extents.shape(&labels))?, labels);
        result.cast(self.dtype)?;
        Ok(result)
    }

    /// The terms on the sides that leave the result nearest to the wanted order. One that is only
    /// vectors goes on the right.
    fn left_and_right(&self) -> (&Term, &Term) {
        let first_own = self.first.set - self.second.set;
        let second_own = self.second.set - self.first.set;
        let last_own = self.order.iter().rfind(|&&label| (first_own | second_own).has(label));
        let first_comes_last = last_own.is_some_and(|&label| first_own.has(label));
        if first_own.is_empty() || (first_comes_last && !second_own.is_empty()) {
            (self.second, self.first)
        } else {
            (self.first, self.second)
        }
    }

    /// Those of a term's `own` labels that become its rows or its columns. The rest join the batch, over
    /// which the other term is broadcast.
    fn matrix_axis(&self, term: &Term, own: LabelSet) -> Labels {
        let Some(last) = self.order.iter().rposition(|&label| own.has(label)) else {
            return Labels::new();
        };
        // These labels are neighbours both in the result and in the term's memory, so they need no copy.
        let mut first = last;
        while first > 0 && own.has(self.order[first - 1]) {
            let inner = self.order[first];
            let inner_span = term.stride(inner).checked_mul(self.extents.of(inner) as isize);
            if inner_span != Some(term.stride(self.order[first - 1])) {
                break;
            }
            first -= 1;
        }
        let neighbours = &self.order[first..=last];
        if self.extents.size(LabelSet::of(neighbours)) >= MIN_UNMERGED_EXTENT {
            return neighbours.into();
        }
        own.filter(self.order)
    }

    /// A term as a batch of matrices, which is copied only if the rows or the columns do not merge.
    fn matrices(
        &self,
        term: &Term,
        batch: &[Label],
        rows: &[Label],
        cols: &[Label],
    ) -> Result<Tensor> {
        let mut labels = Labels::from_slice(batch);
        labels.extend_from_slice(rows);
        labels.extend_from_slice(cols);
        let arranged = term.arranged(&labels);
        if rows.len() == 1 && cols.len() == 1 {
            return Ok(arranged);
        }
        let mut shape = Dims::from_slice(&arranged.shape()[..batch.len()]);
        shape.push(self.extents.size(LabelSet::of(rows)));
        shape.push(self.extents.size(LabelSet::of(cols)));
        arranged.shaped(&shape)
    }
}
