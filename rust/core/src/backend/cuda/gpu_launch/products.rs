//! The matrix products that cuBLAS does not have: of integers, and with quantised weights.

use super::launch::{GpuLaunch, dense};
use crate::backend::cuda::params::{self, BLOCK, DevicePtr, Divisor, Params, VECTOR_BYTES, WARP};
use crate::backend::cuda::types::{bits_type, c_type};
use crate::dtype::DType;
use crate::error::Result;
use crate::storage::View;
use ndrs_kernels::packed::Packing;

/// The side of the square of integer results that a block takes.
const TILE_SIDE: usize = 64;
/// Results with fewer rows or columns than this would leave most of a tile empty.
const MIN_TILED_EXTENT: usize = 8;

/// A warp multiplies this many rows of quantised weights by up to this many inputs.
const ROWS_PER_WARP: usize = 4;
const MAX_INPUTS_PER_WARP: usize = 8;
/// A thread decodes this many weights of a row at a time.
const WEIGHTS_PER_STEP: usize = 8;

/// The products of two aligned batches of integer matrices, each of three axes.
pub(crate) fn integer_matmul(left: &View, right: &View, out: &View) -> Result<GpuLaunch> {
    let dtype = out.dtype;
    let &[matrices, rows, depth] = &left.layout.shape[..] else {
        panic!("a batch of matrices has three axes")
    };
    let cols = right.layout.shape[2];
    assert!(right.layout.shape[..] == [matrices, depth, cols], "the matrices do not multiply");
    let address = |view: &View| -> Result<DevicePtr> {
        let address = view.address()?;
        let is_aligned = (address | view.layout.stride_bits()).is_multiple_of(dtype.alignment());
        assert!(view.dtype == dtype && is_aligned, "a matrix is not aligned {dtype}");
        Ok(DevicePtr(address as u64))
    };
    let strides = |view: &View| std::array::from_fn(|axis| view.layout.strides[axis] as i64);
    let params = Params::Product(params::Product {
        out: dense(out, dtype, matrices * rows * cols)?,
        left: address(left)?,
        right: address(right)?,
        matrices: matrices as i64,
        rows: rows as i64,
        cols: cols as i64,
        depth: depth as i64,
        left_strides: strides(left),
        right_strides: strides(right),
    });
    let types = format!("{}, {}", c_type(dtype), bits_type(dtype.itemsize().max(4)));
    let launch = if rows.min(cols) < MIN_TILED_EXTENT {
        GpuLaunch::new(format!("thin_matmul<{types}>"), params, matrices * rows * cols)
    } else {
        let tiles = matrices * rows.div_ceil(TILE_SIDE) * cols.div_ceil(TILE_SIDE);
        GpuLaunch::new(format!("tiled_matmul<{types}>"), params, tiles * BLOCK)
    };
    Ok(launch.reading([left, right]).filling(out))
}

/// `inputs @ weights.T`, for weights that are given as codes and scales.
pub(crate) fn packed_linear(
    packing: Packing,
    inputs: &View,
    codes: &View,
    scales: &View,
    out: &View,
) -> Result<GpuLaunch> {
    packing.check(codes.layout.size(), scales.layout.size());
    let Packing { code, rows, cols, block_rows, block_cols } = packing;
    let input_count = inputs.layout.size() / cols;
    let inputs_per_warp = input_count.next_power_of_two().min(MAX_INPUTS_PER_WARP);
    let input_sets = input_count.div_ceil(inputs_per_warp);
    let params = Params::Packed(params::Packed {
        out: dense(out, DType::F32, input_count * rows)?,
        inputs: dense(inputs, DType::F32, input_count * cols)?,
        codes: dense(codes, codes.dtype, codes.layout.size())?,
        scales: dense(scales, DType::F32, scales.layout.size())?,
        input_count: input_count as i64,
        rows: rows as i64,
        cols: cols as i64,
        row_bytes: (codes.layout.size() / rows) as i64,
        scales_per_row: cols.div_ceil(block_cols) as i64,
        block_rows: Divisor::new(block_rows),
        block_cols: Divisor::new(block_cols),
        input_sets: Divisor::new(input_sets),
    });
    let loads_vectors = cols.is_multiple_of(WEIGHTS_PER_STEP)
        && codes.address()?.is_multiple_of(WEIGHTS_PER_STEP)
        && inputs.address()?.is_multiple_of(VECTOR_BYTES);
    let kernel = format!("packed_linear<Code::{code:?}, {inputs_per_warp}, {loads_vectors}>");
    let warps = rows.div_ceil(ROWS_PER_WARP) * input_sets;
    Ok(GpuLaunch::new(kernel, params, warps * WARP).reading([inputs, codes, scales]).filling(out))
}
