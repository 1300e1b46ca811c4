//! Creation functions.

use crate::args::{DeviceArg, OrderArg, ROW_MAJOR, Shape, count, device_or, extract, tuple_of};
use crate::dtype::{DTypeArg, dtype_or};
use crate::error::{Result, raise};
use crate::operand::{Input, Number, Operand, Tensors};
use crate::tensor::{PyTensor, wrap};
use ndrs::{Arg, DType, Device, Scalar, Tensor};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

/// Defines a function that fills a new tensor with one value, and its `_like` form.
macro_rules! constants {
    ($($name:ident $like:ident $value:literal $what:literal,)+) => {$(
        #[doc = concat!("A new tensor of ", $what)]
        #[pyfunction]
        #[pyo3(signature = (shape, dtype=None, *, device=None, order=ROW_MAJOR))]
        #[pyo3(text_signature = "(shape, dtype=None, *, device=None, order='C')")]
        fn $name(
            shape: Shape,
            dtype: Option<DTypeArg>,
            device: Option<DeviceArg>,
            order: OrderArg,
        ) -> Result<PyTensor> {
            let dtype = dtype_or(dtype, DType::F64);
            let device = device_or(device, Device::Cpu);
            wrap(Tensor::full_in(&shape.0, $value, dtype, order.0, device))
        }

        #[doc = concat!("As `", stringify!($name), "`, with the shape, and by default the dtype and device, of `x`.")]
        #[pyfunction]
        #[pyo3(signature = (x, /, dtype=None, *, device=None, order=ROW_MAJOR))]
        #[pyo3(text_signature = "(x, /, dtype=None, *, device=None, order='C')")]
        fn $like(
            x: Input,
            dtype: Option<DTypeArg>,
            device: Option<DeviceArg>,
            order: OrderArg,
        ) -> Result<PyTensor> {
            let dtype = dtype_or(dtype, x.dtype());
            let device = device_or(device, x.device());
            wrap(Tensor::full_in(x.shape(), $value, dtype, order.0, device))
        }
    )+};
}

constants! {
    zeros zeros_like 0 "zeros. The default dtype is float64.",
    ones ones_like 1 "ones. The default dtype is float64.",
    empty empty_like 0 "values that you will overwrite. It holds zeros, never old memory.",
}

fn filled(
    shape: &[usize],
    value: Arg,
    dtype: DType,
    order: OrderArg,
    device: Device,
) -> Result<PyTensor> {
    match value {
        Arg::Scalar(scalar) => wrap(Tensor::full_in(shape, scalar, dtype, order.0, device)),
        Arg::Tensor(values) => {
            wrap(values.astype(dtype)?.to(device)?.broadcast_to(shape)?.copy_in(order.0))
        }
    }
}

/// A new tensor filled with `fill_value`, which is a number or an array that broadcasts to `shape`.
///
/// By default the dtype is that of `fill_value`.
#[pyfunction]
#[pyo3(signature = (shape, fill_value, dtype=None, *, device=None, order=ROW_MAJOR))]
#[pyo3(text_signature = "(shape, fill_value, dtype=None, *, device=None, order='C')")]
fn full(
    shape: Shape,
    fill_value: Operand,
    dtype: Option<DTypeArg>,
    device: Option<DeviceArg>,
    order: OrderArg,
) -> Result<PyTensor> {
    let value = fill_value.arg();
    let device = device_or(device, value.tensor().map_or(Device::Cpu, Tensor::device));
    filled(&shape.0, value, dtype_or(dtype, Arg::promote(&[value])), order, device)
}

/// As `full`, with the shape, and by default the dtype and device, of `x`.
#[pyfunction]
#[pyo3(signature = (x, /, fill_value, dtype=None, *, device=None, order=ROW_MAJOR))]
#[pyo3(text_signature = "(x, /, fill_value, dtype=None, *, device=None, order='C')")]
fn full_like(
    x: Input,
    fill_value: Operand,
    dtype: Option<DTypeArg>,
    device: Option<DeviceArg>,
    order: OrderArg,
) -> Result<PyTensor> {
    let dtype = dtype_or(dtype, x.dtype());
    let device = device_or(device, x.device());
    filled(x.shape(), fill_value.arg(), dtype, order, device)
}

/// The values `start`, `start + step`, and so on, up to but not including `stop`.
///
/// `arange(n)` counts from 0. The default dtype is int64, or float64 if any argument is a float.
///
/// ```pycon
/// >>> ndrs.arange(2, 10, 3)
/// Tensor([2, 5, 8], dtype=int64)
/// ```
#[pyfunction]
#[pyo3(signature = (start, stop=None, step=Number(Scalar::Int(1)), dtype=None, *, device=None))]
#[pyo3(text_signature = "(start, stop=None, step=1, dtype=None, *, device=None)")]
fn arange(
    start: Number,
    stop: Option<Number>,
    step: Number,
    dtype: Option<DTypeArg>,
    device: Option<DeviceArg>,
) -> Result<PyTensor> {
    let (start, stop) = match stop {
        Some(stop) => (start.0, stop.0),
        None => (Scalar::Int(0), start.0),
    };
    let inferred = [start, stop, step.0].into_iter().fold(DType::I64, |dtype, n| n.promote(dtype));
    let range = Tensor::arange(start, stop, step.0, dtype_or(dtype, inferred))?;
    wrap(range.to(device_or(device, Device::Cpu)))
}

/// The number of a diagonal, which may lie any distance outside the matrix.
pub struct Diagonal(pub isize);

