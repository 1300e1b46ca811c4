//! Neural-network ops. The activations are [`Tensor`]'s own methods, and fuse as any op does.
//!
//! Softmax and the norms have kernels of their own for rows on the CPU. Everywhere else they are
//! written as ops, which fusion turns into one pass over each row.

use crate::device::Device;
use crate::dtype::{DType, Element, Kind, Scalar};
use crate::error::{Result, Tuple};
use crate::graph::fuse_built_in;
use crate::layout::{AxisSet, resolve_axis};
use crate::ops::keepdims;
use crate::ops::kernel_call::KernelCall;
use crate::program::Op;
use crate::random::Generator;
use crate::tensor::Tensor;
use ndrs_kernels::rows::{self, Norm, NormKind, Softmax};
use ndrs_kernels::{Float, widened};
use std::ops::RangeInclusive;

/// Rows shorter than this do not fill a vector, and are quicker as fused ops.
const MIN_KERNEL_ROW_LEN: usize = 16;
/// Up to this size, a softmax along another axis is quickest as rows, between two transposes.
const MAX_TRANSPOSED_BYTES: usize = 64 << 10;
/// A row kernel's arithmetic on an element costs about as much as moving this many bytes.
const WORK_PER_ELEMENT: usize = 8;

/// With an `eps` in this range, a norm's squares that underflow do not count, and the factor that it
/// multiplies by is in the range of float32.
const USUAL_EPS: RangeInclusive<f64> = 1e-30..=1e30;

/// The floating-point dtype that `op` gives for `x`.
fn result_dtype(op: &str, x: &Tensor) -> Result<DType> {
    if x.dtype().kind() > Kind::Float {
        bail!(Type, "{op}: not supported for {}", x.dtype());
    }
    Ok(Op::Exp.signature(x.dtype()).result)
}

/// Whether the row kernels take `x`, along an axis.
fn fits_row_kernels(x: &Tensor, axis: usize) -> bool {
    matches!(x.dtype(), DType::F16 | DType::BF16 | DType::F32 | DType::F64)
        && x.device() == Device::Cpu
        && x.size() > 0
        && x.shape()[axis] >= MIN_KERNEL_ROW_LEN
}

/// Runs the softmax kernel on rows of `T`, which is the dtype of `x`.
fn softmax_rows<T: Element + Float>(op: &'static str, kind: Softmax, x: &Tensor) -> Result<Tensor> {
    let len = x.shape()[x.ndim() - 1];
    KernelCall::new(op)
        .input::<T>(x)?
        .output::<T>(x.shape())?
        .extra_work(WORK_PER_ELEMENT * x.size())
        .par_rows(x.size() / len, |isa, source, target| {
            rows::softmax(isa, kind, source, len, target)
        })
}

/// As [`softmax_rows`], for 16-bit floats.
fn softmax_narrow_rows(op: &'static str, kind: Softmax, x: &Tensor) -> Result<Tensor> {
    let len = x.shape()[x.ndim() - 1];
    let elem = x.dtype().elem();
    KernelCall::new(op)
        .input_bytes(x)?
        .output_bytes(x.shape(), x.dtype())?
        .extra_work(WORK_PER_ELEMENT * x.size())
        .par_rows(x.size() / len, |isa, source, target| {
            widened(isa, elem, source, len, target, |source, target| {
                rows::softmax(isa, kind, source, len, target)
            })
        })
}

fn softmax_of_kind(kind: Softmax, x: &Tensor, axis: isize) -> Result<Tensor> {
    let op = match kind {
        Softmax::Plain => "softmax",
        Softmax::Log => "log_softmax",
    };
    let dtype = result_dtype(op, x)?;
    let position = resolve_axis(op, axis, x.ndim())?;
    if x.size() == 0 {
        return x.astype(dtype);
    }
    let is_last_axis = position + 1 == x.ndim();
    if !is_last_axis && x.nbytes() <= MAX_TRANSPOSED_BYTES && fits_row_kernels(x, position) {
        let rows = softmax_of_kind(kind, &x.swap_axes(axis, -1)?, -1)?;
        return rows.swap_axes(axis, -1)?.contiguous();
    }
    if is_last_axis && fits_row_kernels(x, position) {
        return match dtype {
            DType::F32 => softmax_rows::<f32>(op, kind, x),
            DType::F64 => softmax_rows::<f64>(op, kind, x),
            _ => softmax_narrow_rows(op, kind, x),
        };
    }
    fuse_built_in(|| {
        let x = x.cast(dtype.widened())?;
        let shifted = (&x - x.max(keepdims(axis))?)?;
        let total = shifted.exp()?.sum(keepdims(axis))?;
        let result = match kind {
            Softmax::Plain => (shifted.exp()? / total)?,
            Softmax::Log => (shifted - total.log()?)?,
        };
        result.cast(dtype)
    })
}

