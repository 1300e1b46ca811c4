//! Creation functions.

use crate::args::{C, DeviceArg, OrderArg, Shape, count, device_or, tuple_of};
use crate::dtype::{DTypeArg, dtype_or};
use crate::error::{Result, raise};
use crate::operand::{Input, Number, Operand, Tensors};
use crate::tensor::{PyTensor, wrap};
use ndrs::{Arg, DType, Device, Scalar, Tensor};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

macro_rules! constants {
    ($($name:ident $like:ident $value:literal $what:literal $signature:literal $like_signature:literal;)+) => {$(
        #[doc = concat!("A new tensor of ", $what)]
        #[pyfunction]
        #[pyo3(signature = (shape, dtype=None, *, device=None, order=C), text_signature = $signature)]
        fn $name(shape: Shape, dtype: Option<DTypeArg>, device: Option<DeviceArg>, order: OrderArg) -> Result<PyTensor> {
            wrap(Tensor::full_in(&shape.0, $value, dtype_or(dtype, DType::F64), order.0, device_or(device, Device::Cpu)))
        }

        #[doc = concat!("As `", stringify!($name), "`, with the shape, and by default the dtype and device, of `x`.")]
        #[pyfunction]
        #[pyo3(signature = (x, /, dtype=None, *, device=None, order=C), text_signature = $like_signature)]
        fn $like(x: Input, dtype: Option<DTypeArg>, device: Option<DeviceArg>, order: OrderArg) -> Result<PyTensor> {
            wrap(Tensor::full_in(x.shape(), $value, dtype_or(dtype, x.dtype()), order.0, device_or(device, x.device())))
        }
    )+};
    ($($name:ident $like:ident $value:literal $what:literal,)+) => {
        constants!($($name $like $value $what
            "(shape, dtype=None, *, device=None, order='C')" "(x, /, dtype=None, *, device=None, order='C')";)+);
    };
}

