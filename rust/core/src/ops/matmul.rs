//! Matrix products: on the gemm crate, on cuBLAS, and for integers on kernels of ndrs's own.

use super::join::broadcast_shapes;
use super::kernel_call::{self, GpuLaunch, parallel_for};
use crate::device::Device;
use crate::dtype::{DType, Kind};
use crate::error::{Result, Tuple};
use crate::layout::{Dims, Order};
use crate::runtime::{self, Isa, pool};
use crate::storage::pointer;
use crate::tensor::Tensor;
use ndrs_kernels::copy::Rect;
use ndrs_kernels::matmul::{self, Product};

/// A thread's share of a product starts at a multiple of this many rows or columns.
const GRAIN: usize = 48;

/// # Safety
///
/// The matrices are of `dtype`, with whole-element strides and aligned, and `out` is apart from the others.
unsafe fn multiply(dtype: DType, isa: Isa, product: Product) {
    unsafe fn floats<T: 'static + Copy>(Product { out, a, b, m, n, k }: Product, zero: T, one: T) {
        let [out, a, b] = [out, a, b].map(|rect| {
            (
                rect.ptr.cast::<T>(),
                rect.col / size_of::<T>() as isize,
                rect.row / size_of::<T>() as isize,
            )
        });
        let alone = gemm::Parallelism::None;
        // SAFETY: the caller's promise. The output is not read.
        unsafe {
            gemm::gemm(
                m, n, k, out.0, out.1, out.2, false, a.0, a.1, a.2, b.0, b.1, b.2, zero, one,
                false, false, false, alone,
            )
        }
    }
    // SAFETY: the caller's promise.
    unsafe {
        match dtype {
            DType::F32 => floats(product, 0f32, 1.0),
            DType::F64 => floats(product, 0f64, 1.0),
            DType::C64 => floats(product, gemm::c32::new(0.0, 0.0), gemm::c32::new(1.0, 0.0)),
            DType::C128 => floats(product, gemm::c64::new(0.0, 0.0), gemm::c64::new(1.0, 0.0)),
            _ => matmul::integers(dtype.itemsize(), isa).expect("what is left is an integer")(
                product,
            ),
        }
    }
}

impl Tensor {
    /// The strides of the last two axes.
    pub(crate) fn matrix_strides(&self) -> (isize, isize) {
        (self.strides()[self.ndim() - 2], self.strides()[self.ndim() - 1])
    }

    /// The matrices as `dtype`, copied only if they are neither row-major nor column-major.
    fn for_gemm(&self, dtype: DType) -> Result<Tensor> {
        let (width, &[.., rows, cols]) = (dtype.itemsize() as isize, self.shape()) else {
            unreachable!("operands have two axes by now")
        };
        let (row, col) = self.matrix_strides();
        let dense_along = |(minor, stride): (usize, isize), (major, pitch): (usize, isize)| {
            (minor == 1 || stride == width) && (major == 1 || pitch >= minor as isize * width)
        };
        let whole = self
            .layout()
            .axes()
            .all(|(extent, stride)| extent == 1 || stride >= 0 && stride % width == 0);
        let laid_out = whole
            && (dense_along((cols, col), (rows, row)) || dense_along((rows, row), (cols, col)));
        match self.dtype() == dtype && laid_out && self.address()?.is_multiple_of(width as usize) {
            true => Ok(self.clone()),
            false if row.abs() < col.abs() && rows > 1 => {
                self.swap_axes(-1, -2)?.astype(dtype)?.swap_axes(-1, -2)
            }
            false => self.astype(dtype),
        }
    }

    /// The matrix product, as NumPy's. Leading axes broadcast, a transposed operand is not copied, and
    /// narrow floats accumulate in float32.
    pub fn matmul(&self, other: &Tensor) -> Result<Tensor> {
        let common = self.dtype().promote(other.dtype());
        self.matmul_wide(other)?.cast(if common.is_fp8() { DType::F32 } else { common })
    }