/// `exp(x)` over its sum along an axis. It takes huge logits and −∞ masks; a lane that is all −∞ gives NaN.
pub fn softmax(x: &Tensor, axis: isize) -> Result<Tensor> {
    softmax_of_kind(Softmax::Plain, x, axis)
}

/// The logarithm of [`softmax`].
pub fn log_softmax(x: &Tensor, axis: isize) -> Result<Tensor> {
    softmax_of_kind(Softmax::Log, x, axis)
}

fn norm_name(kind: NormKind) -> &'static str {
    match kind {
        NormKind::Layer => "layer_norm",
        NormKind::Rms => "rms_norm",
    }
}

/// The rows of `x`, which is not empty, normalised as float32 or float64. `eps` is in [`USUAL_EPS`].
fn normalised(kind: NormKind, x: &Tensor, eps: f64, dtype: DType) -> Result<Tensor> {
    let op = norm_name(kind);
    let columns = AxisSet::from_iter([x.ndim() - 1]);
    match kind {
        NormKind::Layer => x.standardised(op, columns, eps, dtype),
        NormKind::Rms => x.over_rms(op, columns, eps, dtype),
    }
}

/// As [`normalised`], for any `eps`. Each row is first divided by a power of two that is near its
/// greatest magnitude, or near the root of `eps` if that is greater.
fn normalised_with_any_eps(kind: NormKind, x: &Tensor, eps: f64, dtype: DType) -> Result<Tensor> {
    let info = dtype.float_info().expect("a norm is computed in floats");
    let x = x.cast(dtype)?;
    let least_unit = eps.abs().sqrt().clamp(info.smallest_normal, info.max);
    let greatest = x.abs()?.max(keepdims(-1))?.maximum(least_unit)?;
    // Infinity's bits are those of the exponent, and the rest are cleared.
    let exponent_bits = match dtype {
        DType::F32 => greatest.view(DType::U32)? & f32::INFINITY.to_bits(),
        _ => greatest.view(DType::U64)? & f64::INFINITY.to_bits(),
    };
    let unit = exponent_bits?.view(dtype)?;

    let mut x = (x / &unit)?;
    if kind == NormKind::Layer {
        let columns = AxisSet::from_iter([x.ndim() - 1]);
        let [mean, residue] = x.mean_in_two_parts(norm_name(kind), columns, dtype)?;
        x = ((x - mean)? - residue)?;
    }
    let unit = unit.cast(DType::F64)?;
    let mut scaled_eps = ((eps / &unit)? / &unit)?;
    if eps > 0.0 {
        // If it underflowed to 0, a constant row would give 0 / 0.
        scaled_eps = scaled_eps.maximum(info.smallest_normal)?;
    }
    let mean_square = x.square()?.mean(keepdims(-1))?;
    x * (mean_square + scaled_eps)?.sqrt()?.reciprocal()?.cast(dtype)?
}

/// The arguments of a norm.
#[derive(Clone, Copy)]
struct NormCall<'a> {
    kind: NormKind,
    x: &'a Tensor,
    weight: Option<&'a Tensor>,
    bias: Option<&'a Tensor>,
    eps: f64,
}

impl NormCall<'_> {
    /// Runs the kernel on rows of `T`, which is the dtype of `x`.
    fn on_rows<T: Element + Float>(self) -> Result<Tensor> {
        let NormCall { kind, x, weight, bias, eps } = self;
        let len = x.shape()[x.ndim() - 1];
        KernelCall::new(norm_name(kind))
            .input::<T>(x)?
            .optional_input::<T>(weight)?
            .optional_input::<T>(bias)?
            .output::<T>(x.shape())?
            .extra_work(WORK_PER_ELEMENT * x.size())
            .run(|cpu, (source, weight, bias), target| {
                let norm = Norm { kind, eps, weight, bias };
                cpu.par_rows(source.len() / len, (source, target), |(source, target)| {
                    rows::norm(cpu.isa, norm, source, len, target)
                })
            })
    }

    /// As [`on_rows`](Self::on_rows), for 16-bit floats.
    fn on_narrow_rows(self) -> Result<Tensor> {
        let NormCall { kind, x, weight, bias, eps } = self;
        let len = x.shape()[x.ndim() - 1];
        let count = x.size() / len;
        let elem = x.dtype().elem();
        KernelCall::new(norm_name(kind))
            .input_bytes(x)?
            .optional_input::<f32>(weight)?
            .optional_input::<f32>(bias)?
            .output_bytes(x.shape(), x.dtype())?
            .extra_work(WORK_PER_ELEMENT * x.size())
            .run(|cpu, (source, weight, bias), target| {
                let norm = Norm { kind, eps, weight, bias };
                cpu.par_rows(count, (source, target), |(source, target)| {
                    widened(cpu.isa, elem, source, len, target, |source, target| {
                        rows::norm(cpu.isa, norm, source, len, target)
                    })
                })
            })
    }
}

