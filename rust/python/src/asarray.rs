//! `asarray` and `from_dlpack`.

use crate::args::{CopyMode, DeviceArg, Object, OrderArg, device_or, type_name};
use crate::dtype::{DTypeArg, dtype_or};
use crate::error::{Result, raise};
use crate::interop::{Converted, convert, dlpack, ndarray};
use crate::numpy;
use crate::tensor::{PyTensor, wrap};
use ndrs::Tensor;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

/// Makes a tensor from numbers, nested sequences, a NumPy array, a buffer or a DLPack producer.
///
/// The tensor shares the memory of `obj` where it can. `copy=True` always copies, and `copy=False`
/// raises ValueError where a copy would be needed. A scalar is copied to a writable array, unless
/// `copy=False`. `order` is "C" for row-major or "F" for column-major; by default the layout is
/// kept.
///
/// ```pycon
/// >>> ndrs.asarray([[1, 2], [3, 4]], ndrs.float16)
/// Tensor([[1.0, 2.0],
///         [3.0, 4.0]], dtype=float16)
/// ```
#[pyfunction]
#[pyo3(signature = (obj, /, dtype=None, *, device=None, copy=None, order=None))]
fn asarray<'py>(
    obj: &Object<'py>,
    dtype: Option<DTypeArg>,
    device: Option<DeviceArg>,
    copy: Option<bool>,
    order: Option<OrderArg>,
) -> Result<Object<'py>> {
    let is_scalar = obj.cast_exact::<PyTensor>().is_ok_and(|tensor| tensor.get().is_scalar());
    let copy = if is_scalar && copy.is_none() { CopyMode::Always } else { CopyMode::from(copy) };
    let Converted { mut tensor, is_fresh } = convert(obj, dtype.map(|dtype| dtype.0), copy)?;
    let dtype = dtype_or(dtype, tensor.dtype());
    let device = device_or(device, tensor.device());
    let order = order.map(|order| order.0);
    let needs_reordering = |tensor: &Tensor| order.is_some_and(|order| !tensor.is_dense(order));

    let casts_or_moves = dtype != tensor.dtype() || device != tensor.device();
    if casts_or_moves || needs_reordering(&tensor) {
        if copy == CopyMode::Never {
            raise!(PyValueError, "asarray: changing the dtype, device or order needs a copy");
        }
    } else if copy != CopyMode::Always && obj.is_instance_of::<PyTensor>() {
        return Ok(obj.clone());
    }

    if dtype != tensor.dtype() {
        tensor = tensor.astype(dtype)?;
    }
    tensor = tensor.to(device)?;
    let is_shared = !is_fresh && !casts_or_moves;
    if needs_reordering(&tensor) || copy == CopyMode::Always && is_shared {
        tensor = tensor.copy_in(order.unwrap_or_default())?;
    }
    Ok(Bound::new(obj.py(), PyTensor(tensor))?.into_any())
}

/// A tensor on the memory of any DLPack producer, such as a PyTorch tensor or a JAX array.
///
/// An import through the legacy protocol, which JAX uses, is read-only. `copy=True` always copies,
/// and `copy=False` raises where a copy would be needed.
#[pyfunction]
#[pyo3(signature = (x, /, *, device=None, copy=None))]
fn from_dlpack(x: &Object, device: Option<DeviceArg>, copy: Option<bool>) -> Result<PyTensor> {
    let copy = CopyMode::from(copy);
    let tensor = if let Ok(tensor) = x.cast_exact::<PyTensor>() {
        tensor.get().0.clone()
    } else if x.is_instance_of::<PyCapsule>() {
        dlpack::consume(x)?
    } else if numpy::is_array(x)? {
        // NumPy will not export the dtypes of ml_dtypes itself.
        ndarray::import(x, copy)?
    } else if x.hasattr("__dlpack__")? {
        dlpack::import(x, copy)?
    } else {
        raise!(PyAttributeError, "from_dlpack: {} has no __dlpack__ method", type_name(x))
    };
    let device = device_or(device, tensor.device());
    let moves = device != tensor.device();
    match copy {
        CopyMode::Never if moves => {
            Err(dlpack::needs_copy(x.py(), &format!("the tensor is not on {device}")).into())
        }
        CopyMode::Always if !moves => wrap(tensor.copy()),
        _ => wrap(tensor.to(device)),
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, asarray, from_dlpack);
    Ok(())
}
