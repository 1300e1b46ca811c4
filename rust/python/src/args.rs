//! Conversions of the arguments that many functions share.

use crate::asarray::{is_array_like, is_host_literal, to_tensor};
use crate::error::{Raised, Result, raise};
use crate::tensor::PyTensor;
use ndrs::{Arg, Device, MAX_RANK, Order, Scalar, Tensor};
use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt, PyTuple};
use pyo3::{IntoPyObjectExt, intern};
use smallvec::SmallVec;
use std::ops::Deref;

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

/// A Python number. NumPy's scalars have dtypes of their own, so they do not count.
pub fn weak_scalar(object: &Object) -> Result<Option<Scalar>> {
    if let Ok(value) = object.cast_exact::<PyFloat>() {
        return Ok(Some(value.value().into()));
    }
    if let Ok(value) = object.cast::<PyBool>() {
        return Ok(Some(value.is_true().into()));
    }
    if object.is_instance_of::<PyInt>() {
        let exact = object
            .extract::<i64>()
            .map(Scalar::from)
            .or_else(|_| object.extract::<i128>().map(Scalar::from));
        return Ok(Some(exact.or_else(|_| object.extract().map(Scalar::BigInt))?));
    }
    if let Ok(value) = object.cast_exact::<PyComplex>() {
        return Ok(Some(Scalar::Complex(value.real(), value.imag())));
    }
    match object.cast::<PyFloat>() {
        Ok(value) if !object.hasattr(intern!(object.py(), "dtype"))? => {
            Ok(Some(value.value().into()))
        }
        _ => Ok(None),
    }
}

pub fn scalar_object<'py>(py: Python<'py>, scalar: Scalar) -> PyResult<Object<'py>> {
    match scalar {
        Scalar::Bool(value) => value.into_bound_py_any(py),
        Scalar::Complex(real, imag) => Ok(PyComplex::from_doubles(py, real, imag).into_any()),
        Scalar::Int(value) => i64::try_from(value)
            .map_or_else(|_| value.into_bound_py_any(py), |value| value.into_bound_py_any(py)),
        Scalar::BigInt(value) | Scalar::Float(value) => value.into_bound_py_any(py),
    }
}

/// A tensor, or anything that `asarray` takes.
pub enum Input<'py> {
    Tensor(Bound<'py, PyTensor>),
    Converted(Box<(Tensor, Object<'py>)>),
}

extract!(Input<'py>, |object| match object.cast_exact::<PyTensor>() {
    Ok(tensor) => Ok(Input::Tensor(tensor.to_owned())),
    Err(_) => Ok(Input::Converted(Box::new((to_tensor(&object, None)?, object.to_owned())))),
});

impl Deref for Input<'_> {
    type Target = Tensor;

    fn deref(&self) -> &Tensor {
        match self {
            Input::Tensor(tensor) => &tensor.get().0,
            Input::Converted(converted) => &converted.0,
        }
    }
}

/// An [`Input`] or a Python number.
pub enum Operand<'py> {
    Array(Input<'py>),
    Scalar(Scalar),
}

extract!(Operand<'py>, |object| match object.cast_exact::<PyTensor>() {
    Ok(tensor) => Ok(Operand::Array(Input::Tensor(tensor.to_owned()))),
    Err(_) => weak_scalar(&object)?
        .map_or_else(|| object.extract().map(Operand::Array), |scalar| Ok(Operand::Scalar(scalar))),
});

impl Input<'_> {
    /// Moves numbers that were on no device, such as a list's, to `device`.
    #[inline]
    pub fn move_literal_to(&mut self, device: Device) -> Result<()> {
        if let Input::Converted(converted) = self
            && converted.0.device() != device
            && is_host_literal(&converted.1)?
        {
            converted.0 = converted.0.to(device)?;
        }
        Ok(())
    }
}

/// Has each operand [follow](Input::move_literal_to) one that is on a GPU.
#[inline]
pub fn move_literals_to_gpu(operands: &mut [&mut Operand<'_>]) -> Result<()> {
    let mut devices =
        operands.iter().filter_map(|operand| operand.arg().tensor().map(Tensor::device));
    let Some(device) = devices.find(|&device| device != Device::Cpu) else { return Ok(()) };
    operands.iter_mut().try_for_each(|operand| operand.move_literal_to(device))
}

impl Operand<'_> {
    #[inline]
    pub fn move_literal_to(&mut self, device: Device) -> Result<()> {
        if let Operand::Array(input) = self { input.move_literal_to(device) } else { Ok(()) }
    }

    /// This as a tensor. A number takes the dtype and the device that it would beside `other`.
    #[allow(clippy::wrong_self_convention)]
    pub fn to_tensor_like(mut self, other: &Tensor) -> Result<Tensor> {
        self.move_literal_to(other.device())?;
        Ok(match self {
            Operand::Array(tensor) => tensor.clone(),
            Operand::Scalar(scalar) => {
                let make =
                    |dtype| Tensor::full_in(&[], scalar, dtype, Order::RowMajor, other.device());
                make(scalar.promote(other.dtype())).or_else(|_| make(ndrs::DType::F64))?
            }
        })
    }

    pub fn arg(&self) -> Arg<'_> {
        match self {
            Operand::Array(tensor) => Arg::Tensor(tensor),
            Operand::Scalar(scalar) => Arg::Scalar(*scalar),
        }
    }
}