fn norm(
    kind: NormKind,
    x: &Tensor,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    eps: f64,
) -> Result<Tensor> {
    let op = norm_name(kind);
    let mut dtype = result_dtype(op, x)?;
    let len = x.shape()[resolve_axis(op, -1, x.ndim())?];
    for parameter in [weight, bias].into_iter().flatten() {
        if parameter.shape() != [len] {
            bail!(
                Value,
                "{op}: a weight or bias of shape {} does not match shape {}",
                Tuple(parameter.shape()),
                Tuple(x.shape())
            );
        }
        dtype = dtype.promote(result_dtype(op, parameter)?);
    }
    if x.size() == 0 {
        return x.astype(dtype);
    }
    if dtype == x.dtype() && fits_row_kernels(x, x.ndim() - 1) {
        let call = NormCall { kind, x, weight, bias, eps };
        return match dtype {
            DType::F32 => call.on_rows::<f32>(),
            DType::F64 => call.on_rows::<f64>(),
            _ => call.on_narrow_rows(),
        };
    }
    fuse_built_in(|| {
        let mut x = if USUAL_EPS.contains(&eps) {
            normalised(kind, x, eps, dtype.widened())?
        } else {
            normalised_with_any_eps(kind, x, eps, dtype.widened())?
        };
        if let Some(weight) = weight {
            x = (x * weight)?;
        }
        if let Some(bias) = bias {
            x = (x + bias)?;
        }
        x.cast(dtype)
    })
}

/// The last axis brought to mean 0 and variance 1, then times `weight` plus `bias`.
pub fn layer_norm(
    x: &Tensor,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    eps: f64,
) -> Result<Tensor> {
    norm(NormKind::Layer, x, weight, bias, eps)
}

/// The last axis over its root mean square, then times `weight`.
pub fn rms_norm(x: &Tensor, weight: Option<&Tensor>, eps: f64) -> Result<Tensor> {
    norm(NormKind::Rms, x, weight, None, eps)
}

/// `max(x, 0)`.
pub fn relu(x: &Tensor) -> Result<Tensor> {
    // `false` is the zero that promotes no dtype.
    x.maximum(false)
}

/// Zeroes each element with probability `rate`, and scales the rest to keep the mean.
pub fn dropout(x: &Tensor, rate: f64, rng: &Generator) -> Result<Tensor> {
    if !(0.0..=1.0).contains(&rate) {
        bail!(Value, "dropout: the rate must be from 0 to 1, not {rate}");
    }
    fuse_built_in(|| {
        let is_dropped = rng.random(x.shape(), DType::F32, x.device())?.less(rate)?;
        is_dropped.r#where(0, (x / (1.0 - rate))?)
    })
}

/// A new, wide product plus a bias, rounded once to the dtype that its operands and the bias promote to.
pub(crate) fn add_bias(
    product: Tensor,
    bias: Option<&Tensor>,
    operand_dtype: DType,
) -> Result<Tensor> {
    let Some(bias) = bias else { return product.cast(Op::Add.signature(operand_dtype).result) };
    let dtype = Op::Add.signature(operand_dtype.promote(bias.dtype())).result;
    if product.dtype() == dtype {
        product.update(Op::Add, bias)?;
        return Ok(product);
    }
    fuse_built_in(|| (product + bias)?.cast(dtype))
}

/// Refuses an input whose last axis is not the second of a weight's two.
pub(crate) fn check_linear_shapes(input: &[usize], weight: &[usize]) -> Result<()> {
    if weight.len() != 2 || input.last() != weight.last() {
        bail!(
            Value,
            "linear: a weight of shape {} does not take an input of shape {}",
            Tuple(weight),
            Tuple(input)
        );
    }
    Ok(())
}

/// `x @ weight.T + bias`, for a weight of outputs by inputs.
pub fn linear(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    check_linear_shapes(x.shape(), weight.shape())?;
    add_bias(x.matmul_wide(&weight.t())?, bias, x.dtype().promote(weight.dtype()))
}

/// `alpha * (a @ b) + beta * c` as a new tensor. As in BLAS, `c` is not read if `beta` is 0.
pub fn gemm(
    a: &Tensor,
    b: &Tensor,
    c: Option<&Tensor>,
    alpha: Scalar,
    beta: Scalar,
) -> Result<Tensor> {
    let product = a.matmul_wide(b)?;
    let common = DType::promote_all([a, b].into_iter().chain(c).map(Tensor::dtype));
    let dtype = Op::Add.signature(beta.promote(alpha.promote(common))).result;
    let wide = dtype.widened();
    fuse_built_in(|| {
        let mut result = (product.cast(wide)? * alpha)?;
        if let Some(c) = c {
            let c = c.broadcast_to(product.shape())?;
            if beta.is_true() {
                result = (result + (c.cast(wide)? * beta)?)?;
            }
        }
        result.cast(dtype)
    })
}
