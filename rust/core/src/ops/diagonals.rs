//! Matrices that are zero but for some diagonals.

use super::elementwise::apply;
use super::kernel_call::KernelCall;
use super::operand::Arg;
use crate::device::Device;
use crate::dtype::{DType, Scalar};
use crate::error::{Result, Tuple};
use crate::graph::{self, fuse_built_in};
use crate::layout::checked_bytes;
use crate::program::Op;
use crate::tensor::Tensor;
use ndrs_kernels::sequence::Band;

/// The side of a diagonal that is kept, with that diagonal.
#[derive(Clone, Copy)]
enum Triangle {
    Lower,
    Upper,
}

/// Each element's column less its row.
fn diagonal_numbers(rows: usize, cols: usize, device: Device) -> Result<Tensor> {
    if rows == 0 || cols == 0 {
        return Tensor::uninit("eye", &[rows, cols], DType::I64, device);
    }
    Tensor::positions(cols, device)? - Tensor::positions(rows, device)?.expand_dims(&[1])?
}

fn triangle(op: &'static str, x: &Tensor, kept: Triangle, k: isize) -> Result<Tensor> {
    let &[.., rows, cols] = x.shape() else {
        bail!(Value, "{op}: shape {} is not a matrix's", Tuple(x.shape()))
    };
    if !graph::is_eager_on_cpu(x.device()) || x.dtype().is_record() || x.size() == 0 {
        let comparison = match kept {
            Triangle::Lower => Op::LessEqual,
            Triangle::Upper => Op::GreaterEqual,
        };
        return fuse_built_in(|| {
            let diagonals = diagonal_numbers(rows, cols, x.device())?;
            let is_kept = apply(comparison, &[Arg::Tensor(&diagonals), Arg::Scalar(k.into())])?;
            is_kept.r#where(x, false)
        });
    }
    let (first_diagonal, last_diagonal) = match kept {
        Triangle::Lower => (isize::MIN, k),
        Triangle::Upper => (k, isize::MAX),
    };
    let band = Band { rows, cols, itemsize: x.dtype().itemsize(), first_diagonal, last_diagonal };
    let all_rows = x.size() / cols;
    KernelCall::new(op).input_bytes(x)?.output_bytes(x.shape(), x.dtype())?.run(|cpu, x, out| {
        cpu.par_rows(all_rows, (0..all_rows, x, out), |(rows, x, out)| {
            band.keep(cpu.isa, rows, x, out)
        })
    })
}

impl Tensor {
    /// A matrix with ones on diagonal `k`, which is above the main one if positive.
    pub fn eye(rows: usize, cols: usize, k: isize, dtype: DType, device: Device) -> Result<Tensor> {
        let itemsize = dtype.itemsize();
        checked_bytes("eye", &[rows, cols], itemsize)?;
        if !graph::is_eager_on_cpu(device) || dtype.is_record() {
            return fuse_built_in(|| diagonal_numbers(rows, cols, device)?.equal(k)?.cast(dtype));
        }
        let one = Scalar::Int(1).encode("eye", dtype)?;
        KernelCall::on("eye", device).output_bytes(&[rows, cols], dtype)?.run(|cpu, (), out| {
            cpu.par_rows(rows, (0..rows, out), |(rows, mut out)| {
                out.fill_remaining(0);
                for (row, bytes) in rows.zip(out.written().chunks_exact_mut(cols * itemsize)) {
                    if let Some(col) = row.checked_add_signed(k).filter(|&col| col < cols) {
                        bytes[col * itemsize..][..itemsize].copy_from_slice(&one.0[..itemsize]);
                    }
                }
            })
        })
    }

    /// The matrices with zeros above diagonal `k`.
    pub fn tril(&self, k: isize) -> Result<Tensor> {
        triangle("tril", self, Triangle::Lower, k)
    }

    /// The matrices with zeros below diagonal `k`.
    pub fn triu(&self, k: isize) -> Result<Tensor> {
        triangle("triu", self, Triangle::Upper, k)
    }
}
