//! The NumPy module, its types and its dtypes. NumPy is imported only when it is needed.

use crate::args::Object;
use crate::call;
use crate::error::{Result, raise};
use ndrs::{DType, Field, Kind, MAX_RANK};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyTuple};

pub fn module(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static NUMPY: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(NUMPY
        .get_or_try_init(py, || call::import(py, "numpy")?.extract().map_err(PyErr::from))?
        .bind(py))
}

/// Whether `object` is a NumPy array or scalar. This never imports NumPy.
pub fn is_array(object: &Object) -> PyResult<bool> {
    static TYPES: PyOnceLock<Py<PyTuple>> = PyOnceLock::new();
    let py = object.py();
    if TYPES.get(py).is_none() && !py.import("sys")?.getattr("modules")?.contains("numpy")? {
        return Ok(false);
    }
    let types = TYPES.get_or_try_init(py, || {
        let numpy = module(py)?;
        PyTuple::new(py, [numpy.getattr("ndarray")?, numpy.getattr("generic")?]).map(Bound::unbind)
    })?;
    // `isinstance` would also look up `__class__`, once for each type, on every other kind of array.
    object.get_type().is_subclass(types.bind(py))
}

/// Whether `object` is a NumPy scalar. This never imports NumPy.
pub fn is_scalar(object: &Object) -> PyResult<bool> {
    Ok(is_array(object)? && object.is_instance(&module(object.py())?.getattr("generic")?)?)
}

/// Whether `object` is of a subclass of `ndarray` that may mean more than its elements, as a masked
/// array does. A `memmap` does not.
pub fn is_rich_subclass(object: &Object) -> PyResult<bool> {
    let py = object.py();
    let ndarray = module(py)?.getattr(intern!(py, "ndarray"))?;
    Ok(!object.is_exact_instance(&ndarray)
        && object.is_instance(&ndarray)?
        && !object.is_exact_instance(&module(py)?.getattr(intern!(py, "memmap"))?))
}

/// Whether NumPy itself has this dtype, as opposed to ml_dtypes.
pub fn is_builtin(dtype: DType) -> bool {
    DType::of(dtype.kind(), dtype.itemsize()) == Some(dtype)
}

/// How the array interfaces spell one of NumPy's own dtypes, as in "<f4".
pub fn typestr(dtype: DType) -> String {
    let byte_order = match dtype.itemsize() {
        1 => '|',
        _ if cfg!(target_endian = "little") => '<',
        _ => '>',
    };
    format!("{byte_order}{}{}", dtype.kind().letter(), dtype.itemsize())
}

/// The dtype that NumPy describes by a letter for its kind and a size, if ndrs has it.
pub fn builtin_dtype(letter: u8, itemsize: usize) -> Option<DType> {
    let kind = match letter {
        b'b' => Kind::Bool,
        b'i' => Kind::Signed,
        b'u' => Kind::Unsigned,
        b'f' => Kind::Float,
        b'c' => Kind::Complex,
        _ => return None,
    };
    DType::of(kind, itemsize)
}

/// Whether a structured dtype has NumPy's `align` flag, which pads the records that contain it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Alignment {
    Packed,
    Aligned,
}

/// NumPy's dtype for one of ndrs's.
pub fn dtype_to(py: Python<'_>, dtype: DType) -> PyResult<Object<'_>> {
    dtype_to_with(py, dtype, Alignment::Packed)
}

/// As [`dtype_to`]. NumPy refuses `Aligned` for a record whose fields are not aligned.
pub fn dtype_to_with(py: Python<'_>, dtype: DType, alignment: Alignment) -> PyResult<Object<'_>> {
    let Some(fields) = dtype.fields() else {
        let home = if is_builtin(dtype) { module(py)?.clone() } else { py.import("ml_dtypes")? };
        return module(py)?.call_method1(intern!(py, "dtype"), (home.getattr(dtype.name())?,));
    };
    let mut formats = vec![];
    for field in fields {
        formats.push((dtype_to_with(py, field.dtype, alignment)?, PyTuple::new(py, &field.shape)?));
    }
    let spec = PyDict::new(py);
    spec.set_item("names", fields.iter().map(|field| &field.name).collect::<Vec<_>>())?;
    spec.set_item("formats", formats)?;
    spec.set_item("offsets", fields.iter().map(|field| field.offset).collect::<Vec<_>>())?;
    spec.set_item("itemsize", dtype.itemsize())?;
    module(py)?.call_method1("dtype", (spec, alignment == Alignment::Aligned))
}

/// ndrs's dtype for one of NumPy's.
pub fn dtype_from(dtype: &Object) -> Result<DType> {
    nested_dtype_from(dtype, 0)
}

/// As [`dtype_from`], for a dtype that is inside `depth` structured ones.
fn nested_dtype_from(dtype: &Object, depth: usize) -> Result<DType> {
    let py = dtype.py();
    if !dtype.getattr(intern!(py, "names"))?.is_none() {
        return record_from(dtype, depth);
    }
    let letter: char = dtype.getattr(intern!(py, "kind"))?.extract()?;
    let itemsize = dtype.getattr(intern!(py, "itemsize"))?.extract()?;
    // A dtype of ml_dtypes can have the letter and size of one of NumPy's own.
    let is_numpys_own = dtype.getattr(intern!(py, "isbuiltin"))?.extract::<u8>()? == 1;
    if is_numpys_own && let Some(builtin) = builtin_dtype(letter as u8, itemsize) {
        return Ok(builtin);
    }
    Ok(dtype.getattr(intern!(py, "name"))?.extract::<&str>()?.parse()?)
}

fn record_from(dtype: &Object, depth: usize) -> Result<DType> {
    if depth > MAX_RANK {
        raise!(PyValueError, "dtype: the records nest too deeply");
    }
    let mut fields = vec![];
    for name in dtype.getattr("names")?.extract::<Vec<String>>()? {
        let entry = dtype.getattr("fields")?.get_item(&name)?;
        let subarray = entry.get_item(0)?;
        fields.push(Field {
            name,
            dtype: nested_dtype_from(&subarray.getattr("base")?, depth + 1)?,
            shape: subarray.getattr("shape")?.extract()?,
            offset: entry.get_item(1)?.extract()?,
        });
    }
    Ok(DType::record_with(fields, dtype.getattr("itemsize")?.extract()?)?)
}
