//! Floating-point matrix products on cuBLAS. Float32 is true float32, never TF32.

use super::launch::on_views;
use crate::dtype::{DType, Scalar};
use crate::error::{Result, Tuple};
use crate::explain;
use crate::runtime::cuda::libraries::{self, bindings};
use crate::runtime::fork::lock;
use crate::runtime::host;
use crate::storage::View;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::{Mutex, OnceLock};

bindings!(Functions {
    cublasCreate_v2(*mut usize);
    cublasSetStream_v2(usize, usize);
    cublasSetMathMode(usize, c_int);
    cublasGemmStridedBatchedEx(
        usize, c_int, c_int, c_int, c_int, c_int, *const u8, usize, c_int, c_int, i64, usize, c_int, c_int, i64,
        *const u8, usize, c_int, c_int, i64, c_int, c_int, c_int
    );
});

const NO_REDUCED_PRECISION_REDUCTION: c_int = 16;
const COMPUTE_32F: c_int = 68;
const COMPUTE_64F: c_int = 70;
const DEFAULT_ALGORITHM: c_int = -1;
const ALLOCATION_FAILED: c_int = 3;

static FUNCTIONS: OnceLock<Functions> = OnceLock::new();
/// One for each device. It is locked from setting its stream until its call is queued.
static HANDLES: Mutex<BTreeMap<u32, usize>> = Mutex::new(BTreeMap::new());

fn data_type(dtype: DType) -> c_int {
    match dtype {
        DType::F64 => 1,
        DType::F16 => 2,
        DType::C64 => 4,
        DType::C128 => 5,
        DType::BF16 => 14,
        _ => 0,
    }
}

fn check(status: c_int) -> Result<()> {
    match status {
        0 => Ok(()),
        ALLOCATION_FAILED => bail!(Memory, "matmul: cuBLAS cannot allocate its workspace"),
        _ => bail!(Device, "matmul: cuBLAS failed with status {status}"),
    }
}

/// Fills the dense `out` with the products of two batches, each of three axes, whose matrices are
/// row-major or column-major.
pub(crate) fn products(out: &View, a: &View, b: &View) -> Result<()> {
    let int = |number: usize| {
        c_int::try_from(number).map_err(|_| {
            error!(
                Value,
                "matmul: shapes {} and {} are past cuBLAS's limit of 2^31",
                Tuple(&a.layout.shape),
                Tuple(&b.layout.shape)
            )
        })
    };
    // cuBLAS is column-major, so it is asked for the transpose, Bᵀ Aᵀ.
    let describe = |view: &View| {
        let (&[_, rows, cols], width) = (&view.layout.shape[..], view.dtype.itemsize()) else {
            unreachable!("a batch has three axes")
        };
        let [batch, row, col] = [0, 1, 2].map(|axis| view.layout.strides[axis] as usize / width);
        let row_major = (cols == 1 || col == 1) && (rows == 1 || row >= cols);
        let (major, pitch, minor) = if row_major { (rows, row, cols) } else { (cols, col, rows) };
        Ok::<_, crate::Error>((
            c_int::from(!row_major),
            view.address()?,
            int(if major == 1 { minor } else { pitch })?,
            batch as i64,
        ))
    };
    let (left, right, to) = (describe(b)?, describe(a)?, out.address()?);
    let (count, m, k, n) = (
        int(a.layout.shape[0])?,
        int(a.layout.shape[1])?,
        int(a.layout.shape[2])?,
        int(b.layout.shape[2])?,
    );
    let (one, zero) = (Scalar::Int(1).encode("matmul", out.dtype)?, [0u128]);
    let (given, compute) = (
        data_type(a.dtype),
        if out.dtype.real() == DType::F64 { COMPUTE_64F } else { COMPUTE_32F },
    );
    host::without_gil(|| {
        on_views("matmul", &[a, b, out], 2, |queue| {
            let mut handles = lock(&HANDLES);
            if FUNCTIONS.get().is_none() {
                let _ = FUNCTIONS.set(Functions::bind(
                    libraries::find("cublas", "cublas", "cublasLt")?.library,
                )?);
            }
            let (f, handle) = (
                FUNCTIONS.get().expect("it was just set"),
                handles.entry(queue.gpu.ordinal).or_insert(0),
            );
            // SAFETY: the device is entered, and the pitches and strides describe the claimed views.
            unsafe {
                if *handle == 0 {
                    check((f.cublasCreate_v2)(handle))?;
                    check((f.cublasSetMathMode)(*handle, NO_REDUCED_PRECISION_REDUCTION))?;
                }
                check((f.cublasSetStream_v2)(
                    *handle,
                    queue.stream.cu_stream().expose_provenance(),
                ))?;
                check((f.cublasGemmStridedBatchedEx)(
                    *handle,
                    left.0,
                    right.0,
                    n,
                    m,
                    k,
                    one.0.as_ptr(),
                    left.1,
                    given,
                    left.2,
                    left.3,
                    right.1,
                    given,
                    right.2,
                    right.3,
                    zero.as_ptr().cast(),
                    to,
                    data_type(out.dtype),
                    n,
                    i64::from(m) * i64::from(n),
                    count,
                    compute,
                    DEFAULT_ALGORITHM,
                ))
            }
        })
    })?;
    explain::log_kernel("matmul", &[a, b, out], "cuda", 1);
    Ok(())
}
