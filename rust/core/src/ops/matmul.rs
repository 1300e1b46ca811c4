//! Matrix products: on the gemm crate, on cuBLAS, and for integers on kernels of ndrs's own.

use super::kernel_call::{Cpu, KernelCall};
use super::rearrange::broadcast_shapes;
use crate::backend::cuda::gpu_launch::GpuLaunch;
use crate::backend::gemm;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::layout::{Dims, Order, checked_bytes};
use crate::tensor::Tensor;
use ndrs_kernels::{Tiling, matmul};

/// A thread's share of a product starts at a multiple of this many rows or columns.
const GRAIN: usize = 48;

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

/// The matrices repeated to fill a batch of this shape.
fn broadcast_batch(x: &Tensor, batch: &[usize]) -> Result<Tensor> {
    let mut shape = Dims::from_slice(batch);
    shape.extend_from_slice(&x.shape()[x.ndim() - 2..]);
    x.broadcast_to(&shape)
}

/// Cuts each product along its longer side, and only as far as it takes to occupy the threads.
fn tiling_for(cpu: &Cpu, matrices: usize, rows: usize, cols: usize) -> Tiling {
    let cuts = cpu.threads_for(usize::MAX).div_ceil(matrices);
    let side = rows.max(cols).div_ceil(cuts).next_multiple_of(GRAIN);
    if rows >= cols {
        Tiling { matrices, rows, cols, tile_rows: side, tile_cols: cols }
    } else {
        Tiling { matrices, rows, cols, tile_rows: rows, tile_cols: side }
    }
}

/// The products of two batches of one shape, in BLAS's layouts, as a tensor of `shape` and `dtype`.
fn products(left: &Tensor, right: &Tensor, shape: &[usize], dtype: DType) -> Result<Tensor> {
    let [rows, depth] = matrix_axes(left).map(|axis| axis.extent);
    let [_, cols] = matrix_axes(right).map(|axis| axis.extent);
    let matrices: usize = left.shape()[..left.ndim() - 2].iter().product();
    if left.device() != Device::Cpu {
        let left = left.shaped(&[matrices, rows, depth])?;
        let right = right.shaped(&[matrices, depth, cols])?;
        return products_on_gpu(&left, &right, shape, dtype);
    }
    KernelCall::new("matmul")
        .strided(left)?
        .strided(right)?
        .output_bytes(shape, dtype)?
        .extra_work((matrices * rows * cols).saturating_mul(depth) / 2)
        .run(|cpu, (left, right), out| {
            let tiling = tiling_for(cpu, matrices, rows, cols).in_bytes(dtype.itemsize());
            cpu.par_tiles(tiling, out, |tiles| {
                if dtype.is_integer() {
                    matmul::integers(cpu.isa, left, right, tiles);
                } else {
                    gemm::products(dtype, left, right, tiles);
                }
            })
        })
}

/// As [`products`], for batches of three axes.
fn products_on_gpu(left: &Tensor, right: &Tensor, shape: &[usize], dtype: DType) -> Result<Tensor> {
    if !dtype.is_integer() {
        return with_cuda!(
            crate::backend::cuda::blas::products(&left.0, &right.0, shape, dtype).map(Tensor)
        );
    }
    KernelCall::new("matmul")
        .strided(left)?
        .strided(right)?
        .output_bytes(shape, dtype)?
        .launch(|(left, right), out| GpuLaunch::integer_matmul(left, right, out))
}

impl Tensor {
    /// The matrix product, as NumPy's. Leading axes broadcast, a transposed operand is not copied, and
    /// narrow floats accumulate in float32.
    pub fn matmul(&self, other: &Tensor) -> Result<Tensor> {
        let common = self.dtype().promote(other.dtype());
        self.matmul_wide(other)?.cast(if common.is_fp8() { DType::F32 } else { common })
    }

    /// The matrix product before it is rounded to a narrow float.
    pub(crate) fn matmul_wide(&self, other: &Tensor) -> Result<Tensor> {
        let common = self.dtype().promote(other.dtype());
        common.check_numeric("matmul")?;
        let device = self.device();
        if device != other.device() {
            let other = other.device();
            bail!(Value, "matmul: the tensors are on {device} and {other}; move one with to()");
        }
        let mismatch = || {
            let shapes = [Tuple(self.shape()), Tuple(other.shape())];
            error!(Value, "matmul: shapes {} and {} do not multiply", shapes[0], shapes[1])
        };

        // A vector is a row on the left and a column on the right, and the result lacks that axis.
        let left = if self.ndim() == 1 { self.expand_dims(&[0])? } else { self.clone() };
        let right = if other.ndim() == 1 { other.expand_dims(&[1])? } else { other.clone() };
        let &[ref left_batch @ .., rows, depth] = left.shape() else { return Err(mismatch()) };
        let &[ref right_batch @ .., right_rows, cols] = right.shape() else {
            return Err(mismatch());
        };
        if depth != right_rows {
            return Err(mismatch());
        }
        let batch = broadcast_shapes([left_batch, right_batch]).map_err(|_| mismatch())?;
        let mut shape = Dims::from_slice(&batch);
        if self.ndim() > 1 {
            shape.push(rows);
        }
        if other.ndim() > 1 {
            shape.push(cols);
        }

        let result_dtype = if common == DType::Bool { DType::U64 } else { common.widened() };
        if depth == 0 || shape.contains(&0) {
            return Tensor::full_in(&shape, 0, result_dtype, Order::RowMajor, device);
        }
        let cublas_widens = device != Device::Cpu && common.is_narrow() && !common.is_fp8();
        let operand_dtype = if cublas_widens { common } else { result_dtype };
        let left = to_blas_layout(&left, operand_dtype)?;
        let right = to_blas_layout(&right, operand_dtype)?;

        // One matrix on the right makes the whole batch one product, if its rows are evenly spaced.
        if right.size() == depth * cols {
            let all_rows = left.size() / depth;
            let tall = left.layout().reshaped(&[all_rows, depth], operand_dtype.itemsize());
            if let Some(tall) = tall {
                let left = to_blas_layout(&left.with(tall), operand_dtype)?;
                return products(&left, &right.shaped(&[depth, cols])?, &shape, result_dtype);
            }
        }
        checked_bytes("matmul", &shape, result_dtype.itemsize())?;
        let left = broadcast_batch(&left, &batch)?;
        let right = broadcast_batch(&right, &batch)?;
        products(&left, &right, &shape, result_dtype)
    }
}
