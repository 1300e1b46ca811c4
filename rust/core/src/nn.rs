//! Neural-network ops. The activations are [`Tensor`]'s own methods, and fuse as any op does.
//!
//! Softmax and the norms have kernels of their own for float32 rows on the CPU. Everywhere else they
//! are written as ops, which fusion turns into one pass over each row.

use crate::device::Device;
use crate::dtype::{DType, Kind};
use crate::error::{Result, Tuple};
use crate::graph::fuse;
use crate::layout::resolve_axis;
use crate::ops::kernel_call::{self, parallel_for};
use crate::program::Op;
use crate::random::Generator;
use crate::storage::pointer;
use crate::tensor::Tensor;
use ndrs_kernels::rows::{self, RowOp};

/// The dtype that `op` gives for `x`.
fn float_of(op: &str, x: &Tensor) -> Result<DType> {
    if x.dtype().kind() > Kind::Float {
        bail!(Type, "{op}: not supported for {}", x.dtype());
    }
    Ok(Op::Exp.signature(x.dtype()).result)
}

fn has_row_kernel(x: &Tensor) -> bool {
    x.dtype() == DType::F32
        && x.device() == Device::Cpu
        && x.size() > 0
        && x.shape().last() >= Some(&16)
}

/// Runs a row kernel on the last axis. `kernel` is given the weight and the bias.
fn by_rows(
    op: &'static str,
    x: &Tensor,
    affine: [Option<&Tensor>; 2],
    kernel: impl for<'a> Fn([Option<&'a [f32]>; 2]) -> RowOp<'a> + Sync,
) -> Result<Tensor> {
    let (x, len) = (x.to_row_major(DType::F32)?, x.shape()[x.ndim() - 1]);
    let [weight, bias] =
        affine.map(|given| given.map(|given| given.to_row_major(DType::F32)).transpose());
    let (affine, out) = ([weight?, bias?], Tensor::uninit(op, x.shape(), DType::F32, Device::Cpu)?);
    let [weight, bias] =
        affine.each_ref().map(|given| given.as_ref().map(Tensor::address).transpose());
    let (from, to, addresses) = (x.address()?, out.address()?, [weight?, bias?]);
    let tensors: Vec<&Tensor> = affine.iter().flatten().chain([&x, &out]).collect();
    // SAFETY: every tensor is claimed, dense and aligned, and each thread has its own rows of the output,
    // which the kernel writes before it reads.
    unsafe {
        let floats = |address: usize, count: usize| {
            std::slice::from_raw_parts(pointer(address).cast::<f32>(), count)
        };
        let cpu = |isa, work| {
            Ok(parallel_for(x.size() / len, work, |rows| {
                let (start, count) = (4 * rows.start * len, rows.len() * len);
                let out = std::slice::from_raw_parts_mut(pointer(to + start).cast(), count);
                rows::run(
                    isa,
                    kernel(addresses.map(|address| Some(floats(address?, len)))),
                    out,
                    floats(from + start, count),
                    len,
                );
            }))
        };
        kernel_call::run(op, &tensors, 8 * x.size(), cpu, || {
            unreachable!("the output is on the CPU")
        })?;
    }
    Ok(out)
}

fn softmax_or_log(op: &'static str, x: &Tensor, axis: isize) -> Result<Tensor> {
    let (dtype, is_last, log) =
        (float_of(op, x)?, resolve_axis(op, axis, x.ndim())? + 1 == x.ndim(), op == "log_softmax");
    if x.size() == 0 {
        return x.astype(dtype);
    }
    if is_last && has_row_kernel(x) {
        return by_rows(op, x, [None; 2], |_| if log { RowOp::LogSoftmax } else { RowOp::Softmax });
    }
    fuse(|| {
        let (x, axis) = (x.cast(dtype.widened())?, Some(&[axis][..]));
        let shifted = (&x - x.max(axis, true)?)?;
        let total = shifted.exp()?.sum(axis, true)?;
        if log { shifted - total.log()? } else { shifted.exp()? / total }?.cast(dtype)
    })
}

/// `exp(x)` over its sum along an axis. It takes huge logits and −∞ masks; a lane that is all −∞ gives NaN.
pub fn softmax(x: &Tensor, axis: isize) -> Result<Tensor> {
    softmax_or_log("softmax", x, axis)
}

/// The logarithm of [`softmax`].
pub fn log_softmax(x: &Tensor, axis: isize) -> Result<Tensor> {
    softmax_or_log("log_softmax", x, axis)
}

