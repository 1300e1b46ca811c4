//! Filling a new tensor from numbers that arrive one at a time.

use super::element::copy_element;
use crate::device::Device;
use crate::dtype::{DType, Scalar};
use crate::error::{Result, Tuple};
use crate::storage::pointer;
use crate::tensor::Tensor;
use std::ops::Range;

/// A new row-major tensor in main memory, whose elements are written from front to back.
pub struct ScalarWriter {
    /// Nothing else refers to it until every element is written (S1).
    tensor: Tensor,
    /// The addresses that are still to be written.
    unwritten: Range<usize>,
}

impl ScalarWriter {
    /// A writer of all the elements of a shape.
    pub fn new(shape: &[usize], dtype: DType) -> Result<ScalarWriter> {
        dtype.check_numeric("asarray")?;
        let tensor = Tensor::uninit("asarray", shape, dtype, Device::Cpu)?;
        let unwritten = tensor.0.addresses()?;
        Ok(ScalarWriter { tensor, unwritten })
    }

    /// Writes the next element, cast to the tensor's dtype. An integer must fit.
    #[inline(always)]
    pub fn push(&mut self, value: Scalar) -> Result<()> {
        let dtype = self.tensor.dtype();
        let item = value.encode("asarray", dtype)?;
        if self.unwritten.is_empty() {
            bail!(Value, "asarray: too many values for shape {}", Tuple(self.tensor.shape()));
        }
        let width = dtype.itemsize();
        // SAFETY: `unwritten` is a whole number of elements of the tensor, which nothing else refers
        // to, and it is not empty. An item holds an element of any numeric dtype.
        unsafe { copy_element(pointer(self.unwritten.start), item.0.as_ptr(), width) };
        self.unwritten.start += width;
        Ok(())
    }

    /// The tensor, if every element has been written.
    pub fn finish(self) -> Result<Tensor> {
        if !self.unwritten.is_empty() {
            bail!(Value, "asarray: too few values for shape {}", Tuple(self.tensor.shape()));
        }
        Ok(self.tensor)
    }
}