constants! {
    zeros zeros_like 0 "zeros.",
    ones ones_like 1 "ones.",
    empty empty_like 0 "values that are to be overwritten. It never shows old memory.",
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

/// A new tensor of one value, or of values that broadcast to the shape.
#[pyfunction]
#[pyo3(signature = (shape, fill_value, dtype=None, *, device=None, order=C))]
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
#[pyo3(signature = (x, /, fill_value, dtype=None, *, device=None, order=C))]
#[pyo3(text_signature = "(x, /, fill_value, dtype=None, *, device=None, order='C')")]
fn full_like(
    x: Input,
    fill_value: Operand,
    dtype: Option<DTypeArg>,
    device: Option<DeviceArg>,
    order: OrderArg,
) -> Result<PyTensor> {
    filled(
        x.shape(),
        fill_value.arg(),
        dtype_or(dtype, x.dtype()),
        order,
        device_or(device, x.device()),
    )
}

/// `start`, `start + step`, ... up to but not including `stop`. With one argument, it counts from 0.
#[pyfunction]
#[pyo3(signature = (start, /, stop=None, step=Number(Scalar::Int(1)), *, dtype=None, device=None))]
#[pyo3(text_signature = "(start, /, stop=None, step=1, *, dtype=None, device=None)")]
fn arange(
    start: Number,
    stop: Option<Number>,
    step: Number,
    dtype: Option<DTypeArg>,
    device: Option<DeviceArg>,
) -> Result<PyTensor> {
    let (start, stop) = stop.map_or((Scalar::Int(0), start.0), |stop| (start.0, stop.0));
    let natural =
        [start, stop, step.0].into_iter().fold(DType::I64, |dtype, bound| bound.promote(dtype));
    wrap(
        Tensor::arange(start, stop, step.0, dtype_or(dtype, natural))?
            .to(device_or(device, Device::Cpu)),
    )
}

/// The number of a diagonal, which may lie any distance outside the matrix.
struct Diagonal(isize);

crate::args::extract!(Diagonal, |object| {
    // SAFETY: the object is alive. With no exception class, an overflow is clamped.
    let k = unsafe { pyo3::ffi::PyNumber_AsSsize_t(object.as_ptr(), std::ptr::null_mut()) };
    PyErr::take(object.py()).map_or(Ok(Diagonal(k)), |error| Err(error.into()))
});

/// A matrix with ones on diagonal `k`, which is above the main one if positive.
#[pyfunction]
#[pyo3(signature = (n_rows, n_cols=None, /, *, k=Diagonal(0), dtype=None, device=None))]
#[pyo3(text_signature = "(n_rows, n_cols=None, /, *, k=0, dtype=None, device=None)")]
fn eye(
    n_rows: isize,
    n_cols: Option<isize>,
    k: Diagonal,
    dtype: Option<DTypeArg>,
    device: Option<DeviceArg>,
) -> Result<PyTensor> {
    let (rows, cols) = (count("eye", n_rows)?, count("eye", n_cols.unwrap_or(n_rows))?);
    wrap(Tensor::eye(rows, cols, k.0, dtype_or(dtype, DType::F64), device_or(device, Device::Cpu)))
}

/// `num` evenly spaced values from `start` to `stop`, which is the last of them if `endpoint`.
#[pyfunction]
#[pyo3(signature = (start, stop, /, num=50, *, dtype=None, device=None, endpoint=true))]
fn linspace(
    start: Number,
    stop: Number,
    num: isize,
    dtype: Option<DTypeArg>,
    device: Option<DeviceArg>,
    endpoint: bool,
) -> Result<PyTensor> {
    let dtype = dtype_or(dtype, stop.0.promote(start.0.promote(DType::F64)));
    wrap(Tensor::linspace(
        start.0,
        stop.0,
        count("linspace", num)?,
        endpoint,
        dtype,
        device_or(device, Device::Cpu),
    ))
}

/// The matrices with zeros above diagonal `k`.
#[pyfunction]
#[pyo3(signature = (x, /, k=Diagonal(0)), text_signature = "(x, /, k=0)")]
fn tril(x: Input, k: Diagonal) -> Result<PyTensor> {
    wrap(x.tril(k.0))
}

/// The matrices with zeros below diagonal `k`.
#[pyfunction]
#[pyo3(signature = (x, /, k=Diagonal(0)), text_signature = "(x, /, k=0)")]
fn triu(x: Input, k: Diagonal) -> Result<PyTensor> {
    wrap(x.triu(k.0))
}

/// The coordinates of a grid, from a vector for each axis. "xy" exchanges the first two axes.
#[pyfunction]
#[pyo3(signature = (*arrays, indexing="xy"))]
fn meshgrid<'py>(py: Python<'py>, arrays: Tensors, indexing: &str) -> Result<Bound<'py, PyTuple>> {
    if !["xy", "ij"].contains(&indexing) {
        raise!(PyValueError, "meshgrid: indexing must be 'xy' or 'ij', not {indexing:?}");
    }
    let rank = arrays.0.len();
    let place =
        |axis: usize| if indexing == "xy" && rank > 1 && axis < 2 { 1 - axis } else { axis };
    let shape: Vec<usize> = (0..rank).map(|axis| arrays.0[place(axis)].size()).collect();
    let grid = |(axis, vector): (usize, &Tensor)| {
        let own: Vec<isize> = (0..rank)
            .map(|other| if other == place(axis) { vector.size() as isize } else { 1 })
            .collect();
        vector.reshape(&own)?.broadcast_to(&shape)?.copy()
    };
    tuple_of(py, arrays.0.iter().enumerate().map(grid).collect::<ndrs::Result<_>>()?)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(
        module, zeros, zeros_like, ones, ones_like, empty, empty_like, full, full_like, arange,
        eye, linspace, tril, triu, meshgrid
    );
    Ok(())
}
