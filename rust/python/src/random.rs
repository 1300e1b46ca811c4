//! The `Generator` class and its distributions.

use crate::args::{DeviceArg, Object, Shape, device_or};
use crate::call::call_in;
use crate::dtype::{DTypeArg, dtype_or};
use crate::error::Result;
use crate::operand::Operand;
use crate::tensor::{PyTensor, wrap_value};
use ndrs::{DType, Device, Scalar, Tensor};
use pyo3::prelude::*;
use pyo3::types::PyType;

/// A seeded stream of random numbers, which does not depend on the threads. See `default_rng`.
#[pyclass(frozen, module = "ndrs.random")]
pub struct Generator(pub ndrs::random::Generator);

/// The size that was asked for, or else the shape to which the parameters broadcast.
fn sample_shape(size: Option<Shape>, parameters: &[&Operand]) -> Result<Vec<usize>> {
    if let Some(Shape(size)) = size {
        return Ok(size.into_vec());
    }
    let tensors = parameters.iter().filter_map(|parameter| parameter.arg().tensor());
    Ok(ndrs::broadcast_shapes(tensors.map(Tensor::shape))?)
}

/// The default of a parameter.
pub const fn float(value: f64) -> Operand<'static> {
    Operand::Scalar(Scalar::Float(value))
}