    /// The matrix product before it is rounded to a narrow float.
    pub(crate) fn matmul_wide(&self, other: &Tensor) -> Result<Tensor> {
        let mismatch = || {
            error!(
                Value,
                "matmul: shapes {} and {} do not multiply",
                Tuple(self.shape()),
                Tuple(other.shape())
            )
        };
        let (common, device) = (self.dtype().promote(other.dtype()), self.device());
        common.check_numeric("matmul")?;
        if device != other.device() {
            bail!(
                Value,
                "matmul: the tensors are on {device} and {}; move one with to()",
                other.device()
            );
        }
        let a = if self.ndim() == 1 { self.expand_dims(&[0])? } else { self.clone() };
        let b = if other.ndim() == 1 { other.expand_dims(&[1])? } else { other.clone() };
        let ([left @ .., m, k], [right @ .., inner, n]) = (a.shape(), b.shape()) else {
            return Err(mismatch());
        };
        let batch =
            broadcast_shapes([left, right]).ok().filter(|_| k == inner).ok_or_else(mismatch)?;
        let kept = [(self, *m), (other, *n)]
            .into_iter()
            .filter(|(operand, _)| operand.ndim() > 1)
            .map(|pair| pair.1);
        let shape: Dims = batch.iter().copied().chain(kept).collect();
        let total = if common == DType::Bool { DType::U64 } else { common.widened() };
        if *k == 0 || shape.contains(&0) {
            return Tensor::full_in(&shape, 0, total, Order::RowMajor, device);
        }
        // cuBLAS reads narrow floats itself.
        let compute = if device != Device::Cpu && common.is_narrow() && !common.is_fp8() {
            common
        } else {
            total
        };
        let (a, b, out) = (
            a.for_gemm(compute)?,
            b.for_gemm(compute)?,
            Tensor::uninit("matmul", &shape, total, device)?,
        );
        let stretch = |x: &Tensor| {
            x.broadcast_to(
                &batch.iter().chain(&x.shape()[x.ndim() - 2..]).copied().collect::<Dims>(),
            )
        };
        let count: usize = batch.iter().product();
        // One matrix on the right makes the whole batch one product, if its rows are evenly spaced.
        let tall = (b.size() == k * n)
            .then(|| a.layout().reshaped(&[count * m, *k], compute.itemsize()))
            .flatten();
        match tall {
            Some(tall) => out.products(&a.with(tall).for_gemm(compute)?, &b.shaped(&[*k, *n])?)?,
            None => out.products(&stretch(&a)?, &stretch(&b)?)?,
        }
        Ok(out)
    }

    /// Fills this new tensor with the products of two batches of one shape.
    fn products(&self, a: &Tensor, b: &Tensor) -> Result<()> {
        let (rank, dtype, width) = (a.ndim(), a.dtype(), self.dtype().itemsize());
        let (m, k, n) = (a.shape()[rank - 2], a.shape()[rank - 1], b.shape()[rank - 1]);
        let count = self.size() / (m * n);
        let [a, b] = [a, b].map(|x| match self.device() {
            Device::Cpu => Ok(x.clone()),
            _ => x.shaped(&[count, x.shape()[rank - 2], x.shape()[rank - 1]]),
        });
        let (a, b) = (a?, b?);
        if self.device() != Device::Cpu && dtype.kind() >= Kind::Float {
            return with_cuda!(crate::backend::cuda::blas::products(&self.0, &a.0, &b.0));
        }
        let (to, bases) = (self.address()?, [a.data_ptr()?.address(), b.data_ptr()?.address()]);
        let cpu = |isa, work: usize| {
            let starts = [&a, &b].map(|x| x.layout().select(0..rank - 2));
            // A product is cut along its longer side only as far as it takes to occupy the threads.
            let cuts =
                pool::threads_for(usize::MAX, work).div_ceil(count).min(runtime::num_threads()?);
            let side = m.max(n).div_ceil(cuts).next_multiple_of(GRAIN);
            let cuts = m.max(n).div_ceil(side);
            Ok(parallel_for(count * cuts, work, |tasks| {
                for (at, first) in tasks.map(|task| (task / cuts, task % cuts * side)) {
                    let rect = |which: usize, x: &Tensor| {
                        let (row, col) = x.matrix_strides();
                        Rect { ptr: pointer(bases[which] + starts[which].offset_of(at)), row, col }
                    };
                    let out = Rect {
                        ptr: pointer(to + at * m * n * width),
                        row: (n * width) as isize,
                        col: width as isize,
                    };
                    let whole = Product { out, a: rect(0, &a), b: rect(1, &b), m, n, k };
                    let share = match m >= n {
                        true => Product {
                            out: out.from(first, 0),
                            a: whole.a.from(first, 0),
                            m: side.min(m - first),
                            ..whole
                        },
                        false => Product {
                            out: out.from(0, first),
                            b: whole.b.from(0, first),
                            n: side.min(n - first),
                            ..whole
                        },
                    };
                    // SAFETY: `for_gemm` saw to the operands, and each task has its own part of the output.
                    unsafe { multiply(dtype, isa, share) }
                }
            }))
        };
        let words = [to, a.address()?, b.address()?, m, n, k]
            .into_iter()
            .chain(a.strides().iter().chain(b.strides()).map(|&stride| stride as usize));
        let gpu =
            || GpuLaunch::new("integer_matmul", &[dtype], self.size(), &words.collect::<Vec<_>>());
        // SAFETY: as above.
        unsafe {
            kernel_call::run("matmul", &[&a, &b, self], self.size().saturating_mul(k) / 2, cpu, gpu)
        }
    }
}
