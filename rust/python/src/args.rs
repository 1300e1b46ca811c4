//! The plain arguments that many functions share: numbers, axes, shapes, devices and `out`.

use crate::error::{Result, raise};
use crate::tensor::{PyTensor, wrap_value};
use ndrs::{Device, Order, Scalar, Tensor};
use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt, PyTuple};
use pyo3::{IntoPyObjectExt, ffi, intern};
use smallvec::SmallVec;

pub type Object<'py> = Bound<'py, PyAny>;

/// Implements `FromPyObject` with a body that returns this crate's `Result`.
macro_rules! extract {
    ($Type:ty, |$object:ident| $body:expr) => {
        impl<'py> FromPyObject<'_, 'py> for $Type {
            type Error = $crate::error::Raised;

            #[inline]
            fn extract($object: Borrowed<'_, 'py, PyAny>) -> $crate::error::Result<Self> {
                $body
            }
        }
    };
}
pub(crate) use extract;

pub fn type_name(object: &Object) -> String {
    object.get_type().name().map_or_else(|_| "an object".into(), |name| name.to_string())
}

/// The value of a Python number, which is weakly typed: it adopts the other operand's dtype. NumPy's
/// scalars have dtypes of their own, so they give `None`.
#[inline(always)]
pub fn weak_scalar(object: &Object) -> Result<Option<Scalar>> {
    match simple_scalar(object) {
        Some(scalar) => Ok(Some(scalar)),
        None => other_weak_scalar(object),
    }
}

/// The value of a `float`, or of an `int` that fits 64 bits.
#[inline(always)]
pub fn simple_scalar(object: &Object) -> Option<Scalar> {
    if let Ok(value) = object.cast_exact::<PyFloat>() {
        return Some(Scalar::Float(value.value()));
    }
    small_int(object).map(Scalar::from)
}

/// The value of an object whose type is exactly `int`, if it fits.
#[inline(always)]
pub fn small_int(object: &Object) -> Option<i64> {
    if !object.is_exact_instance_of::<PyInt>() {
        return None;
    }
    let mut overflow = 0;
    // SAFETY: the object is a live `int`, for which the call reports an overflow and never raises.
    let value = unsafe { ffi::PyLong_AsLongLongAndOverflow(object.as_ptr(), &mut overflow) };
    (overflow == 0).then_some(value)
}

/// As [`weak_scalar`], for what is neither a `float` nor a small `int`.
fn other_weak_scalar(object: &Object) -> Result<Option<Scalar>> {
    if let Ok(value) = object.cast::<PyBool>() {
        return Ok(Some(value.is_true().into()));
    }
    if object.is_instance_of::<PyInt>() {
        if let Ok(value) = object.extract::<i128>() {
            return Ok(Some(value.into()));
        }
        return Ok(Some(Scalar::BigInt(object.extract()?)));
    }
    if let Ok(value) = object.cast_exact::<PyComplex>() {
        return Ok(Some(Scalar::Complex(value.real(), value.imag())));
    }
    // `numpy.float64` is a subclass of `float`.
    if let Ok(value) = object.cast::<PyFloat>()
        && !object.hasattr(intern!(object.py(), "dtype"))?
    {
        return Ok(Some(value.value().into()));
    }
    Ok(None)
}

/// The Python number for a scalar.
#[inline]
pub fn scalar_object<'py>(py: Python<'py>, scalar: Scalar) -> PyResult<Object<'py>> {
    match scalar {
        Scalar::Bool(value) => value.into_bound_py_any(py),
        Scalar::Complex(real, imag) => Ok(PyComplex::from_doubles(py, real, imag).into_any()),
        Scalar::Int(value) => match i64::try_from(value) {
            Ok(small) => small.into_bound_py_any(py),
            Err(_) => value.into_bound_py_any(py),
        },
        Scalar::BigInt(value) | Scalar::Float(value) => value.into_bound_py_any(py),
    }
}

/// An iterator of more integers than this is taken to be endless.
const MAX_INTS: usize = 1 << 16;

/// An integer, or a sequence of them.
pub struct Ints(pub SmallVec<[isize; 4]>);

/// An integer that is a size or an axis. One that is too large for that is a ValueError.
#[inline(always)]
pub fn size_or_axis(item: &Object) -> Result<isize> {
    match small_int(item).map(isize::try_from) {
        Some(Ok(value)) => Ok(value),
        _ => other_size_or_axis(item),
    }
}

fn other_size_or_axis(item: &Object) -> Result<isize> {
    match item.extract::<isize>() {
        Ok(value) => Ok(value),
        Err(error) if error.is_instance_of::<PyOverflowError>(item.py()) => {
            raise!(PyValueError, "{item} is too large for a size or an axis")
        }
        Err(error) => Err(error.into()),
    }
}

