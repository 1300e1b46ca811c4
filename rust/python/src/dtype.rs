//! `ndrs.dtype`, and the functions that describe dtypes.

use crate::args::{Object, extract};
use crate::error::{Result, raise};
use crate::numpy;
use crate::operand::Operand;
use crate::tensor::PyTensor;
use ndrs::{DType, Kind};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString, PyTuple};

/// The type of a tensor's elements.
///
/// `dtype(x)` takes a name, a NumPy dtype or scalar type, or Python's bool, int or float. A dtype
/// equals and hashes as NumPy's does. A list of (name, dtype) or (name, dtype, shape) makes a record,
/// which is packed, or with `align` padded as a C struct is.
#[pyclass(frozen, name = "dtype", module = "ndrs")]
pub struct PyDType(pub DType);

/// The one Python object for a dtype.
pub fn dtype_object(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyDType>> {
    static ALL: PyOnceLock<Vec<Py<PyDType>>> = PyOnceLock::new();
    let all = ALL.get_or_try_init(py, || {
        DType::ALL.iter().map(|&dtype| Py::new(py, PyDType(dtype))).collect()
    })?;
    let known = all.iter().find(|object| object.get().0 == dtype);
    known.map_or_else(|| Bound::new(py, PyDType(dtype)), |object| Ok(object.bind(py).clone()))
}

#[derive(Clone, Copy)]
pub struct DTypeArg(pub DType);

extract!(DTypeArg, |object| {
    if let Ok(dtype) = object.cast_exact::<PyDType>() {
        return Ok(DTypeArg(dtype.get().0));
    }
    if let Some(dtype) =
        object.cast::<PyString>().ok().and_then(|name| name.to_str().ok()?.parse().ok())
    {
        return Ok(DTypeArg(dtype));
    }
    if object.is_none() {
        raise!(PyTypeError, "None is not a dtype");
    }
    numpy::dtype_from(
        &numpy::module(object.py())?.call_method1(intern!(object.py(), "dtype"), (object,))?,
    )
    .map(DTypeArg)
});

/// The dtype that was asked for, or else `default`.
pub fn dtype_or(dtype: Option<DTypeArg>, default: DType) -> DType {
    dtype.map_or(default, |dtype| dtype.0)
}

/// A dtype, or that of a tensor.
pub struct DTypeOf(pub DType);

extract!(DTypeOf, |object| match object.cast_exact::<PyTensor>() {
    Ok(tensor) => Ok(DTypeOf(tensor.get().0.dtype())),
    Err(_) => Ok(DTypeOf(object.extract::<DTypeArg>()?.0)),
});

#[pymethods]
impl PyDType {
    #[new]
    #[pyo3(signature = (dtype, /, align=false))]
    fn new<'py>(dtype: Object<'py>, align: bool) -> Result<Bound<'py, PyDType>> {
        let py = dtype.py();
        let dtype = if align {
            numpy::module(py)?
                .call_method1("dtype", (crate::record::with_alignment(dtype, 0)?, true))?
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

    /// NumPy's letter for the family.
    #[getter]
    fn kind(&self) -> char {
        self.0.kind().letter()
    }

    /// The names of a record's fields, or None.
    #[getter]
    fn names<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        self.0
            .fields()
            .map(|fields| PyTuple::new(py, fields.iter().map(|field| &field.name)))
            .transpose()
    }

    /// A record's (dtype, offset) for each name, or None.
    #[getter]
    fn fields<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let Some(fields) = self.0.fields() else { return Ok(None) };
        let dict = PyDict::new(py);
        fields
            .iter()
            .try_for_each(|field| {
                dict.set_item(&field.name, (dtype_object(py, field.dtype)?, field.offset))
            })
            .map(|()| Some(dict))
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

    fn __reduce__<'py>(
        this: &Bound<'py, Self>,
    ) -> PyResult<(Bound<'py, pyo3::types::PyType>, (Object<'py>,))> {
        let (py, own) = (this.py(), this.get());
        Ok((
            this.get_type(),
            (if own.0.is_record() {
                own.dtype(py)?
            } else {
                PyString::new(py, own.name()).into_any()
            },),
        ))
    }
}

/// The limits of a floating-point dtype, or of a tensor's.
#[pyclass(frozen, get_all, name = "finfo", module = "ndrs")]
struct FloatInfo {
    /// The bits in one value.
    bits: usize,
    /// The gap between 1 and the next value.
    eps: f64,
    /// The greatest finite value.
    max: f64,
    /// The least finite value.
    min: f64,
    /// The smallest positive value with full precision.
    smallest_normal: f64,
    /// The dtype, or that of a complex number's parts.
    dtype: Py<PyDType>,
}

