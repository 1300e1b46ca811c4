//! `asarray`.

use crate::args::{DeviceArg, Object, OrderArg, device_or};
use crate::dtype::{DTypeArg, dtype_or};
use crate::error::{Result, raise};
use crate::interop::convert;
use crate::tensor::PyTensor;
use pyo3::prelude::*;

/// A tensor from numbers, nested sequences, a NumPy array, a buffer or a DLPack producer.
///
/// It shares memory where it can. `copy=True` always copies, and `copy=False` raises ValueError
/// where a copy would be needed.
#[pyfunction]
#[pyo3(signature = (obj, /, dtype=None, *, device=None, copy=None, order=None))]
fn asarray<'py>(
    obj: &Object<'py>,
    dtype: Option<DTypeArg>,
    device: Option<DeviceArg>,
    copy: Option<bool>,
    order: Option<OrderArg>,
) -> Result<Object<'py>> {
    let (tensor, fresh) = convert(obj, dtype.map(|dtype| dtype.0), copy != Some(false))?;
    let (dtype, device) = (dtype_or(dtype, tensor.dtype()), device_or(device, tensor.device()));
    let changes = dtype != tensor.dtype() || device != tensor.device();
    let reorders = order.is_some_and(|order| !tensor.is_dense(order.0));
    if copy == Some(false) && (changes || reorders) {
        raise!(PyValueError, "asarray: changing the dtype, device or order needs a copy");
    }
    if !changes && !reorders && copy != Some(true) && obj.is_instance_of::<PyTensor>() {
        return Ok(obj.clone());
    }
    let mut tensor =
        if dtype == tensor.dtype() { tensor } else { tensor.astype(dtype)? }.to(device)?;
    let order = order.map(|order| order.0);
    if order.is_some_and(|order| !tensor.is_dense(order))
        || copy == Some(true) && !fresh && !changes
    {
        tensor = tensor.copy_in(order.unwrap_or_default())?;
    }
    Ok(Bound::new(obj.py(), PyTensor(tensor))?.into_any())
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, asarray);
    Ok(())
}
