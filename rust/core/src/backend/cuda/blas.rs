//! Floating-point matrix products on cuBLAS. Float32 is true float32, never TF32.

use super::launch::on_views;
use crate::dtype::{DType, Scalar};
use crate::error::{Result, Tuple};
use crate::explain;
use crate::runtime::cuda::libraries::{self, bindings};
use crate::runtime::cuda::stream::Queue;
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
/// A cuBLAS handle for each device. The map is locked from setting a handle's stream until its call is queued.
static HANDLES: Mutex<BTreeMap<u32, usize>> = Mutex::new(BTreeMap::new());

/// cuBLAS's number for a dtype.
fn data_type(dtype: DType) -> c_int {
    match dtype {
        DType::F32 => 0,
        DType::F64 => 1,
        DType::F16 => 2,
        DType::C64 => 4,
        DType::C128 => 5,
        DType::BF16 => 14,
        _ => unreachable!("cuBLAS does not multiply {dtype}"),
    }
}

fn check(status: c_int) -> Result<()> {
    match status {
        0 => Ok(()),
        ALLOCATION_FAILED => bail!(Memory, "matmul: cuBLAS cannot allocate its workspace"),
        _ => bail!(Device, "matmul: cuBLAS failed with status {status}"),
    }
}

/// The library's functions, which are loaded on first use.
fn functions() -> Result<&'static Functions> {
    if let Some(functions) = FUNCTIONS.get() {
        return Ok(functions);
    }
    let found = libraries::find("cublas", "cublas", "cublasLt")?;
    let functions = Functions::bind(found.library)?;
    Ok(FUNCTIONS.get_or_init(|| functions))
}

/// The bytes of `alpha` or `beta`, aligned as cuBLAS needs a complex128 to be.
#[repr(C, align(16))]
struct Factor([u8; 16]);

/// How cuBLAS, which is column-major, reads the transposes of a batch of matrices.
struct Transposes {
    /// 1 if it must transpose what lies in memory, and otherwise 0.
    operation: c_int,
    address: usize,
    leading_dimension: usize,
    batch_stride: i64,
}

impl Transposes {
    fn of(batch: &View) -> Result<Transposes> {
        let &[_, rows, cols] = &batch.layout.shape[..] else {
            unreachable!("a batch has three axes")
        };
        let stride = |axis: usize| batch.layout.strides[axis] as usize / batch.dtype.itemsize();
        let is_row_major = (cols == 1 || stride(2) == 1) && (rows == 1 || stride(1) >= cols);
        // The stride of an axis of length 1 means nothing, but cuBLAS checks it all the same.
        let leading_dimension = if is_row_major {
            if rows == 1 { cols } else { stride(1) }
        } else if cols == 1 {
            rows
        } else {
            stride(2)
        };
        Ok(Transposes {
            operation: c_int::from(!is_row_major),
            address: batch.address()?,
            leading_dimension,
            batch_stride: stride(0) as i64,
        })
    }
}

/// The products of two batches, each of three axes, whose matrices are row-major or column-major. They
/// are given as a new row-major view of `shape` and `dtype`.
pub(crate) fn products(left: &View, right: &View, shape: &[usize], dtype: DType) -> Result<View> {
    let to_int = |number: usize| {
        c_int::try_from(number).map_err(|_| {
            error!(
                Value,
                "matmul: shapes {} and {} are past cuBLAS's limit of 2^31",
                Tuple(&left.layout.shape),
                Tuple(&right.layout.shape)
            )
        })
    };
    let matrices = to_int(left.layout.shape[0])?;
    let rows = to_int(left.layout.shape[1])?;
    let depth = to_int(left.layout.shape[2])?;
    let cols = to_int(right.layout.shape[2])?;
    // A row-major product is the column-major product of the transposes, in the other order.
    let first = Transposes::of(right)?;
    let second = Transposes::of(left)?;
    let first_leading = to_int(first.leading_dimension)?;
    let second_leading = to_int(second.leading_dimension)?;
    let operand_type = data_type(left.dtype);
    let compute_type = if dtype.real() == DType::F64 { COMPUTE_64F } else { COMPUTE_32F };
    let alpha = Factor(Scalar::Int(1).encode("matmul", dtype)?.0);
    let beta = Factor([0; 16]);
    let out = View::uninit("matmul", shape, dtype, left.storage.device)?;
    let out_address = out.address()?;

    let multiply = |queue: &Queue| {
        let mut handles = lock(&HANDLES);
        let cublas = functions()?;
        let handle = handles.entry(queue.gpu.ordinal).or_insert(0);
        // SAFETY: the device is entered, and the pitches and strides describe the claimed views. Since
        // `beta` is 0, the output is written whole and not read.
        unsafe {
            if *handle == 0 {
                check((cublas.cublasCreate_v2)(handle))?;
                check((cublas.cublasSetMathMode)(*handle, NO_REDUCED_PRECISION_REDUCTION))?;
            }
            let stream = queue.stream.cu_stream().expose_provenance();
            check((cublas.cublasSetStream_v2)(*handle, stream))?;
            check((cublas.cublasGemmStridedBatchedEx)(
                *handle,
                first.operation,
                second.operation,
                cols,
                rows,
                depth,
                alpha.0.as_ptr(),
                first.address,
                operand_type,
                first_leading,
                first.batch_stride,
                second.address,
                operand_type,
                second_leading,
                second.batch_stride,
                beta.0.as_ptr(),
                out_address,
                data_type(dtype),
                cols,
                i64::from(rows) * i64::from(cols),
                matrices,
                compute_type,
                DEFAULT_ALGORITHM,
            ))
        }
    };
    host::without_gil(|| on_views("matmul", &[left, right, &out], 2, multiply))?;
    explain::log_kernel("matmul", &[left, right], &[&out], "cuda", 1);
    Ok(out)
}
