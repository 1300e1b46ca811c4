//! The functions that describe and compare dtypes.

use crate::args::{Object, extract};
use crate::dtype::{DTypeArg, PyDType, dtype_object};
use crate::error::{Raised, Result, raise};
use crate::operand::Operand;
use crate::tensor::PyTensor;
use ndrs::{DType, Kind, MAX_RANK};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::SmallVec;

/// A dtype, or that of a tensor.
struct DTypeOf(DType);

extract!(DTypeOf, |object| match object.cast_exact::<PyTensor>() {
    Ok(tensor) => Ok(DTypeOf(tensor.get().0.dtype())),
    Err(_) => Ok(DTypeOf(object.extract::<DTypeArg>()?.0)),
});

/// The limits of a floating-point dtype, or of the dtype of a tensor.
///
/// ```pycon
/// >>> ndrs.finfo(ndrs.float8_e4m3fn).max
/// 448.0
/// ```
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
        let dtype = r#type.0.real();
        let Some(ndrs::FloatInfo { eps, max, smallest_normal }) = dtype.float_info() else {
            raise!(PyValueError, "finfo: {dtype} is not a floating-point dtype");
        };
        let bits = 8 * dtype.itemsize();
        let dtype = dtype_object(py, dtype)?.unbind();
        Ok(FloatInfo { bits, eps, max, min: -max, smallest_normal, dtype })
    }

    /// NumPy's other name for `smallest_normal`.
    #[getter]
    fn tiny(&self) -> f64 {
        self.smallest_normal
    }

    fn __repr__(&self) -> String {
        format!("finfo(eps={:e}, max={:e}, dtype={})", self.eps, self.max, self.dtype.get().0)
    }
}

/// The limits of an integer dtype, or of the dtype of a tensor.
#[pyclass(frozen, get_all, name = "iinfo", module = "ndrs")]
struct IntInfo {
    /// The bits in one value.
    bits: usize,
    /// The greatest value.
    max: u64,
    /// The least value.
    min: i64,
    /// The dtype.
    dtype: Py<PyDType>,
}

#[pymethods]
impl IntInfo {
    #[new]
    #[pyo3(signature = (r#type, /))]
    fn new(py: Python, r#type: DTypeOf) -> Result<IntInfo> {
        let DTypeOf(dtype) = r#type;
        let Some((min, max)) = dtype.int_range() else {
            raise!(PyValueError, "iinfo: {dtype} is not an integer dtype")
        };
        let bits = 8 * dtype.itemsize();
        Ok(IntInfo {
            bits,
            max: max as u64,
            min: min as i64,
            dtype: dtype_object(py, dtype)?.unbind(),
        })
    }

    fn __repr__(&self) -> String {
        format!("iinfo(min={}, max={}, dtype={})", self.min, self.max, self.dtype.get().0)
    }
}

/// The dtype that tensors, dtypes and Python numbers promote to when an op combines them.
///
/// ```pycon
/// >>> ndrs.result_type(ndrs.int8, ndrs.uint8), ndrs.result_type(ndrs.float16, 2.5)
/// (ndrs.int16, ndrs.float16)
/// ```
#[pyfunction]
#[pyo3(signature = (*arrays_and_dtypes))]
fn result_type<'py>(arrays_and_dtypes: &Bound<'py, PyTuple>) -> Result<Bound<'py, PyDType>> {
    let py = arrays_and_dtypes.py();
    if arrays_and_dtypes.is_empty() {
        raise!(PyValueError, "result_type: at least one argument is needed");
    }
    let mut dtypes: SmallVec<[DType; 4]> = SmallVec::new();
    let mut numbers = vec![];
    for item in arrays_and_dtypes.iter_borrowed() {
        if let Ok(tensor) = item.cast_exact::<PyTensor>() {
            dtypes.push(tensor.get().0.dtype());
            continue;
        }
        if let Ok(dtype) = item.cast_exact::<PyDType>() {
            dtypes.push(dtype.get().0);
            continue;
        }
        match item.extract::<Operand>() {
            Ok(Operand::Scalar(number)) => numbers.push(number),
            Ok(Operand::Array(tensor)) => dtypes.push(tensor.dtype()),
            // It is not an array, so it may be another way to write a dtype.
            Err(Raised(error)) if error.is_instance_of::<PyTypeError>(py) => {
                dtypes.push(item.extract::<DTypeArg>()?.0);
            }
            Err(error) => return Err(error),
        }
    }
    let mut dtype = DType::promote_all(dtypes);
    for number in numbers {
        dtype = number.promote(dtype);
    }
    Ok(dtype_object(py, dtype)?)
}

/// Whether `from_`, a dtype or a tensor, promotes to the dtype `to`. This is NumPy's "safe"
/// casting.
#[pyfunction]
#[pyo3(signature = (from_, to, /))]
fn can_cast(from_: DTypeOf, to: DTypeArg) -> bool {
    from_.0 == to.0 || !to.0.is_record() && from_.0.promote(to.0) == to.0
}

/// Whether `dtype` is of a kind, or of any kind in a tuple.
///
/// A kind is a dtype, "bool", "signed integer", "unsigned integer", "integral", "real floating",
/// "complex floating" or "numeric".
///
/// ```pycon
/// >>> ndrs.isdtype(ndrs.bfloat16, ("integral", "real floating"))
/// True
/// ```
#[pyfunction]
fn isdtype(dtype: DTypeArg, kind: &Object) -> Result<bool> {
    is_of_kind(dtype, kind, 0)
}

/// As [`isdtype`], for a `kind` that is inside `depth` tuples.
fn is_of_kind(dtype: DTypeArg, kind: &Object, depth: usize) -> Result<bool> {
    if let Ok(kinds) = kind.cast::<PyTuple>() {
        if depth == MAX_RANK {
            raise!(PyValueError, "isdtype: the tuples nest deeper than the limit of {MAX_RANK}");
        }
        // Every kind is looked at, so that a bad one raises even after a match.
        let mut matches_any = false;
        for kind in kinds {
            matches_any |= is_of_kind(dtype, &kind, depth + 1)?;
        }
        return Ok(matches_any);
    }
    let Ok(name) = kind.extract::<&str>() else {
        return Ok(kind.extract::<DTypeArg>()?.0 == dtype.0);
    };
    let kinds = match name {
        "bool" => Kind::Bool..=Kind::Bool,
        "signed integer" => Kind::Signed..=Kind::Signed,
        "unsigned integer" => Kind::Unsigned..=Kind::Unsigned,
        "integral" => Kind::Unsigned..=Kind::Signed,
        "real floating" => Kind::Float..=Kind::Float,
        "complex floating" => Kind::Complex..=Kind::Complex,
        "numeric" => Kind::Unsigned..=Kind::Complex,
        other => raise!(PyValueError, "isdtype: {other:?} is not a kind of dtype"),
    };
    Ok(kinds.contains(&dtype.0.kind()))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<FloatInfo>()?;
    module.add_class::<IntInfo>()?;
    add_functions!(module, result_type, can_cast, isdtype);
    Ok(())
}
