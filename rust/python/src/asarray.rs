//! Tensors from other objects: `asarray` and its variants, `frombuffer` and `from_dlpack`.

use crate::args::{CopyMode, DeviceArg, Object, OrderArg, ROW_MAJOR, device_or, type_name};
use crate::dtype::{DTypeArg, PyDType, dtype_or};
use crate::error::{Result, raise};
use crate::interop::{Converted, bytes, convert, dlpack, ndarray};
use crate::numpy;
use crate::tensor::{PyTensor, wrap, wrap_value};
use ndrs::{DType, MAX_RANK, Tensor};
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
) -> Result<Bound<'py, PyTensor>> {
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
    } else if copy != CopyMode::Always
        && let Ok(same) = obj.cast_exact::<PyTensor>()
    {
        return Ok(same.clone());
    }

    if dtype != tensor.dtype() {
        tensor = tensor.astype(dtype)?;
    }
    tensor = tensor.to(device)?;
    let is_shared = !is_fresh && !casts_or_moves;
    if needs_reordering(&tensor) || copy == CopyMode::Always && is_shared {
        tensor = tensor.copy_in(order.unwrap_or_default())?;
    }
    Ok(Bound::new(obj.py(), PyTensor(tensor))?)
}

/// `tensor`, or a view of it with leading axes of length 1 that bring it up to `rank`.
fn with_rank_at_least(tensor: Bound<PyTensor>, rank: usize) -> Result<Bound<PyTensor>> {
    let inner = &tensor.get().0;
    if inner.ndim() >= rank {
        return Ok(tensor);
    }
    if rank > MAX_RANK {
        raise!(PyValueError, "array: {rank} axes are over the limit of {MAX_RANK}");
    }
    let new_axes: Vec<isize> = (0..(rank - inner.ndim()) as isize).collect();
    Ok(Bound::new(tensor.py(), wrap(inner.expand_dims(&new_axes))?)?)
}

/// Makes a new tensor from numbers, nested sequences or another array.
///
/// It is `asarray` with `copy=True` as the default. `ndmin` adds leading axes of length 1 until the
/// result has that many.
#[pyfunction]
#[pyo3(signature = (object, dtype=None, *, device=None, copy=Some(true), order=None, ndmin=0))]
#[pyo3(text_signature = "(object, dtype=None, *, device=None, copy=True, order=None, ndmin=0)")]
fn array<'py>(
    object: &Object<'py>,
    dtype: Option<DTypeArg>,
    device: Option<DeviceArg>,
    copy: Option<bool>,
    order: Option<OrderArg>,
    ndmin: isize,
) -> Result<Bound<'py, PyTensor>> {
    with_rank_at_least(asarray(object, dtype, device, copy, order)?, ndmin.max(0) as usize)
}

/// `a` as a dense, row-major tensor with at least one axis. It is copied only if it must be.
#[pyfunction]
#[pyo3(signature = (a, dtype=None))]
fn ascontiguousarray<'py>(
    a: &Object<'py>,
    dtype: Option<DTypeArg>,
) -> Result<Bound<'py, PyTensor>> {
    with_rank_at_least(asarray(a, dtype, None, None, Some(ROW_MAJOR))?, 1)
}

/// A vector on the memory of a contiguous buffer, such as `bytes`, whose bytes it reads as `dtype`.
///
/// It starts `offset` bytes in, and has `count` elements, or with -1 all that follow. The default
/// dtype is float64. It is read-only if the buffer is.
///
/// ```pycon
/// >>> ndrs.frombuffer(b"abcd", ndrs.uint8, offset=1).tolist()
/// [98, 99, 100]
/// ```
#[pyfunction]
#[pyo3(signature = (buffer, dtype=None, count=-1, offset=0))]
#[pyo3(text_signature = "(buffer, dtype=None, count=-1, offset=0)")]
fn frombuffer(
    buffer: &Object,
    dtype: Option<DTypeArg>,
    count: isize,
    offset: isize,
) -> Result<PyTensor> {
    let dtype = dtype_or(dtype, DType::F64);
    let bytes = bytes::import(buffer)?;
    let start = usize::try_from(offset).ok();
    let Some(available) = start.and_then(|start| bytes.size().checked_sub(start)) else {
        raise!(PyValueError, "frombuffer: offset {offset} is outside {} bytes", bytes.size());
    };
    let len = match usize::try_from(count) {
        Ok(count) if count <= available / dtype.itemsize() => count * dtype.itemsize(),
        Ok(_) => raise!(PyValueError, "frombuffer: {available} bytes do not hold {count} {dtype}"),
        Err(_) if available.is_multiple_of(dtype.itemsize()) => available,
        Err(_) => {
            raise!(PyValueError, "frombuffer: {available} bytes are not a whole number of {dtype}")
        }
    };
    wrap(bytes.as_strided(&[len], &[1], offset)?.view(dtype))
}

#[pymethods]
impl PyDType {
    /// `value` as this dtype: a scalar if it has no axes, and otherwise what `asarray` gives.
    #[pyo3(signature = (value=None, /))]
    fn __call__(&self, value: Option<&Object>) -> Result<PyTensor> {
        let Some(value) = value else { return wrap_value(Tensor::zeros(&[], self.0)) };
        let Converted { tensor, .. } = convert(value, Some(self.0), CopyMode::IfNeeded)?;
        wrap_value(if tensor.dtype() == self.0 { Ok(tensor) } else { tensor.astype(self.0) })
    }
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
    add_functions!(module, asarray, array, ascontiguousarray, frombuffer, from_dlpack);
    Ok(())
}