fn norm(op: &'static str, x: &Tensor, affine: [Option<&Tensor>; 2], eps: f64) -> Result<Tensor> {
    let (centred, mut dtype) = (op == "layer_norm", float_of(op, x)?);
    let last = &x.shape()[resolve_axis(op, -1, x.ndim())?..];
    for given in affine.into_iter().flatten() {
        if given.shape() != last {
            bail!(
                Value,
                "{op}: a weight or bias of shape {} does not match shape {}",
                Tuple(given.shape()),
                Tuple(x.shape())
            );
        }
        dtype = dtype.promote(float_of(op, given)?);
    }
    if dtype == DType::F32 && has_row_kernel(x) {
        return by_rows(op, x, affine, |[weight, bias]| RowOp::Norm {
            centred,
            eps: eps as f32,
            weight,
            bias,
        });
    }
    fuse(|| {
        let (mut x, axis) = (x.cast(dtype.widened())?, Some(&[-1][..]));
        // The second mean removes what rounding left of the first, which matters if that is large.
        for _ in 0..2 * usize::from(centred) {
            x = (&x - x.mean(axis, true)?)?;
        }
        x = (&x * (x.square()?.mean(axis, true)? + eps)?.sqrt()?.reciprocal()?)?;
        x = affine[0].map_or(Ok(x.clone()), |weight| x * weight)?;
        affine[1].map_or(Ok(x.clone()), |bias| x + bias)?.cast(dtype)
    })
}

/// The last axis brought to mean 0 and variance 1, then times `weight` plus `bias`.
pub fn layer_norm(
    x: &Tensor,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    eps: f64,
) -> Result<Tensor> {
    norm("layer_norm", x, [weight, bias], eps)
}

/// The last axis over its root mean square, then times `weight`.
pub fn rms_norm(x: &Tensor, weight: Option<&Tensor>, eps: f64) -> Result<Tensor> {
    norm("rms_norm", x, [weight, None], eps)
}

/// `max(x, 0)`.
pub fn relu(x: &Tensor) -> Result<Tensor> {
    x.maximum(false)
}

/// Zeroes each element with probability `rate`, and scales the rest to keep the mean.
pub fn dropout(x: &Tensor, rate: f64, rng: &Generator) -> Result<Tensor> {
    if !(0.0..=1.0).contains(&rate) {
        bail!(Value, "dropout: the rate must be from 0 to 1, not {rate}");
    }
    fuse(|| {
        rng.random(x.shape(), DType::F32, x.device())?.less(rate)?.r#where(0, (x / (1.0 - rate))?)
    })
}

/// A product plus a bias, rounded once to the dtype of the operands.
pub(crate) fn biased(product: Tensor, bias: Option<&Tensor>, operands: DType) -> Result<Tensor> {
    let dtype =
        Op::Add.signature(bias.map_or(operands, |bias| operands.promote(bias.dtype()))).result;
    match bias {
        Some(bias) if product.dtype() == dtype => product.update(Op::Add, bias).map(|()| product),
        Some(bias) => fuse(|| (product + bias)?.cast(dtype)),
        None => product.cast(dtype),
    }
}

/// `x @ weight.T + bias`, for a weight of outputs by inputs.
pub fn linear(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    if weight.ndim() != 2 || x.shape().last() != weight.shape().last() {
        bail!(
            Value,
            "linear: a weight of shape {} does not take an input of shape {}",
            Tuple(weight.shape()),
            Tuple(x.shape())
        );
    }
    biased(x.matmul_wide(&weight.t())?, bias, x.dtype().promote(weight.dtype()))
}

/// `alpha * (a @ b) + beta * c` as a new tensor. As in BLAS, `c` is not read if `beta` is 0.
pub fn gemm(
    a: &Tensor,
    b: &Tensor,
    c: Option<&Tensor>,
    alpha: crate::Scalar,
    beta: crate::Scalar,
) -> Result<Tensor> {
    let (product, common) =
        (a.matmul_wide(b)?, DType::promote_all([a, b].into_iter().chain(c).map(Tensor::dtype)));
    let dtype = Op::Add.signature(beta.promote(alpha.promote(common))).result;
    fuse(|| {
        let scaled = (product.cast(dtype.widened())? * alpha)?;
        match c.map(|c| c.broadcast_to(product.shape())).transpose()? {
            Some(c) if beta.is_true() => scaled + (c.cast(dtype.widened())? * beta)?,
            _ => Ok(scaled),
        }?
        .cast(dtype)
    })
}
