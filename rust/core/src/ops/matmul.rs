//! Matrix products: on the kernels of `ndrs_kernels::product`, and on a GPU on cuBLAS.

use super::kernel_call::KernelCall;
use super::reduce::Reduction;
use crate::backend::cuda::gpu_launch::products::integer_matmul;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::layout::{Dims, Order, broadcast_with, checked_bytes};
use crate::tensor::Tensor;
use ndrs_kernels::product::{Operand, Product, depth_parts};
use std::borrow::Cow;

/// The kernels widen floats of 16 bits as they read them, if the dense axis is at least this long.
const MIN_WIDENED_RUN: usize = 16;

/// One of the last two axes of a tensor.
#[derive(Clone, Copy)]
struct MatrixAxis {
    extent: usize,
    stride: isize,
}

/// The rows and the columns of a tensor of at least two axes.
fn matrix_axes(x: &Tensor) -> [MatrixAxis; 2] {
    let axes = [x.ndim() - 2, x.ndim() - 1];
    axes.map(|axis| MatrixAxis { extent: x.shape()[axis], stride: x.strides()[axis] })
}

/// Whether BLAS can read the matrices as `dtype`: aligned, and row-major or column-major with any pitch.
fn has_blas_layout(x: &Tensor, dtype: DType) -> Result<bool> {
    let itemsize = dtype.itemsize() as isize;
    let is_dense_along = |minor: MatrixAxis, major: MatrixAxis| {
        (minor.extent == 1 || minor.stride == itemsize)
            && (major.extent == 1 || major.stride >= minor.extent as isize * itemsize)
    };
    let steps_by_whole_elements = |(&extent, &stride): (&usize, &isize)| {
        extent == 1 || (stride >= 0 && stride % itemsize == 0)
    };
    let [rows, cols] = matrix_axes(x);
    Ok(x.dtype() == dtype
        && x.shape().iter().zip(x.strides()).all(steps_by_whole_elements)
        && (is_dense_along(cols, rows) || is_dense_along(rows, cols))
        && x.address()?.is_multiple_of(dtype.itemsize()))
}

/// The matrices as `dtype` in a layout that BLAS reads, copied only if need be.
fn to_blas_layout(x: &Tensor, dtype: DType) -> Result<Tensor> {
    if has_blas_layout(x, dtype)? {
        return Ok(x.clone());
    }
    // The copy keeps the order that the matrices are nearest to, so that it does not transpose them.
    let [rows, cols] = matrix_axes(x);
    if rows.stride.abs() < cols.stride.abs() && rows.extent > 1 {
        return x.swap_axes(-1, -2)?.astype(dtype)?.swap_axes(-1, -2);
    }
    x.astype(dtype)
}

/// The extents of a product.
struct Extents {
    /// What the operands' leading axes broadcast to.
    batch: Dims,
    rows: usize,
    depth: usize,
    cols: usize,
    /// The shape of the result.
    shape: Dims,
}

impl Extents {
    /// A vector is a row on the left and a column on the right, and the result lacks that axis.
    fn new(left: &[usize], right: &[usize]) -> Option<Extents> {
        let (left_batch, rows, depth) = match *left {
            [] => return None,
            [depth] => (&[][..], None, depth),
            [ref batch @ .., rows, depth] => (batch, Some(rows), depth),
        };
        let (right_batch, cols) = match *right {
            [extent] if extent == depth => (&[][..], None),
            [ref batch @ .., extent, cols] if extent == depth => (batch, Some(cols)),
            _ => return None,
        };
        let mut batch = Dims::from_slice(left_batch);
        if !right_batch.is_empty() {
            broadcast_with("matmul", &mut batch, right_batch).ok()?;
        }
        let mut shape = Dims::from_slice(&batch);
        for extent in [rows, cols].into_iter().flatten() {
            shape.push(extent);
        }
        Some(Extents { batch, rows: rows.unwrap_or(1), depth, cols: cols.unwrap_or(1), shape })
    }
}

/// An operand as the CPU's kernels read it for sums of `dtype`, copied only if need be.
fn to_cpu_operand(x: &Tensor, dtype: DType) -> Result<Cow<'_, Tensor>> {
    let own = x.dtype();
    let is_widened = dtype == DType::F32 && matches!(own, DType::F16 | DType::BF16);
    if x.ndim() == 1 {
        let is_readable = x.is_row_major(if is_widened { own } else { dtype })?;
        return Ok(if is_readable { Cow::Borrowed(x) } else { Cow::Owned(x.astype(dtype)?) });
    }
    let is_long_run =
        |axis: MatrixAxis| axis.stride == own.itemsize() as isize && axis.extent >= MIN_WIDENED_RUN;
    let keeps_dtype = is_widened && matrix_axes(x).into_iter().any(is_long_run);
    if has_blas_layout(x, if keeps_dtype { own } else { dtype })? {
        return Ok(Cow::Borrowed(x));
    }
    to_blas_layout(x, dtype).map(Cow::Owned)
}

