//! `ndrs.dtype`, and dtypes as arguments.

use crate::args::{Object, extract};
use crate::error::{Result, raise};
use crate::numpy::{self, Alignment};
use crate::tensor::PyTensor;
use ndrs::{DType, MAX_RANK};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple, PyType};

/// The type of a tensor's elements.
///
/// `dtype(x)` takes a name, a NumPy dtype or scalar type, or Python's bool, int or float. A dtype
/// compares equal to the same NumPy dtype, and has the same hash.
///
/// A list of (name, dtype) or (name, dtype, shape) makes a record dtype. Its fields are packed, or
/// with `align=True` padded as those of a C struct are.
///
/// ```pycon
/// >>> ndrs.dtype("bfloat16").itemsize
/// 2
/// >>> ndrs.dtype([("id", "uint8"), ("score", "float32")], align=True).itemsize
/// 8
/// ```
#[pyclass(frozen, name = "dtype", module = "ndrs")]
pub struct PyDType(pub DType);

/// The Python object for a dtype. Each dtype but a record has only one.
pub fn dtype_object(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyDType>> {
    static ALL: PyOnceLock<Vec<Py<PyDType>>> = PyOnceLock::new();
    let all = ALL.get_or_try_init(py, || {
        DType::ALL.iter().map(|&dtype| Py::new(py, PyDType(dtype))).collect()
    })?;
    match DType::ALL.iter().position(|&numeric| numeric == dtype) {
        Some(position) => Ok(all[position].bind(py).clone()),
        None => Bound::new(py, PyDType(dtype)),
    }
}

/// A dtype, its name, or anything that `numpy.dtype` takes.
#[derive(Clone, Copy)]
pub struct DTypeArg(pub DType);

extract!(DTypeArg, |object| {
    if let Ok(dtype) = object.cast_exact::<PyDType>() {
        return Ok(DTypeArg(dtype.get().0));
    }
    if let Ok(name) = object.cast::<PyString>()
        && let Ok(name) = name.to_str()
        && let Ok(dtype) = name.parse()
    {
        return Ok(DTypeArg(dtype));
    }
    if object.is_none() {
        raise!(PyTypeError, "None is not a dtype");
    }
    let py = object.py();
    for (class, dtype) in [
        (py.get_type::<PyFloat>(), DType::F64),
        (py.get_type::<PyInt>(), DType::I64),
        (py.get_type::<PyBool>(), DType::Bool),
    ] {
        if object.is(class) {
            return Ok(DTypeArg(dtype));
        }
    }
    let numpy_dtype = numpy::module(py)?.call_method1(intern!(py, "dtype"), (object,))?;
    numpy::dtype_from(&numpy_dtype).map(DTypeArg)
});

/// The dtype that was asked for, or else `default`.
pub fn dtype_or(dtype: Option<DTypeArg>, default: DType) -> DType {
    dtype.map_or(default, |dtype| dtype.0)
}

/// `spec`, a list of fields, with each of ndrs's records in it replaced by an aligned NumPy dtype if
/// its layout allows that. Otherwise NumPy would not pad before a nested record.
fn align_nested_records(spec: Object<'_>, depth: usize) -> Result<Object<'_>> {
    if let Ok(&PyDType(dtype)) = spec.cast_exact::<PyDType>().map(Bound::get)
        && dtype.is_record()
    {
        return Ok(numpy::dtype_to_with(spec.py(), dtype, Alignment::Aligned).unwrap_or(spec));
    }
    let is_container = spec.is_instance_of::<PyList>() || spec.is_instance_of::<PyTuple>();
    if !is_container {
        return Ok(spec);
    }
    // Each record is a list of tuples, and a field's shape is one more.
    if depth > 2 * (MAX_RANK + 1) {
        raise!(PyValueError, "dtype: the records nest too deeply");
    }
    let mut items = vec![];
    for item in spec.try_iter()? {
        items.push(align_nested_records(item?, depth + 1)?);
    }
    Ok(spec.get_type().call1((items,))?)
}

#[pymethods]
impl PyDType {
    #[new]
    #[pyo3(signature = (dtype, /, align=false))]
    fn new<'py>(dtype: Object<'py>, align: bool) -> Result<Bound<'py, PyDType>> {
        let py = dtype.py();
        let dtype = if align {
            numpy::module(py)?.call_method1("dtype", (align_nested_records(dtype, 0)?, align))?
        } else {
            dtype
        };
        Ok(dtype_object(py, dtype.extract::<DTypeArg>()?.0)?)
    }

    /// The name, such as "float32".
    #[getter]
    fn name(&self) -> &'static str {
        self.0.name()
    }

    /// The bytes in one element.
    #[getter]
    fn itemsize(&self) -> usize {
        self.0.itemsize()
    }

    /// NumPy's letter for the kind: "b" for bool, "i" or "u" for an integer, "f" for a float, "c"
    /// for a complex number and "V" for a record.
    #[getter]
    fn kind(&self) -> char {
        self.0.kind().letter()
    }

    /// The names of a record's fields, or None.
    #[getter]
    fn names<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let Some(fields) = self.0.fields() else { return Ok(None) };
        PyTuple::new(py, fields.iter().map(|field| &field.name)).map(Some)
    }

    /// A dict from the name of each field of a record to its (dtype, offset in bytes), or None.
    #[getter]
    fn fields<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let Some(fields) = self.0.fields() else { return Ok(None) };
        let dict = PyDict::new(py);
        for field in fields {
            dict.set_item(&field.name, (dtype_object(py, field.dtype)?, field.offset))?;
        }
        Ok(Some(dict))
    }

    /// The same type as a NumPy dtype. `numpy.dtype` reads this.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        numpy::dtype_to(py, self.0)
    }

    /// NumPy's scalar type.
    #[getter]
    fn r#type<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.dtype(py)?.getattr("type")
    }

    /// NumPy's other attributes, such as `char`, which libraries built on NumPy read.
    fn __getattr__<'py>(&self, py: Python<'py>, name: &str) -> Result<Object<'py>> {
        if name.starts_with('_') {
            raise!(PyAttributeError, "'ndrs.dtype' object has no attribute '{name}'");
        }
        Ok(self.dtype(py)?.getattr(name)?)
    }

    /// Whether `instance` is a scalar of this dtype, either ndrs's or NumPy's.
    #[pyo3(signature = (instance, /))]
    fn __instancecheck__(&self, instance: &Object) -> PyResult<bool> {
        if let Ok(tensor) = instance.cast_exact::<PyTensor>() {
            return Ok(tensor.get().is_scalar() && tensor.get().0.dtype() == self.0);
        }
        let py = instance.py();
        Ok(numpy::is_scalar(instance)? && instance.getattr("dtype")?.eq(self.dtype(py)?)?)
    }

    fn __eq__(&self, other: DTypeArg) -> bool {
        self.0 == other.0
    }

    fn __hash__(&self, py: Python) -> PyResult<isize> {
        self.dtype(py)?.hash()
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        if self.0.is_record() {
            format!("ndrs.dtype({})", self.0)
        } else {
            format!("ndrs.{}", self.0)
        }
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyType>, (Object<'py>,))> {
        let spec = if self.0.is_record() {
            self.dtype(py)?
        } else {
            PyString::new(py, self.name()).into_any()
        };
        Ok((py.get_type::<Self>(), (spec,)))
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PyDType>()?;
    for &dtype in DType::ALL {
        module.add(dtype.name(), dtype_object(module.py(), dtype)?)?;
    }
    Ok(())
}
