//! Lining up a matrix with the scales of its blocks. One row's part of a block is a *group*.

use crate::dtype::DType;
use crate::error::Result;
use crate::tensor::Tensor;
use std::ops::Range;

/// The rows and columns of a shape that has an axis.
pub(super) fn matrix(shape: &[usize]) -> [usize; 2] {
    let (&cols, leading) = shape.split_last().expect("the shape has an axis");
    [leading.iter().product(), cols]
}

/// A row of scales for each of some rows, where a block has `block_rows` rows.
pub(crate) fn scales_for_rows(
    scales: &Tensor,
    block_rows: usize,
    rows: Range<usize>,
) -> Result<Tensor> {
    if block_rows == 1 {
        return scales.narrow(0, rows.start, rows.len());
    }
    if scales.size() == 0 {
        let shape = [rows.len(), scales.shape()[1]];
        return Tensor::uninit("dequantize", &shape, scales.dtype(), scales.device());
    }
    let block_numbers = Tensor::from_fn("dequantize", &[rows.len()], DType::I64, |index| {
        ((rows.start + index) / block_rows).into()
    })?;
    scales.take(&block_numbers.to(scales.device())?, 0)
}

/// Neighbouring groups of one width, in every row of a matrix.
pub(super) struct Groups {
    /// Rows by groups by columns.
    pub values: Tensor,
    /// Which of a row's groups they are.
    numbers: Range<usize>,
}

impl Groups {
    /// Their own scales, shaped to broadcast with them, given one for every group of every row.
    pub fn select_scales(&self, scales: &Tensor) -> Result<Tensor> {
        scales.narrow(1, self.numbers.start, self.numbers.len())?.expand_dims(&[2])
    }
}

/// Applies `each` to the whole groups of a matrix, and then to the short last ones if there are any.
/// The results are joined as a matrix with the same rows.
pub(super) fn map_groups(
    x: &Tensor,
    block_cols: usize,
    each: impl Fn(Groups) -> Result<Tensor>,
) -> Result<Tensor> {
    let [rows, cols] = matrix(x.shape());
    let apply = |numbers: Range<usize>, width: usize| {
        let columns = x.narrow(1, numbers.start * block_cols, numbers.len() * width)?;
        let values = columns.shaped(&[rows, numbers.len(), width])?;
        let result = each(Groups { values, numbers })?;
        result.shaped(&[rows, result.shape()[1..].iter().product()])
    };
    let whole_groups = cols / block_cols;
    let last_width = cols % block_cols;
    let mut parts = vec![];
    if whole_groups > 0 {
        parts.push(apply(0..whole_groups, block_cols)?);
    }
    if last_width > 0 {
        parts.push(apply(whole_groups..whole_groups + 1, last_width)?);
    }
    if parts.len() == 1 { Ok(parts.remove(0)) } else { Tensor::concat(&parts, 1) }
}
