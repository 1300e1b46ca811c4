//! Arguments that may be tensors, other libraries' arrays, sequences or numbers.

use crate::args::{Object, extract, simple_scalar, weak_scalar};
use crate::call;
use crate::error::{Result, raise};
use crate::interop::{dlpack, is_array_like, is_host_literal, to_tensor};
use crate::numpy;
use crate::tensor::PyTensor;
use ndrs::{Arg, DType, Device, Order, Scalar, Tensor};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyList, PyTuple};
use pyo3::{ffi, intern};
use std::ops::Deref;

/// The operand for a tensor or a [simple number](simple_scalar), which needs no conversion. Most calls
/// have only these, and an [`Operand`] for each would be a large part of their cost.
#[inline(always)]
pub fn simple_arg<'a>(object: &'a Object) -> Option<Arg<'a>> {
    match object.cast_exact::<PyTensor>() {
        Ok(tensor) => Some(Arg::Tensor(&tensor.get().0)),
        Err(_) => simple_scalar(object).map(Arg::Scalar),
    }
}

/// A tensor, or anything that `asarray` takes.
pub enum Input<'py> {
    Tensor(Bound<'py, PyTensor>),
    /// Boxed, so that the common case stays small.
    Converted(Box<Conversion<'py>>),
}

/// A tensor that was made from another kind of object.
pub struct Conversion<'py> {
    tensor: Tensor,
    source: Object<'py>,
}

extract!(Input<'py>, |object| {
    if let Ok(tensor) = object.cast_exact::<PyTensor>() {
        return Ok(Input::Tensor(tensor.to_owned()));
    }
    let tensor = to_tensor(&object, None)?;
    Ok(Input::Converted(Box::new(Conversion { tensor, source: object.to_owned() })))
});

impl Deref for Input<'_> {
    type Target = Tensor;

    fn deref(&self) -> &Tensor {
        match self {
            Input::Tensor(tensor) => &tensor.get().0,
            Input::Converted(conversion) => &conversion.tensor,
        }
    }
}

impl Input<'_> {
    /// Moves the tensor to `device` if it was made from a [host literal](is_host_literal).
    #[inline]
    pub fn move_literal_to(&mut self, device: Device) -> Result<()> {
        if let Input::Converted(conversion) = self
            && conversion.tensor.device() != device
            && is_host_literal(&conversion.source)?
        {
            conversion.tensor = conversion.tensor.to(device)?;
        }
        Ok(())
    }
}

/// An [`Input`] or a Python number.
pub enum Operand<'py> {
    Array(Input<'py>),
    Scalar(Scalar),
}

extract!(Operand<'py>, |object| {
    if let Ok(tensor) = object.cast_exact::<PyTensor>() {
        return Ok(Operand::Array(Input::Tensor(tensor.to_owned())));
    }
    match weak_scalar(&object)? {
        Some(scalar) => Ok(Operand::Scalar(scalar)),
        None => object.extract().map(Operand::Array),
    }
});

impl Operand<'_> {
    pub fn arg(&self) -> Arg<'_> {
        match self {
            Operand::Array(tensor) => Arg::Tensor(tensor),
            Operand::Scalar(scalar) => Arg::Scalar(*scalar),
        }
    }

    /// As [`Input::move_literal_to`]. A number is on no device.
    #[inline]
    pub fn move_literal_to(&mut self, device: Device) -> Result<()> {
        match self {
            Operand::Array(input) => input.move_literal_to(device),
            Operand::Scalar(_) => Ok(()),
        }
    }

    /// This as a tensor. A host literal goes to the device of `other`. A number also takes the dtype
    /// that it would in an op with `other`, or float64 if it does not fit that.
    pub fn to_tensor_like(&self, other: &Tensor) -> Result<Tensor> {
        let device = other.device();
        match self {
            Operand::Array(Input::Converted(conversion))
                if conversion.tensor.device() != device && is_host_literal(&conversion.source)? =>
            {
                Ok(conversion.tensor.to(device)?)
            }
            Operand::Array(input) => Ok(Tensor::clone(input)),
            &Operand::Scalar(scalar) => {
                let full = |dtype| Tensor::full_in(&[], scalar, dtype, Order::RowMajor, device);
                Ok(full(scalar.promote(other.dtype())).or_else(|_| full(DType::F64))?)
            }
        }
    }
}

/// If any operand is on a GPU, moves the host literals among the others there.
#[inline]
pub fn move_literals_to_gpu(operands: &mut [Operand<'_>]) -> Result<()> {
    let tensors = operands.iter().filter_map(|operand| operand.arg().tensor());
    if let Some(gpu) = first_gpu(tensors) {
        for operand in operands {
            operand.move_literal_to(gpu)?;
        }
    }
    Ok(())
}

#[inline]
fn first_gpu<'a>(tensors: impl Iterator<Item = &'a Tensor>) -> Option<Device> {
    tensors.map(Tensor::device).find(|&device| device != Device::Cpu)
}