#[pymethods]
impl Generator {
    #[new]
    #[pyo3(signature = (seed, position=0))]
    fn new(seed: u64, position: u64) -> Generator {
        Generator(ndrs::random::Generator::resume(seed, position))
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> (Bound<'py, PyType>, (u64, u64)) {
        (this.get_type(), this.get().0.state())
    }

    /// Uniform in [0, 1).
    #[pyo3(signature = (size=None, dtype=None, *, device=None))]
    pub fn random(
        &self,
        size: Option<Shape>,
        dtype: Option<DTypeArg>,
        device: Option<DeviceArg>,
    ) -> Result<PyTensor> {
        wrap_value(self.0.random(
            &sample_shape(size, &[])?,
            dtype_or(dtype, DType::F64),
            device_or(device, Device::Cpu),
        ))
    }

    /// Uniform from `low` up to `high`, which it never gives unless the two are equal.
    #[pyo3(signature = (low=float(0.0), high=float(1.0), size=None, *, dtype=None, device=None))]
    #[pyo3(text_signature = "($self, low=0.0, high=1.0, size=None, *, dtype=None, device=None)")]
    pub fn uniform(
        &self,
        low: Operand,
        high: Operand,
        size: Option<Shape>,
        dtype: Option<DTypeArg>,
        device: Option<DeviceArg>,
    ) -> Result<PyTensor> {
        wrap_value(self.0.uniform(
            low.arg(),
            high.arg(),
            &sample_shape(size, &[&low, &high])?,
            dtype_or(dtype, DType::F64),
            device_or(device, Device::Cpu),
        ))
    }

    /// Normal, with mean `loc` and standard deviation `scale`.
    #[pyo3(signature = (loc=float(0.0), scale=float(1.0), size=None, *, dtype=None, device=None))]
    #[pyo3(text_signature = "($self, loc=0.0, scale=1.0, size=None, *, dtype=None, device=None)")]
    pub fn normal(
        &self,
        loc: Operand,
        scale: Operand,
        size: Option<Shape>,
        dtype: Option<DTypeArg>,
        device: Option<DeviceArg>,
    ) -> Result<PyTensor> {
        wrap_value(self.0.normal(
            loc.arg(),
            scale.arg(),
            &sample_shape(size, &[&loc, &scale])?,
            dtype_or(dtype, DType::F64),
            device_or(device, Device::Cpu),
        ))
    }

    /// Normal, with mean 0 and standard deviation 1.
    #[pyo3(signature = (size=None, dtype=None, *, device=None))]
    pub fn standard_normal(
        &self,
        size: Option<Shape>,
        dtype: Option<DTypeArg>,
        device: Option<DeviceArg>,
    ) -> Result<PyTensor> {
        self.normal(float(0.0), float(1.0), size, dtype, device)
    }

    /// Uniform integers from `low` up to `high`, which is included if `endpoint`; or from 0 up to `low`.
    #[pyo3(signature = (low, high=None, size=None, dtype=None, endpoint=false, *, device=None))]
    pub fn integers(
        &self,
        low: i128,
        high: Option<i128>,
        size: Option<Shape>,
        dtype: Option<DTypeArg>,
        endpoint: bool,
        device: Option<DeviceArg>,
    ) -> Result<PyTensor> {
        let (low, high) = match high {
            Some(high) => (low, high),
            None => (0, low),
        };
        let last = if endpoint { high } else { high.saturating_sub(1) };
        wrap_value(self.0.integers(
            low..=last,
            &sample_shape(size, &[])?,
            dtype_or(dtype, DType::I64),
            device_or(device, Device::Cpu),
        ))
    }

    /// Exponential, with mean `scale`.
    #[pyo3(signature = (scale=float(1.0), size=None))]
    #[pyo3(text_signature = "($self, scale=1.0, size=None)")]
    pub fn exponential(&self, scale: Operand, size: Option<Shape>) -> Result<PyTensor> {
        wrap_value(self.0.exponential(scale.arg(), &sample_shape(size, &[&scale])?, DType::F64))
    }

    /// Exponential, with mean 1.
    #[pyo3(signature = (size=None, dtype=None))]
    pub fn standard_exponential(
        &self,
        size: Option<Shape>,
        dtype: Option<DTypeArg>,
    ) -> Result<PyTensor> {
        wrap_value(self.0.exponential(1.0, &sample_shape(size, &[])?, dtype_or(dtype, DType::F64)))
    }

    /// Gamma, with mean `shape * scale`. Neither may be negative, and arrays of them broadcast.
    #[pyo3(signature = (shape, scale=float(1.0), size=None))]
    #[pyo3(text_signature = "($self, shape, scale=1.0, size=None)")]
    pub fn gamma(&self, shape: Operand, scale: Operand, size: Option<Shape>) -> Result<PyTensor> {
        let size = sample_shape(size, &[&shape, &scale])?;
        wrap_value(self.0.gamma(shape.arg(), scale.arg(), &size, DType::F64))
    }

    /// Gamma, with scale 1.
    #[pyo3(signature = (shape, size=None, dtype=None))]
    pub fn standard_gamma(
        &self,
        shape: Operand,
        size: Option<Shape>,
        dtype: Option<DTypeArg>,
    ) -> Result<PyTensor> {
        let size = sample_shape(size, &[&shape])?;
        wrap_value(self.0.gamma(shape.arg(), 1.0, &size, dtype_or(dtype, DType::F64)))
    }

    /// Beta, from 0 to 1 with mean `a / (a + b)`. Both must be positive, and arrays of them broadcast.
    #[pyo3(signature = (a, b, size=None))]
    pub fn beta(&self, a: Operand, b: Operand, size: Option<Shape>) -> Result<PyTensor> {
        wrap_value(self.0.beta(a.arg(), b.arg(), &sample_shape(size, &[&a, &b])?, DType::F64))
    }

    /// Poisson counts with mean `lam`, as int64. `lam` may be an array, and goes from 0 to about 9.2e18.
    #[pyo3(signature = (lam=float(1.0), size=None))]
    #[pyo3(text_signature = "($self, lam=1.0, size=None)")]
    pub fn poisson(&self, lam: Operand, size: Option<Shape>) -> Result<PyTensor> {
        wrap_value(self.0.poisson(lam.arg(), &sample_shape(size, &[&lam])?))
    }
}

/// A Generator for a seed below 2**64, or for a fresh seed. A Generator is returned as it is.
#[pyfunction]
#[pyo3(signature = (seed=None))]
pub fn default_rng<'py>(
    py: Python<'py>,
    seed: Option<Object<'py>>,
) -> Result<Bound<'py, Generator>> {
    let seed = match seed {
        Some(seed) => seed,
        None => call_in(py, "secrets", "randbits", (64,))?,
    };
    if let Ok(generator) = seed.cast::<Generator>() {
        return Ok(generator.clone());
    }
    Ok(Bound::new(py, Generator::new(seed.extract()?, 0))?)
}
