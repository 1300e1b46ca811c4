//! The protocols by which a tensor of one element acts as a Python number.

use crate::args::{Object, scalar_object};
use crate::error::{Result, raise};
use crate::tensor::PyTensor;
use pyo3::PyTypeInfo;
use pyo3::prelude::*;
use pyo3::types::{PyComplex, PyFloat, PyInt};

impl PyTensor {
    /// The only element, for a conversion such as `float(x)`.
    fn to_number<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        if self.0.size() != 1 {
            raise!(
                PyTypeError,
                "only a tensor with one element converts to a number, not shape {}",
                self.shape(py)?
            );
        }
        self.item(py)
    }

    /// The only element as one of Python's types of number.
    fn convert_to<'py, T: PyTypeInfo>(&self, py: Python<'py>) -> Result<Object<'py>> {
        let number = self.to_number(py)?;
        if number.is_exact_instance_of::<T>() {
            return Ok(number);
        }
        Ok(py.get_type::<T>().call1((number,))?)
    }

    /// Calls a function of Python's `math` module on the only element.
    fn call_math<'py>(&self, py: Python<'py>, name: &str) -> Result<Object<'py>> {
        Ok(py.import("math")?.call_method1(name, (self.to_number(py)?,))?)
    }
}

#[pymethods]
impl PyTensor {
    fn __bool__(&self, py: Python) -> Result<bool> {
        if self.0.size() != 1 {
            raise!(PyValueError, "the truth of a tensor of shape {} is ambiguous", self.shape(py)?);
        }
        if self.0.dtype().is_record() {
            return Ok(self.item(py)?.is_truthy()?);
        }
        Ok(self.0.item()?.is_true())
    }

    fn __int__<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        self.convert_to::<PyInt>(py)
    }

    fn __float__<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        self.convert_to::<PyFloat>(py)
    }

    fn __complex__<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        self.convert_to::<PyComplex>(py)
    }

    fn __index__<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        if self.0.ndim() != 0 || !self.0.dtype().is_integer() {
            raise!(PyTypeError, "only an integer tensor with no axes is an index");
        }
        self.item(py)
    }

    #[pyo3(signature = (ndigits=None, /))]
    fn __round__<'py>(&self, py: Python<'py>, ndigits: Option<Object<'py>>) -> Result<Object<'py>> {
        if self.0.ndim() > 0 {
            let decimals = ndigits.map_or(Ok(0), |ndigits| ndigits.extract())?;
            return Ok(Bound::new(py, PyTensor(self.0.round_to(decimals)?))?.into_any());
        }
        Ok(py.import("builtins")?.call_method1("round", (self.to_number(py)?, ndigits))?)
    }

    fn __trunc__<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        self.call_math(py, "trunc")
    }

    fn __floor__<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        self.call_math(py, "floor")
    }

    fn __ceil__<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        self.call_math(py, "ceil")
    }

    fn __hash__(&self, py: Python) -> Result<isize> {
        if !self.is_scalar() || self.0.dtype().is_record() {
            raise!(PyTypeError, "unhashable type: 'ndrs.Tensor', unless it is a numeric scalar");
        }
        let number = self.item(py)?;
        // Python hashes a NaN by its identity, and each call of `item` makes a new one.
        let is_nan = number.ne(&number)?;
        Ok(if is_nan { 0 } else { number.hash()? })
    }

    fn __str__(&self, py: Python) -> Result<String> {
        if self.0.ndim() > 0 {
            return Ok(self.0.repr()?);
        }
        let shown = if self.0.dtype().is_record() {
            self.item(py)?
        } else {
            scalar_object(py, self.0.shortest_item()?)?
        };
        Ok(shown.str()?.extract()?)
    }

    fn __format__(&self, py: Python, spec: &str) -> Result<String> {
        if spec.is_empty() {
            return self.__str__(py);
        }
        Ok(self.to_number(py)?.call_method1("__format__", (spec,))?.extract()?)
    }
}