/// The other side of an operator. Only an object of a foreign kind fails to extract, and so gives
/// `NotImplemented`; a bad array keeps its own error.
pub struct Other<'py>(Result<Operand<'py>>);

impl<'py> Other<'py> {
    #[inline]
    pub fn into_operand(self, tensor: &Tensor) -> Result<Operand<'py>> {
        let mut operand = self.0?;
        operand.move_literal_to(tensor.device()).map(|()| operand)
    }
}

/// Whether `object` is a lazy Dask collection, whose own operators should be used.
fn is_lazy(object: &Object) -> PyResult<bool> {
    let is_common = object.is_exact_instance_of::<PyTensor>()
        || object.is_instance_of::<PyFloat>()
        || object.is_instance_of::<PyInt>();
    Ok(!is_common && object.get_type().hasattr(intern!(object.py(), "__dask_graph__"))?)
}

extract!(Other<'py>, |object| match () {
    _ if is_lazy(&object)? => raise!(PyTypeError, "a Dask collection is not an operand"),
    _ => match object.extract() {
        Err(error) if !object.is_instance_of::<PyInt>() && !is_array_like(&object)? => Err(error),
        operand => Ok(Other(operand)),
    },
});

/// Any iterable of [`Input`]s.
pub struct Tensors(pub Vec<Tensor>);

extract!(Tensors, |object| {
    let mut inputs: Vec<Input> =
        object.try_iter()?.map(|item| item?.extract()).collect::<Result<_>>()?;
    let device = inputs
        .iter()
        .map(|input| input.device())
        .find(|&device| device != Device::Cpu)
        .unwrap_or_default();
    inputs
        .iter_mut()
        .map(|input| input.move_literal_to(device).map(|()| Tensor::clone(input)))
        .collect::<Result<_>>()
        .map(Tensors)
});

/// The value of a Python number, or of an array with one element.
pub struct Number(pub Scalar);

extract!(Number, |object| match object.extract()? {
    Operand::Scalar(scalar) => Ok(Number(scalar)),
    Operand::Array(tensor) => Ok(Number(tensor.item()?)),
});

/// An integer, or a sequence of them.
pub struct Ints(pub SmallVec<[isize; 4]>);

extract!(Ints, |object| {
    let int = |item: &Object| match item.extract::<isize>() {
        Err(error) if error.is_instance_of::<PyOverflowError>(item.py()) => {
            raise!(PyValueError, "{item} is too large for a size or an axis")
        }
        other => other.map_err(Raised),
    };
    if let Ok(tuple) = object.cast_exact::<PyTuple>() {
        return tuple.iter_borrowed().map(|item| int(&item)).collect::<Result<_>>().map(Ints);
    }
    match (!object.is_instance_of::<PyInt>()).then(|| object.try_iter()) {
        Some(Ok(items)) => {
            items.take(MAX_RANK + 1).map(|item| int(&item?)).collect::<Result<_>>().map(Ints)
        }
        _ => Ok(Ints(SmallVec::from_elem(int(&object)?, 1))),
    }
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

pub struct Shape(pub SmallVec<[usize; 4]>);

extract!(Shape, |object| {
    let Ints(extents) = object.extract()?;
    if extents.iter().any(|&extent| extent < 0) {
        raise!(PyValueError, "shape {} has a negative length", &*object);
    }
    Ok(Shape(extents.into_iter().map(|extent| extent as usize).collect()))
});

#[derive(Clone, Copy)]
pub struct OrderArg(pub Order);

/// `"C"`, the default order.
pub const C: OrderArg = OrderArg(Order::RowMajor);

extract!(OrderArg, |object| match object.extract::<&str>()? {
    "C" => Ok(C),
    "F" => Ok(OrderArg(Order::ColumnMajor)),
    other => raise!(PyValueError, "order must be 'C' or 'F', not {other:?}"),
});

#[derive(Clone, Copy)]
pub struct DeviceArg(pub Device);

// `str` also serves PyTorch's device objects.
extract!(DeviceArg, |object| Ok(DeviceArg(object.str()?.to_str()?.parse()?)));

/// The device that was asked for, or else `default`.
pub fn device_or(device: Option<DeviceArg>, default: Device) -> Device {
    device.map_or(default, |device| device.0)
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
        result
            .and_then(|result| out.map_or(Ok(()), |out| result.copy_into(op, out)).map(|()| result))
    })
}

/// A tuple of tensors.
pub fn tuple_of(py: Python<'_>, tensors: Vec<Tensor>) -> Result<Bound<'_, PyTuple>> {
    Ok(PyTuple::new(py, tensors.into_iter().map(PyTensor))?)
}

/// Runs an op with the tensor of `out`, and returns `out` itself if it was given.
pub fn with_out<'py>(
    py: Python<'py>,
    out: Out<'py>,
    op: impl FnOnce(Option<&Tensor>) -> ndrs::Result<Tensor>,
) -> Result<Bound<'py, PyTensor>> {
    let result = op(out.as_ref().map(|out| &out.get().0))?;
    Ok(out.map_or_else(|| Bound::new(py, PyTensor(result)), Ok)?)
}