#[pymethods]
impl FloatInfo {
    #[new]
    #[pyo3(signature = (r#type, /))]
    fn new(py: Python, r#type: DTypeOf) -> Result<FloatInfo> {
        let r#type = DTypeOf(r#type.0.real());
        let Some(ndrs::FloatInfo { eps, max, smallest_normal }) = r#type.0.float_info() else {
            raise!(PyValueError, "finfo: {} is not a floating-point dtype", r#type.0);
        };
        let dtype = dtype_object(py, r#type.0)?.unbind();
        Ok(FloatInfo { bits: 8 * r#type.0.itemsize(), eps, max, min: -max, smallest_normal, dtype })
    }

    fn __repr__(&self) -> String {
        format!("finfo(eps={:e}, max={:e}, dtype={})", self.eps, self.max, self.dtype.get().0)
    }
}

/// The limits of an integer dtype, or of a tensor's.
#[pyclass(frozen, get_all, name = "iinfo", module = "ndrs")]
struct IntInfo {
    /// The bits in one value.
    bits: usize,
    /// The greatest value.
    max: i128,
    /// The least value.
    min: i128,
    /// The dtype.
    dtype: Py<PyDType>,
}

#[pymethods]
impl IntInfo {
    #[new]
    #[pyo3(signature = (r#type, /))]
    fn new(py: Python, r#type: DTypeOf) -> Result<IntInfo> {
        let Some((min, max)) = r#type.0.int_range() else {
            raise!(PyValueError, "iinfo: {} is not an integer dtype", r#type.0)
        };
        Ok(IntInfo {
            bits: 8 * r#type.0.itemsize(),
            max,
            min,
            dtype: dtype_object(py, r#type.0)?.unbind(),
        })
    }

    fn __repr__(&self) -> String {
        format!("iinfo(min={}, max={}, dtype={})", self.min, self.max, self.dtype.get().0)
    }
}

/// The dtype that tensors, dtypes and Python numbers promote to.
#[pyfunction]
#[pyo3(signature = (*arrays_and_dtypes))]
fn result_type<'py>(arrays_and_dtypes: &Bound<'py, PyTuple>) -> Result<Bound<'py, PyDType>> {
    let (mut strong, mut weak) = (vec![], vec![]);
    for item in arrays_and_dtypes {
        if let Ok(dtype) = item.cast_exact::<PyDType>() {
            strong.push(dtype.get().0);
            continue;
        }
        match item.extract::<Operand>() {
            Ok(Operand::Scalar(scalar)) => weak.push(scalar),
            Ok(Operand::Array(tensor)) => strong.push(tensor.dtype()),
            Err(error) if !error.0.is_instance_of::<pyo3::exceptions::PyTypeError>(item.py()) => {
                return Err(error);
            }
            Err(_) => strong.push(item.extract::<DTypeArg>()?.0),
        }
    }
    if arrays_and_dtypes.is_empty() {
        raise!(PyValueError, "result_type: at least one argument is needed");
    }
    let dtype =
        weak.into_iter().fold(DType::promote_all(strong), |dtype, scalar| scalar.promote(dtype));
    Ok(dtype_object(arrays_and_dtypes.py(), dtype)?)
}

/// Whether every value of one dtype, or of a tensor's, can be held by another.
#[pyfunction]
#[pyo3(signature = (from_, to, /))]
fn can_cast(from_: DTypeOf, to: DTypeArg) -> bool {
    from_.0 == to.0 || !to.0.is_record() && from_.0.promote(to.0) == to.0
}

/// Whether a dtype is a given dtype, or of a kind such as "integral", or of any in a tuple.
#[pyfunction]
fn isdtype(dtype: DTypeArg, kind: &Object) -> Result<bool> {
    if let Ok(kinds) = kind.cast::<PyTuple>() {
        return kinds.iter().try_fold(false, |any, kind| Ok(any | isdtype(dtype, &kind)?));
    }
    let kinds = match kind.extract::<&str>() {
        Err(_) => return Ok(kind.extract::<DTypeArg>()?.0 == dtype.0),
        Ok("bool") => Kind::Bool..=Kind::Bool,
        Ok("signed integer") => Kind::Signed..=Kind::Signed,
        Ok("unsigned integer") => Kind::Unsigned..=Kind::Unsigned,
        Ok("integral") => Kind::Unsigned..=Kind::Signed,
        Ok("real floating") => Kind::Float..=Kind::Float,
        Ok("complex floating") => Kind::Complex..=Kind::Complex,
        Ok("numeric") => Kind::Unsigned..=Kind::Complex,
        Ok(other) => raise!(PyValueError, "isdtype: {other:?} is not a kind of dtype"),
    };
    Ok(kinds.contains(&dtype.0.kind()))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PyDType>()?;
    module.add_class::<FloatInfo>()?;
    module.add_class::<IntInfo>()?;
    for &dtype in DType::ALL {
        module.add(dtype.name(), dtype_object(module.py(), dtype)?)?;
    }
    add_functions!(module, result_type, can_cast, isdtype);
    Ok(())
}
