//! Arguments that may be tensors, other libraries' arrays, sequences or numbers.

use crate::args::{Object, extract, weak_scalar};
use crate::error::{Result, raise};
use crate::interop::{is_array_like, is_host_literal, to_tensor};
use crate::tensor::PyTensor;
use ndrs::{Arg, Device, Order, Scalar, Tensor};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt};
use std::ops::Deref;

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
