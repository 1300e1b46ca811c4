//! Creation functions.

use crate::args::{C, DeviceArg, Input, Number, Operand, OrderArg, Shape, device_or};
use crate::dtype::{DTypeArg, dtype_or};
use crate::error::Result;
use crate::tensor::{PyTensor, wrap};
use ndrs::{Arg, DType, Device, Scalar, Tensor};
use pyo3::prelude::*;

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

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(
        module, zeros, zeros_like, ones, ones_like, empty, empty_like, full, full_like, arange
    );
    Ok(())
}
