//! Reshaping, which gives a view where strides allow and otherwise a copy.

use super::new_shape::NewShape;
use crate::error::{Result, Tuple};
use crate::layout::{Dims, Layout, Order, checked_bytes, inline_zeros};
use crate::tensor::Tensor;

impl Tensor {
    /// The same elements in another shape, of which one length may be −1. It is a view if the strides
    /// allow, and otherwise a copy.
    pub fn reshape(&self, shape: impl Into<NewShape>) -> Result<Tensor> {
        self.shaped(&self.resolve_shape(&shape.into().0)?)
    }

    /// The elements along one axis. It is a view if the strides allow, and otherwise a copy.
    #[inline]
    pub fn ravel(&self) -> Result<Tensor> {
        self.shaped(&[self.size()])
    }

    /// As [`reshape`](Self::reshape), but an error where that would copy.
    pub fn reshape_no_copy(&self, shape: impl Into<NewShape>) -> Result<Tensor> {
        self.reshape_view(&self.resolve_shape(&shape.into().0)?)
    }

    /// [`reshape`](Self::reshape) to a shape that is known to have as many elements.
    #[inline]
    pub(crate) fn shaped(&self, shape: &[usize]) -> Result<Tensor> {
        let width = self.dtype().itemsize();
        checked_bytes("reshape", shape, width)?;
        if self.is_contiguous() {
            let dense = Layout::dense(shape, width, Order::RowMajor);
            return Ok(self.with(Layout { offset: self.offset(), ..dense }));
        }
        match self.layout().reshaped(shape, width) {
            Some(layout) => Ok(self.with(layout)),
            None => self.copy()?.reshape_view(shape),
        }
    }

    fn reshape_view(&self, shape: &[usize]) -> Result<Tensor> {
        let Some(layout) = self.layout().reshaped(shape, self.dtype().itemsize()) else {
            bail!(
                Value,
                "reshape: shape {} with strides {} needs a copy to become {}",
                Tuple(self.shape()),
                Tuple(self.strides()),
                Tuple(shape)
            );
        };
        Ok(self.with(layout))
    }

    /// The shape that was asked for, with any −1 worked out.
    #[inline(always)]
    fn resolve_shape(&self, asked: &[isize]) -> Result<Dims> {
        // Here a −1 counts as 1.
        let mut shape: Dims = inline_zeros(asked.len());
        for (extent, asked) in shape.iter_mut().zip(asked) {
            *extent = asked.unsigned_abs();
        }
        checked_bytes("reshape", &shape, self.dtype().itemsize())?;
        let known: usize = shape.iter().product();
        let size = self.size();
        let mut negative = (0..asked.len()).filter(|&axis| asked[axis] < 0);
        match (negative.next(), negative.next()) {
            (None, _) if known == size => {}
            (Some(axis), None) if asked[axis] == -1 && known != 0 && size.is_multiple_of(known) => {
                shape[axis] = size / known;
            }
            _ => {
                let own = Tuple(self.shape());
                bail!(Value, "reshape: shape {own} cannot become {}", Tuple(asked))
            }
        }
        Ok(shape)
    }
}