/// The other side of an operator. Only an object of a foreign kind fails to extract, and so gives
/// `NotImplemented`.
pub enum Other<'py> {
    /// A tensor, a number, or an array that is only its elements. It is converted when it is used, so
    /// that a bad array keeps its own error.
    Plain(Object<'py>),
    /// An array that is more than its elements, such as a masked array or a pandas Series.
    Rich(Object<'py>),
}

extract!(Other<'py>, |object| {
    let is_common = object.is_exact_instance_of::<PyTensor>()
        || object.is_exact_instance_of::<PyFloat>()
        || object.is_exact_instance_of::<PyInt>();
    // Only an integer that no dtype holds is an error to `weak_scalar`.
    if is_common || !matches!(weak_scalar(&object), Ok(None)) {
        return Ok(Other::Plain(object.to_owned()));
    }
    Other::from_foreign(&object)
});

impl<'py> Other<'py> {
    /// Sorts an object that is neither a tensor nor a Python number.
    fn from_foreign(object: &Object<'py>) -> Result<Other<'py>> {
        if numpy::is_array(object)? {
            let is_rich = numpy::is_rich_subclass(object)?;
            return Ok(if is_rich {
                Other::Rich(object.clone())
            } else {
                Other::Plain(object.clone())
            });
        }
        let py = object.py();
        let class = object.get_type();
        // A lazy collection's own operators keep tensors as its chunks.
        if class.hasattr(intern!(py, "__dask_graph__"))?
            && !object.call_method0("__dask_graph__")?.is_none()
        {
            raise!(PyTypeError, "a Dask collection is not an operand");
        }
        if !is_array_like(object)? {
            // This raises, unless the object itself has an array interface.
            object.extract::<Operand>()?;
            return Ok(Other::Plain(object.clone()));
        }
        // A DLPack producer, such as a CuPy array, has nothing that a tensor on its memory lacks.
        if class.hasattr(intern!(py, "__array_ufunc__"))? && !dlpack::is_producer(object)? {
            return Ok(Other::Rich(object.clone()));
        }
        Ok(Other::Plain(object.clone()))
    }

    #[inline]
    pub fn object(&self) -> &Object<'py> {
        let (Other::Plain(object) | Other::Rich(object)) = self;
        object
    }

    /// Whether `*` with an integer repeats it, as it does a list.
    pub fn is_repeatable(&self) -> bool {
        let Other::Plain(object) = self else { return false };
        // SAFETY: `PyType_GetSlot` takes any live type, and a `Bound` keeps its own type alive.
        let has_slot =
            |slot| unsafe { !ffi::PyType_GetSlot(ffi::Py_TYPE(object.as_ptr()), slot).is_null() };
        has_slot(ffi::Py_sq_repeat) && !has_slot(ffi::Py_nb_multiply)
    }

    /// The elements, for an op with `tensor`, to whose device a host literal goes.
    pub fn to_operand(&self, tensor: &Tensor) -> Result<Operand<'py>> {
        let mut operand: Operand = self.object().extract()?;
        operand.move_literal_to(tensor.device())?;
        Ok(operand)
    }
}

/// Any iterable of [`Input`]s. If one is on a GPU, the host literals are moved there.
pub struct Tensors(pub Vec<Tensor>);

/// The items of a list or a tuple, if they are all tensors.
fn only_tensors<'py>(items: impl ExactSizeIterator<Item = Object<'py>>) -> Option<Vec<Tensor>> {
    let mut tensors = Vec::with_capacity(items.len());
    for item in items {
        tensors.push(item.cast_exact::<PyTensor>().ok()?.get().0.clone());
    }
    Some(tensors)
}

extract!(Tensors, |object| {
    if let Ok(list) = object.cast_exact::<PyList>()
        && let Some(tensors) = only_tensors(list.iter())
    {
        return Ok(Tensors(tensors));
    }
    if let Ok(tuple) = object.cast_exact::<PyTuple>()
        && let Some(tensors) = only_tensors(tuple.iter())
    {
        return Ok(Tensors(tensors));
    }
    let mut inputs: Vec<Input> = vec![];
    let items = object.try_iter()?;
    while let Some(item) = call::next(&items)? {
        inputs.push(item.extract()?);
    }
    if let Some(gpu) = first_gpu(inputs.iter().map(Input::deref)) {
        for input in &mut inputs {
            input.move_literal_to(gpu)?;
        }
    }
    Ok(Tensors(inputs.iter().map(|input| Tensor::clone(input)).collect()))
});

/// The value of a Python number, or of an array with one element.
pub struct Number(pub Scalar);

extract!(Number, |object| {
    if let Some(scalar) = simple_scalar(&object) {
        return Ok(Number(scalar));
    }
    match object.extract()? {
        Operand::Scalar(scalar) => Ok(Number(scalar)),
        Operand::Array(tensor) => Ok(Number(tensor.item()?)),
    }
});
