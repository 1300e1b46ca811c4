//! Reductions of a small tensor over its leading or its trailing axes.

use super::eligibility::{MAX_COPIED_BYTES, claimed, is_eligible};
use crate::backend::cpu::mark_out_of_range;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::{AxisSet, Order};
use crate::program::{Cast, Fold};
use crate::runtime;
use crate::storage::pointer;
use crate::tensor::Tensor;
use ndrs_kernels::copy::Rect;
use ndrs_kernels::{Run, fold};

/// A sum of floats keeps its accuracy over this many rows added in order, or over one run this long.
const MAX_ROWS: usize = 64;
const MAX_SUM_RUN: usize = 1 << 14;
/// Runs shorter than this are not worth a kernel call each, unless there are only a few.
const SHORT_RUN: usize = 32;
const FEW_RUNS: usize = 16;

/// Which axes of a dense tensor are reduced.
#[derive(Clone, Copy)]
enum Side {
    /// Each result comes from a column.
    Leading,
    /// Each result comes from a run of elements.
    Trailing,
}

impl Side {
    #[inline]
    fn of(axes: AxisSet, rank: usize) -> Option<Side> {
        let count = axes.0.count_ones() as usize;
        if (rank - count..rank).all(|axis| axes.has(axis)) {
            Some(Side::Trailing)
        } else if (0..count).all(|axis| axes.has(axis)) {
            Some(Side::Leading)
        } else {
            None
        }
    }
}

/// Folds `axes` of `x` as `dtype`, and gives a dense result of `shape`. A float sum that is not
/// finite is left to the general path, which can scale its terms.
pub(in crate::ops) fn try_fold(
    op: &str,
    x: &Tensor,
    fold: Fold,
    dtype: DType,
    axes: AxisSet,
    shape: &[usize],
) -> Result<Option<Tensor>> {
    let size = x.size();
    if size == 0 || !is_eligible(x, 1) || fold == Fold::Prod || dtype.is_narrow() {
        return Ok(None);
    }
    let Some(side) = Side::of(axes, x.ndim()) else { return Ok(None) };
    let results: usize = shape.iter().product();
    // The number of elements for each result.
    let len = size / results;
    let is_suitable = match side {
        Side::Leading => len <= MAX_ROWS,
        Side::Trailing => {
            let is_accurate = len <= MAX_SUM_RUN || fold != Fold::Sum || dtype.is_integer();
            is_accurate && (len >= SHORT_RUN || results <= FEW_RUNS)
        }
    };
    let isa = runtime::isa()?;
    let Some(kernels) = fold.kernels(dtype, isa).filter(|_| is_suitable) else { return Ok(None) };

    let width = dtype.itemsize();
    // Over every axis, the order of the elements does not matter.
    let reduces_all = axes.0.count_ones() as usize == x.ndim();
    let is_dense = x.is_contiguous() || reduces_all && x.is_dense(Order::ColumnMajor);
    let converted;
    let x = if is_dense && x.dtype() == dtype {
        x
    } else if size * width <= MAX_COPIED_BYTES
        && (x.dtype() == dtype || Cast::Plain.kernel(x.dtype(), dtype, isa).is_some())
    {
        converted = x.astype(dtype)?;
        &converted
    } else {
        return Ok(None);
    };

    let result = Tensor::uninit(op, shape, dtype, Device::Cpu)?;
    let from = pointer(x.address()?);
    let out = pointer(result.address()?);
    claimed(op, &[x], |_| {
        // SAFETY: the input is claimed and dense, with `len` elements for each of the new results.
        unsafe {
            match side {
                Side::Leading => {
                    let rows =
                        Rect { ptr: from, row: (results * width) as isize, col: width as isize };
                    (kernels.clear)(Run { out, args: [from; 3], len: results });
                    (kernels.merge_rows)(fold::Rows {
                        totals: out,
                        values: rows,
                        rows: len,
                        cols: results,
                    });
                }
                Side::Trailing => {
                    for at in 0..results {
                        let args = [from.add(at * len * width).cast_const(); 3];
                        (kernels.across)(Run { out: out.add(at * width), args, len });
                    }
                }
            }
        }
        Ok(())
    })?;
    let is_float_sum = fold == Fold::Sum && !dtype.is_integer();
    // SAFETY: the result is new, aligned and now filled, and a float `dtype` here is not narrow.
    if is_float_sum && unsafe { mark_out_of_range(isa, out, results, dtype, 0.0) }.above {
        return Ok(None);
    }
    Ok(Some(result))
}