extract!(Diagonal, |object| {
    // SAFETY: the object is alive, and this thread holds the GIL. The exception class may be null,
    // which asks for an overflow to be clamped.
    let k = unsafe { ffi::PyNumber_AsSsize_t(object.as_ptr(), std::ptr::null_mut()) };
    match PyErr::take(object.py()) {
        Some(error) => Err(error.into()),
        None => Ok(Diagonal(k)),
    }
});

/// An N × M matrix with ones on diagonal `k` and zeros elsewhere. It is square unless `M` is given.
///
/// Diagonal 0 is the main one, and a positive `k` is above it.
#[pyfunction]
#[pyo3(signature = (N, M=None, k=Diagonal(0), dtype=None, *, device=None))]
#[pyo3(text_signature = "(N, M=None, k=0, dtype=None, *, device=None)")]
#[allow(non_snake_case)] // These are NumPy's names.
fn eye(
    N: isize,
    M: Option<isize>,
    k: Diagonal,
    dtype: Option<DTypeArg>,
    device: Option<DeviceArg>,
) -> Result<PyTensor> {
    let rows = count("eye", N)?;
    let cols = count("eye", M.unwrap_or(N))?;
    wrap(Tensor::eye(rows, cols, k.0, dtype_or(dtype, DType::F64), device_or(device, Device::Cpu)))
}

/// `num` evenly spaced values from `start` to `stop`. With `endpoint=False`, `stop` is left out.
///
/// ```pycon
/// >>> ndrs.linspace(0, 1, 5)
/// Tensor([0.0 , 0.25, 0.5 , 0.75, 1.0 ], dtype=float64)
/// ```
#[pyfunction]
#[pyo3(signature = (start, stop, num=50, endpoint=true, *, dtype=None, device=None))]
fn linspace(
    start: Number,
    stop: Number,
    num: isize,
    endpoint: bool,
    dtype: Option<DTypeArg>,
    device: Option<DeviceArg>,
) -> Result<PyTensor> {
    let dtype = dtype_or(dtype, stop.0.promote(start.0.promote(DType::F64)));
    let device = device_or(device, Device::Cpu);
    wrap(Tensor::linspace(start.0, stop.0, count("linspace", num)?, endpoint, dtype, device))
}

/// The lower triangle of each matrix: a copy of `x` with zeros above diagonal `k`.
///
/// The matrices are the last two axes. Diagonal 0 is the main one, and a positive `k` is above it.
#[pyfunction]
#[pyo3(signature = (x, /, k=Diagonal(0)), text_signature = "(x, /, k=0)")]
fn tril(x: Input, k: Diagonal) -> Result<PyTensor> {
    wrap(x.tril(k.0))
}

/// The upper triangle of each matrix: a copy of `x` with zeros below diagonal `k`.
///
/// The matrices are the last two axes. Diagonal 0 is the main one, and a positive `k` is above it.
#[pyfunction]
#[pyo3(signature = (x, /, k=Diagonal(0)), text_signature = "(x, /, k=0)")]
fn triu(x: Input, k: Diagonal) -> Result<PyTensor> {
    wrap(x.triu(k.0))
}

/// The order of a grid's first two axes.
#[derive(PartialEq)]
enum Indexing {
    /// The first vector runs along the columns.
    Cartesian,
    /// The first vector runs along the rows.
    Matrix,
}

extract!(Indexing, |object| match object.extract::<&str>()? {
    "xy" => Ok(Indexing::Cartesian),
    "ij" => Ok(Indexing::Matrix),
    other => raise!(PyValueError, "meshgrid: indexing must be 'xy' or 'ij', not {other:?}"),
});

/// The coordinates of every point of a grid, as one tensor for each of the given vectors.
///
/// With `indexing="ij"`, each vector runs along the axis of its position. With "xy", the first runs
/// along the columns and the second along the rows, as in an image. With `sparse=True`, each result
/// has length 1 on the other axes, to be broadcast.
///
/// ```pycon
/// >>> x, y = ndrs.meshgrid(ndrs.arange(3), ndrs.arange(2))
/// >>> x.tolist(), y.tolist()
/// ([[0, 1, 2], [0, 1, 2]], [[0, 0, 0], [1, 1, 1]])
/// ```
#[pyfunction]
#[pyo3(signature = (*arrays, indexing=Indexing::Cartesian, sparse=false))]
#[pyo3(text_signature = "(*arrays, indexing='xy', sparse=False)")]
fn meshgrid(
    py: Python<'_>,
    arrays: Tensors,
    indexing: Indexing,
    sparse: bool,
) -> Result<Bound<'_, PyTuple>> {
    let Tensors(vectors) = arrays;
    let rank = vectors.len();
    let mut shape: Vec<usize> = vectors.iter().map(Tensor::size).collect();
    let mut axis_of_vector: Vec<usize> = (0..rank).collect();
    if indexing == Indexing::Cartesian && rank > 1 {
        shape.swap(0, 1);
        axis_of_vector.swap(0, 1);
    }
    let mut grids = vec![];
    for (vector, axis) in vectors.iter().zip(axis_of_vector) {
        let mut along_axis = vec![1; rank];
        along_axis[axis] = vector.size() as isize;
        let line = vector.reshape(&along_axis)?;
        grids.push(if sparse { line.copy()? } else { line.broadcast_to(&shape)?.copy()? });
    }
    tuple_of(py, grids)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(
        module, zeros, zeros_like, ones, ones_like, empty, empty_like, full, full_like, arange,
        eye, linspace, tril, triu, meshgrid
    );
    Ok(())
}