/// The products of operands that are not empty, summed in `dtype`.
fn products_on_cpu(
    left: &Tensor,
    right: &Tensor,
    extents: &Extents,
    dtype: DType,
) -> Result<Tensor> {
    // The low bits of an integer product do not depend on the width of its sums.
    if dtype.itemsize() < 4 {
        return products_on_cpu(left, right, extents, DType::I32)?.astype(dtype);
    }
    let Extents { ref batch, rows, depth, cols, ref shape } = *extents;
    let left = to_cpu_operand(left, dtype)?;
    let right = to_cpu_operand(right, dtype)?;
    let is_single = batch.iter().all(|&extent| extent == 1);
    let parts = if is_single { depth_parts(rows, depth, cols) } else { 1 };
    let parts_shape = [parts, rows, cols];
    let results = shape.iter().copied().fold(1, usize::saturating_mul);
    // A multiply-add takes about as long as moving an eighth of its bytes.
    let work = results.saturating_mul(depth).saturating_mul(dtype.itemsize()) / 8;
    let sums = KernelCall::new("matmul")
        .strided(&left)?
        .strided(&right)?
        .output_bytes(if parts == 1 { shape } else { &parts_shape }, dtype)?
        .extra_work(work)
        .run(|cpu, (left_array, right_array), out| {
            let left = Operand { elem: left.dtype().elem(), array: left_array };
            let right = Operand { elem: right.dtype().elem(), array: right_array };
            let product = Product::new(cpu.isa, left, right, batch, parts);
            let tiling = product.tiling(cpu.threads_for(usize::MAX));
            cpu.par_tiles(tiling, out, |tiles| product.fill(tiles))
        })?;
    if parts == 1 {
        return Ok(sums);
    }
    sums.reduce(Reduction::Sum, Some(&[0]), false, Some(dtype))?.shaped(shape)
}

/// As [`products_on_cpu`], on a GPU.
fn products_on_gpu(
    left: &Tensor,
    right: &Tensor,
    extents: &Extents,
    dtype: DType,
) -> Result<Tensor> {
    let Extents { ref batch, rows, depth, cols, ref shape } = *extents;
    let common = left.dtype().promote(right.dtype());
    let cublas_widens = common.is_narrow() && !common.is_fp8();
    let operand_dtype = if cublas_widens { common } else { dtype };
    let left = if left.ndim() == 1 { left.expand_dims(&[0])? } else { left.clone() };
    let right = if right.ndim() == 1 { right.expand_dims(&[1])? } else { right.clone() };
    let left = to_blas_layout(&left, operand_dtype)?;
    let right = to_blas_layout(&right, operand_dtype)?;

    // One matrix on the right makes the whole batch one product, if its rows are evenly spaced.
    if right.size() == depth * cols {
        let all_rows = left.size() / depth;
        if let Some(tall) = left.layout().reshaped(&[all_rows, depth], operand_dtype.itemsize()) {
            let left = to_blas_layout(&left.with(tall), operand_dtype)?;
            let left = left.shaped(&[1, all_rows, depth])?;
            return launch(&left, &right.shaped(&[1, depth, cols])?, shape, dtype);
        }
    }
    checked_bytes("matmul", shape, dtype.itemsize())?;
    let flat_batch = |x: &Tensor, matrix: [usize; 2]| {
        let matrices = batch.iter().product();
        x.broadcast_to(&[batch, &matrix[..]].concat())?.shaped(&[matrices, matrix[0], matrix[1]])
    };
    launch(&flat_batch(&left, [rows, depth])?, &flat_batch(&right, [depth, cols])?, shape, dtype)
}

/// Queues the products of two batches of three axes, as a tensor of `shape` and `dtype`.
fn launch(left: &Tensor, right: &Tensor, shape: &[usize], dtype: DType) -> Result<Tensor> {
    if !dtype.is_integer() {
        return with_cuda!(
            crate::backend::cuda::blas::products(&left.0, &right.0, shape, dtype).map(Tensor)
        );
    }
    KernelCall::new("matmul")
        .strided(left)?
        .strided(right)?
        .output_bytes(shape, dtype)?
        .launch(|(left, right), out| integer_matmul(left, right, out))
}

impl Tensor {
    /// The matrix product, as NumPy's. Leading axes broadcast, a transposed operand is not copied, and
    /// narrow floats accumulate in float32.
    pub fn matmul(&self, other: &Tensor) -> Result<Tensor> {
        let common = self.dtype().promote(other.dtype());
        let wide = self.matmul_wide(other)?;
        if common.is_fp8() || wide.dtype() == common { Ok(wide) } else { wide.astype(common) }
    }

    /// The matrix product before it is rounded to a narrow float.
    pub(crate) fn matmul_wide(&self, other: &Tensor) -> Result<Tensor> {
        let common = self.dtype().promote(other.dtype());
        common.check_numeric("matmul")?;
        let device = self.device();
        device.check_same("matmul", other.device())?;
        let Some(extents) = Extents::new(self.shape(), other.shape()) else {
            let shapes = [Tuple(self.shape()), Tuple(other.shape())];
            bail!(Value, "matmul: shapes {} and {} do not multiply", shapes[0], shapes[1]);
        };
        let dtype = if common == DType::Bool { DType::U64 } else { common.widened() };
        if extents.depth == 0 || extents.shape.contains(&0) {
            Tensor::full_in(&extents.shape, 0, dtype, Order::RowMajor, device)
        } else if device == Device::Cpu {
            products_on_cpu(self, other, &extents, dtype)
        } else {
            products_on_gpu(self, other, &extents, dtype)
        }
    }
}
