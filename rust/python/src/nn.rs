//! The `ndrs.nn` module.

use crate::args::{Object, Out};
use crate::error::{Result, raise};
use crate::operand::{Input, Number};
use crate::quant::PyQuantized;
use crate::random::default_rng;
use crate::tensor::{PyTensor, wrap, wrap_value};
use crate::{elementwise, submodule};
use ndrs::{Arg, Op, Scalar, nn};
use pyo3::prelude::*;

/// `exp(x)` divided by its sum along an axis.
///
/// Large logits do not overflow, and a logit of -inf gives 0, so it serves as a mask. A row in
/// which every logit is -inf gives NaN, as in PyTorch.
///
/// ```pycon
/// >>> ndrs.nn.softmax(ndrs.asarray([1000.0, 1000.0, -ndrs.inf]))
/// Tensor([0.5, 0.5, 0.0], dtype=float64)
/// ```
#[pyfunction]
#[pyo3(signature = (x, /, axis=-1), text_signature = "(x, /, axis=-1)")]
fn softmax(x: Input, axis: isize) -> Result<PyTensor> {
    wrap(nn::softmax(&x, axis))
}

/// The logarithm of `softmax`. It stays accurate where `softmax` would round to 0.
#[pyfunction]
#[pyo3(signature = (x, /, axis=-1), text_signature = "(x, /, axis=-1)")]
fn log_softmax(x: Input, axis: isize) -> Result<PyTensor> {
    wrap(nn::log_softmax(&x, axis))
}

/// Normalises the last axis: `(x - mean) / sqrt(variance + eps) * weight + bias`.
#[pyfunction]
#[pyo3(signature = (x, /, weight=None, bias=None, eps=1e-5))]
fn layer_norm(x: Input, weight: Option<Input>, bias: Option<Input>, eps: f64) -> Result<PyTensor> {
    wrap(nn::layer_norm(&x, weight.as_deref(), bias.as_deref(), eps))
}

/// Normalises the last axis by its root mean square: `x / sqrt(mean(x * x) + eps) * weight`.
#[pyfunction]
#[pyo3(signature = (x, /, weight=None, eps=1e-5))]
fn rms_norm(x: Input, weight: Option<Input>, eps: f64) -> Result<PyTensor> {
    wrap(nn::rms_norm(&x, weight.as_deref(), eps))
}

/// The GELU activation: `x` times the standard normal distribution function of `x`.
///
/// `approximate="tanh"` uses the tanh formula of GPT-2 instead.
#[pyfunction]
#[pyo3(signature = (x, /, approximate="none", *, out=None))]
fn gelu<'py>(
    py: Python<'py>,
    x: Input,
    approximate: &str,
    out: Out<'py>,
) -> Result<Bound<'py, PyTensor>> {
    let op = match approximate {
        "none" => Op::Gelu,
        "tanh" => Op::GeluTanh,
        _ => {
            raise!(PyValueError, "gelu: approximate must be 'none' or 'tanh', not {approximate:?}")
        }
    };
    elementwise::call(py, op, &[Arg::Tensor(&x)], out)
}

/// `maximum(x, 0)`.
#[pyfunction]
#[pyo3(signature = (x, /))]
fn relu(x: Input) -> Result<PyTensor> {
    wrap_value(nn::relu(&x))
}

/// Sets each element to 0 with probability `rate`, and divides the others by `1 - rate`.
///
/// `rng` is a `Generator` or a seed. Unlike PyTorch's dropout, it has no evaluation mode.
#[pyfunction]
#[pyo3(signature = (x, /, rate, *, rng=None))]
fn dropout(py: Python, x: Input, rate: f64, rng: Option<Object>) -> Result<PyTensor> {
    let rng = default_rng(py, rng)?;
    wrap(nn::dropout(&x, rate, &rng.get().0))
}

/// A Linear layer: `x @ weight.T + bias`, where `weight` has the shape (outputs, inputs).
///
/// `weight` may be a `QuantizedTensor`, which is decoded as it is read.
///
/// ```pycon
/// >>> weight = ndrs.quantize(ndrs.ones((16, 128)), "int4")
/// >>> ndrs.nn.linear(ndrs.ones((2, 128), ndrs.float32), weight).shape
/// (2, 16)
/// ```
#[pyfunction]
#[pyo3(signature = (x, /, weight, bias=None))]
fn linear(x: Input, weight: Object, bias: Option<Input>) -> Result<PyTensor> {
    wrap(match weight.cast::<PyQuantized>() {
        Ok(weight) => weight.get().0.linear(&x, bias.as_deref()),
        Err(_) => nn::linear(&x, &*weight.extract::<Input>()?, bias.as_deref()),
    })
}

/// `alpha * (a @ b) + beta * c` as a new tensor. As in BLAS, `c` is not read if `beta` is 0.
#[pyfunction]
#[pyo3(signature = (a, b, c=None, *, alpha=Number(Scalar::Int(1)), beta=Number(Scalar::Int(1))))]
#[pyo3(text_signature = "(a, b, c=None, *, alpha=1, beta=1)")]
fn gemm(a: Input, b: Input, c: Option<Input>, alpha: Number, beta: Number) -> Result<PyTensor> {
    wrap(nn::gemm(&a, &b, c.as_deref(), alpha.0, beta.0))
}

pub fn register(parent: &Bound<PyModule>) -> PyResult<()> {
    let module = &PyModule::new(parent.py(), "ndrs.nn")?;
    add_functions!(
        module,
        softmax,
        log_softmax,
        layer_norm,
        rms_norm,
        gelu,
        relu,
        dropout,
        linear,
        gemm
    );
    // The op table defines the activations in the main namespace. Two move here as they are, and
    // `gelu` above stands for the other two.
    for name in ["sigmoid", "silu"] {
        module.add(name, parent.getattr(name)?)?;
    }
    for name in ["sigmoid", "silu", "gelu", "gelu_tanh"] {
        parent.delattr(name)?;
    }
    submodule::add(parent, module, "Neural-network ops.")
}
