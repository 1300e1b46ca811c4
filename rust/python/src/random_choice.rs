//! The methods of `Generator` that draw from a population or reorder it.

use crate::args::{CopyMode, Object, Shape, type_name};
use crate::call::{call_in, call_method, import};
use crate::error::{Raised, Result, raise};
use crate::interop::{convert, is_array_like};
use crate::numpy;
use crate::operand::{Input, Operand};
use crate::random::Generator;
use crate::tensor::{PyTensor, wrap_value};
use ndrs::random::Replacement;
use ndrs::{Device, Error, Scalar, Tensor};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

/// What is drawn from.
enum Population<'py> {
    /// The numbers below this one.
    Count(usize),
    Tensor(Input<'py>),
    /// A NumPy array of what no tensor holds, such as strings.
    NumPy(Object<'py>),
}

impl<'py> Population<'py> {
    fn new(op: &str, object: &Object<'py>) -> Result<Population<'py>> {
        let py = object.py();
        let number = match object.extract::<Operand>() {
            Ok(Operand::Array(tensor)) if tensor.ndim() > 0 => {
                return Ok(Population::Tensor(tensor));
            }
            Ok(Operand::Array(tensor)) => tensor.item()?,
            Ok(Operand::Scalar(number)) => number,
            Err(Raised(error)) => {
                if error.is_instance_of::<PyTypeError>(py)
                    || error.is_instance_of::<PyValueError>(py)
                {
                    return Ok(Population::NumPy(call_in(py, "numpy", "asarray", (object,))?));
                }
                return Err(error.into());
            }
        };
        if let Scalar::Int(count) = number
            && let Ok(count) = usize::try_from(count)
        {
            return Ok(Population::Count(count));
        }
        raise!(PyValueError, "{op}: expected a count, or an array with an axis, not {number}")
    }

    /// The number of members, which are the slices along `axis`.
    fn len(&self, op: &'static str, axis: isize) -> Result<usize> {
        let shape = match self {
            Population::Count(count) => return Ok(*count),
            Population::Tensor(tensor) => tensor.shape().to_vec(),
            Population::NumPy(array) => array.getattr("shape")?.extract()?,
        };
        let rank = shape.len();
        let from_front = if axis < 0 { axis + rank as isize } else { axis };
        match shape.get(from_front as usize) {
            Some(&len) => Ok(len),
            None => Err(Error::Axis { op, axis, rank }.into()),
        }
    }

    fn device(&self) -> Device {
        if let Population::Tensor(tensor) = self { tensor.device() } else { Device::Cpu }
    }

    /// The members at some positions.
    fn take(&self, py: Python<'py>, positions: Tensor, axis: isize) -> Result<Object<'py>> {
        let members = match self {
            Population::Count(_) => Ok(positions),
            Population::Tensor(tensor) => tensor.take(&positions.to(tensor.device())?, axis),
            Population::NumPy(array) => {
                let positions = call_in(py, "numpy", "asarray", (PyTensor(positions),))?;
                return Ok(call_method(array, "take", (positions, axis), None)?);
            }
        };
        Ok(wrap_value(members)?.into_bound_py_any(py)?)
    }
}

impl Generator {
    /// The order in which `shuffle` leaves `len` items.
    fn shuffled_positions(&self, len: usize) -> Result<Tensor> {
        Ok(self.0.choose_positions(len, &[len], Replacement::Without, None)?)
    }

    fn shuffle_sequence(&self, sequence: &Object) -> Result<()> {
        let mut items = Vec::new();
        for position in self.shuffled_positions(sequence.len()?)?.to_vec::<i64>()? {
            items.push(sequence.get_item(position)?);
        }
        for (position, item) in items.iter().enumerate() {
            sequence.set_item(position, item)?;
        }
        Ok(())
    }

    /// NumPy moves the elements, so they may have any dtype, and a masked array keeps its mask.
    fn shuffle_numpy_array(&self, array: &Object, axis: isize) -> Result<()> {
        let py = array.py();
        let population = Population::NumPy(array.clone());
        let order = self.shuffled_positions(population.len("shuffle", axis)?)?;
        Ok(array.set_item(py.Ellipsis(), population.take(py, order, axis)?)?)
    }
}

#[pymethods]
impl Generator {
    /// A random sample of the numbers below `a`, or of the slices along an axis of an array.
    ///
    /// `p` gives each one's probability, and must sum to 1. With `replace=False`, none is drawn twice.
    /// The sample is in a random order, whatever `shuffle` is. If `a` holds what no tensor can, such as
    /// strings, the result is NumPy's.
    ///
    /// ```pycon
    /// >>> rng = ndrs.random.default_rng(0)
    /// >>> sorted(rng.choice([10, 20, 30], 2, replace=False, p=[0.5, 0, 0.5]).tolist())
    /// [10, 30]
    /// ```
    #[pyo3(signature = (a, size=None, replace=true, p=None, axis=0, shuffle=true))]
    pub fn choice<'py>(
        &self,
        a: &Object<'py>,
        size: Option<Shape>,
        replace: bool,
        p: Option<Input>,
        axis: isize,
        shuffle: bool,
    ) -> Result<Object<'py>> {
        // `shuffle=False` only allows an order that is not random, which would save nothing here.
        let _ = shuffle;
        let population = Population::new("choice", a)?;
        let len = population.len("choice", axis)?;
        let shape = size.map(|size| size.0).unwrap_or_default();
        let replacement = if replace { Replacement::With } else { Replacement::Without };
        let positions = self.0.choose_positions(len, &shape, replacement, p.as_deref())?;
        population.take(a.py(), positions, axis)
    }

    /// The numbers below `x`, or the slices along an axis of an array, in a random order.
    #[pyo3(signature = (x, /, axis=0))]
    pub fn permutation<'py>(&self, x: &Object<'py>, axis: isize) -> Result<Object<'py>> {
        let population = Population::new("permutation", x)?;
        let len = population.len("permutation", axis)?;
        population.take(x.py(), self.0.permutation(len, population.device())?, axis)
    }

    /// Puts the slices along an axis of an array, or the items of a list, in a random order, in place.
    ///
    /// The order depends only on the generator's state and on their number.
    #[pyo3(signature = (x, axis=0))]
    pub fn shuffle(&self, x: &Object, axis: isize) -> Result<()> {
        if let Ok(tensor) = x.cast_exact::<PyTensor>() {
            return Ok(self.0.shuffle(&tensor.get().0, axis)?);
        }
        if numpy::is_array(x)? {
            return self.shuffle_numpy_array(x, axis);
        }
        if x.is_instance(&import(x.py(), "collections.abc")?.getattr("MutableSequence")?)? {
            if axis != 0 {
                raise!(PyValueError, "shuffle: a {} is shuffled only along axis 0", type_name(x));
            }
            return self.shuffle_sequence(x);
        }
        if !is_array_like(x)? || x.is_instance_of::<PyTuple>() {
            raise!(PyTypeError, "shuffle: expected an array or a list, not {}", type_name(x));
        }
        Ok(self.0.shuffle(&convert(x, None, CopyMode::Never)?.tensor, axis)?)
    }
}