extract!(Ints, |object| {
    let mut ints = SmallVec::new();
    if let Ok(tuple) = object.cast_exact::<PyTuple>() {
        for item in tuple.iter_borrowed() {
            ints.push(size_or_axis(&item)?);
        }
    } else if !object.is_instance_of::<PyInt>()
        && let Ok(items) = object.try_iter()
    {
        for item in items {
            if ints.len() == MAX_INTS {
                raise!(PyValueError, "expected at most {MAX_INTS} sizes, axes or shifts");
            }
            ints.push(size_or_axis(&item?)?);
        }
    } else {
        ints.push(size_or_axis(&object)?);
    }
    Ok(Ints(ints))
});

impl Ints {
    /// The arguments of a method that takes either `(2, 3)` or `2, 3`.
    pub fn from_varargs(args: &Bound<PyTuple>) -> Result<Ints> {
        if args.len() == 1 { args.get_item(0)?.extract() } else { args.extract() }
    }
}

/// The axes of an `axis` argument.
pub fn axes(axis: &Option<Ints>) -> Option<&[isize]> {
    axis.as_ref().map(|axes| &axes.0[..])
}

/// A number of things, which cannot be negative.
pub fn count(op: &str, number: isize) -> Result<usize> {
    usize::try_from(number).or_else(|_| raise!(PyValueError, "{op}: a count cannot be {number}"))
}

/// A length, or a sequence of them.
pub struct Shape(pub SmallVec<[usize; 4]>);

extract!(Shape, |object| {
    let Ints(extents) = object.extract()?;
    if extents.iter().any(|&extent| extent < 0) {
        raise!(PyValueError, "shape {} has a negative length", &*object);
    }
    let mut shape = SmallVec::new();
    for &extent in &extents {
        shape.push(extent as usize);
    }
    Ok(Shape(shape))
});

/// "C" or "F".
#[derive(Clone, Copy)]
pub struct OrderArg(pub Order);

/// The default order, which Python calls "C".
pub const ROW_MAJOR: OrderArg = OrderArg(Order::RowMajor);

extract!(OrderArg, |object| match object.extract::<&str>()? {
    "C" => Ok(ROW_MAJOR),
    "F" => Ok(OrderArg(Order::ColumnMajor)),
    other => raise!(PyValueError, "order must be 'C' or 'F', not {other:?}"),
});

/// A name such as "cuda:0".
#[derive(Clone, Copy)]
pub struct DeviceArg(pub Device);

// `str` also serves PyTorch's device objects.
extract!(DeviceArg, |object| Ok(DeviceArg(object.str()?.to_str()?.parse()?)));

/// The device that was asked for, or else `default`.
pub fn device_or(device: Option<DeviceArg>, default: Device) -> Device {
    device.map_or(default, |device| device.0)
}

/// The Array API's `copy` argument.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CopyMode {
    Always,
    IfNeeded,
    Never,
}

impl From<Option<bool>> for CopyMode {
    fn from(copy: Option<bool>) -> CopyMode {
        match copy {
            Some(true) => CopyMode::Always,
            None => CopyMode::IfNeeded,
            Some(false) => CopyMode::Never,
        }
    }
}

/// An `out` argument.
pub type Out<'py> = Option<Bound<'py, PyTensor>>;

/// A result, or `out` once the result has been copied to it.
pub fn copied_out<'py>(
    py: Python<'py>,
    op: &str,
    result: ndrs::Result<Tensor>,
    out: Out<'py>,
) -> Result<Bound<'py, PyTensor>> {
    with_out(py, out, |out| {
        let result = result?;
        if let Some(out) = out {
            result.copy_into(op, out)?;
        }
        Ok(result)
    })
}

/// A tuple of tensors.
pub fn tuple_of(py: Python<'_>, tensors: Vec<Tensor>) -> Result<Bound<'_, PyTuple>> {
    Ok(PyTuple::new(py, tensors.into_iter().map(PyTensor))?)
}

/// Runs an op with the tensor of `out`, and returns `out` itself if it was given.
#[inline]
pub fn with_out<'py>(
    py: Python<'py>,
    out: Out<'py>,
    op: impl FnOnce(Option<&Tensor>) -> ndrs::Result<Tensor>,
) -> Result<Bound<'py, PyTensor>> {
    let result = op(out.as_ref().map(|out| &out.get().0))?;
    match out {
        Some(out) => Ok(out),
        None => Ok(Bound::new(py, wrap_value(Ok(result))?)?),
    }
}
